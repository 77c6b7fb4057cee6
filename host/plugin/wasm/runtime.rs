//! Compiles a plugin, or finds it compiled, and links it to the host.

use std::path::PathBuf;
use std::time::Instant;

use wasmtime::Engine;
use wasmtime::component::{Component, HasSelf, InstancePre, Linker};

use super::bindings;
use super::cache::Cache;
use super::failure::fault;
use super::guest::Guest;
use super::loaded::Loaded;
use crate::base::duration;
use crate::base::error::{Code, Error, Result};
use crate::plugin::declared::package::Package;
use crate::plugin::limit::over_limit;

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

impl Runtime {
    pub fn new(cache_dir: PathBuf, limits: &Limits, busy: Busy) -> Result<Self> {
        let mut config = wasmtime::Config::new();
        config.epoch_interruption(true).native_unwind_info(false).memory_init_cow(false);
        let engine = Engine::new(&config).map_err(|error| fault(&error))?;
        Ok(Self { cache: Cache::new(cache_dir, &engine), engine, limits: limits.clone(), busy })
    }

    pub async fn load(&self, package: &Package) -> Result<Loaded> {
        let about = |error: Error| error.about(format_args!("plugin {}", package.label));
        let component = self.cached_or_compiled(package).await.map_err(about)?;
        self.connect(&component, package)
            .map_err(|error| about(self.too_new(&component).unwrap_or(error)))
    }

    async fn cached_or_compiled(&self, package: &Package) -> Result<Component> {
        let started = Instant::now();
        let plugin = &package.label;
        let (code, digest) = package.code();
        if let Some(component) = self.cache.load(&self.engine, &digest) {
            tracing::debug!(plugin, time = ?started.elapsed(), "loaded a plugin from the cache");
            return Ok(component);
        }
        let _busy = (self.busy)(&format!("Compiling {plugin}, once"));
        let component = self.compile(code, &digest).await?;
        tracing::debug!(plugin, time = ?started.elapsed(), "compiled a plugin");
        Ok(component)
    }

    /// Links the component, and checks that it exports what its manifest promises.
    fn connect(&self, component: &Component, package: &Package) -> Result<Loaded> {
        let loaded = Loaded {
            name: package.label.clone(),
            template: package.template.clone(),
            ready: self.link(component)?,
            limits: self.limits.clone(),
        };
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
        let items = kind.imports(&self.engine).chain(kind.exports(&self.engine));
        let wanted = items
            .filter_map(|(name, _)| interface_version(name))
            .find(|version| is_later(version))?;
        let [major, minor, patch] = INTERFACE;
        let message = format!(
            "it was built for errand:plugin@{wanted}, and this errand has {major}.{minor}.{patch}"
        );
        Some(Code::PluginFault.error(message).hint("upgrade errand"))
    }

    async fn compile(&self, code: &[u8], digest: &str) -> Result<Component> {
        let (sender, compiled) = tokio::sync::oneshot::channel();
        let engine = self.engine.clone();
        let bytes = code.to_vec();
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
            let kind = component.component_type();
            if kind.imports(&self.engine).any(|(name, _)| name.starts_with("wasi:")) {
                wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
            }
            linker.instantiate_pre(component)
        };
        link()
            .map_err(|error| fault(&error).about("it needs something that errand does not provide"))
    }
}

/// The version in a name such as `errand:plugin/log@0.1.0`.
fn interface_version(name: &str) -> Option<&str> {
    let (_, version) = name.strip_prefix("errand:plugin/")?.split_once('@')?;
    Some(version)
}

fn is_later(version: &str) -> bool {
    let numbers = version.split(['.', '-']).map_while(|number| number.parse::<u64>().ok());
    numbers.gt(INTERFACE)
}
