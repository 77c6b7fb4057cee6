//! Takes one call from the agent to the provider, and its answer back.

use std::convert::Infallible;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http_body_util::{BodyExt, Either, Full, Limited};
use hyper::body::{Body, Frame, Incoming};
use hyper::header::{
    CONNECTION, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, HeaderValue, LOCATION, SET_COOKIE,
    TRANSFER_ENCODING, UPGRADE,
};
use hyper::http::request::Parts;
use hyper::{Request, Response, StatusCode};
use reqwest::Client;
use serde_json::json;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};

use super::request_body::RequestBody;
use super::spending::{Call, Spending};
use super::{Notice, Refusal, Route, screen};
use crate::base::error::Error;
use crate::base::secrets::Secrets;
use crate::base::text::one_line;
use crate::http;

/// No provider takes a larger request.
const MAX_REQUEST_BYTES: usize = 64 << 20;
const MAX_ERROR_BYTES: usize = 1 << 20;

type Reply = Response<Either<Counted, Full<Bytes>>>;

pub struct Forwarder {
    pub routes: Vec<(Route, Client)>,
    pub pass: String,
    pub allows_the_web: bool,
    pub spending: Arc<Spending>,
    pub notices: mpsc::UnboundedSender<Notice>,
    pub calls: Arc<Semaphore>,
}

/// Why a call got no answer from the provider.
enum Failure {
    /// The agent may not make it.
    Forbidden(String),
    /// The agent is told this, and the user nothing.
    Quiet(StatusCode, &'static str),
    NoCredential(Error),
    Unreachable(String),
}

impl Forwarder {
    pub async fn answer(&self, request: Request<Incoming>) -> Result<Reply, Infallible> {
        Ok(match self.forward(request).await {
            Ok(reply) => reply,
            Err(Failure::Quiet(status, why)) => error_reply(status, why),
            Err(Failure::Forbidden(why)) => {
                self.tell(Notice::TurnedAway(why.clone()));
                error_reply(StatusCode::FORBIDDEN, &format!("this task may not make {why}"))
            }
            Err(Failure::NoCredential(error)) => {
                let why = error.with_its_hint();
                self.tell(Notice::Refused { refusal: Refusal::Login(why), ends_the_run: true });
                await_the_end().await
            }
            Err(Failure::Unreachable(why)) => {
                self.tell(Notice::Refused {
                    refusal: Refusal::Other(why.clone()),
                    ends_the_run: false,
                });
                error_reply(StatusCode::BAD_GATEWAY, &why)
            }
        })
    }

    async fn forward(&self, request: Request<Incoming>) -> Result<Reply, Failure> {
        let (head, body) = request.into_parts();
        let (route, client, path) = self.route_for(&head)?;
        let permit = self.calls.clone().acquire_owned().await.expect("never closed");
        let body = Limited::new(body, MAX_REQUEST_BYTES).collect().await;
        let body = body
            .map_err(|_| Failure::Quiet(StatusCode::PAYLOAD_TOO_LARGE, "the request is too large"))?
            .to_bytes();
        let read = self.screen_body(&head, &body)?;
        let model = screen::model_in(path).or(read.model).unwrap_or_default();
        let mut call = None;
        if screen::is_paid(path) {
            self.ask_to_spend(&model).await;
            call = Some(self.spending.begin(model.clone(), read.text_bytes));
        }

        let sent = match send(route, client, &head, path, body).await {
            Ok((answer, _)) if answer.status().is_success() => {
                return Ok(pass_on(answer, call, permit));
            }
            unanswered => unanswered,
        };
        let is_paid = call.is_some();
        if let Some(call) = call {
            call.cost_nothing();
        }
        let (answer, secrets) = sent?;
        let (mut head, body) = answer.into_parts();
        let body = Limited::new(body, MAX_ERROR_BYTES).collect().await.map(|body| body.to_bytes());
        // A provider may quote the credential that it refuses.
        let body = secrets.hide(&String::from_utf8_lossy(&body.unwrap_or_default())).into_owned();
        // A CLI does without a side call that its provider lacks.
        if is_paid || matches!(head.status.as_u16(), 401 | 403 | 429) {
            let refusal = Refusal::in_answer(head.status, &head.headers, &body);
            let is_optional =
                matches!(refusal, Refusal::Limit { .. }) && route.can_do_without(&model);
            let ends_the_run = is_paid && refusal.is_final() && !is_optional;
            self.tell(Notice::Refused { refusal, ends_the_run });
            if ends_the_run {
                return await_the_end().await;
            }
        }
        head.headers.remove(CONTENT_LENGTH);
        Ok(Response::from_parts(head, Either::Right(body.into())))
    }

    /// Also returns the path below the route.
    fn route_for<'a>(&self, head: &'a Parts) -> Result<(&Route, &Client, &'a str), Failure> {
        let unknown = Failure::Quiet(StatusCode::NOT_FOUND, "there is no such route");
        let (pass, rest) =
            head.uri.path().trim_start_matches('/').split_once('/').unwrap_or_default();
        if !bool::from(subtle::ConstantTimeEq::ct_eq(pass.as_bytes(), self.pass.as_bytes())) {
            return Err(unknown);
        } else if head.headers.contains_key(UPGRADE) {
            // At this answer Codex goes on without WebSockets, whose calls could not be screened.
            return Err(Failure::Quiet(StatusCode::UPGRADE_REQUIRED, "use HTTP"));
        } else if let Some(name) = screen::foreign_credential(&head.headers, head.uri.query(), pass)
        {
            return Err(Failure::Forbidden(format!("a call with its own {}", one_line(&name, 60))));
        }
        let mut shown = rest;
        for (route, client) in &self.routes {
            let Some(path) = rest.strip_prefix(&route.name) else { continue };
            if route.allows(&head.method, path) {
                return Ok((route, client, path));
            }
            shown = path;
        }
        Err(Failure::Forbidden(format!(
            "the call {}",
            one_line(&format!("{} {shown}", head.method), 200)
        )))
    }

