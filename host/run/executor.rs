//! Runs one confined command of a run at a time: the set-up, the agent or the check.

use std::fs::File;
use std::ops::ControlFlow;
use std::path::Path;
use std::process::Stdio;

use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use super::context::RunContext;
use super::policy::{Env, Policy, Terms};
use super::sandbox::Sandbox;
use crate::base::error::{IoContext, Result};
use crate::base::secrets::Secrets;
use crate::confine::{self, Entered, Handoff, Proxy, Watch};
use crate::model::{Change, Ending, EventType, Exit, HostPattern, ShellCommand};
use crate::sys::reaper::Reaper;
use crate::terminal::control::{Control, Controls};
use crate::terminal::log::{LogReader, LogWriter};
use crate::terminal::plain;
use crate::terminal::pty::{Terminal, USUAL_SIZE};

const MAX_REFUSED_HOSTS: usize = 50;

/// Why waiting on a command stopped.
pub enum CommandEnd {
    Exited(Exit),
    TimedOut,
    /// The whole run is to stop, with this ending.
    Interrupted(Ending),
}

impl CommandEnd {
    pub fn is_success(&self) -> bool {
        matches!(self, Self::Exited(Exit { exit_code: Some(0), .. }))
    }

    /// `exited` says what it means that the command ended by itself.
    pub fn ending(self, run: &RunContext, exited: impl FnOnce(Exit) -> Ending) -> Ending {
        match self {
            Self::Exited(exit) => exited(exit),
            Self::TimedOut => Ending::TimedOut(run.launch.options.timeout),
            Self::Interrupted(ending) => ending,
        }
    }
}

/// Why one of the user's shell commands is run. It heads the command's output in the log.
#[derive(Clone, Copy, PartialEq, strum::Display)]
pub enum Script {
    #[strum(serialize = "setup")]
    Setup,
    #[strum(serialize = "the failing command")]
    Failing,
    #[strum(serialize = "trying the check")]
    Trial,
    #[strum(serialize = "check")]
    Check,
    #[strum(serialize = "check, with the agent's ignored files")]
    CheckWithIgnored,
}

/// A program to start, and what it gets besides the run's usual terms.
#[derive(Clone, Copy)]
pub struct Program<'a> {
    pub argv: &'a [String],
    pub dir: &'a Path,
    pub env: &'a Env,
    pub stdin: Option<&'a Path>,
    pub hosts: &'a [HostPattern],
    /// The agent's model and MCP servers.
    pub own_hosts: &'a [HostPattern],
}

pub struct Executor<'a> {
    run: &'a RunContext<'a>,
    pub policy: Policy,
    pub secrets: Secrets,
    pub warnings: Vec<String>,
    reaper: Reaper,
    controls: Controls,
    terminate: Signal,
    refusals: Option<mpsc::Receiver<HostPattern>>,
    servers: JoinSet<()>,
    watch: Option<Watch>,
    terminal: Option<Terminal>,
    size: (u16, u16),
}

impl<'a> Executor<'a> {
    pub fn new(
        run: &'a RunContext<'a>,
        controls: Controls,
        policy: Policy,
        secrets: Secrets,
    ) -> Result<Self> {
        // The proxy and the referee must not be able to leave the watch on limits without descriptors.
        crate::sys::process::raise_file_limit();
        Ok(Self {
            run,
            policy,
            secrets,
            warnings: Vec::new(),
            terminate: signal(SignalKind::terminate()).cannot("handle signals")?,
            reaper: Reaper::new()?,
            controls,
            refusals: None,
            servers: JoinSet::new(),
            watch: None,

            terminal: None,
            size: USUAL_SIZE,
        })
    }

    /// Starts a program on a new terminal, whose output goes on in the run's log.
    pub fn start(&mut self, sandbox: &mut Sandbox, program: Program) -> Result<()> {
        tracing::info!(program = program.argv.first(), dir = ?program.dir, "starting a command");
        let terminal = Terminal::open(self.open_log()?, self.secrets.clone(), self.size)?;
        let started = self.spawn(sandbox, program, &terminal);
        self.terminal = Some(terminal);
        started
    }

    fn open_log(&self) -> Result<LogWriter> {
        LogWriter::open(self.run.folder.path(), self.run.spec.settings.log_bytes)
            .cannot("write the terminal log")
    }

    fn spawn(
        &mut self,
        sandbox: &mut Sandbox,
        program: Program,
        terminal: &Terminal,
    ) -> Result<()> {
        let Terms { mut confinement, hosts, env } =
            self.policy.terms(self.run, sandbox, program.hosts, program.own_hosts)?;
        let (proxy, refusals) = hosts.map(Proxy::new).unzip();
        self.refusals = refusals;
        let ports = proxy
            .as_ref()
            .map(|proxy| if confine::has_sockets() { proxy.ports() } else { Vec::new() });
        if let Some(confinement) = &mut confinement {
            confinement.ports = ports;
        }
        let handoff = Handoff::new(program.argv, program.dir, confinement.as_ref())?;
        let mut command = handoff.command()?;
        let mut spawn = || {
            let stdin =
                program.stdin.map_or(Ok(Stdio::null()), |path| File::open(path).map(Into::into))?;
            command.env_clear().envs(env.iter().chain(program.env).cloned()).stdin(stdin);
            terminal.adopt(&mut command)?;
            command.spawn()
        };
        let mut child = spawn().cannot("start the command")?;
        self.reaper.watch(rustix::process::Pid::from_child(&child));
        match handoff.finish()? {
            Entered::Yes(listeners) => {
                let mut folders =
                    vec![self.run.task_folder.path().into(), self.run.folder.output()];
                folders.extend(sandbox.folders_elsewhere(self.run));
                self.watch = Some(Watch::start(self.run.spec.settings.run_limits, folders));
                if let Some(proxy) = proxy {
                    self.servers = proxy.serve(listeners).cannot("start the proxy")?;
                }
                Ok(())
            }
            Entered::NoOverlay(path) => {
                // It must have left the terminal before another command can lead a session on it.
                let _ = child.wait();

                let warning = sandbox.do_without_overlay(&path)?;
                if let Some(warning) = warning
                    && !self.warnings.contains(&warning)
                {
                    self.warnings.push(warning);
                }
                self.spawn(sandbox, program, terminal)
            }
        }
    }

