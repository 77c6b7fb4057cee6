//! The processes that errand starts of itself. `queue::Role` says what each is for.

mod on_settled;
mod waiter;

use std::path::Path;
use std::time::Duration;

use crate::app::Errand;
use crate::base::error::{Code, Result};
use crate::base::logging::{self, OrLog};
use crate::disk::private;
pub use crate::queue::Role;
use crate::run;
use crate::store::{RunFolder, Store, WaiterFolder};

/// A longer log is begun afresh.
const MAX_LOG_BYTES: u64 = 8 << 20;
const MIGRATION_POLL: Duration = Duration::from_millis(500);

/// `id` is that of the run or the waiter.
pub async fn run(role: Role, store_dir: &Path, id: &str) -> Result<()> {
    start_log(role, store_dir, id).or_log("open the log");
    tracing::info!(%role, id, pid = std::process::id(), version = env!("CARGO_PKG_VERSION"), "started");
    let outcome = async {
        let store = open_store(store_dir).await?;
        match role {
            Role::Supervise => supervise(&store, id).await,
            Role::Recover => run::recover(&store, id).await,
            Role::Wait => waiter::wait_for_turns(store, id).await,
            Role::RecoverQueue => waiter::recover_queue(&store, id),
            Role::OnSettled => on_settled::run(&store, id).await,
        }
    };
    outcome.await.inspect_err(|error| tracing::error!(%role, id, "{}", error.with_its_hint()))
}

async fn supervise(store: &Store, id: &str) -> Result<()> {
    run::supervise(store, id, async |task, launch| {
        let errand = Errand::open_for_queued_work(store.run_spec(id)?.settings.home);
        errand.build_pending_brief(task, launch).await
    })
    .await
}

fn start_log(role: Role, store_dir: &Path, id: &str) -> Result<()> {
    let path = match role {
        Role::Wait | Role::RecoverQueue => WaiterFolder::diagnostics(store_dir),
        Role::Supervise | Role::Recover | Role::OnSettled => {
            let folder = RunFolder::in_store(store_dir, id);
            private::create_dir(folder.path())?;
            folder.diagnostics()
        }
    };
    if path.metadata().is_ok_and(|log| log.len() > MAX_LOG_BYTES) {
        private::remove_tree(&path)?;
    }
    logging::start(logging::filter_for_background(), private::append(&path)?);
    Ok(())
}

/// An older errand may have started this process, and still have other runs at work in the store.
async fn open_store(dir: &Path) -> Result<Store> {
    loop {
        match Store::open(dir) {
            Err(error) if error.code == Code::Busy => tokio::time::sleep(MIGRATION_POLL).await,
            opened => return opened,
        }
    }
}
