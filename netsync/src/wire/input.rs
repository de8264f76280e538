//! A client's inputs for its latest steps. They are sent up to once a step, so they are packed in bits.

use std::{sync::Arc, time::Duration};

use smallvec::SmallVec;

use super::{
    Reader,
    bits::{BitReader, BitWriter, bit_length, unzigzag, zigzag},
    confirmation::Handle,
    message::Kind,
};
use crate::base::{index::InputIndex, malformed::Malformed};

/// The most bytes in the fields of one input that are not quantized, apart for its press.
pub(crate) const MAX_INPUT_BYTES: usize = 1000;
/// The most steps that one message covers.
pub(crate) const MAX_STEPS: u64 = 256;
/// The most changes and presses in one message. As many as this fill the default size of a command.
const MAX_VALUES: usize = 32_768;

const OUT_OF_RANGE: Malformed = Malformed::new("an input is out of range");

/// How many bits each kind of packed number is expected to need.
const STEP_COUNT_BITS: u32 = 2;
const VIEW_BITS: u32 = 3;
const HANDLE_BITS: u32 = 3;
const AGE_BITS: u32 = 3;

/// The low 16 bits of a count, from which a receiver that knows it roughly can tell the whole.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct LowBits(u16);

impl LowBits {
    pub(crate) fn of(count: u64) -> Self {
        Self(count as u16)
    }

    /// The count with these bits that is nearest to `known`, unless that is below zero.
    pub(crate) fn near(self, known: u64) -> Option<u64> {
        known.checked_add_signed(self.0.wrapping_sub(known as u16).cast_signed().into())
    }

    /// Counts the time in steps of [`TIME_UNIT`].
    pub(crate) fn of_time(time: Duration) -> Self {
        Self::of(time_units(time))
    }

    /// The inverse of [`of_time`](Self::of_time), for a time within 8 s of `known`.
    pub(crate) fn time_near(self, known: Duration) -> Option<Duration> {
        Some(Duration::from_nanos_u128(
            u128::from(self.near(time_units(known))?) * TIME_UNIT.as_nanos(),
        ))
    }
}

/// A runner moves by a millimetre or two in this time.
const TIME_UNIT: Duration = Duration::from_micros(250);

fn time_units(time: Duration) -> u64 {
    ((time.as_nanos() + TIME_UNIT.as_nanos() / 2) / TIME_UNIT.as_nanos()) as u64
}

/// The values of an input's held fields, or of its press.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct CodedInput {
    /// The codes of the quantized fields.
    pub(crate) numbers: SmallVec<[i64; 8]>,
    /// The values of the other fields. The steps in which they don't change share them.
    pub(crate) bytes: Arc<Vec<u8>>,
}

/// What the format has to know of those fields.
#[derive(Clone)]
pub(crate) struct InputLayout {
    pub(crate) default: CodedInput,
    /// Whether each of the numbers is an angle, which has more bits than most.
    pub(crate) angles: Vec<bool>,
}

/// The layouts of an input's held fields and of its press.
pub(crate) type Layouts<'a> = (&'a InputLayout, &'a InputLayout);

/// Values, and how many steps before the message's newest they belong to.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Aged {
    pub(crate) age: u64,
    pub(crate) values: CodedInput,
}

/// One input of one entity.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct InputEntry {
    pub(crate) handle: Handle,
    pub(crate) input: InputIndex,
    /// The held values in the oldest step, and in each later one in which they change.
    pub(crate) held: Vec<Aged>,
    /// The presses that the server may lack, oldest first. They may be older than the steps.
    pub(crate) presses: Vec<Aged>,
}

/// An input that a message leaves out is as it was.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Inputs {
    /// The tick of the latest confirmation.
    pub(crate) acknowledged: LowBits,
    pub(crate) newest_step: LowBits,
    /// How many steps it covers, which is zero until the client has made one.
    pub(crate) steps: u64,
    /// The shown time in each step, oldest first. It may be left empty.
    pub(crate) views: Vec<LowBits>,
    pub(crate) entries: Vec<InputEntry>,
}

