//! A private errand and a git project for each test.

pub mod model;
mod outcome;
pub mod peer;
mod process;
mod work;

use std::fs;
use std::io::Write;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

pub use outcome::Outcome;
pub use process::{PATIENCE, Running, is_alive, is_ready_by, kill};
use serde_json::Value;
use tempfile::TempDir;
pub use work::{LARGE, SUBMODULE, VAULT};

pub const ERRAND: &str = env!("CARGO_BIN_EXE_errand");
/// Shell for an agent that stays until it is killed.
pub const HANG: &str = "exec sleep 600";
/// Shell for an agent that waits for [`World::open_gate`].
pub const GATE: &str = "until [ -e $GATES/gate ]; do sleep 0.01; done";

/// The flag with which a review that found nothing reports done.
pub const NO_FINDINGS: &str = r#"--result '{"findings":[]}'"#;

pub struct World {
    root: TempDir,
    pub home: PathBuf,
    pub project: PathBuf,
    pub env: Vec<(String, String)>,
}

impl World {
    pub fn new() -> Self {
        Self::below(&std::env::temp_dir())
    }

    pub fn below(folder: &Path) -> Self {
        let root = tempfile::tempdir_in(folder).unwrap();
        let (home, project) = (root.path().join("errand"), root.path().join("project"));
        // One compile cache for all tests.
        let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("cache");
        for folder in
            [&home, &project, &cache, &root.path().join("user"), &root.path().join("gates")]
        {
            fs::create_dir_all(folder).unwrap();
        }
        symlink(cache, home.join("cache")).unwrap();
        let world = Self { root, home, project, env: Vec::new() };
        world.git("init -q -b main");
        world.write("README.md", "# Demo\n");
        world.commit("Start");
        world
    }

    /// With the plugin that does whatever its payload says.
    pub fn with_unruly() -> Self {
        let world = Self::new();
        world.run(&["plugin", "install", "--yes", fixture("unruly.wasm").to_str().unwrap()]).ok();
        world
    }

    /// A path beside the project, not in it.
    pub fn outside(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.project.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.project.join(path)).unwrap()
    }

    pub fn open_gate(&self) {
        fs::write(self.outside("gates/gate"), "").unwrap();
    }

    /// Appends to `config.toml`.
    pub fn config(&self, text: &str) {
        let file =
            fs::File::options().create(true).append(true).open(self.home.join("config.toml"));
        writeln!(file.unwrap(), "{text}").unwrap();
    }

    pub fn program(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.env_clear().current_dir(&self.project).stdin(Stdio::null());
        command.env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", self.outside("user"));
        command
            .env("ERRAND_HOME", &self.home)
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .env("GATES", self.outside("gates"));
        command.envs(self.env.iter().cloned());
        command
    }

    pub fn git(&self, words: &str) -> String {
        let identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"];
        let outcome =
            Outcome::of(self.program("git").args(identity).args(shlex::split(words).unwrap()));
        outcome.ok().stdout.trim_end().into()
    }

    pub fn commit(&self, message: &str) {
        self.git("add --all");
        self.git(&format!("commit -q -m {}", shlex::try_quote(message).unwrap()));
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.program(ERRAND);
        command.args(args);
        command
    }

    pub fn run(&self, args: &[&str]) -> Outcome {
        Outcome::of(&mut self.command(args))
    }

    /// Runs errand with arguments written as in a shell.
    pub fn errand(&self, words: &str) -> Outcome {
        self.run(&split(words).iter().map(String::as_str).collect::<Vec<_>>())
    }

    pub fn with_stdin(&self, words: &str, input: impl AsRef<[u8]>) -> Outcome {
        fs::write(self.outside("stdin"), input).unwrap();
        let stdin = fs::File::open(self.outside("stdin")).unwrap();
        Outcome::of(self.program(ERRAND).args(split(words)).stdin(stdin))
    }

    /// The `data` of a command that must succeed.
    pub fn json(&self, words: &str) -> Value {
        self.errand(&format!("--json {words}")).ok().data()
    }

    pub fn spawn(&self, words: &str) -> Running {
        Running::spawn(self.program(ERRAND).args(split(words)))
    }

    /// Makes a shell script the agent `bot`.
    pub fn bot(&self, script: &str) -> &Self {
        let gates = self.outside("gates");
        let flags = ["--force", "--readable", gates.to_str().unwrap(), "--env", "GATES"];
        self.run(&[&["agent", "add", "bot"], &flags[..], &["--", "sh", "-c", script]].concat())
            .ok();
        self
    }

    /// Runs `ask` on a shell script, to its end.
    pub fn ask(&self, script: &str) -> Outcome {
        self.bot(script).errand("run ask question --agent bot --json")
    }

    /// Starts `ask` on a shell script, and returns the task's id.
    pub fn detach(&self, script: &str) -> String {
        text(&self.bot(script).json("run ask question --agent bot --detach")["task"]["id"])
    }

    /// Starts a task without waiting for it, and returns its id.
    pub fn start(&self, words: &str) -> String {
        text(&self.json(&format!("{words} --detach"))["task"]["id"])
    }

    /// A path in the store's folder.
    pub fn stored(&self, path: &str) -> PathBuf {
        self.home.join("profiles/default").join(path)
    }

    /// Blocks until the task has an event of this type, and returns it.
    pub fn await_event(&self, task: &str, kind: &str) -> Value {
        self.spawn(&format!("task watch {task} --ndjson")).until_event(kind)
    }

    pub fn task(&self, task: &str) -> Value {
        self.json(&format!("task get {task}"))["task"].take()
    }

    pub fn event_types(&self, task: &str) -> Vec<String> {
        column(&self.json(&format!("events list --task {task} --limit 0"))["events"], "type")
    }

    pub fn database(&self) -> rusqlite::Connection {
        rusqlite::Connection::open(self.home.join("profiles/default/errand.db")).unwrap()
    }

    /// Supervisors and agents that belong to this world's store.
    pub fn processes(&self) -> Vec<i32> {
        let all = process::mentioning(self.home.join("profiles").to_str().unwrap());
        all.into_iter().filter(|&pid| !process::has_argument(pid, "wait")).collect()
    }

    /// Those of them that have this word among their arguments.
    pub fn processes_with(&self, word: &str) -> Vec<i32> {
        self.processes().into_iter().filter(|&pid| process::has_argument(pid, word)).collect()
    }

    pub fn waiters(&self) -> Vec<i32> {
        let all = process::mentioning(self.home.to_str().unwrap()).into_iter();
        all.filter(|&pid| {
            process::has_argument(pid, "internal") && process::has_argument(pid, "wait")
        })
        .collect()
    }

    /// Checks that a task was settled once, and that nothing of it still runs.
    pub fn assert_settled_once(&self, task: &str) {
        let events = self.event_types(task);
        assert_eq!(events.iter().filter(|kind| *kind == "run.settled").count(), 1, "{events:?}");
        assert_eq!(self.processes(), [0; 0]);
    }

    pub fn assert_nothing_launched(&self) {
        assert_eq!(self.json("task list")["tasks"], serde_json::json!([]));
        assert!(!self.home.join("profiles/default/runs").exists());
    }
}

