//! Notices a command that takes too many processes, or too much memory or disk.
//!
//! An ordinary user cannot count on a control group or a disk quota, so the supervisor measures.
//! It looks at the command only when the whole machine's figures leave room for an excess.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use procfs::process::Process;
use procfs::{Current, LoadAverage, Meminfo};
use rustix::process::{self, Resource, Rlimit, Signal};
use walkdir::WalkDir;

use crate::disk::files;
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

fn processes() -> impl Iterator<Item = Process> {
    descendants().into_iter().flat_map(|pid| Process::new(pid.as_raw_pid()))
}

fn too_many_processes(limit: u32) -> Option<String> {
    let is_over = |count: u64| count > limit.into();
    let threads = |process: Process| Some(process.stat().ok()?.num_threads.unsigned_abs());
    (threads_on_the_machine().is_none_or(is_over) && is_over(processes().filter_map(threads).sum()))
        .then(|| format!("it had more than {limit} processes and threads (limits.run_processes)"))
}

fn too_much_memory(limit: Option<u64>) -> Option<String> {
    let machine = Meminfo::current().ok()?;
    let limit = limit.unwrap_or_else(|| {
        memory_of_container().unwrap_or(u64::MAX).min(machine.mem_total) / 4 * 3
    });
    let unavailable = machine.mem_total.saturating_sub(machine.mem_available.unwrap_or(0));
    let in_use = unavailable + machine.swap_total.saturating_sub(machine.swap_free);
    (in_use > limit && memory_used() > limit)
        .then(|| format!("it used more than {} MiB of memory (limits.run_memory_mib)", limit >> 20))
}

fn memory_of_container() -> Option<u64> {
    fs::read_to_string("/sys/fs/cgroup/memory.max").ok()?.trim().parse().ok()
}

/// A file's pages can be dropped, and do not count. The rest are shared out among those that map them.
fn memory_used() -> u64 {
    let mut private = 0;
    let mut mapped = 0;
    for process in processes() {
        let Ok(rollup) = process.smaps_rollup() else { continue };
        for totals in rollup.memory_map_rollup {
            let total = |name: &str| totals.extension.map.get(name).copied().unwrap_or(0);
            private += total("Pss_Anon") + total("SwapPss");
            mapped += total("Pss_Shmem");
        }
    }
    private + mapped.max(in_shared_files())
}

/// Whether or not they are mapped: those of its own `/dev/shm`, and those that exist only while open.
fn in_shared_files() -> u64 {
    let machines = fs::metadata("/dev/shm").map(|folder| folder.dev()).ok();
    let mut sizes = HashMap::new();
    // The referee has some of them open.
    for pid in descendants().into_iter().chain([process::getpid()]) {
        let folder = PathBuf::from(format!("/proc/{}", pid.as_raw_pid()));
        let own = folder.join("root/dev/shm");
        if let (Ok(found), Ok(space)) = (own.metadata(), rustix::fs::statvfs(&own))
            && Some(found.dev()) != machines
        {
            sizes.insert(
                (found.dev(), found.ino()),
                (space.f_blocks - space.f_bfree) * space.f_frsize,
            );
        }
        let open = files::entries_in(&folder.join("fd")).map(|entry| entry.path());
        let is_in_memory = |path: &PathBuf| {
            path.read_link().is_ok_and(|file| file.to_string_lossy().starts_with("/memfd:"))
        };
        for file in open.filter(is_in_memory).flat_map(fs::metadata) {
            sizes.insert((file.dev(), file.ino()), file.blocks() * BYTES_IN_A_BLOCK);
        }
    }
    sizes.values().sum()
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
            self.at_most = self.written().unwrap_or(self.at_most);
        }
        (self.at_most > self.limit)
            .then(|| format!("it wrote more than {} MiB (limits.run_disk_mib)", self.limit >> 20))
    }

    /// `None` if the command has shut a folder, which could then hold any amount.
    fn written(&self) -> Option<u64> {
        let mut seen = HashSet::new();
        let mut written = 0;
        for entry in self.folders.iter().flat_map(WalkDir::new) {
            match entry.and_then(|entry| entry.metadata()) {
                Ok(file)
                    if file.ctime() >= self.started && seen.insert((file.dev(), file.ino())) =>
                {
                    written += file.blocks() * BYTES_IN_A_BLOCK;
                }
                Err(error) if is_shut_by_the_command(&error) => return None,
                _ => {}
            }
        }
        Some(written)
    }
}

/// The kernel itself shuts the `work` folder of each overlay.
fn is_shut_by_the_command(error: &walkdir::Error) -> bool {
    error.io_error().is_some_and(|error| error.kind() == std::io::ErrorKind::PermissionDenied)
        && error.path().is_some_and(|path| !path.ends_with("work"))
}

/// On all the disks that they are on.
fn free_space(folders: &[PathBuf]) -> u64 {
    let free_on_its_disk = |folder: &PathBuf| {
        let disk = rustix::fs::statvfs(folder).ok()?;
        Some((folder.metadata().ok()?.dev(), disk.f_bavail * disk.f_frsize))
    };
    folders.iter().filter_map(free_on_its_disk).collect::<HashMap<_, _>>().values().sum()
}
