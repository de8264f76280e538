//! The exact state of all that one client predicts, after one step.
//!
//! The *state* of an entity is a row of *words* of four bytes: a [`StateHead`], and then the value of
//! each predicted field, padded to whole words. For a client that doesn't own the entity, the held fields
//! of its inputs follow in the same way. A confirmation holds the words that have changed since
//! the one that the client has acknowledged.

use bevy_ecs::entity::Entity;
use smallvec::SmallVec;

use super::{
    Reader, Writer,
    bits::{unzigzag, zigzag},
    message::{Kind, Message},
    tags::tags,
};
use crate::base::{
    index::{InputIndex, TableIndex},
    malformed::Malformed,
    time::Tick,
};

const WORD: usize = 4;
/// No step has a higher number, so that sums of steps can't overflow.
pub(crate) const LAST_STEP: u64 = 1 << 52;

const OUT_OF_RANGE: Malformed = Malformed::new("a confirmation is out of range");

/// Names one stretch of time in which one client predicts one entity. Each connection counts its own,
/// so a client has no way to name what another predicts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Handle(pub(crate) u64);

/// Of the inputs that have arrived since the last confirmation, the one with the least time to spare.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Slack {
    pub(crate) step: u64,
    /// The game time from its arrival until it was due, which is negative if it was late.
    pub(crate) millis: i64,
}

/// What a confirmation says about no entity in particular.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct ConfirmationHead {
    pub(crate) tick: Tick,
    /// The step that follows this one starts from the confirmed state.
    pub(crate) step: u64,
    /// The newest step for which inputs have arrived.
    pub(crate) heard: Option<u64>,
    pub(crate) slack: Option<Slack>,
    /// If handles have begun or ended: the tick of a frame that tells what has become of their entities.
    pub(crate) frame: Option<Tick>,
}

tags! {
    /// Why a handle has ended.
    enum Ending {
        /// The entity goes on, but the client is not to predict it under this handle.
        Released,
        Despawned,
    }
}

/// Some words of a state.
#[derive(Clone, Copy)]
pub(crate) struct Patch<'a> {
    /// How many words the whole state has.
    len: usize,
    /// A bit for each of them, which is set if it is among `words`.
    mask: &'a [u8],
    words: &'a [u8],
}

impl Patch<'_> {
    /// Brings the `state` up to date. One of another length has to be replaced whole.
    pub(crate) fn apply(&self, state: &mut Vec<u8>) -> Result<(), Malformed> {
        if state.len() != self.len * WORD && self.words.len() != self.len * WORD {
            return Err(Malformed::new("a confirmation that fits no state"));
        }
        state.resize(self.len * WORD, 0);
        let all = state.chunks_mut(WORD).enumerate();
        let changed = all.filter(|(at, _)| self.mask[at / 8] >> (at % 8) & 1 == 1);
        for ((_, word), new) in changed.zip(self.words.chunks(WORD)) {
            word.copy_from_slice(new);
        }
        Ok(())
    }
}

/// The news about one handle.
pub(crate) enum Update<'a> {
    Changed(Patch<'a>),
    Ended(Ending),
}

/// The server's message to a client that predicts. It is sent in every tick.
pub(crate) struct Confirmation<'a> {
    pub(crate) head: ConfirmationHead,
    /// The encoded updates.
    pub(crate) updates: &'a [u8],
}

impl<'a> Message<'a> for Confirmation<'a> {
    const KIND: Kind = Kind::Prediction;

    fn write(&self, out: &mut Vec<u8>) {
        let ConfirmationHead { tick, step, heard, slack, frame } = self.head;
        out.varint(tick.0);
        out.varint(step);
        write_near(heard, step, out);
        write_near(slack.map(|slack| slack.step), step, out);
        if let Some(slack) = slack {
            out.varint(zigzag(slack.millis));
        }
        write_near(frame.map(|frame| frame.0), tick.0, out);
        out.extend_from_slice(self.updates);
    }

    fn read(reader: &mut Reader<'a>) -> Result<Self, Malformed> {
        let tick = Tick(reader.varint()?);
        let step = Some(reader.varint()?).filter(|&step| step <= LAST_STEP).ok_or(OUT_OF_RANGE)?;
        let heard = read_near(step, reader)?;
        let slack = match read_near(step, reader)? {
            Some(step) => Some(Slack { step, millis: unzigzag(reader.varint()?) }),
            None => None,
        };
        let frame = read_near(tick.0, reader)?.map(Tick);
        let head = ConfirmationHead { tick, step, heard, slack, frame };
        Ok(Self { head, updates: reader.take_rest() })
    }
}

