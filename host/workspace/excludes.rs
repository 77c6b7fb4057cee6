//! What a private repository ignores, beyond what the project's own ignore files say.

use std::fs;
use std::path::PathBuf;

use bstr::{BString, ByteSlice};

use super::source::Source;
use super::usual;

/// What the user ignores without the project saying so, and those of `paths` that are in `source`.
pub fn patterns(source: &Source, paths: &[BString]) -> Vec<u8> {
    let users = [
        source.config.file("core.excludesfile", "ignore"),
        source.layout.common_dir.join("info/exclude"),
    ];
    let mut patterns = (usual::ignore_patterns(source.git.root()).join("\n") + "\n").into_bytes();
    // Where the project commits such a folder, as a test's fixture, a new file in it is work.
    for folder in source.folders.paths().filter(|folder| usual::is_packages(folder)) {
        patterns.push(b'!');
        patterns.extend(pattern_for(folder));
    }
    patterns.extend(joined(&users));
    let own = paths.iter().filter_map(|path| path.strip_prefix(source.prefix.as_bytes()));
    patterns.extend(own.flat_map(pattern_for));
    patterns
}

/// The line of an ignore file that matches `path`.
fn pattern_for(path: &[u8]) -> Vec<u8> {
    let mut pattern = vec![b'/'];
    for &byte in path {
        match byte {
            b'\n' => pattern.push(b'?'),
            b'*' | b'?' | b'[' | b'\\' | b' ' => pattern.extend([b'\\', byte]),
            _ => pattern.push(byte),
        }
    }
    pattern.push(b'\n');
    pattern
}

/// The contents of those files that exist, one after the other.
fn joined(paths: &[PathBuf]) -> Vec<u8> {
    let mut all = Vec::new();
    for content in paths.iter().filter_map(|path| fs::read(path).ok()) {
        // Git skips a byte order mark only at the start of a file.
        all.extend(content.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&content));
        all.push(b'\n');
    }
    all
}
