//! Where a plugin came from.

use std::fmt;

use serde::{Deserialize, Serialize};
use url::Url;

use crate::base::error::{Code, IoContext, Result};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Source {
    /// An absolute path, an HTTPS URL or a git URL.
    #[serde(rename = "source")]
    pub location: String,
    /// In a git repository: the branch, tag or commit that was asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rev: Option<String>,
    /// In a git repository: the commit that it was taken from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
    /// In a git repository: a file, or a folder to search.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
}

pub enum Place<'a> {
    Local(&'a std::path::Path),
    Download(Url),
    Git(&'a str),
}

impl Source {
    pub fn new(location: &str, rev: Option<String>, path: Option<String>) -> Result<Self> {
        let mut source = Self { location: location.into(), rev, commit: None, path };
        match source.place()? {
            Place::Git(_) => {}
            _ if source.rev.is_some() || source.path.is_some() => {
                return Err(Code::Usage.error("--rev and --path apply only to a git URL"));
            }
            Place::Local(path) => {
                source.location =
                    std::path::absolute(path).cannot_at("find", path)?.display().to_string()
            }
            Place::Download(_) => {}
        }
        Ok(source)
    }

    /// A URL that ends in `.md` or `.wasm` is a file to download; any other is a git repository.
    pub fn place(&self) -> Result<Place<'_>> {
        let location = self.location.strip_prefix("git+").unwrap_or(&self.location);
        let url = match Url::parse(location) {
            Ok(url) if location.contains("://") => url,
            _ if is_scp_address(location) => return Ok(Place::Git(location)),
            _ => return Ok(Place::Local(self.location.as_ref())),
        };
        let is_web = matches!(url.scheme(), "http" | "https");
        if url.password().is_some() || (is_web && !url.username().is_empty()) {
            return Err(Code::InvalidInput
                .error("the address holds credentials, and errand stores none")
                .hint("let git's credential helper or ssh supply them"));
        }
        match url.scheme() {
            _ if is_web && location == self.location && is_plugin_name(url.path()) => {
                Ok(Place::Download(url))
            }
            "http" | "https" | "ssh" | "git" | "file" => Ok(Place::Git(location)),
            other => {
                Err(Code::InvalidInput
                    .error(format!("a plugin cannot come from a {other}: address")))
            }
        }
    }

    /// Whether someone on the way could change what arrives.
    pub fn is_open_to_tampering(&self) -> bool {
        let location = self.location.trim_start_matches("git+").to_lowercase();
        location.starts_with("http:") || location.starts_with("git:")
    }

    /// The same file, whichever revision of it.
    pub fn is_same_place(&self, other: &Self) -> bool {
        (&self.location, &self.path) == (&other.location, &other.path)
    }

    pub fn file(&self) -> &std::path::Path {
        self.path.as_ref().unwrap_or(&self.location).as_ref()
    }
}

/// Git's short form for ssh: `user@host:path`.
fn is_scp_address(location: &str) -> bool {
    location.split_once(':').is_some_and(|(host, _)| host.contains('@') && !host.contains('/'))
}

pub fn is_plugin_name(path: &str) -> bool {
    path.ends_with(".md") || path.ends_with(".wasm")
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.location)?;
        if let Some(path) = &self.path {
            write!(f, " {path}")?;
        }
        if let Some(commit) = &self.commit {
            write!(f, " at {commit:.12}")?;
        }
        Ok(())
    }
}
