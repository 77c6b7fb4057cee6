//! Passes what an agent wrote through the user's clean filters, such as git-crypt's or Git LFS's.
//!
//! The agent's git has no filters, so its objects hold files as they look on disk.

use std::collections::{HashMap, HashSet};
use std::io::Write;

use bstr::{BString, ByteSlice};
use gix_hash::{Kind, ObjectId};

use super::index::Entry;
use super::{Config, Edit, Git};
use crate::error::{Code, IoContext, Result};

pub struct Filters<'a> {
    user: &'a Git,
    config: &'a Config,
    /// Holds the agent's objects, and looks at its files.
    staging: &'a Git,
    /// The attributes files from before the run, which the agent cannot take back.
    rules: Vec<Entry>,
    hash: Kind,
    /// A filter need not give the same bytes twice.
    cleaned: HashMap<(BString, ObjectId), ObjectId>,
    /// Objects that were filtered already, as when the agent's git restored a file from history.
    pub already_clean: HashSet<ObjectId>,
}

impl<'a> Filters<'a> {
    pub fn new(
        user: &'a Git,
        config: &'a Config,
        staging: &'a Git,
        rules: Vec<Entry>,
        hash: Kind,
    ) -> Self {
        Self {
            user,
            config,
            staging,
            rules,
            hash,
            cleaned: HashMap::new(),
            already_clean: HashSet::new(),
        }
    }

    /// Whether any path could have a filter.
    pub fn may_apply(&self) -> bool {
        !self.rules.is_empty() || self.config.has_any_filter()
    }

    /// Replaces the new object of each edit whose path has a filter.
    pub async fn clean(&mut self, edits: &mut [Edit]) -> Result<()> {
        let has_content = |edit: &Edit| edit.new.is_some_and(|new| new.mode.is_regular());
        let paths: Vec<_> =
            edits.iter().filter(|edit| has_content(edit)).map(|edit| &edit.path).collect();
        if paths.is_empty() || !self.may_apply() {
            return Ok(());
        }
        let filters = self.filters_of(&paths).await?;
        for Edit { path, new, .. } in edits {
            if let Some((new, filter)) = new.as_mut().zip(filters.get(path)) {
                let key = (path.clone(), new.id);
                if !self.cleaned.contains_key(&key) {
                    let cleaned = self.clean_one(path, new.id, filter).await;
                    self.cleaned.insert(key.clone(), cleaned.map_err(|error| error.about(&path))?);
                }
                new.id = self.cleaned[&key];
            }
        }
        Ok(())
    }

    /// The filter that each path had before the run, or else has been given since.
    async fn filters_of(&self, paths: &[&BString]) -> Result<HashMap<BString, String>> {
        let (before, after) = tokio::try_join!(
            self.user.attribute("filter", paths, Some((self.rules.clone(), self.hash))),
            self.staging.attribute("filter", paths, None),
        )?;
        let mut filters = HashMap::new();
        for (path, name) in after.into_iter().chain(before) {
            if self.config.has_filter(&name) {
                filters.insert(path, name);
            } else if name.contains("crypt") {
                // Git itself would commit the plain text.
                return Err(Code::NotApplicable
                    .error(format!(
                        "{path} must go through the filter {name}, which is not set up here"
                    ))
                    .hint("unlock the repository"));
            }
        }
        Ok(filters)
    }

    async fn clean_one(&mut self, path: &BString, id: ObjectId, filter: &str) -> Result<ObjectId> {
        if self.is_filtered_in_history(id, filter).await? {
            self.already_clean.insert(id);
            return Ok(id);
        }
        // The user's working tree may have lost the attribute since the task began.
        let mut forced = tempfile::NamedTempFile::new().cannot("make a temporary file")?;
        writeln!(forced, "* filter={filter}").cannot("make a temporary file")?;
        let attributes = format!("core.attributesFile={}", forced.path().display());
        // A filter that fails and is not required passes its input through.
        let required = format!("filter.{filter}.required=true");
        let settings = ["-c", &attributes, "-c", &required, "-c", "core.fsync=loose-object"];
        let mut command = self.user.command(&settings);
        command.args(["hash-object", "-w", "--stdin", "--path"]).arg(&*path.to_os_str_lossy());
        command.stdin(self.staging.blob_file(id).await?);
        let cleaned = super::run(&mut command).await?.unwrap_or_default();
        cleaned.parse().map_err(|_| Code::Io.error(format!("the filter {filter} gave nothing")))
    }

    /// Having the object is not enough: the agent may have moved a plain file to a filtered path.
    async fn is_filtered_in_history(&self, id: ObjectId, filter: &str) -> Result<bool> {
        if !self.user.has_object(&id.to_string()).await {
            return Ok(false);
        }
        let wanted = format!("--find-object={id}");
        let format =
            ["--format=", "--name-only", "-z", "--no-renames", "--no-show-signature", "--root"];
        let paths =
            self.user.fields(&[&["log", "--all", &wanted], &format[..]].concat(), b"").await?;
        let filters = self.filters_of(&paths.iter().collect::<Vec<_>>()).await?;
        Ok(filters.values().any(|name| name == filter))
    }
}
