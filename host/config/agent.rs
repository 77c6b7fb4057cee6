//! One `[agents.NAME]` table: a command to run here, or the URL of an A2A agent.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use url::Url;

use crate::base::error::{Code, Result};
use crate::base::text;
use crate::model::{HostPattern, McpServer, Recipe};

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct AgentConfig {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub command: Vec<String>,
    /// Variables that reach the agent besides the usual ones. A trailing `*` matches a prefix.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub env: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub readable: Vec<PathBuf>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub writable: Vec<PathBuf>,
    /// Where its model is, and whatever else it may reach.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hosts: Vec<HostPattern>,
    /// These two are for a built-in CLI.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub args: Vec<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub mcp_servers: BTreeMap<String, McpServer>,

    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bearer_token_env: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub api_key_env: Option<String>,
    /// Origins besides that of `url` which may be sent credentials.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub trusted_origins: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ca_file: Option<PathBuf>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub binding: Option<Binding>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tenant: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub extensions: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, clap::ValueEnum)]
pub enum Binding {
    #[serde(rename = "jsonrpc", alias = "JSONRPC")]
    #[value(name = "jsonrpc")]
    JsonRpc,
    #[serde(rename = "http+json", alias = "HTTP+JSON")]
    #[value(name = "http+json", alias = "rest")]
    Rest,
}

impl AgentConfig {
    /// Without a command or a URL, it only adds to the built-in agent of its name.
    pub fn stands_alone(&self) -> bool {
        self.url.is_some() || !self.command.is_empty()
    }

    pub fn check(&self, name: &str) -> Result<()> {
        text::check_name("agent name", name)?;
        self.check_keys(name).map_err(|error| error.about(format_args!("agent {name}")))
    }

    fn check_keys(&self, name: &str) -> Result<()> {
        const LOCAL_KEYS: &[&str] =
            &["command", "env", "readable", "writable", "hosts", "args", "mcp_servers"];
        if self.command.first().is_some_and(String::is_empty)
            || !(self.stands_alone() || Recipe::is_builtin(name))
        {
            return Err(Code::InvalidInput.error("it has no command and no url"));
        }
        let keys = serde_json::json!(self);
        let mut keys = keys.as_object().into_iter().flat_map(|keys| keys.keys());
        if let Some(key) = keys.find(|key| LOCAL_KEYS.contains(&key.as_str()) == self.url.is_some())
        {
            let kind = if self.url.is_some() { "a url" } else { "a command" };
            return Err(
                Code::InvalidInput.error(format!("{key} does not apply to an agent with {kind}"))
            );
        }
        if (self.stands_alone() || name == "echo")
            && !(self.args.is_empty() && self.mcp_servers.is_empty())
        {
            return Err(
                Code::InvalidInput.error("args and mcp_servers apply only to a built-in CLI")
            );
        }
        for (name, server) in &self.mcp_servers {
            check_mcp_server(name, server)
                .map_err(|error| error.about(format_args!("the MCP server {name}")))?;
        }
        for url in self.url.iter().chain(&self.trusted_origins) {
            web_url(url)?;
        }
        let mut paths = self.readable.iter().chain(&self.writable);
        if let Some(path) = paths.find(|path| !path.is_absolute() && !path.starts_with("~")) {
            return Err(
                Code::InvalidInput.error(format!("{} must start with / or ~/", path.display()))
            );
        }
        let is_name = |name: &str| {
            !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        };
        let of_servers = self
            .mcp_servers
            .values()
            .flat_map(|server| server.env.iter().chain(&server.bearer_token_env));
        let mut variables = self
            .env
            .iter()
            .chain(&self.bearer_token_env)
            .chain(&self.api_key_env)
            .chain(of_servers);
        if !variables.all(|variable| is_name(variable.trim_end_matches('*'))) {
            return Err(Code::InvalidInput
                .error("it takes the names of variables, not their values")
                .hint("export the variable in your shell, and give only its name"));
        }
        Ok(())
    }
}

fn check_mcp_server(name: &str, server: &McpServer) -> Result<()> {
    let refuse = |why| Err(Code::InvalidInput.error(why));
    let is_plain =
        !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    match &server.url {
        _ if !is_plain || name == "errand" => {
            refuse("its name may have letters, digits, - and _, and may not be errand")
        }
        Some(url) if server.command.is_empty() && server.env.is_empty() => web_url(url).map(drop),
        None if !server.command.is_empty() && server.bearer_token_env.is_none() => Ok(()),
        _ => refuse("it takes either a command with env, or a url with bearer_token_env"),
    }
}

/// An `http` or `https` address with no credentials in it.
pub fn web_url(text: &str) -> Result<Url> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or_else(|| {
        Code::InvalidInput.error("its address must start with http:// or https://")
    })?;
    if url.password().is_some() || !url.username().is_empty() {
        return Err(Code::InvalidInput
            .error("its address holds credentials, and errand stores none")
            .hint("name a variable with --bearer-token-env instead"));
    }
    Ok(url)
}
