//! What spectators on a bad link are shown, against the log.

use std::{env, fs};

use super::*;

/// Short, so that a shown frame falls within a millisecond of each sample's time.
const STEP: Duration = Duration::from_millis(2);
/// Each loses other packets.
const SPECTATORS: u64 = 4;
const TOLERANCE: f32 = 0.02;
/// Nothing moves this far in a [`STEP`].
const JUMP: f32 = 0.2;

/// What one spectator showed in each of its frames, and for which moment of the server's clock.
type Film = Vec<(Duration, Vec<Vec2>)>;

/// Plays the log to its end. Returns when the server reached each frame, and the films.
fn play(log: Log) -> (Vec<Duration>, Vec<Film>) {
    let frames = log.frames.len();
    let mut net = load(TestNet::new(game), log);
    net.set_frame_time(STEP);
    let link = |seed| Link::wan().with_seed(seed);
    let spectators: Vec<_> = (0..SPECTATORS).map(|seed| join(&mut net, link(seed))).collect();
    send(&mut net, spectators[0], Control::Play);

    let (mut times, mut films) = (Vec::new(), vec![Film::new(); spectators.len()]);
    let length = rcg::FRAME_TIME * frames as u32 + Duration::from_secs(1);
    for _ in 0..length.div_duration_f64(STEP) as u32 {
        net.step();
        let server = net.server();
        let stepped_at =
            server.resource::<NetClock>().now() - server.resource::<Time<Fixed>>().overstep();
        times.resize(server.resource::<Playback>().frame as usize + 1, stepped_at);
        for (&spectator, film) in spectators.iter().zip(&mut films) {
            let world = net.client(spectator);
            film.push((world.resource::<NetClock>().shown(), shown(world)));
        }
    }
    assert_eq!(times.len(), frames, "the log did not play to its end");
    println!(
        "a spectator gets {} bytes a frame",
        net.bytes_received(spectators[0]) / frames as u64
    );
    (times, films)
}

/// Between the two frames that were shown around that moment. Nothing lies between the two ends of a
/// teleport, which has happened by its moment.
fn shown_at(film: &Film, time: Duration) -> impl Iterator<Item = Vec2> {
    let after = film.partition_point(|&(shown, _)| shown < time);
    let ((start, from), (end, to)) = (&film[after - 1], &film[after]);
    let share = (time - *start).div_duration_f32(*end - *start);
    from.iter()
        .zip(to)
        .map(move |(from, &to)| if from.distance(to) > JUMP { to } else { from.lerp(to, share) })
}

fn assert_accurate(name: &str, log: impl Fn() -> Log) {
    let ((times, films), log) = (play(log()), log());
    // The first frame stands until the command comes, and so has no time of its own.
    for (frame, &time) in times.iter().enumerate().skip(1) {
        let due = times[1] + rcg::FRAME_TIME * (frame as u32 - 1);
        assert!(time.abs_diff(due) <= STEP, "frame {frame} is off the 10 Hz beat");
    }
    for (seed, film) in films.iter().enumerate() {
        let mut errors = Vec::new();
        for (frame, &time) in times.iter().enumerate().skip(1) {
            let pairs = shown_at(film, time).zip(logged(&log, frame));
            errors.extend(pairs.map(|(shown, logged)| shown.distance(logged)));
        }
        errors.sort_by(f32::total_cmp);
        let count = errors.len();
        let share = errors.partition_point(|&error| error <= TOLERANCE) as f64 / count as f64;
        println!(
            "{name}, seed {seed}: {:.2}% of {count} positions within 2 cm; p99 {:.2} cm, worst {:.2} cm",
            share * 100.0,
            errors[count * 99 / 100] * 100.0,
            errors[count - 1] * 100.0,
        );
        assert!(share >= 0.99, "{name} is shown too far from the log");
    }
}

#[test]
fn the_sample_is_shown_as_logged() {
    assert_accurate("sample.rcg", sample);
}

#[test]
#[ignore = "needs a folder of logs in RCG_LOGS"]
fn real_logs_are_shown_as_logged() {
    let folder = env::var("RCG_LOGS").expect("RCG_LOGS should name a folder of RoboCup logs");
    let entries = fs::read_dir(&folder).unwrap_or_else(|error| panic!("{folder}: {error}"));
    let mut names: Vec<_> =
        entries.map(|entry| entry.unwrap().file_name().to_string_lossy().into_owned()).collect();
    names.retain(|name| name.ends_with(".rcg") || name.ends_with(".rcg.gz"));
    names.sort();
    assert!(!names.is_empty(), "{folder} has no .rcg or .rcg.gz file");
    for name in names {
        assert_accurate(&name, || crate::open(&std::path::Path::new(&folder).join(&name)).unwrap());
    }
}
