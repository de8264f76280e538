//! A hash that, unlike the standard ones, is the same in every build.

/// Hashes lines of text with FNV-1a.
pub(crate) fn fingerprint<'a>(lines: impl IntoIterator<Item = &'a String>) -> u64 {
    const OFFSET_BASIS: u64 = 0xcbf2_9ce4_8422_2325;
    const PRIME: u64 = 0x0100_0000_01b3;
    let mut hash = OFFSET_BASIS;
    for line in lines {
        // A zero ends each line, so that it matters where the lines break.
        for byte in line.bytes().chain([0]) {
            hash = (hash ^ u64::from(byte)).wrapping_mul(PRIME);
        }
    }
    hash
}
