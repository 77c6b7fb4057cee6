//! Passes what an agent wrote through the user's clean filters, such as git-crypt's or Git LFS's.
//!
//! The agent's git lacks those filters, so its new objects hold files as they look on disk.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::Write;

use bstr::{BString, ByteSlice};
use gix_hash::{Kind, ObjectId};

use super::index::Entry;
use super::{Config, Edit, Git};
use crate::base::error::{Code, IoContext, Result};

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
    /// The paths that have a filter, of those seen so far.
    pub filtered: HashSet<BString>,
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
            filtered: HashSet::new(),
            already_clean: HashSet::new(),
        }
    }

    /// Whether any path could have a filter.
    pub fn may_apply(&self) -> bool {
        !self.rules.is_empty() || self.config.has_any_filter()
    }

    /// Replaces the new object of each edit whose path has a filter. `commit` is the one that made them.
    pub async fn clean(&mut self, edits: &mut [Edit], commit: Option<&str>) -> Result<()> {
        let has_content = |edit: &Edit| edit.new.is_some_and(|new| new.mode.is_regular());
        let paths: Vec<_> =
            edits.iter().filter(|edit| has_content(edit)).map(|edit| &edit.path).collect();
        if paths.is_empty() || !self.may_apply() {
            return Ok(());
        }
        let filters = self.filters_of(&paths, commit).await?;
        for Edit { path, old, new } in edits {
            let Some((new, filter)) = new.as_mut().zip(filters.get(path)) else { continue };
            let key = (path.clone(), new.id);
            if !self.cleaned.contains_key(&key) {
                let cleaned = self.clean_one(path, old.map(|old| old.id), new.id, filter).await;
                self.cleaned.insert(key.clone(), cleaned.map_err(|error| error.about(&path))?);
            }
            new.id = self.cleaned[&key];
        }
        self.filtered.extend(filters.into_keys());
        Ok(())
    }

    /// The filter that each path had before the run, or else has for the user now, or for the agent.
    async fn filters_of(
        &self,
        paths: &[&BString],
        commit: Option<&str>,
    ) -> Result<HashMap<BString, String>> {
        let in_commit = async {
            let Some(commit) = commit else { return Ok(HashMap::new()) };
            self.staging.filters_in(commit, paths).await
        };
        let (committed, agents, users, before) = tokio::try_join!(
            in_commit,
            self.staging.attribute("filter", paths, None),
            self.user.attribute("filter", paths, None),
            self.user.attribute("filter", paths, Some((self.rules.clone(), self.hash))),
        )?;
        let mut filters = HashMap::new();
        for (path, name) in [committed, agents, users.clone(), before].into_iter().flatten() {
            if self.config.is_locked(&name) {
                return Err(Code::NotApplicable
                    .error(format!(
                        "{path} must go through the filter {name}, which is not set up here"
                    ))
                    .hint("unlock the repository"));
            } else if self.config.has_filter(&name) {
                filters.insert(path, name);
            }
        }
        for (path, name) in filters.iter().filter(|(path, name)| users.get(*path) != Some(name)) {
            self.require_that_it_applies(path, name).await?;
        }
        Ok(filters)
    }

    /// The attributes in the user's tree come before the one that [`Self::with_filter`] adds.
    async fn require_that_it_applies(&self, path: &BString, filter: &str) -> Result<()> {
        let name = path.to_os_str_lossy();
        let ask = ["check-attr".as_ref(), "filter".as_ref(), "--".as_ref(), &*name];
        let nothing = File::open("/dev/null").cannot("open /dev/null")?;
        if self.with_filter(filter, &ask, nothing, None).await?.ends_with(&format!(": {filter}")) {
            return Ok(());
        }
        Err(Code::NotApplicable
            .error(format!(
                "{path} must go through the filter {filter}, but your own attributes rule that out"
            ))
            .hint("give it that filter in your .gitattributes"))
    }

    async fn clean_one(
        &mut self,
        path: &BString,
        old: Option<ObjectId>,
        id: ObjectId,
        filter: &str,
    ) -> Result<ObjectId> {
        if Some(id) == old || self.is_stored_form(path, id, filter).await? {
            self.already_clean.insert(id);
            return Ok(id);
        }
        let path = path.to_os_str_lossy();
        let store =
            ["hash-object".as_ref(), "-w".as_ref(), "--stdin".as_ref(), "--path".as_ref(), &*path];
        let cleaned =
            self.with_filter(filter, &store, self.staging.blob_file(id).await?, None).await?;
        let nothing = Code::Io.error(format!("the filter {filter} gave nothing"));
        cleaned.parse::<ObjectId>().map_err(|error| nothing.because(error))
    }

    /// Having the object is not enough: it may be a plain file that was moved, or was encrypted later.
    async fn is_stored_form(&self, path: &BString, id: ObjectId, filter: &str) -> Result<bool> {
        if !self.user.has_object(&id.to_string()).await {
            return Ok(false);
        }
        let mut was_filtered = false;
        for (commit, place) in self.user.places_of(id).await? {
            let filters = self.user.filters_in(&commit, &[&place]).await?;
            was_filtered = filters.get(&place).is_some_and(|name| name == filter);
            if was_filtered {
                break;
            }
        }
        if !was_filtered {
            return Ok(false);
        }
        // It may also have been committed by mistake, without its filter. Smudging passes that through.
        let mut smudged = tempfile::tempfile().cannot("make a temporary file")?;
        let path = path.to_os_str_lossy();
        let name = id.to_string();
        let show =
            ["cat-file".as_ref(), "--filters".as_ref(), "--path".as_ref(), &*path, name.as_ref()];
        let nothing = File::open("/dev/null").cannot("open /dev/null")?;
        if self.with_filter(filter, &show, nothing, Some(&smudged)).await.is_err() {
            // As Git LFS does for a file that it cannot download.
            return Ok(true);
        }
        std::io::Seek::rewind(&mut smudged).cannot("read a temporary file")?;
        let hashed =
            super::run(self.user.command(&["hash-object", "--stdin"]).stdin(smudged)).await?;
        Ok(hashed != Some(name))
    }

    /// Runs the user's git with `filter` on every path: their tree may have lost the attribute by now.
    async fn with_filter(
        &self,
        filter: &str,
        args: &[&std::ffi::OsStr],
        input: File,
        output: Option<&File>,
    ) -> Result<String> {
        let mut forced = tempfile::NamedTempFile::new().cannot("make a temporary file")?;
        writeln!(forced, "* filter={filter}").cannot("make a temporary file")?;
        let attributes = format!("core.attributesFile={}", forced.path().display());
        // A filter that fails and is not required passes its input through.
        let required = format!("filter.{filter}.required={}", output.is_none());
        let mut command = self.user.command(&[
            "-c",
            &attributes,
            "-c",
            &required,
            "-c",
            "core.fsync=loose-object",
        ]);
        command.args(args).stdin(input);
        if let Some(output) = output {
            command.stdout(output.try_clone().cannot("make a temporary file")?);
        }
        Ok(super::run(&mut command).await?.unwrap_or_default())
    }
}

