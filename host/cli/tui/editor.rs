//! One line of text being typed.

use tui_input::{Input, InputRequest};
use unicode_width::UnicodeWidthStr;

use super::keys::Key;

#[derive(Default)]
pub struct Editor(Input);

impl Editor {
    pub fn with(text: String) -> Self {
        Self(Input::new(text))
    }

    pub fn text(&self) -> String {
        self.0.value().into()
    }

    pub fn press(&mut self, key: Key) {
        let request = match key {
            Key::Char(character) | Key::Pasted(character) => InputRequest::InsertChar(character),
            Key::Backspace => InputRequest::DeletePrevChar,
            Key::Delete => InputRequest::DeleteNextChar,
            Key::Left => InputRequest::GoToPrevChar,
            Key::Right => InputRequest::GoToNextChar,
            Key::Home | Key::Ctrl('a') => InputRequest::GoToStart,
            Key::End | Key::Ctrl('e') => InputRequest::GoToEnd,
            Key::Ctrl('u') => InputRequest::DeleteFromStart,
            Key::Ctrl('k') => InputRequest::DeleteTillEnd,
            Key::Ctrl('w') => InputRequest::DeletePrevWord,
            _ => return,
        };
        self.0.handle(request);
    }

    /// The text from where it must start for the cursor to be within `width`, and the cursor's
    /// column.
    pub fn visible(&self, width: u16) -> (String, u16) {
        let text = self.0.value();
        let cursor = text.char_indices().nth(self.0.cursor()).map_or(text.len(), |(at, _)| at);
        let starts = text[..cursor].char_indices().rev().map(|(at, _)| at);
        let fitting = starts.take_while(|&start| text[start..cursor].width() < width.into());
        let start = fitting.last().unwrap_or(cursor);
        (text[start..].into(), text[start..cursor].width() as u16)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_edit_around_the_cursor_which_stays_in_sight() {
        let mut editor = Editor::with("one two 日本語".into());
        assert_eq!(editor.visible(5), ("本語".into(), 4));
        for key in [Key::Left, Key::Left, Key::Left, Key::Ctrl('w'), Key::Delete] {
            editor.press(key);
        }
        assert_eq!(editor.visible(80), ("one 本語".into(), 4));
        editor.press(Key::Ctrl('u'));
        assert_eq!(editor.text(), "本語");
    }
}
