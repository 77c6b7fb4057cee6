//! Numbered migrations. A released one never changes; add the next instead.

use std::path::Path;

use rusqlite::{Connection, Transaction, TransactionBehavior};

use super::RunFolder;
use crate::base::error::{Code, IoContext, Result};
use crate::disk::private;

const MIGRATIONS: &[&str] = &[
    include_str!("001-initial.sql"),
    include_str!("002-phases.sql"),
    include_str!("003-usage.sql"),
];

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
    upgrade(&db, dir)?;
    db.pragma_update(None, "journal_mode", "WAL")?;
    db.close().map_err(|(_, error)| error)?;
    draft.persist(path).map(drop).cannot_at("create", path)
}

/// All or nothing. Fails with `Code::Busy` while an older errand's agent is at work.
pub fn upgrade(db: &Connection, dir: &Path) -> Result<()> {
    if format_of(db)? == MIGRATIONS.len() {
        return Ok(());
    }
    // A table that others refer to can only be rebuilt without them.
    db.pragma_update(None, "foreign_keys", false)?;
    let transaction = Transaction::new_unchecked(db, TransactionBehavior::Immediate)?;
    // Another process may have migrated while this one waited for the lock.
    let format = format_of(db)?;
    if format == 1 {
        check_nothing_runs_in_format_1(db, dir)?;
    }
    for migration in &MIGRATIONS[format..] {
        db.execute_batch(migration)?;
    }
    db.pragma_update(None, "user_version", MIGRATIONS.len() as u32)?;
    transaction.commit()?;
    tracing::info!("the store went from format {format} to {}", MIGRATIONS.len());
    Ok(db.pragma_update(None, "foreign_keys", true)?)
}

fn format_of(db: &Connection) -> Result<usize> {
    let format: u32 = db.pragma_query_value(None, "user_version", |row| row.get(0))?;
    let known = MIGRATIONS.len();
    if format as usize > known {
        return Err(Code::Store
            .error(format!(
                "a newer errand wrote this store (format {format}; this one reads up to {known})"
            ))
            .hint("upgrade errand; the store was not changed"));
    }
    Ok(format as usize)
}

/// Such a run's supervisor could store nothing more, and its agent's time would be wasted.
fn check_nothing_runs_in_format_1(db: &Connection, dir: &Path) -> Result<()> {
    let sql = "SELECT id, supervisor_pid FROM runs WHERE supervisor_pid IS NOT NULL";
    let mut statement = db.prepare(sql)?;
    let mut pids = Vec::new();
    for row in
        statement.query_map([], |row| Ok((row.get::<_, String>(0)?, row.get::<_, u32>(1)?)))?
    {
        let (run, pid) = row?;
        if RunFolder::in_store(dir, &run).lock().is_held() {
            pids.push(pid.to_string());
        }
    }
    if pids.is_empty() {
        return Ok(());
    }
    Err(Code::Busy.error("an older errand is still running tasks in this store").hint(format!(
        "try again when they have ended, or stop them, which keeps their work: kill {}",
        pids.join(" ")
    )))
}
