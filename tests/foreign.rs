//! Other crates' components.

use crate::support::*;

/// As a physics crate would have it: no `PartialEq`, and no serde.
#[derive(Component, Default)]
struct Body {
    velocity: Vec3,
    mass: f32,
}

#[derive(Component, Clone, Serialize, Deserialize)]
struct Joint(Entity);

#[derive(NetSync)]
struct NetBody {
    #[sync(precision = 0.5, from_owner, hook = note_velocity)]
    velocity: Vec3,
}

impl StandIn<Body> for NetBody {
    fn from_component(body: &Body) -> Self {
        Self { velocity: body.velocity }
    }

    fn into_component(self) -> Body {
        Body { velocity: self.velocity, mass: 1.0 }
    }

    fn apply(self, body: &mut Body) {
        body.velocity = self.velocity;
    }
}

fn note_velocity(change: FieldChange<Vec3>, mut journal: ResMut<Journal>) {
    journal.note(change.new.x);
}

fn physics(app: &mut App) {
    base(app);
    app.sync_component_whole::<Name>()
        .sync_component_whole::<Joint>()
        .sync_component_as::<Body, NetBody>();
}

#[test]
fn a_serde_component_is_synced_whole_and_only_when_it_differs() {
    let (mut net, [a]) = serve(physics);
    let anchor = net.spawn(Name::new("anchor"));
    let door = net.spawn(Joint(anchor));
    net.settle();
    assert_eq!(net.seen::<Joint>(a, door).map(|joint| joint.0), net.replica(a, anchor));
    net.edit::<Name>(anchor).set("hinge");
    net.settle();
    assert_eq!(net.seen::<Name>(a, anchor).unwrap().as_str(), "hinge");
    let before = net.bytes_received(a);
    net.edit::<Name>(anchor).set("hinge");
    net.settle();
    assert_eq!(net.bytes_received(a), before);
    net.server().entity_mut(anchor).remove::<Name>();
    net.settle();
    assert!(net.seen::<Name>(a, anchor).is_none());
}

#[test]
fn a_stand_in_brings_its_options_and_hooks_and_leaves_the_rest_alone() {
    let (mut net, [a, b]) = serve(physics);
    let ball = net.spawn_for(a, Body { velocity: Vec3::X * 1.1, mass: 80.0 });
    net.settle();
    net.edit_on::<Body>(b, ball).mass = 5.0;
    net.edit_on::<Body>(a, ball).velocity.x = 3.0;
    net.settle();
    net.assert_in_sync();
    assert_eq!(net.journal(b), ["1", "3"]);
    let state = |body: &Body| (body.velocity.x, body.mass);
    assert_eq!(net.server().get(ball).map(state), Some((3.0, 80.0)));
    assert_eq!(net.seen(b, ball).map(state), Some((3.0, 5.0)));
    assert_nothing_logged();
}

#[test]
#[should_panic(expected = "`Body` is synced both as `NetBody` and as `Other`")]
fn two_stand_ins_for_one_component_fail_at_start_up() {
    #[derive(NetSync)]
    struct Other;
    impl StandIn<Body> for Other {
        fn from_component(_: &Body) -> Self {
            Self
        }

        fn into_component(self) -> Body {
            Body::default()
        }
    }
    App::new().sync_component_as::<Body, NetBody>().sync_component_as::<Body, Other>();
}
