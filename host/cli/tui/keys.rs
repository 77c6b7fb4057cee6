//! Typed bytes as keys. crossterm's reader cannot be used: `attach` needs the bytes themselves.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Key {
    Char(char),
    /// Text from a paste, which is never a command.
    Pasted(char),
    Ctrl(char),
    Enter,
    Escape,
    Backspace,
    Delete,
    Up,
    Down,
    Left,
    Right,
    Home,
    End,
    PageUp,
    PageDown,
}

#[derive(Default)]
pub struct Keys {
    /// The start of a key whose rest has not come.
    pending: Vec<u8>,
    is_pasting: bool,
}

impl Keys {
    pub fn decode(&mut self, bytes: &[u8]) -> Vec<Key> {
        let mut keys = Vec::new();
        for &byte in bytes {
            if byte == 0x1b && std::mem::take(&mut self.pending) == [0x1b] {
                keys.push(Key::Escape);
            }
            self.pending.push(byte);
            let key = match &self.pending[..] {
                [0x1b] | [0x1b, b'[' | b'O'] | [0x1b, b'[', .., 0x20..=0x3f] => continue,
                [0x1b, b'[', b'2', b'0', mark @ (b'0' | b'1'), b'~'] => {
                    self.is_pasting = *mark == b'0';
                    None
                }
                [0x1b, b'[' | b'O', name @ ..] => named(name),
                [0x1b, ..] => None,
                bytes => match str::from_utf8(bytes) {
                    Err(error) if error.error_len().is_none() => continue,
                    text => text.ok().and_then(|text| text.chars().next()).map(|c| self.plain(c)),
                },
            };
            if let Some(key) = key {
                keys.push(key);
            }
            self.pending.clear();
        }
        // A terminal sends a key's sequence in one piece, so this is the key itself.
        if self.pending == [0x1b] && !self.is_pasting {
            self.pending.clear();
            keys.push(Key::Escape);
        }
        keys
    }

    fn plain(&self, character: char) -> Key {
        match character {
            _ if self.is_pasting => {
                Key::Pasted(if character.is_control() { ' ' } else { character })
            }
            '\r' | '\n' => Key::Enter,
            '\x7f' | '\x08' => Key::Backspace,
            '\0'..='\x1f' => Key::Ctrl((character as u8 + 0x60).into()),
            _ => Key::Char(character),
        }
    }
}

fn named(name: &[u8]) -> Option<Key> {
    Some(match name {
        b"A" => Key::Up,
        b"B" => Key::Down,
        b"C" => Key::Right,
        b"D" => Key::Left,
        b"H" | b"1~" | b"7~" => Key::Home,
        b"F" | b"4~" | b"8~" => Key::End,
        b"3~" => Key::Delete,
        b"5~" => Key::PageUp,
        b"6~" => Key::PageDown,
        _ => return None,
    })
}
