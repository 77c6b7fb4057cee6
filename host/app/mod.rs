//! What errand does, apart from how it is asked or how the answer is shown.

pub mod changes;

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;

use crate::a2a::CallOptions;
use crate::base::error::Result;
use crate::config::Config;
use crate::disk::home::Home;
use crate::plugin::{Busy, Catalog, Loaded, Package, Plugin, Runtime};
use crate::store::Store;
use crate::{remote, run};

/// One user's errand. Nothing is opened until a command needs it.
pub struct Errand {
    pub home: Home,
    pub config: Config,
    pub catalog: Catalog,
    /// What this command adds to its calls to remote agents.
    pub(crate) call_options: CallOptions,
    pub busy: Busy,
    store: OnceCell<Store>,
    /// Whether namespaces can be made, and if not, why.
    pub(crate) namespaces: OnceCell<Result<(), String>>,
    /// By name, with each one's digest.
    plugins: RefCell<HashMap<String, (Rc<Loaded>, String)>>,
    listener: changes::Listener,
    pub(crate) remotes: RefCell<HashMap<String, Rc<remote::Remote>>>,
}

impl Errand {
    pub fn open(home: Home) -> Result<Self> {
        let config = Config::load(&home.config_file())?;
        Ok(Self::with_config(home, config))
    }

    pub(crate) fn with_config(home: Home, config: Config) -> Self {
        let (catalog, (call_options, store, namespaces, plugins, listener, remotes)) =
            (Catalog::new(home.plugins_dir()), Default::default());
        Self {
            home,
            config,
            catalog,
            call_options,
            busy: |_| Box::new(()),
            store,
            namespaces,
            plugins,
            listener,
            remotes,
        }
    }

    /// The store, with any lost run already settled.
    pub(crate) fn store(&self) -> Result<&Store> {
        if let Some(store) = self.store.get() {
            return Ok(store);
        }
        let store = Store::open(&self.home.store_dir())?;
        crate::workspace::undo_interrupted(store.dir());
        run::queue::recover(&store)?;
        Ok(self.store.get_or_init(|| store))
    }

    /// Checked and loaded once for each process.
    pub(crate) async fn load_from_catalog(&self, plugin: &Plugin) -> Result<(Rc<Loaded>, String)> {
        let name = &plugin.manifest().name;
        if let Some(loaded) = self.plugins.borrow().get(name) {
            return Ok(loaded.clone());
        }
        let package = self.catalog.package(plugin)?;
        let loaded = (Rc::new(self.load(&package).await?), package.digest);
        Ok(self.plugins.borrow_mut().entry(name.clone()).or_insert(loaded).clone())
    }

    pub async fn load(&self, package: &Package) -> Result<Loaded> {
        Runtime::new(self.home.compiled_dir(), &self.config.limits, self.busy)?.load(package).await
    }
}