impl Inputs {
    /// Returns the whole message.
    pub(crate) fn to_bytes<'a>(&self, layouts: impl Fn(InputIndex) -> Layouts<'a>) -> Vec<u8> {
        let mut out = Vec::new();
        Kind::Prediction.write(&mut out);
        let mut bits = BitWriter::new(&mut out);
        bits.bits(self.acknowledged.0.into(), u16::BITS);
        bits.bits(self.newest_step.0.into(), u16::BITS);
        bits.number(self.steps, STEP_COUNT_BITS);
        write_views(&self.views, &mut bits);
        for entry in &self.entries {
            bits.bits(1, 1);
            entry.write(self.steps, layouts(entry.input), &mut bits);
        }
        bits.bits(0, 1);
        bits.finish();
        out
    }

    /// Reads the body. `layouts` gives `None` for an input that doesn't exist.
    pub(crate) fn read<'a>(
        reader: &mut Reader,
        layouts: impl Fn(InputIndex) -> Option<Layouts<'a>>,
    ) -> Result<Self, Malformed> {
        let mut bits = BitReader::new(reader);
        let acknowledged = LowBits::of(bits.bits(u16::BITS));
        let newest_step = LowBits::of(bits.bits(u16::BITS));
        let steps = bits.number(STEP_COUNT_BITS)?;
        if steps > MAX_STEPS {
            return Err(OUT_OF_RANGE);
        }
        let views = read_views(steps, &mut bits)?;
        let mut entries = Vec::new();
        let mut room = MAX_VALUES;
        while bits.bits(1) == 1 {
            let entry = InputEntry::read(steps, &layouts, &mut bits)?;
            let values = (entry.held.len() + entry.presses.len()).max(1);
            room = room.checked_sub(values).ok_or(OUT_OF_RANGE)?;
            entries.push(entry);
        }
        bits.finish(reader)?;
        Ok(Self { acknowledged, newest_step, steps, views, entries })
    }
}

/// The usual time from one view to the next.
const USUAL_VIEW_GAP: u16 = 67;

/// Writes the first view, and then by how much each gap differs from the one before.
fn write_views(views: &[LowBits], bits: &mut BitWriter) {
    bits.bits(u64::from(!views.is_empty()), 1);
    let Some(first) = views.first() else { return };
    bits.bits(first.0.into(), u16::BITS);
    let mut last_gap = USUAL_VIEW_GAP;
    for pair in views.windows(2) {
        let gap = pair[1].0.wrapping_sub(pair[0].0);
        bits.number(zigzag(gap.wrapping_sub(last_gap).cast_signed().into()), VIEW_BITS);
        last_gap = gap;
    }
}

fn read_views(steps: u64, bits: &mut BitReader) -> Result<Vec<LowBits>, Malformed> {
    if bits.bits(1) == 0 {
        return Ok(Vec::new());
    }
    let mut view = LowBits::of(bits.bits(u16::BITS));
    let mut views = vec![view];
    let mut gap = USUAL_VIEW_GAP;
    for _ in 1..steps {
        gap = gap.wrapping_add(unzigzag(bits.number(VIEW_BITS)?) as u16);
        view = LowBits(view.0.wrapping_add(gap));
        views.push(view);
    }
    Ok(views)
}

impl InputEntry {
    fn write(&self, steps: u64, (held, press): Layouts, bits: &mut BitWriter) {
        bits.number(self.handle.0, HANDLE_BITS);
        bits.number(self.input.0.into(), 0);
        let mut series = Series::new(held);
        let mut changes = self.held.iter().peekable();
        for age in (0..steps).rev() {
            let change = changes.next_if(|change| change.age == age);
            if age + 1 < steps {
                bits.bits(change.is_some().into(), 1);
            }
            if let Some(change) = change {
                series.write(&change.values, bits);
            }
        }
        for Aged { age, values } in &self.presses {
            bits.bits(1, 1);
            bits.number(*age, AGE_BITS);
            Series::new(press).write(values, bits);
        }
        bits.bits(0, 1);
    }

    fn read<'a>(
        steps: u64,
        layouts: impl Fn(InputIndex) -> Option<Layouts<'a>>,
        bits: &mut BitReader,
    ) -> Result<Self, Malformed> {
        let handle = Handle(bits.number(HANDLE_BITS)?);
        let input = InputIndex(bits.number(0)?.try_into().map_err(|_| OUT_OF_RANGE)?);
        let (held, press) = layouts(input).ok_or(OUT_OF_RANGE)?;
        let mut entry = Self { handle, input, held: Vec::new(), presses: Vec::new() };
        let mut series = Series::new(held);
        for age in (0..steps).rev() {
            if age + 1 == steps || bits.bits(1) == 1 {
                entry.held.push(Aged { age, values: series.read(bits)? });
            }
        }
        while bits.bits(1) == 1 {
            let age = bits.number(AGE_BITS)?;
            if entry.presses.last().is_some_and(|last| last.age <= age) || age > MAX_STEPS {
                return Err(OUT_OF_RANGE);
            }
            entry.presses.push(Aged { age, values: Series::new(press).read(bits)? });
        }
        Ok(entry)
    }
}

/// Codes the values of one step after another, each as its difference from the one before. The first
/// counts from the default.
struct Series<'a> {
    layout: &'a InputLayout,
    last: CodedInput,
    /// How many values have been coded.
    count: usize,
    /// How many bits each number's latest difference had.
    last_bits: SmallVec<[u32; 8]>,
}

