//! What an agent tells its supervisor, by command or over MCP, and the rules that a report must meet.

pub mod channel;
pub mod contract;
pub mod echo;
pub mod mcp;
