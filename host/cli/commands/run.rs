use std::num::NonZeroU64;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use serde_json::json;

use crate::app::Errand;
use crate::base::error::Result;
use crate::base::{duration, text};
use crate::cli::args::{CallArgs, key_value};
use crate::cli::follow::{Following, Style};
use crate::cli::output::Output;
use crate::cli::page::{BOLD, DIM, Page, cell};
use crate::model::{self, Authority, Budget, Network, RunOptions};
use crate::submit::{BuiltLaunch, Order, PayloadInput, RunRequest};
use crate::view;

#[derive(Args)]
#[command(after_help = "\
Examples:
  errand run                        # list the definitions
  errand run review --help          # describe one, with its own flags
  errand run review --base main
  errand run implement \"Add a --quiet flag\" --check \"cargo test\"")]
pub struct Run {
    /// The kind of task
    definition: Option<String>,
    /// Your own words for the agent; `-` reads standard input
    text: Option<String>,
    /// Set a payload field
    #[arg(long, value_name = "FIELD=VALUE", value_parser = key_value, requires = "definition")]
    set: Vec<(String, String)>,
    /// Give the payload as a JSON object
    #[arg(long, value_name = "JSON|@FILE", requires = "definition")]
    payload: Option<String>,
    /// The agent to use [default: default_agent, else the first one installed]
    #[arg(long, requires = "definition")]
    agent: Option<String>,
    /// Work on the project that holds this folder
    #[arg(short = 'C', value_name = "DIR", default_value = ".")]
    dir: PathBuf,
    /// Start the task and return at once
    #[arg(long, requires = "definition")]
    detach: bool,
    /// Show the brief and the files read for it; start nothing
    #[arg(long, requires = "definition")]
    dry_run: bool,
    /// Group the task with others under this id
    #[arg(long, value_name = "ID", requires = "definition")]
    context: Option<String>,
    /// Start only once this task has completed, and from its work; several are merged
    #[arg(long, value_name = "TASK", requires = "definition")]
    after: Vec<String>,
    /// Start a task for each JSON line of this file
    #[arg(long, value_name = "FILE", requires = "definition")]
    each: Option<PathBuf>,
    #[command(flatten)]
    options: OptionArgs,
    #[command(flatten)]
    call: CallArgs,
    /// The values of the definition's own flags.
    #[arg(skip)]
    pub fields: Vec<(String, String)>,
}

#[derive(Args)]
struct OptionArgs {
    /// The model that the agent should use
    #[arg(long)]
    model: Option<String>,
    /// Fail the run if it takes longer than this, not counting the queue
    #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = duration::parse)]
    timeout: Duration,
    /// Give the agent less authority than the definition has
    #[arg(long, value_name = "LEVEL")]
    authority: Option<Authority>,
    /// Give the agent less network than the definition has
    #[arg(long, value_name = "model|HOST,...")]
    network: Option<Network>,
    /// Run the agent with all of your own access to files and the network
    #[arg(long, conflicts_with = "network")]
    unconfined: bool,
    /// Prepare the workspace with this shell command [default: from errand.toml]
    #[arg(long, value_name = "COMMAND")]
    setup: Option<String>,
    /// Apply nothing unless this shell command then passes [default: from errand.toml]
    #[arg(long, value_name = "COMMAND")]
    check: Option<String>,
    /// Run again after a failure, up to this many times
    #[arg(long, value_name = "N", default_value_t = 0)]
    retries: u32,
    /// Stop, with the work kept, once the task or the whole batch has cost this many US dollars
    #[arg(long, value_name = "USD", value_parser = dollars)]
    budget: Option<f64>,
    /// Stop in the same way after this many tokens, in and out
    #[arg(long, value_name = "N")]
    max_tokens: Option<NonZeroU64>,
}

impl From<OptionArgs> for RunOptions {
    fn from(args: OptionArgs) -> Self {
        let budget = Budget { usd: args.budget, tokens: args.max_tokens.map(NonZeroU64::get) };
        let OptionArgs {
            model,
            timeout,
            authority,
            network,
            unconfined,
            setup,
            check,
            retries,
            ..
        } = args;
        Self { model, timeout, authority, network, unconfined, setup, check, retries, budget }
    }
}

fn dollars(text: &str) -> Result<f64, &'static str> {
    let amount = text.trim_start_matches('$').parse().ok();
    amount
        .filter(|amount: &f64| amount.is_finite() && *amount > 0.0)
        .ok_or("give an amount above zero, such as 2.50")
}

