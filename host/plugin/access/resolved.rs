//! What the user named in a payload, looked up before the plugin runs.

use std::collections::HashMap;

use serde_json::Value;

use crate::store::Content;

/// What the host found for the payload's fields that have a `format`.
#[derive(Default)]
pub struct Resolved {
    /// By field, as `inputs.resolved` gives them.
    pub facts: HashMap<String, Value>,
    pub files: HashMap<String, Content>,
    /// The commit for each git ref, by the name that the user gave.
    pub revisions: HashMap<String, String>,
    /// A pull request's commit, which stands in for HEAD and the working tree.
    pub head: Option<String>,
    /// With a pull request, the commit of its remote's default branch.
    pub default_branch: Option<String>,
    pub links: Vec<String>,
    /// Those of the named files that are in the project, relative to it.
    pub project_files: Vec<String>,
}
