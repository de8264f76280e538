//! The forms that a log comes in, whole and broken.

use std::io::Write;

use flate2::{Compression, write::GzEncoder};
use rcg::{Log, Player, Warning};

/// What follows the neck angle, in each version.
const TAILS: [(&str, &str); 3] = [
    ("ULG4", "(v h 60) (s 7000.5 1 1) (c 0 1 2 3 4 5 6 7 8 9 10)"),
    ("ULG5", "3.5 -4 (v l 60) (s 7000.5 1 1 130600) (f r 2) (c 0 1 2 3 4 5 6 7 8 9 10)"),
    ("ULG6", "(v h 60) (fp 0 0) (s 7000.5 1 1 130600) (c 0 1 2 3 4 5 6 7 8 9 10 11)"),
];

/// Six lines, of which the fourth and the sixth are frames.
fn text((header, tail): (&str, &str)) -> String {
    let players =
        format!("((l 1) 0 0 -3 -37 0 0 0 0 {tail}) ((r 11) 7 0x100b 1.5 -2 -0 0 90 -45 {tail})");
    format!(
        "{header}\n(playmode 1 play_on)\n(team 1 ants bees 0 0)\n\
         (show 1 ((b) 0 0 0 0) {players})\n(team 1 ants bees 0 1)\n\
         (show 1 ((b) 2.25 -1e-1 1 0) {players})\n"
    )
}

fn plain() -> String {
    text(TAILS[2])
}

fn read(bytes: impl AsRef<[u8]>) -> Log {
    Log::from_bytes(bytes.as_ref()).unwrap()
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn each_version_gives_the_same_values() {
    for version in TAILS {
        let log = read(text(version));
        assert_eq!(log.to_string(), "2 frames, ants 0 - 1 bees");
        let [first, second] = &log.frames[..] else { unreachable!() };
        assert_eq!((first.score.goals, second.score.goals), ([0, 0], [0, 1]));
        assert_eq!((second.cycle, second.ball, &*second.mode), (1, [2.25, -0.1], "play_on"));
        let player = Player {
            state: 0x100b,
            position: [1.5, -2.0],
            body: 90.0,
            neck: -45.0,
            view_width: 60.0,
            stamina: 7000.5,
        };
        assert_eq!(second.players[21], player);
        assert!(player.is_goalie() && player.has_kicked() && player.is_tackling());
        assert_eq!(second.players.iter().filter(|player| player.is_active()).count(), 1);
    }
}

#[test]
fn the_way_a_file_was_saved_changes_nothing() {
    let text = plain();
    let (head, tail) = text.split_at(100);
    let forms: [Vec<u8>; 10] = [
        text.replace('\n', "\r\n").into(),
        format!("\u{feff}{text}").into(),
        format!("\n{}", text.replace('\n', "\n \t\n")).into(),
        text.replace("(team", "(weather (rain 1))\n(msg 1 1 \"a \"b\" :-( (\")\n(team").into(),
        text.replace("(fp 0 0)", "(mood (a b) c)").into(),
        format!("{text}\0\0\0").into(),
        text.trim_end().into(),
        gzip(&text),
        [gzip(head), gzip(tail)].concat(),
        [gzip(&text), vec![0; 64]].concat(),
    ];
    for (number, form) in forms.iter().enumerate() {
        assert_eq!(read(form), read(&text), "form {number}");
    }
}

#[test]
fn the_result_is_the_last_score_in_the_file() {
    let result = |line: &str| read(plain() + line).result.to_string();
    assert_eq!(result("(team 9 ants null 2 0)"), "ants 2 - 0 right");
    assert_eq!(result("(team 9 a b 1 1 4 1 3 2)"), "a 1 - 1 b (4 - 3 on penalties)");
}

#[test]
fn a_last_line_that_is_cut_off_anywhere_is_left_out_with_a_warning() {
    let text = plain();
    for end in text.rfind("(show").unwrap() + 1..text.trim_end().len() {
        for padding in ["", "\r\n", "\0\0"] {
            let log = read(format!("{}{padding}", &text[..end]));
            assert_eq!((log.frames.len(), log.warning), (1, Some(Warning::CutOffLine(6))));
        }
    }
}

#[test]
fn gzip_data_that_is_cut_off_plays_with_a_warning() {
    let packed = gzip(&plain());
    let log = read(&packed[..packed.len() - 4]);
    assert_eq!((log.frames.len(), log.warning), (2, Some(Warning::CutOffGzip)));
    let log = read(&packed[..packed.len() - 12]);
    assert_eq!((log.frames.len(), log.warning), (1, Some(Warning::CutOffLine(6))));
}

#[test]
fn a_refusal_names_the_cause_and_the_line() {
    let edit = |from, to| plain().replacen(from, to, 1).into_bytes();
    let mut damaged = gzip(&plain());
    *damaged.iter_mut().nth_back(6).unwrap() ^= 1;
    let cases: [(Vec<u8>, &str, &str); 16] = [
        (b"ULG\x03\0\x01\xff".into(), "line 1: ", "a binary log of version 3"),
        (gzip("[\n{\"version\": 1}]"), "line 1: ", "a JSON log"),
        (b"\xff\xfeU\0L\0G\x006\0".into(), "line 1: ", "UTF-16"),
        (edit("ULG6", "ULG7"), "line 1: ", "found \"ULG7\""),
        (edit("(playmode", "playmode"), "line 2: ", "expected a record"),
        (edit("bees 0 0", "bees 0"), "line 3: ", "a number of goals"),
        (edit("1.5", "1,5"), "line 4: right player 11: ", "found \"1,5\""),
        (edit("90", "nan"), "line 4: right player 11: ", "a body angle"),
        (edit("(r 11)", "(r 12)"), "line 4: ", "from 1 to 11"),
        (edit("(r 11)", "(l 1)"), "line 4: ", "left player 1 is listed twice"),
        (edit("11)))\n", "\n"), "line 4: ", "the line ends"),
        (edit("\n(team 1 ants bees 0 1", "(team 1 ants bees 0 1"), "line 4: ", "the end of"),
        // The last line, but a whole one.
        (edit("2.25", "1e30"), "line 6: the ball: ", "within 1000 m"),
        (damaged, "the gzip data is damaged", ""),
        (b"ULG6\n".into(), "it has no frames", ""),
        (Vec::new(), "it has no frames", ""),
    ];
    for (bytes, start, cause) in cases {
        let message = Log::from_bytes(&bytes).unwrap_err().to_string();
        assert!(message.starts_with(start) && message.contains(cause), "{message}");
    }
}

#[test]
fn one_wrong_byte_anywhere_costs_no_frame_in_silence() {
    let text = plain();
    for at in text.match_indices("(show ").flat_map(|(start, _)| start + 6..start + 150) {
        for byte in *b"()\n\0x\xff" {
            let mut bytes = text.clone().into_bytes();
            bytes[at] = byte;
            if let Ok(log) = Log::from_bytes(&bytes) {
                assert!(log.frames.len() == 2 || log.warning.is_some(), "{byte} at {at}");
            }
        }
    }
}