impl Run {
    pub async fn run(self, errand: &mut Errand, output: &Output) -> Result<()> {
        let errand = self.call.apply(errand);
        let Some(definition) = self.definition else { return list_definitions(errand, output) };
        errand.catalog.definition(&definition)?;

        let after = self.after.iter().map(|task| errand.find_task_from(&self.dir, task, None));
        let request = RunRequest {
            definition,
            text: match self.text.as_deref() {
                Some("-") => Some(text::read_document(Path::new("-"))?),
                _ => self.text,
            },
            payload: PayloadInput {
                document: PayloadInput::read_document(self.payload.as_deref())?,
                settings: [self.set, self.fields].concat(),
            },
            after: after.collect::<Result<_>>()?,
            dir: self.dir,
            agent: self.agent,
            options: self.options.into(),
            context: self.context,
            ..RunRequest::default()
        };
        match (self.each, self.dry_run) {
            (None, false) => run_one(errand, request, self.detach, output).await,
            (Some(file), false) => run_batch(errand, &file, request, self.detach, output).await,
            (Some(file), true) => {
                preview_batch(errand, errand.read_batch(&file, &request)?, output).await
            }
            (None, true) => {
                let built = errand.preview(request).await?;
                output.result("run_preview", &preview_data(&built), |page| preview(page, &built))
            }
        }
    }
}

async fn run_one(
    errand: &Errand,
    request: RunRequest,
    detach: bool,
    output: &Output,
) -> Result<()> {
    let is_remote = errand.goes_to_remote(request.agent.as_deref());
    if is_remote {
        output.note("its agent is remote, so its authority is only stated, not enforced");
    }
    // A local run's supervisor keeps its time; a remote one has only this process.
    let timeout = is_remote.then_some(request.options.timeout);
    let following = Following::new(errand, output, "run_result", Style::Result, timeout)?;
    following.owning_the_task().submit(Order::Run(request.into()), detach).await
}

async fn run_batch(
    errand: &Errand,
    file: &Path,
    mut common: RunRequest,
    detach: bool,
    output: &Output,
) -> Result<()> {
    let context = common.context.get_or_insert_with(model::new_id).clone();
    let requests = errand.read_batch(file, &common)?;
    let has_remote = requests.iter().any(|request| errand.goes_to_remote(request.agent.as_deref()));
    let orders = requests.into_iter().map(|request| Order::Run(request.into())).collect();
    let tasks = errand.submit_all(orders).await?;
    let timeout = has_remote.then_some(common.options.timeout);
    let following = Following::new(errand, output, "run_result", Style::Result, timeout)?;
    following.owning_the_task().follow_all(&tasks, Some(&context), detach).await
}

fn preview_data(preview: &BuiltLaunch) -> serde_json::Value {
    let mut data = json!(view::json::launch(&preview.launch));
    data["log"] = preview.log.as_str().into();
    data
}

fn preview(page: &mut Page, BuiltLaunch { launch, log }: &BuiltLaunch) {
    page.line(launch.brief.text().unwrap_or_default());
    page.styled(DIM, "--- end of the brief; nothing was started ---").line("");
    let sections = [
        ("Title", launch.title.clone()),
        ("Authority", launch.authority.to_string()),
        ("Network", launch.network.to_string()),
        ("Set-up", launch.setup.clone().unwrap_or_default()),
        ("Check", launch.check.clone().unwrap_or_default()),
        ("Notes", launch.notes.join("\n")),
        (
            "Files read",
            if launch.files_read.is_empty() { "none".into() } else { launch.files_read.join("\n") },
        ),
        ("Plugin log", log.clone()),
    ];
    for (heading, text) in sections.iter().filter(|(_, text)| !text.is_empty()) {
        page.heading(heading).indented(2, text);
    }
}

async fn preview_batch(errand: &Errand, requests: Vec<RunRequest>, output: &Output) -> Result<()> {
    let mut all = Vec::new();
    for request in requests {
        all.push(errand.preview(request).await);
    }
    let data = all.iter().map(|one| {
        one.as_ref().map_or_else(|error| json!({"error": error.to_string()}), preview_data)
    });
    output.result("run_preview", &json!({"previews": data.collect::<Vec<_>>()}), |page| {
        let rows = all.iter().map(|one| match one {
            Ok(BuiltLaunch { launch, .. }) => {
                vec![cell(launch.project.display()), cell(&launch.title)]
            }
            Err(error) => vec![cell("would fail"), cell(error)],
        });
        page.table(&["PROJECT", "TITLE"], rows);
    })
}

fn list_definitions(errand: &Errand, output: &Output) -> Result<()> {
    let definitions = errand.catalog.definitions()?;
    let specs: Vec<_> = definitions.iter().map(|definition| definition.spec).collect();
    output.result("definition_list", &json!({"definitions": specs}), |page| {
        let rows = specs.iter().map(|spec| {
            vec![
                (BOLD, spec.id.clone()),
                cell(spec.authority),
                cell(text::one_line(&spec.label, 80)),
            ]
        });
        page.table(&["DEFINITION", "AUTHORITY", "WHAT IT DOES"], rows);
        page.gap().styled(DIM, "errand run DEFINITION --help").line("");
    })
}
