//! How a workspace is put before a command.

use std::path::{Path, PathBuf};

use super::Workspace;
use super::mask::Mask;
use crate::base::error::{IoContext, Result};
use crate::confine::Mount;
use crate::disk::private;

/// What one command is given of the project.
#[derive(Default)]
pub struct View {
    pub mounts: Vec<Mount>,
    pub readable: Vec<PathBuf>,
    pub writable: Vec<PathBuf>,
}

impl Workspace {
    /// The project's own path, wherever mounts allow it: installs and build caches hold that path.
    pub fn root(&self) -> PathBuf {
        if self.project.can_mount { self.project.root.clone() } else { self.checkout.files() }
    }

    /// Where its files really are.
    pub fn files(&self) -> PathBuf {
        self.checkout.files()
    }

    /// Call this for each command, since an overlay can be mounted only once. `work` is for its own use.
    pub fn view(&mut self, work: &Path) -> Result<View> {
        let files = self.checkout.files();
        let project = self.project.root.clone();
        let mut view = View::default();
        for source in &self.sources {
            let folders = source.layout.object_folders().into_iter();
            for (users, seen_at) in folders.zip(self.borrowed_objects(source)) {
                if self.project.can_mount {
                    private::create_dir(&seen_at)?;
                    view.mounts.push(Mount::read_only(users, seen_at));
                } else {
                    view.readable.push(users);
                }
            }
        }
        if !self.project.can_mount {
            // The task may have begun where there were mounts.
            if !self.record.lent.overlaid.is_empty() {
                self.do_without_overlay()?;
                self.repoint_lent()?;
            }
            view.writable.push(files);
        } else if self.record.lent.overlaid.is_empty() {
            view.mounts.push(Mount::writable(files, project));
        } else {
            let mask = match self.mask.take() {
                Some(mask) => mask,
                None => self.build_mask()?,
            };
            let below = vec![mask.folder.clone(), project.clone()];
            self.mask = Some(mask);
            view.mounts.push(Mount::overlay(below, files, work.join("project"), project)?);
        }
        Ok(view)
    }

    fn build_mask(&self) -> Result<Mask> {
        let mask =
            Mask::build(&self.project, &self.record.lent.overlaid, &self.folder.0.join("mask"));
        mask.cannot("lend the project's ignored folders")
    }

    /// Copies what the overlay was to lend, for a file system that will not take one.
    pub fn do_without_overlay(&mut self) -> Result<()> {
        self.mask = None;
        self.record.lent.copy_overlaid(&self.project, &self.checkout)?;
        super::write_json(&self.folder.record(), &self.record)
    }
}
