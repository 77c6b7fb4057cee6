//! What the user's other commands can tell a supervisor. The agent cannot reach this FIFO.

use std::io::Write;
use std::path::{Path, PathBuf};

use rustix::fs::OFlags;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::net::unix::pipe;

use super::pty::USUAL_SIZE;
use crate::base::error::Result;
use crate::base::logging::OrLog;
use crate::disk::private;
use crate::sys::fifo;

/// Keeps a line within `PIPE_BUF`, so that several senders never mix.
const KEYS_AT_ONCE: usize = 512;
const FIFO: &str = "control";
const SIZE_FILE: &str = "terminal.size";

#[derive(Clone, Serialize, Deserialize)]
pub enum Control {
    /// Wakes the supervisor to a cancellation that is already stored.
    Cancel,
    Keys(Vec<u8>),
    Resize(u16, u16),
}

impl Control {
    /// Never blocks. A supervisor that is not listening yet looks in the store before it starts anything.
    /// Returns whether all of it was sent.
    pub fn send(&self, folder: &Path) -> bool {
        let Ok(mut fifo) = fifo::open(&folder.join(FIFO), OFlags::WRONLY) else { return false };
        let messages = match self {
            Self::Keys(keys) => {
                keys.chunks(KEYS_AT_ONCE).map(|keys| Self::Keys(keys.into())).collect()
            }
            other => vec![other.clone()],
        };
        messages.iter().all(|message| {
            fifo.write(format!("{}\n", serde_json::json!(message)).as_bytes()).is_ok()
        })
    }
}

/// The rows and columns of a run's terminal, whichever viewer chose them.
pub fn terminal_size(folder: &Path) -> (u16, u16) {
    let stored = std::fs::read(folder.join(SIZE_FILE)).unwrap_or_default();
    serde_json::from_slice(&stored).unwrap_or(USUAL_SIZE)
}

pub struct Controls {
    lines: Lines<BufReader<pipe::Receiver>>,
    size_file: PathBuf,
}

impl Controls {
    pub fn listen(folder: &Path) -> Result<Self> {
        Self::remove(folder);
        let lines = BufReader::new(fifo::listen(&folder.join(FIFO))?).lines();
        Ok(Self { lines, size_file: folder.join(SIZE_FILE) })
    }

    pub fn remove(folder: &Path) {
        private::remove_tree(&folder.join(FIFO)).or_log("remove the control FIFO");
    }

    pub async fn next(&mut self) -> Control {
        loop {
            let Some(Some(line)) = self.lines.next_line().await.or_log("read the control FIFO")
            else {
                return std::future::pending().await;
            };
            if let Ok(control) = serde_json::from_str(&line) {
                if let Control::Resize(rows, columns) = control {
                    // Before the resize, so that no viewer meets output for a size it cannot know.
                    private::replace(&self.size_file, format!("[{rows},{columns}]").as_bytes())
                        .or_log("store the terminal's size");
                }
                return control;
            }
        }
    }
}
