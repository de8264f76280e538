//! The words and brackets of one line. An error is the cause, as text.

use std::str::FromStr;

pub(crate) struct Tokens<'a>(&'a str);

/// Short, and safe to print.
pub(crate) fn quote(text: &str) -> String {
    let start: String = text.chars().take(24).collect();
    format!("{start:?}{}", if start.len() < text.len() { "..." } else { "" })
}

#[cold]
fn unexpected(what: &str, token: &str) -> String {
    match token {
        "" => format!("expected {what}, but the line ends"),
        _ => format!("expected {what}, found {}", quote(token)),
    }
}

impl<'a> Tokens<'a> {
    pub(crate) fn new(line: &'a str) -> Self {
        Self(line)
    }

    /// A bracket or a word; empty at the end of the line.
    fn next(&mut self) -> &'a str {
        let rest = self.0.trim_ascii_start();
        let ends_word = |byte: u8| matches!(byte, b'(' | b')') || byte.is_ascii_whitespace();
        let len = rest.bytes().position(ends_word).map_or(rest.len(), |len| len.max(1));
        let (token, rest) = rest.split_at(len);
        self.0 = rest;
        token
    }

    pub(crate) fn is_at(&self, bracket: char) -> bool {
        self.0.trim_ascii_start().starts_with(bracket)
    }

    /// The next token as `convert` reads it, which gives `None` unless it is `what`.
    pub(crate) fn take<T>(
        &mut self,
        what: &str,
        convert: impl FnOnce(&'a str) -> Option<T>,
    ) -> Result<T, String> {
        let token = self.next();
        convert(token).ok_or_else(|| unexpected(what, token))
    }

    pub(crate) fn open(&mut self) -> Result<(), String> {
        self.take("\"(\"", |token| (token == "(").then_some(()))
    }

    pub(crate) fn close(&mut self) -> Result<(), String> {
        self.take("\")\"", |token| (token == ")").then_some(()))
    }

    pub(crate) fn end(&mut self) -> Result<(), String> {
        self.take("the end of the line", |token| token.is_empty().then_some(()))
    }

    pub(crate) fn word(&mut self, what: &str) -> Result<&'a str, String> {
        self.take(what, |token| Some(token).filter(|token| !matches!(*token, "" | "(" | ")")))
    }

    pub(crate) fn whole<T: FromStr>(&mut self, what: &str) -> Result<T, String> {
        self.take(what, |token| token.parse().ok())
    }

    pub(crate) fn number(&mut self, what: &str) -> Result<f32, String> {
        self.take(what, |token| token.parse().ok().filter(|number: &f32| number.is_finite()))
    }

    /// Passes the rest of a list of numbers, and its closing bracket.
    pub(crate) fn close_numbers(&mut self) -> Result<(), String> {
        while !self.is_at(')') {
            self.number("a number or \")\"")?;
        }
        self.close()
    }

    /// Passes the rest of any list, and its closing bracket.
    pub(crate) fn close_list(&mut self) -> Result<(), String> {
        let mut depth = 1_usize;
        while depth > 0 {
            match self.next() {
                "(" => depth += 1,
                ")" => depth -= 1,
                "" => return Err(unexpected("\")\"", "")),
                _ => {}
            }
        }
        Ok(())
    }
}