impl<'a> Series<'a> {
    fn new(layout: &'a InputLayout) -> Self {
        let last_bits = SmallVec::from_elem(0, layout.angles.len());
        Self { layout, last: layout.default.clone(), count: 0, last_bits }
    }

    /// How many bits the next difference of a number is expected to need.
    fn expected_bits(&self, number: usize) -> u32 {
        match (self.count, self.layout.angles[number]) {
            (0, true) => 15,
            (0, false) => 7,
            (1, true) => 9,
            (1, false) => 3,
            _ => self.last_bits[number].min(u64::BITS - 1),
        }
    }

    fn write(&mut self, values: &CodedInput, bits: &mut BitWriter) {
        for (at, &number) in values.numbers.iter().enumerate() {
            let difference = zigzag(number.wrapping_sub(self.last.numbers[at]));
            bits.number(difference, self.expected_bits(at));
            self.last_bits[at] = bit_length(difference);
        }
        let has_new_bytes = values.bytes != self.last.bytes;
        bits.bits(has_new_bytes.into(), 1);
        if has_new_bytes {
            bits.number(zigzag(values.bytes.len() as i64 - self.last.bytes.len() as i64), 0);
            let last = self.last.bytes.iter().copied().chain(std::iter::repeat(0));
            for (&byte, last) in values.bytes.iter().zip(last) {
                bits.bits((byte != last).into(), 1);
                if byte != last {
                    // Most are flags, in which only the lowest bit changes.
                    bits.number(u64::from(byte ^ last) - 1, 0);
                }
            }
        }
        self.last.clone_from(values);
        self.count += 1;
    }

    fn read(&mut self, bits: &mut BitReader) -> Result<CodedInput, Malformed> {
        for at in 0..self.last.numbers.len() {
            let difference = bits.number(self.expected_bits(at))?;
            self.last.numbers[at] = self.last.numbers[at].wrapping_add(unzigzag(difference));
            self.last_bits[at] = bit_length(difference);
        }
        if bits.bits(1) == 1 {
            let len = (self.last.bytes.len() as u64).checked_add_signed(unzigzag(bits.number(0)?));
            let len = len.filter(|&len| len <= MAX_INPUT_BYTES as u64).ok_or(OUT_OF_RANGE)?;
            let bytes = Arc::make_mut(&mut self.last.bytes);
            bytes.resize(len as usize, 0);
            for byte in bytes {
                if bits.bits(1) == 1 {
                    *byte ^= (bits.number(0)? as u8).wrapping_add(1);
                }
            }
        }
        self.count += 1;
        Ok(self.last.clone())
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    fn values(rng: &mut Rng) -> CodedInput {
        let numbers = (0..3).map(|_| rng.i64(..) >> rng.u32(..64)).collect();
        CodedInput { numbers, bytes: Arc::new((0..rng.usize(..4)).map(|_| rng.u8(..)).collect()) }
    }

    fn some_steps(rng: &mut Rng, steps: u64) -> Vec<Aged> {
        let ages: Vec<_> = (0..steps).rev().filter(|&age| age + 1 == steps || rng.bool()).collect();
        ages.into_iter().map(|age| Aged { age, values: values(rng) }).collect()
    }

    #[test]
    fn a_message_reads_back_and_no_part_of_one_does() {
        let rng = &mut Rng::with_seed(1);
        for _ in 0..200 {
            let layout = InputLayout { default: values(rng), angles: vec![false, true, false] };
            let steps = rng.u64(1..8);
            let entry = InputEntry {
                handle: Handle(rng.u64(..1000)),
                input: InputIndex(rng.u32(..3)),
                held: some_steps(rng, steps),
                presses: some_steps(rng, 3),
            };
            let message = Inputs {
                acknowledged: LowBits(rng.u16(..)),
                newest_step: LowBits(rng.u16(..)),
                steps,
                views: (0..steps).map(|_| LowBits(rng.u16(..))).collect(),
                entries: vec![entry; rng.usize(..3)],
            };
            let bytes = message.to_bytes(|_| (&layout, &layout));
            let read = |bytes| Inputs::read(&mut Reader::new(bytes), |_| Some((&layout, &layout)));
            assert_eq!(read(&bytes[1..]).ok(), Some(message));
            assert!(read(&bytes[1..rng.usize(1..bytes.len())]).is_err());
        }
    }

    #[test]
    fn low_bits_are_completed_in_both_directions() {
        let known = 5 << 16;
        for count in [known - 30_000, known - 1, known, known + 30_000] {
            assert_eq!(LowBits::of(count).near(known), Some(count));
        }
        assert_eq!(LowBits::of(u64::MAX).near(0), None);
    }
}
