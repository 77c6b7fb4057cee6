//! What each run has used, and the sums for a task, a budget and a report.

use jiff::Timestamp;
use rusqlite::{Row, params};

use super::sql::Time;
use super::{Store, Writer};
use crate::base::error::Result;
use crate::model::{TaskKey, Usage};

const FIGURES: &str = "input_tokens, output_tokens, cost_usd, estimated";

pub struct RunUsage {
    pub started_at: Timestamp,
    pub agent: String,
    pub project: Option<String>,
    pub definition: Option<String>,
    pub usage: Usage,
}

impl Store {
    pub fn usage_of_run(&self, run: &str) -> Result<Option<Usage>> {
        self.row(&format!("SELECT {FIGURES} FROM usage WHERE run = ?"), [run], figures)
    }

    pub fn usage_of_budget(&self, id: &str) -> Result<Usage> {
        self.sum("budget", id)
    }

    pub fn usage_since(&self, since: Timestamp) -> Result<Vec<RunUsage>> {
        let sql = format!(
            "SELECT {FIGURES}, started_at, agent, project, definition FROM usage WHERE started_at >= ?"
        );
        self.rows(&sql, [since.as_microsecond()], |row| {
            Ok(RunUsage {
                usage: figures(row)?,
                started_at: row.get::<_, Time>(4)?.0,
                agent: row.get(5)?,
                project: row.get(6)?,
                definition: row.get(7)?,
            })
        })
    }

    fn sum(&self, column: &str, value: impl rusqlite::ToSql) -> Result<Usage> {
        let sql = format!("SELECT {FIGURES} FROM usage WHERE {column} = ?");
        Ok(self.rows(&sql, [value], figures)?.into_iter().fold(Usage::NOTHING, Usage::plus))
    }
}

impl Writer<'_> {
    pub(super) fn put_usage(
        &self,
        task: TaskKey,
        usage: Usage,
        budget: Option<&str>,
    ) -> Result<()> {
        let sql = format!(
            "REPLACE INTO usage (run, task, started_at, agent, project, definition, budget, {FIGURES})
             SELECT runs.id, task, started_at, agent, project, details ->> 'definition', ?, ?, ?, ?, ?
             FROM runs JOIN tasks ON tasks.key = task WHERE task = ? ORDER BY runs.key DESC LIMIT 1"
        );
        let [input, output] = [usage.input_tokens, usage.output_tokens]
            .map(|tokens| tokens.map(|count| i64::try_from(count).unwrap_or(i64::MAX)));
        self.store.execute(
            &sql,
            params![budget, input, output, usage.cost_usd, usage.estimated, task.0],
        )?;
        let sum = self.store.sum("task", task.0)?;
        self.edit_details(task, |details| details.usage = (sum != Usage::default()).then_some(sum))
    }
}

fn figures(row: &Row) -> rusqlite::Result<Usage> {
    let tokens = |column| {
        Ok::<_, rusqlite::Error>(row.get::<_, Option<i64>>(column)?.map(i64::unsigned_abs))
    };
    Ok(Usage {
        input_tokens: tokens(0)?,
        output_tokens: tokens(1)?,
        cost_usd: row.get(2)?,
        estimated: row.get(3)?,
    })
}
