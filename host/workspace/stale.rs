//! Compiled files of the user's that a check used, although the task changed their sources.

use bstr::{BString, ByteSlice};

use super::Workspace;
use crate::disk::files;

const NATIVE_SOURCES: &[&str] = &[".c", ".cc", ".cpp", ".h", ".pyx", ".rs"];

impl Workspace {
    /// The lent extension modules that are named after a `changed` source beside them, and that no
    /// command has built again.
    pub fn stale_modules(&self, changed: &[BString]) -> Vec<BString> {
        self.stale(changed, |output, source| {
            is_module_near(output, source) && stem(output) == stem(source)
        })
    }

    /// The same for what the check may or may not use: other modules near such a source, and the `dist`
    /// folders of packages.
    pub fn doubtful_outputs(&self, changed: &[BString]) -> Vec<BString> {
        self.stale(changed, |output, source| {
            let (package, name) = files::split(output);
            // At the top of any other project, that folder holds releases.
            let is_node = || self.checkout.entry(b"package.json").is_some();
            let is_package = name == b"dist" && (!package.is_empty() || is_node());
            (is_package && files::is_within(source, &files::join(package, b"src")))
                || is_module_near(output, source)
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
        let entries = files::walk(&self.checkout.files(), output);
        let mut written =
            entries.filter_map(|entry| entry.metadata().ok()).filter(|file| !file.is_dir());
        written.any(|file| files::modified(&file) >= self.record.created)
    }
}

fn is_module_near(output: &[u8], source: &[u8]) -> bool {
    (output.ends_with(b".so") || output.ends_with(b".node"))
        && files::is_within(source, files::split(output).0)
        && NATIVE_SOURCES.iter().any(|ending| source.ends_with_str(ending))
}

/// The folder, and the name up to its first dot: Python puts its version after that.
fn stem(path: &[u8]) -> (&[u8], Option<&[u8]>) {
    let (folder, name) = files::split(path);
    (folder, name.split_str(".").next())
}
