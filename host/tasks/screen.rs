//! A run's screen, rebuilt from its log. The run never waits for whoever looks at it.

use std::io::Read;
use std::num::NonZeroU16;
use std::path::PathBuf;

use crate::app::Errand;
use crate::base::error::{IoContext, Result};
use crate::model::{LineRule, Task};
use crate::store::RunFolder;
use crate::terminal::control::terminal_size;
use crate::terminal::log::LogReader;
use crate::terminal::plain::PlainText;

/// How much of the log's end makes a screen. A viewer that is further behind skips ahead.
const WINDOW_BYTES: u64 = 256 * 1024;
/// Ends an escape sequence whose rest was skipped, and the colours and line that it was in.
const AFTER_SKIP: &[u8] = b"\x18\x1b[m\r\n";

/// The screen of the latest run of whichever task it was last shown.
#[derive(Default)]
pub struct TaskScreen(Option<RunScreen>);

impl TaskScreen {
    /// Takes in new output, and says whether there was any. Readable lines are laid out to fit
    /// `room`; a real screen has the size of the run's terminal.
    pub fn catch_up(&mut self, errand: &Errand, task: &Task, room: (u16, u16)) -> Result<bool> {
        let Some(run) = task.runs.last() else { return Ok(self.0.take().is_some()) };
        let store = errand.store()?;
        let folder = RunFolder::of(store, &run.id);
        if let Some(screen) = self.0.as_mut().filter(|screen| screen.folder == folder.path()) {
            return screen.catch_up(room);
        }
        self.0 = None;
        let screen = RunScreen::new(folder.path().into(), store.run_spec(&run.id)?.recipe.lines);
        self.0.insert(screen).catch_up(room).map(|_| true)
    }

    pub fn get(&self) -> Option<&vt100::Screen> {
        self.0.as_ref().map(|screen| screen.parser.screen())
    }
}

struct RunScreen {
    folder: PathBuf,
    rules: Vec<LineRule>,
    /// `None` until the first look.
    size: Option<(u16, u16)>,
    log: LogReader,
    plain: PlainText,
    parser: vt100::Parser,
    /// The start of the line being read was skipped.
    is_mid_line: bool,
}

impl RunScreen {
    fn new(folder: PathBuf, rules: Vec<LineRule>) -> Self {
        Self {
            log: LogReader::from_start(&folder),
            folder,
            rules,
            size: None,
            plain: PlainText::default(),
            parser: vt100::Parser::default(),
            is_mid_line: false,
        }
    }

    fn catch_up(&mut self, room: (u16, u16)) -> Result<bool> {
        let mut bytes = self.read()?;
        // Asked after the read, since output follows the resize that it answers.
        let size = if self.rules.is_empty() { terminal_size(&self.folder) } else { room };
        let is_resized = self.size.replace(size) != Some(size);
        if is_resized {
            // Playing it again wraps long lines anew, where resizing would cut them.
            // A wide character needs two columns, and a wrap two rows.
            let side = |cells: u16| NonZeroU16::MIN.saturating_add(cells.max(2) - 1);
            self.parser = vt100::Parser::new(side(size.0), side(size.1), 0);
            bytes = self.skip_ahead()?;
        } else if bytes.len() as u64 > WINDOW_BYTES {
            self.parser.process(AFTER_SKIP);
            bytes = self.skip_ahead()?;
        }
        self.show(&bytes);
        Ok(is_resized || !bytes.is_empty())
    }

    fn read(&mut self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        (&mut self.log).take(WINDOW_BYTES + 1).read_to_end(&mut bytes).cannot("read the log")?;
        Ok(bytes)
    }

    fn skip_ahead(&mut self) -> Result<Vec<u8>> {
        (self.log, self.is_mid_line) = LogReader::near_end(&self.folder, WINDOW_BYTES);
        self.plain = PlainText::new(self.rules.clone());
        self.read()
    }

    fn show(&mut self, mut bytes: &[u8]) {
        if self.is_mid_line {
            match memchr::memchr(b'\n', bytes) {
                Some(end) => {
                    bytes = &bytes[end + 1..];
                    self.is_mid_line = false;
                }
                // Half a line of JSON says nothing, but a screen may be drawn with no line end at all.
                None if self.rules.is_empty() => self.is_mid_line = false,
                None => return,
            }
        }
        let readable = (!self.rules.is_empty()).then(|| self.plain.push(bytes));
        // The run's terminal leaves LF as it is.
        let mut lines =
            readable.as_ref().map_or(bytes, String::as_bytes).split(|&byte| byte == b'\n');
        self.parser.process(lines.next().unwrap_or_default());
        for line in lines {
            self.parser.process(b"\r\n");
            self.parser.process(line);
        }
    }
}
