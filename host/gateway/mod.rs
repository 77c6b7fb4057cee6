//! The model gateway: the one way from a built-in agent to its provider.
//!
//! It runs in the supervisor. The agent holds only a pass, which is good for this gateway and this
//! run. The gateway puts the user's credential in its place, forwards the calls that the agent's CLI
//! needs and no others, and counts what each has used.

mod cloud;
mod forward;
mod meter;
mod prices;
mod refusal;
mod request_body;
mod route;
mod screen;
mod spending;
mod token;

use std::collections::BTreeMap;
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;

pub use cloud::Cloud;
use forward::Forwarder;
use hyper_util::rt::TokioIo;
pub use refusal::Refusal;
pub use route::{Credential, Route};
use spending::Spending;
pub use token::{Fetched, Token};
use tokio::sync::{Semaphore, mpsc, oneshot};
use tokio::task::JoinSet;

use crate::base::error::{IoContext, Result};
use crate::base::logging::OrLog;
use crate::http::Http;
use crate::model::{HostPattern, Price, Usage};

const MAX_CONNECTIONS: usize = 64;
/// Each may hold a whole request in memory, and may pass a budget once.
const MAX_CALLS: usize = 8;

/// Where a gateway will be. It takes no call until it is opened.
pub struct Address {
    listener: TcpListener,
    port: u16,
    /// What the agent is given in place of a credential.
    pub pass: String,
}

impl Address {
    pub const PASS_START: &str = "errand-";

    pub fn reserve() -> Result<Self> {
        let listen = || -> io::Result<Self> {
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
            listener.set_nonblocking(true)?;
            let pass = format!("{}{}", Self::PASS_START, uuid::Uuid::new_v4().simple());
            Ok(Self { port: listener.local_addr()?.port(), listener, pass })
        };
        listen().cannot("listen for the model gateway")
    }

    /// The base URL to give the CLI. The pass is in it, since some providers take no credential.
    pub fn url_of(&self, route: &Route) -> String {
        format!("http://127.0.0.1:{}/{}/{}", self.port, self.pass, route.name)
    }

    pub fn host(&self) -> HostPattern {
        HostPattern { host: "127.0.0.1".into(), port: Some(self.port) }
    }
}

pub struct Terms {
    pub routes: Vec<Route>,
    /// By model. They come before the built-in ones.
    pub prices: BTreeMap<String, Price>,
    /// Whether the provider may be asked to fetch from, or search, the web.
    pub allows_the_web: bool,
}

/// What the gateway has to tell its supervisor.
pub enum Notice {
    /// A call that would cost something waits for `go_on`, and is refused if that is dropped.
    Call { model: String, has_price: bool, go_on: oneshot::Sender<()> },
    /// A call has ended, and the model had answered it.
    Answered,
    /// The provider refused a call, or could not be reached. If that `ends_the_run`, the agent is not told.
    Refused { refusal: Refusal, ends_the_run: bool },
    /// The gateway turned this call away.
    TurnedAway(String),
}

pub struct Gateway {
    forwarder: Arc<Forwarder>,
    server: JoinSet<()>,
    pub notices: mpsc::UnboundedReceiver<Notice>,
}

impl Gateway {
    pub fn open(address: Address, terms: Terms) -> Result<Self> {
        let (sender, notices) = mpsc::unbounded_channel();
        let http = Http::for_providers();
        let routes = terms.routes.into_iter().map(|route| {
            let client = http.client_for(&route.upstream)?.clone();
            Ok((route, client))
        });
        let forwarder = Arc::new(Forwarder {
            routes: routes.collect::<Result<_>>()?,
            pass: address.pass,
            allows_the_web: terms.allows_the_web,
            spending: Arc::new(Spending::new(terms.prices, sender.clone())),
            notices: sender,
            calls: Arc::new(Semaphore::new(MAX_CALLS)),
        });
        let listener = tokio::net::TcpListener::from_std(address.listener)
            .cannot("start the model gateway")?;
        let mut server = JoinSet::new();
        server.spawn(accept(listener, forwarder.clone()));
        Ok(Self { forwarder, server, notices })
    }

    /// All that the run has used, with the calls that are under way. `None` before the first.
    pub fn used(&self) -> Option<Usage> {
        self.forwarder.spending.total()
    }

    /// Cuts off the calls that are under way, and returns once they have been counted.
    pub async fn close(&mut self) {
        self.server.shutdown().await;
        drop(self.forwarder.calls.acquire_many(MAX_CALLS as u32).await);
    }
}

/// The connections end when this is dropped.
async fn accept(listener: tokio::net::TcpListener, forwarder: Arc<Forwarder>) {
    let mut connections = JoinSet::new();
    loop {
        while connections.try_join_next().is_some() {}
        if connections.len() == MAX_CONNECTIONS {
            connections.join_next().await;
        }
        let Ok((stream, _)) = listener.accept().await else { continue };
        stream.set_nodelay(true).or_log("turn off a connection's delay");
        let forwarder = forwarder.clone();
        connections.spawn(async move {
            let service = hyper::service::service_fn(|request| forwarder.answer(request));
            let served = hyper::server::conn::http1::Builder::new()
                .timer(hyper_util::rt::TokioTimer::new())
                .serve_connection(TokioIo::new(stream), service);
            if let Err(error) = served.await {
                tracing::debug!("a connection to the gateway broke: {error}");
            }
        });
    }
}
