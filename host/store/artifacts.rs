use rusqlite::{Row, params};

use super::bodies::{FOLDER, MAX_INLINE_BYTES};
use super::sql::{Conditions, Named, optional_json};
use super::{Store, Writer};
use crate::error::{Code, Result};
use crate::model::{Artifact, Body, Part, TaskKey};

impl Store {
    /// A task's artifacts in the order that they came. Bodies are not read.
    pub fn artifacts(&self, task: TaskKey) -> Result<Vec<Artifact>> {
        self.artifacts_where(task, None)
    }

    pub fn artifact(&self, task: TaskKey, id: &str) -> Result<Option<Artifact>> {
        Ok(self.artifacts_where(task, Some(id))?.pop())
    }

    fn artifacts_where(&self, task: TaskKey, id: Option<&str>) -> Result<Vec<Artifact>> {
        let mut conditions = Conditions::default();
        conditions.add("task = ?", Some(task.0));
        conditions.add("id = ?", id.map(String::from));
        let sql = format!(
            "SELECT key, id, name, description, metadata FROM artifacts WHERE {} ORDER BY key",
            conditions.sql()
        );
        self.read(|| {
            let headers = self.rows(&sql, conditions.params(), |row| {
                let (id, name, description) = (row.get(1)?, row.get(2)?, row.get(3)?);
                let metadata = optional_json(row, 4)?;
                Ok((row.get(0)?, Artifact { id, name, description, metadata, parts: Vec::new() }))
            })?;
            let complete = |(key, header)| Ok(Artifact { parts: self.parts(key)?, ..header });
            headers.into_iter().map(complete).collect()
        })
    }

    fn parts(&self, artifact: i64) -> Result<Vec<Part>> {
        let sql = "SELECT key, kind, media_type, filename, metadata, size, file
                   FROM parts WHERE artifact = ? ORDER BY key";
        self.rows(sql, [artifact], |row| self.part_from(row))
    }

    fn part_from(&self, row: &Row) -> rusqlite::Result<Part> {
        let size = row.get::<_, i64>(5)? as u64;
        Ok(Part {
            kind: row.get::<_, Named<_>>(1)?.0,
            media_type: row.get(2)?,
            filename: row.get(3)?,
            metadata: optional_json(row, 4)?,
            body: match row.get::<_, Option<String>>(6)? {
                Some(name) => Body::File { path: self.dir.join(FOLDER).join(name), size },
                None => Body::Row { key: row.get(0)?, size },
            },
        })
    }
}

impl Writer<'_> {
    pub(super) fn put_artifact(&mut self, task: TaskKey, artifact: &Artifact) -> Result<()> {
        let sql =
            "INSERT INTO artifacts (task, id, name, description, metadata) VALUES (?, ?, ?, ?, ?)
                   ON CONFLICT DO UPDATE SET name = excluded.name,
                       description = excluded.description, metadata = excluded.metadata
                   RETURNING key";
        let metadata = artifact.metadata.as_ref().map(ToString::to_string);
        let values = params![task.0, artifact.id, artifact.name, artifact.description, metadata];
        let key: i64 = self.store.row(sql, values, |row| row.get(0))?.unwrap_or_default();

        let sql = "DELETE FROM parts WHERE artifact = ? RETURNING file";
        for name in self
            .store
            .rows(sql, [key], |row| row.get::<_, Option<String>>(0))?
            .into_iter()
            .flatten()
        {
            self.bodies.drop_later(self.store.dir.join(FOLDER).join(name));
        }
        artifact.parts.iter().try_for_each(|part| self.add_part(key, part))
    }

    fn add_part(&mut self, artifact: i64, part: &Part) -> Result<()> {
        let (path, inline) = match &part.body {
            Body::Bytes(bytes) if bytes.len() as u64 <= MAX_INLINE_BYTES => (None, Some(bytes)),
            Body::Bytes(bytes) => (Some(self.bodies.create(self.store, bytes)?), None),
            Body::File { path, .. } => (Some(path.clone()), None),
            Body::Row { .. } => return Err(Code::Internal.error("a part cannot be stored twice")),
        };
        let file = path.as_ref().and_then(|path| path.file_name()?.to_str());
        let metadata = part.metadata.as_ref().map(ToString::to_string);
        let (kind, size) = (<&str>::from(part.kind), part.body.size() as i64);
        self.store.execute(
            "INSERT INTO parts (artifact, kind, media_type, filename, metadata, size, file, body)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            params![artifact, kind, part.media_type, part.filename, metadata, size, file, inline],
        )?;
        Ok(())
    }
}
