//! Rights that one process at a time may hold over a task, and that end with that process.

use std::fs::File;
use std::path::PathBuf;

use sha2::{Digest, Sha256};

use super::{Store, notify};
use crate::base::error::{IoContext, Result};
use crate::disk::private;
use crate::model::TaskKey;
use crate::sys::byte_lock;

const FILE: &str = "leases";

/// A lock on one byte of a shared file, so it leaves nothing behind.
pub struct Lease {
    lock: Option<File>,
    store_dir: PathBuf,
}

impl Store {
    /// The right to store a remote task's stream. Two writers would store each chunk twice.
    /// `None` while another holds it, even in this process.
    pub fn try_lease(&self, agent: &str, task_id: &str) -> Result<Option<Lease>> {
        self.try_lock_byte(byte_for(&format!("{agent}\0{task_id}")))
    }

    /// The right to apply a local task's changes. Meanwhile it takes no reply or cancel.
    pub fn try_lease_to_apply(&self, task: TaskKey) -> Result<Option<Lease>> {
        self.try_lock_byte(byte_to_apply(task))
    }

    pub(super) fn is_being_applied(&self, task: TaskKey) -> Result<bool> {
        let path = self.dir.join(FILE);
        byte_lock::is_locked(&private::open(&path)?, byte_to_apply(task)).cannot_at("lock", &path)
    }

    fn try_lock_byte(&self, byte: i64) -> Result<Option<Lease>> {
        let path = self.dir.join(FILE);
        let file = private::open(&path)?;
        let is_ours = byte_lock::try_lock(&file, byte).cannot_at("lock", &path)?;
        Ok(is_ours.then(|| Lease { lock: Some(file), store_dir: self.dir.clone() }))
    }
}

fn byte_to_apply(task: TaskKey) -> i64 {
    byte_for(&format!("apply {}", task.0))
}

fn byte_for(name: &str) -> i64 {
    Sha256::digest(name)[..7].iter().fold(0, |number, &byte| number << 8 | i64::from(byte))
}

impl Drop for Lease {
    fn drop(&mut self) {
        drop(self.lock.take());
        notify::notify_all(&self.store_dir);
    }
}
