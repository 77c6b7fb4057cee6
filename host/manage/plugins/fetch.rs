//! Gets plugins' bytes from a path, a URL or a git repository. Nothing is run or compiled.

use std::path::Path;

use url::Url;

use crate::app::Errand;
use crate::base::error::{Code, IoContext, Result};
use crate::base::text;
use crate::git::Fetched;
use crate::http::{self, Http};
use crate::plugin::{Package, Place, Source, digest, is_plugin_name};

const MAX_PLUGINS: usize = 500;
const MAX_REDIRECTS: usize = 10;
/// Where a repository keeps copies and fixtures, not what it ships.
const SKIPPED_FOLDERS: &[&str] = &["target", "node_modules", "tests", "vendor"];

/// Files that may be plugins, each with where exactly it came from.
type Found = Vec<(Source, Vec<u8>)>;

impl Errand {
    /// Every plugin at `source`, or with `sha256`, the one that has that digest.
    pub(crate) async fn fetch_plugins(
        &self,
        source: &Source,
        sha256: Option<&str>,
    ) -> Result<Vec<(Source, Package)>> {
        if source.is_open_to_tampering() && sha256.is_none() {
            return Err(Code::Denied
                .error(format!("{source} is not encrypted"))
                .hint("use HTTPS, or pin it with --sha256"));
        }
        let limit = self.config.limits.component_mib.bytes();
        let mut found = match source.place()? {
            Place::Local(path) if path.is_dir() => search_folder(path, limit)?,
            Place::Local(path) => vec![(source.clone(), text::read_named(path, limit)?)],
            Place::Download(url) => {
                let bytes = self.download(url).await.map_err(|error| error.about(source))?;
                vec![(source.clone(), bytes)]
            }
            Place::Git(url) => search_repository(source, url, limit).await?,
        };
        if found.is_empty() {
            return Err(Code::NotFound
                .error(format!("there is no task file or packed component in {source}")));
        }
        if let Some(wanted) = sha256 {
            found = vec![pinned_one(found, wanted, source)?];
        }
        let mut packages = Vec::new();
        for (source, bytes) in found {
            let package = Package::checked(bytes, source.file())?;
            packages.push((source, package));
        }
        Ok(packages)
    }

    async fn download(&self, mut url: Url) -> Result<Vec<u8>> {
        let limits = &self.config.remote;
        let _busy = (self.busy)(&format!("Downloading {url}"));
        let http = Http::new(None, limits.connect_time);
        for _ in 0..MAX_REDIRECTS {
            let request = http.client_for(&url)?.get(url.clone()).timeout(limits.request_time * 10);
            let response = request
                .send()
                .await
                .map_err(|error| Code::Unreachable.error(http::describe(error)))?;
            tracing::debug!("GET {}: {}", http::loggable(&url), response.status());
            match http::redirect_target(&url, &response) {
                Some(target) => url = target?,
                None if response.status().is_success() => {
                    let limit = self.config.limits.component_mib;
                    return http::read_body(response, limit, "limits.component_mib").await;
                }
                None => return Err(Code::Unreachable.error(format!("HTTP {}", response.status()))),
            }
        }
        Err(Code::Protocol.error("it redirects without end"))
    }
}

fn pinned_one(mut found: Found, wanted: &str, source: &Source) -> Result<(Source, Vec<u8>)> {
    let digests: Vec<_> = found.iter().map(|(_, bytes)| digest(bytes)).collect();
    if let Some(position) = digests.iter().position(|digest| digest.eq_ignore_ascii_case(wanted)) {
        return Ok(found.swap_remove(position));
    }
    let actual = digests.join(" or ");
    Err(Code::Denied
        .error(format!("{source} is not what was pinned: its SHA-256 is {actual}, not {wanted}"))
        .hint("find out why it changed before you pin it again"))
}

fn is_searched(name: &str) -> bool {
    !SKIPPED_FOLDERS.contains(&name) && (!name.starts_with('.') || name == ".errand")
}

fn keep(found: &mut Found, source: Source, bytes: Vec<u8>) -> Result<()> {
    if found.len() == MAX_PLUGINS {
        return Err(Code::InvalidInput
            .error(format!("it has more than {MAX_PLUGINS} plugins"))
            .hint("name a smaller folder"));
    }
    found.push((source, bytes));
    Ok(())
}

fn search_folder(root: &Path, limit: u64) -> Result<Found> {
    let mut found = Found::new();
    let mut folders = vec![root.to_owned()];
    while let Some(folder) = folders.pop() {
        for entry in std::fs::read_dir(&folder).cannot_at("read", &folder)?.flatten() {
            let path = entry.path();
            let name = entry.file_name().to_string_lossy().into_owned();
            let kind = entry.file_type().cannot_at("read", &path)?;
            if kind.is_dir() && is_searched(&name) {
                folders.push(path);
            } else if kind.is_file() && is_plugin_name(&name) {
                let bytes = text::read_named(&path, limit)?;
                if Package::is_meant_as_one(&bytes) {
                    keep(&mut found, Source::new(&path.to_string_lossy(), None, None)?, bytes)?;
                }
            }
        }
    }
    found.sort_by(|a, b| a.0.location.cmp(&b.0.location));
    Ok(found)
}

async fn search_repository(source: &Source, url: &str, limit: u64) -> Result<Found> {
    let revision = source.commit.as_deref().or(source.rev.as_deref()).unwrap_or("HEAD");
    let repository = Fetched::from(url, revision).await?;
    let mut found = Found::new();
    for blob in repository.files().await? {
        let Ok(below) =
            Path::new(&blob.path).strip_prefix(source.path.as_deref().unwrap_or_default())
        else {
            continue;
        };
        let is_named = below.as_os_str().is_empty();
        let is_found = is_plugin_name(&blob.path)
            && below.iter().all(|name| is_searched(&name.to_string_lossy()));
        if !is_named && !is_found {
            continue;
        } else if blob.size > limit {
            return Err(Code::InvalidInput
                .error(format!("{} is larger than limits.component_mib allows", blob.path)));
        }
        let bytes = repository.read(&blob).await?;
        if is_named || Package::is_meant_as_one(&bytes) {
            let commit = Some(repository.commit.clone());
            keep(&mut found, Source { commit, path: Some(blob.path), ..source.clone() }, bytes)?;
        }
    }
    Ok(found)
}
