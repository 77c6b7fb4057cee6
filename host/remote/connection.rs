//! From an agent's name to a client, by way of its cached card.

use std::rc::Rc;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use crate::a2a::card::{Card, Interface};
use crate::a2a::{Client, Credentials, Failure, FailureKind, Reason, Transport};
use crate::app::{Errand, Remote};
use crate::base::error::{Code, Result};
use crate::base::secrets::Secrets;
use crate::config::{AgentConfig, web_url};
use crate::store::Survives;

impl Remote {
    pub fn secrets(&self) -> &Secrets {
        &self.transport.credentials.secrets
    }
}

#[derive(Serialize)]
pub struct Inspection {
    pub card: Value,
    pub card_url: String,
    pub cached: bool,
    pub fetched_at: Timestamp,
    /// Whether `card` is the one for callers with credentials.
    pub extended: bool,
    pub interface: Interface,
}

impl Errand {
    pub fn is_remote(&self, agent: &str) -> bool {
        self.config.agents.get(agent).is_some_and(|agent| agent.url.is_some())
    }

    fn remote_config(&self, name: &str) -> Result<&AgentConfig> {
        if self.is_remote(name) {
            return Ok(&self.config.agents[name]);
        }
        crate::agent::find(&self.config, name)?;
        Err(Code::NotApplicable
            .error(format!("{name} is not a remote agent"))
            .hint("`errand agent list` shows each one's kind"))
    }

    /// With `refresh`, the card is checked with its server even if it is fresh.
    pub(super) async fn connect(&self, name: &str, refresh: bool) -> Result<Rc<Remote>, Failure> {
        let config = self.remote_config(name)?;
        let known = self.remotes.borrow().get(name).cloned();
        let transport = match known {
            Some(remote) if !refresh => return Ok(remote),
            Some(remote) => remote.transport.clone(),
            None => {
                let credentials = Credentials::new(config, &self.call_options)?;
                Rc::new(Transport::new(config, credentials, &self.config.remote))
            }
        };
        let store = self.store()?;
        let url = config.url.as_deref().unwrap_or_default();
        let (card, was_cached) = match store.card::<Card>(url)? {
            Some(card) if card.is_fresh() && !refresh => (card, true),
            stale => {
                let card = Card::fetch(&transport, &web_url(url)?, stale.as_ref()).await?;
                store.write(Survives::Kill, |writer| {
                    writer.put_card(url, card.may_be_stored.then_some(&card))
                })?;
                (card, false)
            }
        };
        let client = Client::new(transport.clone(), &card, config, &self.call_options.extensions);
        let client = client.map_err(|error| FailureKind::Local.with(error))?;
        let remote = Rc::new(Remote { name: name.into(), client, card, was_cached, transport });
        self.remotes.borrow_mut().insert(name.into(), remote.clone());
        Ok(remote)
    }

    /// Makes a call. If it certainly had no effect and the agent has since moved, makes it again.
    pub(super) async fn call<T>(
        &self,
        agent: &str,
        mut call: impl AsyncFnMut(&Remote) -> Result<T, Failure>,
    ) -> Result<(T, Rc<Remote>), Failure> {
        let mut remote =
            self.connect(agent, false).await.map_err(|failure| explain(agent, None, failure))?;
        let mut outcome = call(&remote).await;
        if outcome.as_ref().is_err_and(suggests_a_move)
            && let Ok(fresh) = self.connect(agent, true).await
            && fresh.client.interface != remote.client.interface
        {
            outcome = call(&fresh).await;
            remote = fresh;
        }
        match outcome {
            Ok(value) => Ok((value, remote)),
            Err(failure) => Err(explain(agent, Some(&remote), failure)),
        }
    }

    pub async fn inspect(&self, agent: &str, refresh: bool) -> Result<Inspection> {
        let remote =
            self.connect(agent, refresh).await.map_err(|failure| explain(agent, None, failure))?;
        let extended =
            refresh && remote.card.has_extended_card() && !remote.transport.credentials.is_empty();
        let mut card = remote.card.json.clone();
        if extended {
            card = remote
                .client
                .extended_card()
                .await
                .map_err(|failure| explain(agent, Some(&remote), failure))?;
        }
        let Card { url, fetched_at, .. } = remote.card.clone();
        let interface = remote.client.interface.clone();
        Ok(Inspection {
            card,
            card_url: url,
            cached: remote.was_cached,
            fetched_at,
            extended,
            interface,
        })
    }

    /// Whether the agent's card says that it streams. A cached "no" is checked again.
    pub async fn streams(&self, agent: &str) -> Result<bool> {
        let (_, remote) = self.call(agent, async |_| Ok(())).await?;
        Ok(remote.client.streams
            || (remote.was_cached && self.connect(agent, true).await?.client.streams))
    }
}

fn suggests_a_move(failure: &Failure) -> bool {
    matches!(
        failure.kind,
        FailureKind::NotConnected
            | FailureKind::NoEndpoint
            | FailureKind::Refused(Some(Reason::VersionNotSupported | Reason::MethodNotFound))
    )
}

/// Names the agent, and hides any credential that it quoted back.
pub(super) fn explain(agent: &str, remote: Option<&Remote>, failure: Failure) -> Failure {
    let text = failure.error.to_string();
    let hidden = remote.map_or(text.clone(), |remote| remote.secrets().hide(&text).into_owned());
    let error = if hidden == text { failure.error } else { failure.error.reworded(hidden) };
    failure.kind.with(error.about(format_args!("agent {agent}")))
}
