//! One component in a frame or in an owner's write: a head that says which fields follow, and then
//! their values in order.

use super::{
    Reader, Writer,
    mask::Mask,
    motion_meta::{MotionMeta, Roles},
};
use crate::base::{index::FieldIndex, malformed::Malformed, time::Millis};

/// What the format has to know of a table.
#[derive(Clone, Copy)]
pub(crate) struct TableLayout {
    /// How many fields it has.
    pub(crate) fields: usize,
    pub(crate) roles: Roles,
    /// The fields with `diff`.
    pub(crate) diffed: Mask,
}

impl TableLayout {
    #[inline]
    fn needs_write_time(self, fields: Mask) -> bool {
        fields.meets(self.roles.timed.and(self.roles.from_owner))
    }
}

/// How much of a component is sent.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Part {
    /// Its [`MotionMeta`] and all its fields.
    Whole,
    /// Its [`MotionMeta`] and its unreliable fields.
    Motion,
    /// A mask and those fields, of which one with `diff` may come as edits. If one is both `timed`
    /// and `from_owner`, the mask is followed by the time of the owner's write, or by a zero.
    Update,
    /// A mask and those fields, always as values.
    OwnerWrite,
}

/// What comes before the values of a component.
#[derive(Clone, Copy)]
pub(crate) struct ComponentHead {
    /// This is present for [`Part::Whole`] and [`Part::Motion`].
    pub(crate) meta: Option<MotionMeta>,
    /// The fields that follow.
    pub(crate) fields: Mask,
    /// When an owner wrote them, if that has to be known.
    pub(crate) written_at: Option<Millis>,
    /// The fields that begin with the length of their edits.
    editable: Mask,
}

impl ComponentHead {
    /// Writes the head of a [`Part::Whole`] or a [`Part::Motion`].
    pub(crate) fn write_meta(layout: TableLayout, meta: &MotionMeta, out: &mut Vec<u8>) {
        meta.write(layout.roles, out);
    }

    /// Writes the head of a [`Part::OwnerWrite`].
    pub(crate) fn write_fields(layout: TableLayout, fields: Mask, out: &mut Vec<u8>) {
        fields.write(layout.fields, out);
    }

    /// Writes the head of a [`Part::Update`]. `written_at` tells when an owner last wrote, if one may.
    #[inline]
    pub(crate) fn write_update(
        layout: TableLayout,
        fields: Mask,
        written_at: impl FnOnce() -> Option<Millis>,
        out: &mut Vec<u8>,
    ) {
        fields.write(layout.fields, out);
        if layout.needs_write_time(fields) {
            out.varint(written_at().unwrap_or_default().0);
        }
    }

    #[inline]
    pub(crate) fn read(
        layout: TableLayout,
        part: Part,
        reader: &mut Reader,
    ) -> Result<Self, Malformed> {
        let meta = match part {
            Part::Whole | Part::Motion => Some(MotionMeta::read(layout.roles, reader)?),
            Part::Update | Part::OwnerWrite => None,
        };
        let fields = match part {
            Part::Whole => Mask::all(layout.fields),
            Part::Motion => layout.roles.unreliable,
            Part::Update | Part::OwnerWrite => Mask::read(layout.fields, reader)?,
        };
        let editable = if part == Part::Update { layout.diffed } else { Mask::NONE };
        let mut written_at = None;
        if part == Part::Update && layout.needs_write_time(fields) {
            written_at = Some(Millis(reader.varint()?)).filter(|time| time.0 != 0);
        }
        Ok(Self { meta, fields, written_at, editable })
    }

    /// Begins to read the next field. Returns its edits, or `None` if its value follows instead.
    #[inline]
    pub(crate) fn read_edits<'a>(
        &self,
        field: FieldIndex,
        reader: &mut Reader<'a>,
    ) -> Result<Option<&'a [u8]>, Malformed> {
        if !self.editable.contains(field) {
            return Ok(None);
        }
        let edits = reader.sized()?;
        Ok(if edits.is_empty() { None } else { Some(edits) })
    }
}

/// Begins a field with `diff` in a [`Part::Update`]. If there are no edits, its value has to follow.
pub(crate) fn write_edits(edits: &[u8], out: &mut Vec<u8>) {
    out.sized(edits);
}
