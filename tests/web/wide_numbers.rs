//! A `usize` has 32 bits in a browser.

use std::num::NonZeroUsize;

use super::*;

#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
#[serde(transparent)]
struct Index(usize);

#[derive(Component, NetSync, Clone, Debug, Default, PartialEq)]
struct Numbers {
    #[sync]
    plain: usize,
    #[sync]
    signed: isize,
    #[sync]
    wrapped: Vec<Index>,
    #[sync(unreliable)]
    moving: usize,
    #[sync(diff)]
    listed: Vec<usize>,
    #[sync]
    wide: (u64, i64),
}

#[derive(ClientRpc, Serialize, Deserialize)]
struct Selected(NonZeroUsize);

fn numbered(app: &mut App) {
    let limits = Limits::default().with_elements(usize::MAX).with_pending_requests(usize::MAX);
    base(app.add_plugins(NetSyncPlugin::default().with_limits(limits)));
    app.sync_component::<Numbers>().add_client_rpc(
        |rpc: FromServer<Selected>, mut journal: ResMut<Journal>| journal.note(rpc.0),
    );
}

fn numbers(number: usize, signed: isize) -> Numbers {
    let (wrapped, listed) = (vec![Index(number)], vec![number]);
    Numbers { plain: number, signed, wrapped, moving: number, listed, wide: (u64::MAX, i64::MIN) }
}

#[test]
fn a_number_that_no_browser_could_read_is_refused_by_name_and_the_rest_goes_on() {
    let (mut net, [a]) = serve(numbered);
    let widest = numbers(u32::MAX as usize - 1, i32::MIN as isize + 1);
    let unit = net.spawn((widest.clone(), health(1)));
    net.settle();
    assert_eq!(net.seen(a, unit), Some(&widest));

    *net.edit(unit) = numbers(u32::MAX as usize, i32::MIN as isize);
    net.edit::<Health>(unit).hp = 2;
    net.server().commands().send_rpc(To::All, Selected(NonZeroUsize::MAX));
    let late = net.add_client();
    net.run_for(secs(1));
    for client in [a, late] {
        assert_eq!(net.seen(client, unit), Some(&widest));
        assert_eq!(net.seen(client, unit), Some(&health(2)));
        assert_eq!(net.journal(client), [""; 0]);
    }
    for name in ["plain", "signed", "wrapped", "moving", "listed", "Selected"] {
        assert!(logged_together(&[name, "32 bits of a browser"]) > 0, "{name}");
    }
}
