//! The operations, each written once for every binding and version.

use std::rc::Rc;

use bytes::Bytes;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::{Method, Response};

use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::card::{Card, Interface, KeyPlace};
use super::credentials::header_value;
use super::envelope::result_in;
use super::transport::{Request, Transport};
use super::wire::{self, Frame, Outgoing, Page, Snapshot, without_empty};
use super::{Failure, FrameStream, Operation, Version};
use crate::base::error::{Code, Result};

use crate::config::{AgentConfig, Binding};
use crate::model::State;

const PATH_ESCAPES: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

pub struct Client {
    transport: Rc<Transport>,
    pub interface: Interface,
    pub streams: bool,
    key_place: KeyPlace,
    extensions: Vec<String>,
}

#[derive(Clone, Default)]
pub struct ListQuery {
    pub context: Option<String>,
    pub state: Option<State>,
    pub page_size: Option<u32>,
    pub page_token: Option<String>,
    pub include_artifacts: bool,
}

/// A message that is ready to go and within the size limit.
pub struct EncodedMessage {
    request: Request,
    /// The message as it will travel.
    pub message: Box<RawValue>,
}

impl Client {
    pub fn new(
        transport: Rc<Transport>,
        card: &Card,
        agent: &AgentConfig,
        extensions: &[String],
    ) -> Result<Self> {
        let mut interface = card.interface(agent.binding)?;
        interface.tenant = match interface.version {
            Version::V1_0 => agent.tenant.clone().or(interface.tenant),
            Version::V0_3 => None,
        };
        let extensions = [&agent.extensions, extensions].concat();
        Ok(Self {
            transport,
            interface,
            streams: card.streams(),
            key_place: card.key_place(),
            extensions,
        })
    }

    pub fn prepare(&self, operation: Operation, message: &Outgoing) -> Result<EncodedMessage> {
        let params = message.params(self.interface.version, &self.extensions)?;
        let message = serde_json::value::to_raw_value(&params["message"]).unwrap_or_default();
        Ok(EncodedMessage { request: self.request(operation, params)?, message })
    }

    /// The answer to either kind of send, as frames. A plain send has one.
    pub async fn send(&self, prepared: EncodedMessage) -> Result<FrameStream, Failure> {
        self.frames(self.transport.exchange(prepared.request).await?).await
    }

    pub async fn subscribe(&self, id: &str) -> Result<FrameStream, Failure> {
        let request = self.request(Operation::Subscribe, json!({"id": id}))?;
        self.frames(self.transport.exchange(request).await?).await
    }

    pub async fn get(&self, id: &str, history_length: Option<usize>) -> Result<Snapshot, Failure> {
        let params = without_empty(json!({"id": id, "historyLength": history_length}));
        self.call(Operation::Get, params, |json| the_task(id, json)).await
    }

    pub async fn cancel(&self, id: &str) -> Result<Snapshot, Failure> {
        self.call(Operation::Cancel, json!({"id": id}), |json| the_task(id, json)).await
    }

    pub async fn list(&self, query: &ListQuery) -> Result<Page, Failure> {
        let params = without_empty(json!({
            "contextId": query.context,
            "status": query.state.map(wire::state_name),
            "pageSize": query.page_size,
            "pageToken": query.page_token,
            "includeArtifacts": query.include_artifacts.then_some(true),
        }));
        self.call(Operation::List, params, wire::page).await
    }

    pub async fn extended_card(&self) -> Result<Value, Failure> {
        let read = |json: &RawValue| Ok(serde_json::from_str(json.get()).unwrap_or_default());
        self.call(Operation::ExtendedCard, json!({}), read).await
    }

    async fn call<T>(
        &self,
        operation: Operation,
        params: Value,
        read: impl FnOnce(&RawValue) -> Result<T>,
    ) -> Result<T, Failure> {
        let call = async {
            let response = self.transport.exchange(self.request(operation, params)?).await?;
            let body = self.transport.body(response).await?;
            Ok(read(result_in(self.interface.binding, &body)?)?)
        };
        self.transport.in_time(call).await
    }

