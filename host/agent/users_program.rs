//! Runs a program of the user's own for the sake of a login: outside the sandbox, and far from any project.

use std::fs::File;
use std::io::{self, Seek};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use jiff::Timestamp;
use rustix::io::Errno;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};

use super::program::joined_search_path;
use super::settings::Variables;
use crate::base::duration;
use crate::base::error::{Code, Result};
use crate::base::secrets::Secrets;
use crate::base::text::{self, one_line, printable};
use crate::gateway::{Fetched, Token};

const MAX_OUTPUT_BYTES: u64 = 1 << 20;
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct UsersProgram {
    pub argv: Vec<String>,
    /// What an error calls it. The arguments of a key helper may be secret.
    pub name: String,
    pub folder: PathBuf,
    pub variables: Variables,
    /// What it is sent. It has then finished once it prints the second.
    pub dialogue: Option<(String, &'static str)>,
    pub limit: Duration,
}

impl UsersProgram {
    pub fn new(argv: &[impl AsRef<str>], variables: &Variables) -> Self {
        let argv: Vec<String> = argv.iter().map(|word| word.as_ref().into()).collect();
        Self {
            name: format!("`{}`", argv.join(" ")),
            argv,
            folder: "/".into(),
            variables: variables.clone(),
            dialogue: None,
            limit: PATIENCE,
        }
    }

    /// For a program that prints a key, which is good for `lifetime`.
    pub fn into_token(self, lifetime: Duration) -> Token {
        Token::fetched(move |_| {
            let helper = self.clone();
            async move {
                let value = helper.output(&[]).await?.trim().to_owned();
                if value.is_empty() {
                    return Err(Code::AuthRequired.error(format!("{} printed no key", helper.name)));
                }
                Ok(Fetched {
                    value,
                    good_until: Timestamp::now().checked_add(lifetime).unwrap_or(Timestamp::MAX),
                })
            }
        })
    }

    /// An error has the program's last words, without `secrets`.
    pub async fn output(&self, secrets: &[String]) -> Result<String> {
        // A file, not a pipe: a program that outlives the wait must not be stopped by writing to it.
        let mut stderr = None;
        let attempt = async { self.run(stderr.insert(tempfile::tempfile()?)).await };
        let outcome = match tokio::time::timeout(self.limit, attempt).await {
            Ok(Ok(Ok(output))) => return Ok(output),
            Ok(Ok(Err(status))) => format!("failed ({status})"),
            Ok(Err(error)) => format!("could not be run ({error})"),
            Err(_) => format!("did not finish in {}", duration::show(self.limit)),
        };
        let said = stderr.and_then(|stderr| last_line(stderr, secrets));
        let said = said.map(|line| format!(", saying \"{line}\"")).unwrap_or_default();
        Err(Code::AuthRequired.error(format!("{} {outcome}{said}", self.name)))
    }

    /// It is not killed, since it may hold a new token that it has not yet saved.
    async fn run(&self, stderr: &File) -> io::Result<Result<String, std::process::ExitStatus>> {
        let mut child = tokio::process::Command::new(&self.argv[0])
            .args(&self.argv[1..])
            .current_dir(&self.folder)
            .envs(&self.variables.0)
            .env("PATH", joined_search_path())
            .stdin(if self.dialogue.is_some() { Stdio::piped() } else { Stdio::null() })
            .stdout(Stdio::piped())
            .stderr(stderr.try_clone()?)
            .spawn()?;
        let mut input = child.stdin.take();
        if let Some((input, (words, _))) = input.as_mut().zip(self.dialogue.as_ref()) {
            // If the program has already exited, its status says more than a broken pipe does.
            let _ = input.write_all(words.as_bytes()).await;
        }
        let mut reader =
            BufReader::new(child.stdout.take().expect("piped above").take(MAX_OUTPUT_BYTES));
        let mut output = String::new();
        while reader.read_line(&mut output).await? > 0 {
            if self.dialogue.as_ref().is_some_and(|(_, until)| output.contains(until)) {
                return Ok(Ok(output));
            }
        }
        drop(input);
        let status = match child.wait().await {
            // The supervisor, which collects the agent's orphans, has got to it first.
            Err(error) if Errno::from_io_error(&error) == Some(Errno::CHILD) => {
                return Ok(Ok(output));
            }
            status => status?,
        };
        Ok(if status.success() { Ok(output) } else { Err(status) })
    }
}

/// Without anything that a terminal acts on.
fn last_line(mut stderr: File, known: &[String]) -> Option<String> {
    let mut secrets = Secrets::from_environment();
    for secret in known {
        secrets.add(secret);
    }
    stderr.rewind().ok()?;
    let bytes = text::read_limited(stderr, MAX_OUTPUT_BYTES, Path::new("standard error")).ok()?;
    let said =
        String::from_utf8_lossy(&anstream::adapter::strip_bytes(&bytes).into_vec()).into_owned();
    let line = said.lines().rfind(|line| !line.trim().is_empty())?;
    Some(printable(&one_line(&secrets.hide(line), 300)).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn each_way_to_fail_is_named() {
        for (command, limit, cause) in [
            (&["/no/such/program"][..], PATIENCE, "could not be run (No such file"),
            (&["sh", "-c", "echo half; exit 3"], PATIENCE, "failed (exit status: 3)"),
            (&["true"], PATIENCE, "printed no key"),
            (&["sleep", "1"], Duration::from_millis(50), "did not finish in 50ms"),
        ] {
            let helper =
                UsersProgram { limit, ..UsersProgram::new(command, &Variables::of_the_user()) };
            let error = helper.into_token(PATIENCE).get().await.unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
