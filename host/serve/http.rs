//! Both bindings: from a request to an operation, and from its answer to a response.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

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

use super::{Access, Answer, Call, Refusal};
use crate::a2a::{Operation, Reason, Version};
use crate::config::Mib;

const BODY_TIME: Duration = Duration::from_secs(120);
const JSON: [(axum::http::HeaderName, &str); 1] = [(CONTENT_TYPE, "application/json")];

pub struct Front {
    pub access: Access,
    pub calls: mpsc::UnboundedSender<Call>,
    pub card: Value,
    pub body_limit: Mib,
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
    async fn admit(&self, request: Request) -> Result<(Parts, bytes::Bytes), Response> {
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
        let limit = self.body_limit.bytes();
        let read = async {
            if hyper::body::Body::size_hint(&body).lower() > limit {
                None
            } else {
                axum::body::to_bytes(body, limit as usize).await.ok()
            }
        };
        match tokio::time::timeout(BODY_TIME, read).await {
            Ok(Some(body)) => Ok((parts, body)),
            Ok(None) => Err(plain_error(
                StatusCode::PAYLOAD_TOO_LARGE,
                &format!("a request may be at most {}", self.body_limit),
            )),
            Err(_) => {
                Err(plain_error(StatusCode::REQUEST_TIMEOUT, "the request took too long to arrive"))
            }
        }
    }

    async fn call(
        &self,
        parts: &Parts,
        operation: Operation,
        params: Value,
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
        let _ = self.calls.send(Call { operation, params, reply });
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
    let (parts, body) = front.admit(request).await?;
    let parsed = serde_json::from_slice::<Value>(&body);
    let id = parsed.as_ref().map(|request| request["id"].clone()).unwrap_or_default();
    let answer = async {
        let mut request =
            parsed.map_err(|error| Refusal::A2a(Reason::ParseError, error.to_string()))?;
        let method = request["method"]
            .as_str()
            .filter(|_| request["jsonrpc"] == "2.0" && (id.is_string() || id.is_number()));
        let method = method.ok_or_else(|| {
            Refusal::A2a(
                Reason::InvalidRequest,
                "this is not one JSON-RPC 2.0 request with an id".into(),
            )
        })?;
        let operation = Operation::iter()
            .find(|operation| operation.method(Version::V1_0) == Some(method))
            .ok_or_else(|| no_such(method))?;
        front.call(&parts, operation, request["params"].take()).await
    };
    let answer = answer.await;
    Ok(Envelope::JsonRpc { id }.respond(answer))
}

async fn rest(State(front): State<Arc<Front>>, request: Request) -> Result<Response, Response> {
    let (parts, body) = front.admit(request).await?;
    let answer = async {
        let (operation, id) = route(&parts).ok_or_else(|| no_such(parts.uri.path()))?;
        let invalid = |why: String| Refusal::A2a(Reason::InvalidRequest, why);
        let mut params = match &body[..] {
            [] => serde_json::Map::new(),
            body => serde_json::from_slice(body)
                .map_err(|error| invalid(format!("the body is not a JSON object: {error}")))?,
        };
        let Query(query) = Query::<HashMap<String, String>>::try_from_uri(&parts.uri)
            .map_err(|error| invalid(error.body_text()))?;
        params.extend(
            query
                .into_iter()
                .chain(id.map(|id| ("id".into(), id)))
                .map(|(name, value)| (name, value.into())),
        );
        front.call(&parts, operation, params.into()).await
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
        false => Refusal::A2a(
            Reason::MethodNotFound,
            format!("A2A 1.0 has no {}", crate::base::text::one_line(name, 100)),
        ),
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
            Err(Refusal::Busy(why)) => {
                ([(RETRY_AFTER, "10")], plain_error(StatusCode::TOO_MANY_REQUESTS, &why))
                    .into_response()
            }
            Err(Refusal::A2a(reason, message)) => self.refuse(reason, &message),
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
