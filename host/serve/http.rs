//! Both bindings: from a request to an operation, and from its answer to a response.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;

use axum::Router;
use axum::extract::{Query, Request, State};
use axum::http::StatusCode;
use axum::http::header::{CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::request::Parts;
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use strum::IntoEnumIterator;
use tokio::sync::{mpsc, oneshot};

use super::body::{BodyReader, Reservation};
use super::{Access, Answer, Call, MAX_ID_BYTES, Refusal};
use crate::a2a::{Operation, Reason, Version};
use crate::base::text::one_line;

/// An error may quote what the caller sent.
const MAX_ERROR_CHARS: usize = 2000;
const JSON: [(axum::http::HeaderName, &str); 1] = [(CONTENT_TYPE, "application/json")];

pub struct Front {
    pub access: Arc<Access>,
    pub calls: mpsc::UnboundedSender<Call>,
    pub card: Value,
    pub bodies: BodyReader,
}

/// How an answer is wrapped.
#[derive(Clone)]
enum Envelope {
    JsonRpc { id: Value },
    Rest,
}

impl Front {
    pub fn into_router(self) -> Router {
        Router::new()
            .route("/.well-known/agent-card.json", get(card))
            .route("/", post(json_rpc))
            .fallback(rest)
            .with_state(Arc::new(self))
    }

    /// Nothing of the body is read until the caller has shown its token.
    async fn admit(&self, request: Request) -> Result<(Parts, Vec<u8>, Reservation), Response> {
        let (parts, body) = request.into_parts();
        if self.access.base_url(&parts.headers).is_none() {
            return Err(wrong_host());
        } else if !self.access.has_token(&parts.headers) {
            return Err((
                [(WWW_AUTHENTICATE, "Bearer")],
                plain_error(StatusCode::UNAUTHORIZED, "the bearer token is missing or wrong"),
            )
                .into_response());
        }
        match self.bodies.read(body).await {
            Ok((body, reservation)) => Ok((parts, body, reservation)),
            Err(refusal) => Err(Envelope::Rest.respond(Err(refusal))),
        }
    }

    async fn call(
        &self,
        parts: &Parts,
        operation: Operation,
        params: Value,
        reservation: Reservation,
    ) -> Result<Answer, Refusal> {
        let version = parts
            .headers
            .get("a2a-version")
            .and_then(|version| version.to_str().ok())
            .unwrap_or("0.3");
        if !(version == "1.0" || version.starts_with("1.0.")) {
            return Err(Refusal::A2a(
                Reason::VersionNotSupported,
                "this agent speaks A2A 1.0; send the header A2A-Version: 1.0".into(),
            ));
        }
        let (reply, answer) = oneshot::channel();
        let _ = self.calls.send(Call { operation, params, reservation, reply });
        answer.await.unwrap_or_else(|_| Err(Refusal::Busy("the server is stopping".into())))
    }
}

async fn card(State(front): State<Arc<Front>>, request: Request) -> Response {
    let Some(base) = front.access.base_url(request.headers()) else { return wrong_host() };
    let mut card = front.card.clone();
    let interface = |url: String, binding| json!({"url": url, "protocolBinding": binding, "protocolVersion": "1.0"});
    card["supportedInterfaces"] =
        json!([interface(format!("{base}/"), "JSONRPC"), interface(base, "HTTP+JSON")]);
    (JSON, card.to_string()).into_response()
}

async fn json_rpc(State(front): State<Arc<Front>>, request: Request) -> Result<Response, Response> {
    let (parts, body, reservation) = front.admit(request).await?;
    let (id, call) = read_json_rpc(body);
    let answer = match call {
        Ok((operation, params)) => front.call(&parts, operation, params, reservation).await,
        Err(refusal) => Err(refusal),
    };
    Ok(Envelope::JsonRpc { id }.respond(answer))
}

/// The id to answer under, and the call. Nothing else of the body outlives this: a call may wait long.
fn read_json_rpc(body: Vec<u8>) -> (Value, Result<(Operation, Value), Refusal>) {
    let mut request: Value = match serde_json::from_slice(&body) {
        Ok(request) => request,
        Err(error) => {
            return (Value::Null, Err(Refusal::A2a(Reason::ParseError, error.to_string())));
        }
    };
    let id = match &request["id"] {
        id @ Value::Number(_) => id.clone(),
        id @ Value::String(text) if text.len() <= MAX_ID_BYTES => id.clone(),
        _ => Value::Null,
    };
    let operation = match request["method"].as_str() {
        Some(method) if request["jsonrpc"] == "2.0" && !id.is_null() => Operation::iter()
            .find(|operation| operation.method(Version::V1_0) == Some(method))
            .ok_or_else(|| no_such(method)),
        _ => Err(Refusal::A2a(
            Reason::InvalidRequest,
            format!(
                "this is not one JSON-RPC 2.0 request with an id of at most {MAX_ID_BYTES} bytes"
            ),
        )),
    };
    (id, operation.map(|operation| (operation, request["params"].take())))
}

async fn rest(State(front): State<Arc<Front>>, request: Request) -> Result<Response, Response> {
    let (parts, body, reservation) = front.admit(request).await?;
    let answer = async {
        let (operation, id) = route(&parts).ok_or_else(|| no_such(parts.uri.path()))?;
        let invalid = |why: String| Refusal::A2a(Reason::InvalidRequest, why);
        let mut params = match &body[..] {
            [] => serde_json::Map::new(),
            body => serde_json::from_slice(body)
                .map_err(|error| invalid(format!("the body is not a JSON object: {error}")))?,
        };
        drop(body);
        let Query(query) = Query::<HashMap<String, String>>::try_from_uri(&parts.uri)
            .map_err(|error| invalid(error.body_text()))?;
        params.extend(
            query
                .into_iter()
                .chain(id.map(|id| ("id".into(), id)))
                .map(|(name, value)| (name, value.into())),
        );
        front.call(&parts, operation, params.into(), reservation).await
    };
    Ok(Envelope::Rest.respond(answer.await))
}

/// The operation that a path names, and the task's id in it.
fn route(request: &Parts) -> Option<(Operation, Option<String>)> {
    let path = request.uri.path();
    Operation::iter().find_map(|operation| {
        let (method, pattern) = operation.route();
        // The specification gives both GET and POST for a subscription.
        let is_method = request.method == method
            || (operation == Operation::Subscribe && request.method == axum::http::Method::GET);
        let id = match pattern.split_once("{id}") {
            Some((before, after)) => Some(
                path.strip_prefix(before)?
                    .strip_suffix(after)
                    .filter(|id| !id.contains(['/', ':']))?,
            ),
            None => (path == pattern).then_some(None)?,
        };
        is_method.then(|| {
            (operation, id.map(|id| percent_decode_str(id).decode_utf8_lossy().into_owned()))
        })
    })
}

fn no_such(name: &str) -> Refusal {
    match name.contains("ushNotificationConfig") {
        true => Refusal::A2a(
            Reason::PushNotificationNotSupported,
            "this agent sends no push notifications".into(),
        ),
        false => {
            Refusal::A2a(Reason::MethodNotFound, format!("A2A 1.0 has no {}", one_line(name, 100)))
        }
    }
}

impl Envelope {
    fn wrap(&self, result: &str) -> String {
        match self {
            Self::JsonRpc { id } => format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{result}}}"#),
            Self::Rest => result.into(),
        }
    }

    fn respond(self, answer: Result<Answer, Refusal>) -> Response {
        match answer {
            Ok(Answer::Json(result)) => (JSON, self.wrap(&result)).into_response(),
            Ok(Answer::Frames(mut frames)) => {
                let event = move |frame: String| {
                    Ok::<_, Infallible>(Event::default().data(self.wrap(&frame)))
                };
                let events = futures_util::stream::poll_fn(move |context| {
                    frames.poll_recv(context).map(|frame| frame.map(&event))
                });
                Sse::new(events).keep_alive(KeepAlive::default()).into_response()
            }
            Err(Refusal::Busy(why)) => busy(&why),
            Err(Refusal::Http(status, why)) => plain_error(status, &why),
            Err(Refusal::A2a(reason, message)) => {
                self.refuse(reason, &one_line(&message, MAX_ERROR_CHARS))
            }
        }
    }

    fn refuse(self, reason: Reason, message: &str) -> Response {
        let details = json!([{"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": <&str>::from(reason), "domain": "a2a-protocol.org"}]);
        if let Self::JsonRpc { id } = self {
            let error = json!({"code": reason as i32, "message": message, "data": details});
            return (JSON, json!({"jsonrpc": "2.0", "id": id, "error": error}).to_string())
                .into_response();
        }
        let (status, name) = match reason {
            Reason::TaskNotFound | Reason::MethodNotFound => (StatusCode::NOT_FOUND, "NOT_FOUND"),
            Reason::InternalError => (StatusCode::INTERNAL_SERVER_ERROR, "INTERNAL"),
            Reason::InvalidParams | Reason::InvalidRequest | Reason::ContentTypeNotSupported => {
                (StatusCode::BAD_REQUEST, "INVALID_ARGUMENT")
            }
            _ => (StatusCode::BAD_REQUEST, "FAILED_PRECONDITION"),
        };
        let error = json!({"code": status.as_u16(), "status": name, "message": message, "details": details});
        (status, JSON, json!({"error": error}).to_string()).into_response()
    }
}

pub fn busy(why: &str) -> Response {
    ([(RETRY_AFTER, "10")], plain_error(StatusCode::TOO_MANY_REQUESTS, why)).into_response()
}

fn wrong_host() -> Response {
    plain_error(
        StatusCode::FORBIDDEN,
        "this Host or Origin is not the server's; its owner can name one with --public-url",
    )
}

fn plain_error(status: StatusCode, message: &str) -> Response {
    (status, JSON, json!({"error": {"code": status.as_u16(), "message": message}}).to_string())
        .into_response()
}
