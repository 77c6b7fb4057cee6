//! A diff, kept in a file and indexed by changed file.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};

use serde::Serialize;

use super::Git;
use crate::base::error::{Code, IoContext, Result};

/// Longer than any header: two quoted paths of 4,096 bytes.
const MAX_HEADER_BYTES: u64 = 64 * 1024;

pub struct Diff {
    pub patches: File,
    pub files: Vec<ChangedFile>,
}

#[derive(Default, Serialize)]
pub struct ChangedFile {
    pub path: String,
    pub old_path: Option<String>,
    pub status: &'static str,
    pub added: u64,
    pub removed: u64,
    pub binary: bool,
    #[serde(skip)]
    pub patch_start: u64,
    pub patch_size: u64,
}

impl Git {
    /// From a commit to another, or to the working tree.
    /// Plumbing, so that the user's index is not written and their diff settings do not apply.
    pub async fn diff(&self, from: &str, to: Option<&str>) -> Result<Diff> {
        let mut command =
            self.command(if to.is_some() { &["diff-tree", "-r"] } else { &["diff-index"] });
        command.args([
            "-z",
            "--raw",
            "--patch",
            "--find-renames",
            "--unified=5",
            "--submodule=short",
        ]);
        command.args(["--no-ext-diff", "--no-textconv", from]).args(to).arg("--");
        let mut patches = tempfile::tempfile().cannot("make a temporary file")?;
        command.stdout(patches.try_clone().cannot("make a temporary file")?);
        super::run(&mut command).await?.ok_or_else(|| Code::Io.error("git made no diff"))?;
        let files = patches
            .rewind()
            .and_then(|()| index(BufReader::new(&patches)))
            .cannot("read git's diff")?;
        Ok(Diff { patches, files })
    }

    /// Adds to `file` the patch that `git apply` takes, with `prefix` before each path.
    pub async fn write_patch(&self, from: &str, to: &str, prefix: &str, file: File) -> Result<()> {
        let mut command = self.without_index().command(&["diff-tree", "--binary", from, to]);
        super::run(command.args(patch_options(prefix)).stdout(file)).await.map(drop)
    }

    /// Adds to `file` all that the commits after `base` say and change, binary files too.
    pub async fn write_history(&self, base: &str, result: &str, file: File) -> Result<()> {
        let mut command = self.without_index().command(&[
            "log",
            "--format=raw",
            "--no-color",
            "--no-show-signature",
        ]);
        command
            .args(["--text", "--unified=0", "--root", "--diff-merges=first-parent"])
            .args(patch_options(""));
        super::run(command.args([result, "--not", base, "--"]).stdout(file)).await.map(drop)
    }

    /// Each commit of `tip` that neither `known` nor any branch has, with its patch.
    pub async fn show_commits(&self, tip: &str, known: &str, prefix: &str) -> Result<Vec<u8>> {
        let format = ["--no-color", "--no-show-signature", "--no-notes", "--format=%n%h %s"];
        let mut command = self.command(&["log", "--root", "--diff-merges=first-parent"]);
        command.args(format).args(patch_options(prefix));
        command.args([tip, "--not", known, "--branches", "--"]);
        Ok(super::output_of(&mut command).await?.unwrap_or_default())
    }
}

fn patch_options(prefix: &str) -> Vec<String> {
    let fixed =
        ["--patch", "--find-renames", "--no-ext-diff", "--no-textconv", "--ignore-submodules=none"];
    let prefixes = [format!("--src-prefix=a/{prefix}"), format!("--dst-prefix=b/{prefix}")];
    fixed.map(String::from).into_iter().chain(prefixes).collect()
}

fn index(mut diff: BufReader<&File>) -> io::Result<Vec<ChangedFile>> {
    let (mut files, by_header) = read_records(&mut diff)?;
    let mut position = diff.stream_position()?;
    let mut current = None;
    let mut in_hunks = false;
    let mut line = Vec::new();
    loop {
        line.clear();
        let mut length = diff.by_ref().take(MAX_HEADER_BYTES).read_until(b'\n', &mut line)?;
        if length == 0 {
            break;
        } else if !line.ends_with(b"\n") {
            length += diff.skip_until(b'\n')?;
        }
        // Lines of content start with a space, `+` or `-`, so none can pass for a header.
        if line.starts_with(b"diff --git ") {
            let unlisted = || io::Error::other("it has a patch for a file that it does not list");
            current = Some(*by_header.get(&line).ok_or_else(unlisted)?);
            in_hunks = false;
        }
        if let Some(file) = current.map(|index| &mut files[index]) {
            if file.patch_size == 0 {
                file.patch_start = position;
            }
            file.patch_size += length as u64;
            match line[0] {
                b'@' => in_hunks = true,
                b'+' if in_hunks => file.added += 1,
                b'-' if in_hunks => file.removed += 1,
                _ => file.binary |= line.starts_with(b"Binary files "),
            }
        }
        position += length as u64;
    }
    // A file that was only touched has a record but no patch.
    files.retain(|file| file.patch_size > 0);
    Ok(files)
}

type ByHeader = HashMap<Vec<u8>, usize>;

/// Reads the `--raw` records, and works out the line that will start each one's patch.
fn read_records(diff: &mut impl BufRead) -> io::Result<(Vec<ChangedFile>, ByHeader)> {
    let mut field = || {
        let mut bytes = Vec::new();
        diff.read_until(0, &mut bytes)?;
        bytes.pop();
        io::Result::Ok(bytes)
    };
    let mut files = Vec::new();
    let mut by_header = HashMap::new();
    loop {
        let record = field()?;
        let status = match record.rsplit(|&byte| byte == b' ').next().and_then(<[u8]>::first) {
            None => return Ok((files, by_header)),
            Some(b'A') => "added",
            Some(b'D') => "deleted",
            Some(b'R') => "renamed",
            Some(_) => "modified",
        };
        let old = field()?;
        let new = if status == "renamed" { field()? } else { old.clone() };
        let header = [&b"diff --git "[..], &quoted(b"a/", &old), b" ", &quoted(b"b/", &new), b"\n"];
        by_header.insert(header.concat(), files.len());
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let old_path = (old != new).then(|| text(&old));
        files.push(ChangedFile { path: text(&new), old_path, status, ..ChangedFile::default() });
    }
}

/// A path as git writes it in a header, with `core.quotePath` off.
fn quoted(prefix: &[u8], path: &[u8]) -> Vec<u8> {
    let mut text = prefix.to_vec();
    for &byte in path {
        match byte {
            b'"' | b'\\' => text.extend([b'\\', byte]),
            7..=13 => text.extend([b'\\', b"abtnvfr"[usize::from(byte - 7)]]),
            0..32 | 127 => text.extend(format!("\\{byte:03o}").bytes()),
            _ => text.push(byte),
        }
    }
    if text.len() > prefix.len() + path.len() { [b"\"", &text[..], b"\""].concat() } else { text }
}
