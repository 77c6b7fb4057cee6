//! Keeps a saved login current. Its refresh token works once, so one run at a time renews it.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;
use tokio::sync::RwLock;

use super::Setup;
use crate::base::error::{Code, IoContext, Result};
use crate::gateway::{Fetched, Token};

/// When the CLIs themselves take a login for due.
const MARGIN: SignedDuration = SignedDuration::from_secs(300);
/// How long a token that could not be renewed is used before the next try.
const RETRY_GAP: SignedDuration = SignedDuration::from_secs(20);
const REWRITE_TIME: Duration = Duration::from_millis(200);

static UNDER_WAY: RwLock<()> = RwLock::const_new(());

/// Call this before exiting: a renewal that was cut short would lose its new token. Each has a time limit.
pub async fn await_renewals() {
    drop(UNDER_WAY.write().await);
}

/// A login as it is saved now.
pub struct Saved {
    pub access: String,
    pub refresh: Option<String>,
    pub expires: Option<Timestamp>,
}

impl Saved {
    /// The fields are JSON pointers. That of the expiry leads to milliseconds since 1970, or to a JWT.
    pub fn at(login: &Value, [access, refresh, expiry]: [&str; 3]) -> Self {
        let text = |pointer| login.pointer(pointer).and_then(Value::as_str).map(String::from);
        let in_token = || claims(&text(expiry)?)["exp"].as_i64()?.checked_mul(1000);
        let expires =
            login.pointer(expiry).and_then(Value::as_f64).map(|time| time as i64).or_else(in_token);
        Self {
            access: text(access).unwrap_or_default(),
            refresh: text(refresh),
            expires: expires.and_then(|time| Timestamp::from_millisecond(time).ok()),
        }
    }

    pub fn secrets(&self) -> Vec<String> {
        self.refresh.iter().chain([&self.access]).cloned().collect()
    }

    /// As a token, if it is good for longer than `margin`.
    fn good_for(&self, margin: SignedDuration) -> Option<Fetched> {
        let good_until =
            self.expires.map_or(Ok(Timestamp::MAX), |time| time.checked_sub(margin)).ok()?;
        let is_good = !self.access.is_empty() && Timestamp::now() < good_until;
        is_good.then(|| Fetched { value: self.access.clone(), good_until })
    }
}

/// What a JWT says, unchecked. It is null for any other token.
pub fn claims(token: &str) -> Value {
    let body = token.split('.').nth(1).and_then(|body| BASE64_URL_SAFE_NO_PAD.decode(body).ok());
    body.and_then(|body| serde_json::from_slice(&body).ok()).unwrap_or_default()
}

pub trait SavedLogin: Send + Sync + Sized + 'static {
    /// What the user runs to log in again.
    const LOG_IN: &str;

    /// The folder that is locked while it is renewed.
    fn folder(&self) -> &Path;

    fn read(&self) -> impl Future<Output = Result<Saved>> + Send;

    /// Renews it where it is saved. `is_refused` says that the provider will not take it, though it has not expired.
    fn renew(&self, saved: &Saved, is_refused: bool) -> impl Future<Output = Result<()>> + Send;

    async fn into_token(self, setup: &mut Setup) -> Result<Token> {
        setup.secrets.extend(read_whole(&self).await?.secrets());
        let login = Arc::new(self);
        Ok(Token::fetched(move |refused| current(login.clone(), refused)))
    }
}

async fn current<L: SavedLogin>(login: Arc<L>, refused: Option<String>) -> Result<Fetched> {
    let is_refused = |saved: &Saved| Some(&saved.access) == refused.as_ref();
    let usable = |saved: &Saved| saved.good_for(MARGIN).filter(|_| !is_refused(saved));
    if let Some(token) = usable(&read_whole(&*login).await?) {
        return Ok(token);
    }
    let _turn = take_turn(login.folder()).await?;
    let before = read_whole(&*login).await?;
    if let Some(token) = usable(&before) {
        return Ok(token);
    }
    let under_way = UNDER_WAY.read().await;
    let renewal = login.renew(&before, is_refused(&before)).await;
    drop(under_way);
    let after = read_whole(&*login).await?;
    // One that is due may still work for minutes.
    let for_now = |token| Fetched { good_until: Timestamp::now() + RETRY_GAP, ..token };
    after.good_for(MARGIN).or_else(|| after.good_for(SignedDuration::ZERO).map(for_now)).ok_or_else(
        || {
            let error = Code::AuthRequired.error(format!(
                "the login in {} has expired, and was not renewed",
                login.folder().display()
            ));
            let error = error.hint(format!("log in again with `{}`", L::LOG_IN));
            match renewal {
                Ok(()) => error,
                Err(cause) => error.because(cause),
            }
        },
    )
}

/// A CLI may be writing the file just now.
async fn read_whole(login: &impl SavedLogin) -> Result<Saved> {
    if let Some(saved) = login.read().await.ok().filter(|saved| !saved.access.is_empty()) {
        return Ok(saved);
    }
    tokio::time::sleep(REWRITE_TIME).await;
    login.read().await
}

async fn take_turn(folder: &Path) -> Result<File> {
    let opened = File::open(folder).cannot_at("lock", folder)?;
    let locked = tokio::task::spawn_blocking(move || opened.lock().map(|()| opened)).await;
    locked.cannot_at("lock", folder)?.cannot_at("lock", folder)
}
