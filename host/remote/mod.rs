//! Work with remote agents: what is sent, how it is followed, and what of it is stored.

mod backoff;
mod connection;
mod gateway;
mod reconciler;
mod recorder;
mod send;
mod tasks;
mod tracker;

pub use connection::Inspection;
pub use gateway::GatewayNews;
pub use send::{Dispatch, Reply, Sent};
pub use tasks::RemoteList;
pub use tracker::Tracker;
