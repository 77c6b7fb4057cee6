//! What a builder proposes for its run, checked call by call. Nothing here can widen a grant.

use std::collections::BTreeMap;

use super::task_spec::TaskSpec;
use crate::base::error::{Code, Result};
use crate::base::text::{check_name, one_line};
use crate::model::{Authority, Step};

pub const MAX_TITLE_CHARS: usize = 120;
const MAX_DONE_WHEN_CHARS: usize = 2000;
const MAX_STEPS: usize = 32;
const MAX_VARS: usize = 32;
const MAX_VAR_BYTES: usize = 8 * 1024;

#[derive(Debug)]
pub struct Plan {
    pub title: String,
    pub done_when: Option<String>,
    pub steps: Vec<Step>,
    pub authority: Authority,
    pub workdir: Option<String>,
    /// Under the names that the agent sees.
    pub vars: BTreeMap<String, String>,
}

impl Plan {
    pub fn declared_by(task: &TaskSpec) -> Result<Self> {
        let mut plan = Self {
            title: one_line(&task.label, MAX_TITLE_CHARS),
            done_when: task.done_when.as_ref().map(|text| one_line(text, MAX_DONE_WHEN_CHARS)),
            steps: Vec::new(),
            authority: task.authority,
            workdir: None,
            vars: BTreeMap::new(),
        };
        for id in &task.steps {
            plan.add_step(id, id)?;
        }
        for (name, value) in &task.vars {
            plan.set_var(name, value)?;
        }
        Ok(plan)
    }

    pub(in crate::plugin) fn set_title(&mut self, title: &str) {
        self.title = one_line(title, MAX_TITLE_CHARS);
    }

    pub(in crate::plugin) fn set_done_when(&mut self, condition: &str) {
        self.done_when = Some(one_line(condition, MAX_DONE_WHEN_CHARS));
    }

    pub(in crate::plugin) fn add_step(&mut self, id: &str, label: &str) -> Result<()> {
        check_name("step", id)?;
        let step = Step { id: id.into(), label: one_line(label, MAX_TITLE_CHARS) };
        match self.steps.iter().position(|known| known.id == id) {
            Some(index) => self.steps[index] = step,
            None if self.steps.len() < MAX_STEPS => self.steps.push(step),
            None => {
                return Err(
                    Code::PluginLimit.error(format!("a task has at most {MAX_STEPS} steps"))
                );
            }
        }
        Ok(())
    }

    /// A bare name such as `LD_PRELOAD` would run code on the host, hence the prefix.
    pub(in crate::plugin) fn set_var(&mut self, name: &str, value: &str) -> Result<()> {
        let is_word = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if !is_word || !(1..=64).contains(&name.len()) || value.contains('\0') {
            let name = one_line(name, 80);
            let rule = "a name is up to 64 letters, digits and '_', and a value has no NUL";
            return Err(Code::Denied.error(format!("variable {name:?}: {rule}")));
        }
        let name = format!("TASK_VAR_{}", name.to_ascii_uppercase());
        if value.len() > MAX_VAR_BYTES
            || (self.vars.len() == MAX_VARS && !self.vars.contains_key(&name))
        {
            return Err(Code::PluginLimit
                .error(format!("a task has at most {MAX_VARS} variables of 8 KiB")));
        }
        self.vars.insert(name, value.into());
        Ok(())
    }

    pub(in crate::plugin) fn waive(&mut self, permission: &str) -> Result<()> {
        let unknown =
            |_| Code::InvalidInput.error("the permissions are edit, branch, commit and push");
        self.authority = self.authority.without(permission.parse().map_err(unknown)?);
        Ok(())
    }
}
