//! From the path that an agent wrote to a URI below the project root.

use errand_report::text::uri_path;

/// `None` if the path names nothing in the project.
pub fn relative_uri(path: &str, project: Option<&str>) -> Option<String> {
    let path = path.strip_prefix("file://").unwrap_or(path).replace('\\', "/");
    let below_root = project.and_then(|root| path.strip_prefix(root)?.strip_prefix('/'));
    let path = below_root.unwrap_or(&path);
    // A drive, such as `C:/`, or a scheme.
    if path.starts_with('/') || path.contains(":/") {
        return None;
    }
    let mut names = Vec::new();
    for name in path.split('/') {
        match name {
            "" | "." => {}
            ".." => _ = names.pop()?,
            name => names.push(name),
        }
    }
    (!names.is_empty()).then(|| uri_path(&names.join("/")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_in_the_project_become_relative_uris() {
        for (path, uri) in [
            ("./src//a b#é%.rs", "src/a%20b%23%C3%A9%25.rs"),
            ("/repo/src/../a.rs", "a.rs"),
            ("file:///repo/a.rs", "a.rs"),
            ("src\\a.rs", "src/a.rs"),
            ("a:b?.rs", "a%3Ab%3F.rs"),
        ] {
            assert_eq!(relative_uri(path, Some("/repo")).as_deref(), Some(uri));
        }
    }

    #[test]
    fn other_paths_have_none() {
        for path in ["", ".", "../a", "/repository/a", "C:\\a", "https://example.com/a"] {
            assert_eq!(relative_uri(path, Some("/repo")), None, "{path}");
        }
    }
}
