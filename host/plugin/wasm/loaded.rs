//! Calls a compiled plugin within its limits.

use std::path::Path;
use std::time::{Duration, Instant};

use serde_json::Value;
use wasmtime::Store;
use wasmtime::component::{Instance, InstancePre, Resource};

use super::bindings::types::Failure;
use super::bindings::{brief_builder, exporter};
use super::brief_state::{BriefRequest, BriefState, Built};
use super::clock::Clock;
use super::export_state::{ExportRequest, ExportState, Exported};
use super::failure::{crash, fault};
use super::guest::{CallState, Guest, MAX_HANDLES};
use crate::base::duration;
use crate::base::error::{Error, Result};
use crate::config::Limits;
use crate::disk::hidden::Hidden;
use crate::plugin::access::resolved::Resolved;
use crate::plugin::declared::manifest::Manifest;
use crate::plugin::declared::task_spec::TaskSpec;
use crate::plugin::limit::over_limit;

/// How much of a failed plugin's log goes into the error.
const LOG_TAIL_BYTES: usize = 2000;

/// A plugin that is compiled and linked. Each call gets a fresh instance.
pub struct Loaded {
    pub(super) name: String,
    pub(super) template: Option<String>,
    pub(super) ready: InstancePre<Guest>,
    pub(super) limits: Limits,
}

/// The time that one kind of call may take, and the config key that sets it.
struct TimeLimit {
    time: Duration,
    key: &'static str,
}

impl Loaded {
    pub(super) fn brief_builder(&self) -> Result<brief_builder::GuestIndices> {
        brief_builder::GuestIndices::new(&self.ready).map_err(|error| {
            fault(&error).about("its manifest has tasks, but it has no brief builder")
        })
    }

    pub(super) fn exporter(&self) -> Result<exporter::GuestIndices> {
        exporter::GuestIndices::new(&self.ready)
            .map_err(|error| fault(&error).about("its manifest has exporters, but it exports none"))
    }

    /// Finds a syntax error in a task file without rendering it, so nothing is read.
    pub async fn check_template(&self, manifest: &Manifest) -> Result<()> {
        let [task] = &manifest.tasks[..] else { return Ok(()) };
        if self.template.is_none() {
            return Ok(());
        }
        let task = &TaskSpec { reads: Vec::new(), workdir: None, ..task.clone() };
        let request = BriefRequest {
            task,
            payload: &Value::Null,
            text: None,
            project: Path::new("/"),
            state_folders: &[],
            hidden: Hidden::default(),
            resolved: Resolved::default(),
        };
        self.build(request).await.map(drop)
    }

    pub async fn build(&self, request: BriefRequest<'_>) -> Result<Built> {
        let state = CallState::Brief(BriefState::new(request, self.template.clone())?.into());
        let builder = self.brief_builder()?;
        let limit = self.limits.brief_mib;
        let time = TimeLimit { time: self.limits.brief_time, key: "brief_time" };
        let call = self.call(state, time, async |store, instance| {
            let inputs = Resource::new_own(0);
            let plan = Resource::new_own(0);
            let built =
                builder.load(&mut *store, &instance)?.call_build(store, inputs, plan).await?;
            if built.as_ref().is_ok_and(|body| body.len() as u64 > limit.bytes()) {
                return Err(over_limit("its brief is too large", limit, "brief_mib").into());
            }
            Ok(built)
        });
        let (body, CallState::Brief(state), log) = call.await? else {
            unreachable!("a call keeps its state")
        };
        Ok(state.finish(body, log))
    }

    /// After any failure the output folder is as it was.
    pub async fn export(&self, request: ExportRequest<'_>) -> Result<Exported> {
        let format = request.format;
        let options = request.options.to_string();
        let replace = request.replace;
        let exporter = self.exporter()?;
        let state = CallState::Export(ExportState::new(request, &self.limits)?.into());
        let time = TimeLimit { time: self.limits.export_time, key: "export_time" };
        let call = self.call(state, time, async |store, instance| {
            let task = Resource::new_own(0);
            let output = Resource::new_own(0);
            let exporter = exporter.load(&mut *store, &instance)?;
            exporter.call_run(store, format, &options, task, output).await
        });
        let ((), CallState::Export(state), log) = call.await? else {
            unreachable!("a call keeps its state")
        };
        Ok(Exported { files: state.staging.publish(replace)?, log })
    }

    /// Runs `call` on a fresh instance. Returns its value, the finished state and the plugin's log.
    async fn call<T>(
        &self,
        state: CallState,
        limit: TimeLimit,
        call: impl AsyncFnOnce(&mut Store<Guest>, Instance) -> wasmtime::Result<Result<T, Failure>>,
    ) -> Result<(T, CallState, String)> {
        let started = Instant::now();
        let engine = self.ready.engine();
        let clock = Clock::start(limit.time);
        let expiry = clock.expiry(engine);
        let mut store = Store::new(engine, Guest::new(state, clock, self.limits.memory_mib));
        store.limiter(|guest| &mut guest.memory);
        store.set_max_component_handles(4 * MAX_HANDLES);
        store.set_hostcall_fuel(self.limits.memory_mib.bytes() as usize);
        store.set_epoch_deadline(1);
        store.epoch_deadline_async_yield_and_update(1);

        let work = async {
            let instance = self.ready.instantiate_async(&mut store).await?;
            call(&mut store, instance).await
        };
        let outcome = tokio::select! {
            biased;
            () = expiry => None,
            outcome = work => Some(outcome),
        };
        tracing::debug!(plugin = self.name, time = ?started.elapsed(), "called a plugin");
        let mut guest = store.into_data();
        let log = guest.log();
        let error = match outcome {
            Some(Ok(Ok(value))) => return Ok((value, guest.state, log)),
            Some(Ok(Err(failure))) => failure.into(),
            Some(Err(trap)) => trap.downcast::<Error>().unwrap_or_else(|trap| crash(&trap)),
            None => over_limit("it ran out of time", duration::show(limit.time), limit.key),
        };
        Err(with_log_tail(error, &log).about(format_args!("plugin {}", self.name)))
    }
}

/// The end of the log is where a panic leaves its message.
fn with_log_tail(error: Error, log: &str) -> Error {
    if log.is_empty() {
        return error;
    }
    let tail = &log[log.ceil_char_boundary(log.len().saturating_sub(LOG_TAIL_BYTES))..];
    let text = format!("{error}\nits log ends:\n{}", tail.trim_end());
    error.reworded(text)
}
