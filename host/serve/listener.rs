//! Connections, and the limits on them.
//!
//! A connection is anonymous until one of its requests shows the token. Anonymous ones are counted
//! apart, get one answer and little time, and make way for newer ones. So however many there are,
//! they neither keep out a caller with the token nor end its streams.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use axum::Router;
use axum::http::header::CONNECTION;
use axum::http::{HeaderValue, Request};
use axum::response::Response;
use hyper::body::Incoming;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use rustix::process::{Resource, getrlimit};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::{JoinHandle, JoinSet};
use tokio_io_timeout::TimeoutWriter;

use super::{Access, http};
use crate::base::error::{Code, IoContext, Result};
use crate::base::logging::OrLog;
use crate::config::RemoteLimits;

/// Of those that have shown the token, and again of anonymous ones.
const MAX_CONNECTIONS: u64 = 1024;
/// With the usual 128, a burst overflows the kernel's queue, and callers wait a second to retry.
const BACKLOG: u32 = 4096;
const MAX_HEADER_BYTES: usize = 32 * 1024;
const LINGER_TIME: Duration = Duration::from_secs(5);

/// A connection's place among those that have shown the token. It is empty while it is anonymous.
type Slot = OnceLock<OwnedSemaphorePermit>;

/// `address` is `HOST:PORT`, or a port on loopback.
pub async fn bind(address: &str, allow_plain_http: bool) -> Result<TcpListener> {
    let address = if address.parse::<u16>().is_ok() {
        format!("127.0.0.1:{address}")
    } else {
        address.into()
    };
    let found: Option<SocketAddr> =
        tokio::net::lookup_host(&address).await.ok().and_then(|mut found| found.next());
    let found = found.ok_or_else(|| {
        Code::Usage.error(format!("{address:?} is not an address such as 127.0.0.1:8642"))
    })?;
    if !found.ip().is_loopback() && !allow_plain_http {
        return Err(Code::Denied
            .error(format!("{found} is not loopback, so the token and all results would cross the network unencrypted"))
            .hint("listen on loopback behind a reverse proxy with TLS and pass --public-url, or pass --allow-plain-http"));
    }
    listen(found)
        .cannot(&format!("listen on {found}"))
        .map_err(|error| error.hint("choose another with --listen; port 0 picks a free one"))
}

fn listen(address: SocketAddr) -> std::io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// Accepts until the result is dropped.
pub fn accept(
    listener: TcpListener,
    router: Router,
    access: Arc<Access>,
    limits: RemoteLimits,
) -> JoinSet<()> {
    // A quarter of the files stays free for the store, git and the runs.
    let files = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS.min(files / 2) as usize));
    let max_anonymous = MAX_CONNECTIONS.min(files / 4) as usize;
    let server =
        Arc::new(Server { router: TowerToHyperService::new(router), access, limits, slots });
    let mut accepting = JoinSet::new();
    accepting.spawn(async move {
        let mut anonymous = Anonymous::default();
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                // Out of descriptors, most likely; trying again with none freed would spin.
                if !anonymous.close_oldest_beyond(0).await {
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
                continue;
            };
            let slot = Arc::default();
            let watched = Arc::downgrade(&slot);
            anonymous.0.push_back((watched, tokio::spawn(server.clone().serve(stream, slot))));
            // A request that is already here is read before newer connections can push it out.
            tokio::task::yield_now().await;
            anonymous.close_oldest_beyond(max_anonymous).await;
        }
    });
    accepting
}

/// Oldest first. Those that have since ended or shown the token stay listed until room is needed.
#[derive(Default)]
struct Anonymous(VecDeque<(Weak<Slot>, JoinHandle<()>)>);

impl Anonymous {
    /// Closes one if there are more than `most`, and says whether it did.
    async fn close_oldest_beyond(&mut self, most: usize) -> bool {
        if self.0.len() > most {
            self.0.retain(|(slot, _)| slot.upgrade().is_some_and(|slot| slot.get().is_none()));
        }
        if self.0.len() > most
            && let Some((_, task)) = self.0.pop_front()
        {
            task.abort();
            // Only then is its descriptor free.
            let _ = task.await;
            return true;
        }
        false
    }
}

struct Server {
    router: TowerToHyperService<Router>,
    access: Arc<Access>,
    limits: RemoteLimits,
    slots: Arc<Semaphore>,
}

impl Server {
    async fn serve(self: Arc<Self>, stream: TcpStream, slot: Arc<Slot>) {
        let stayed_anonymous = async {
            tokio::time::sleep(self.limits.connect_time).await;
            if slot.get().is_some() {
                std::future::pending().await
            }
        };
        tokio::select! {
            biased;
            () = self.converse(stream, &slot) => {}
            () = stayed_anonymous => {}
        }
    }

    async fn converse(&self, mut stream: TcpStream, slot: &Slot) {
        stream.set_nodelay(true).or_log("turn off the delay of small packets");
        let ended = {
            let mut timed = TimeoutWriter::new(&mut stream);
            timed.set_timeout(Some(self.limits.request_time));
            let timed = pin!(timed);
            let mut http = hyper::server::conn::http1::Builder::new();
            http.timer(TokioTimer::new())
                .header_read_timeout(self.limits.request_time)
                .max_buf_size(MAX_HEADER_BYTES);
            let service = service_fn(|request| self.respond(request, slot));
            http.serve_connection(TokioIo::new(timed), service).await
        };
        // Of all failures, only headers that cannot be parsed get an answer.
        if ended.is_err_and(|error| !error.is_parse()) {
            return;
        }
        // Closing with bytes unread resets the connection, and a caller that is still sending
        // would never see why it was refused.
        let _ = stream.shutdown().await;
        let mut nowhere = tokio::io::sink();
        let _ = tokio::time::timeout(LINGER_TIME, tokio::io::copy(&mut stream, &mut nowhere)).await;
    }

    async fn respond(
        &self,
        request: Request<Incoming>,
        slot: &Slot,
    ) -> Result<Response, Infallible> {
        if slot.get().is_some() {
            return self.router.call(request).await;
        }
        let mut response = if !self.access.has_token(request.headers()) {
            self.router.call(request).await?
        } else if let Ok(permit) = self.slots.clone().try_acquire_owned() {
            slot.get_or_init(|| permit);
            return self.router.call(request).await;
        } else {
            http::busy("too many connections are open")
        };
        response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        Ok(response)
    }
}