    fn screen_body(&self, head: &Parts, bytes: &[u8]) -> Result<RequestBody, Failure> {
        let body =
            RequestBody::read(bytes).filter(|_| !head.headers.contains_key(CONTENT_ENCODING));
        let body =
            body.ok_or_else(|| Failure::Forbidden("a call that is not plain JSON".into()))?;
        match body.web_use.as_ref().filter(|_| !self.allows_the_web) {
            Some(what) => Err(Failure::Forbidden(format!(
                "a call with {}, since the provider could reach the web for it",
                one_line(what, 60)
            ))),
            None => Ok(body),
        }
    }

    async fn ask_to_spend(&self, model: &str) {
        let (go_on, answer) = oneshot::channel();
        self.tell(Notice::Call {
            model: model.into(),
            has_price: self.spending.has_price(model),
            go_on,
        });
        if answer.await.is_err() {
            await_the_end().await
        }
    }

    fn tell(&self, notice: Notice) {
        // Nobody listens once the run has ended.
        let _ = self.notices.send(notice);
    }
}

/// A call that ends the run is never answered: at an error, Gemini CLI drops the turn from its conversation.
async fn await_the_end<T>() -> T {
    std::future::pending().await
}

/// Sends the call, and once more if its token is refused and another can be had. Also returns the secrets that went with it.
async fn send(
    route: &Route,
    client: &Client,
    head: &Parts,
    path: &str,
    body: Bytes,
) -> Result<(Response<reqwest::Body>, Secrets), Failure> {
    let url = route.url_for(path, head.uri.query());
    let host = url.host_str().unwrap_or_default().to_owned();
    let unreachable =
        |cause: String| Failure::Unreachable(format!("{host} could not be reached: {cause}"));
    let mut may_renew = true;
    loop {
        let request = Request::builder().method(&head.method).uri(url.as_str()).body(());
        let (mut onward, ()) =
            request.map_err(|error| unreachable(error.to_string()))?.into_parts();
        onward.headers = screen::onward_headers(&head.headers);
        let used = route.sign(&mut onward, &body).await.map_err(Failure::NoCredential)?;
        let mut secrets = Secrets::default();
        let added = onward
            .headers
            .iter()
            .filter(|(name, value)| value.is_sensitive() || screen::is_credential(name.as_str()));
        let added = added
            .filter_map(|(_, value)| value.to_str().ok())
            .map(|value| value.trim_start_matches("Bearer "));
        added
            .chain(route.query.iter().map(|(_, value)| value.as_str()))
            .for_each(|secret| secrets.add(secret));
        let request = client.request(onward.method, url.clone()).headers(onward.headers);
        let request = if body.is_empty() { request } else { request.body(body.clone()) };
        let mut answer = Response::from(
            request.send().await.map_err(|error| unreachable(http::describe(error)))?,
        );
        tracing::debug!("the gateway sent {} {path} to {host}: {}", head.method, answer.status());

        let mut is_renewed = false;
        if answer.status() == StatusCode::UNAUTHORIZED && std::mem::take(&mut may_renew) {
            for (token, refused) in route.tokens().zip(&used) {
                is_renewed |= token.replace(refused).await.map_err(Failure::NoCredential)?;
            }
        }
        if !is_renewed {
            for own in [CONNECTION, TRANSFER_ENCODING, SET_COOKIE, LOCATION] {
                answer.headers_mut().remove(own);
            }
            *answer.version_mut() = head.version;
            return Ok((answer, secrets));
        }
    }
}

fn pass_on(
    answer: Response<reqwest::Body>,
    mut call: Option<Call>,
    permit: OwnedSemaphorePermit,
) -> Reply {
    if let Some(call) = &mut call {
        call.answered(answer.headers());
    }
    answer.map(|body| Either::Left(Counted { body, call, _permit: permit }))
}

/// Its shape is one that all the CLIs can read a message from.
fn error_reply(status: StatusCode, why: &str) -> Reply {
    let error = json!({"type": "errand_gateway", "code": status.as_u16(), "message": format!("errand: {why}")});
    let mut reply =
        Response::new(Either::Right(json!({"type": "error", "error": error}).to_string().into()));
    *reply.status_mut() = status;
    reply.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    reply
}

/// An answer whose bytes are counted on their way, each before the agent has it.
pub struct Counted {
    body: reqwest::Body,
    call: Option<Call>,
    _permit: OwnedSemaphorePermit,
}

impl Body for Counted {
    type Data = Bytes;
    type Error = reqwest::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Self::Error>>> {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(context));
        let has_ended = frame.is_none() || self.body.is_end_stream();
        if let (Some(call), Some(Ok(frame))) = (&mut self.call, &frame)
            && let Some(bytes) = frame.data_ref()
        {
            call.count(bytes.clone());
        }
        if has_ended {
            self.call = None;
        }
        Poll::Ready(frame)
    }
}
