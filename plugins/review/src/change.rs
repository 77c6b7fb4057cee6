//! What the host says about a change.

use serde::Deserialize;

#[derive(Deserialize)]
pub struct Change {
    pub base_commit: String,
    pub head_commit: String,
    pub is_working_tree: bool,
    pub branch: Option<String>,
    pub files: Vec<File>,
    pub untracked: Vec<String>,
}

#[derive(Default, Deserialize)]
pub struct File {
    pub path: String,
    pub old_path: Option<String>,
    pub status: String,
    pub added: u64,
    pub removed: u64,
    pub binary: bool,
    pub withheld: bool,
    pub patch_size: u64,
}

#[derive(Deserialize)]
pub struct Commit {
    pub commit: String,
    pub subject: String,
    pub body: String,
}

/// How much of a file's diff the brief holds.
#[derive(Debug, PartialEq)]
pub enum Shown {
    All,
    Lines(usize),
    Nothing,
}

const GENERATED_ENDINGS: &[&str] = &[
    ".lock",
    "-lock.json",
    "-lock.yaml",
    "go.sum",
    ".min.js",
    ".min.css",
    ".map",
    ".snap",
    ".svg",
    ".pb.go",
    "_pb2.py",
];
const GENERATED_FOLDERS: &[&str] = &["vendor", "node_modules", "third_party", "dist"];

impl File {
    /// Whether its name suggests that a tool wrote it.
    pub fn looks_generated(&self) -> bool {
        GENERATED_ENDINGS.iter().any(|ending| self.path.ends_with(ending))
            || self.path.split('/').any(|name| GENERATED_FOLDERS.contains(&name))
    }
}
