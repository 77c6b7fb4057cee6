//! Joins an agent's files with its commits, into the one commit that is its result.

use super::agent_history::History;
use crate::base::error::Result;
use crate::git::{Edit, Git, Identity};

pub struct Combining<'a> {
    pub staging: &'a Git,
    pub history: &'a History,
    /// What the agent was given.
    pub start: &'a str,
    /// What the task's changes are measured from.
    pub base: &'a str,
    /// Otherwise the result is one commit on `base`.
    pub keeps_commits: bool,
    /// For the commit of what the agent did not commit itself.
    pub message: &'a str,
    pub identity: Identity,
}

#[derive(Default)]
pub struct Combined {
    pub result: String,
    /// The commits that the result leaves out, each with a name.
    pub kept: Vec<(String, String)>,
    /// It takes back part of `start`, which the agent may not have meant.
    pub undoes_the_start: bool,
}

/// Where the agent's HEAD stands to the commit that it was given.
enum Course {
    /// It builds on it, or has all of its changes, as after an amend or a rebase.
    KeptTheStart,
    /// It went back to an earlier branch. `own` is its work there, and `merged` the same on the start.
    WentBack {
        own: String,
        merged: String,
    },
    UndidTheStart,
}

impl Combining<'_> {
    /// `edits` lead from the start to the agent's files. They are taken as they are, wherever HEAD is.
    pub async fn as_they_are(&self, edits: &[Edit]) -> Result<String> {
        if edits.is_empty() && self.history.head == self.start {
            return Ok(self.start.into());
        }
        self.result_for(edits, &self.commit(edits).await?).await
    }

    /// The same, but the files of an agent that left the start may lack what the start has.
    pub async fn with_the_start(&self, edits: &[Edit]) -> Result<Combined> {
        let History { head, is_new, .. } = self.history;
        if head == self.start {
            return Ok(Combined { result: self.as_they_are(edits).await?, ..Combined::default() });
        }
        let files = self.commit(edits).await?;
        let course = self.course(&files).await?;
        let mut kept = Vec::new();
        let result = if let Course::WentBack { own, merged } = &course {
            if own != head || *is_new {
                kept.push(("unmerged".into(), own.clone()));
            }
            self.put_on(self.base, merged, &files).await?
        } else {
            if edits.is_empty() && *is_new {
                kept.push(("undone".into(), head.clone()));
            }
            self.result_for(edits, &files).await?
        };
        Ok(Combined { result, kept, undoes_the_start: matches!(course, Course::UndidTheStart) })
    }

    async fn course(&self, files: &str) -> Result<Course> {
        let History { head, foundations, has_switched, has_amended_the_start, .. } = self.history;
        let builds_on_it =
            *has_amended_the_start || foundations.iter().any(|commit| commit == self.start);
        if builds_on_it || self.staging.is_ancestor(self.start, head).await? {
            return Ok(Course::KeptTheStart);
        }
        let own = self.put_on(head, files, files).await?;
        let Some(merged) = self.staging.merge(self.start, &own).await? else {
            return Ok(Course::UndidTheStart);
        };
        if merged == self.staging.tree_of(&own).await? {
            return Ok(Course::KeptTheStart);
        }
        let mut went_back = *has_switched && !foundations.is_empty();
        for foundation in foundations {
            went_back &= self.staging.is_ancestor(foundation, self.start).await?;
        }
        Ok(if went_back { Course::WentBack { own, merged } } else { Course::UndidTheStart })
    }

    async fn commit(&self, edits: &[Edit]) -> Result<String> {
        self.staging.commit_edits(&[self.start], edits, self.message, &self.identity).await
    }

    /// `files` is the commit of `edits` on the start.
    async fn result_for(&self, edits: &[Edit], files: &str) -> Result<String> {
        let parent = if self.keeps_commits { &self.history.head } else { self.base };
        if parent == self.start && !edits.is_empty() {
            return Ok(files.into());
        }
        self.put_on(parent, files, files).await
    }

    /// A commit on `parent` that has the files of `content`, and the message of `model`.
    async fn put_on(&self, parent: &str, content: &str, model: &str) -> Result<String> {
        if !self.staging.differ(parent, content).await? {
            return Ok(parent.into());
        }
        self.staging.copy_commit(model, content, &[parent.into()], &self.identity, false).await
    }
}
