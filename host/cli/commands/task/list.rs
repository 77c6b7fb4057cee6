use std::path::Path;

use clap::Args;
use serde_json::json;

use crate::cli::args::one_more_than;
use crate::cli::output::Output;
use crate::cli::page::DIM;
use crate::cli::render;
use crate::error::Result;
use crate::git;
use crate::model::State;
use crate::ops::Errand;
use crate::store::TaskFilter;

/// List tasks, newest first
#[derive(Args)]
#[command(after_help = "Example:\n  errand task list --here --state failed")]
pub struct List {
    /// Only this agent's tasks
    #[arg(long)]
    agent: Option<String>,
    /// Only this context's tasks
    #[arg(long, value_name = "ID")]
    context: Option<String>,
    /// Only tasks in this state
    #[arg(long)]
    state: Option<State>,
    /// Only tasks of the project that you are in
    #[arg(long)]
    here: bool,
    /// How many; 0 for all
    #[arg(long, value_name = "N", default_value_t = 50)]
    limit: usize,
}

impl List {
    pub fn run(self, errand: &Errand, output: &Output) -> Result<()> {
        let project = self.here.then(|| git::project_root(Path::new("."))).transpose()?;
        let (agent, context, limit) = (self.agent, self.context, one_more_than(self.limit));
        let mut tasks = errand.store()?.tasks(&TaskFilter {
            agent,
            context,
            state: self.state,
            project,
            limit,
        })?;
        let more = Some(tasks.len()) == limit && tasks.pop().is_some();
        output.result("task_list", &json!({"tasks": tasks, "more": more}), |page| {
            if tasks.is_empty() {
                page.line("No tasks.");
                return;
            }
            render::task::table(page, &tasks);
            if more {
                page.styled(DIM, "There are older ones; --limit 0 shows all.").line("");
            }
        })
    }
}
