//! The one way out of a run's network: an HTTP proxy that checks each host.

use std::convert::Infallible;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{Either, Empty, Full};
use hyper::body::{Body, Incoming};
use hyper::header::{HOST, HeaderValue, PROXY_AUTHORIZATION};
use hyper::{Method, Request, Response, StatusCode, Uri};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite, copy_bidirectional_with_sizes};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::task::JoinSet;

use super::PROXY_PORT;
use crate::base::logging::OrLog;
use crate::model::HostPattern;

const MAX_CONNECTIONS: usize = 256;
/// A call to a model carries its whole conversation.
const BUFFER_BYTES: usize = 256 << 10;
const CONNECT_TIME: Duration = Duration::from_secs(30);

type Reply = Response<Either<Incoming, Full<Bytes>>>;

pub struct Proxy {
    allowed: Vec<HostPattern>,
    /// The user's own proxy settings.
    upstream: Matcher,
    refusals: mpsc::Sender<HostPattern>,
    connections: Arc<Semaphore>,
}

impl Proxy {
    /// Also returns where the refused hosts come out.
    pub fn new(allowed: Vec<HostPattern>) -> (Arc<Self>, mpsc::Receiver<HostPattern>) {
        let (refusals, refused) = mpsc::channel(64);
        let connections = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        (Arc::new(Self { allowed, upstream: Matcher::from_env(), refusals, connections }), refused)
    }

    /// Programs do not use a proxy for loopback, so a granted port there is carried through as it
    /// is.
    fn loopback_grants(&self) -> Vec<(u16, &str)> {
        let grants =
            self.allowed.iter().filter(|host| host.host == "localhost" || host.host == "127.0.0.1");
        let mut grants: Vec<_> =
            grants.filter_map(|host| Some((host.port?, host.host.as_str()))).collect();
        grants.sort_unstable();
        grants.dedup_by_key(|(port, _)| *port);
        grants.retain(|(port, _)| *port != PROXY_PORT);
        grants
    }

    /// The ports that must be listened on inside the run.
    pub fn ports(&self) -> Vec<u16> {
        std::iter::once(PROXY_PORT)
            .chain(self.loopback_grants().into_iter().map(|(port, _)| port))
            .collect()
    }

    /// Serves a listener for each of [`Self::ports`], until the result is dropped.
    pub fn serve(
        self: &Arc<Self>,
        listeners: Vec<std::net::TcpListener>,
    ) -> io::Result<JoinSet<()>> {
        let targets =
            self.loopback_grants().into_iter().map(|(port, host)| Some((host.to_owned(), port)));
        let mut servers = JoinSet::new();
        for (listener, target) in listeners.into_iter().zip(std::iter::once(None).chain(targets)) {
            listener.set_nonblocking(true)?;
            servers.spawn(self.clone().accept(TcpListener::from_std(listener)?, target));
        }
        Ok(servers)
    }

    async fn accept(self: Arc<Self>, listener: TcpListener, target: Option<(String, u16)>) {
        while let Ok(permit) = self.connections.clone().acquire_owned().await {
            let Ok((inside, _)) = listener.accept().await else { continue };
            let proxy = self.clone();
            let target = target.clone();
            inside.set_nodelay(true).or_log("turn off a connection's delay");
            tokio::spawn(async move {
                match target {
                    Some(target) => carry_to_loopback(inside, target, permit).await,
                    None => proxy.serve_http(inside, Arc::new(permit)).await,
                }
            });
        }
    }

    /// The permit is shared, since a tunnel outlives the request that opened it.
    async fn serve_http(&self, inside: TcpStream, permit: Arc<OwnedSemaphorePermit>) {
        let service = hyper::service::service_fn(|request| self.answer(request, permit.clone()));
        let connection = hyper::server::conn::http1::Builder::new()
            .serve_connection(TokioIo::new(inside), service);
        if let Err(error) = connection.with_upgrades().await {
            tracing::debug!("a connection to the proxy broke: {error}");
        }
    }

