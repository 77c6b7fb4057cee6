use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use serde_json::json;

use crate::agent;
use crate::app::Errand;
use crate::base::error::{Code, Result};
use crate::base::{duration, text};
use crate::cli::args::{CallArgs, key_value};
use crate::cli::follow::{Following, Style};
use crate::cli::output::Output;
use crate::cli::page::{BOLD, DIM, Page, cell};
use crate::model::{Authority, Network, RunOptions};
use crate::submit::{PayloadInput, Prepared, RunRequest, Submission};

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
    /// Start only once this task has completed, from its branch if it made one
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
}

impl Run {
    pub async fn run(self, errand: &mut Errand, output: &Output) -> Result<()> {
        let errand = self.call.apply(errand);
        let Some(definition) = self.definition else { return list_definitions(errand, output) };
        errand.catalog.definition(&definition)?;
        let OptionArgs { model, timeout, authority, network, unconfined, setup, check, retries } =
            self.options;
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
            body: None,
            dir: self.dir,
            agent: self.agent.clone(),
            options: RunOptions {
                model,
                timeout,
                authority,
                network,
                unconfined,
                setup,
                check,
                retries,
            },
        };
        let after = self
            .after
            .iter()
            .map(|task| errand.store()?.find_task(task, None))
            .collect::<Result<Vec<_>>>()?;
        if let Some(file) = &self.each {
            let requests = errand.read_batch(file, &request)?;
            if self.dry_run {
                return preview_batch(errand, requests, output).await;
            }
            let batch = errand.start_batch(requests, self.context, &after).await?;
            let mut following = Following::new(errand, output, "run_result", Style::Result, None)?;
            following.owns_task = true;
            return following.follow_all(&batch.tasks, Some(&batch.context), self.detach).await;
        }

        if self.dry_run {
            let prepared = errand.preview(request).await?;
            return output
                .result("run_preview", &preview_data(&prepared), |page| preview(page, &prepared));
        }
        let prepared = errand.prepare(request).await?;
        // A local run's supervisor keeps its time; a remote one has only this process.
        let mut following = Following::new(
            errand,
            output,
            "run_result",
            Style::Result,
            prepared.remote.as_ref().map(|_| timeout),
        )?;
        following.owns_task = true;
        let Prepared { launch, remote, .. } = prepared;
        match remote {
            None => {
                let agent = agent::choose(&errand.config, self.agent.as_deref())?;
                let task =
                    errand.start(Submission::new(launch, agent, self.context).after(after)).await?;
                following.follow(errand.follow(task), self.detach).await
            }
            Some(_) if !after.is_empty() => Err(Code::Usage
                .error("--after cannot hold back a remote agent's task")
                .hint("run `errand task wait` first")),
            Some(remote) => {
                output.note(&format!(
                    "{remote} is remote, so its {} authority is only stated, not enforced",
                    launch.authority
                ));
                following
                    .deliver(&errand.dispatch_for(launch, &remote, self.context)?, self.detach)
                    .await
            }
        }
    }
}

fn preview_data(prepared: &Prepared) -> serde_json::Value {
    let mut data = json!(prepared.launch);
    data["log"] = prepared.log.as_str().into();
    data
}

fn preview(page: &mut Page, Prepared { launch, log, .. }: &Prepared) {
    page.line(&launch.brief).styled(DIM, "--- end of the brief; nothing was started ---").line("");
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
            Ok(Prepared { launch, .. }) => {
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
