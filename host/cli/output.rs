//! Everything that errand prints goes through here, as a page or in the JSON envelope.

use std::ffi::OsString;
use std::io::{self, BufWriter, IsTerminal, Write};

use serde::Serialize;
use serde_json::json;

use super::page::{DIM, Page, RED};
use crate::base::error::{Code, Error, IoContext, Result};

const SCHEMA: u32 = 1;
const WRITE_BYTES: usize = 64 * 1024;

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
        let outcome =
            if self.mode == Mode::Human { self.page(draw) } else { self.documents(kind, [data]) };
        outcome.or_else(|error| if error.code == Code::ClosedPipe { Ok(()) } else { Err(error) })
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

    /// Prints one document for each item.
    pub fn documents(
        &self,
        kind: &str,
        items: impl IntoIterator<Item = impl Serialize>,
    ) -> Result<()> {
        printed(write_documents(io::stdout().lock(), true, kind, items))
    }

    /// The caller vouches that these bytes are safe for a terminal, or that the user asked for them raw.
    pub fn bytes(&self, bytes: &[u8]) -> Result<()> {
        let mut stdout = io::stdout().lock();
        printed(stdout.write_all(bytes).and_then(|()| stdout.flush()))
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
                page.styled(RED.bold(), "error: ").line(&error.to_string());
                if let Some(hint) = &error.hint {
                    page.styled(DIM, "hint: ").line(&hint.replace('\n', "\n      "));
                }
            });
        }

        let mut data = json!({
            "code": error.code,
            "message": error.to_string(),
            "causes": error.chain()[1..],
            "hint": error.hint,
            "exit_code": error.code.exit_code(),
        });
        if let Some(id) = &error.message_id {
            data["message_id"] = id.as_str().into();
        }
        let _ = write_documents(io::stderr().lock(), false, "error", [data]);
    }
}

fn printed(outcome: io::Result<()>) -> Result<()> {
    match outcome {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Err(Code::ClosedPipe.error("")),
        written => written.cannot("write the output"),
    }
}

fn write_documents(
    to: impl Write,
    ok: bool,
    kind: &str,
    items: impl IntoIterator<Item = impl Serialize>,
) -> io::Result<()> {
    #[derive(Serialize)]
    struct Envelope<'a, T> {
        schema: u32,
        ok: bool,
        kind: &'a str,
        data: T,
    }
    let mut to = BufWriter::with_capacity(WRITE_BYTES, ControlEscaper(to));
    for data in items {
        serde_json::to_writer(&mut to, &Envelope { schema: SCHEMA, ok, kind, data })?;
        to.write_all(b"\n")?;
    }
    to.flush()
}

/// JSON lets DEL and the C1 controls through, and a terminal would act on them.
/// Each write is whole characters, since serde writes whole strings and a `BufWriter` splits none.
struct ControlEscaper<W>(W);

impl<W: Write> Write for ControlEscaper<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if memchr::memchr2(0x7f, 0xc2, bytes).is_none() {
            return self.0.write_all(bytes).map(|()| bytes.len());
        }
        let text = String::from_utf8_lossy(bytes);
        let mut safe = String::new();
        for character in text.chars() {
            match character {
                '\u{7f}'..='\u{9f}' => safe += &format!("\\u{:04x}", u32::from(character)),
                other => safe.push(other),
            }
        }
        self.0.write_all(safe.as_bytes()).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
