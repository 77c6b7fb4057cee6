//! The project's files that the user's git, editor or agent runs or obeys, whatever their names.

use std::path::{Path, PathBuf};

use bstr::{BString, ByteSlice};
use walkdir::WalkDir;

use super::risky::has_risky_name;
use crate::base::error::Result;
use crate::disk::{files, home};
use crate::git::{Config, Edit, Layout, Mode, Object, index};

/// The last word of each git setting that holds a command.
const COMMAND_KEYS: &[&str] = &[
    "clean",
    "smudge",
    "process",
    "command",
    "textconv",
    "external",
    "driver",
    "cmd",
    "fsmonitor",
    "sshcommand",
    "askpass",
    "editor",
    "pager",
    "helper",
    "program",
    "difffilter",
    "defaultkeycommand",
];
const SCRIPT_ENDINGS: &[&str] = &[".sh", ".bash", ".py", ".js", ".mjs", ".cjs", ".rb", ".pl"];
const MAX_LINK_HOPS: usize = 40;
const MAX_HOOK_BYTES: u64 = 64 << 10;

pub struct RunsByItself<'a> {
    project: &'a Path,
    /// With all that lies below them.
    certain: Vec<BString>,
    /// Files that a command in git's config names.
    in_commands: Vec<BString>,
    /// Files that a hook names, which counts if they are scripts.
    in_hooks: Vec<BString>,
    /// Folders on `PATH`, where a new program would stand in for any other, such as git.
    on_path: Vec<BString>,
}

impl<'a> RunsByItself<'a> {
    /// `commit` is any of the project's.
    pub fn find(project: &'a Path, config: &Config, commit: &str) -> Result<Self> {
        let mut found = Self {
            project,
            certain: Vec::new(),
            in_commands: Vec::new(),
            in_hooks: Vec::new(),
            on_path: Vec::new(),
        };
        let search_path = std::env::var_os("PATH").unwrap_or_default();
        for folder in std::env::split_paths(&search_path) {
            if let Some(inside) = files::relative(project, &home::resolve(&project.join(folder))) {
                found.on_path.push(inside);
            }
        }
        found.add_config(config);
        let Some(layout) = Layout::of(project) else { return Ok(found) };
        let hooks =
            config.get("core.hookspath").map(|folder| project.join(home::expand(folder.as_ref())));
        found.add_hooks(&hooks.unwrap_or(layout.common_dir.join("hooks")));

        // A link with a name such as CLAUDE.md makes whatever it leads to the same thing.
        let tracked = index::read_where(&layout.index(), index::hash_kind(commit), |mode| {
            mode == Mode::Link
        })?;
        let links = tracked.iter().filter(|entry| has_risky_name(&entry.path.to_str_lossy()));
        let links = links.map(|entry| files::at(project, &entry.path));
        for link in links.chain(risky_links_near_the_top(project)) {
            found.certain.extend(found.places_of(&link));
        }
        Ok(found)
    }

    pub fn includes(&self, edit: &Edit) -> bool {
        let path = &edit.path;
        let is_script = edit.old.iter().chain(&edit.new).any(|file| file.mode == Mode::Executable)
            || SCRIPT_ENDINGS.iter().any(|ending| path.ends_with_str(ending));
        let (folder, name) = files::split(path);
        let runs = |file: Option<Object>| file.is_some_and(|file| file.mode != Mode::File);
        let takes_over = (runs(edit.new) && !runs(edit.old)) || name.starts_with(b"git");
        if takes_over && self.on_path.iter().any(|known| known == folder) {
            return true;
        }
        // A folder on the way that becomes a link would change it too.
        self.certain
            .iter()
            .any(|place| files::is_within(path, place) || files::is_within(place, path))
            || self.in_commands.contains(path)
            || self.on_path.iter().any(|folder| files::is_within(folder, path))
            || (is_script && self.in_hooks.contains(path))
    }

