//! The MCP route for reports: a stdio server that the agent starts for one run.

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::channel::Reporter;
use super::contract::{Contract, Report, Status, refusal};
use crate::base::error::{Code, Result};
use crate::model::{Naming, Progress};

pub async fn serve(reporter: Reporter) -> Result<()> {
    let server = Server { tools: tools(&reporter.contract()?), reporter };
    let failed = || Code::Internal.error("the MCP session failed");
    let session =
        server.serve(rmcp::transport::stdio()).await.map_err(|error| failed().because(error))?;
    session.waiting().await.map(drop).map_err(|error| failed().because(error))
}

struct Server {
    reporter: Reporter,
    tools: Vec<Tool>,
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("errand", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(self.tools.clone()))
    }

    /// A refusal is the tool's result, not a protocol error, so that the model reads it.
    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let result = match parse(call).and_then(|report| self.reporter.send(report)) {
            Ok(()) => CallToolResult::success(vec![ContentBlock::text("Recorded.")]),
            Err(error) => {
                CallToolResult::error(vec![ContentBlock::text(format!("Refused: {error}"))])
            }
        };
        Ok(result.into())
    }
}

/// The tools, by name. The doc comments on their arguments are what the model reads.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum ToolCall {
    NameTask(NameTaskArguments),
    Progress(ProgressArguments),
    JobDone(JobDoneArguments),
}

#[derive(Deserialize, JsonSchema)]
struct NameTaskArguments {
    /// A few words
    title: String,
    /// One sentence
    description: Option<String>,
    /// One emoji
    icon: Option<String>,
    #[serde(default)]
    tags: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
struct ProgressArguments {
    /// What you are doing, in one line
    note: Option<String>,
    // Offered only to a task that has steps: see `progress_schema`.
    #[schemars(skip)]
    step: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct JobDoneArguments {
    #[schemars(with = "String", extend("enum" = [Status::Done, Status::Blocked]))]
    status: Status,
    /// What the user reads: your answer, or what blocks you and what you need
    summary: String,
    /// The address of something that you made, if any
    url: Option<String>,
    /// Data, if the brief asks for it
    #[schemars(extend("type" = "object"))]
    result: Option<Value>,
}

fn parse(call: CallToolRequestParams) -> Result<Report> {
    let call = json!({ call.name: call.arguments.unwrap_or_default() });
    let call = serde_json::from_value(call).map_err(|error| refusal(error.to_string()))?;
    Ok(match call {
        ToolCall::NameTask(NameTaskArguments { title, description, icon, tags }) => {
            Report::NameTask(Naming { title, description, icon, tags })
        }
        ToolCall::Progress(ProgressArguments { note, step }) => {
            Report::Progress(Progress { step, note })
        }
        ToolCall::JobDone(JobDoneArguments { status, summary, url, result }) => {
            Report::JobDone { status, summary, url, result }
        }
    })
}

fn tools(contract: &Contract) -> Vec<Tool> {
    vec![
        Tool::new(
            "name_task",
            "Name this task for the user. Call it first.",
            plain_schema::<NameTaskArguments>(),
        ),
        Tool::new("progress", "Tell the user what you are starting on.", progress_schema(contract)),
        Tool::new(
            "job_done",
            "End the task. Call it last; without it the task fails.",
            job_done_schema(contract),
        ),
    ]
}

fn progress_schema(contract: &Contract) -> Map<String, Value> {
    let mut schema = plain_schema::<ProgressArguments>();
    let steps: Vec<_> = contract.steps.iter().map(|step| &step.id).collect();
    if steps.is_empty() {
        schema.insert("required".into(), json!(["note"]));
    } else {
        schema["properties"]["step"] = json!({"type": "string", "enum": steps});
        schema.insert("required".into(), json!(["step"]));
    }
    schema
}

fn job_done_schema(contract: &Contract) -> Map<String, Value> {
    let mut schema = plain_schema::<JobDoneArguments>();
    // A `$ref` would no longer resolve inside another schema; the brief has it whole.
    if let Some(result) = &contract.result_schema
        && !result.to_string().contains("\"$ref\"")
    {
        schema["properties"]["result"] = result.clone();
    }
    schema
}

/// Agent CLIs and model APIs each take only part of JSON Schema. So there are no keywords but the
/// basic ones, and an optional argument is one that is not required, never one that may be null.
fn plain_schema<T: JsonSchema>() -> Map<String, Value> {
    let mut schema = std::mem::take(schemars::schema_for!(T).ensure_object());
    schema.retain(|keyword, _| ["type", "properties", "required"].contains(&keyword.as_str()));
    let properties = schema["properties"].as_object_mut().expect("derived from a struct");
    for property in properties.values_mut().filter_map(Value::as_object_mut) {
        property.shift_remove("default");
        if let Some(types) = property["type"].as_array()
            && let Some(only) = types.iter().find(|name| *name != "null")
        {
            property["type"] = only.clone();
        }
    }
    schema
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Step;

    fn schemas(contract: &Contract) -> Vec<Value> {
        tools(contract).iter().map(|tool| json!(tool.input_schema)).collect()
    }

    #[test]
    fn the_schemas_are_plain() {
        let text = |description: &str| json!({"type": "string", "description": description});
        let name_task = json!({
            "title": text("A few words"),
            "description": text("One sentence"),
            "icon": text("One emoji"),
            "tags": {"type": "array", "items": {"type": "string"}},
        });
        let progress = json!({"note": text("What you are doing, in one line")});
        let summary = "What the user reads: your answer, or what blocks you and what you need";
        let job_done = json!({
            "status": {"type": "string", "enum": ["done", "blocked"]},
            "summary": text(summary),
            "url": text("The address of something that you made, if any"),
            "result": {"type": "object", "description": "Data, if the brief asks for it"},
        });
        let expected = [
            json!({"type": "object", "properties": name_task, "required": ["title"]}),
            json!({"type": "object", "properties": progress, "required": ["note"]}),
            json!({"type": "object", "properties": job_done, "required": ["status", "summary"]}),
        ];
        assert_eq!(schemas(&Contract::default()), expected);
    }

    #[test]
    fn a_task_adds_its_steps_and_a_result_schema_that_has_no_ref() {
        let mut contract = Contract {
            steps: vec![Step { id: "read".into(), label: "Read".into() }],
            result_schema: Some(json!({"type": "array"})),
            ..Contract::default()
        };
        let own = schemas(&contract);
        assert_eq!(own[1]["properties"]["step"], json!({"type": "string", "enum": ["read"]}));
        assert_eq!(own[1]["required"], json!(["step"]));
        assert_eq!(own[2]["properties"]["result"], json!({"type": "array"}));

        contract.result_schema = Some(json!({"$ref": "#/$defs/a"}));
        assert_eq!(schemas(&contract)[2], schemas(&Contract::default())[2]);
    }
}
