//! Players' text, made safe to show.

/// The most characters in a name.
pub const MAX_NAME: usize = 32;
/// The most characters in a line of chat.
pub const MAX_MESSAGE: usize = 500;

/// Drops control characters, and those that reorder or break a line.
pub fn clean(text: &str) -> String {
    let is_unsafe =
        |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let spaced = text.chars().map(|c| if matches!(c, '\t' | '\n') { ' ' } else { c });
    spaced.filter(|&c| !is_unsafe(c)).collect::<String>().trim().into()
}

/// The clean text, or its length in characters if that is over `limit`.
pub fn checked(text: &str, limit: usize) -> Result<String, usize> {
    let text = clean(text);
    match text.chars().count() {
        length if length > limit => Err(length),
        _ => Ok(text),
    }
}
