//! Names the fields whose changes are more than a client can be sent.
use super::{
    UsageKind,
    meter::{Direction, Meter, Tally},
};
use crate::{schema::Schema, server::frames::overload::Overload};

/// How many fields the warning names.
const HEAVIEST: usize = 3;

/// Logs the warning, whether or not the game profiles.
pub(super) fn warn(schema: &Schema, overload: Overload) {
    let mut tally = Tally::default();
    let mut meter =
        Meter { schema, tally: &mut tally, direction: Direction::Sent, client_bounds: None };
    // The server has written these sections itself.
    let _ = meter.sections(&overload.changes.sections);
    let mut usages = tally.into_usages(schema, overload.changes.duration);
    usages.retain(|usage| usage.kind == UsageKind::Field);
    usages.sort_by(|a, b| b.sent.bytes.total_cmp(&a.sent.bytes));
    let heaviest: Vec<_> = usages
        .iter()
        .take(HEAVIEST)
        .map(|usage| format!("`{}` ({:.0})", usage.name, usage.sent.bytes))
        .collect();
    log::warn!(
        target: "netsync",
        "client {} can't keep up: reliable changes take {:.0} bytes a second, and it can be sent \
         {:.0} in all; the heaviest fields are {}; give those an `interval`, or make them `unreliable`",
        overload.client,
        overload.changes.rate(),
        overload.link_rate,
        heaviest.join(", "),
    );
}
