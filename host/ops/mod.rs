//! What errand does, apart from how it is asked or how the answer is shown.

mod artifacts;
mod cancel;
mod changes;
mod export;
mod follow;
mod gist;
mod launch;
mod logs;
mod message;
mod payload;
pub mod plugins;
pub mod remote;

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;

use crate::a2a::CallOptions;
use crate::config::Config;
use crate::error::Result;
use crate::home::Home;
use crate::plugin::{Busy, Catalog, Loaded, Package, Runtime};
use crate::run;
use crate::store::Store;

pub use export::ExportOptions;
pub use follow::{Follower, Started, TaskResult, Waiting, verdict};
pub use launch::{Prepared, RunRequest};
pub use message::{MessageRequest, PartInput};
pub use payload::PayloadInput;

/// One user's errand. Nothing is opened until a command needs it.
pub struct Errand {
    pub home: Home,
    pub config: Config,
    pub catalog: Catalog,
    /// What this command adds to its calls to remote agents.
    pub(crate) call_options: CallOptions,
    pub busy: Busy,
    store: OnceCell<Store>,
    listener: changes::Listener,
    remotes: RefCell<HashMap<String, Rc<remote::Remote>>>,
}

impl Errand {
    pub fn open(home: Home) -> Result<Self> {
        let (config, catalog) =
            (Config::load(&home.config_file())?, Catalog::new(home.plugins_dir()));
        let (call_options, store, listener, remotes) = Default::default();
        Ok(Self {
            home,
            config,
            catalog,
            call_options,
            busy: |_| Box::new(()),
            store,
            listener,
            remotes,
        })
    }

    /// The store, with any lost run already settled.
    pub(crate) fn store(&self) -> Result<&Store> {
        if let Some(store) = self.store.get() {
            return Ok(store);
        }
        let store = Store::open(&self.home.store_dir())?;
        run::recover(&store)?;
        Ok(self.store.get_or_init(|| store))
    }

    pub async fn load(&self, package: &Package) -> Result<Loaded> {
        Runtime::new(self.home.compiled_dir(), &self.config.limits, self.busy)?.load(package).await
    }
}
