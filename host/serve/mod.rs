//! `errand serve`: an A2A 1.0 server over the same launch path, queue and store as the command line.
//!
//! axum takes the requests. The store is not shared between threads, so each request goes as a
//! [`Call`] to one loop, which runs them all side by side.

mod access;
mod card;
mod http;
mod listener;
mod send;
mod service;
mod streams;
mod view;

use std::sync::Arc;

pub use access::{Access, token};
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

struct Call {
    operation: Operation,
    params: Value,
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
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        if error.code == Code::Busy {
            return Self::Busy(error.to_string());
        }
        let is_the_callers = matches!(
            error.code,
            Code::InvalidInput | Code::NotFound | Code::NotApplicable | Code::Usage | Code::Denied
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
    let front = http::Front {
        access,
        calls: sender,
        card: card::card(errand, &policy)?,
        body_limit: errand.config.remote.request_mib,
    };
    let _accepting = listener::accept(listener, front.into_router());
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
