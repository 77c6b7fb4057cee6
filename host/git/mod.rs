//! What errand asks of the `git` program.

mod config;
mod diff;
mod files;
mod filters;
mod history;
pub mod index;
mod layout;
mod objects;
mod refs;
mod remote;
mod status;

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use bstr::{BString, ByteSlice};
pub use config::{Config, Identity};
pub use diff::{ChangedFile, Diff};
pub use filters::Filters;
pub use history::NewCommit;
pub use layout::{Layout, holds_credentials, operation_in_progress};
pub use objects::{Edit, Mode, Object};
pub use refs::Tip;
pub use remote::Fetched;
use serde::Serialize;
pub use status::Status;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use crate::base::error::{Code, IoContext, Result};
use crate::base::text::one_line;

/// Set when errand is started by a git hook, and they would point git at the wrong place.
const INHERITED_VARIABLES: &[&str] = &[
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_PREFIX",
    "GIT_DIFF_OPTS",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
];

/// The top of the checkout that holds `dir`, or `dir` itself if there is none.
pub fn project_root(dir: &Path) -> Result<PathBuf> {
    let dir = dir.join(".").canonicalize().cannot_at("open the folder", dir);
    let dir = dir.map_err(|error| error.with_code(Code::InvalidInput))?;
    Ok(dir.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(&dir).into())
}

#[derive(Serialize)]
pub struct Commit {
    commit: String,
    author: String,
    date: String,
    subject: String,
    body: String,
}

/// What keeps the user's config away from a repository of errand's own.
pub const NO_USER_CONFIG: [(&str, &str); 4] = [
    ("GIT_CONFIG_GLOBAL", "/dev/null"),
    ("GIT_CONFIG_NOSYSTEM", "1"),
    ("GIT_CONFIG_COUNT", "0"),
    ("GIT_CONFIG_PARAMETERS", ""),
];

/// Runs git in one repository.
#[derive(Clone)]
pub struct Git {
    root: PathBuf,
    env: Vec<(&'static str, OsString)>,
}

impl Git {
    pub fn at(root: &Path) -> Result<Self> {
        if !root.join(".git").exists() {
            return Err(Code::NotApplicable
                .error(format!("{} is not in a git repository", root.display()))
                .hint("run this in a checkout, or name one with -C DIR"));
        }
        Ok(Self::inside(root))
    }

    fn inside(root: &Path) -> Self {
        Self { root: root.into(), env: Vec::new() }
    }

    /// A repository of errand's own, which looks at the files in `work_tree`.
    pub fn private(git_dir: &Path, work_tree: &Path) -> Self {
        let mut git = Self::inside(work_tree);
        git.env.extend(NO_USER_CONFIG.map(|(name, value)| (name, value.into())));
        git.with("GIT_DIR", git_dir).with("GIT_WORK_TREE", work_tree)
    }

    /// The same repository, with one more variable for git.
    #[must_use]
    pub fn with(&self, name: &'static str, value: impl AsRef<OsStr>) -> Self {
        let mut git = self.clone();
        git.env.push((name, value.as_ref().into()));
        git
    }

    /// `diff-tree` reads the index, however large, though it compares only trees.
    fn without_index(&self) -> Self {
        self.with("GIT_INDEX_FILE", "")
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Makes `root` a repository whose branch `main` has what is there.
    pub async fn init_with_commit(root: &Path) -> Result<Self> {
        let git = Self::inside(root);
        git.ask(&["init", "--quiet", "--template=", "--initial-branch=main"]).await?;
        git.stage_all().await?;
        let settings = ["-c", "user.name=errand", "-c", "user.email=errand@localhost"];
        git.ask(
            &[
                &settings[..],
                &["commit", "--quiet", "--allow-empty", "--no-gpg-sign", "--message=Start"],
            ]
            .concat(),
        )
        .await?;
        Ok(git)
    }

    pub async fn stage_all(&self) -> Result<()> {
        self.ask(&["add", "--all", "--force"]).await.map(drop)
    }

    /// A hook could run project code that an agent has just changed, so none runs.
    fn command(&self, args: &[&str]) -> Command {
        self.command_with_hooks(&[&["-c", "core.hooksPath=/dev/null"], args].concat())
    }

    fn command_with_hooks(&self, args: &[&str]) -> Command {
        let mut command = Command::new("git");
        command.args(["-c", "core.quotePath=false"]).args(args).current_dir(&self.root);
        for name in INHERITED_VARIABLES {
            command.env_remove(name);
        }
        command.envs(self.env.iter().cloned());
        command.env("GIT_OPTIONAL_LOCKS", "0").env("GIT_TERMINAL_PROMPT", "0");
        command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true);
        command
    }

