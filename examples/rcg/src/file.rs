//! From a file's bytes to its lines, and from those to a match.

use std::{
    fs::File,
    io::{ErrorKind, Read},
    path::Path,
    sync::Arc,
};

use flate2::bufread::GzDecoder;

use crate::{
    Error, Frame, Log, Score, Warning,
    record::{self, Record},
    tokens::quote,
};

/// A dozen full matches.
pub(crate) const MAX_BYTES: usize = 256 << 20;
const GZIP_MAGIC: &[u8] = b"\x1f\x8b";

impl Log {
    /// Reads a file. Its contents tell whether it is gzipped, not its name.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
            .map_err(Error::Io)?;
        Self::from_bytes(&bytes)
    }

    /// Reads a file's contents.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        if bytes.len() > MAX_BYTES {
            return Err(Error::TooLarge);
        }
        if !bytes.starts_with(GZIP_MAGIC) {
            return parse(&String::from_utf8_lossy(bytes));
        }
        let (unpacked, warning) = unpack(bytes)?;
        let log = parse(&String::from_utf8_lossy(&unpacked))?;
        Ok(Self { warning: log.warning.or(warning), ..log })
    }
}

/// Member by member, as `MultiGzDecoder` refuses padding after the last.
fn unpack(mut packed: &[u8]) -> Result<(Vec<u8>, Option<Warning>), Error> {
    let mut bytes = Vec::new();
    while packed.starts_with(GZIP_MAGIC) {
        let room = (MAX_BYTES + 1 - bytes.len()) as u64;
        match GzDecoder::new(&mut packed).take(room).read_to_end(&mut bytes) {
            Ok(_) if bytes.len() > MAX_BYTES => return Err(Error::TooLarge),
            Ok(_) => {}
            Err(error) if error.kind() == ErrorKind::UnexpectedEof && !bytes.is_empty() => {
                return Ok((bytes, Some(Warning::CutOffGzip)));
            }
            Err(error) => return Err(Error::Gzip(error)),
        }
    }
    Ok((bytes, None))
}

fn parse(text: &str) -> Result<Log, Error> {
    let text = text.trim_start_matches('\u{feff}');
    let text = text.trim_end_matches(|end: char| end == '\0' || end.is_ascii_whitespace());
    let lines = (1..).zip(text.lines().map(str::trim_ascii));
    let mut lines = lines.filter(|(_, line)| !line.is_empty()).peekable();
    let (number, header) = lines.next().ok_or(Error::NoFrames)?;
    check_header(header).map_err(|cause| Error::Line { number, cause })?;

    let (mut frames, mut warning) = (Vec::new(), None);
    let (mut score, mut mode) = (Arc::<Score>::default(), Arc::<str>::from(""));
    while let Some((number, line)) = lines.next() {
        match record::read(line) {
            Ok(Record::Show { cycle, ball, players }) => {
                let (players, score, mode) = (*players, score.clone(), mode.clone());
                frames.push(Frame { cycle, ball, players, score, mode });
            }
            Ok(Record::Team(new)) => score = new.into(),
            Ok(Record::PlayMode(new)) => mode = new.into(),
            Ok(Record::Other) => {}
            Err(_) if lines.peek().is_none() && is_unclosed(line) => {
                warning = Some(Warning::CutOffLine(number));
            }
            Err(cause) => return Err(Error::Line { number, cause }),
        }
    }
    if frames.is_empty() {
        return Err(Error::NoFrames);
    }
    Ok(Log { frames, result: score, warning })
}

fn check_header(line: &str) -> Result<(), String> {
    let found = match line.as_bytes() {
        b"ULG4" | b"ULG5" | b"ULG6" => return Ok(()),
        [b'U', b'L', b'G', version @ (2 | 3), ..] => format!("a binary log of version {version}"),
        [b'[' | b'{', ..] | b"JSON" => "a JSON log".into(),
        _ if line.contains("U\0L\0G\0") => "UTF-16 text".into(),
        _ if line.contains('\0') => "binary data".into(),
        _ => quote(line),
    };
    Err(format!("expected a UTF-8 text log that starts with ULG4, ULG5 or ULG6, found {found}"))
}

fn is_unclosed(line: &str) -> bool {
    line.starts_with('(')
        && (!line.ends_with(')') || line.matches('(').count() > line.matches(')').count())
}
