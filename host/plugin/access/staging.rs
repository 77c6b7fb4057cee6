//! An export's files, kept aside under a quota until the exporter has succeeded.

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use cap_fs_ext::DirExt;
use cap_std::fs::{Dir, OpenOptions};

use super::project_reader::open_folder_below;
use crate::base::error::{Code, Error, IoContext, Result};
use crate::base::logging::OrLog;
use crate::config::Limits;
use crate::model;
use crate::plugin::declared::path::PluginPath;
use crate::plugin::limit::over_limit;
use crate::sys::no_replace::rename_no_replace;

const MAX_DEPTH: usize = 16;

pub struct Sink(pub File);

pub struct Staging {
    output_path: PathBuf,
    output: Dir,
    /// Inside the output folder, so that publishing is a rename. File N is named `N`.
    stage: Dir,
    stage_name: String,
    files: Vec<PluginPath>,
    /// Every path that is taken; a folder's ends in `/`.
    taken: HashSet<String>,
    bytes: u64,
    limits: Limits,
    /// The folders that did not exist before, in the order made.
    made: Vec<PathBuf>,
}

impl Staging {
    pub fn new(output_path: &Path, limits: &Limits) -> Result<Self> {
        let missing = output_path.ancestors().filter(|dir| !dir.exists() && *dir != Path::new(""));
        let mut made: Vec<PathBuf> = missing.map(Into::into).collect();
        made.reverse();
        let stage_name = format!(".errand-export-{}", model::new_id());
        let open = || {
            std::fs::create_dir_all(output_path)?;
            let output = Dir::open_ambient_dir(output_path, cap_std::ambient_authority())?;
            output.create_dir(&stage_name)?;
            io::Result::Ok((output.open_dir_nofollow(&stage_name)?, output))
        };
        let (stage, output) = open().cannot_at("write in", output_path)?;
        Ok(Self {
            output_path: output_path.into(),
            output,
            stage,
            stage_name,
            files: Vec::new(),
            taken: HashSet::new(),
            bytes: 0,
            limits: limits.clone(),
            made,
        })
    }

    pub fn create(&mut self, path: &str) -> Result<Sink> {
        let path = PluginPath::new(path)?;
        let text = path.as_str();
        let folders: Vec<_> = text.match_indices('/').map(|(slash, _)| &text[..slash]).collect();
        if text.split('/').any(|name| name.starts_with('.') || name.len() > 255)
            || folders.len() > MAX_DEPTH
        {
            return Err(Code::Denied.error(format!(
                "{path}: an export has no hidden, overlong or deeply nested name"
            )));
        }
        let is_taken = self.taken.contains(text) || self.taken.contains(&format!("{text}/"));
        if is_taken || folders.iter().any(|folder| self.taken.contains(*folder)) {
            return Err(Code::InvalidInput
                .error(format!("{path} clashes with a file already in this export")));
        }
        let limit = self.limits.export_files;
        self.taken.extend(folders.iter().map(|folder| format!("{folder}/")).chain([text.into()]));
        let folder_count = self.taken.len() - self.files.len() - 1;
        if self.files.len().max(folder_count) >= limit as usize {
            return Err(over_limit("it made too many files", limit, "export_files"));
        }
        let file = self.stage.open_with(
            self.files.len().to_string(),
            OpenOptions::new().write(true).create_new(true),
        );
        let file = file.cannot_at("write in", &self.output_path)?;
        self.files.push(path);
        Ok(Sink(file.into_std()))
    }

    pub fn spend(&mut self, bytes: u64) -> Result<()> {
        self.bytes = self.bytes.saturating_add(bytes);
        if self.bytes > self.limits.export_mib.bytes() {
            return Err(over_limit("it wrote too much", self.limits.export_mib, "export_mib"));
        }
        Ok(())
    }

    /// Moves every file into place, or none.
    pub fn publish(mut self, replace: bool) -> Result<Vec<PathBuf>> {
        let files = std::mem::take(&mut self.files);
        for (index, path) in files.iter().enumerate() {
            if let Err(error) = self.place(index, path, replace) {
                for (index, path) in files[..=index].iter().enumerate() {
                    self.withdraw(index, path).or_log("undo part of an export");
                }
                return Err(self.explain(path, error));
            }
        }
        self.made.clear();
        Ok(files.iter().map(|path| self.output_path.join(path.as_str())).collect())
    }

    fn place(&mut self, index: usize, path: &PluginPath, replace: bool) -> io::Result<()> {
        let (folders, name) = path.split();
        let mut dir = self.output.try_clone()?;
        let mut dir_path = self.output_path.clone();
        for folder in folders {
            dir_path.push(folder);
            if dir.create_dir(folder).is_ok() {
                self.made.push(dir_path.clone());
            }
            dir = dir.open_dir_nofollow(folder)?;
        }
        match dir.symlink_metadata(name) {
            Ok(existing) if existing.is_dir() => return Err(io::ErrorKind::IsADirectory.into()),
            Ok(_) if replace => dir.rename(name, &self.stage, format!("{index}.old"))?,
            Ok(_) => return Err(io::ErrorKind::AlreadyExists.into()),
            Err(_) => {}
        }
        rename_no_replace(&self.stage, &index.to_string(), &dir, name)
    }

    /// Undoes as much of [`Self::place`] as happened.
    fn withdraw(&self, index: usize, path: &PluginPath) -> io::Result<()> {
        let (folders, name) = path.split();
        let dir = open_folder_below(&self.output, folders)?;
        if !self.stage.exists(index.to_string()) {
            dir.remove_file(name)?;
        }
        let replaced = format!("{index}.old");
        if self.stage.symlink_metadata(&replaced).is_ok() {
            self.stage.rename(replaced, &dir, name)?;
        }
        Ok(())
    }

    fn explain(&self, path: &PluginPath, error: io::Error) -> Error {
        let path = self.output_path.join(path.as_str());
        let refusal = |why| {
            Code::AlreadyExists.error(format!("{} {why}, so nothing was exported", path.display()))
        };
        match error.kind() {
            io::ErrorKind::AlreadyExists => {
                refusal("already exists").hint("pass --force to replace it")
            }
            io::ErrorKind::IsADirectory => {
                refusal("is a folder").hint("choose another --output-dir")
            }
            io::ErrorKind::NotADirectory => {
                refusal("is behind a link or a file").hint("choose another --output-dir")
            }
            _ => Code::Io.error(format!("cannot write {}", path.display())).because(error),
        }
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        self.output.remove_dir_all(&self.stage_name).or_log("remove an export's staging folder");
        for folder in self.made.iter().rev() {
            std::fs::remove_dir(folder).or_log("remove a failed export's folder");
        }
    }
}
