//! One user's errand: their config, plugins and store, each opened when a command first needs it.
//!
//! The modules above add what it can do, each in its own `impl Errand`.

mod changes;
pub(crate) mod pins;

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::mpsc;
use std::time::{Duration, Instant};

pub use changes::Changes;

use crate::a2a::card::Card;
use crate::a2a::{CallOptions, Client, Transport};
use crate::base::error::Result;
use crate::base::logging::OrLog;
use crate::config::Config;
use crate::disk::home::Home;
use crate::disk::process_lock::ProcessLock;
use crate::plugin::{Busy, Catalog, Loaded, Package, Plugin, Runtime};
use crate::queue::lost;
use crate::store::Store;
use crate::workspace;

/// Most recoveries are over by then, so that a command shows their outcome. A slow one goes on alone.
const RECOVERY_PATIENCE: Duration = Duration::from_secs(1);

pub struct Errand {
    pub home: Home,
    pub config: Config,
    pub catalog: Catalog,
    /// What this command adds to its calls to remote agents.
    pub(crate) call_options: CallOptions,
    pub busy: Busy,
    store: OnceCell<Store>,
    /// By name.
    plugins: RefCell<HashMap<String, Rc<ReadyPlugin>>>,
    listener: changes::Listener,
    /// By the agent's name.
    pub(crate) remotes: RefCell<HashMap<String, Rc<Remote>>>,
}

pub struct ReadyPlugin {
    pub loaded: Loaded,
    pub digest: String,
}

/// The connection to one remote agent.
pub struct Remote {
    pub name: String,
    pub client: Client,
    pub card: Card,
    pub was_cached: bool,
    pub transport: Rc<Transport>,
}

impl Errand {
    pub fn open(home: Home) -> Result<Self> {
        let config = Config::load(&home.config_file())?;
        Ok(Self::with_config(home, config))
    }

    /// For work that was submitted earlier, and has the settings that matter stored with it. An edit
    /// that has broken the config since must not fail it.
    pub(crate) fn open_for_queued_work(home: Home) -> Self {
        let config = Config::load(&home.config_file()).or_log("read the config");
        Self::with_config(home, config.unwrap_or_default())
    }

    pub(crate) fn with_config(home: Home, config: Config) -> Self {
        Self {
            catalog: Catalog::new(home.plugins_dir()),
            home,
            config,
            call_options: CallOptions::default(),
            busy: |_| Box::new(()),
            store: OnceCell::new(),
            plugins: RefCell::default(),
            listener: changes::Listener::default(),
            remotes: RefCell::default(),
        }
    }

    /// The first call also takes back a half-applied change, and has any lost run recovered.
    pub(crate) fn store(&self) -> Result<&Store> {
        if let Some(store) = self.store.get() {
            return Ok(store);
        }
        let store = Store::open(&self.home.store_dir())?;
        workspace::undo_interrupted(store.dir());
        // A full disk must not keep a command from reading.
        if let Some(recoveries) = lost::start_recoveries(&store).or_log("recover lost runs") {
            wait_briefly_for(&recoveries)?;
        }
        Ok(self.store.get_or_init(|| store))
    }

    /// Checked and loaded once for each process.
    pub(crate) async fn load_from_catalog(&self, plugin: &Plugin) -> Result<Rc<ReadyPlugin>> {
        let name = &plugin.manifest().name;
        if let Some(loaded) = self.plugins.borrow().get(name) {
            return Ok(loaded.clone());
        }
        let package = self.catalog.package(plugin)?;
        let loaded =
            Rc::new(ReadyPlugin { loaded: self.load(&package).await?, digest: package.digest });
        Ok(self.plugins.borrow_mut().entry(name.clone()).or_insert(loaded).clone())
    }

    pub async fn load(&self, package: &Package) -> Result<Loaded> {
        Runtime::new(self.home.compiled_dir(), &self.config.limits, self.busy)?.load(package).await
    }
}

fn wait_briefly_for(processes: &[ProcessLock]) -> Result<()> {
    let deadline = Instant::now() + RECOVERY_PATIENCE;
    let (exited, exits) = mpsc::channel();
    for process in processes {
        let exited = exited.clone();
        process.on_release(move || _ = exited.send(()))?;
    }
    for _ in processes {
        if exits.recv_timeout(deadline.saturating_duration_since(Instant::now())).is_err() {
            break;
        }
    }
    Ok(())
}
