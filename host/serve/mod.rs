//! `errand serve`: an A2A 1.0 server over the same launch path, queue and store as the command line.
//!
//! axum takes the requests. The store is not shared between threads, so each request goes as a
//! [`Call`] to one loop, which runs them all side by side.

mod access;
mod body;
mod card;
mod http;
mod listener;
mod send;
mod service;
mod streams;
mod view;

use std::sync::Arc;

pub use access::{Access, token};
use axum::http::StatusCode;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
pub use listener::bind;
use serde_json::Value;
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};

use crate::a2a::{Operation, Reason};
use crate::app::Errand;
use crate::base::error::{Code, Error, Result};
use crate::submit::CallerPolicy;

/// For every id, and each other parameter that names or counts something.
const MAX_ID_BYTES: usize = 256;

struct Call {
    operation: Operation,
    params: Value,
    reservation: body::Reservation,
    reply: oneshot::Sender<Result<Answer, Refusal>>,
}

enum Answer {
    Json(Arc<str>),
    /// A slow reader holds up only what feeds its own channel.
    Frames(mpsc::Receiver<String>),
}

enum Refusal {
    A2a(Reason, String),
    Busy(String),
    /// For a request that was not parsed, and so is refused alike in both bindings.
    Http(StatusCode, String),
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        if error.code == Code::Busy {
            return Self::Busy(error.to_string());
        }
        // A brief that outgrows a plugin's limits is made of what the caller asked for.
        let is_the_callers = matches!(
            error.code,
            Code::PluginLimit
                | Code::InvalidInput
                | Code::NotFound
                | Code::NotApplicable
                | Code::Usage
                | Code::Denied
        );
        Self::A2a(
            if is_the_callers { Reason::InvalidParams } else { Reason::InternalError },
            error.to_string(),
        )
    }
}

/// Serves until it is dropped. Runs go on without it.
pub async fn serve(
    errand: &Errand,
    policy: CallerPolicy,
    listener: TcpListener,
    access: Access,
) -> Result<()> {
    crate::sys::process::raise_file_limit();
    let (sender, mut calls) = mpsc::unbounded_channel();
    let access = Arc::new(access);
    let limits = &errand.config.remote;
    let front = http::Front {
        access: access.clone(),
        calls: sender,
        card: card::card(errand, &policy)?,
        bodies: body::BodyReader::new(limits.request_mib, limits.request_time),
    };
    let _accepting = listener::accept(listener, front.into_router(), access, limits.clone());
    let service = service::Service::new(errand, policy);
    let mut changes = errand.changes();
    let mut running = FuturesUnordered::new();
    loop {
        tokio::select! {
            Some(call) = calls.recv() => running.push(service.answer(call)),
            Some(()) = running.next() => {}
            // This is also what finds lost runs.
            changed = changes.next() => changed?,
        }
    }
}
