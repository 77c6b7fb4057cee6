//! What a task's terminal showed.

use std::fs::File;
use std::io::{ErrorKind, Read};

use super::Errand;
use crate::error::{Code, IoContext, Result};
use crate::model::Task;
use crate::run::RunFolder;
use crate::run::log::PlainText;

impl Errand {
    /// Passes on the output of each of a task's runs in turn: as plain lines, or `raw`.
    pub fn read_logs(
        &self,
        task: &Task,
        raw: bool,
        mut show: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        if task.runs.is_empty() {
            return Err(Code::NotApplicable
                .error("this task did not run here, so it has no terminal")
                .hint("`errand events list --task TASK` shows what its agent sent"));
        }
        let mut buffer = vec![0; 256 * 1024];
        for run in &task.runs {
            let path = RunFolder::of(self.store()?, &run.id).terminal_log();
            let mut log = match File::open(&path) {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                log => log.cannot_at("read", &path)?,
            };
            let mut plain = PlainText::default();
            while let length @ 1.. = log.read(&mut buffer).cannot_at("read", &path)? {
                if raw {
                    show(&buffer[..length])?
                } else {
                    show(plain.push(&buffer[..length]).as_bytes())?
                }
            }
            show(plain.finish().as_bytes())?;
        }
        Ok(())
    }
}
