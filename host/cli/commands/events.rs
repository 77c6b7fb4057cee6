use clap::{Args, Subcommand};
use serde_json::json;

use crate::cli::args::one_more_than;
use crate::cli::output::Output;
use crate::cli::page::{CYAN, Cell, DIM, cell};
use crate::error::Result;
use crate::model::Event;
use crate::ops::Errand;
use crate::store::EventFilter;
use crate::text::one_line;

#[derive(Subcommand)]
pub enum Events {
    /// Show the newest events, oldest first
    #[command(after_help = "Example:\n  errand events list --task last --type run.")]
    List {
        #[command(flatten)]
        filter: Filter,
        /// How many; 0 for all
        #[arg(long, value_name = "N", default_value_t = 200)]
        limit: usize,
    },
}

#[derive(Args)]
pub struct Filter {
    /// Only events whose type starts with this
    #[arg(long = "type", value_name = "PREFIX")]
    kind: Option<String>,
    /// Only this task's events
    #[arg(long)]
    task: Option<String>,
    /// Only this agent's events
    #[arg(long)]
    agent: Option<String>,
    /// Only this context's events
    #[arg(long, value_name = "ID")]
    context: Option<String>,
}

impl Filter {
    fn resolve(self, errand: &Errand) -> Result<EventFilter> {
        let task = self
            .task
            .map(|task| errand.store()?.find_task(&task, self.agent.as_deref()))
            .transpose()?;
        Ok(EventFilter { type_prefix: self.kind, task, agent: self.agent, context: self.context })
    }
}

impl Events {
    pub fn run(self, errand: &Errand, output: &Output) -> Result<()> {
        let Self::List { filter, limit } = self;
        let events =
            errand.store()?.latest_events(&filter.resolve(errand)?, one_more_than(limit))?;
        let more = limit > 0 && events.len() > limit;
        let events = &events[usize::from(more)..];
        output.result("events_list", &json!({"events": events, "more": more}), |page| {
            if events.is_empty() {
                page.line("No events.");
                return;
            }
            page.table(&["SEQ", "TIME", "TYPE", "TASK", "PAYLOAD"], events.iter().map(row));
            if more {
                page.styled(DIM, "There are older ones; --limit 0 shows all.").line("");
            }
        })
    }
}

fn row(event: &Event) -> Vec<Cell> {
    vec![
        cell(event.sequence),
        (DIM, format!("{:.0}", event.created_at)),
        (CYAN, event.kind.to_string()),
        cell(event.task_id.as_deref().unwrap_or("-")),
        cell(one_line(event.payload.get(), 100)),
    ]
}
