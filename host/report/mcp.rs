//! The MCP route for reports: a stdio server that the agent starts for one run.

use std::sync::Arc;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::{Value, json};

use super::channel::Reporter;
use super::contract::{Contract, refusal};
use crate::base::error::{Code, Result};

pub async fn serve(reporter: Reporter) -> Result<()> {
    let server = Server { tools: tools(&reporter.contract()?), reporter };
    let failed = |error: &dyn std::fmt::Display| {
        Code::Internal.error(format!("the MCP session failed: {error}"))
    };
    let session = server.serve(rmcp::transport::stdio()).await.map_err(|error| failed(&error))?;
    session.waiting().await.map(drop).map_err(|error| failed(&error))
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
        let report =
            serde_json::from_value(json!({ call.name: call.arguments.unwrap_or_default() }));
        let sent = report
            .map_err(|error| refusal(error.to_string()))
            .and_then(|report| self.reporter.send(report));
        Ok(match sent {
            Ok(()) => CallToolResult::success(vec![ContentBlock::text("Recorded.")]),
            Err(error) => {
                CallToolResult::error(vec![ContentBlock::text(format!("Refused: {error}"))])
            }
        }
        .into())
    }
}

fn tools(contract: &Contract) -> Vec<Tool> {
    let text = |description: &str| json!({"type": "string", "description": description});
    let name = json!({
        "title": text("A few words"),
        "description": text("One sentence"),
        "icon": text("One emoji"),
        "tags": {"type": "array", "items": {"type": "string"}},
    });

    let steps: Vec<_> = contract.steps.iter().map(|step| &step.id).collect();
    let mut progress = json!({"note": text("What you are doing, in one line")});
    if !steps.is_empty() {
        progress["step"] = json!({"type": "string", "enum": steps});
    }

    // A `$ref` would no longer resolve inside another schema; the brief has it whole.
    let result =
        contract.result_schema.clone().filter(|schema| !schema.to_string().contains("\"$ref\""));
    let done = json!({
        "status": {"type": "string", "enum": ["done", "blocked"]},
        "summary": text("What the user reads: your answer, or what blocks you and what you need"),
        "url": text("The address of something that you made, if any"),
        "result": result.unwrap_or_else(|| json!({"type": "object", "description": "Data, if the brief asks for it"})),
    });

    let progress_needs = if steps.is_empty() { "note" } else { "step" };
    vec![
        tool("name_task", "Name this task for the user. Call it first.", name, &["title"]),
        tool("progress", "Tell the user what you are starting on.", progress, &[progress_needs]),
        tool(
            "job_done",
            "End the task. Call it last; without it the task fails.",
            done,
            &["status", "summary"],
        ),
    ]
}

fn tool(
    name: &'static str,
    description: &'static str,
    properties: Value,
    required: &[&str],
) -> Tool {
    let schema =
        [("type", json!("object")), ("properties", properties), ("required", json!(required))];
    Tool::new(
        name,
        description,
        Arc::new(schema.into_iter().map(|(key, value)| (key.into(), value)).collect()),
    )
}
