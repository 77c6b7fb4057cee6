//! Compiled files of the user's that a check used, although the task changed their sources.

use bstr::{BString, ByteSlice};
use walkdir::WalkDir;

use super::Workspace;
use crate::files;

const NATIVE_SOURCES: &[&str] = &[".c", ".cc", ".cpp", ".h", ".pyx", ".rs"];

impl Workspace {
    /// The lent extension modules beside `changed` native sources that no command has built again.
    pub fn stale_modules(&self, changed: &[BString]) -> Vec<BString> {
        self.stale(changed, |output, source| {
            let is_module = output.ends_with(b".so") || output.ends_with(b".node");
            let is_native = || NATIVE_SOURCES.iter().any(|ending| source.ends_with_str(ending));
            is_module && files::is_within(source, files::split(output).0) && is_native()
        })
    }

    /// The same for the `dist` folders of a monorepo's packages, which its tests may or may not import.
    pub fn stale_packages(&self, changed: &[BString]) -> Vec<BString> {
        self.stale(changed, |output, source| {
            let (package, name) = files::split(output);
            name == b"dist"
                && !package.is_empty()
                && files::is_within(source, &files::join(package, b"src"))
        })
    }

    fn stale(
        &self,
        changed: &[BString],
        is_made_from: impl Fn(&[u8], &[u8]) -> bool,
    ) -> Vec<BString> {
        let outputs = self
            .record
            .lent
            .all()
            .filter(|output| changed.iter().any(|source| is_made_from(output, source)));
        outputs.filter(|output| !self.is_built_again(output)).cloned().collect()
    }

    fn is_built_again(&self, output: &[u8]) -> bool {
        let root = self.checkout.files();
        let entries =
            WalkDir::new(files::at(&root, output)).follow_root_links(false).into_iter().flatten();
        let mut written = entries
            .filter(|entry| !entry.file_type().is_dir())
            .filter_map(|entry| entry.metadata().ok());
        written.any(|file| files::modified(&file) >= self.record.created)
    }
}
