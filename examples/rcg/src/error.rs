//! What can be wrong with a log. Each prints as a clause, to follow the file's name.

use std::{fmt, io};

use crate::file::MAX_BYTES;

/// Why a log can't be played.
#[derive(Debug)]
pub enum Error {
    /// The file can't be read.
    Io(io::Error),
    /// It starts as gzip, but doesn't unpack.
    Gzip(io::Error),
    /// It is far larger than any match.
    TooLarge,
    /// It has a header at most.
    NoFrames,
    /// A line is not what the format says. A log in another format fails so on its first.
    Line {
        /// Counted from 1.
        number: usize,
        /// What is wrong with it.
        cause: String,
    },
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Io(error) => write!(f, "can't be read: {error}"),
            Self::Gzip(error) => write!(f, "the gzip data is damaged: {error}"),
            Self::TooLarge => write!(f, "it is over {} MiB, too large for a log", MAX_BYTES >> 20),
            Self::NoFrames => write!(f, "it has no frames, which are lines that start with (show"),
            Self::Line { number, cause } => write!(f, "line {number}: {cause}"),
        }
    }
}

impl std::error::Error for Error {}

/// A log ends early, as when the simulator was killed or a download stopped. The rest plays.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Warning {
    /// The last line, which has this number, stops halfway.
    CutOffLine(usize),
    /// The gzip data stops early, though between two lines.
    CutOffGzip,
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::CutOffLine(number) => write!(f, "line {number} is cut off, and is left out"),
            Self::CutOffGzip => write!(f, "the gzip data is cut off, so the end may be missing"),
        }
    }
}
