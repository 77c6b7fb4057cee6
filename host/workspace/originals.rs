//! What the parked files stand for, so that a check and the working tree can get their exact bytes.

use bstr::BString;
use serde::{Deserialize, Serialize};

use super::{Folder, read_json};
use crate::base::logging::OrLog;
use crate::disk::files::Moment;
use crate::git::Edit;

#[derive(Default, Serialize, Deserialize)]
pub struct Originals {
    /// When the agent's files were copied from the user's.
    pub copied: Moment,
    pub files: Vec<Original>,
    /// Of what the agent wrote and git ignores.
    pub worth_keeping: Vec<BString>,
}

#[derive(Serialize, Deserialize)]
pub struct Original {
    pub edit: Edit,
    pub began_as: Beginning,
    /// A filter stands between the file and its object, and may have dropped some of it.
    pub is_filtered: bool,
}

/// What the agent had at a path to begin with.
#[derive(Serialize, Deserialize)]
pub enum Beginning {
    Nothing,
    /// An untracked file of the user's that was too large to store, or is in another repository.
    Lent,
    Tracked {
        size: u32,
        time: (u32, u32),
    },
}

impl Originals {
    /// There are none once the task's folder is gone.
    pub fn read(folder: &Folder) -> Self {
        if !folder.originals().exists() {
            return Self::default();
        }
        read_json(&folder.originals()).or_log("use the agent's exact files").unwrap_or_default()
    }
}
