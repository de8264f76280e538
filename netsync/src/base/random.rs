//! Random bytes that nobody can predict.

pub(crate) fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::getrandom(&mut bytes).expect("the system has a source of random numbers");
    bytes
}
