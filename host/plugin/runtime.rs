//! Loads components and calls them within their limits.

use std::path::PathBuf;
use std::time::Duration;

use wasmtime::component::{Component, HasSelf, Instance, InstancePre, Linker};
use wasmtime::{Engine, Store, Trap};

use super::bindings::types::Failure;
use super::bindings::{self};
use super::cache::Cache;
use super::clock::Clock;
use super::failure::over_limit;
use super::guest::{Guest, Job, MAX_HANDLES};
use super::package::Package;
use crate::base::duration;
use crate::base::error::{Code, Error, Result};
use crate::base::text::one_line;
use crate::config::Limits;

/// The version of `wit/plugin.wit`.
const INTERFACE: [u64; 3] = [0, 1, 0];

/// Shows that something slow is going on, until what it returns is dropped.
pub type Busy = fn(&str) -> Box<dyn std::any::Any>;

pub struct Runtime {
    engine: Engine,
    cache: Cache,
    limits: Limits,
    busy: Busy,
}

/// A plugin that is compiled and linked. Each call gets a fresh instance.
pub struct Loaded {
    pub(super) name: String,
    pub(super) template: Option<String>,
    pub(super) ready: InstancePre<Guest>,
    pub(super) limits: Limits,
}

impl Runtime {
    pub fn new(cache_dir: PathBuf, limits: &Limits, busy: Busy) -> Result<Self> {
        let mut config = wasmtime::Config::new();
        config.epoch_interruption(true).native_unwind_info(false).memory_init_cow(false);
        let engine = Engine::new(&config).map_err(|error| fault(&error))?;
        Ok(Self { cache: Cache::new(cache_dir, &engine), engine, limits: limits.clone(), busy })
    }

    pub async fn load(&self, package: &Package) -> Result<Loaded> {
        let (name, (code, digest)) = (&package.label, package.code());
        let load = async {
            let component = match self.cache.load(&self.engine, &digest) {
                Some(component) => component,
                None => {
                    let _busy = (self.busy)(&format!("Compiling {name}, once"));
                    self.compile(code, &digest).await?
                }
            };
            self.connect(&component, package)
                .map_err(|error| self.too_new(&component).unwrap_or(error))
        };
        load.await.map_err(|error: Error| error.about(format_args!("plugin {name}")))
    }

    fn connect(&self, component: &Component, package: &Package) -> Result<Loaded> {
        let (name, template, limits) =
            (package.label.clone(), package.template.clone(), self.limits.clone());
        let loaded = Loaded { name, template, ready: self.link(component)?, limits };
        if !package.manifest.tasks.is_empty() {
            loaded.brief_builder()?;
        }
        if !package.manifest.exporters.is_empty() {
            loaded.exporter()?;
        }
        Ok(loaded)
    }

    /// Why a component does not fit, if that is because it was built for a later interface.
    fn too_new(&self, component: &Component) -> Option<Error> {
        let kind = component.component_type();
        let names = kind
            .imports(&self.engine)
            .map(|(name, _)| name)
            .chain(kind.exports(&self.engine).map(|(name, _)| name));
        let versions =
            names.filter_map(|name| Some(name.strip_prefix("errand:plugin/")?.split_once('@')?.1));
        let is_later = |version: &&str| {
            version.split(['.', '-']).map_while(|number| number.parse::<u64>().ok()).gt(INTERFACE)
        };
        let (wanted, [major, minor, patch]) = (versions.into_iter().find(is_later)?, INTERFACE);
        let message = format!(
            "it was built for errand:plugin@{wanted}, and this errand has {major}.{minor}.{patch}"
        );
        Some(Code::PluginFault.error(message).hint("upgrade errand"))
    }

    async fn compile(&self, code: &[u8], digest: &str) -> Result<Component> {
        let (sender, compiled) = tokio::sync::oneshot::channel();
        let (engine, bytes) = (self.engine.clone(), code.to_vec());
        // Not tokio's pool, which would wait for a compile that has run out of time.
        std::thread::spawn(move || sender.send(Component::from_binary(&engine, &bytes)));
        let limit = self.limits.compile_time;
        let late =
            |_| over_limit("compiling it took too long", duration::show(limit), "compile_time");
        let compiled = tokio::time::timeout(limit, compiled).await.map_err(late)?;
        let compiled =
            compiled.map_err(|_| Code::PluginFault.error("the compiler crashed on it"))?;
        let component =
            compiled.map_err(|error| fault(&error).about("it is not a valid component"))?;
        self.cache.save(&component, digest);
        Ok(component)
    }

    fn link(&self, component: &Component) -> Result<InstancePre<Guest>> {
        let link = || {
            let mut linker = Linker::new(&self.engine);
            bindings::Plugin::add_to_linker::<_, HasSelf<_>>(&mut linker, |guest| guest)?;
            // Linking WASI takes longer than a whole call of a small plugin.
            if component
                .component_type()
                .imports(&self.engine)
                .any(|(name, _)| name.starts_with("wasi:"))
            {
                wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
            }
            linker.instantiate_pre(component)
        };
        link()
            .map_err(|error| fault(&error).about("it needs something that errand does not provide"))
    }
}

/// The time that one kind of call may take, and the config key that sets it.
pub(super) struct TimeLimit(pub Duration, pub &'static str);

impl Loaded {
    /// Runs `call` on a fresh instance. Returns its value, the finished job and the plugin's log.
    pub(super) async fn call<T>(
        &self,
        job: Job,
        TimeLimit(limit, limit_key): TimeLimit,
        call: impl AsyncFnOnce(&mut Store<Guest>, Instance) -> wasmtime::Result<Result<T, Failure>>,
    ) -> Result<(T, Job, String)> {
        let (engine, clock) = (self.ready.engine(), Clock::start(limit));
        let expiry = clock.expiry(engine);
        let mut store = Store::new(engine, Guest::new(job, clock, self.limits.memory_mib));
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
        let mut guest = store.into_data();
        let log = guest.log();
        let mut error = match outcome {
            Some(Ok(Ok(value))) => return Ok((value, guest.job, log)),
            Some(Ok(Err(failure))) => failure.into(),
            Some(Err(trap)) => trap.downcast::<Error>().unwrap_or_else(|trap| crash(&trap)),
            None => over_limit("it ran out of time", duration::show(limit), limit_key),
        };
        // The end of the log is where a panic leaves its message.
        if !log.is_empty() {
            let end = &log[log.ceil_char_boundary(log.len().saturating_sub(2000))..];
            let text = format!("{error}\nits log ends:\n{}", end.trim_end());
            error = error.reworded(text);
        }
        Err(error.about(format_args!("plugin {}", self.name)))
    }
}

pub(super) fn fault(error: &wasmtime::Error) -> Error {
    Code::PluginFault.error(one_line(&format!("{error:#}"), 600))
}

fn crash(error: &wasmtime::Error) -> Error {
    let cause = error
        .downcast_ref::<Trap>()
        .map_or_else(|| error.root_cause().to_string(), Trap::to_string);
    Code::PluginFault
        .error(format!("it crashed: {}", one_line(&cause, 600)))
        .hint("tell the plugin's author")
}
