//! `run --each`: one task for each line of a file, in one context.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Map, Value};

use super::start::Submission;
use super::{Prepared, RunRequest};
use crate::app::Errand;
use crate::base::error::{Code, Result};
use crate::base::text;
use crate::disk::home;
use crate::model::{self, Launch, Recipe, TaskKey};
use crate::{agent, git};

const MAX_LINES: usize = 10_000;
const MAX_PROBLEMS: usize = 10;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Line {
    #[serde(default)]
    payload: Map<String, Value>,
    text: Option<String>,
    dir: Option<PathBuf>,
    agent: Option<String>,
}

pub struct Batch {
    pub context: String,
    pub tasks: Vec<TaskKey>,
}

/// Where one of several tasks stands before the local ones are stored together.
pub(crate) enum Placed {
    ToStore(Box<Submission>),
    /// A remote agent has already taken it.
    Remote(TaskKey),
}

impl Errand {
    /// Checks every line. What a line leaves out comes from `common`, the command line.
    pub fn read_batch(&self, file: &Path, common: &RunRequest) -> Result<Vec<RunRequest>> {
        let (source, mut requests, mut problems) =
            (text::read_document(file)?, Vec::new(), Vec::new());
        for (number, line) in (1..).zip(source.lines()).filter(|(_, line)| !line.trim().is_empty())
        {
            if problems.len() == MAX_PROBLEMS {
                problems.push("later lines were not checked".into());
                break;
            } else if requests.len() == MAX_LINES {
                problems.push(format!(
                    "{}:{number}: a batch has at most {MAX_LINES} lines",
                    file.display()
                ));
                break;
            }
            match self.read_line(line, common) {
                Ok(request) => requests.push(request),
                Err(error) => problems.push(format!("{}:{number}: {error}", file.display())),
            }
        }
        match (&problems[..], &requests[..]) {
            ([], []) => Err(Code::InvalidInput.error(format!("{} has no lines", file.display()))),
            ([], _) => Ok(requests),
            _ => Err(Code::InvalidInput.error(problems.join("\n")).hint("nothing was started; each line is one JSON object with payload, text, dir or agent")),
        }
    }

    fn read_line(&self, line: &str, common: &RunRequest) -> Result<RunRequest> {
        let parsed = serde_json::from_str::<Map<_, _>>(line)
            .and_then(|object| serde_json::from_value(object.into()));
        let Line { payload, text, dir, agent } = parsed
            .map_err(|error| Code::InvalidInput.error(error.to_string().replace("line 1 ", "")))?;
        let mut request = common.clone();
        request.payload.settings.retain(|(name, _)| !payload.contains_key(name));
        request.payload.document.extend(payload);
        (request.text, request.agent) = (text.or(request.text), agent.or(request.agent));
        request.dir = dir.map_or(request.dir, |dir| home::expand(&dir));
        self.validate(&request)?;
        request.agent.as_ref().map(|name| agent::find(&self.config, name)).transpose()?;
        Ok(request)
    }

    /// A task whose brief cannot be built is stored as failed, and does not stop the rest.
    pub async fn start_batch(
        &self,
        requests: Vec<RunRequest>,
        context: Option<String>,
        after: &[TaskKey],
    ) -> Result<Batch> {
        let context = context.unwrap_or_else(model::new_id);
        let agents = requests
            .iter()
            .map(|request| agent::choose(&self.config, request.agent.as_deref()))
            .collect::<Result<Vec<_>>>()?;
        let (mut local, mut places) = (Vec::new(), Vec::new());
        for (request, agent) in requests.into_iter().zip(agents) {
            match self.place(request, agent, &context, after).await? {
                Placed::ToStore(submission) => {
                    local.push(*submission);
                    places.push(None);
                }
                Placed::Remote(task) => places.push(Some(task)),
            }
        }
        let mut started = self.start_all(local, |_, _| {}).await?.into_iter();
        Ok(Batch {
            context,
            tasks: places
                .into_iter()
                .filter_map(|remote| remote.or_else(|| started.next()))
                .collect(),
        })
    }

    /// A request that fails here becomes a task that has failed.
    pub(crate) async fn place(
        &self,
        request: RunRequest,
        agent: Recipe,
        context: &str,
        after: &[TaskKey],
    ) -> Result<Placed> {
        let to_store = |launch, failure| {
            let mut submission = Submission::new(launch, agent.clone(), Some(context.into()));
            submission.failure = failure;
            Placed::ToStore(submission.after(after.into()).into())
        };
        let attempt = async {
            let Prepared { launch, remote, .. } = self.prepare(request.clone()).await?;
            match remote {
                None => self.check_can_run(&launch, &agent).map(|()| to_store(launch, None)),
                Some(_) if !after.is_empty() => {
                    Err(Code::Usage.error("--after cannot hold back a remote agent's task"))
                }
                Some(remote) => {
                    let dispatch = self.dispatch_for(launch, &remote, Some(context.into()))?;
                    self.deliver(&dispatch).await?.into_task().map(Placed::Remote)
                }
            }
        };
        attempt.await.or_else(|error| Ok(to_store(self.unbuilt(request)?, Some(error.to_string()))))
    }

    /// Enough of a launch to show what failed, and to try it again.
    fn unbuilt(&self, request: RunRequest) -> Result<Launch> {
        let (definition, payload) = self.validate(&request)?;
        let project = git::project_root(&request.dir)
            .unwrap_or_else(|_| std::path::absolute(&request.dir).unwrap_or_default());
        let (title, authority) =
            (text::one_line(&definition.spec.label, 100), definition.spec.authority);
        let RunRequest { definition, text, options, .. } = request;
        let typed_in = super::launch::place_in(&project, &request.dir);
        Ok(Launch {
            typed_in,
            definition,
            title,
            payload,
            text,
            authority,
            project,
            options,
            ..Launch::default()
        })
    }
}
