//! Runs one confined command of a run at a time: the set-up, the agent, the check or the snapshot.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use super::control::{Control, Controls};
use super::job::Job;
use super::log::LogWriter;
use super::policy::{Env, Policy, proxy_variables};
use super::reaper::Reaper;
use super::terminal::{Terminal, USUAL_SIZE};
use crate::confine::{self, Confinement, Entered, Handoff, Machine, Proxy};
use crate::error::{Code, IoContext, Result};
use crate::model::{EventType, Exit, HostPattern};
use crate::secrets::Secrets;

const MAX_REFUSED_HOSTS: usize = 50;
const HOST_COMMAND_TIME: Duration = Duration::from_secs(600);

/// Why waiting on a command stopped.
pub enum Stop {
    Exited(Exit),
    TimedOut,
    Cancelled,
    Terminated,
}

pub struct Stage<'a> {
    job: &'a Job<'a>,
    pub policy: Policy,
    pub secrets: Secrets,
    pub warnings: Vec<String>,
    /// The user has asked for the run to stop.
    pub is_cancelled: bool,
    reaper: Reaper,
    controls: Controls,
    terminate: Signal,
    proxy: Option<Arc<Proxy>>,
    refusals: Option<mpsc::Receiver<HostPattern>>,
    servers: JoinSet<()>,
    terminal: Option<Terminal>,
    size: (u16, u16),
}

impl<'a> Stage<'a> {
    pub fn new(
        job: &'a Job<'a>,
        controls: Controls,
        policy: Policy,
        secrets: Secrets,
    ) -> Result<Self> {
        let (proxy, refusals) = policy.hosts.clone().map(Proxy::new).unzip();
        let terminate = signal(SignalKind::terminate()).cannot("handle signals")?;
        let (reaper, servers) = (Reaper::new()?, JoinSet::new());
        let (warnings, is_cancelled, terminal, size) = (Vec::new(), false, None, USUAL_SIZE);
        Ok(Self {
            job,
            policy,
            secrets,
            warnings,
            is_cancelled,
            reaper,
            controls,
            terminate,
            proxy,
            refusals,
            servers,
            terminal,
            size,
        })
    }

    /// Whether the last command started had only the proxy for a network.
    pub fn is_network_held(&self) -> bool {
        self.proxy.is_some()
            && self.policy.confinement.as_ref().is_some_and(|confinement| confinement.namespaces)
    }

    /// Starts a command on a new terminal, whose output goes on in the run's log after `heading`.
    pub fn start(
        &mut self,
        argv: &[String],
        dir: &Path,
        env: &Env,
        stdin: Option<&Path>,
        heading: &str,
    ) -> Result<()> {
        let log = LogWriter::open(self.job.folder.path(), self.job.spec.settings.log_bytes);
        let log =
            log.and_then(|mut log| log.append(self.secrets.hide(heading).as_bytes()).map(|()| log));
        let terminal =
            Terminal::open(log.cannot("write the terminal log")?, self.secrets.clone(), self.size)?;
        let ports = self.proxy.as_ref().map(|proxy| proxy.ports());
        let started = self.spawn(argv, dir, &[], ports, |command| {
            command
                .envs(env.iter().cloned())
                .stdin(stdin.map_or(Ok(Stdio::null()), |path| File::open(path).map(Into::into))?);
            terminal.adopt(command)
        });
        self.terminal = Some(terminal);
        started
    }

    /// Runs one of the host's own commands on what the agent left, with no network and no terminal.
    pub async fn run_for_host(
        &mut self,
        argv: &[String],
        env: &Env,
        writable: &[PathBuf],
    ) -> Result<()> {
        let mut output = tempfile::tempfile().cannot("make a temporary file")?;
        self.spawn(
            argv,
            &self.job.task_folder.checkout(),
            writable,
            Some(Vec::new()),
            |command| {
                command
                    .envs(env.iter().cloned())
                    .stdin(Stdio::null())
                    .stdout(output.try_clone()?)
                    .stderr(output.try_clone()?);
                Ok(())
            },
        )?;
        let exit = tokio::time::timeout(HOST_COMMAND_TIME, self.reaper.agent_exit())
            .await
            .unwrap_or_default();
        self.finish().await;
        if exit.exit_code == Some(0) {
            return Ok(());
        }
        let said = std::io::Seek::rewind(&mut output)
            .and_then(|()| std::io::read_to_string(std::io::Read::take(output, 2000)));
        Err(Code::Io.error(format!(
            "git {exit}: {}",
            crate::text::one_line(&said.unwrap_or_default(), 500)
        )))
    }

