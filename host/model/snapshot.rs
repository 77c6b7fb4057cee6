//! What a task starts from.

use bstr::BString;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Start {
    /// The user's files as they are. There is no snapshot until the task is stored, and none for
    /// research in a folder without git.
    WorkingTree(Option<Snapshot>),
    /// The user's HEAD, without what they have not committed.
    Head(Snapshot),
    /// A commit that was named, or where earlier tasks stood.
    Commit(Snapshot),
}

impl Default for Start {
    fn default() -> Self {
        Self::WorkingTree(None)
    }
}

impl Start {
    pub fn snapshot(&self) -> Option<&Snapshot> {
        match self {
            Self::WorkingTree(snapshot) => snapshot.as_ref(),
            Self::Head(snapshot) | Self::Commit(snapshot) => Some(snapshot),
        }
    }

    /// The start of a later task that repeats this one. The user's HEAD may have moved since.
    #[must_use]
    pub fn repeated(self) -> Self {
        match self {
            Self::WorkingTree(_) => Self::WorkingTree(None),
            Self::Head(snapshot) | Self::Commit(snapshot) => Self::Commit(snapshot),
        }
    }
}

/// One state of a project.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Snapshot {
    /// It has the files.
    pub commit: String,
    pub branch: Option<String>,
    /// The user's HEAD, if `commit` has changes that they had not committed.
    pub uncommitted_on: Option<String>,
    /// Where uncommitted changes are to show as such: the user's HEAD, and a commit of their index.
    pub head: Option<String>,
    pub staged: Option<String>,
    /// It is only read, and is the tip of the user's branch, so it needs no ref of its own.
    pub is_on_a_branch: bool,
    /// The commits that stand for submodules which the user has changed, by path.
    pub submodules: Vec<(BString, String)>,
    /// Untracked repositories and large files, which are lent as ignored ones are. Sorted.
    pub unstored: Vec<BString>,
    /// What was left out because it may hold secrets.
    pub withheld: Vec<BString>,
}

impl Snapshot {
    pub fn at(commit: String, branch: Option<String>) -> Self {
        Self { commit, branch, ..Self::default() }
    }

    /// Later work that began here. It is still on that branch, and lent the same files.
    #[must_use]
    pub fn moved_to(&self, commit: String) -> Self {
        let lent = Self { unstored: self.unstored.clone(), ..Self::default() };
        Self { commit, branch: self.branch.clone(), withheld: self.withheld.clone(), ..lent }
    }
}
