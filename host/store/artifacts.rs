//! A task's artifacts, and which of its runs' it shows.

use std::collections::HashSet;
use std::os::unix::fs::FileExt;

use rusqlite::{Row, params};

use super::bodies::{MAX_INLINE_BYTES, file_name};
use super::sql::{Conditions, Named, optional_json};
use super::{Store, Writer};
use crate::base::error::{Code, IoContext, Result};
use crate::disk::private;
use crate::model::{Artifact, Body, Part, Run, Settled, TaskKey};

const PART_COLUMNS: &str = "key, kind, media_type, filename, metadata, size, file";

/// An artifact without its parts.
struct Header {
    key: i64,
    run: String,
    artifact: Artifact,
}

impl Header {
    /// Output files outlast their run. A result or a patch counts only while it is the task's own.
    fn is_current(&self, runs: &[Run]) -> bool {
        let maker = runs.iter().find(|run| run.id == self.run);
        let Some((maker, latest)) = maker.zip(runs.last()) else { return true };
        match self.artifact.id.as_str() {
            Artifact::RESULT => {
                let stands = |settled: &Settled| settled.cause.accepts_the_report();
                maker.id == latest.id && maker.phase.settled().is_some_and(stands)
            }
            Artifact::PATCH => {
                maker.work.result_commit == latest.work.result_commit
                    && maker.work.kept_refs == latest.work.kept_refs
            }
            _ => true,
        }
    }
}

fn header_from(row: &Row) -> rusqlite::Result<Header> {
    let artifact = Artifact {
        id: row.get(2)?,
        name: row.get(3)?,
        description: row.get(4)?,
        metadata: optional_json(row, 5)?,
        parts: Vec::new(),
    };
    Ok(Header { key: row.get(0)?, run: row.get(1)?, artifact })
}

impl Store {
    /// The artifacts that a task shows, in the order that they came. Bodies are not read.
    pub fn artifacts(&self, task: TaskKey) -> Result<Vec<Artifact>> {
        self.artifacts_where(task, None, None)
    }

    /// Those that one run made, whether or not the task shows them.
    pub fn artifacts_of_run(&self, task: TaskKey, run: &str) -> Result<Vec<Artifact>> {
        self.artifacts_where(task, Some(run), None)
    }

    pub fn artifact(&self, task: TaskKey, run: Option<&str>, id: &str) -> Result<Option<Artifact>> {
        Ok(self.artifacts_where(task, run, Some(id))?.pop())
    }

    fn artifacts_where(
        &self,
        task: TaskKey,
        run: Option<&str>,
        id: Option<&str>,
    ) -> Result<Vec<Artifact>> {
        let mut conditions = Conditions::default();
        conditions.add("task = ?", Some(task.0));
        conditions.add("run = ?", run.map(String::from));
        conditions.add("id = ?", id.map(String::from));
        let sql = format!(
            "SELECT key, run, id, name, description, metadata FROM artifacts WHERE {} ORDER BY key DESC",
            conditions.sql()
        );
        self.read(|| {
            let mut headers = self.rows(&sql, conditions.params(), header_from)?;
            if run.is_none() && !headers.is_empty() {
                let runs = self.runs(task, false)?;
                let mut seen = HashSet::new();
                // A later run's artifact takes the place of one with the same id.
                headers.retain(|header| {
                    seen.insert(header.artifact.id.clone()) && header.is_current(&runs)
                });
            }
            let complete =
                |header: Header| Ok(Artifact { parts: self.parts(header.key)?, ..header.artifact });
            headers.into_iter().rev().map(complete).collect()
        })
    }

    fn parts(&self, artifact: i64) -> Result<Vec<Part>> {
        let sql = format!("SELECT {PART_COLUMNS} FROM parts WHERE artifact = ? ORDER BY key");
        self.rows(&sql, [artifact], |row| self.part_from(row))
    }