    /// Git's output, or `None` if it quietly answered no.
    async fn ask(&self, args: &[&str]) -> Result<Option<String>> {
        run(&mut self.command(args)).await
    }

    async fn must(&self, args: &[&str]) -> Result<String> {
        self.ask(args)
            .await?
            .ok_or_else(|| Code::Io.error(format!("git {} failed", args.join(" "))))
    }

    /// Git's exact output for `input`. It is empty if git quietly answered no.
    async fn feed(&self, args: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        Ok(exchange(&mut self.command(args), Some(input)).await?.unwrap_or_default())
    }

    /// The NUL-terminated fields of git's output.
    async fn fields(&self, args: &[&str], input: &[u8]) -> Result<Vec<BString>> {
        Ok(split_fields(&self.feed(args, input).await?))
    }

    pub async fn version() -> Option<String> {
        let version = Self::inside("/".as_ref()).must(&["--version"]).await.ok()?;
        Some(version.trim_start_matches("git version ").into())
    }

    /// The commit that a branch, tag or other revision names.
    pub async fn resolve(&self, revision: &str) -> Result<String> {
        let commit = format!("{revision}^{{commit}}");
        let found =
            self.ask(&["rev-parse", "--verify", "--quiet", "--end-of-options", &commit]).await?;
        // `^main` also verifies, and comes back with its caret.
        let found = found.filter(|id| id.bytes().all(|byte| byte.is_ascii_hexdigit()));
        found.ok_or_else(|| match revision {
            "HEAD" => no_commit_yet(),
            _ => Code::InvalidInput
                .error(format!("this repository has no branch, tag or commit {revision:?}"))
                .hint("`git branch --all` lists its branches"),
        })
    }

    /// The commit where `head` left `base`.
    pub async fn fork_point(&self, base: &str, head: &str) -> Result<String> {
        self.ask(&["merge-base", base, head]).await?.ok_or_else(|| {
            Code::NotApplicable
                .error("the base and HEAD share no history")
                .hint("in a shallow clone, run `git fetch --unshallow`")
        })
    }

    /// HEAD's commit, and its branch if it is on one.
    pub async fn head(&self) -> Result<(String, Option<String>)> {
        let Ok(shown) =
            self.must(&["rev-parse", "HEAD", "--symbolic-full-name", "HEAD", "--"]).await
        else {
            // This says why.
            return Ok((self.resolve("HEAD").await?, None));
        };
        let mut lines = shown.lines();
        let commit = lines.next().unwrap_or_default();
        Ok((
            commit.into(),
            lines.next().and_then(|name| Some(name.strip_prefix("refs/heads/")?.into())),
        ))
    }

    pub async fn branch(&self) -> Result<Option<String>> {
        self.ask(&["symbolic-ref", "--quiet", "--short", "HEAD"]).await
    }