    /// An agent may answer a streaming call with plain JSON, usually to refuse it.
    async fn frames(&self, response: Response) -> Result<FrameStream, Failure> {
        let content_type =
            response.headers().get(CONTENT_TYPE).map(HeaderValue::as_bytes).unwrap_or_default();
        if content_type.to_ascii_lowercase().starts_with(b"text/event-stream") {
            return Ok(FrameStream::events(
                response,
                self.interface.binding,
                &self.transport.limits,
            ));
        }
        Ok(FrameStream::single(
            self.transport.body(response).await?,
            self.interface.binding,
            &self.transport.limits,
        ))
    }

    fn request(&self, operation: Operation, mut params: Value) -> Result<Request> {
        let Interface { url, binding, version, tenant } = &self.interface;
        let rpc_method = operation.method(*version).ok_or_else(|| {
            Code::Protocol
                .error("it speaks A2A 0.3, which cannot list tasks")
                .hint("leave out --remote to list the stored ones")
        })?;
        let (method, url, body) = match binding {
            Binding::JsonRpc => {
                if let Some(tenant) = tenant {
                    params["tenant"] = tenant.as_str().into();
                }
                let mut body = json!({"jsonrpc": "2.0", "id": 1, "method": rpc_method});
                body["params"] = params;
                (Method::POST, url.clone(), Some(body))
            }
            Binding::Rest => self.rest_route(operation, params)?,
        };
        let body = body.map(|body| Bytes::from(serde_json::to_vec(&body).unwrap_or_default()));
        let limit = self.transport.limits.request_mib;
        if body.as_ref().is_some_and(|body| body.len() as u64 > limit.bytes()) {
            return Err(Code::InvalidInput
                .error(format!(
                    "the message is larger than the limit of {limit}, so it was not sent"
                ))
                .hint("send a large file by URL, or raise remote.request_mib in config.toml"));
        }
        let headers = self.headers(operation, body.is_some())?;
        Ok(Request { method, url, headers, body, key_place: self.key_place.clone() })
    }

    fn rest_route(
        &self,
        operation: Operation,
        mut params: Value,
    ) -> Result<(Method, url::Url, Option<Value>)> {
        let (method, route) = operation.route();
        let id =
            params.as_object_mut().and_then(|params| params.shift_remove("id")).unwrap_or_default();
        let mut url = self.interface.url.clone();
        let mut path = url.path().trim_end_matches('/').to_owned();
        if let Some(tenant) = &self.interface.tenant {
            path += &format!("/{}", path_segment(tenant)?);
        }
        path += &route.replace("{id}", &path_segment(id.as_str().unwrap_or_default())?);
        url.set_path(&path);
        if method != Method::GET {
            return Ok((method, url, Some(params)));
        }
        for (name, value) in params.as_object().into_iter().flatten() {
            url.query_pairs_mut()
                .append_pair(name, &value.as_str().map_or_else(|| value.to_string(), String::from));
        }
        Ok((method, url, None))
    }

    fn headers(&self, operation: Operation, has_body: bool) -> Result<HeaderMap> {
        let (version, extensions_header) = match self.interface.version {
            Version::V1_0 => ("1.0", "a2a-extensions"),
            Version::V0_3 => ("0.3", "x-a2a-extensions"),
        };
        let mut headers = HeaderMap::new();
        headers.insert("a2a-version", HeaderValue::from_static(version));
        let accept = if operation.streams() {
            "text/event-stream"
        } else {
            "application/a2a+json, application/json"
        };
        headers.insert(ACCEPT, HeaderValue::from_static(accept));
        if has_body {
            headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        }
        if !self.extensions.is_empty() {
            headers.insert(
                extensions_header,
                header_value("an extension", &self.extensions.join(","))?,
            );
        }
        Ok(headers)
    }
}

fn path_segment(text: &str) -> Result<String> {
    // A URL parser takes these as steps along the path, however they are escaped.
    if matches!(text, "." | "..") {
        return Err(Code::InvalidInput.error(format!("{text:?} cannot be an id in a URL")));
    }
    Ok(utf8_percent_encode(text, PATH_ESCAPES).to_string())
}

fn the_task(id: &str, json: &RawValue) -> Result<Snapshot> {
    match wire::frame(json)? {
        Frame::Task(task) if task.id() == id => Ok(*task),
        _ => Err(Code::Protocol.error("its answer is not the task that was asked for")),
    }
}
