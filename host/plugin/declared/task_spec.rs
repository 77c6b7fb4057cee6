//! What a manifest says about one kind of task.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::fields::Fields;
use crate::model::{Authority, Network};

/// One kind of task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TaskSpec {
    pub id: String,
    pub label: String,
    pub authority: Authority,
    pub description: Option<String>,
    pub icon: Option<String>,
    /// A hint for TEXT.
    pub placeholder: Option<String>,
    /// Where the task is meant to be launched from.
    pub source: Option<String>,
    pub done_when: Option<String>,
    #[serde(default)]
    pub steps: Vec<String>,
    #[serde(default)]
    pub reads: Vec<String>,
    #[serde(default)]
    pub network: Network,
    pub workdir: Option<String>,
    #[serde(default)]
    pub vars: BTreeMap<String, String>,
    #[serde(default)]
    pub input: Fields,
    pub result: Option<Value>,
}