    async fn answer(
        &self,
        request: Request<Incoming>,
        permit: Arc<OwnedSemaphorePermit>,
    ) -> Result<Reply, Infallible> {
        let Some(wanted) = wanted_host(&request) else {
            tracing::debug!("the proxy refused a request that names no usable host");
            return Ok(plain(
                StatusCode::BAD_REQUEST,
                "errand's proxy takes CONNECT, or a whole http:// address".into(),
            ));
        };
        if !self.allowed.iter().any(|allowed| allowed.covers(&wanted)) {
            let refusal = format!("errand: this task may not reach {wanted}\n");
            tracing::debug!("the proxy refused {wanted}, which is not granted");
            self.refusals.try_send(wanted).or_log("record a refused host");
            return Ok(plain(StatusCode::FORBIDDEN, refusal));
        }
        tracing::debug!("the proxy allowed {} {wanted}", request.method());
        let reply = if request.method() == Method::CONNECT {
            self.tunnel(request, &wanted, permit).await
        } else {
            self.forward(request, &wanted).await
        };
        Ok(reply.unwrap_or_else(|error| {
            tracing::debug!("the proxy cannot reach {wanted}: {error}");
            plain(StatusCode::BAD_GATEWAY, format!("errand: cannot reach {wanted}: {error}\n"))
        }))
    }

    async fn tunnel(
        &self,
        request: Request<Incoming>,
        host: &HostPattern,
        permit: Arc<OwnedSemaphorePermit>,
    ) -> io::Result<Reply> {
        let (outside, upstream) = self.connect("https", host).await?;
        let inside = hyper::upgrade::on(request);
        let join = async move |outside: Box<dyn Duplex>| {
            if let Ok(inside) = inside.await {
                splice(TokioIo::new(inside), outside).await;
            }
            drop(permit);
        };
        if upstream.is_none() {
            tokio::spawn(join(Box::new(outside)));
        } else {
            let onward = Request::connect(host.to_string())
                .body(Empty::<Bytes>::new())
                .map_err(io::Error::other)?;
            let response = send(outside, onward, &host.to_string(), upstream.as_ref()).await?;
            if !response.status().is_success() {
                return Ok(response.map(Either::Left));
            }
            let upgraded = hyper::upgrade::on(response).await.map_err(io::Error::other)?;
            tokio::spawn(join(Box::new(TokioIo::new(upgraded))));
        }
        Ok(plain(StatusCode::OK, String::new()))
    }

    /// Each request goes on a connection of its own, to the host that was checked.
    async fn forward(
        &self,
        mut request: Request<Incoming>,
        host: &HostPattern,
    ) -> io::Result<Reply> {
        let (outside, upstream) = self.connect("http", host).await?;
        let authority = if host.port == Some(80) { host.host.clone() } else { host.to_string() };
        let path = request.uri().path_and_query().map_or("/", |path| path.as_str());
        let target =
            if upstream.is_some() { format!("http://{authority}{path}") } else { path.into() };
        *request.uri_mut() = target.parse().map_err(io::Error::other)?;
        request.headers_mut().remove("proxy-connection");
        Ok(send(outside, request, &authority, upstream.as_ref()).await?.map(Either::Left))
    }

    /// A connection to the host, or to the user's proxy if that is the way there.
    async fn connect(
        &self,
        scheme: &str,
        host: &HostPattern,
    ) -> io::Result<(TcpStream, Option<Intercept>)> {
        let uri: Uri = format!("{scheme}://{host}/").parse().map_err(io::Error::other)?;
        let upstream = self.upstream.intercept(&uri);
        let addresses = match &upstream {
            Some(proxy) => addresses_of_proxy(proxy.uri()).await?,
            None => addresses_of_host(host).await?,
        };
        if addresses.is_empty() {
            return Err(io::Error::other(
                "its name leads to this machine; grant the address itself if that is meant",
            ));
        }
        let stream =
            tokio::time::timeout(CONNECT_TIME, TcpStream::connect(&addresses[..])).await??;
        stream.set_nodelay(true).map(|()| (stream, upstream))
    }
}

