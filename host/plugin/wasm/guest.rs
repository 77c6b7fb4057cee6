//! All that one call of a plugin can reach, and the limits on it.

use std::collections::VecDeque;

use wasmtime::ResourceLimiter;
use wasmtime::component::{Resource, ResourceTable};
use wasmtime_wasi::p2::pipe::MemoryOutputPipe;
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

use super::bindings::{Answer, log, types};
use super::brief_state::BriefState;
use super::clock::Clock;
use super::export_state::ExportState;
use crate::base::error::{Code, IoContext, Result};
use crate::config::Mib;
use crate::plugin::limit::over_limit;
use crate::store::Content;

/// Most handles hold a file open, and a process is commonly allowed 1,024.
pub const MAX_HANDLES: usize = 512;
const MAX_READ_BYTES: u32 = 4 << 20;
const MAX_LOG_BYTES: usize = 16 * 1024;
const MAX_PRINTED_BYTES: usize = 4 << 20;

/// What the host keeps during a call, by the kind of call.
pub enum CallState {
    Brief(Box<BriefState>),
    Export(Box<ExportState>),
}

pub struct Guest {
    pub table: ResourceTable,
    pub clock: Clock,
    pub memory: MemoryBudget,
    pub state: CallState,
    log: VecDeque<u8>,
    /// Empty: no files, network, environment or terminal. Made only if the plugin uses WASI.
    wasi: Option<WasiCtx>,
    /// Its standard output and error, which count as its log.
    printed: MemoryOutputPipe,
}

impl Guest {
    pub fn new(state: CallState, clock: Clock, memory_limit: Mib) -> Self {
        let mut table = ResourceTable::new();
        table.set_max_capacity(MAX_HANDLES);
        let memory = MemoryBudget { used: 0, limit: memory_limit };
        Self {
            table,
            clock,
            memory,
            state,
            log: VecDeque::new(),
            wasi: None,
            printed: MemoryOutputPipe::new(MAX_PRINTED_BYTES),
        }
    }

    pub fn brief_state(&mut self) -> Result<&mut BriefState> {
        match &mut self.state {
            CallState::Brief(state) => Ok(state),
            CallState::Export(_) => Err(Code::Denied.error("an exporter cannot read the project")),
        }
    }

    pub fn export_state(&mut self) -> Result<&mut ExportState> {
        match &mut self.state {
            CallState::Export(state) => Ok(state),
            CallState::Brief(_) => Err(Code::Denied.error("a brief builder cannot export")),
        }
    }

    /// Gives the plugin a handle, or the reason why not.
    pub fn give_handle<T: Send + 'static>(&mut self, value: Result<T>) -> Answer<Resource<T>> {
        let too_many =
            |_| Code::PluginLimit.error(format!("it holds more than {MAX_HANDLES} handles open"));
        match value {
            Ok(value) => Ok(Ok(self.table.push(value).map_err(too_many)?)),
            Err(error) => Ok(Err(error.into())),
        }
    }

    pub fn release<T: 'static>(&mut self, handle: Resource<T>) -> wasmtime::Result<()> {
        self.table.delete(handle)?;
        Ok(())
    }

    fn add_to_log(&mut self, bytes: &[u8]) {
        self.log.extend(&bytes[bytes.len().saturating_sub(MAX_LOG_BYTES)..]);
        self.log.drain(..self.log.len().saturating_sub(MAX_LOG_BYTES));
    }

    pub fn log(&mut self) -> String {
        self.add_to_log(&self.printed.contents());
        String::from_utf8_lossy(self.log.make_contiguous()).into_owned()
    }
}

impl WasiView for Guest {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        let empty = || {
            let mut builder = WasiCtx::builder();
            builder.allow_tcp(false).allow_udp(false).allow_ip_name_lookup(false);
            builder.stdout(self.printed.clone()).stderr(self.printed.clone());
            builder.max_random_size(MAX_READ_BYTES.into()).build()
        };
        WasiCtxView { ctx: self.wasi.get_or_insert_with(empty), table: &mut self.table }
    }
}

impl log::Host for Guest {
    fn write(&mut self, line: String) -> wasmtime::Result<()> {
        self.add_to_log((line + "\n").as_bytes());
        Ok(())
    }
}

impl types::Host for Guest {}

impl types::HostSource for Guest {
    fn size(&mut self, source: Resource<Content>) -> wasmtime::Result<u64> {
        Ok(self.table.get(&source)?.size())
    }

    fn read(&mut self, source: Resource<Content>, offset: u64, max: u32) -> Answer<Vec<u8>> {
        let read = self.table.get(&source)?.read(offset, max.min(MAX_READ_BYTES).into());
        Ok(read.cannot("read the source").map_err(Into::into))
    }

    fn drop(&mut self, source: Resource<Content>) -> wasmtime::Result<()> {
        self.release(source)
    }
}

/// One budget for all memories and tables together; wasmtime's own counts each apart.
pub struct MemoryBudget {
    used: u64,
    limit: Mib,
}

impl MemoryBudget {
    fn spend(&mut self, bytes: usize) -> wasmtime::Result<bool> {
        self.used = self.used.saturating_add(bytes as u64);
        if self.used > self.limit.bytes() {
            return Err(over_limit("it used too much memory", self.limit, "memory_mib").into());
        }
        Ok(true)
    }
}

impl ResourceLimiter for MemoryBudget {
    fn memory_growing(
        &mut self,
        current: usize,
        desired: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.spend(desired - current)
    }

    fn table_growing(
        &mut self,
        current: usize,
        desired: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.spend((desired - current).saturating_mul(size_of::<usize>()))
    }

    fn instances(&self) -> usize {
        200
    }

    fn tables(&self) -> usize {
        200
    }

    fn memories(&self) -> usize {
        16
    }
}
