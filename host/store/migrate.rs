//! Numbered migrations. A released one never changes; add the next instead.

use std::path::Path;

use rusqlite::{Connection, Transaction, TransactionBehavior};

use crate::base::error::{Code, IoContext, Result};
use crate::disk::private;

const MIGRATIONS: &[&str] = &[include_str!("001-initial.sql")];

/// Builds a new database aside, because SQLite does not wait for a lock to change journal mode.
pub fn create(path: &Path) -> Result<()> {
    let dir = path.parent().unwrap_or(Path::new("."));
    private::create_dir(dir)?;
    let _lock = private::lock_dir(dir)?;
    if path.exists() {
        return Ok(());
    }
    let draft = tempfile::NamedTempFile::new_in(dir).cannot_at("write in", dir)?;
    let db = Connection::open(draft.path())?;
    // A small change touches some forty pages, and the next command reads them all from the log.
    db.pragma_update(None, "page_size", 1024)?;
    upgrade(&db)?;
    db.pragma_update(None, "journal_mode", "WAL")?;
    db.close().map_err(|(_, error)| error)?;
    draft.persist(path).map(drop).cannot_at("create", path)
}

pub fn upgrade(db: &Connection) -> Result<()> {
    if pending(db)?.is_empty() {
        return Ok(());
    }
    let transaction = Transaction::new_unchecked(db, TransactionBehavior::Immediate)?;
    // Another process may have migrated while this one waited for the lock.
    for migration in pending(db)? {
        db.execute_batch(migration)?;
    }
    db.pragma_update(None, "user_version", MIGRATIONS.len() as u32)?;
    Ok(transaction.commit()?)
}

fn pending(db: &Connection) -> Result<&'static [&'static str]> {
    let version: u32 = db.pragma_query_value(None, "user_version", |row| row.get(0))?;
    MIGRATIONS.get(version as usize..).ok_or_else(|| {
        let known = MIGRATIONS.len();
        Code::Store
            .error(format!(
                "a newer errand wrote this store (format {version}; this one reads up to {known})"
            ))
            .hint("upgrade errand; the store was not changed")
    })
}