/// The host of a CONNECT, or of a request for a whole `http://` address.
fn wanted_host(request: &Request<Incoming>) -> Option<HostPattern> {
    let uri = request.uri();
    let port = match uri.scheme_str() {
        Some("http") => uri.port_u16().unwrap_or(80),
        _ if request.method() == Method::CONNECT => uri.port_u16()?,
        _ => return None,
    };
    let wanted = HostPattern::try_from(format!("{}:{port}", uri.host()?)).ok()?;
    (!wanted.host.contains('*')).then_some(wanted)
}

async fn addresses_of_proxy(proxy: &Uri) -> io::Result<Vec<SocketAddr>> {
    if proxy.scheme_str() != Some("http") {
        return Err(io::Error::other("only an http:// proxy can be used"));
    }
    let host = proxy.host().unwrap_or_default();
    let port = proxy.port_u16().unwrap_or(80);
    Ok(tokio::net::lookup_host(format!("{host}:{port}")).await?.collect())
}

/// Whoever owns a granted name must not be able to point it at this machine.
async fn addresses_of_host(host: &HostPattern) -> io::Result<Vec<SocketAddr>> {
    let is_literal =
        host.host == "localhost" || host.host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
    let addresses = tokio::net::lookup_host(host.to_string()).await?;
    Ok(addresses.filter(|address| is_literal || !is_local(address.ip())).collect())
}

async fn carry_to_loopback(
    inside: TcpStream,
    (host, port): (String, u16),
    _permit: OwnedSemaphorePermit,
) {
    match TcpStream::connect((host.as_str(), port)).await {
        Ok(outside) => {
            tracing::debug!("the proxy carries a connection to {host}:{port}");
            outside.set_nodelay(true).or_log("turn off a connection's delay");
            splice(inside, outside).await;
        }
        Err(error) => tracing::debug!("the proxy cannot reach {host}:{port}: {error}"),
    }
}

trait Duplex: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Duplex for T {}

async fn splice(mut inside: impl Duplex, mut outside: impl Duplex) {
    if let Err(error) =
        copy_bidirectional_with_sizes(&mut inside, &mut outside, BUFFER_BYTES, BUFFER_BYTES).await
    {
        tracing::debug!("a tunnel broke: {error}");
    }
}

async fn send<B>(
    stream: TcpStream,
    mut request: Request<B>,
    authority: &str,
    upstream: Option<&Intercept>,
) -> io::Result<Response<Incoming>>
where
    B: Body<Data = Bytes, Error: std::error::Error + Send + Sync> + Send + 'static,
{
    // The agent's own `Host` could name another site on the same server.
    request.headers_mut().insert(HOST, HeaderValue::from_str(authority).map_err(io::Error::other)?);
    request.headers_mut().remove(PROXY_AUTHORIZATION);
    if let Some(auth) = upstream.and_then(Intercept::basic_auth) {
        request.headers_mut().insert(PROXY_AUTHORIZATION, auth.clone());
    }
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream))
        .await
        .map_err(io::Error::other)?;
    tokio::spawn(connection.with_upgrades());
    sender.send_request(request).await.map_err(io::Error::other)
}

fn plain(status: StatusCode, text: String) -> Reply {
    let mut reply = Response::new(Either::Right(Full::from(text)));
    *reply.status_mut() = status;
    reply
}

fn is_local(address: IpAddr) -> bool {
    let is_link_local = match address.to_canonical() {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    };
    is_link_local || address.to_canonical().is_loopback() || address.to_canonical().is_unspecified()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_may_not_lead_to_this_machine_or_its_link() {
        let is_local = |address: &str| super::is_local(address.parse().unwrap());
        assert!(
            ["127.0.0.2", "0.0.0.0", "::1", "::ffff:127.0.0.1", "169.254.1.1", "fe80::1"]
                .into_iter()
                .all(is_local)
        );
        assert!(!is_local("192.0.2.1"));
    }
}
