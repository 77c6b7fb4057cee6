//! Turns the names that agents chose into paths that are valid and distinct.

use std::collections::{HashMap, HashSet};

/// Leaves room for a number within the 255 bytes that file systems allow.
const MAX_STEM_BYTES: usize = 200;
const MAX_EXTENSION_BYTES: usize = 16;
const MAX_FOLDERS: usize = 12;

/// The paths given out so far, in lower case, since some file systems ignore case.
#[derive(Default)]
pub struct Names {
    taken: HashSet<String>,
    /// Each folder asked for, and the path that it got.
    folders: HashMap<String, String>,
    /// The last number tried for each name, so that many twins take linear time.
    numbers: HashMap<String, u32>,
}

impl Names {
    pub fn claim(&mut self, wanted: &str) -> String {
        let mut names: Vec<_> =
            wanted.split(['/', '\\']).filter(|name| !matches!(*name, "" | "." | "..")).collect();
        let file = names.pop().unwrap_or("part");
        let mut parent = String::new();
        for folder in names.into_iter().take(MAX_FOLDERS) {
            let key = format!("{parent}{folder}");
            parent = match self.folders.get(&key) {
                Some(path) => path.clone(),
                None => self.unused(&parent, folder) + "/",
            };
            self.folders.insert(key, parent.clone());
        }
        self.unused(&parent, file)
    }

    fn unused(&mut self, parent: &str, name: &str) -> String {
        let mut name = name.replace(|c: char| c.is_control() || c == ':', "_");
        if name.starts_with('.') {
            name.replace_range(..1, "_");
        }
        let dot = name.rfind('.').filter(|dot| name.len() - dot <= MAX_EXTENSION_BYTES);
        let (stem, extension) = name.split_at(dot.unwrap_or(name.len()));
        let stem = &stem[..stem.floor_char_boundary(MAX_STEM_BYTES)];
        let mut path = format!("{parent}{stem}{extension}");
        let number = self.numbers.entry(path.to_lowercase()).or_insert(1);
        while !self.taken.insert(path.to_lowercase()) {
            *number += 1;
            path = format!("{parent}{stem}-{number}{extension}");
        }
        path
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn claim_all(wanted: &[&str]) -> Vec<String> {
        let mut names = Names::default();
        wanted.iter().map(|name| names.claim(name)).collect()
    }

    #[test]
    fn names_stay_inside_the_folder() {
        let claimed =
            claim_all(&["../../evil.bin", "/etc/x", "C:\\a\\b", ".git/config", "..", "a\nb"]);
        assert_eq!(claimed, ["evil.bin", "etc/x", "C_/a/b", "_git/config", "part", "a_b"]);
    }

    #[test]
    fn twins_get_numbers() {
        let claimed = claim_all(&["r.txt", "R.txt", "r-2.txt", "r.txt"]);
        assert_eq!(claimed, ["r.txt", "R-2.txt", "r-2-2.txt", "r-3.txt"]);
    }

    #[test]
    fn a_file_and_a_folder_never_share_a_name() {
        assert_eq!(
            claim_all(&["a", "a/b", "a/c", "d/e", "d"]),
            ["a", "a-2/b", "a-2/c", "d/e", "d-2"]
        );
    }

    #[test]
    fn a_long_name_keeps_its_extension() {
        let claimed = claim_all(&[&format!("{}.txt", "é".repeat(400))]);
        assert_eq!(claimed, [format!("{}.txt", "é".repeat(100))]);
    }
}