impl Drop for World {
    fn drop(&mut self) {
        self.waiters()
            .into_iter()
            .chain(self.processes())
            .for_each(|pid| kill(pid, rustix::process::Signal::KILL));
    }
}

/// For what has no event to wait on, such as a file that another program writes.
#[track_caller]
pub fn until(what: &str, mut is_so: impl FnMut() -> bool) {
    let deadline = std::time::Instant::now() + PATIENCE;
    while !is_so() {
        assert!(std::time::Instant::now() < deadline, "timed out waiting until {what}");
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
}

/// A number that a long form of a test takes from the environment.
pub fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

pub fn split(words: &str) -> Vec<String> {
    shlex::split(words).expect("balanced quotes")
}

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

#[track_caller]
pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("not text: {value}")).into()
}

/// One text field of each object in a list.
#[track_caller]
pub fn column(list: &Value, field: &str) -> Vec<String> {
    list.as_array().expect("a list").iter().map(|item| text(&item[field])).collect()
}

/// Every file below `dir`, as sorted relative paths. An empty folder ends in `/`.
pub fn tree(dir: &Path) -> Vec<String> {
    let mut found = Vec::new();
    for entry in fs::read_dir(dir).unwrap().map(Result::unwrap) {
        let name = entry.file_name().to_string_lossy().into_owned();
        let below =
            if entry.file_type().unwrap().is_dir() { Some(tree(&entry.path())) } else { None };
        match below {
            None => found.push(name),
            Some(below) if below.is_empty() => found.push(name + "/"),
            Some(below) => found.extend(below.iter().map(|path| format!("{name}/{path}"))),
        }
    }
    found.sort();
    found
}

#[track_caller]
pub fn assert_has(text: &str, wanted: &str) {
    assert!(text.contains(wanted), "{wanted:?} is not in:\n{text:.6000}");
}

#[track_caller]
pub fn assert_lacks(text: &str, unwanted: &str) {
    assert!(!text.contains(unwanted), "{unwanted:?} is in:\n{text:.6000}");
}