impl Git {
    /// The filter of each of `paths` that has one, under the attributes of `commit`.
    pub async fn filters_in(
        &self,
        commit: &str,
        paths: &[&BString],
    ) -> Result<HashMap<BString, String>> {
        let (mut rules, _) = self.entries(commit).await?;
        rules.retain(Entry::is_attributes_file);
        let hash = super::index::hash_kind(commit.trim_end_matches('^'));
        self.attribute("filter", paths, Some((rules, hash))).await
    }

    /// The first and the last commit in which a path has this object, each with that path.
    async fn places_of(&self, id: ObjectId) -> Result<Vec<(String, BString)>> {
        let wanted = format!("--find-object={id}");
        let format =
            ["--format=%H", "--raw", "-z", "--no-abbrev", "--no-renames", "--no-show-signature"];
        let fields = self
            .fields(&[&["log", "--all", "--root", "-m", &wanted], &format[..]].concat(), b"")
            .await?;
        let mut fields = fields.iter();
        let mut commit = String::new();
        let mut found = Vec::new();
        while let Some(field) = fields.next() {
            let Some(record) = field.trim_ascii().strip_prefix(b":") else {
                commit = field.trim_ascii().to_str_lossy().into();
                continue;
            };
            let Some(path) = fields.next() else { break };
            let ids = record.split_str(" ").skip(2);
            for (listed, holder) in ids.zip([format!("{commit}^"), commit.clone()]) {
                if listed == id.to_string().as_bytes() {
                    found.push((holder, path.clone()));
                }
            }
        }
        Ok(found)
    }
}
