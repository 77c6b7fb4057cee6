//! What a run's commands may read, write and reach, and the environment that they get.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::channel;
use super::job::Job;
use crate::confine::toolchains::Toolchains;
use crate::confine::{Confinement, PROXY_PORT, landlock_abi};
use crate::error::{Code, Result};
use crate::model::{Authority, HostPattern, Network};
use crate::text::matches_name;
use crate::{agent, git, home, plugin, private};

/// Marks a run's processes, so that they can be found if their supervisor is killed.
pub const RUN_VARIABLE: &str = "ERRAND_RUN";

/// What every command gets. Anything else, and so every credential, must be named by the agent's recipe.
const USUAL_VARIABLES: &[&str] = &[
    "USER",
    "LOGNAME",
    "SHELL",
    "LANG",
    "LANGUAGE",
    "LC_*",
    "TZ",
    "RUSTUP_TOOLCHAIN",
    "PYENV_VERSION",
    "ERRAND_NO_NAMESPACES",
];
const PROXY_VARIABLES: &[&str] =
    &["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "http_proxy", "https_proxy", "all_proxy"];
const NO_PROXY_VARIABLES: &[&str] = &["NO_PROXY", "no_proxy"];

pub type Env = Vec<(OsString, OsString)>;

pub struct Policy {
    /// `None` for `--unconfined`.
    pub confinement: Option<Confinement>,
    /// `None` if the network is open.
    pub hosts: Option<Vec<HostPattern>>,
    pub env: Env,
}

impl Policy {
    /// `model_hosts` are those that the agent's settings name.
    pub fn new(job: &Job, model_hosts: &[HostPattern]) -> Result<Self> {
        let (launch, recipe) = (&job.launch, &job.spec.recipe);
        let (user_home, search_path) = (home::expand("~".as_ref()), agent::search_path());
        let mut toolchains = Toolchains::find(&user_home, &search_path);
        agent::locate(recipe)
            .iter()
            .chain(&[crate::process::own_program()?])
            .for_each(|program| toolchains.add_program(program));

        // A stranger's plugin must not leave anything in a cache that another's run will trust.
        let owner = if launch.plugin.builtin { "" } else { &launch.plugin.name };
        let caches = job.store.folder("caches")?.join(
            &plugin::digest(format!("{owner}:{}", launch.project.display()).as_bytes())[..16],
        );
        private::create_dir(&caches)?;
        toolchains.use_caches(&caches);
        let is_limited = !launch.options.unconfined && launch.network != Network::Open;
        if is_limited && launch.network.hosts().is_empty() && !agent::has_added_hosts(recipe) {
            toolchains.lend_crates(&user_home, &caches);
        }

        let from_variables = recipe
            .url_env
            .iter()
            .filter_map(|name| HostPattern::of_url(&std::env::var(name).ok()?.parse().ok()?));
        let hosts = [&recipe.hosts, model_hosts, launch.network.hosts()]
            .concat()
            .into_iter()
            .chain(from_variables);
        let env = environment(job, &search_path, toolchains.env)?;
        let confinement = (!launch.options.unconfined)
            .then(|| confinement(job, &user_home, toolchains.readable, caches));
        Ok(Self { confinement, hosts: is_limited.then(|| hosts.collect()), env })
    }
}

fn confinement(
    job: &Job,
    user_home: &Path,
    mut readable: Vec<PathBuf>,
    caches: PathBuf,
) -> Confinement {
    let (launch, recipe, channel) = (&job.launch, &job.spec.recipe, job.folder.channel());
    let project = &launch.project;
    let mut writable =
        vec![job.folder.output(), job.task_folder.home(), job.task_folder.tmp(), caches];
    writable.extend(channel::fifos(&channel));
    writable.extend(recipe.writable.clone());
    readable.extend(recipe.readable.iter().cloned().chain([channel]));
    // `sh /opt/bot.sh` must be able to read its script.
    readable.extend(
        recipe
            .command
            .iter()
            .map(PathBuf::from)
            .filter(|path| path.is_absolute() && path.is_file()),
    );

    // These can lie below something granted, such as /opt or a folder on PATH.
    let mut closed = job.spec.settings.home.folders();
    let user_home = home::resolve(user_home);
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
    if job.has_checkout() {
        (if launch.authority > Authority::Research { &mut writable } else { &mut readable })
            .push(job.task_folder.checkout());
        readable.extend(
            repository
                .iter()
                .flat_map(git::Layout::object_folders)
                .chain([project.join("node_modules")]),
        );
        closed.extend(if is_granted(project) { env_files(project) } else { vec![project.clone()] });
    } else {
        readable.extend(repository.iter().flat_map(git::Layout::folders).chain([project.clone()]));
        closed.extend(
            env_files(project)
                .into_iter()
                .chain(repository.and_then(|layout| layout.config_with_credentials())),
        );
    }
    Confinement {
        landlock_abi: landlock_abi(),
        readable,
        writable,
        closed,
        namespaces: true,
        ports: None,
    }
}

/// Every `.env*` of a project, and what each leads to. Package folders and caches are not searched.
fn env_files(project: &Path) -> Vec<PathBuf> {
    let (mut found, mut folders) = (Vec::new(), vec![project.to_owned()]);
    while let Some(folder) = folders.pop() {
        let (mut below, mut is_cache) = (Vec::new(), false);
        for entry in std::fs::read_dir(&folder).into_iter().flatten().flatten() {
            match entry.file_name().to_string_lossy().as_ref() {
                name if git::is_env_file(name) => {
                    found.extend([home::resolve(&entry.path()), entry.path()])
                }
                "CACHEDIR.TAG" => is_cache = folder != project,
                ".git" | "node_modules" => {}
                _ => below.extend(
                    entry.file_type().is_ok_and(|kind| kind.is_dir()).then(|| entry.path()),
                ),
            }
        }
        folders.extend(below.into_iter().filter(|_| !is_cache));
    }
    found
}

fn environment(job: &Job, search_path: &[PathBuf], toolchains: Env) -> Result<Env> {
    let path = std::env::join_paths(std::iter::once(&job.folder.channel()).chain(search_path));
    let path = path.map_err(|_| {
        Code::Config.error("the path of errand's state has a ':', which PATH cannot hold")
    })?;
    let own: [(&str, OsString); _] = [
        ("PATH", path.clone()),
        ("ERRAND_PATH", path),
        ("HOME", job.task_folder.home().into()),
        ("TMPDIR", job.task_folder.tmp().into()),
        ("TERM", "xterm-256color".into()),
        // Nobody is there to page or to edit.
        ("PAGER", "cat".into()),
        ("GIT_EDITOR", "true".into()),
        (RUN_VARIABLE, job.run.as_str().into()),
    ];
    let mut env = inherited(USUAL_VARIABLES);
    env.extend(toolchains.into_iter().chain(own.map(|(name, value)| (name.into(), value))));
    Ok(env)
}

/// The user's variables that match any of `patterns`.
pub fn inherited(patterns: &[impl AsRef<str>]) -> Env {
    let is_wanted =
        |name: &str| patterns.iter().any(|pattern| matches_name(pattern.as_ref(), name));
    std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_wanted)).collect()
}

/// errand's proxy, or if there is none, the user's own.
pub fn proxy_variables(is_proxied: bool) -> Env {
    if !is_proxied {
        return inherited(&[PROXY_VARIABLES, NO_PROXY_VARIABLES].concat());
    }
    let proxy = PROXY_VARIABLES
        .iter()
        .map(|name| (name.into(), format!("http://127.0.0.1:{PROXY_PORT}").into()));
    let direct =
        NO_PROXY_VARIABLES.iter().map(|name| (name.into(), "localhost,127.0.0.1,::1".into()));
    proxy.chain(direct).chain([("NODE_USE_ENV_PROXY".into(), "1".into())]).collect()
}
