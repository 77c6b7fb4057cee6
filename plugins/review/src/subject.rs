//! The words that differ between a review of the working tree and one of a commit.

use errand_sdk::Failure;

use crate::change::Change;

pub struct Subject<'a> {
    pub base: &'a str,
    pub head: Head<'a>,
}

/// What is reviewed.
#[derive(Clone, Copy)]
pub enum Head<'a> {
    WorkingTree,
    PullRequest(u64),
    /// A branch, tag or commit.
    Named(&'a str),
    Task(&'a str),
    /// Those that the review waited for.
    EarlierTasks,
}

impl Subject<'_> {
    pub fn title(&self, change: &Change) -> String {
        let base = self.base;
        match self.head {
            Head::WorkingTree if change.base_commit == change.head_commit => {
                "Review uncommitted changes".into()
            }
            Head::WorkingTree => {
                format!("Review {} against {base}", change.branch.as_deref().unwrap_or("HEAD"))
            }
            _ if base == "HEAD" => format!("Review {}", self.head_name()),
            _ => format!("Review {} against {base}", self.head_name()),
        }
    }

    pub fn overview(&self, change: &Change) -> String {
        let Change { base_commit, head_commit, files, .. } = change;
        let what = match self.head {
            Head::WorkingTree => format!(
                "Review the difference between commit {base_commit:.12} and the working tree, which \
                 is commit {head_commit:.12} plus any uncommitted changes. The project is in your \
                 working directory with the change applied."
            ),
            _ => format!(
                "Review {}: the difference between commit {base_commit:.12}, \
                 where it left its base, and its head, commit {head_commit:.12}. If your working \
                 directory is at another commit, its files lack the change: read them with `git \
                 show {head_commit:.12}:PATH`, or say in the summary that you could not.",
                match self.head {
                    // A branch's name may be a stranger's words, so it stands only among the material.
                    Head::Named(_) => "a branch".into(),
                    _ => self.head_name(),
                }
            ),
        };
        let added: u64 = files.iter().map(|file| file.added).sum();
        let removed: u64 = files.iter().map(|file| file.removed).sum();
        format!("{what} Files changed: {} (+{added} -{removed} lines).", files.len())
    }

    /// The two sides, for the head of the list of commits.
    pub fn names(&self, change: &Change) -> String {
        let head = match self.head {
            Head::WorkingTree => {
                format!("branch: {}", change.branch.as_deref().unwrap_or("(detached HEAD)"))
            }
            Head::PullRequest(number) => format!("pull request: #{number}"),
            _ => format!("head: {}", self.head_name()),
        };
        format!("{head}\nbase: {}\n", self.base_name())
    }

    pub fn nothing_to_review(&self) -> Failure {
        let hint = match self.head {
            Head::WorkingTree => "name an earlier base, such as --base main or --base HEAD~1",
            Head::Task(_) | Head::EarlierTasks => "name an earlier base, such as --base main",
            Head::PullRequest(_) | Head::Named(_) => {
                "if it is already merged, give --base a commit from before the merge"
            }
        };
        let problem = format!(
            "there is nothing to review: {} adds no change to {}",
            self.head_name(),
            self.base_name()
        );
        Failure::not_applicable(problem).with_hint(hint)
    }

    fn head_name(&self) -> String {
        match self.head {
            Head::WorkingTree => "the working tree".into(),
            Head::PullRequest(number) => format!("pull request #{number}"),
            Head::Named(name) => name.into(),
            Head::Task(id) => format!("the work of task {id}"),
            Head::EarlierTasks => "the work of earlier tasks".into(),
        }
    }

    fn base_name(&self) -> &str {
        match (self.head, self.base) {
            (Head::PullRequest(_), "HEAD") => "the remote's default branch",
            (Head::Task(_), "HEAD") => "where that task began",
            (_, base) => base,
        }
    }
}
