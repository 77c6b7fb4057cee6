use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use serde_json::json;

use crate::cli::args::{CallArgs, key_value};
use crate::cli::follow::{Following, Style};
use crate::cli::output::Output;
use crate::cli::page::{BOLD, DIM, cell};
use crate::error::Result;
use crate::ops::{Errand, PayloadInput, Prepared, RunRequest};
use crate::{agent, duration, text};

/// Hand a task to an agent and wait for its result
#[derive(Args)]
#[command(after_help = "\
Examples:
  errand run                        list the definitions
  errand run review --help          describe one, with its own flags
  errand run review --base main
  errand run ask \"Where is the config read?\" --agent claude")]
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
    /// The model that the agent should use
    #[arg(long, requires = "definition")]
    model: Option<String>,
    /// Work on the project that holds this folder
    #[arg(short = 'C', value_name = "DIR", default_value = ".")]
    dir: PathBuf,
    /// Start the task and return at once
    #[arg(long, requires = "definition")]
    detach: bool,
    /// Show the brief and the files read for it; start nothing
    #[arg(long, requires = "definition")]
    dry_run: bool,
    /// Fail the run if it takes longer than this
    #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = duration::parse)]
    timeout: Duration,
    /// Group the task with others under this id
    #[arg(long, value_name = "ID", requires = "definition")]
    context: Option<String>,
    #[command(flatten)]
    call: CallArgs,
    /// The values of the definition's own flags.
    #[arg(skip)]
    pub fields: Vec<(String, String)>,
}

impl Run {
    pub async fn run(self, errand: &mut Errand, output: &Output) -> Result<()> {
        let errand = self.call.apply(errand);
        let Some(definition) = self.definition else { return list_definitions(errand, output) };
        errand.catalog.definition(&definition)?;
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
            dir: self.dir,
            agent: self.agent.clone(),
            model: self.model,
            timeout: self.timeout,
        };
        let prepared = errand.prepare(request).await?;
        if self.dry_run {
            return preview(&prepared, output);
        }
        // A local run's supervisor keeps its time; a remote one has only this process.
        let timeout = prepared.remote.as_ref().map(|_| self.timeout);
        let mut following = Following::new(errand, output, "run_result", Style::Result, timeout)?;
        following.owns_task = true;
        let Some(remote) = &prepared.remote else {
            let agent = agent::choose(&errand.config, self.agent.as_deref())?;
            let task = errand.start(&prepared.launch, agent, self.context.as_deref())?;
            return following.follow(errand.follow(task), self.detach).await;
        };
        output.note(&format!(
            "{remote} is remote, so its {} authority is only stated, not enforced",
            prepared.launch.authority
        ));
        following
            .deliver(&errand.dispatch_for(prepared.launch, remote, self.context)?, self.detach)
            .await
    }
}

fn preview(Prepared { launch, log, .. }: &Prepared, output: &Output) -> Result<()> {
    let mut data = json!(launch);
    data["log"] = log.as_str().into();
    output.result("run_preview", &data, |page| {
        page.line(&launch.brief)
            .styled(DIM, "--- end of the brief; nothing was started ---")
            .line("");
        page.heading("Title").indented(2, &launch.title);
        page.heading("Authority").indented(2, &launch.authority.to_string());
        let files =
            if launch.files_read.is_empty() { "none".into() } else { launch.files_read.join("\n") };
        page.heading("Files read").indented(2, &files);
        if !log.is_empty() {
            page.heading("Plugin log").indented(2, log);
        }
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
