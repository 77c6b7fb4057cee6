//! What a run's commands may read, write and reach, and the environment that they get.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use super::context::{RunContext, hidden_from};
use super::sandbox::Sandbox;
use crate::base::error::{Code, Result};
use crate::base::text::matches_name;
use crate::confine::toolchains::Toolchains;
use crate::confine::{self, Confinement, Needs, PROXY_PORT, landlock_abi};
use crate::disk::hidden::Hidden;
use crate::disk::home;
use crate::model::{HostPattern, Launch, Network, Recipe};
use crate::queue::RUN_VARIABLE;
use crate::report::channel;
use crate::workspace::{View, Workspace, concealed_in};
use crate::{agent, git};

/// What every command gets. Anything else, and so every credential, must be named by the agent's recipe.
const USUAL_VARIABLES: &[&str] =
    &["USER", "LOGNAME", "SHELL", "LANG", "LANGUAGE", "LC_*", "TZ", "ERRAND_NO_NAMESPACES"];
/// With other values than the user's, a build would differ from theirs, or start afresh.
const BUILD_VARIABLES: &[&[&str]] = &[
    &["RUSTUP_TOOLCHAIN", "RUSTFLAGS", "RUSTDOCFLAGS", "CARGO_INCREMENTAL", "CARGO_PROFILE_*"],
    &[
        "CC",
        "CXX",
        "CFLAGS",
        "CXXFLAGS",
        "CPPFLAGS",
        "LDFLAGS",
        "PKG_CONFIG_PATH",
        "CMAKE_PREFIX_PATH",
    ],
    &["PYENV_VERSION", "PYTHONPATH", "GOFLAGS", "GOTOOLCHAIN", "GOEXPERIMENT", "CGO_*"],
];
/// These tools would otherwise ask their registry even for what they have.
const OFFLINE_VARIABLES: &[(&str, &str)] = &[
    ("CARGO_NET_OFFLINE", "true"),
    ("UV_OFFLINE", "1"),
    ("npm_config_prefer_offline", "true"),
    ("pnpm_config_prefer_offline", "true"),
];
const PROXY_VARIABLES: &[&str] =
    &["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "http_proxy", "https_proxy", "all_proxy"];
const NO_PROXY_VARIABLES: &[&str] = &["NO_PROXY", "no_proxy"];

pub type Env = Vec<(OsString, OsString)>;

pub struct Policy {
    pub is_confined: bool,
    /// `None` if the network is open.
    pub hosts: Option<Vec<HostPattern>>,
    can_mount: bool,
    toolchains: Toolchains,
    env: Env,
}

/// What one command is held to, and given.
pub struct Terms {
    /// `None` if there is nothing to enforce or to mount.
    pub confinement: Option<Confinement>,
    /// All that its proxy lets through, or `None` if it has the machine's network.
    pub hosts: Option<Vec<HostPattern>>,
    pub env: Env,
}

impl Policy {
    pub fn new(run: &RunContext) -> Result<Self> {
        let launch = &run.launch;
        let recipe = &run.spec.recipe;
        let search_path = agent::search_path();
        let mut toolchains = Toolchains::find(&home::expand("~".as_ref()), &search_path);
        let programs =
            commands_of(recipe).filter_map(|command| agent::locate_program(command.first()?));
        for program in programs.chain([crate::sys::process::own_program()?]) {
            toolchains.add_program(&program);
        }

        let is_confined = !launch.options.unconfined;
        let is_limited = is_confined && launch.network != Network::Open;
        if is_confined {
            confine::check_can_confine(needs(launch, recipe))?;
        }
        let hosts = [&recipe.hosts, launch.network.hosts()].concat();
        Ok(Self {
            is_confined,
            hosts: is_limited.then_some(hosts),
            can_mount: confine::namespaces().is_ok(),
            env: environment(run, &search_path, std::mem::take(&mut toolchains.env))?,
            toolchains,
        })
    }

    /// For the next command at `sandbox`, which may also reach `more_hosts`, and `own_hosts`, where no package is. Its ports are still to be set.
    pub fn terms(
        &self,
        run: &RunContext,
        sandbox: &mut Sandbox,
        more_hosts: &[HostPattern],
        own_hosts: &[HostPattern],
    ) -> Result<Terms> {
        let is_offline = self.hosts.as_ref().is_some_and(Vec::is_empty) && more_hosts.is_empty();
        let (view, lent) = sandbox.view(self.can_mount, is_offline)?;
        let hosts = self.hosts.as_ref().map(|hosts| [hosts, more_hosts, own_hosts].concat());
        let mut confinement = if self.is_confined {
            self.confinement(run, sandbox, view)?
        } else {
            Confinement {
                namespaces: self.can_mount,
                mounts: view.mounts,
                ..Confinement::default()
            }
        };
        let is_tmp_granted = confinement
            .readable
            .iter()
            .chain(&confinement.writable)
            .any(|path| Path::new("/tmp").starts_with(path));
        let mut tmp = sandbox.tmp.clone();

        if self.is_confined && self.can_mount && !is_tmp_granted {
            confinement.mounts.push(sandbox.private_tmp());
            tmp = "/tmp".into();
        } else if let Some(short) = sandbox.make_short_tmp(&run.id) {
            tmp = short.into();
            confinement.writable.push(tmp.clone());
        }

        let usual = repointed(self.env.clone(), sandbox.workspace.as_ref());
        let mut env = [usual, lent, proxy_variables(hosts.is_some())].concat();
        if is_offline {
            env.extend(OFFLINE_VARIABLES.iter().map(|(name, value)| (name.into(), value.into())));
        }
        env.push((
            "JAVA_TOOL_OPTIONS".into(),
            java_options(&sandbox.home, &tmp, hosts.is_some()).into(),
        ));
        env.push(("HOME".into(), sandbox.home.clone().into()));
        env.extend(["TMPDIR", "TMUX_TMPDIR"].map(|name| (name.into(), tmp.clone().into())));
        let is_needed = self.is_confined || !confinement.mounts.is_empty();
        Ok(Terms { confinement: is_needed.then_some(confinement), hosts, env })
    }

    fn confinement(&self, run: &RunContext, sandbox: &Sandbox, view: View) -> Result<Confinement> {
        let View { mounts, mut readable, mut writable } = view;
        let project = &run.launch.project;
        let recipe = &run.spec.recipe;
        let channel = run.folder.channel();
        writable.push(run.folder.output());
        writable.extend(channel::fifos(&channel));
        // With nothing mounted over it, the project's path leads to the user's own tree.
        let shuts_the_project =
            !self.can_mount && sandbox.is_for_a_check && sandbox.workspace.is_some();
        let may_grant =
            |path: &PathBuf| !shuts_the_project || !home::resolve(path).starts_with(project);
        writable.extend(recipe.writable.iter().filter(|path| may_grant(path)).cloned());
        let mut environments = Toolchains::default();
        for environment in sandbox.workspace.iter().flat_map(|workspace| workspace.environments()) {
            environments.add_environment(&environment);
        }
        readable.extend(
            self.toolchains
                .readable
                .iter()
                .chain(&recipe.readable)
                .filter(|path| may_grant(path))
                .cloned(),
        );
        readable.extend(environments.readable.into_iter().chain([channel]));
        // `sh /opt/bot.sh` must be able to read its script.
        readable.extend(
            commands_of(recipe)
                .flatten()
                .map(PathBuf::from)
                .filter(|path| path.is_absolute() && path.is_file() && may_grant(path)),
        );

        // These can lie below something granted, such as /opt or a folder on PATH.
        let mut closed = run.spec.settings.home.folders();
        let user_home = home::resolve(&home::expand("~".as_ref()));
        let is_granted = |path: &Path| {
            recipe
                .readable
                .iter()
                .chain(&recipe.writable)
                .any(|granted| path.starts_with(home::resolve(granted)))
        };
        if !is_granted(&user_home) && !user_home.starts_with(project) {
            closed.push(user_home);
        }
        let repository = git::Layout::of(project);
        if sandbox.workspace.is_none() {
            readable
                .extend(repository.iter().flat_map(git::Layout::folders).chain([project.clone()]));
        }
        if sandbox.workspace.is_none()
            || (!self.can_mount && !shuts_the_project && is_granted(project))
        {
            closed.extend(concealed_in(project, &Hidden::new(&hidden_from(recipe, &run.launch))?));
            closed.extend(repository.and_then(|layout| layout.config_with_credentials()));
        } else {
            closed.push(project.clone());
        }
        let namespaces = self.can_mount;
        Ok(Confinement {
            landlock_abi: landlock_abi(),
            readable,
            writable,
            closed,
            namespaces,
            mounts,
            ports: None,
            referee: confine::referee(),
            max_processes: Some(run.spec.settings.run_limits.processes),
        })
    }
}

/// The agent's own, and those of the MCP servers that the user has given it.
fn commands_of(recipe: &Recipe) -> impl Iterator<Item = &Vec<String>> {
    std::iter::once(&recipe.command)
        .chain(recipe.mcp_servers.values().map(|server| &server.command))
}

/// What a run needs of the machine, if it is to be confined.
pub fn needs(launch: &Launch, agent: &Recipe) -> Needs {
    Needs {
        is_real_work: !agent::is_echo(agent),
        has_limited_network: launch.network != Network::Open,
    }
}

fn environment(run: &RunContext, search_path: &[PathBuf], toolchains: Env) -> Result<Env> {
    let path = std::env::join_paths(std::iter::once(&run.folder.channel()).chain(search_path));
    let path = path.map_err(|_| {
        Code::Config.error("the path of errand's state has a ':', which PATH cannot hold")
    })?;
    let own: [(&str, OsString); _] = [
        ("PATH", path.clone()),
        ("ERRAND_PATH", path),
        ("TERM", "xterm-256color".into()),
        // Nobody is there to page or to edit.
        ("PAGER", "cat".into()),
        ("GIT_EDITOR", "true".into()),
        (RUN_VARIABLE, run.id.as_str().into()),
    ];
    let mut env = inherited(&[USUAL_VARIABLES, &BUILD_VARIABLES.concat()].concat());
    env.extend(toolchains.into_iter().chain(own.map(|(name, value)| (name.into(), value))));
    Ok(env)
}

/// Where a workspace lies at a path of its own, no variable may lead to the user's tree instead.
fn repointed(mut env: Env, workspace: Option<&Workspace>) -> Env {
    let Some((workspace, relocation)) = workspace.zip(workspace.and_then(Workspace::relocation))
    else {
        return env;
    };
    let imported = workspace.imported_from_outside();
    if !imported.is_empty() {
        let users = std::env::var_os("PYTHONPATH");
        let folders = users.iter().flat_map(std::env::split_paths).chain(imported);
        env.extend(std::env::join_paths(folders).map(|joined| ("PYTHONPATH".into(), joined)));
    }
    for (_, value) in &mut env {
        if let Some(moved) = relocation.in_text(value.as_encoded_bytes()) {
            *value = OsString::from_vec(moved);
        }
    }
    env
}

/// The JVM reads none of `HOME`, `TMPDIR` and the proxy variables.
fn java_options(home: &Path, tmp: &Path, is_proxied: bool) -> String {
    let folders =
        [("user.home", home), ("java.io.tmpdir", tmp), ("jdk.net.unixdomain.tmpdir", tmp)];
    let mut options =
        folders.map(|(name, folder)| format!("-D{name}=\"{}\"", folder.display())).join(" ");
    if is_proxied {
        for scheme in ["http", "https"] {
            options +=
                &format!(" -D{scheme}.proxyHost=127.0.0.1 -D{scheme}.proxyPort={PROXY_PORT}");
        }
    }
    options
}

/// The user's variables that match any of `patterns`.
pub fn inherited(patterns: &[impl AsRef<str>]) -> Env {
    let is_wanted =
        |name: &str| patterns.iter().any(|pattern| matches_name(pattern.as_ref(), name));
    std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_wanted)).collect()
}

/// errand's proxy, or if there is none, the user's own.
fn proxy_variables(is_proxied: bool) -> Env {
    if !is_proxied {
        // The model gateway is on loopback, which the user's proxy cannot reach.
        let users = NO_PROXY_VARIABLES.iter().find_map(|name| std::env::var(name).ok());
        let direct = users.into_iter().chain(["127.0.0.1".into()]).collect::<Vec<_>>().join(",");
        let direct = NO_PROXY_VARIABLES.iter().map(|name| (name.into(), direct.clone().into()));
        return inherited(PROXY_VARIABLES).into_iter().chain(direct).collect();
    }
    let proxy = PROXY_VARIABLES
        .iter()
        .map(|name| (name.into(), format!("http://127.0.0.1:{PROXY_PORT}").into()));
    let direct = NO_PROXY_VARIABLES
        .iter()
        .map(|name| (name.into(), "localhost,127.0.0.1,::1,0.0.0.0".into()));
    proxy.chain(direct).chain([("NODE_USE_ENV_PROXY".into(), "1".into())]).collect()
}