/// Writes a zero for `None`, and otherwise the difference from `known`.
fn write_near(count: Option<u64>, known: u64, out: &mut Vec<u8>) {
    out.varint(count.map_or(0, |count| zigzag(count.wrapping_sub(known).cast_signed()) + 1));
}

fn read_near(known: u64, reader: &mut Reader) -> Result<Option<u64>, Malformed> {
    let Some(difference) = reader.varint::<u64>()?.checked_sub(1) else { return Ok(None) };
    known.checked_add_signed(unzigzag(difference)).map(Some).ok_or(OUT_OF_RANGE)
}

impl<'a> Confirmation<'a> {
    pub(crate) fn next_update(&mut self) -> Result<Option<(Handle, Update<'a>)>, Malformed> {
        if self.updates.is_empty() {
            return Ok(None);
        }
        let mut reader = Reader::new(self.updates);
        let handle = Handle(reader.varint()?);
        let len = reader.varint::<u32>()? as usize;
        let update = if len == 0 {
            Update::Ended(Ending::read(&mut reader)?)
        } else {
            let mask = reader.take(len.div_ceil(8))?;
            let count = (0..len).filter(|at| mask[at / 8] >> (at % 8) & 1 == 1).count();
            let words = reader.take(count.checked_mul(WORD).ok_or(OUT_OF_RANGE)?)?;
            Update::Changed(Patch { len, mask, words })
        };
        self.updates = reader.rest();
        Ok(Some((handle, update)))
    }

    /// Appends the update that ends a handle.
    pub(crate) fn write_ending(handle: Handle, ending: Ending, updates: &mut Vec<u8>) {
        updates.varint(handle.0);
        updates.varint(0);
        ending.write(updates);
    }
}

/// On the server: an entity's latest state, and the tick in which each word of it last changed.
#[derive(Default)]
pub(crate) struct SentState {
    bytes: Vec<u8>,
    changed_at: Vec<Tick>,
}

impl SentState {
    pub(crate) fn set(&mut self, state: &[u8], tick: Tick) {
        if state.len() != self.bytes.len() {
            self.changed_at = vec![tick; state.len() / WORD];
        }
        let pairs = state.chunks(WORD).zip(self.bytes.chunks(WORD));
        for ((new, old), changed_at) in pairs.zip(&mut self.changed_at) {
            if new != old {
                *changed_at = tick;
            }
        }
        state.clone_into(&mut self.bytes);
    }

    pub(crate) fn has_changed_since(&self, tick: Tick) -> bool {
        self.changed_at.iter().any(|&changed_at| changed_at > tick)
    }

    /// Appends the update for a client that has the state of the `acknowledged` tick, or a later one.
    pub(crate) fn write_update(&self, handle: Handle, acknowledged: Tick, updates: &mut Vec<u8>) {
        if !self.has_changed_since(acknowledged) {
            return;
        }
        updates.varint(handle.0);
        updates.varint(self.changed_at.len() as u64);
        for ticks in self.changed_at.chunks(8) {
            updates
                .push(ticks.iter().rfold(0, |mask, &at| mask << 1 | u8::from(at > acknowledged)));
        }
        for (word, &changed_at) in self.bytes.chunks(WORD).zip(&self.changed_at) {
            if changed_at > acknowledged {
                updates.extend_from_slice(word);
            }
        }
    }
}

/// The counts that are predicted along with an entity's fields.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Counts {
    /// Tells the entity from the others, even before the server has spawned it.
    pub(crate) key: u32,
    /// How many entities it has spawned.
    pub(crate) spawns: u32,
    /// How often it has teleported.
    pub(crate) jumps: u8,
}

/// What comes before the values in a state.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct StateHead {
    pub(crate) entity: Entity,
    /// Whether the client owns the entity, and so gives its inputs.
    pub(crate) is_owner: bool,
    pub(crate) counts: Counts,
    /// Counts the changes of its inputs that have come too late for their step.
    pub(crate) late_inputs: u8,
    /// Counts the changes of `inputs`. After one, the server may have begun any input anew.
    pub(crate) input_changes: u8,
    pub(crate) inputs: SmallVec<[InputIndex; 2]>,
    /// The tables whose predicted fields follow.
    pub(crate) tables: SmallVec<[TableIndex; 4]>,
}

