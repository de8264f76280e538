//! An input is steps with a separator between them, so that a mutation may change their lengths.

use std::time::Duration;

const SEPARATOR: &[u8] = b"\xfe|\xfd";
const MAX_STEPS: usize = 128;

pub(crate) const FRAME: Duration = Duration::from_millis(34);
/// After a step: none, a frame, or one that is longer than an interval or than the timeout.
const PAUSES: [Duration; 4] =
    [Duration::ZERO, FRAME, Duration::from_millis(400), Duration::from_secs(20)];

/// Its first byte has the pause in the low two bits, and the action above.
pub(crate) struct Step<'a> {
    pub(crate) action: u8,
    pub(crate) bytes: &'a [u8],
    pub(crate) pause: Duration,
}

pub(crate) fn steps(mut input: &[u8]) -> Vec<Step<'_>> {
    let mut steps = Vec::new();
    while let Some((&head, rest)) = input.split_first().filter(|_| steps.len() < MAX_STEPS) {
        let len = rest.windows(SEPARATOR.len()).position(|window| window == SEPARATOR);
        let (bytes, rest) = rest.split_at(len.unwrap_or(rest.len()));
        steps.push(Step { action: head >> 2 & 7, bytes, pause: PAUSES[usize::from(head & 3)] });
        input = rest.strip_prefix(SEPARATOR).unwrap_or_default();
    }
    steps
}

pub(crate) fn push(input: &mut Vec<u8>, action: u8, bytes: &[u8], ends_frame: bool) {
    input.push(action << 2 | u8::from(ends_frame));
    input.extend_from_slice(bytes);
    input.extend_from_slice(SEPARATOR);
}
