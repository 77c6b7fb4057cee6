//! A key or an access token, and how to get a newer one.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use jiff::Timestamp;
use tokio::sync::Mutex;

use crate::base::error::{Code, Result};

type Fetch = dyn Fn(Option<String>) -> BoxFuture<'static, Result<Fetched>> + Send + Sync;

#[derive(Clone)]
pub struct Fetched {
    pub value: String,
    /// It is fetched again from then on.
    pub good_until: Timestamp,
}

impl Fetched {
    pub fn for_good(value: impl Into<String>) -> Self {
        Self { value: value.into(), good_until: Timestamp::MAX }
    }
}

#[derive(Clone)]
pub struct Token {
    fetch: Arc<Fetch>,
    latest: Arc<Mutex<Option<Fetched>>>,
}

impl Token {
    pub fn fixed(value: impl Into<String>) -> Self {
        let fetched = Fetched::for_good(value.into().trim());
        Self::fetched(move |_| std::future::ready(Ok(fetched.clone())))
    }

    /// `fetch` is given the token that the provider has just refused, if that is why it is called.
    pub fn fetched<F>(fetch: impl Fn(Option<String>) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Fetched>> + Send + 'static,
    {
        Self { fetch: Arc::new(move |refused| Box::pin(fetch(refused))), latest: Arc::default() }
    }

    pub async fn get(&self) -> Result<String> {
        self.get_besides(None).await
    }

    /// Returns whether there now is another one than `refused`.
    pub async fn replace(&self, refused: &str) -> Result<bool> {
        Ok(self.get_besides(Some(refused.into())).await? != refused)
    }

    async fn get_besides(&self, refused: Option<String>) -> Result<String> {
        let mut latest = self.latest.clone().lock_owned().await;
        if let Some(Fetched { value, good_until }) = &*latest
            && Timestamp::now() < *good_until
            && Some(value) != refused.as_ref()
        {
            return Ok(value.clone());
        }
        let fetch = (self.fetch)(refused);
        // A refresh token works once, so a renewal goes on even if its caller has gone.
        let renewal = tokio::spawn(async move { Ok(latest.insert(fetch.await?).value.clone()) });
        renewal
            .await
            .map_err(|error| Code::Internal.error("a login's renewal stopped").because(error))?
    }
}
