//! How a report reaches the supervisor: one line on a FIFO, and one line back.
//!
//! Reporters are confined with the agent, so they open no store, config or socket, and create no file.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};

use rustix::fs::OFlags;
use serde::{Deserialize, Serialize};
use tokio::io::AsyncBufReadExt;
use tokio::net::unix::pipe;

use super::contract::{Contract, Report, refusal};
use crate::base::error::{Code, Error, IoContext, Result};
use crate::base::text::one_line;
use crate::disk::private;
use crate::model;
use crate::sys::fifo;

pub const VARIABLE: &str = "ERRAND_CHANNEL";
const REQUESTS: &str = "requests";
const REPLIES: &str = "replies";
const CONTRACT: &str = "contract.json";
const MAX_REPORT_BYTES: usize = 8 << 20;
/// Keeps a reply within `PIPE_BUF`, so that it is written whole or not at all.
const MAX_REFUSAL_BYTES: usize = 1800;

#[derive(Serialize, Deserialize)]
struct Request {
    id: String,
    report: Report,
}

#[derive(Serialize, Deserialize)]
struct Reply {
    id: String,
    refusal: Option<String>,
}

/// All that a reporter needs to write.
pub fn fifos(dir: &Path) -> [PathBuf; 1] {
    [dir.join(REQUESTS)]
}

/// The agent's end.
pub struct Reporter {
    dir: PathBuf,
}

impl Reporter {
    pub fn from_environment() -> Result<Self> {
        let dir = std::env::var_os(VARIABLE).ok_or_else(|| {
            Code::InvalidInput
                .error(format!("there is no run to report to: {VARIABLE} is not set"))
                .hint("`errand report` is for agents that `errand run` started")
        })?;
        Ok(Self { dir: dir.into() })
    }

    pub fn contract(&self) -> Result<Contract> {
        let contract = std::fs::read(self.dir.join(CONTRACT)).map_err(|_| ended())?;
        serde_json::from_slice(&contract).map_err(|_| ended())
    }

    /// Returns once the report is safely stored.
    pub fn send(&self, report: Report) -> Result<()> {
        let id = model::new_id();
        // The first line break ends whatever a killed reporter left half written.
        let line = format!("\n{}\n", serde_json::json!(Request { id: id.clone(), report }));
        if line.len() > MAX_REPORT_BYTES {
            return Err(refusal("the report is over 8 MiB; leave large output in $ERRAND_OUTPUT"));
        }
        let _turn = private::lock_dir(&self.dir).map_err(|_| ended())?;
        let reply = self.exchange(&line, &id).ok().flatten().ok_or_else(ended)?;
        reply.refusal.map_or(Ok(()), |why| Err(refusal(why)))
    }

    fn exchange(&self, line: &str, id: &str) -> std::io::Result<Option<Reply>> {
        let mut requests = fifo::open(&self.dir.join(REQUESTS), OFlags::WRONLY)?;
        let mut replies = fifo::open(&self.dir.join(REPLIES), OFlags::RDONLY)?;
        // Drops the replies that nobody stayed for, until the read would block.
        let _ = std::io::copy(&mut replies, &mut std::io::sink());
        rustix::fs::fcntl_setfl(&requests, OFlags::empty())?;
        rustix::fs::fcntl_setfl(&replies, OFlags::empty())?;
        requests.write_all(line.as_bytes())?;
        for line in BufReader::new(replies).lines() {
            let reply = serde_json::from_str::<Reply>(&line?).ok();
            if let Some(reply) = reply.filter(|reply| reply.id == id) {
                return Ok(Some(reply));
            }
        }
        Ok(None)
    }
}

pub fn ended() -> Error {
    refusal("this run has already ended, and the first ending stands")
}

/// The supervisor's end.
pub struct Inbox {
    requests: tokio::io::BufReader<pipe::Receiver>,
    replies: File,
    line: Vec<u8>,
}

pub struct Received {
    pub id: String,
    pub report: Result<Report>,
}

impl Inbox {
    pub fn create(dir: &Path, contract: &Contract) -> Result<Self> {
        private::write(&dir.join(CONTRACT), serde_json::json!(contract).to_string().as_bytes())?;
        let requests = tokio::io::BufReader::new(fifo::listen(&dir.join(REQUESTS))?);
        Ok(Self { requests, replies: fifo::create(&dir.join(REPLIES))?, line: Vec::new() })
    }

    /// Can be dropped between bytes and called again.
    pub async fn receive(&mut self) -> Result<Received> {
        loop {
            let available = self.requests.fill_buf().await.cannot("read a report")?;
            let end = memchr::memchr(b'\n', available);
            let taken = end.map_or(available.len(), |end| end + 1);
            if self.line.len() < MAX_REPORT_BYTES {
                self.line.extend(&available[..taken]);
            }
            self.requests.consume(taken);
            if end.is_some()
                && let Some(received) = parse(&std::mem::take(&mut self.line))
            {
                return Ok(received);
            }
        }
    }

    /// Never blocks: a reporter that is not listening cannot hold up the run.
    pub fn reply(&mut self, id: String, outcome: Result<()>) {
        let refusal = outcome.err().map(|error| {
            let why =
                one_line(&crate::base::text::printable(&error.to_string()), MAX_REFUSAL_BYTES);
            why[..why.floor_char_boundary(MAX_REFUSAL_BYTES)].to_owned()
        });
        let _ = self
            .replies
            .write(format!("{}\n", serde_json::json!(Reply { id, refusal })).as_bytes());
    }
}

/// A line without an id has no sender to answer.
fn parse(line: &[u8]) -> Option<Received> {
    #[derive(Deserialize)]
    struct Envelope {
        id: String,
    }
    let Envelope { id } = serde_json::from_slice(line).ok()?;
    let request =
        serde_json::from_slice::<Request>(line).map_err(|error| refusal(error.to_string()));
    Some(Received { id, report: request.map(|request| request.report) })
}
