//! One line of text being typed.

use unicode_width::UnicodeWidthStr;

use super::keys::Key;

/// The text on each side of the cursor.
#[derive(Default)]
pub struct Editor {
    before: String,
    after: String,
}

impl Editor {
    pub fn with(text: String) -> Self {
        Self { before: text, after: String::new() }
    }

    pub fn text(&self) -> String {
        format!("{}{}", self.before, self.after)
    }

    pub fn press(&mut self, key: Key) {
        let Self { before, after } = self;
        match key {
            Key::Char(character) | Key::Pasted(character) => before.push(character),
            Key::Backspace => _ = before.pop(),
            Key::Delete if !after.is_empty() => _ = after.remove(0),
            Key::Left => before.pop().into_iter().for_each(|character| after.insert(0, character)),
            Key::Right if !after.is_empty() => before.push(after.remove(0)),
            Key::Home | Key::Ctrl('a') => after.insert_str(0, &std::mem::take(before)),
            Key::End | Key::Ctrl('e') => before.push_str(&std::mem::take(after)),
            Key::Ctrl('u') => before.clear(),
            Key::Ctrl('k') => after.clear(),
            Key::Ctrl('w') => before.truncate(before.trim_end().rfind(' ').map_or(0, |at| at + 1)),
            _ => {}
        }
    }

    /// The text from where it must start for the cursor to be within `width`, and the cursor's column.
    pub fn visible(&self, width: u16) -> (String, u16) {
        let tails = self.before.char_indices().rev().map(|(at, _)| &self.before[at..]);
        let tail = tails.take_while(|tail| tail.width() < width.into()).last().unwrap_or_default();
        (format!("{tail}{}", self.after), tail.width() as u16)
    }
}
