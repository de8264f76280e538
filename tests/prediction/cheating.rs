//! A test peer, which is an honest client whose input messages are replaced on their way.

use std::sync::{Arc, Mutex};

use netsync::transport::{PeerId, Transport, TransportEvent};

use super::{rewinding::*, *};

/// The first byte of an input message.
const INPUTS: u8 = 7;

/// Gets an honest message, and returns those to send in its place.
type Forger = Box<dyn FnMut(&[u8]) -> Vec<Vec<u8>> + Send>;

#[derive(Default)]
struct Wire {
    /// The datagrams that wait for the server, and for the client.
    waiting: [Vec<Vec<u8>>; 2],
    forger: Option<Forger>,
}

struct End {
    wire: Arc<Mutex<Wire>>,
    is_client: bool,
    is_open: bool,
}

impl Transport for End {
    fn poll(&mut self, _: Duration, report: &mut dyn FnMut(TransportEvent<'_>)) {
        if !std::mem::replace(&mut self.is_open, true) {
            report(TransportEvent::Opened(PeerId(0)));
        }
        let waiting =
            std::mem::take(&mut self.wire.lock().unwrap().waiting[usize::from(self.is_client)]);
        for datagram in waiting {
            report(TransportEvent::Packet(PeerId(0), &datagram));
        }
    }

    fn send(&mut self, _: PeerId, datagram: &[u8]) {
        let wire = &mut *self.wire.lock().unwrap();
        let sent = match &mut wire.forger {
            Some(forger) if self.is_client => forge(datagram, forger),
            _ => datagram.to_vec(),
        };
        wire.waiting[usize::from(!self.is_client)].push(sent);
    }

    fn close(&mut self, _: PeerId) {}
}

/// Goes through the datagram's number and its short unreliable packets.
fn forge(datagram: &[u8], forger: &mut Forger) -> Vec<u8> {
    let (number, mut rest) =
        datagram.split_at(datagram.iter().position(|&byte| byte < 128).unwrap() + 1);
    let mut forged = number.to_vec();
    while let [kind @ (8 | 9), len, tail @ ..] = rest {
        let (message, tail) = tail.split_at(usize::from(*len));
        for message in if message[0] == INPUTS { forger(message) } else { vec![message.to_vec()] } {
            forged.extend([*kind, message.len() as u8]);
            forged.extend(message);
        }
        rest = tail;
    }
    [&forged, rest].concat()
}

/// Writes one step's inputs by hand.
struct Forgery(Vec<bool>);

impl Forgery {
    /// Takes the acknowledgement from an honest message, and its step with `ahead` added.
    fn new(honest: &[u8], ahead: i16, view: Option<u64>) -> Self {
        let word = |at: usize| u16::from_le_bytes([honest[at], honest[at + 1]]);
        let mut this = Self(Vec::new());
        this.bits(word(1).into(), 16)
            .bits(word(3).wrapping_add_signed(ahead).into(), 16)
            .number(1, 2);
        match view {
            Some(view) => this.bits(1, 1).bits(4 * view, 16),
            None => this.bits(0, 1),
        };
        this
    }

    fn bits(&mut self, value: u64, count: u32) -> &mut Self {
        self.0.extend((0..count).map(|bit| value >> bit & 1 == 1));
        self
    }

    fn number(&mut self, value: u64, expected: u32) -> &mut Self {
        let excess = u64::BITS - (value >> expected).leading_zeros();
        self.bits(0, excess).bits(1, 1).bits(value, expected + excess.saturating_sub(1))
    }

    /// Adds `Controls` that walk along x by this code, and fire in the steps of these ages.
    fn controls(mut self, handle: u64, walk: u64, shots: &[u64]) -> Self {
        self.bits(1, 1).number(handle, 3).number(0, 0);
        self.number(walk << 1, 7).number(0, 7).number(0, 15).bits(0, 1);
        for &age in shots {
            // Both `punch` and `fire` change from zero to one.
            self.bits(1, 1).number(age, 3).bits(1, 1).number(0, 0).bits(0b1111, 4);
        }
        self.bits(0, 1);
        self
    }

    fn finish(mut self) -> Vec<u8> {
        self.bits(0, 1);
        let bytes = self
            .0
            .chunks(8)
            .map(|bits| bits.iter().rfold(0, |byte, &bit| byte << 1 | u8::from(bit)));
        [INPUTS].into_iter().chain(bytes).collect()
    }
}

struct Cheat {
    net: TestNet,
    who: (TestClient, Entity),
    wire: Arc<Mutex<Wire>>,
}

impl Cheat {
    fn new() -> Self {
        let mut net = TestNet::new(|app: &mut App| {
            sniping(app);
            app.add_observer(|strike: On<Strike>, mut journal: ResMut<Journal>| {
                journal.note(&strike.offence)
            });
        });
        net.set_frame_time(FRAME_60);
        let wire = Arc::<Mutex<Wire>>::default();
        let end = |is_client| End { wire: wire.clone(), is_client, is_open: false };
        let config = net.server_config().with_transport(end(false));
        net.server().commands().disconnect();
        net.server().commands().start_server(config);
        let player = net.add_app(sniping);
        net.client(player).commands().connect(ClientConfig::from_transport(end(true)));
        net.run_for(secs(1));
        let avatar = net.spawn_for(player, boxer());
        net.run_for(secs(2));
        Self { net, who: (player, avatar), wire }
    }

