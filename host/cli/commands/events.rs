use clap::{Args, Subcommand};
use serde::Serialize;

use crate::app::Errand;
use crate::base::error::{Code, Result};
use crate::base::text::one_line;
use crate::cli::args::one_more_than;
use crate::cli::interrupts::Interrupts;
use crate::cli::output::{Mode, Output};
use crate::cli::page::{CYAN, Cell, DIM, cell};
use crate::model::{Event, EventFilter};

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
    /// Show the newest events, then each new one as it is stored
    #[command(after_help = "Example:\n  errand events tail --type a2a.stream. --ndjson")]
    Tail {
        #[command(flatten)]
        filter: Filter,
        /// How many stored events to start with
        #[arg(long, value_name = "N", default_value_t = 10)]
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
        let task =
            self.task.map(|task| errand.find_task(&task, self.agent.as_deref())).transpose()?;
        Ok(EventFilter {
            type_prefix: self.kind,
            without: None,
            task,
            agent: self.agent,
            context: self.context,
        })
    }
}

impl Events {
    pub async fn run(self, errand: &Errand, output: &Output) -> Result<()> {
        match self {
            Self::List { filter, limit } => list(errand, &filter.resolve(errand)?, limit, output),
            Self::Tail { filter, limit } => {
                // It has no last word, so `--json` too prints a line for each event.
                let output = Output::new(if output.mode == Mode::Human {
                    Mode::Human
                } else {
                    Mode::Ndjson
                });
                let show = |events: &[Event]| {
                    output
                        .update("event", events, |page| _ = page.table(&[], events.iter().map(row)))
                };
                Interrupts::catch()?
                    .race(None, errand.tail_events(&filter.resolve(errand)?, limit, show))
                    .await?;
                Err(Code::Interrupted.error("stopped following the journal"))
            }
        }
    }
}

fn list(errand: &Errand, filter: &EventFilter, limit: usize, output: &Output) -> Result<()> {
    #[derive(Serialize)]
    struct Answer<'a> {
        events: &'a [Event],
        more: bool,
    }
    let events = errand.latest_events(filter, one_more_than(limit))?;
    let more = limit > 0 && events.len() > limit;
    let events = &events[usize::from(more)..];
    output.result("events_list", &Answer { events, more }, |page| {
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

fn row(event: &Event) -> Vec<Cell> {
    vec![
        cell(event.sequence),
        (DIM, format!("{:.0}", event.created_at)),
        (CYAN, event.kind.to_string()),
        cell(event.task_id.as_deref().unwrap_or("-")),
        cell(one_line(event.payload.get(), 100)),
    ]
}
