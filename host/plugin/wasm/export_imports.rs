//! The host functions that an exporter calls: `artifacts` in the WIT.

use std::io::Write;

use wasmtime::component::Resource;

use super::bindings::{Answer, artifacts};
use super::export_state::ExportPart;
use super::guest::Guest;
use crate::base::error::{Code, IoContext};
use crate::plugin::access::staging::Sink;
use crate::store::Content;

/// How much is copied between two looks at the deadline.
const COPY_STEP_BYTES: u64 = 64 << 20;

impl artifacts::Host for Guest {}

type TaskHandle = Resource<artifacts::Task>;

impl artifacts::HostTask for Guest {
    fn summary(&mut self, _: TaskHandle) -> wasmtime::Result<String> {
        Ok(self.export_state()?.summary.clone())
    }

    fn timeline(&mut self, _: TaskHandle) -> wasmtime::Result<String> {
        Ok(self.export_state()?.timeline.clone())
    }

    fn part_count(&mut self, _: TaskHandle) -> wasmtime::Result<u32> {
        Ok(self.export_state()?.parts.len().try_into()?)
    }

    fn part(&mut self, _: TaskHandle, index: u32) -> Answer<ExportPart> {
        Ok(self.export_state()?.part(index).map(|(part, _)| part.clone()).map_err(Into::into))
    }

    fn open(&mut self, _: TaskHandle, index: u32) -> Answer<Resource<Content>> {
        let content = self.export_state()?.open_part(index);
        self.give_handle(content)
    }

    fn drop(&mut self, _: TaskHandle) -> wasmtime::Result<()> {
        Ok(())
    }
}

impl artifacts::HostOutput for Guest {
    fn create(&mut self, _: Resource<artifacts::Output>, path: String) -> Answer<Resource<Sink>> {
        match self.export_state()?.staging.create(&path) {
            Err(error) if error.code == Code::PluginLimit => Err(error.into()),
            created => self.give_handle(created),
        }
    }

    fn drop(&mut self, _: Resource<artifacts::Output>) -> wasmtime::Result<()> {
        Ok(())
    }
}

/// A failed write stops the plugin outright: one that ignored it would publish half a file.
impl artifacts::HostSink for Guest {
    fn write(&mut self, sink: Resource<Sink>, bytes: Vec<u8>) -> Answer<()> {
        self.export_state()?.staging.spend(bytes.len() as u64)?;
        self.table.get_mut(&sink)?.0.write_all(&bytes).cannot("write the export")?;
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
        self.export_state()?.staging.spend(length)?;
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
        self.release(sink)
    }
}
