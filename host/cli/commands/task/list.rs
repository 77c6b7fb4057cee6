use std::path::Path;

use clap::Args;
use serde::Serialize;

use crate::a2a::ListQuery;
use crate::app::Errand;
use crate::base::error::Result;
use crate::base::text::shell_word;
use crate::cli::args::{CallArgs, one_more_than};
use crate::cli::output::Output;
use crate::cli::page::DIM;
use crate::cli::render;
use crate::git;
use crate::model::{State, TaskFilter};
use crate::remote::RemoteList;
use crate::view;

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
    /// Only tasks with this link, such as task:ID, file:PATH or pr:N
    #[arg(long)]
    link: Option<String>,
    /// Only tasks of the project that you are in
    #[arg(long)]
    here: bool,
    /// How many; 0 for all
    #[arg(long, value_name = "N", default_value_t = 50)]
    limit: usize,
    /// Ask the agent, and store what it lists
    #[arg(long, requires = "agent", conflicts_with_all = ["here", "link", "limit"])]
    remote: bool,
    /// Also get each task's artifacts
    #[arg(long, requires = "remote")]
    include_artifacts: bool,
    /// How many tasks to ask for at a time
    #[arg(long, value_name = "N", requires = "remote", value_parser = clap::value_parser!(u32).range(1..=100))]
    page_size: Option<u32>,
    /// Go on from an earlier page
    #[arg(long, value_name = "TOKEN", requires = "remote", allow_hyphen_values = true)]
    page_token: Option<String>,
    /// Get every page
    #[arg(long, requires = "remote")]
    all: bool,
    #[command(flatten)]
    call: CallArgs,
}

#[derive(Serialize)]
struct Answer<'a> {
    tasks: Vec<view::json::Task<'a>>,
    more: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_page_token: Option<String>,
}

impl List {
    pub async fn run(self, errand: &mut Errand, output: &Output) -> Result<()> {
        let Self { agent, context, state, link, include_artifacts, page_size, page_token, .. } =
            self;
        let errand = self.call.apply(errand);
        let (tasks, more, next_page_token) = if self.remote
            && let Some(agent) = &agent
        {
            let query = ListQuery { context, state, page_size, page_token, include_artifacts };
            let RemoteList { tasks, next_page_token } =
                errand.list_remote(agent, query, self.all).await?;
            (errand.tasks(&tasks)?, next_page_token.is_some(), next_page_token)
        } else {
            let project = self.here.then(|| git::project_root(Path::new("."))).transpose()?;
            let limit = one_more_than(self.limit);
            let mut tasks = errand.list_tasks(&TaskFilter {
                agent,
                context,
                state,
                project,
                link,
                unfinished: false,
                limit,
            })?;
            let more = Some(tasks.len()) == limit && tasks.pop().is_some();
            (tasks, more, None)
        };
        let answer = Answer { tasks: view::json::tasks(&tasks), more, next_page_token };
        output.result("task_list", &answer, |page| {
            if tasks.is_empty() {
                page.line("No tasks.");
            } else {
                render::task::table(page, &tasks)
            }
            match (&answer.next_page_token, answer.more) {
                (Some(token), _) => page.styled(
                    DIM,
                    &format!("For more: --page-token {}, or --all\n", shell_word(token)),
                ),
                (None, true) => page.styled(DIM, "There are older ones; --limit 0 shows all.\n"),
                (None, false) => page,
            };
        })
    }
}
