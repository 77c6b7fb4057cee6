//! The right to store one remote task's stream. Two writers would store each chunk twice.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::PathBuf;

use sha2::{Digest, Sha256};

use super::{Store, notify};
use crate::base::error::{IoContext, Result};
use crate::disk::private;

/// A lock on one byte of a shared file, so it ends with its process and leaves nothing behind.
pub struct Lease {
    lock: Option<File>,
    store_dir: PathBuf,
}

impl Store {
    /// `None` while another holds it, even in this process.
    pub fn try_lease(&self, agent: &str, task_id: &str) -> Result<Option<Lease>> {
        let path = self.dir.join("leases");
        let file = private::open(&path)?;
        let digest =
            Sha256::new().chain_update(agent).chain_update([0]).chain_update(task_id).finalize();
        let byte = digest[..7].iter().fold(0, |number, &byte| number << 8 | i64::from(byte));
        let range = libc::flock {
            l_type: libc::F_WRLCK as _,
            l_whence: 0,
            l_start: byte,
            l_len: 1,
            l_pid: 0,
        };
        // SAFETY: the descriptor is open, and `range` outlives the call.
        if unsafe { libc::fcntl(file.as_raw_fd(), libc::F_OFD_SETLK, &raw const range) } == 0 {
            return Ok(Some(Lease { lock: Some(file), store_dir: self.dir.clone() }));
        }
        match io::Error::last_os_error() {
            error if error.kind() == io::ErrorKind::WouldBlock => Ok(None),
            error => Err(error).cannot_at("lock", &path),
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        drop(self.lock.take());
        notify::ring(&self.store_dir);
    }
}
