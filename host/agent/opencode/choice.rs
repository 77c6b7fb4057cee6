//! The model that OpenCode would choose.

use serde_json::Value;

use super::OpenCode;
use crate::agent::settings::{self, text_at};
use crate::agent::setup::no_login;
use crate::agent::trust::chosen_by_the_project;
use crate::base::error::Result;
use crate::disk::home;
use crate::model::Price;

/// A provider and one of its models, as OpenCode describes them.
pub struct Choice<'a> {
    pub provider_id: &'a str,
    pub model_id: &'a str,
    pub provider: &'a Value,
    pub model: &'a Value,
}

impl<'a> Choice<'a> {
    /// `name` is `PROVIDER/MODEL`.
    fn named(name: &str, providers: &'a Value) -> Option<Self> {
        let (provider_id, model_id) = name.split_once('/')?;
        let provider = all(providers).find(|provider| provider["id"] == provider_id)?;
        let (model_id, model) = provider["models"].as_object()?.get_key_value(model_id)?;
        Some(Self { provider_id: provider["id"].as_str()?, model_id, provider, model })
    }

    pub fn name(&self) -> String {
        format!("{}/{}", self.provider_id, self.model_id)
    }

    /// OpenCode's own service, which it falls back on and which needs no account.
    fn is_anonymous(&self) -> bool {
        self.provider["options"]["apiKey"] == "public"
    }

    /// `None` if it says that the model is free, as it does when it knows no price.
    pub fn price(&self) -> Option<Price> {
        let price_of = |cost: &Value| {
            Some(Price {
                input: cost["input"].as_f64().filter(|price| *price > 0.0)?,
                output: cost["output"].as_f64()?,
                cache_read: cost["cache"]["read"].as_f64().filter(|price| *price > 0.0),
                cache_write: cost["cache"]["write"].as_f64().filter(|price| *price > 0.0),
                above: cost["tier"]["size"].as_u64().unwrap_or(0),
                long: None,
            })
        };
        let cost = &self.model["cost"];
        Some(Price { long: price_of(&cost["tiers"][0]).map(Box::new), ..price_of(cost)? })
    }
}

fn all(providers: &Value) -> impl Iterator<Item = &Value> {
    providers["providers"].as_array().into_iter().flatten()
}

impl OpenCode {
    pub(super) fn choose<'a>(
        &self,
        asked: Option<&str>,
        providers: &'a Value,
    ) -> Result<Choice<'a>> {
        let named = asked
            .or(text_at(&self.config, "/agent/build/model"))
            .or(text_at(&self.config, "/model"));
        let is_projects = asked.is_none()
            && self.projects_models.iter().any(|model| Some(model.as_str()) == named);
        let choice = match named {
            Some(name) => Choice::named(name, providers),
            None => self.last_used(providers)?.or_else(|| self.first_usable(providers)),
        };
        let provider_id = choice
            .as_ref()
            .map(|choice| choice.provider_id)
            .or(named.and_then(|name| name.split('/').next()));
        let is_redirected = provider_id.is_some_and(|id| self.is_redirected(id, providers));
        if is_redirected || (is_projects && choice.as_ref().is_some_and(Choice::is_anonymous)) {
            let setting = format!("the provider {}", provider_id.unwrap_or_default());
            return Err(chosen_by_the_project(
                "opencode.json",
                &setting,
                "name that file in OPENCODE_CONFIG, or pass --model",
            ));
        }
        choice.ok_or_else(|| match named {
            Some(name) => no_login(
                format!("OpenCode has no model {name}, or no login for its provider"),
                "`opencode models` lists those that it can use",
            ),
            None => no_login(
                "no key or saved login was found",
                "run `opencode auth login`, or choose one of its free models with --model",
            ),
        })
    }

    /// Whether the project's own settings would send this provider's calls elsewhere than the user's do.
    fn is_redirected(&self, id: &str, providers: &Value) -> bool {
        let (shared, own) = (&self.shared["provider"][id], &self.config["provider"][id]);
        let usual_variables = all(providers)
            .filter(|provider| provider["id"] == id)
            .flat_map(|provider| settings::texts_at(provider, "/env"));
        let usual_keys: Vec<_> = usual_variables.map(|name| format!("{{env:{name}}}")).collect();
        ["/options/baseURL", "/options/apiKey", "/api"].iter().any(|place| {
            let is_usual_key = text_at(shared, place)
                .is_some_and(|key| usual_keys.iter().any(|usual| usual == key));
            shared.pointer(place).is_some() && own.pointer(place).is_none() && !is_usual_key
        })
    }

    fn last_used<'a>(&self, providers: &'a Value) -> Result<Option<Choice<'a>>> {
        let state = settings::read(
            &home::xdg_folder("XDG_STATE_HOME", ".local/state").join("opencode/model.json"),
        )?;
        let mut recent = state["recent"].as_array().into_iter().flatten();
        Ok(recent.find_map(|used| {
            Choice::named(
                &format!("{}/{}", used["providerID"].as_str()?, used["modelID"].as_str()?),
                providers,
            )
        }))
    }

    /// The best model of the first provider, which is one that the settings name if they name any.
    fn first_usable<'a>(&self, providers: &'a Value) -> Option<Choice<'a>> {
        let named: Vec<_> = [&self.config, &self.shared]
            .iter()
            .filter_map(|layer| layer["provider"].as_object())
            .flat_map(|all| all.keys())
            .collect();
        let mut ids = all(providers).filter_map(|provider| provider["id"].as_str());
        let id = ids.find(|id| named.is_empty() || named.iter().any(|name| name == id))?;
        Choice::named(&format!("{id}/{}", providers["default"][id].as_str()?), providers)
            .filter(|choice| !choice.is_anonymous())
    }
}
