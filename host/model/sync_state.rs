use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// How far the stored copy of a remote task can be trusted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SyncState {
    /// Of the last whole task that the agent sent, to tell when nothing changed.
    pub digest: String,
    /// When the agent says that the stored status began.
    pub status_time: Option<Timestamp>,
    /// The state came without its artifacts, so some may be missing.
    pub behind: bool,
    /// The id of the stored status's message.
    pub status_message: Option<String>,
    /// When the user replied to that status. For a moment the agent may still show it as open.
    pub answered_at: Option<Timestamp>,
}
