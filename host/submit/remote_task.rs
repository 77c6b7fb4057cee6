//! The message that gives a definition's task to a remote agent.

use std::path::Path;

use serde_json::{Value, json};

use super::RunRequest;
use super::plan::Plan;
use crate::a2a::wire::Outgoing;
use crate::agent;
use crate::app::Errand;
use crate::base::error::{Code, Result};
use crate::model::{Launch, Part, RunOptions};
use crate::remote::Dispatch;

/// In a text part's metadata: this is a finished brief, not words to build one from.
pub const BRIEF_MARK: &str = "errand/brief";

impl Errand {
    pub(super) async fn plan_remote_task(&self, request: RunRequest) -> Result<Plan> {
        let agent = agent::choose(&self.config, request.agent.as_deref())?.name;
        if !request.after.is_empty() {
            return Err(Code::Usage
                .error("--after cannot hold back a remote agent's task")
                .hint("run `errand task wait` first"));
        } else if controls_how_it_runs(&request.options) {
            return Err(Code::Usage
                .error(format!("{agent} is remote, so errand does not control how it runs"))
                .hint(
                    "leave out --model, --network, --unconfined, --setup, --check, --retries, \
                     --budget and --max-tokens",
                ));
        }
        let mut launch = self.build_launch(&request).await?.launch;
        if let Some(old) = request.retry_of {
            launch.links.push(format!("task:{}", self.task(old)?.id));
        }
        let brief = Part::text(launch.brief.text().unwrap_or_default());
        let parts = vec![
            Part { metadata: Some(json!({BRIEF_MARK: true})), ..brief },
            Part::data(
                &json!({"definition": launch.definition, "payload": self.payload_to_send(&launch)?}),
            ),
        ];
        let message = Outgoing { parts, context_id: request.context, ..Outgoing::default() };
        let mut dispatch = Dispatch::new(&agent, message, false);
        dispatch.launch = Some(launch);
        Ok(Plan::Send { dispatch: dispatch.into(), retry_of: request.retry_of })
    }

    /// No local path goes to a remote agent.
    fn payload_to_send(&self, launch: &Launch) -> Result<Value> {
        let mut payload = launch.payload.clone();
        for (name, field) in &self.catalog.definition(&launch.definition)?.spec.input.0 {
            if field["format"] == "file"
                && let Some(path) = payload[name].as_str()
            {
                payload[name] =
                    Path::new(path).file_name().unwrap_or_default().to_string_lossy().into();
            }
        }
        Ok(payload)
    }
}

fn controls_how_it_runs(options: &RunOptions) -> bool {
    options.model.is_some()
        || options.network.is_some()
        || options.unconfined
        || options.setup.is_some()
        || options.check.is_some()
        || options.retries > 0
        || options.budget.is_set()
}
