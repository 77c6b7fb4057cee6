//! The A2A protocol: 1.0 over JSON-RPC and HTTP+JSON, and 0.3 over JSON-RPC.

pub mod card;
mod client;
mod credentials;
mod envelope;
mod failure;
mod operation;
mod stream;
mod transport;
pub mod wire;

pub use client::{Client, ListQuery};
pub use credentials::{CallOptions, Credentials};
pub use failure::{Failure, FailureKind, Reason};
pub use operation::Operation;
pub use stream::{Arrival, FrameStream};
pub use transport::Transport;

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
pub enum Version {
    #[serde(rename = "1.0")]
    V1_0,
    #[serde(rename = "0.3")]
    V0_3,
}
