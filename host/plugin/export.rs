//! Calls an exporter.

use std::path::{Path, PathBuf};

use serde_json::Value;
use wasmtime::component::Resource;

use super::bindings::{Answer, artifacts, exporter};
use super::guest::{Guest, Job};
use super::runtime::{Loaded, TimeLimit, fault};
use super::staging::{Sink, Staging};
use crate::base::error::{Code, IoContext, Result};
use crate::model::Body;
use crate::store::Content;

/// How much is copied between two looks at the deadline.
const COPY_STEP_BYTES: u64 = 64 << 20;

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
pub struct Exporting {
    summary: String,
    timeline: String,
    parts: Vec<(ExportPart, Body)>,
    open: OpenBody,
    staging: Staging,
}

impl Exporting {
    fn part(&self, index: u32) -> Result<&(ExportPart, Body)> {
        self.parts
            .get(index as usize)
            .ok_or_else(|| Code::NotFound.error(format!("there is no part {index}")))
    }
}

impl Loaded {
    pub(super) fn exporter(&self) -> Result<exporter::GuestIndices> {
        exporter::GuestIndices::new(&self.ready)
            .map_err(|error| fault(&error).about("its manifest has exporters, but it exports none"))
    }

    /// After any failure the output folder is as it was.
    pub async fn export(&self, request: ExportRequest<'_>) -> Result<Exported> {
        let ExportRequest { format, options, summary, timeline, parts, open, output_dir, replace } =
            request;
        let (exporter, options) = (self.exporter()?, options.to_string());
        let staging = Staging::new(output_dir, &self.limits)?;
        let job = Job::Export(
            Exporting {
                summary: summary.to_string(),
                timeline: timeline.to_string(),
                parts,
                open,
                staging,
            }
            .into(),
        );
        let time = TimeLimit(self.limits.export_time, "export_time");
        let call = self.call(job, time, async |store, instance| {
            let (task, output) = (Resource::new_own(0), Resource::new_own(0));
            exporter
                .load(&mut *store, &instance)?
                .call_run(store, format, &options, task, output)
                .await
        });
        let ((), Job::Export(exporting), log) = call.await? else {
            unreachable!("a call keeps its job")
        };
        Ok(Exported { files: exporting.staging.publish(replace)?, log })
    }
}

impl artifacts::Host for Guest {}

type TaskHandle = Resource<artifacts::Task>;

impl artifacts::HostTask for Guest {
    fn summary(&mut self, _: TaskHandle) -> wasmtime::Result<String> {
        Ok(self.exporting()?.summary.clone())
    }

    fn timeline(&mut self, _: TaskHandle) -> wasmtime::Result<String> {
        Ok(self.exporting()?.timeline.clone())
    }

    fn part_count(&mut self, _: TaskHandle) -> wasmtime::Result<u32> {
        Ok(self.exporting()?.parts.len().try_into()?)
    }

    fn part(&mut self, _: TaskHandle, index: u32) -> Answer<ExportPart> {
        Ok(self.exporting()?.part(index).map(|(part, _)| part.clone()).map_err(Into::into))
    }

    fn open(&mut self, _: TaskHandle, index: u32) -> Answer<Resource<Content>> {
        let exporting = self.exporting()?;
        let content = exporting.part(index).and_then(|(_, body)| (exporting.open)(body));
        self.hand_over(content)
    }

    fn drop(&mut self, _: TaskHandle) -> wasmtime::Result<()> {
        Ok(())
    }
}

impl artifacts::HostOutput for Guest {
    fn create(&mut self, _: Resource<artifacts::Output>, path: String) -> Answer<Resource<Sink>> {
        match self.exporting()?.staging.create(&path) {
            Err(error) if error.code == Code::PluginLimit => Err(error.into()),
            created => self.hand_over(created),
        }
    }

    fn drop(&mut self, _: Resource<artifacts::Output>) -> wasmtime::Result<()> {
        Ok(())
    }
}

/// A failed write stops the plugin outright: one that ignored it would publish half a file.
impl artifacts::HostSink for Guest {
    fn write(&mut self, sink: Resource<Sink>, bytes: Vec<u8>) -> Answer<()> {
        self.exporting()?.staging.spend(bytes.len() as u64)?;
        std::io::Write::write_all(&mut self.table.get_mut(&sink)?.0, &bytes)
            .cannot("write the export")?;
        Ok(Ok(()))
    }

    async fn copy(
        &mut self,
        sink: Resource<Sink>,
        source: Resource<Content>,
        offset: u64,
        length: u64,
    ) -> Answer<()> {
        let source = self.table.get(&source)?.clone();
        let (start, length) = source.clamp(offset, length);
        self.exporting()?.staging.spend(length)?;
        let file = &mut self.table.get_mut(&sink)?.0;
        for done in (0..length).step_by(COPY_STEP_BYTES as usize) {
            if done > 0 {
                tokio::task::yield_now().await;
            }
            source
                .copy(start + done, COPY_STEP_BYTES.min(length - done), file)
                .cannot("write the export")?;
        }
        Ok(Ok(()))
    }

    fn drop(&mut self, sink: Resource<Sink>) -> wasmtime::Result<()> {
        self.take_back(sink)
    }
}
