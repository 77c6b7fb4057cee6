//! A call that errand itself makes to a provider, about the user's account.

use std::time::Duration;

use reqwest::{Client, RequestBuilder, StatusCode};
use serde_json::Value;

use crate::base::error::{Code, Result};
use crate::config::web_url;
use crate::gateway::Token;
use crate::http::{self, Http};

const PATIENCE: Duration = Duration::from_secs(30);

/// A token that is refused is renewed once.
pub async fn get(url: &str, token: &Token, headers: &[(String, String)]) -> Result<Value> {
    let ask = async |secret: &str| {
        let request = headers
            .iter()
            .fold(client_for(url)?.get(url), |request, (name, value)| request.header(name, value));
        answer(url, request.bearer_auth(secret)).await
    };
    let secret = token.get().await?;
    match ask(&secret).await {
        Err(error) if error.code == Code::AuthRequired && token.replace(&secret).await? => {
            ask(&token.get().await?).await
        }
        answer => answer,
    }
}

pub async fn post_form(url: &str, form: &[(&str, &str)]) -> Result<Value> {
    let body = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(form).finish();
    let request =
        client_for(url)?.post(url).header("content-type", "application/x-www-form-urlencoded");
    answer(url, request.body(body)).await
}

fn client_for(url: &str) -> Result<Client> {
    Http::for_providers().client_for(&web_url(url)?).cloned()
}

async fn answer(url: &str, request: RequestBuilder) -> Result<Value> {
    let response = request.timeout(PATIENCE).send().await;
    let response = response.map_err(|error| {
        Code::Unreachable.error(format!("{url} cannot be reached")).because(http::describe(error))
    })?;
    let status = response.status();
    if !status.is_success() {
        let code =
            if status == StatusCode::UNAUTHORIZED { Code::AuthRequired } else { Code::Protocol };
        return Err(code.error(format!("{url} answered {status}")));
    }
    let body = response.bytes().await.unwrap_or_default();
    serde_json::from_slice(&body)
        .map_err(|_| Code::Protocol.error(format!("{url} did not answer with JSON")))
}
