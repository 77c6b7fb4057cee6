//! How a command gives its runs, and the environment that they need, to a waiter that already runs.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::rc::Rc;

use base64::prelude::{BASE64_STANDARD, Engine};
use rustix::fs::OFlags;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::base::error::{IoContext, Result};
use crate::base::logging::{self, OrLog};
use crate::model::Settings;
use crate::sys::{fifo, spawn};

/// A command's variables. Each name and each value ends in NUL.
pub struct Environment(Vec<u8>);

impl Environment {
    fn of_this_process() -> Self {
        let added =
            logging::variable_for_children().map(|(name, value)| (name.into(), value.into()));
        let mut bytes = Vec::new();
        for (name, value) in std::env::vars_os().chain::<Option<(OsString, OsString)>>(added) {
            bytes.extend([name.as_bytes(), b"\0", value.as_bytes(), b"\0"].concat());
        }
        Self(bytes)
    }

    pub(super) fn variables(&self) -> impl Iterator<Item = (&OsStr, &OsStr)> {
        let mut fields = self.0.split(|&byte| byte == 0).map(OsStr::from_bytes);
        std::iter::from_fn(move || fields.next().zip(fields.next()))
    }
}

/// One line on a waiter's FIFO.
#[derive(Serialize, Deserialize)]
struct Handover {
    runs: Vec<String>,
    /// In base64, since a variable need not be text.
    environment: String,
}

/// Commands share a waiter only if this is the same. So a run never leaves its command's container,
/// limits or version of errand by waiting.
pub fn kind_of_this_process(settings: &Settings) -> String {
    let traits =
        format!("{}{:?}{}", spawn::inherited_traits(), settings.home, settings.max_parallel);
    hex::encode(&Sha256::digest(traits)[..16])
}

/// Never blocks. Returns false if no waiter of this kind is there, or it has no room.
/// Senders take turns, because each is inside a transaction.
pub fn send(inbox: &Path, runs: &[String]) -> bool {
    let Ok(mut fifo) = fifo::open(inbox, OFlags::WRONLY) else { return false };
    let environment = BASE64_STANDARD.encode(Environment::of_this_process().0);
    // The first line break ends whatever an earlier sender left half written.
    let line = format!("\n{}\n", serde_json::json!(Handover { runs: runs.into(), environment }));
    fifo.write(line.as_bytes()).is_ok_and(|written| written == line.len())
}

/// The waiter's end.
pub struct Inbox {
    fifo: File,
    unread: Vec<u8>,
    environments: HashMap<String, Rc<Environment>>,
}

impl Inbox {
    /// To become the waiter's standard input, so that it is open before the waiter exists.
    pub(super) fn create(path: &Path) -> Result<File> {
        let fifo = fifo::create(path)?;
        fifo::enlarge(&fifo).or_log("enlarge a waiter's FIFO");
        Ok(fifo)
    }

    pub fn from_standard_input() -> Result<Self> {
        let fifo = std::io::stdin().as_fd().try_clone_to_owned().cannot("read the handovers")?;
        Ok(Self { fifo: fifo.into(), unread: Vec::new(), environments: HashMap::new() })
    }

    /// Takes in what has been sent, which makes room for more.
    pub fn read(&mut self) -> Result<()> {
        match self.fifo.read_to_end(&mut self.unread) {
            Err(error) if error.kind() == std::io::ErrorKind::WouldBlock => {}
            outcome => drop(outcome.cannot("read the handovers")?),
        }
        let whole = memchr::memrchr(b'\n', &self.unread).map_or(0, |end| end + 1);
        for line in self.unread[..whole].split(|&byte| byte == b'\n') {
            // A line that its sender could not finish is of runs that went to another waiter.
            let Ok(handover) = serde_json::from_slice::<Handover>(line) else { continue };
            let Ok(bytes) = BASE64_STANDARD.decode(handover.environment) else { continue };
            let environment = Rc::new(Environment(bytes));
            self.environments
                .extend(handover.runs.into_iter().map(|run| (run, environment.clone())));
        }
        self.unread.drain(..whole);
        Ok(())
    }

    /// `None` for a run of the command that started the waiter, whose environment the waiter has.
    /// A command sends its handover before it commits its runs, so none can still be on its way.
    pub fn take_environment(&mut self, run: &str) -> Result<Option<Rc<Environment>>> {
        self.read()?;
        Ok(self.environments.remove(run))
    }
}