    fn part_from(&self, row: &Row) -> rusqlite::Result<Part> {
        let size = row.get::<_, i64>(5)? as u64;
        Ok(Part {
            kind: row.get::<_, Named<_>>(1)?.0,
            media_type: row.get(2)?,
            filename: row.get(3)?,
            metadata: optional_json(row, 4)?,
            body: match row.get::<_, Option<String>>(6)? {
                Some(name) => Body::File { path: self.body_path(&name), size },
                None => Body::Row { key: row.get(0)?, size },
            },
        })
    }
}

impl Writer<'_> {
    pub(super) fn put_artifact(
        &mut self,
        task: TaskKey,
        artifact: &Artifact,
        append: bool,
    ) -> Result<()> {
        let sql = "INSERT INTO artifacts (task, id, name, description, metadata, chunks, run)
                   VALUES (?1, ?2, ?3, ?4, ?5, ?6, coalesce(
                       (SELECT id FROM runs WHERE task = ?1 ORDER BY key DESC LIMIT 1),
                       (SELECT id FROM tasks WHERE key = ?1)))
                   ON CONFLICT DO UPDATE SET name = coalesce(excluded.name, name),
                       description = coalesce(excluded.description, description),
                       metadata = coalesce(excluded.metadata, metadata),
                       chunks = chunks OR excluded.chunks
                   RETURNING key, chunks";
        let metadata = artifact.metadata.as_ref().map(ToString::to_string);
        let values =
            params![task.0, artifact.id, artifact.name, artifact.description, metadata, append];
        let (key, chunks) =
            self.store.row(sql, values, |row| Ok((row.get(0)?, row.get(1)?)))?.unwrap_or_default();
        if !append {
            self.delete_with_files("parts", "artifact = ?", key)?;
        }
        let sql = format!(
            "SELECT {PART_COLUMNS} FROM parts WHERE artifact = ? ORDER BY key DESC LIMIT 1"
        );
        for part in &artifact.parts {
            let last =
                self.store.row(&sql, [key], |row| Ok((row.get(0)?, self.store.part_from(row)?)))?;
            match (last, &part.body) {
                (Some((key, last)), Body::Bytes(more)) if part.continues(&last, chunks) => {
                    self.extend_part(key, &last.body, more)?;
                }
                _ => self.add_part(key, part)?,
            }
        }
        Ok(())
    }

    fn add_part(&mut self, artifact: i64, part: &Part) -> Result<()> {
        let (file, inline) = self.place(&part.body)?;
        let metadata = part.metadata.as_ref().map(ToString::to_string);
        let kind = <&str>::from(part.kind);
        let size = part.body.size() as i64;
        self.store.execute(
            "INSERT INTO parts (artifact, kind, media_type, filename, metadata, size, file, body)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            params![artifact, kind, part.media_type, part.filename, metadata, size, file, inline],
        )
    }

    fn extend_part(&mut self, key: i64, earlier: &Body, more: &[u8]) -> Result<()> {
        let whole = match earlier {
            Body::File { path, size } => {
                // At the stored size, not the file's end, which a crashed writer may have moved.
                private::open(path)?.write_all_at(more, *size).cannot_at("write", path)?;
                Body::File { path: path.clone(), size: size + more.len() as u64 }
            }
            small => Body::Bytes([&self.store.bytes(small)?, more].concat()),
        };
        let (file, inline) = self.place(&whole)?;
        let sql = "UPDATE parts SET size = ?, file = ?, body = ? WHERE key = ?";
        self.store.execute(sql, params![whole.size() as i64, file, inline, key])
    }

    /// The values for the columns `file` and `body`.
    fn place<'b>(&mut self, body: &'b Body) -> Result<(Option<String>, Option<&'b [u8]>)> {
        Ok(match body {
            Body::Bytes(bytes) if body.size() <= MAX_INLINE_BYTES => (None, Some(bytes)),
            Body::Bytes(bytes) => (Some(file_name(&self.bodies.create(self.store, bytes)?)), None),
            Body::File { path, .. } => (Some(file_name(path)), None),
            Body::Row { .. } => return Err(Code::Internal.error("a part cannot be stored twice")),
        })
    }
}
