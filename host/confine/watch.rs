//! Notices a command that takes too many processes, or too much memory or disk.
//!
//! An ordinary user cannot count on a control group or a disk quota, so the supervisor measures.
//! It looks at the command only when the whole machine's figures leave room for an excess.

use std::collections::{HashMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use procfs::process::Process;
use procfs::{Current, LoadAverage, Meminfo};
use rustix::process::{self, Resource, Rlimit, Signal};
use walkdir::WalkDir;

use crate::model::RunLimits;
use crate::sys::process::{descendants, send_signal};

const INTERVAL: Duration = Duration::from_millis(250);
const BYTES_IN_A_BLOCK: u64 = 512;

/// It ends when it is dropped.
pub struct Watch {
    _running: mpsc::Sender<()>,
    excess: tokio::sync::watch::Receiver<Option<String>>,
}

impl Watch {
    /// Watches all that this process has started, and what is written below `folders` from now on.
    /// The first is on the store's disk. At an excess it kills those processes.
    pub fn start(limits: RunLimits, folders: Vec<PathBuf>) -> Self {
        let (running, stopped) = mpsc::channel();
        let (found, excess) = tokio::sync::watch::channel(None);
        let mut disk = Disk::new(folders, limits.disk_bytes);
        std::thread::spawn(move || {
            while stopped.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
                let excess = too_many_processes(limits.processes)
                    .or_else(|| too_much_memory(limits.memory_bytes))
                    .or_else(|| disk.excess());
                if excess.is_some() && found.send(excess).is_ok() {
                    // A grace period would let it go on growing.
                    for pid in descendants() {
                        send_signal(pid, Signal::KILL);
                    }
                    return;
                }
            }
        });
        Self { _running: running, excess }
    }

    /// Says which limit the command passed, once it has.
    pub async fn excess(&mut self) -> Option<String> {
        self.excess.wait_for(Option::is_some).await.ok()?.clone()
    }
}

/// Processes can double many times between two looks, so the kernel stops them at twice the limit.
/// It counts all of the user's, and does not hold root to it.
pub fn cap_own_processes(limit: u32) -> std::io::Result<()> {
    let cap = 2 * u64::from(limit) + threads_on_the_machine().unwrap_or(0);
    let before = process::getrlimit(Resource::Nproc);
    let lowered = |limit: Option<u64>| Some(limit.map_or(cap, |limit| limit.min(cap)));
    let after = Rlimit { current: lowered(before.current), maximum: lowered(before.maximum) };
    Ok(process::setrlimit(Resource::Nproc, after)?)
}

fn threads_on_the_machine() -> Option<u64> {
    LoadAverage::current().ok().map(|load| load.max.into())
}

fn sum_over_processes(measure: impl Fn(Process) -> Option<u64>) -> u64 {
    let processes = descendants().into_iter().flat_map(|pid| Process::new(pid.as_raw_pid()));
    processes.filter_map(measure).sum()
}

fn too_many_processes(limit: u32) -> Option<String> {
    let is_over = |count: u64| count > limit.into();
    let threads = |process: Process| Some(process.stat().ok()?.num_threads.unsigned_abs());
    (threads_on_the_machine().is_none_or(is_over) && is_over(sum_over_processes(threads)))
        .then(|| format!("it had more than {limit} processes and threads (limits.run_processes)"))
}

fn too_much_memory(limit: Option<u64>) -> Option<String> {
    let machine = Meminfo::current().ok()?;
    let limit = limit.unwrap_or(machine.mem_total / 4 * 3);
    let unavailable = machine.mem_total - machine.mem_available.unwrap_or(0).min(machine.mem_total);
    // A file's pages can be dropped. The rest are shared out among the processes that have them.
    let own_share = |process: Process| {
        let totals =
            process.smaps_rollup().ok()?.memory_map_rollup.into_iter().next()?.extension.map;
        Some(["Pss_Anon", "Pss_Shmem", "SwapPss"].iter().filter_map(|name| totals.get(*name)).sum())
    };
    let in_use = unavailable + machine.swap_total.saturating_sub(machine.swap_free);
    (in_use > limit && sum_over_processes(own_share) > limit)
        .then(|| format!("it used more than {} MiB of memory (limits.run_memory_mib)", limit >> 20))
}

struct Disk {
    folders: Vec<PathBuf>,
    limit: u64,
    /// In seconds, as files have it.
    started: i64,
    free: u64,
    /// What it had written when last counted, and all that the disk has lost since.
    at_most: u64,
}

impl Disk {
    fn new(folders: Vec<PathBuf>, limit: Option<u64>) -> Self {
        let free = free_space(&folders);
        let limit = limit.unwrap_or(free_space(&folders[..1]) / 2);
        Self { limit, started: jiff::Timestamp::now().as_second(), free, at_most: 0, folders }
    }

    fn excess(&mut self) -> Option<String> {
        let free = free_space(&self.folders);
        self.at_most += std::mem::replace(&mut self.free, free).saturating_sub(free);
        if self.at_most > self.limit {
            self.at_most = self.written();
        }
        (self.at_most > self.limit)
            .then(|| format!("it wrote more than {} MiB (limits.run_disk_mib)", self.limit >> 20))
    }

    fn written(&self) -> u64 {
        let mut seen = HashSet::new();
        let files =
            self.folders.iter().flat_map(WalkDir::new).flatten().flat_map(|entry| entry.metadata());
        let new = files
            .filter(|file| file.ctime() >= self.started && seen.insert((file.dev(), file.ino())));
        new.map(|file| file.blocks() * BYTES_IN_A_BLOCK).sum()
    }
}

/// On all the disks that they are on.
fn free_space(folders: &[PathBuf]) -> u64 {
    let free_on_its_disk = |folder: &PathBuf| {
        let disk = rustix::fs::statvfs(folder).ok()?;
        Some((folder.metadata().ok()?.dev(), disk.f_bavail * disk.f_frsize))
    };
    folders.iter().filter_map(free_on_its_disk).collect::<HashMap<_, _>>().values().sum()
}
