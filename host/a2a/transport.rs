//! One HTTP exchange with an agent: credentials, redirects, and what its status means.

use std::time::{Duration, Instant};

use bytes::Bytes;
use reqwest::header::{HeaderMap, RETRY_AFTER};
use reqwest::{Method, Response, StatusCode};
use url::Url;

use super::card::KeyPlace;
use super::{Credentials, Failure, FailureKind};
use crate::base::duration;
use crate::base::error::{Code, Result};
use crate::base::logging::OrLog;
use crate::config::{AgentConfig, RemoteLimits};
use crate::http::{self, Http};

const MAX_REDIRECTS: usize = 5;
const MAX_ERROR_BYTES: usize = 64 * 1024;
pub const RESPONSE_LIMIT_KEY: &str = "remote.response_mib";

pub struct Transport {
    http: Http,
    pub credentials: Credentials,
    pub limits: RemoteLimits,
}

pub struct Request {
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Option<Bytes>,
    pub key_place: KeyPlace,
}

impl Transport {
    pub fn new(agent: &AgentConfig, credentials: Credentials, limits: &RemoteLimits) -> Self {
        Self {
            http: Http::new(agent.ca_file.clone(), limits.connect_time),
            credentials,
            limits: limits.clone(),
        }
    }

    /// Returns a response that is a success or "not modified".
    pub async fn exchange(&self, mut request: Request) -> Result<Response, Failure> {
        for _ in 0..=MAX_REDIRECTS {
            let response = self.send(&request).await?;
            let status = response.status();
            // Other redirects would turn a call into a GET, or mean that it was carried out.
            let repeats = request.method == Method::GET || matches!(status.as_u16(), 307 | 308);
            match http::redirect_target(&request.url, &response) {
                Some(target) if repeats => {
                    request.url = target.map_err(|error| FailureKind::Refused(None).with(error))?
                }
                _ if status.is_success() || status == StatusCode::NOT_MODIFIED => {
                    return Ok(response);
                }
                _ => return Err(self.refusal(&request.url, response).await),
            }
        }
        Err(FailureKind::Refused(None).with(Code::Protocol.error("it redirects without end")))
    }

    async fn send(&self, request: &Request) -> Result<Response, Failure> {
        let mut url = request.url.clone();
        let mut headers = request.headers.clone();
        self.credentials.sign(&mut url, &mut headers, &request.key_place)?;
        let mut builder =
            self.http.client_for(&url)?.request(request.method.clone(), url).headers(headers);
        if let Some(body) = &request.body {
            builder = builder.body(body.clone());
        }
        let started = Instant::now();
        let sent = builder.send().await.map_err(|error| connection_failure(&request.url, error));
        let outcome = match &sent {
            Ok(response) => response.status().to_string(),
            Err(failure) => failure.error.to_string(),
        };
        let url = http::loggable(&request.url);
        tracing::debug!(time = ?started.elapsed(), "{} {url}: {outcome}", request.method);
        sent
    }

    async fn refusal(&self, url: &Url, mut response: Response) -> Failure {
        let status = response.status();
        let retry_after = retry_after(response.headers());
        let mut body = Vec::new();
        let read = async {
            while body.len() < MAX_ERROR_BYTES
                && let Ok(Some(chunk)) = response.chunk().await
            {
                body.extend(chunk);
            }
        };
        tokio::time::timeout(self.limits.connect_time, read).await.or_log("read all of a refusal");
        let body = String::from_utf8_lossy(&body);
        let mut failure =
            Failure::from_status(status, retry_after, &self.credentials.secrets.hide(&body));
        if failure.error.code == Code::Denied {
            failure.error.hint = Some(self.credential_hint(url));
        }
        failure
    }

    fn credential_hint(&self, url: &Url) -> String {
        if self.credentials.is_empty() {
            "name its credential with --bearer-token-env VAR or --api-key-env VAR".into()
        } else if self.credentials.may_go_to(url) {
            "check that the credential is right and has not expired".into()
        } else {
            let origin = url.origin().ascii_serialization();
            format!(
                "no credential was sent, since {origin} is not the agent's origin; \
                 if you trust it, add it to the agent's trusted_origins"
            )
        }
    }

    pub async fn body(&self, response: Response) -> Result<String> {
        let body = http::read_body(response, self.limits.response_mib, RESPONSE_LIMIT_KEY).await?;
        let mut body = String::from_utf8(body).map_err(|error| {
            Code::Protocol.error("its answer is not UTF-8").because(error.utf8_error())
        })?;
        if body.starts_with('\u{feff}') {
            body.remove(0);
        }
        Ok(body)
    }

    /// For a call that can safely be given up on.
    pub async fn in_time<T>(
        &self,
        call: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let limit = self.limits.request_time;
        let late =
            |_| Code::Unreachable.error(format!("it gave no answer in {}", duration::show(limit)));
        tokio::time::timeout(limit, call).await.map_err(late)?
    }
}

fn connection_failure(url: &Url, error: reqwest::Error) -> Failure {
    let origin = url.origin().ascii_serialization();
    let had_connected = !error.is_connect();
    let cause = http::describe(error);
    if had_connected {
        let cut = Code::Unreachable.error(format!("the connection to {origin} was cut"));
        return cut.because(cause).into();
    }
    let hint = if cause.contains("certificate") {
        "if it has its own CA, give the agent a ca_file"
    } else {
        "check that the agent is running, and its address in `errand agent list`"
    };
    let error = Code::Unreachable.error(format!("cannot reach {origin}")).because(cause);
    FailureKind::NotConnected.with(error.hint(hint))
}

/// Seconds, or a date.
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let value = headers.get(RETRY_AFTER)?.to_str().ok()?;
    value.parse().ok().map(Duration::from_secs).or_else(|| {
        let date = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(value).ok()?;
        date.duration_since(jiff::Timestamp::now()).try_into().ok()
    })
}