    /// Serves viewers and the proxy until the command stops. It can be dropped and called again.
    pub async fn wait(&mut self, deadline: Instant) -> CommandEnd {
        loop {
            let refusal = async { self.refusals.as_mut()?.recv().await };
            let excess = async { self.watch.as_mut()?.excess().await };
            tokio::select! {
                biased;
                control = self.controls.next() => match (control, &mut self.terminal) {
                    (Control::Cancel, _) => return CommandEnd::Interrupted(Ending::Cancelled),
                    (Control::Keys(keys), Some(terminal)) => terminal.press(keys),
                    (Control::Resize(rows, columns), Some(terminal)) => {
                        self.size = (rows, columns);
                        terminal.resize(self.size);
                    }
                    (_, None) => {}
                },
                _ = self.terminate.recv() => {
                    let ending = Ending::Lost("its supervisor was told to stop".into());
                    return CommandEnd::Interrupted(ending);
                }
                Some(why) = excess => return CommandEnd::Interrupted(Ending::OverLimit(why)),
                () = sleep_until(deadline) => return CommandEnd::TimedOut,
                exit = self.reaper.agent_exit() => return CommandEnd::Exited(exit_of(exit)),
                Some(host) = refusal => self.record_refusal(&host),
            }
        }
    }

    fn record_refusal(&mut self, host: &HostPattern) {
        if self.run.spec.recipe.needless_hosts.iter().any(|needless| needless.covers(host)) {
            return;
        }
        let hosts = self.run.task().map(|task| task.details.refused_hosts).unwrap_or_default();
        // Without the usual ports, so that it can be pasted into `hosts` as it is.
        let host =
            if matches!(host.port, Some(80 | 443)) { host.host.clone() } else { host.to_string() };
        let host = self.secrets.hide(&host).into_owned();
        if hosts.len() < MAX_REFUSED_HOSTS
            && !hosts.contains(&host)
            && let Err(error) =
                self.run.record(EventType::RunHostRefused, vec![Change::RefusedHost(host)])
        {
            self.warnings.push(error.to_string());
        }
    }

    /// With no grace period.
    pub async fn kill_processes(&mut self) {
        self.reaper.kill_all().await;
    }

    /// Ends every process of the command, and returns once its last output is in the log.
    pub async fn end_processes(&mut self) -> Exit {
        if !self.reaper.end_all().await {
            self.warnings.push("a process that the agent started could not be killed".into());
        }
        if let Some(terminal) = self.terminal.take()
            && let Err(error) = terminal.close().await
        {
            self.warnings.push(error.to_string());
        }
        self.watch = None;

        self.servers.abort_all();
        while let Some(host) = self.refusals.as_mut().and_then(|refusals| refusals.try_recv().ok())
        {
            self.record_refusal(&host);
        }
        exit_of(self.reaper.exit())
    }

    /// Runs the set-up that comes before the agent, if there is one. It breaks if that fails.
    pub async fn run_setup(
        &mut self,
        sandbox: &mut Sandbox,
        deadline: Instant,
    ) -> Result<ControlFlow<Ending>> {
        let Some(setup) = self.run.launch.setup_script() else {
            return Ok(ControlFlow::Continue(()));
        };
        match self.run_script(sandbox, Script::Setup, &setup, deadline).await? {
            (end, _) if end.is_success() => Ok(ControlFlow::Continue(())),
            (end, _) => Ok(ControlFlow::Break(end.ending(self.run, Ending::SetupFailed))),
        }
    }

    /// Adds a line of errand's own to the run's log, between two commands.
    pub fn log(&self, text: &str) -> Result<()> {
        let line = format!("\n[errand: {}]\n", self.secrets.hide(text));
        self.open_log()?.append(line.as_bytes()).cannot("write the terminal log")
    }

    /// Runs one of the user's shell commands to its end. Returns the end of its output too.
    pub async fn run_script(
        &mut self,
        sandbox: &mut Sandbox,
        kind: Script,
        script: &ShellCommand,
        deadline: Instant,
    ) -> Result<(CommandEnd, String)> {
        self.log(&format!("{kind}: {}", script.command))?;
        let (output, _) = LogReader::near_end(self.run.folder.path(), 0);
        let program = Program {
            argv: &["sh", "-c", &script.command].map(String::from),
            dir: &sandbox.root().join(&script.folder),
            env: &Env::new(),
            stdin: None,
            own_hosts: &[],
            hosts: if kind == Script::Setup { &self.run.launch.setup_hosts } else { &[] },
        };
        let end = match self.start(sandbox, program) {
            Ok(()) => Ok(self.wait(deadline).await),
            Err(error) => Err(error),
        };
        self.end_processes().await;
        Ok((end?, plain::last_of(output)))
    }
}

fn exit_of(status: Option<rustix::process::WaitStatus>) -> Exit {
    Exit {
        exit_code: status.and_then(|status| status.exit_status()),
        signal: status.and_then(|status| status.terminating_signal()),
    }
}
