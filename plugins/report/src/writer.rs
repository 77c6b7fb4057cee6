//! Text on its way to a file, in pieces of bounded size.

use std::fmt;

use errand_sdk::{Output, Result, Sink};

const BUFFER_BYTES: usize = 256 * 1024;

/// Works with `write!`. The first failure is kept for [`Writer::finish`].
pub struct Writer {
    sink: Sink,
    buffer: String,
    flushed: u64,
    outcome: Result<()>,
}

impl Writer {
    pub fn create(output: &Output, path: &str) -> Result<Self> {
        Ok(Self { sink: output.create(path)?, buffer: String::new(), flushed: 0, outcome: Ok(()) })
    }

    pub fn push(&mut self, text: &str) {
        self.buffer.push_str(text);
        if self.buffer.len() >= BUFFER_BYTES {
            self.flush();
        }
    }

    pub fn write_fmt(&mut self, text: fmt::Arguments) {
        let _ = fmt::write(self, text);
    }

    pub fn written(&self) -> u64 {
        self.flushed + self.buffer.len() as u64
    }

    pub fn finish(mut self) -> Result<()> {
        self.flush();
        self.outcome
    }

    fn flush(&mut self) {
        if self.outcome.is_ok() {
            self.outcome = self.sink.write(self.buffer.as_bytes());
        }
        self.flushed = self.written();
        self.buffer.clear();
    }
}

impl fmt::Write for Writer {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.push(text);
        Ok(())
    }
}