    fn add_config(&mut self, config: &Config) {
        let mut origins: Vec<_> =
            config.0.iter().filter_map(|setting| setting.origin.as_ref()).collect();
        origins.dedup();
        for origin in origins {
            self.certain.extend(self.places_of(origin));
        }
        for setting in &config.0 {
            let section = setting.key.split('.').next().unwrap_or_default();
            let name = setting.key.rsplit('.').next().unwrap_or_default();
            let path = home::expand(setting.value.as_ref());
            if matches!((section, name), ("include" | "includeif", "path")) {
                let folder =
                    setting.origin.as_deref().and_then(Path::parent).unwrap_or(self.project);
                self.certain.extend(self.places_of(&folder.join(path)));
            } else if setting.key == "core.attributesfile" {
                self.certain.extend(self.places_of(&self.project.join(path)));
            } else if COMMAND_KEYS.contains(&name) || matches!(section, "alias" | "pager") {
                self.in_commands.extend(self.named_in(&setting.value));
            }
        }
    }

    fn add_hooks(&mut self, folder: &Path) {
        self.certain.extend(self.places_of(folder));
        for hook in files::entries_in(folder).map(|entry| entry.path()) {
            if hook.extension().is_some_and(|ending| ending == "sample") {
                continue;
            }
            self.certain.extend(self.places_of(&hook));
            if hook.metadata().is_ok_and(|file| file.is_file() && file.len() <= MAX_HOOK_BYTES) {
                let script = std::fs::read(&hook).unwrap_or_default();
                self.in_hooks.extend(self.named_in(&script.to_str_lossy()));
            }
        }
    }

    /// The project's paths that the words of a command could mean. Git runs it at the project's top.
    fn named_in(&self, command: &str) -> Vec<BString> {
        let words = shlex::split(command).unwrap_or_default();
        let pieces = command.split(|c: char| c.is_whitespace() || "\"'`;&|<>(){}=!".contains(c));
        let mut places = Vec::new();
        for word in words.iter().map(String::as_str).chain(pieces).filter(|word| !word.is_empty()) {
            places.extend(self.places_of(&self.project.join(home::expand(word.as_ref()))));
            places.extend(self.on_path.iter().map(|folder| files::join(folder, word.as_bytes())));
            // As in "$ROOT/tools/filter", where the shell supplies the start.
            if let Some((start, rest)) = word.split_once('/')
                && (start.is_empty() || start.starts_with('$'))
            {
                places.extend(self.places_of(&self.project.join(rest)));
            }
        }
        places
    }

    /// Each link on the way to `path`, and where it ends, as far as they are in the project.
    fn places_of(&self, path: &Path) -> Vec<BString> {
        let mut places = Vec::new();
        let mut reached = PathBuf::new();
        let mut rest: Vec<PathBuf> = path.iter().rev().map(Into::into).collect();
        while let Some(name) = rest.pop() {
            if name == Path::new("..") {
                reached.pop();
                continue;
            } else if name == Path::new(".") {
                continue;
            }
            reached.push(name);
            if places.len() < MAX_LINK_HOPS
                && let Ok(target) = reached.read_link()
            {
                places.push(reached.clone());
                reached.pop();
                rest.extend(target.iter().rev().map(PathBuf::from));
            }
        }
        places.push(reached);
        let inside = places.iter().filter_map(|place| files::relative(self.project, place));
        inside.filter(|place| !place.is_empty()).collect()
    }
}

/// The links, tracked or not, that have a risky name at the project's top or lie just below one.
fn risky_links_near_the_top(project: &Path) -> Vec<PathBuf> {
    let mut links = Vec::new();
    for top in files::entries_in(project) {
        if top.file_name() == ".git" || !has_risky_name(&top.file_name().to_string_lossy()) {
            continue;
        }
        let below = WalkDir::new(top.path()).follow_root_links(false).max_depth(2);
        for entry in below.into_iter().flatten() {
            if entry.path_is_symlink() {
                links.push(entry.into_path());
            }
        }
    }
    links
}
