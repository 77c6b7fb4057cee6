//! The brief's lists. Each has a cap, so that the brief stays bounded however large the change is.

use errand_sdk::material;

use crate::change::{Change, Commit, File, Shown};

pub const MAX_COMMITS: usize = 30;
const MAX_MESSAGE_BYTES: usize = 1500;
const MAX_LIST_BYTES: usize = 24 * 1024;

pub fn history(names: &str, commits: &[Commit]) -> String {
    let mut text = names.to_owned();
    if commits.is_empty() {
        text += "\nNo commits: the whole change is uncommitted.\n";
    } else if commits.len() > MAX_COMMITS {
        text += &format!("\nOnly the newest {MAX_COMMITS} commits are listed.\n");
    }
    for commit in commits.iter().take(MAX_COMMITS).rev() {
        let message = format!("{}\n{}", commit.subject, commit.body);
        let kept = &message[..message.floor_char_boundary(MAX_MESSAGE_BYTES)];
        let cut = if kept.len() < message.len() { " [cut]" } else { "" };
        let kept = kept.trim_end().replace('\n', "\n    ");
        text += &format!("\n{:.12} {kept}{cut}\n", commit.commit);
    }
    text
}

pub fn files(change: &Change) -> String {
    let tracked = change.files.iter().map(|file| {
        let origin = file.old_path.as_ref().map(|old| format!(" (was {})", one_line(old)));
        let (status, path) = (&file.status, one_line(&file.path));
        format!(
            "{status:<9} {path}{} +{} -{}",
            origin.unwrap_or_default(),
            file.added,
            file.removed
        )
    });
    capped(
        tracked.chain(change.untracked.iter().map(|path| format!("untracked {}", one_line(path)))),
    )
}

pub fn left_out(change: &Change, shown: &[Shown], budget_kib: u64) -> String {
    let tracked = change.files.iter().zip(shown);
    let tracked = tracked.filter_map(|(file, shown)| Some((&file.path, omission(file, shown)?)));
    let untracked =
        change.untracked.iter().map(|path| (path, "untracked, so it has no diff".into()));
    let list =
        capped(tracked.chain(untracked).map(|(path, why)| format!("{}: {why}", one_line(path))));
    if list.is_empty() {
        return "Nothing: the diff below is complete.\n".into();
    }
    format!(
        "The diff in this brief is not complete (its budget is {budget_kib} KiB). Read the files \
         below yourself, except withheld ones: leave those closed, and consider \
         whether they belong in the repository at all.\n\n{}",
        material("files left out", &list)
    )
}

fn omission(file: &File, shown: &Shown) -> Option<String> {
    Some(match shown {
        Shown::All => return None,
        Shown::Lines(count) => format!("only the first {count} lines of its diff are shown"),
        Shown::Nothing if file.withheld => "withheld, because it may hold secrets".into(),
        Shown::Nothing if file.binary => "binary".into(),
        Shown::Nothing if file.looks_generated() => "looks generated, and over the budget".into(),
        Shown::Nothing => "over the budget".into(),
    })
}

fn capped(mut lines: impl Iterator<Item = String>) -> String {
    let mut text = String::new();
    while let Some(line) = lines.next() {
        if text.len() + line.len() > MAX_LIST_BYTES {
            return text + &format!("and {} more, not listed\n", 1 + lines.count());
        }
        text += &line;
        text.push('\n');
    }
    text
}

/// A file name may hold a line break, which would pass for another entry.
fn one_line(path: &str) -> String {
    path.replace(char::is_control, "\u{fffd}")
}
