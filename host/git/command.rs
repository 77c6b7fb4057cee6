//! Starts the `git` program, feeds it, and reads its answer.

use std::process::{Output, Stdio};
use std::time::Instant;

use bstr::BString;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use super::{Git, split_fields, without_credentials};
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

impl Git {
    /// A hook could run project code that an agent has just changed, so none runs.
    pub(super) fn command(&self, args: &[&str]) -> Command {
        self.command_with_hooks(&[&["-c", "core.hooksPath=/dev/null"], args].concat())
    }

    pub(super) fn command_with_hooks(&self, args: &[&str]) -> Command {
        let mut command = Command::new("git");
        command.args(["-c", "core.quotePath=false"]);
        for setting in &self.settings {
            command.arg("-c").arg(setting);
        }
        command.args(args).current_dir(&self.root);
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
    pub(super) async fn ask(&self, args: &[&str]) -> Result<Option<String>> {
        run(&mut self.command(args)).await
    }

    pub(super) async fn must(&self, args: &[&str]) -> Result<String> {
        self.ask(args)
            .await?
            .ok_or_else(|| Code::Io.error(format!("git {} failed", args.join(" "))))
    }

    /// Git's exact output for `input`. It is empty if git quietly answered no.
    pub(super) async fn feed(&self, args: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        Ok(exchange(&mut self.command(args), Some(input)).await?.unwrap_or_default())
    }

    /// The NUL-terminated fields of git's output.
    pub(super) async fn fields(&self, args: &[&str], input: &[u8]) -> Result<Vec<BString>> {
        Ok(split_fields(&self.feed(args, input).await?))
    }
}

/// Git's output as text, or `None` if it quietly answered no.
pub async fn run(command: &mut Command) -> Result<Option<String>> {
    let output = output_of(command).await?;
    Ok(output.map(|output| String::from_utf8_lossy(&output).trim_end_matches('\n').into()))
}

/// The same, as exact bytes.
pub async fn output_of(command: &mut Command) -> Result<Option<Vec<u8>>> {
    exchange(command, None).await
}

/// The same, for a git that reads `input`.
pub async fn exchange(command: &mut Command, input: Option<&[u8]>) -> Result<Option<Vec<u8>>> {
    let output = execute(command, input).await?;
    let complaint = one_line(&String::from_utf8_lossy(&output.stderr), 500);
    match output.status.code() {
        Some(0) => Ok(Some(output.stdout)),
        Some(1) if complaint.is_empty() => Ok(None),
        _ => Err(Code::InvalidInput.error(format!("git failed ({}): {complaint}", output.status))),
    }
}

/// Runs git to its end, however it exits, and logs the call.
pub async fn execute(command: &mut Command, input: Option<&[u8]>) -> Result<Output> {
    if input.is_some() {
        command.stdin(Stdio::piped());
    }
    let started = Instant::now();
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
    tracing::debug!(
        "git {}: {} after {:.1?}",
        loggable_arguments(command),
        output.status,
        started.elapsed()
    );
    Ok(output)
}

fn loggable_arguments(command: &Command) -> String {
    let mut words = Vec::new();
    for argument in command.as_std().get_args() {
        let word = argument.to_string_lossy();
        words.push(if word.contains("://") { without_credentials(&word) } else { word.into() });
    }
    words.join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_logged_call_has_no_credentials() {
        let mut command = Command::new("git");
        command.args(["fetch", "https://me:hunter2@git.example/a?token=x", "main@{1}"]);
        assert_eq!(loggable_arguments(&command), "fetch https://git.example/a main@{1}");
    }
}