    fn spawn(
        &mut self,
        argv: &[String],
        dir: &Path,
        writable: &[PathBuf],
        ports: Option<Vec<u16>>,
        configure: impl Fn(&mut std::process::Command) -> std::io::Result<()>,
    ) -> Result<()> {
        loop {
            let confinement = self.policy.confinement.as_ref().map(|confinement| Confinement {
                writable: [&confinement.writable, writable].concat(),
                ports: ports.clone().filter(|_| confinement.namespaces),
                ..confinement.clone()
            });
            if confinement.as_ref().is_some_and(|confinement| confinement.landlock_abi == 0) {
                return Err(Code::Denied
                    .error(format!("this kernel cannot confine it; {}", Machine::LANDLOCK_FIX)));
            }
            let handoff = Handoff::new(argv, dir, confinement.as_ref())?;
            let mut command = handoff.command()?;
            command
                .env_clear()
                .envs(self.policy.env.iter().cloned())
                .envs(proxy_variables(self.is_network_held()));
            let child = configure(&mut command)
                .and_then(|()| command.spawn())
                .cannot("start the command")?;
            self.reaper.watch(rustix::process::Pid::from_child(&child));
            match (handoff.finish()?, &mut self.policy.confinement) {
                (Entered::Yes(mut listeners), _) => {
                    let port_count = confinement
                        .and_then(|confinement| confinement.ports)
                        .map_or(0, |ports| ports.len());
                    listeners
                        .drain(port_count.min(listeners.len())..)
                        .for_each(confine::referee_signals);
                    if let Some(proxy) = self.proxy.as_ref().filter(|_| port_count > 0) {
                        self.servers = proxy.serve(listeners).cannot("start the proxy")?;
                    }
                    return Ok(());
                }
                // Only a stranger's brief is refused an open network that it did not ask for.
                (Entered::NoNamespaces(_), Some(confinement))
                    if self.job.launch.plugin.builtin || self.proxy.is_none() =>
                {
                    confinement.namespaces = false;
                    // It must have left the terminal before another command can lead a session on it.
                    let _ = { child }.wait();
                }
                (Entered::NoNamespaces(why), _) => {
                    return Err(Code::Denied.error(format!("its network cannot be limited: {why}")));
                }
            }
        }
    }

    /// Serves viewers and the proxy until the command stops. It can be dropped and called again.
    pub async fn wait(&mut self, deadline: Instant) -> Stop {
        loop {
            let refusal = async { self.refusals.as_mut()?.recv().await };
            tokio::select! {
                biased;
                control = self.controls.next() => match (control, &mut self.terminal) {
                    (Control::Cancel, _) => {
                        self.is_cancelled = true;
                        return Stop::Cancelled;
                    }
                    (Control::Keys(keys), Some(terminal)) => terminal.press(keys),
                    (Control::Resize(rows, columns), Some(terminal)) => {
                        self.size = (rows, columns);
                        terminal.resize(self.size);
                    }
                    (_, None) => {}
                },
                _ = self.terminate.recv() => return Stop::Terminated,
                () = sleep_until(deadline) => return Stop::TimedOut,
                exit = self.reaper.agent_exit() => return Stop::Exited(exit),
                Some(host) = refusal => self.record_refusal(&host),
            }
        }
    }

    fn record_refusal(&mut self, host: &HostPattern) {
        let mut hosts = self.job.details().map(|details| details.refused_hosts).unwrap_or_default();
        // Without the usual ports, so that it can be pasted into `hosts` as it is.
        let host =
            if matches!(host.port, Some(80 | 443)) { host.host.clone() } else { host.to_string() };
        let host = self.secrets.hide(&host).into_owned();
        if hosts.len() < MAX_REFUSED_HOSTS && !hosts.contains(&host) {
            hosts.push(host.clone());
            let noted = self.job.note(
                EventType::RunHostRefused,
                json!({"host": host}),
                json!({"refused_hosts": hosts}),
            );
            self.warnings.extend(noted.err().map(|error| error.message));
        }
    }

    /// Ends every process of the command, and returns once its last output is in the log.
    pub async fn finish(&mut self) -> Exit {
        if !self.reaper.end_all().await {
            self.warnings.push("a process that the agent started could not be killed".into());
        }
        if let Some(terminal) = self.terminal.take() {
            self.warnings.extend(terminal.close().await.err().map(|error| error.message));
        }
        self.servers.abort_all();
        while let Some(host) = self.refusals.as_mut().and_then(|refusals| refusals.try_recv().ok())
        {
            self.record_refusal(&host);
        }
        self.reaper.exit()
    }

    /// Runs the user's `--setup` or `--check` to its end.
    pub async fn run_script(
        &mut self,
        what: &str,
        script: &str,
        dir: &Path,
        env: &Env,
        deadline: Instant,
    ) -> Result<Stop> {
        let argv = ["sh", "-c", script].map(String::from);
        let started = self.start(&argv, dir, env, None, &format!("\n[errand: {what}: {script}]\n"));
        let stop = if started.is_ok() { self.wait(deadline).await } else { Stop::Terminated };
        self.finish().await;
        started.map(|()| stop)
    }
}
