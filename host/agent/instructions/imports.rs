//! Follows the `@path` imports of Claude Code's and Gemini CLI's instructions.
//!
//! In the private home they would lead nowhere, or, as the user's own, to any file at all.

use std::collections::{HashSet, VecDeque};

use super::Source;
use crate::base::error::Result;
use crate::disk::home;

const MAX_DEPTH: usize = 5;
const MAX_BYTES: usize = 8 << 20;

/// The text of a file, followed by all that it imports. It is empty if there is no such file.
pub async fn with_imports(source: &Source, path: &str) -> Result<String> {
    let mut whole = String::new();
    let mut seen = HashSet::from([path.to_owned()]);
    let mut pending = VecDeque::from([(path.to_owned(), 0)]);
    while let Some((path, depth)) = pending.pop_front().filter(|_| whole.len() < MAX_BYTES) {
        let Some(text) = source.text(&path).await? else { continue };

        if depth > 0 {
            whole += &format!("\n\n## Imported from {path}\n\n");
        }
        whole += &defused(&text);
        let targets = imports_in(&text)
            .into_iter()
            .filter_map(|import| target(&path, import, source.is_users()));
        let new = targets.filter(|target| depth < MAX_DEPTH && seen.insert(target.clone()));
        pending.extend(new.map(|target| (target, depth + 1)));
    }
    Ok(whole)
}

/// The imports outside code.
fn imports_in(text: &str) -> Vec<&str> {
    let mut imports = Vec::new();
    let mut is_in_block = false;
    for line in text.lines() {
        is_in_block ^= line.trim_start().starts_with("```");
        let words =
            line.split('`').step_by(2).flat_map(str::split_whitespace).filter(|_| !is_in_block);
        let found = words.filter_map(|word| {
            word.trim_start_matches(['*', '_', '(', '[', '>']).strip_prefix('@')
        });
        imports.extend(
            found.map(|import| import.trim_end_matches([',', '.', ';', ':', ')', ']', '*'])),
        );
    }
    imports
}

/// Puts a space after each `@` that a CLI could take for an import from outside its folder.
fn defused(text: &str) -> String {
    let mut pieces = text.split('@');
    let mut rewritten = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let word = piece.split(char::is_whitespace).next().unwrap_or_default();
        let may_leave = word.starts_with(['/', '~']) || word.contains("..");
        // As in `@/lib`, which is code in many projects. Only a tick that ends a span can stand before an import.
        let line = rewritten.rsplit('\n').next().unwrap_or_default();
        let opens_a_span =
            line.ends_with('`') && word.contains('`') && line.matches('`').count() % 2 == 1;
        let is_within_a_word =
            line.ends_with(|c: char| c.is_alphanumeric() || c == '"' || c == '\'');
        rewritten += if may_leave && !opens_a_span && !is_within_a_word { "@ " } else { "@" };
        rewritten += piece;
    }
    rewritten
}

/// Where an import of the file `from` leads. Only the user's own may start at `/` or `~`.
fn target(from: &str, import: &str, is_users: bool) -> Option<String> {
    if import.starts_with(['/', '~']) {
        return is_users.then(|| home::expand(import.as_ref()).to_string_lossy().into());
    }
    let mut names: Vec<_> = from.split('/').collect();
    names.pop();
    for name in import.split('/').filter(|name| !matches!(*name, "" | ".")) {
        if name == ".." {
            names.pop()?;
        } else {
            names.push(name);
        }
    }
    Some(names.join("/"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn imports_are_found_outside_code_and_those_that_leave_are_defused() {
        let text = "See @a.md, me@b.c `x @c` @/etc/d\r\n```\n@e\n```\n**@../f**";
        assert_eq!(imports_in(text), ["a.md", "/etc/d", "../f"]);
        for text in ["@/etc/a", "` @~/a", ">@/a", "`x`@/a", "```\n@a/../../b"] {
            assert!(defused(text).contains("@ "), "{text}");
        }
        for text in ["Use `@/lib`.", "from '@/lib'", "@types/node"] {
            assert_eq!(defused(text), text);
        }
    }

    #[test]
    fn a_project_s_import_stays_in_the_project() {
        assert_eq!(
            target(".claude/CLAUDE.md", "../docs/./a.md", false).as_deref(),
            Some("docs/a.md")
        );
        for import in ["../a", "/etc/a", "~/a"] {
            assert_eq!(target("CLAUDE.md", import, false), None, "{import}");
        }
    }
}