    /// Fetches a pull request, and the remote's default branch. Returns their commits.
    pub async fn fetch_pull_request(&self, number: u64) -> Result<(String, String)> {
        // In a fork, pull requests are made to `upstream`.
        let remote = &self.remote(&["upstream", "origin"]).await?;
        let names = [
            format!("refs/pull/{number}/head"),
            format!("refs/merge-requests/{number}/head"),
            "HEAD".into(),
        ];
        let listed = self
            .ask(&["ls-remote", "--", remote, &names[0], &names[1], &names[2]])
            .await?
            .unwrap_or_default();
        let offered =
            |name: &&String| listed.lines().any(|line| line.split('\t').nth(1) == Some(name));
        let missing = || Code::NotFound.error(format!("{remote} has no pull request {number}"));
        let pull = names[..2].iter().find(offered).ok_or_else(missing)?;

        // Refs of this call's own, since parallel fetches would race on FETCH_HEAD or a shared one.
        let own = format!("refs/errand/fetch/{}", crate::model::new_id());
        let (head, base) = (format!("{own}/head"), format!("{own}/base"));
        let options = [
            "fetch",
            "--quiet",
            "--no-tags",
            "--no-write-fetch-head",
            "--no-auto-gc",
            "--no-recurse-submodules",
            "--refmap=",
        ];
        self.ask(
            &[&options[..], &["--", remote, &format!("{pull}:{head}"), &format!("HEAD:{base}")]]
                .concat(),
        )
        .await?;
        let commits = tokio::try_join!(self.resolve(&head), self.resolve(&base));
        self.update_refs(&[(head, None), (base, None)]).await?;
        commits
    }

    pub async fn untracked(&self) -> Result<Vec<String>> {
        let listed = self.ask(&["ls-files", "-z", "--others", "--exclude-standard"]).await?;
        Ok(listed.unwrap_or_default().split_terminator('\0').map(String::from).collect())
    }

    /// The newest commits of `head` that `base` lacks.
    pub async fn commits(&self, base: Option<&str>, head: &str, max: u32) -> Result<Vec<Commit>> {
        let range = base.map_or(head.into(), |base| format!("{base}..{head}"));
        let (format, max) = ("--format=%H%x00%an%x00%aI%x00%s%x00%b", format!("--max-count={max}"));
        let args =
            ["log", "-z", "--no-show-signature", "--encoding=UTF-8", format, &max, &range, "--"];
        let log = self.ask(&args).await?.unwrap_or_default();
        let fields: Vec<_> = log.split('\0').collect();
        let commits = fields.as_chunks().0.iter().map(|fields: &[&str; 5]| {
            let [commit, author, date, subject, body] = fields.map(String::from);
            Commit { commit, author, date, subject, body }
        });
        Ok(commits.collect())
    }
}

fn no_commit_yet() -> crate::base::error::Error {
    Code::NotApplicable.error("the repository has no commit yet").hint("make a first commit")
}

async fn run(command: &mut Command) -> Result<Option<String>> {
    Ok(output_of(command)
        .await?
        .map(|output| String::from_utf8_lossy(&output).trim_end_matches('\n').into()))
}

pub fn split_fields(output: &[u8]) -> Vec<BString> {
    let mut fields: Vec<BString> = output.split_str("\0").map(Into::into).collect();
    fields.pop();
    fields
}

fn join_fields(fields: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Vec<u8> {
    let mut input = Vec::new();
    for field in fields {
        input.extend(field.as_ref());
        input.push(0);
    }
    input
}

/// Text in double quotes, as git reads a path or a config value that may hold anything.
pub fn quote(text: &[u8]) -> Vec<u8> {
    let escaped = text.replace("\\", "\\\\").replace("\"", "\\\"").replace("\n", "\\n");
    [b"\"", &escaped[..], b"\""].concat()
}

async fn output_of(command: &mut Command) -> Result<Option<Vec<u8>>> {
    exchange(command, None).await
}

async fn exchange(command: &mut Command, input: Option<&[u8]>) -> Result<Option<Vec<u8>>> {
    if input.is_some() {
        command.stdin(Stdio::piped());
    }
    let mut child = command.spawn().cannot("run git").map_err(|error| error.hint("install git"))?;
    let stdin = child.stdin.take();
    let write = async {
        if let Some((mut stdin, input)) = stdin.zip(input) {
            // If git stops reading, its exit says why.
            let _ = stdin.write_all(input).await;
        }
    };
    let ((), output) = tokio::join!(write, child.wait_with_output());
    let output = output.cannot("run git")?;
    let complaint = one_line(&String::from_utf8_lossy(&output.stderr), 500);
    match output.status.code() {
        Some(0) => Ok(Some(output.stdout)),
        Some(1) if complaint.is_empty() => Ok(None),
        _ => Err(Code::InvalidInput.error(format!("git failed ({}): {complaint}", output.status))),
    }
}
