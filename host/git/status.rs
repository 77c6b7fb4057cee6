//! How the user's index and working tree differ from HEAD.

use bstr::{BString, ByteSlice};

use super::{Edit, Git, Object};
use crate::base::error::Result;

#[derive(Default)]
pub struct Status {
    head: Option<String>,
    pub branch: Option<String>,
    /// From HEAD to the index, for each tracked path that differs there or on disk.
    pub changed: Vec<Edit>,
    /// A repository of its own ends in `/`.
    pub untracked: Vec<BString>,
}

impl Status {
    pub fn head(&self) -> Result<&str> {
        self.head.as_deref().ok_or_else(super::no_commit_yet)
    }
}

impl Git {
    pub async fn status(&self) -> Result<Status> {
        let args = [
            "status",
            "--porcelain=v2",
            "-z",
            "--branch",
            "--no-ahead-behind",
            "--no-renames",
            "--untracked-files=all",
            "--ignore-submodules=none",
        ];
        let mut status = Status::default();
        for line in self.fields(&args, b"").await? {
            let count = match line.first() {
                Some(b'#') => 3,
                Some(b'1') => 9,
                Some(b'u') => 11,
                _ => 2,
            };
            let text = |word: &[u8]| Some(word.to_str_lossy().into_owned());
            match line.splitn_str(count, " ").collect::<Vec<_>>()[..] {
                [b"#", b"branch.oid", id] if id != b"(initial)" => status.head = text(id),
                [b"#", b"branch.head", name] if name != b"(detached)" => status.branch = text(name),
                [b"1", _, _, head_mode, index_mode, _, head, index, path] => {
                    let old = Object::parse(head_mode, head);
                    let new = Object::parse(index_mode, index);
                    status.changed.push(Edit { path: path.into(), old, new });
                }
                // In a conflict, "our" side is what HEAD has.
                [b"u", _, _, _, our_mode, _, _, _, ours, _, path] => {
                    let old = Object::parse(our_mode, ours);
                    status.changed.push(Edit { path: path.into(), old, new: old });
                }
                [b"?", path] => status.untracked.push(path.into()),
                _ => {}
            }
        }
        Ok(status)
    }
}
