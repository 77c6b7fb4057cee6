//! One call of an exporter: what goes in, what the host keeps meanwhile, and what comes out.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::bindings::artifacts;
use crate::base::error::{Code, Result};
use crate::config::Limits;
use crate::model::Body;
use crate::plugin::access::staging::Staging;
use crate::store::Content;

pub use artifacts::Part as ExportPart;

pub type OpenBody = Box<dyn Fn(&Body) -> Result<Content> + Send>;

pub struct ExportRequest<'a> {
    pub format: &'a str,
    pub options: &'a Value,
    pub summary: Value,
    pub timeline: Value,
    pub parts: Vec<(ExportPart, Body)>,
    pub open: OpenBody,
    pub output_dir: &'a Path,
    pub replace: bool,
}

pub struct Exported {
    pub files: Vec<PathBuf>,
    pub log: String,
}

/// The host's side of one `run` call.
pub struct ExportState {
    pub summary: String,
    pub timeline: String,
    pub parts: Vec<(ExportPart, Body)>,
    open: OpenBody,
    pub staging: Staging,
}

impl ExportState {
    pub fn new(request: ExportRequest, limits: &Limits) -> Result<Self> {
        Ok(Self {
            summary: request.summary.to_string(),
            timeline: request.timeline.to_string(),
            parts: request.parts,
            open: request.open,
            staging: Staging::new(request.output_dir, limits)?,
        })
    }

    pub fn open_part(&self, index: u32) -> Result<Content> {
        let (_, body) = self.part(index)?;
        (self.open)(body)
    }

    pub fn part(&self, index: u32) -> Result<&(ExportPart, Body)> {
        self.parts
            .get(index as usize)
            .ok_or_else(|| Code::NotFound.error(format!("there is no part {index}")))
    }
}
