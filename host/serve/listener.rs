//! Connections, and the limits on them.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use crate::base::error::{Code, IoContext, Result};
use crate::base::logging::OrLog;

/// Further ones wait their turn in the kernel.
const MAX_CONNECTIONS: usize = 1024;
const HEADER_TIME: Duration = Duration::from_secs(30);
const MAX_HEADER_BYTES: usize = 64 * 1024;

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
    TcpListener::bind(found)
        .await
        .cannot(&format!("listen on {found}"))
        .map_err(|error| error.hint("choose another with --listen; port 0 picks a free one"))
}

/// Accepts until the result is dropped.
pub fn accept(listener: TcpListener, router: Router) -> JoinSet<()> {
    let mut accepting = JoinSet::new();
    let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    accepting.spawn(async move {
        while let Ok(slot) = slots.clone().acquire_owned().await {
            let Ok((stream, _)) = listener.accept().await else {
                // Out of descriptors, most likely; trying again at once would spin.
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            stream.set_nodelay(true).or_log("turn off the delay of small packets");
            let service = TowerToHyperService::new(router.clone());
            tokio::spawn(async move {
                let mut http = hyper::server::conn::http1::Builder::new();
                http.timer(TokioTimer::new())
                    .header_read_timeout(HEADER_TIME)
                    .max_buf_size(MAX_HEADER_BYTES);
                let _ = http.serve_connection(TokioIo::new(stream), service).await;
                drop(slot);
            });
        }
    });
    accepting
}
