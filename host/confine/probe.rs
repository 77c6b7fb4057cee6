//! Finds out what holds here, by confining a command that tries things.

use std::io;
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::Stdio;

use rustix::fs::{Mode, OFlags};
use rustix::process::{Pid, test_kill_process};
use rustix::pty::{self, OpenptFlags};
use serde::{Deserialize, Serialize};

use super::{Confinement, Handoff, landlock_abi, namespaces, referee};
use crate::base::error::{Code, IoContext, Result};
use crate::sys::process::own_program;

/// What a confined command found.
#[derive(Default, Serialize, Deserialize)]
pub struct Findings {
    pub confines_files: bool,
    pub confines_network: bool,
    pub confines_signals: bool,
    pub hides_processes: bool,
    /// What ordinary work needs, and the command could not have.
    pub lacks: Vec<String>,
}

/// All that the command is tried on is made for it here.
pub fn examine() -> Result<Findings> {
    let folder = tempfile::tempdir().cannot("make a temporary folder")?;
    let own = folder.path().join("own");
    let set_up = || {
        std::fs::create_dir(&own)?;
        std::fs::write(folder.path().join("closed"), "")?;
        let server = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).ok();
        Ok::<_, io::Error>((server, UnixListener::bind(folder.path().join("socket")).ok()))
    };
    // A sandbox around errand may allow no server.
    let (server, _unix_server) = set_up().cannot("set up a probe")?;
    let port = server
        .as_ref()
        .and_then(|server| server.local_addr().ok())
        .map_or(0, |address| address.port());
    let program = own_program()?;
    let confinement = Confinement {
        landlock_abi: landlock_abi(),
        readable: vec![program.clone()],
        writable: vec![own.clone()],
        namespaces: namespaces().is_ok(),
        ports: Some(Vec::new()),
        referee: referee(),
        ..Confinement::default()
    };
    let argv = [
        program.to_string_lossy().into(),
        "internal".into(),
        "probe".into(),
        port.to_string(),
        std::process::id().to_string(),
    ];
    let handoff = Handoff::new(&argv, &own, Some(&confinement))?;
    let child =
        handoff.command()?.env_clear().stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let child = child.cannot("start a probe")?;
    handoff.finish()?;
    let output = child.wait_with_output().cannot("run a probe")?;
    serde_json::from_slice(&output.stdout).map_err(|_| {
        Code::Io.error(format!(
            "a confined command failed: {}",
            String::from_utf8_lossy(&output.stderr).trim()
        ))
    })
}

/// The confined side. `port` and `pid` are those of the `doctor` that started it.
pub fn try_things(port: u16, pid: i32) -> Findings {
    let attempts = [
        ("its own TCP servers", use_tcp()),
        ("its own Unix sockets", use_unix_socket()),
        ("shared memory", use_shared_memory()),
        ("terminals", use_terminal()),
        ("signals", test_kill_process(rustix::process::getpid()).map_err(Into::into)),
    ];
    let lacks = attempts.into_iter().filter(|(_, outcome)| outcome.is_err());
    // In a process list of its own, that number may be another process's.
    let command_line = std::fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    let hides_processes = !command_line.split(|&byte| byte == 0).any(|word| word == b"doctor");
    Findings {
        confines_files: std::fs::read("../closed").is_err(),
        confines_network: TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_err()
            && UnixStream::connect("../socket").is_err(),
        confines_signals: hides_processes
            || Pid::from_raw(pid).is_some_and(|pid| test_kill_process(pid).is_err()),
        hides_processes,
        lacks: lacks.map(|(name, _)| name.into()).collect(),
    }
}

fn use_tcp() -> io::Result<()> {
    let server = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    TcpStream::connect(server.local_addr()?).map(drop)
}

fn use_unix_socket() -> io::Result<()> {
    let _server = UnixListener::bind("own")?;
    UnixStream::connect("own").map(drop)
}

fn use_shared_memory() -> io::Result<()> {
    let path = "/dev/shm/errand-probe";
    rustix::fs::openat(
        rustix::fs::CWD,
        path,
        OFlags::RDWR | OFlags::CREATE,
        Mode::RUSR | Mode::WUSR,
    )?;
    std::fs::remove_file(path)
}

fn use_terminal() -> io::Result<()> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY;
    let other_side = pty::openpt(flags)?;
    pty::unlockpt(&other_side)?;
    Ok(pty::ioctl_tiocgptpeer(&other_side, flags).map(drop)?)
}
