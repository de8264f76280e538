//! The server's config file.

use std::{net::IpAddr, path::Path};

use bevy::log::Level;
use serde::{Deserialize, Deserializer, de::Error};

use crate::text;

#[derive(Deserialize, Default, Debug, PartialEq)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct Config {
    pub(crate) address: Option<IpAddr>,
    #[serde(deserialize_with = "within::<_, 0, 65535>")]
    pub(crate) port: Option<u16>,
    #[serde(deserialize_with = "within::<_, 1, 1024>")]
    pub(crate) max_players: Option<u16>,
    #[serde(deserialize_with = "within::<_, 1, 240>")]
    pub(crate) tick_rate: Option<u16>,
    #[serde(deserialize_with = "level")]
    pub(crate) log_level: Option<Level>,
}

fn within<'de, D: Deserializer<'de>, const MIN: u16, const MAX: u16>(
    from: D,
) -> Result<Option<u16>, D::Error> {
    let number = u16::deserialize(from).ok().filter(|number| (MIN..=MAX).contains(number));
    number
        .map(Some)
        .ok_or_else(|| D::Error::custom(format!("expected a whole number from {MIN} to {MAX}")))
}

fn level<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Level>, D::Error> {
    let level = String::deserialize(from).ok().and_then(|name| name.parse().ok());
    level
        .map(Some)
        .ok_or_else(|| D::Error::custom(r#"expected "error", "warn", "info", "debug" or "trace""#))
}

impl Config {
    pub(crate) fn load(path: &Path) -> Result<Self, String> {
        let bytes = std::fs::read(path).map_err(|error| format!("can't read it: {error}"));
        bytes
            .and_then(|bytes| Self::parse(&bytes))
            .map_err(|problem| text::clean(&format!("{}: {problem}", path.display())))
    }

    fn parse(bytes: &[u8]) -> Result<Self, String> {
        let source = str::from_utf8(bytes).map_err(|_| "it is not UTF-8 text; save it as that")?;
        let source = source.trim_start_matches('\u{feff}');
        toml::from_str(source).map_err(|error| {
            let before = &source.as_bytes()[..error.span().map_or(0, |span| span.start)];
            let index = before.iter().filter(|&&byte| byte == b'\n').count();
            format!(
                "line {}, `{}`: {}",
                index + 1,
                source.lines().nth(index).unwrap_or_default().trim(),
                error.message()
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Files that users have must keep opening, so this text stays as it is when keys are added.
    const FIRST_FORMAT: &str =
        "address = \"::1\"\nport = 7\nmax_players = 8\ntick_rate = 20\nlog_level = \"debug\"\n";

    #[test]
    fn every_key_is_read_with_or_without_a_byte_order_mark_and_crlf() {
        let expected = Config {
            address: "::1".parse().ok(),
            port: Some(7),
            max_players: Some(8),
            tick_rate: Some(20),
            log_level: Some(Level::DEBUG),
        };
        for text in [FIRST_FORMAT.into(), format!("\u{feff}{}", FIRST_FORMAT.replace('\n', "\r\n"))]
        {
            assert_eq!(Config::parse(text.as_bytes()).as_ref(), Ok(&expected));
        }
        assert_eq!(Config::parse(b""), Ok(Config::default()));
        assert_eq!(Config::parse(include_bytes!("../server.toml")).unwrap().port, Some(5000));
    }

    #[test]
    fn a_wrong_key_or_value_is_named_with_its_line() {
        let mistakes = [
            ("prot = 1", "unknown field `prot`"),
            ("port = 70000", "from 0 to 65535"),
            ("port = \"80\"", "from 0 to 65535"),
            ("tick_rate = 0", "from 1 to 240"),
            ("log_level = \"loud\"", "\"error\", \"warn\""),
            ("address = \"nowhere\"", "IP address"),
            ("max_players", "expected"),
        ];
        for (line, cause) in mistakes {
            let error =
                Config::parse(format!("\u{feff}# é\r\n\r\n{line}\r\n").as_bytes()).unwrap_err();
            assert!(
                error.starts_with(&format!("line 3, `{line}`: ")) && error.contains(cause),
                "{error}"
            );
        }
        assert!(Config::parse(b"\xff\xfep\0").unwrap_err().contains("not UTF-8"));
    }
}
