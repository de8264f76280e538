//! The grammar of one line. The three versions differ only in optional parts, so one reads all.

use crate::{Player, Score, TEAM_SIZE, tokens::Tokens};

/// Players do leave the pitch, but not by this much.
const MAX_METRES: f32 = 1000.0;

pub(crate) enum Record<'a> {
    Show { cycle: u32, ball: [f32; 2], players: Box<[Player; 2 * TEAM_SIZE]> },
    Team(Score),
    PlayMode(&'a str),
    Other,
}

pub(crate) fn read(line: &str) -> Result<Record<'_>, String> {
    let tokens = &mut Tokens::new(line);
    tokens.take("a record in brackets", |token| (token == "(").then_some(()))?;
    let record = match tokens.word("a record's name")? {
        "show" => show(tokens)?,
        "team" => Record::Team(score(tokens)?),
        "playmode" => {
            tokens.whole::<u32>("a cycle")?;
            Record::PlayMode(tokens.word("a play mode")?)
        }
        // A message may hold any brackets and quotes, so only the line's end tells where it stops.
        _ if line.ends_with(')') => return Ok(Record::Other),
        _ => return Err("expected \")\", but the line ends".into()),
    };
    tokens.close()?;
    tokens.end()?;
    Ok(record)
}

fn score(tokens: &mut Tokens) -> Result<Score, String> {
    tokens.whole::<u32>("a cycle")?;
    let mut score = Score::default();
    for team in &mut score.teams {
        match tokens.word("a team's name")? {
            "null" => {}
            name => *team = name.trim_matches('"').replace(char::is_control, ""),
        }
    }
    let goals = |tokens: &mut Tokens| tokens.whole::<u32>("a number of goals");
    score.goals = [goals(tokens)?, goals(tokens)?];
    if !tokens.is_at(')') {
        let [left, left_missed, right, right_missed] =
            [goals(tokens)?, goals(tokens)?, goals(tokens)?, goals(tokens)?];
        let has_begun = [left, left_missed, right, right_missed] != [0; 4];
        score.penalties = has_begun.then_some([left, right]);
    }
    Ok(score)
}

fn show(tokens: &mut Tokens) -> Result<Record<'static>, String> {
    let cycle = tokens.whole("a cycle")?;
    let ball = ball(tokens).map_err(|cause| format!("the ball: {cause}"))?;
    let mut players = [None; 2 * TEAM_SIZE];
    while tokens.is_at('(') {
        tokens.open()?;
        tokens.open()?;
        let side = tokens.take("l or r", |side| ["l", "r"].iter().position(|&of| of == side))?;
        let number = tokens.take("a player's number from 1 to 11", |number| {
            number.parse().ok().filter(|number| (1..=TEAM_SIZE).contains(number))
        })?;
        tokens.close()?;
        let name = || format!("{} player {number}", ["left", "right"][side]);
        let player = player(tokens).map_err(|cause| format!("{}: {cause}", name()))?;
        if players[side * TEAM_SIZE + number - 1].replace(player).is_some() {
            return Err(format!("{} is listed twice", name()));
        }
    }
    Ok(Record::Show { cycle, ball, players: players.map(Option::unwrap_or_default).into() })
}

fn ball(tokens: &mut Tokens) -> Result<[f32; 2], String> {
    for expected in ["(", "(", "b", ")"] {
        tokens.take("\"((b)\"", |token| (token == expected).then_some(()))?;
    }
    let position = position_and_velocity(tokens)?;
    tokens.close()?;
    Ok(position)
}

/// Returns the position; the frames around it say more than the velocity.
fn position_and_velocity(tokens: &mut Tokens) -> Result<[f32; 2], String> {
    let mut metres = || {
        tokens.take("a position within 1000 m", |token| {
            token.parse().ok().filter(|metres: &f32| metres.abs() <= MAX_METRES)
        })
    };
    let position = [metres()?, metres()?];
    tokens.number("a velocity")?;
    tokens.number("a velocity")?;
    Ok(position)
}

fn player(tokens: &mut Tokens) -> Result<Player, String> {
    tokens.whole::<i32>("a player type")?;
    let state = tokens.take("a state in hex", |token| {
        u32::from_str_radix(token.strip_prefix("0x").unwrap_or(token), 16).ok()
    })?;
    let position = position_and_velocity(tokens)?;
    let (body, neck) = (tokens.number("a body angle")?, tokens.number("a neck angle")?);
    // Where an arm points has no tag.
    if !tokens.is_at('(') {
        tokens.number("\"(\" or where its arm points")?;
        tokens.number("where its arm points")?;
    }
    let (mut view_width, mut stamina) = (None, None);
    while tokens.is_at('(') {
        tokens.open()?;
        match tokens.word("a tag such as v or s")? {
            "v" => {
                tokens.take("h or l", |quality| matches!(quality, "h" | "l").then_some(()))?;
                view_width = Some(tokens.number("a view width")?);
                tokens.close()?;
            }
            "s" => {
                stamina = Some(tokens.number("its stamina")?);
                tokens.close_numbers()?;
            }
            _ => tokens.close_list()?,
        }
    }
    tokens.close()?;
    let view_width = view_width.ok_or("its view, (v ...), is missing")?;
    let stamina = stamina.ok_or("its stamina, (s ...), is missing")?;
    Ok(Player { state, position, body, neck, view_width, stamina })
}
