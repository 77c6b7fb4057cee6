//! The words that differ between a review of the working tree and one of a pull request.

use errand_sdk::Failure;

use crate::change::Change;

pub struct Subject<'a> {
    pub base: &'a str,
    pub pull_request: Option<u64>,
}

impl Subject<'_> {
    pub fn title(&self, change: &Change) -> String {
        let base = self.base;
        match self.pull_request {
            Some(number) if base == "HEAD" => format!("Review pull request #{number}"),
            Some(number) => format!("Review pull request #{number} against {base}"),
            None if change.base_commit == change.head_commit => "Review uncommitted changes".into(),
            None => format!("Review {} against {base}", change.branch.as_deref().unwrap_or("HEAD")),
        }
    }

    pub fn overview(&self, change: &Change) -> String {
        let Change { base_commit, head_commit, files, .. } = change;
        let what = match self.pull_request {
            Some(number) => format!(
                "Review pull request #{number}: the difference between commit {base_commit:.12}, \
                 where it left its base, and its head, commit {head_commit:.12}. If your working \
                 directory is at another commit, its files lack the change: read them with `git \
                 show {head_commit:.12}:PATH`, or say in the summary that you could not."
            ),
            None => format!(
                "Review the difference between commit {base_commit:.12} and the working tree, which \
                 is commit {head_commit:.12} plus any uncommitted changes. The project is in your \
                 working directory with the change applied."
            ),
        };
        let added: u64 = files.iter().map(|file| file.added).sum();
        let removed: u64 = files.iter().map(|file| file.removed).sum();
        format!("{what} Files changed: {} (+{added} -{removed} lines).", files.len())
    }

    /// The two sides, for the head of the list of commits.
    pub fn names(&self, change: &Change) -> String {
        let head = match self.pull_request {
            Some(number) => format!("pull request: #{number}"),
            None => format!("branch: {}", change.branch.as_deref().unwrap_or("(detached HEAD)")),
        };
        format!("{head}\nbase: {}\n", self.base_name())
    }

    pub fn nothing_to_review(&self) -> Failure {
        let (what, hint) = match self.pull_request {
            Some(number) => (
                format!("pull request #{number}"),
                "if it is already merged, give --base a commit from before the merge",
            ),
            None => (
                "the working tree".into(),
                "name an earlier base, such as --base main or --base HEAD~1",
            ),
        };
        let base = self.base_name();
        Failure::not_applicable(format!(
            "there is nothing to review: {what} adds no change to {base}"
        ))
        .with_hint(hint)
    }

    fn base_name(&self) -> &str {
        match (self.pull_request, self.base) {
            (Some(_), "HEAD") => "the remote's default branch",
            (_, base) => base,
        }
    }
}
