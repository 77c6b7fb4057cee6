//! Everything that errand prints goes through here, as a page or in the JSON envelope.

use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};

use serde::Serialize;
use serde_json::json;

use super::page::{DIM, Page, RED};
use crate::error::{Code, Error, IoContext, Result};

const SCHEMA: u32 = 1;

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Human,
    Json,
    Ndjson,
}

impl Mode {
    pub fn from_flags(json: bool, ndjson: bool) -> Self {
        match (json, ndjson) {
            (_, true) => Self::Ndjson,
            (true, _) => Self::Json,
            _ => Self::Human,
        }
    }

    /// For reporting arguments that could not be parsed.
    pub fn guess(arguments: &[OsString]) -> Self {
        let has = |flag| {
            arguments
                .iter()
                .take_while(|argument| *argument != "--")
                .any(|argument| argument == flag)
        };
        Self::from_flags(has("--json"), has("--ndjson"))
    }
}

pub struct Output {
    pub mode: Mode,
}

impl Output {
    pub fn new(mode: Mode) -> Self {
        Self { mode }
    }

    pub fn shows_progress(&self) -> bool {
        self.mode == Mode::Human && io::stderr().is_terminal()
    }

    /// Prints a command's answer. A closed pipe does not change how the command ends.
    pub fn result(
        &self,
        kind: &str,
        data: &impl Serialize,
        draw: impl FnOnce(&mut Page),
    ) -> Result<()> {
        let printed =
            if self.mode == Mode::Human { self.page(draw) } else { self.documents(kind, [data]) };
        printed.or_else(|error| if error.code == Code::ClosedPipe { Ok(()) } else { Err(error) })
    }

    /// Prints news from a command that goes on. `--json` gets only its result.
    pub fn update(
        &self,
        kind: &str,
        items: impl IntoIterator<Item = impl Serialize>,
        draw: impl FnOnce(&mut Page),
    ) -> Result<()> {
        match self.mode {
            Mode::Human => self.page(draw),
            Mode::Ndjson => self.documents(kind, items),
            Mode::Json => Ok(()),
        }
    }

    pub fn page(&self, draw: impl FnOnce(&mut Page)) -> Result<()> {
        let mut page = Page::for_stream(&io::stdout());
        draw(&mut page);
        self.bytes(page.finish().as_bytes())
    }

    /// Prints one document for each item, all in one write.
    pub fn documents(
        &self,
        kind: &str,
        items: impl IntoIterator<Item = impl Serialize>,
    ) -> Result<()> {
        let mut bytes = Vec::new();
        items.into_iter().try_for_each(|item| push_document(&mut bytes, true, kind, &item))?;
        self.bytes(&bytes)
    }

    /// The caller vouches that these bytes are safe for a terminal, or that the user asked for them raw.
    pub fn bytes(&self, bytes: &[u8]) -> Result<()> {
        let mut stdout = io::stdout().lock();
        match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
                Err(Code::ClosedPipe.error(""))
            }
            written => written.cannot("write the output"),
        }
    }

    /// Says something to a person on stderr, so that stdout stays fit for a pipe.
    pub fn aside(&self, draw: impl FnOnce(&mut Page)) {
        let mut page = Page::for_stream(&io::stderr());
        draw(&mut page);
        let _ = io::stderr().write_all(page.finish().as_bytes());
    }

    /// Tells a person something that the JSON has as a field.
    pub fn note(&self, text: &str) {
        if self.mode == Mode::Human {
            self.aside(|page| _ = page.styled(DIM, "note: ").line(text));
        }
    }

    pub fn error(&self, error: &Error) {
        if self.mode == Mode::Human {
            return self.aside(|page| {
                page.styled(RED.bold(), "error: ").line(&error.message);
                if let Some(hint) = &error.hint {
                    page.styled(DIM, "hint: ").line(&hint.replace('\n', "\n      "));
                }
            });
        }
        let (code, exit_code) = (error.code, error.code.exit_code());
        let mut data = json!({"code": code, "message": error.message, "hint": error.hint, "exit_code": exit_code});
        if let Some(id) = &error.message_id {
            data["message_id"] = id.as_str().into();
        }
        let mut bytes = Vec::new();
        let _ = push_document(&mut bytes, false, "error", &data)
            .map(|()| io::stderr().write_all(&bytes));
    }
}

fn push_document(bytes: &mut Vec<u8>, ok: bool, kind: &str, data: &impl Serialize) -> Result<()> {
    #[derive(Serialize)]
    struct Envelope<'a, T> {
        schema: u32,
        ok: bool,
        kind: &'a str,
        data: T,
    }
    let start = bytes.len();
    serde_json::to_writer(&mut *bytes, &Envelope { schema: SCHEMA, ok, kind, data })
        .cannot("write JSON")?;
    // JSON lets DEL and the C1 controls through, and a terminal would act on them.
    if memchr::memchr2(0x7f, 0xc2, &bytes[start..]).is_some() {
        let document = String::from_utf8_lossy(&bytes.split_off(start)).into_owned();
        let mut rest = &document[..];
        while let Some((at, control)) = rest.char_indices().find(|(_, c)| c.is_control()) {
            bytes.extend(format!("{}\\u{:04x}", &rest[..at], u32::from(control)).bytes());
            rest = &rest[at + control.len_utf8()..];
        }
        bytes.extend(rest.bytes());
    }
    bytes.push(b'\n');
    Ok(())
}
