//! Makes what names a folder by its path name a copy of that folder instead.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, symlink};
use std::path::{Component, Path, PathBuf};

use bstr::ByteSlice;

use super::{files, home};
use crate::sys::no_follow;

/// How much of a file is read at a time. One with a NUL in its first block is not text.
const BLOCK: u64 = 64 << 10;

pub struct Relocation {
    from: PathBuf,
    to: PathBuf,
    /// Each way of writing `from`, with `to` written in the same way.
    spellings: Vec<(Vec<u8>, Vec<u8>)>,
}

impl Relocation {
    /// `from` has its links resolved.
    pub fn new(from: &Path, to: &Path) -> Self {
        let bytes = |path: &Path| path.as_os_str().as_encoded_bytes().to_vec();
        let address = |path: &Path| Some(url::Url::from_file_path(path).ok()?.as_str().into());
        let mut spellings = Vec::new();
        for name in names_of(from) {
            spellings.extend(address(&name).zip(address(to)));
            spellings.push((bytes(&name), bytes(to)));
        }
        Self { from: from.into(), to: to.into(), spellings }
    }

    /// `None` if `text` does not name the folder.
    pub fn in_text(&self, text: &[u8]) -> Option<Vec<u8>> {
        let mut mentions = Vec::new();
        for (old, new) in &self.spellings {
            let starts = text.find_iter(old).filter(|&at| is_whole_path(text, at, at + old.len()));
            mentions.extend(starts.map(|start| (start, start + old.len(), new)));
        }
        if mentions.is_empty() {
            return None;
        }
        mentions.sort();
        let mut rewritten = Vec::new();
        let mut done = 0;
        for (start, end, new) in mentions {
            if start >= done {
                rewritten.extend(&text[done..start]);
                rewritten.extend(new);
                done = end;
            }
        }
        rewritten.extend(&text[done..]);
        Some(rewritten)
    }

    /// Rewrites a text file, and returns whether it had to. It keeps its time, so that neither a
    /// build tool nor errand takes it for changed.
    pub fn in_file(&self, path: &Path) -> io::Result<bool> {
        let Some(text) = read_text(path)? else { return Ok(false) };
        let Some(rewritten) = self.in_text(&text) else { return Ok(false) };
        let found = path.symlink_metadata()?;
        // It may be read-only.
        fs::remove_file(path)?;
        let mut file =
            File::options().write(true).create_new(true).mode(found.mode()).open(path)?;
        file.write_all(&rewritten)?;
        file.set_modified(found.modified()?)?;
        Ok(true)
    }

    /// For a link in the copy: makes it lead where the original does, or to the copy of that.
    pub fn in_link(&self, link: &Path) -> io::Result<()> {
        let target = fs::read_link(link)?;
        let Some(folder) = link.parent().and_then(|folder| folder.strip_prefix(&self.to).ok())
        else {
            return Ok(());
        };
        if target.is_relative() && !climbs_out(folder, &target) {
            return Ok(());
        }
        let original = self.from.join(folder).join(&target);
        // Its last name may be a link too, as a Python's is, which must stay one step of the way.
        let real = match (original.parent(), original.file_name()) {
            (Some(parent), Some(name)) => home::resolve(parent).join(name),
            _ => home::resolve(&original),
        };
        let copy_of = |path: &Path| Some(self.to.join(path.strip_prefix(&self.from).ok()?));
        let moved = match copy_of(&real).or_else(|| copy_of(&home::resolve(&original))) {
            Some(copy) => copy,
            None if target.is_absolute() => return Ok(()),
            None => real,
        };
        let found = link.symlink_metadata()?;
        fs::remove_file(link)?;
        symlink(moved, link)?;
        files::set_time(link, found.mtime(), found.mtime_nsec())
    }

    /// Whether a file of any kind and size may name the folder. Compiled code puts nothing between
    /// its strings, so this does not ask what is beside the name.
    pub fn is_named_in(&self, path: &Path) -> io::Result<bool> {
        let longest = self.spellings.iter().map(|(old, _)| old.len()).max().unwrap_or_default();
        let file = no_follow::open_file(path)?;
        let mut window = Vec::new();
        while (&file).take(BLOCK).read_to_end(&mut window)? > 0 {
            if self.spellings.iter().any(|(old, _)| window.contains_str(old)) {
                return Ok(true);
            }
            window.drain(..window.len().saturating_sub(longest));
        }
        Ok(false)
    }
}

/// Whether `text` names `folder`, or something in it.
pub fn mentions(text: &[u8], folder: &Path) -> bool {
    Relocation::new(folder, folder).in_text(text).is_some()
}

/// `None` for a file that is not text.
pub fn read_text(path: &Path) -> io::Result<Option<Vec<u8>>> {
    let mut file = no_follow::open_file(path)?;
    let mut text = Vec::new();
    (&file).take(BLOCK).read_to_end(&mut text)?;
    if !text.contains(&0) {
        file.read_to_end(&mut text)?;
    }
    Ok((!text.contains(&0)).then_some(text))
}

/// Its own path, and those by which the user reaches it through a link, which tools note as typed.
fn names_of(folder: &Path) -> Vec<PathBuf> {
    let mut names = vec![folder.to_owned()];
    for start in ["PWD", "HOME"].into_iter().filter_map(std::env::var_os) {
        for typed in Path::new(&start).ancestors().filter(|typed| typed.is_absolute()) {
            if let Ok(below) = folder.strip_prefix(home::resolve(typed)) {
                names.push(typed.join(below).components().collect());
            }
        }
    }
    names.sort();
    names.dedup();
    names
}

/// Whether `text[start..end]` is not part of another name, as `/app` is of `/apple` and `/usr/app`.
fn is_whole_path(text: &[u8], start: usize, end: usize) -> bool {
    let is_in_name =
        |byte: &u8| byte.is_ascii_alphanumeric() || b"_-.+@~".contains(byte) || *byte > 127;
    let word_start =
        text[..start].iter().rposition(|byte| !is_in_name(byte)).map_or(0, |at| at + 1);
    let word = &text[word_start..start];
    // As in `-I/app`.
    let is_option = word.starts_with(b"-") && !text[..word_start].ends_with(b"/");
    (word.is_empty() || is_option) && !text.get(end).is_some_and(is_in_name)
}

/// Whether going to `folder` and then to `target` ever leaves the folder that it starts in.
fn climbs_out(folder: &Path, target: &Path) -> bool {
    let step = |depth: usize, part| match part {
        Component::ParentDir => depth.checked_sub(1),
        Component::Normal(_) => Some(depth + 1),
        _ => Some(depth),
    };
    folder.components().chain(target.components()).try_fold(0, step).is_none()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_folder_s_own_path_is_rewritten() {
        let relocation = Relocation::new("/my app".as_ref(), "/new".as_ref());
        let rewritten = |text: &str| relocation.in_text(text.as_bytes()).map(bstr::BString::from);
        assert_eq!(rewritten("#!/my app/x -I/my app:/my app").unwrap(), "#!/new/x -I/new:/new");
        assert_eq!(rewritten("\"file:///my%20app/x\"").unwrap(), "\"file:///new/x\"");
        assert_eq!(rewritten("/my apple /my app-2 /usr/my app ../my app /-x/my app"), None);
    }
}
