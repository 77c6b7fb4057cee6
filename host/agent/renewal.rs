//! Has an agent's own program renew the user's login before it expires.

use std::fs::File;
use std::io::{self, Seek};
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use super::program::joined_search_path;
use super::settings::{self, Found};
use crate::base::duration;
use crate::base::secrets::Secrets;
use crate::base::text::{self, one_line, printable};
use crate::model::{HomeFile, Renewal};

/// When the CLIs themselves take a login for due. Later, the agent would try to renew its copy.
const MARGIN_MS: i64 = 300_000;
const MAX_STDERR_BYTES: u64 = 1 << 20;

pub fn is_due(login: &Value, renewal: &Renewal) -> bool {
    let expiry = login.pointer(&renewal.expiry).and_then(expiry_ms);
    expiry.is_some_and(|expiry| expiry < jiff::Timestamp::now().as_millisecond() + MARGIN_MS)
}

/// From milliseconds since 1970, or from a JWT.
fn expiry_ms(expiry: &Value) -> Option<i64> {
    let Some(token) = expiry.as_str() else { return expiry.as_i64() };
    let claims = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?;
    let claims: Value = serde_json::from_slice(&claims).ok()?;
    claims["exp"].as_i64()?.checked_mul(1000)
}

/// Renews the login in `source`. If it is still due afterwards, the error is a warning for the
/// user.
pub async fn renew(
    file: &HomeFile,
    renewal: &Renewal,
    source: &Path,
    limit: Duration,
) -> Result<(), String> {
    // A file, not a pipe: a program that outlives the wait must not be stopped by writing to it.
    let mut stderr = None;
    let attempt = async {
        let _turn = take_turn(source).await?;
        if !is_due(&current_login(file), renewal) {
            return Ok(None);
        }
        run(renewal, stderr.insert(tempfile::tempfile()?)).await
    };
    let before = current_login(file);
    let outcome = match tokio::time::timeout(limit, attempt).await {
        Err(_) => format!("did not finish in {}", duration::show(limit)),
        Ok(Err(error)) => format!("could not be run ({error})"),
        Ok(Ok(Some(status))) if !status.success() => format!("failed ({status})"),
        Ok(Ok(_)) => "left it due to expire".into(),
    };
    let after = current_login(file);
    if !is_due(&after, renewal) {
        tracing::debug!(file = %source.display(), "the login is no longer due");
        return Ok(());
    }
    let command = renewal.command.join(" ");
    let mut warning =
        format!("the login in {} was not renewed: `{command}` {outcome}", source.display());
    if let Some(line) = stderr.and_then(|stderr| last_line(stderr, [&before, &after])) {
        warning += &format!(", saying \"{line}\"");
    }
    Err(format!("{warning}; run `{}` and log in again", renewal.command[0]))
}

/// Null while the file is being rewritten.
fn current_login(file: &HomeFile) -> Value {
    settings::read(file).map(|(_, login)| login).unwrap_or_default()
}

/// A refresh token works once, so one run at a time may renew.
async fn take_turn(source: &Path) -> io::Result<File> {
    let folder = File::open(source.parent().unwrap_or(source))?;
    tokio::task::spawn_blocking(move || folder.lock().map(|()| folder)).await?
}

/// Runs the program as the user, far from any project. It has no status if it said that it had
/// finished. It is never killed, since it may hold a new token that it has not yet saved.
async fn run(renewal: &Renewal, stderr: &File) -> io::Result<Option<ExitStatus>> {
    let mut child = tokio::process::Command::new(&renewal.command[0])
        .args(&renewal.command[1..])
        .current_dir("/")
        .env("PATH", joined_search_path())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(stderr.try_clone()?)
        .spawn()?;
    let mut input = child.stdin.take().expect("piped above");
    let output = child.stdout.take().expect("piped above");
    // If the program has already exited, its status says more than a broken pipe does.
    if let Err(error) = input.write_all(renewal.input.as_bytes()).await
        && error.kind() != io::ErrorKind::BrokenPipe
    {
        return Err(error);
    }
    let mut lines = BufReader::new(output).lines();
    while let Some(line) = lines.next_line().await? {
        if renewal.until.as_ref().is_some_and(|until| line.contains(until)) {
            return Ok(None);
        }
    }
    drop(input);
    child.wait().await.map(Some)
}

/// The program's last words, without the tokens of `logins` or anything that a terminal acts on.
fn last_line(mut stderr: File, logins: [&Value; 2]) -> Option<String> {
    let mut found = Found::default();
    for login in logins {
        found.add(login, true);
    }
    let mut secrets = Secrets::from_environment();
    for secret in &found.secrets {
        secrets.add(secret);
    }
    stderr.rewind().ok()?;
    let bytes = text::read_limited(stderr, MAX_STDERR_BYTES, Path::new("standard error")).ok()?;
    let said =
        String::from_utf8_lossy(&anstream::adapter::strip_bytes(&bytes).into_vec()).into_owned();
    let line = said.lines().rfind(|line| !line.trim().is_empty())?;
    Some(printable(&one_line(&secrets.hide(line), 300)).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `command` gets the path of a login that is due as its last argument.
    async fn renew_with(command: &[&str], limit: Duration) -> Result<(), String> {
        let folder = tempfile::tempdir().unwrap();
        let source = folder.path().join("login.json");
        std::fs::write(&source, r#"{"expires": 1}"#).unwrap();
        let path = source.to_str().unwrap();
        let file = HomeFile { from: vec![path.into()], ..HomeFile::default() };
        let command = command.iter().chain([&path]).map(ToString::to_string).collect();
        let renewal = Renewal { expiry: "/expires".into(), command, ..Renewal::default() };
        renew(&file, &renewal, &source, limit).await
    }

    #[tokio::test]
    async fn each_way_to_fail_is_named() {
        let long = Duration::from_secs(30);
        for (command, limit, cause) in [
            (&["/no/such/program"][..], long, "could not be run (No such file"),
            (&["sh", "-c", "exit 3"], long, "failed (exit status: 3)"),
            (&["true"], long, "left it due to expire"),
            (&["sh", "-c", "read line"], Duration::from_millis(50), "did not finish in 50ms"),
        ] {
            let warning = renew_with(command, limit).await.unwrap_err();
            assert!(warning.contains(cause), "{warning}");
        }
    }

    #[tokio::test]
    async fn a_renewed_login_needs_no_warning_whatever_the_status() {
        let script = r#"echo '{"expires": 99999999999999}' > "$0"; exit 1"#;
        assert_eq!(renew_with(&["sh", "-c", script], Duration::from_secs(30)).await, Ok(()));
    }
}
