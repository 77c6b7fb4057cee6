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
        let (text, imports) = take_imports(&text);
        if depth > 0 {
            whole += &format!("\n\n## Imported from {path}\n\n");
        }
        whole += &text;
        let targets = imports.iter().filter_map(|import| target(&path, import, source.is_users()));
        let new = targets.filter(|target| depth < MAX_DEPTH && seen.insert(target.clone()));
        pending.extend(new.map(|target| (target, depth + 1)));
    }
    Ok(whole)
}

/// Returns the text with each import that could leave its folder put in backticks, and all the imports.
fn take_imports(text: &str) -> (String, Vec<String>) {
    let mut rewritten = String::new();
    let mut imports = Vec::new();
    let mut is_in_block = false;
    for line in text.split_inclusive('\n') {
        is_in_block ^= line.trim_start().starts_with("```");
        let mut is_in_span = false;
        for word in line.split_inclusive(char::is_whitespace) {
            let bare = word.trim_end();
            let import = bare.trim_start_matches(['*', '_', '(', '[']).strip_prefix('@');
            match import.filter(|_| !is_in_block && !is_in_span) {
                Some(import) => {
                    imports
                        .push(import.trim_end_matches([',', '.', ';', ':', ')', ']', '*']).into());
                    let may_leave = import.starts_with(['/', '~']) || import.contains("..");
                    rewritten += &if may_leave {
                        format!("`{bare}`{}", &word[bare.len()..])
                    } else {
                        word.into()
                    };
                }
                None => rewritten += word,
            }
            is_in_span ^= word.matches('`').count() % 2 == 1;
        }
    }
    (rewritten, imports)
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
        let (text, imports) =
            take_imports("See @a.md, me@b.c `x @c` @/etc/d\r\n```\n@e\n```\n**@../f**");
        assert_eq!(imports, ["a.md", "/etc/d", "../f"]);
        assert_eq!(text, "See @a.md, me@b.c `x @c` `@/etc/d`\r\n```\n@e\n```\n`**@../f**`");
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
