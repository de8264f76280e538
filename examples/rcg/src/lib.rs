//! Reads the text logs of RoboCup's 2D soccer simulator: ULG4, ULG5 and ULG6, plain or gzipped.
//!
//! Lengths are metres from the centre spot, with +x towards the right team's goal and +y down the
//! screen. Angles are degrees, from +x towards +y.

mod error;
mod file;
mod record;
mod tokens;

use std::{fmt, sync::Arc, time::Duration};

pub use error::{Error, Warning};

/// The time from one frame to the next.
pub const FRAME_TIME: Duration = Duration::from_millis(100);
/// The players of one team.
pub const TEAM_SIZE: usize = 11;

/// A match.
#[derive(Debug, PartialEq)]
pub struct Log {
    /// Never empty.
    pub frames: Vec<Frame>,
    /// The last score in the file, which may come after the last frame.
    pub result: Arc<Score>,
    /// Why the end of the match is missing, if it is.
    pub warning: Option<Warning>,
}

/// The pitch at one moment.
#[derive(Clone, Debug, PartialEq)]
pub struct Frame {
    /// The match clock, in tenths of a second. It stands still after a goal or a foul.
    pub cycle: u32,
    /// Where the ball is.
    pub ball: [f32; 2],
    /// The left team's numbers 1 to 11, then the right team's.
    pub players: [Player; 2 * TEAM_SIZE],
    /// The score so far.
    pub score: Arc<Score>,
    /// The referee's last call, such as `play_on` or `goal_l`.
    pub mode: Arc<str>,
}

/// One player at one moment. The default is one who doesn't take part.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Player {
    /// The simulator's state bits.
    pub state: u32,
    /// Where it stands.
    pub position: [f32; 2],
    /// Which way its body faces.
    pub body: f32,
    /// How far its head is turned from its body.
    pub neck: f32,
    /// The angle that it sees, from edge to edge.
    pub view_width: f32,
    /// Up to 8,000 by default.
    pub stamina: f32,
}

impl Player {
    /// Connected, and not sent off.
    pub fn is_active(&self) -> bool {
        self.state & 0x1 != 0
    }

    /// Whether it keeps goal.
    pub fn is_goalie(&self) -> bool {
        self.state & 0x8 != 0
    }

    /// Whether it has kicked, or tried to, since the frame before.
    pub fn has_kicked(&self) -> bool {
        self.state & (0x2 | 0x4) != 0
    }

    /// Whether it is down in a tackle, good or failed. That lasts several frames.
    pub fn is_tackling(&self) -> bool {
        self.state & (0x1000 | 0x2000) != 0
    }
}

/// The left team's, then the right team's. It prints as `sport 0 - 0 santa`.
#[derive(Clone, Debug, PartialEq)]
pub struct Score {
    /// The teams' names; `left` or `right` where the log gives none.
    pub teams: [String; 2],
    /// Goals in play.
    pub goals: [u32; 2],
    /// Goals in the shoot-out, once there is one.
    pub penalties: Option<[u32; 2]>,
}

impl Default for Score {
    fn default() -> Self {
        Self { teams: ["left".into(), "right".into()], goals: [0; 2], penalties: None }
    }
}

impl fmt::Display for Score {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { teams: [left, right], goals, penalties } = self;
        write!(f, "{left} {} - {} {right}", goals[0], goals[1])?;
        penalties.map_or(Ok(()), |[left, right]| write!(f, " ({left} - {right} on penalties)"))
    }
}

/// As `514 frames, sport 0 - 0 santa`.
impl fmt::Display for Log {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let plural = if self.frames.len() == 1 { "" } else { "s" };
        write!(f, "{} frame{plural}, {}", self.frames.len(), self.result)
    }
}
