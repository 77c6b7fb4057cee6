//! The SQLite store, and the only SQL in errand.

mod artifacts;
mod bodies;
mod delete;
mod events;
mod folders;
mod lease;
mod messages;
mod migrate;
mod notify;
mod phases;
mod queue;
mod remote;
mod runs;
mod served;
mod sql;
mod tasks;
mod usage;
mod writer;

use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, Transaction, TransactionBehavior};

use crate::base::error::{Code, Error, Result};
use crate::disk::private;
use crate::model::{Change, TaskKey, Trigger};

pub use bodies::{Content, MAX_INLINE_BYTES, NewBodies};
pub use folders::{RunFolder, WaiterFolder};
pub use lease::Lease;
pub use notify::Notifications;
pub use phases::Advanced;
pub use remote::RemoteState;
pub use served::SERVED_LINK;
pub use tasks::RemoteTask;
pub use writer::{Subject, Writer};

const DATABASE: &str = "errand.db";
const BUSY_TIMEOUT: Duration = Duration::from_secs(30);
/// Every command reads the whole log when it opens the store alone, so it is kept short.
const MAX_IDLE_LOG_BYTES: u64 = 256 * 1024;

/// What a commit must survive.
#[derive(Clone, Copy, PartialEq)]
pub enum Survives {
    Kill,
    PowerLoss,
}

pub struct Store {
    db: Connection,
    dir: PathBuf,
}

impl Store {
    pub fn open(dir: &Path) -> Result<Self> {
        let path = dir.join(DATABASE);
        let connect = || {
            if !path.exists() {
                migrate::create(&path)?;
            }
            let db = Connection::open(&path)?;
            db.busy_timeout(BUSY_TIMEOUT)?;
            db.set_prepared_statement_cache_capacity(64);
            // A checkpoint costs two syncs, too much for every command. See `drop`.
            db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
            migrate::upgrade(&db, dir)?;
            Ok(db)
        };
        let db = connect().map_err(|error: Error| error.about(path.display()))?;
        Ok(Self { db, dir: dir.into() })
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// Runs `work` in one transaction, then wakes whoever is waiting on the store.
    pub fn write<T>(
        &self,
        survives: Survives,
        work: impl FnOnce(&mut Writer) -> Result<T>,
    ) -> Result<T> {
        self.db.execute_batch(match survives {
            Survives::Kill => "PRAGMA synchronous = NORMAL",
            Survives::PowerLoss => "PRAGMA synchronous = FULL",
        })?;
        let transaction = Transaction::new_unchecked(&self.db, TransactionBehavior::Immediate)?;
        let mut writer = Writer::new(self);
        let changes_before = self.db.total_changes();
        let value = work(&mut writer)?;
        writer.bodies.before_commit(survives)?;
        transaction.commit()?;
        writer.bodies.after_commit();
        if self.db.total_changes() != changes_before {
            notify::notify_all(&self.dir);
        }
        Ok(value)
    }

    /// [`Writer::advance`], in a transaction of its own.
    pub fn advance(
        &self,
        survives: Survives,
        task: TaskKey,
        trigger: Trigger,
        changes: &[Change],
    ) -> Result<Advanced> {
        self.write(survives, |writer| writer.advance(task, trigger, changes))
    }

    /// Runs `work` on one unchanging view of the store.
    pub fn read<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let _view = self.db.is_autocommit().then(|| self.db.unchecked_transaction()).transpose()?;
        work()
    }

    /// Makes every later read see the store as it is at the first of them.
    pub fn frozen(self) -> Result<Self> {
        self.db.execute_batch("BEGIN")?;
        Ok(self)
    }

    /// Listen first and read second, so that no change falls between the two.
    pub fn listen(&self) -> Result<Notifications> {
        Notifications::new(&self.dir)
    }

    /// A private folder of the store's, made on first use.
    pub fn folder(&self, name: &str) -> Result<PathBuf> {
        let folder = self.dir.join(name);
        private::create_dir(&folder)?;
        Ok(folder)
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        let log = std::fs::metadata(self.dir.join(format!("{DATABASE}-wal")));
        if log.is_ok_and(|log| log.len() > MAX_IDLE_LOG_BYTES) {
            // If this fails, the next command tries again.
            let _ = self.db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false);
        }
    }
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        let failure = Code::Store.error(format!("the store failed: {error}"));
        match error.sqlite_error_code() {
            Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure) => {
                failure.hint("free some disk space, then try again; what was stored is safe")
            }
            Some(ErrorCode::DatabaseBusy) => failure.hint("another program is holding it open"),
            Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt) => {
                failure.hint("restore it from a backup, or use another --profile")
            }
            _ => failure,
        }
    }
}