    fn forge(
        &mut self,
        time: Duration,
        forger: impl FnMut(&[u8]) -> Vec<Vec<u8>> + Send + 'static,
    ) {
        self.wire.lock().unwrap().forger = Some(Box::new(forger));
        self.net.run_for(time);
        self.wire.lock().unwrap().forger = None;
    }

    fn walked(&mut self) -> f32 {
        place(&mut self.net, self.who.1).x
    }

    fn strikes(&mut self) -> Vec<String> {
        let mut strikes = take_journal(self.net.server());
        strikes.dedup();
        strikes
    }
}

#[test]
fn a_flood_of_inputs_from_a_fast_clock_gives_no_speed_and_the_first_to_arrive_stays() {
    let mut cheat = Cheat::new();
    let mut ahead = 0;
    cheat.forge(secs(1), move |honest| {
        ahead += 1;
        let both = |_| {
            [100, 0].map(|walk| Forgery::new(honest, ahead, None).controls(0, walk, &[]).finish())
        };
        (0..10).flat_map(both).collect()
    });
    assert!((0.85 * SPEED..=SPEED).contains(&cheat.walked()), "{}", cheat.walked());
    assert_eq!(cheat.strikes(), [""; 0]);
}

#[test]
fn a_far_future_step_is_dropped_without_a_strike() {
    let mut cheat = Cheat::new();
    cheat.forge(secs(1), |honest| {
        let future = [100, 30_000, i16::MIN]
            .map(|ahead| Forgery::new(honest, ahead, None).controls(0, 100, &[0]).finish());
        future.into_iter().chain([honest.to_vec()]).collect()
    });
    controls(&mut cheat.net, cheat.who).punch = true;
    cheat.net.run_for(secs(3));
    assert_eq!((cheat.walked(), cheat.net.edit::<Boxer>(cheat.who.1).punches), (0.0, 1));
    assert_eq!(cheat.strikes(), [""; 0]);
}

#[test]
fn a_burst_after_a_silence_counts_only_the_latest_presses_and_one_a_step() {
    let mut cheat = Cheat::new();
    cheat.forge(secs(2), |_| Vec::new());
    let ages: Vec<_> = (0..40).rev().collect();
    cheat.forge(2 * FRAME_60, move |honest| {
        vec![Forgery::new(honest, 0, None).controls(0, 0, &ages).finish()]
    });
    let mut last = cheat.net.edit::<Boxer>(cheat.who.1).punches;
    for _ in 0..60 {
        cheat.net.step();
        let punches = cheat.net.edit::<Boxer>(cheat.who.1).punches;
        assert!(punches - std::mem::replace(&mut last, punches) <= 1);
    }
    assert!((10..=19).contains(&last), "{last}");
}

#[test]
fn an_input_for_anothers_entity_moves_nothing_and_is_a_strike() {
    let mut cheat = Cheat::new();
    let victim = cheat.net.add_client();
    cheat.net.run_for(secs(1));
    // The victim's handles are 0 and 1, and the cheat has only its own 0.
    let avatars = [(); 2].map(|()| cheat.net.spawn_for(victim, boxer()));
    cheat.net.run_for(secs(1));
    cheat.forge(millis(200), |honest| {
        vec![Forgery::new(honest, 0, None).controls(1, 100, &[]).finish()]
    });
    assert_eq!(avatars.map(|avatar| place(&mut cheat.net, avatar)), [Vec3::ZERO; 2]);
    assert_eq!(cheat.strikes(), ["`Controls` about an entity that is not theirs"]);
}

#[test]
fn an_input_for_an_entity_that_was_taken_away_is_no_strike() {
    let mut cheat = Cheat::new();
    cheat.net.server().entity_mut(cheat.who.1).remove::<OwnedBy>();
    cheat.net.spawn_for(cheat.who.0, boxer());
    cheat.forge(secs(1), |honest| {
        vec![Forgery::new(honest, 0, None).controls(0, 100, &[]).finish()]
    });
    assert_eq!((cheat.walked(), cheat.strikes()), (0.0, vec![]));
}

#[test]
fn an_infinite_value_is_refused() {
    let mut cheat = Cheat::new();
    cheat.forge(millis(200), |honest| {
        vec![Forgery::new(honest, 0, None).controls(0, 200 << 52, &[]).finish()]
    });
    assert_eq!(cheat.walked(), 0.0);
    assert!(cheat.strikes()[0].contains("`Controls.walk`: it holds NaN or infinity"));
}

#[test]
fn a_client_cant_pick_its_past() {
    let mut cheat = Cheat::new();
    let target = cheat.net.spawn(target(1.0));
    cheat.net.run_for(secs(5));
    let mut last = 0.0;
    for older in [0, 300, 7000, -5000, 0] {
        let shown = cheat.net.client(cheat.who.0).resource::<NetClock>().shown().as_millis() as u64;
        let view = shown.saturating_add_signed(-older);
        cheat.forge(2 * FRAME_60, move |honest| {
            vec![Forgery::new(honest, 0, Some(view)).controls(0, 0, &[0]).finish()]
        });
        cheat.net.run_for(4 * FRAME_60);
        let present = place(&mut cheat.net, target).x;
        let found = cheat.net.server().resource_mut::<Shots>().0.pop_last().unwrap().1[0].x;
        assert!(
            found >= last && (present - 0.25..=present).contains(&found),
            "{found} at {present}"
        );
        last = found;
    }
}