impl StateHead {
    pub(crate) fn write(&self, state: &mut Vec<u8>) {
        state.extend(self.counts.key.to_le_bytes());
        state.extend(self.counts.spawns.to_le_bytes());
        state.extend([
            self.counts.jumps,
            self.late_inputs,
            self.input_changes,
            self.is_owner.into(),
        ]);
        state.entity(self.entity);
        write_indices(self.inputs.iter().map(|input| input.0), state);
        write_indices(self.tables.iter().map(|table| table.0), state);
        pad(state);
    }

    pub(crate) fn read(reader: &mut Reader) -> Result<Self, Malformed> {
        let mut word = || {
            Ok::<_, Malformed>(
                reader.take(WORD)?.iter().rfold(0, |word, &byte| word << 8 | u32::from(byte)),
            )
        };
        let (key, spawns) = (word()?, word()?);
        let head = Self {
            counts: Counts { key, spawns, jumps: reader.byte()? },
            late_inputs: reader.byte()?,
            input_changes: reader.byte()?,
            is_owner: reader.byte()? != 0,
            entity: reader.entity()?,
            inputs: read_indices(reader)?.into_iter().map(InputIndex).collect(),
            tables: read_indices(reader)?.into_iter().map(TableIndex).collect(),
        };
        skip_padding(reader)?;
        Ok(head)
    }
}

/// Writes rising indices, each as the gap from the one before, and then a zero.
fn write_indices(indices: impl Iterator<Item = u32>, out: &mut Vec<u8>) {
    let mut next = 0;
    for index in indices {
        out.varint(u64::from(index - next) + 1);
        next = index + 1;
    }
    out.varint(0);
}

fn read_indices(reader: &mut Reader) -> Result<SmallVec<[u32; 4]>, Malformed> {
    let mut indices = SmallVec::new();
    let mut next = 0_u32;
    while let gap @ 1.. = reader.varint::<u32>()? {
        next = next.checked_add(gap).ok_or(OUT_OF_RANGE)?;
        indices.push(next - 1);
    }
    Ok(indices)
}

/// Fills the state up to a whole word, so that a float which changes costs one word and not two.
pub(crate) fn pad(state: &mut Vec<u8>) {
    state.resize(state.len().next_multiple_of(WORD), 0);
}

/// Reads past what [`pad`] has written.
pub(crate) fn skip_padding(state: &mut Reader) -> Result<(), Malformed> {
    state.take(state.rest().len() % WORD).map(drop)
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    #[test]
    fn a_client_has_the_state_whichever_confirmations_and_acknowledgements_are_lost() {
        let mut rng = Rng::with_seed(1);
        let (mut state, mut sent, mut received) = (vec![0; 40], SentState::default(), Vec::new());
        let mut acknowledged = Tick::NEVER;
        for tick in (1..2000).map(Tick) {
            if rng.u8(..20) == 0 {
                state.resize(WORD * rng.usize(1..20), 0);
            }
            let at = rng.usize(..state.len());
            state[at] = rng.u8(..2);
            sent.set(&state, tick);
            let mut updates = Vec::new();
            sent.write_update(Handle(7), acknowledged, &mut updates);
            if rng.bool() {
                continue;
            }
            let mut message = Confirmation { head: ConfirmationHead::default(), updates: &updates };
            while let Some((Handle(7), Update::Changed(patch))) = message.next_update().unwrap() {
                patch.apply(&mut received).unwrap();
            }
            assert_eq!(received, state);
            if rng.bool() {
                acknowledged = tick;
            }
        }
    }

    #[test]
    fn the_heads_read_back() {
        let slack = Some(Slack { step: 98, millis: -300 });
        let head =
            ConfirmationHead { tick: Tick(50), step: 100, heard: Some(103), slack, frame: None };
        let bytes = Confirmation { head, updates: &[] }.to_bytes();
        assert_eq!(Confirmation::read(&mut Reader::new(&bytes[1..])).unwrap().head, head);

        let head = StateHead {
            entity: Entity::PLACEHOLDER,
            is_owner: true,
            counts: Counts { key: 0x0102_0304, spawns: 5, jumps: 6 },
            late_inputs: 7,
            input_changes: 8,
            inputs: [InputIndex(0)].into_iter().collect(),
            tables: [1, 2, 300].map(TableIndex).into_iter().collect(),
        };
        let mut state = Vec::new();
        head.write(&mut state);
        let mut reader = Reader::new(&state);
        assert_eq!(StateHead::read(&mut reader).unwrap(), head);
        assert!(reader.is_empty());
    }
}
