//! What the user's other commands can tell a supervisor. The agent cannot reach this FIFO.

use std::io::Write;

use rustix::fs::OFlags;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::net::unix::pipe;

use super::RunFolder;
use crate::error::Result;
use crate::fifo;

/// Keeps a line within `PIPE_BUF`, so that several senders never mix.
const KEYS_AT_ONCE: usize = 512;

#[derive(Clone, Serialize, Deserialize)]
pub enum Control {
    /// A cancellation is stored, unless the run already had an ending.
    Cancel,
    Keys(Vec<u8>),
    Resize(u16, u16),
}

impl Control {
    /// Never blocks. A supervisor that is not listening yet looks in the store before it starts anything.
    pub fn send(&self, folder: &RunFolder) {
        let Ok(mut fifo) = fifo::open(&folder.control(), OFlags::WRONLY) else { return };
        let messages = match self {
            Self::Keys(keys) => {
                keys.chunks(KEYS_AT_ONCE).map(|keys| Self::Keys(keys.into())).collect()
            }
            other => vec![other.clone()],
        };
        for message in messages {
            let _ = fifo.write(format!("{}\n", serde_json::json!(message)).as_bytes());
        }
    }
}

pub struct Controls(Lines<BufReader<pipe::Receiver>>);

impl Controls {
    pub fn listen(folder: &RunFolder) -> Result<Self> {
        let _ = std::fs::remove_file(folder.control());
        Ok(Self(BufReader::new(fifo::listen(&folder.control())?).lines()))
    }

    pub async fn next(&mut self) -> Control {
        loop {
            let line = self.0.next_line().await.ok().flatten().unwrap_or_default();
            if let Ok(control) = serde_json::from_str(&line) {
                return control;
            }
        }
    }
}
