//! The provider and the login that Codex would use, in its own order of preference.

use std::time::Duration;

use serde_json::{Value, json};

use super::chatgpt::{ChatGpt, LoginStore};
use super::{CONFIG, Codex};
use crate::agent::settings::{self, text_at};
use crate::agent::setup::{Setup, no_login};
use crate::agent::users_program::UsersProgram;
use crate::agent::{aws, vertex};
use crate::base::error::{Code, Result};
use crate::disk::home;
use crate::gateway::{Address, Credential, Route, Token};
use crate::model::HostPattern;

pub const CALLS: &[&str] = &["POST /responses", "POST /responses/compact", "GET /models"];
const OPENAI: &str = "https://api.openai.com/v1";
const PASS_VARIABLE: &str = "ERRAND_MODEL_PASS";
const HELPER_LIFETIME_MS: u64 = 300_000;
/// The rest of a provider's table says where it is, or may hold a secret.
const CARRIED: &[&str] = &["/name", "/wire_api", "/capabilities", "/request_*", "/stream_*"];

impl Codex {
    pub(super) async fn connect(&self, gateway: &Address, setup: &mut Setup) -> Result<()> {
        let id = text_at(&self.config, "/model_provider").unwrap_or("openai");
        let table = &self.config["model_providers"][id];
        let own_url = text_at(table, "/base_url");
        let own_login = self.own_login(table, setup)?;
        let mut carried = json!({});
        let route = match id {
            "openai" => {
                self.openai(text_at(&self.config, "/openai_base_url"), gateway, setup).await?
            }
            "amazon-bedrock" | "amazon-bedrock-runtime" => {
                Some(self.bedrock(id, table, own_login, gateway, setup)?)
            }
            "gcp" => {
                carried["auth"] = json!({"command": "echo", "args": [gateway.pass]});
                Some(self.vertex(table, own_login, setup)?)
            }
            "ollama" | "lmstudio" => Some(self.local_server(id, setup)?),
            _ if table.is_null() => {
                return Err(
                    Code::Config.error(format!("Codex's model_provider {id:?} is not defined"))
                );
            }
            _ if own_login.is_none() && table["requires_openai_auth"] == true => {
                carried["requires_openai_auth"] = true.into();
                self.openai(own_url, gateway, setup).await?
            }
            _ => {
                carried["env_key"] = PASS_VARIABLE.into();
                setup.set_env(PASS_VARIABLE, &gateway.pass);
                Some(Route::new("model", own_url.unwrap_or(OPENAI), CALLS)?.with(own_login))
            }
        };
        let Some(mut route) = route else {
            self.keep_provider(id, setup);
            return Ok(());
        };
        route.headers.extend(self.headers(table));
        route.query = settings::pairs(&table["query_params"]);
        let url = setup.connect(gateway, route);
        match id {
            "openai" => setup.add_settings(CONFIG, json!({"openai_base_url": url})),
            "ollama" | "lmstudio" => setup.set_env("CODEX_OSS_BASE_URL", url),
            _ => {
                settings::merge(&mut carried, settings::pick(table, CARRIED));
                carried["base_url"] = url.into();
                setup.add_settings(CONFIG, json!({"model_providers": {id: carried}}));
            }
        }
        setup.add_settings(CONFIG, json!({"model_provider": id}));
        Ok(())
    }

    /// For a login that Codex holds itself, and takes to the user's own provider.
    fn keep_provider(&self, id: &str, setup: &mut Setup) {
        let table = format!("/model_providers/{id}");
        let urls = ["/openai_base_url", "/chatgpt_base_url", &format!("{table}/base_url")];
        setup.add_settings(
            CONFIG,
            settings::pick(&self.config, &["/model_provider", &table, urls[0], urls[1]]),
        );
        let urls = urls.iter().filter_map(|place| text_at(&self.config, place)?.parse().ok());
        setup.direct_hosts.extend(urls.filter_map(|url| HostPattern::of_url(&url)));
    }

    /// The key or the helper program that a provider's table names.
    fn own_login(&self, table: &Value, setup: &mut Setup) -> Result<Option<Credential>> {
        let (login, token) = if let Some(name) = text_at(table, "/env_key") {
            let key = self.variables.get(name).ok_or_else(|| {
                no_login(
                    format!("{name} is not set"),
                    "export it: Codex's provider takes its key from there",
                )
            })?;
            (name, Some(Token::fixed(key)))
        } else if let Some(token) = text_at(table, "/experimental_bearer_token") {
            ("the token in its settings", Some(Token::fixed(token)))
        } else if let Some(command) = text_at(table, "/auth/command") {
            let folder = self
                .folder
                .join(home::expand(text_at(table, "/auth/cwd").unwrap_or_default().as_ref()));
            let program = if command.contains('/') {
                folder.join(command).to_string_lossy().into()
            } else {
                command.into()
            };
            let argv = [vec![program], settings::texts_at(table, "/auth/args")].concat();
            let helper = UsersProgram {
                name: "its auth command".into(),
                folder,
                ..UsersProgram::new(&argv, &self.variables)
            };
            let lifetime =
                match table["auth"]["refresh_interval_ms"].as_u64().unwrap_or(HELPER_LIFETIME_MS) {
                    0 => Duration::MAX,
                    interval => Duration::from_millis(interval),
                };
            ("its auth command", Some(helper.into_token(lifetime)))
        } else {
            ("no key", None)
        };
        setup.login = login.into();
        Ok(token.map(Credential::Bearer))
    }

    fn headers(&self, table: &Value) -> Vec<(String, String)> {
        let named = settings::pairs(&table["env_http_headers"]).into_iter();
        let from_variables =
            named.filter_map(|(header, name)| Some((header, self.variables.get(&name)?.into())));
        settings::pairs(&table["http_headers"]).into_iter().chain(from_variables).collect()
    }

    /// `None` for a login that Codex must hold itself.
    async fn openai(
        &self,
        own_url: Option<&str>,
        gateway: &Address,
        setup: &mut Setup,
    ) -> Result<Option<Route>> {
        let variables = &self.variables;
        let access_token = variables.get("CODEX_ACCESS_TOKEN");
        let key = if let Some(key) = variables.get("CODEX_API_KEY") {
            setup.login = "CODEX_API_KEY".into();
            key.to_owned()
        } else if access_token.is_some_and(|token| !token.starts_with("at-"))
            || variables.get("OPENAI_FEDERATION_RULE_ID").is_some()
        {
            let hosts = ["api.openai.com", "chatgpt.com", "auth.openai.com"];
            setup.go_direct(
                "a workload's identity",
                &hosts,
                variables,
                &["CODEX_ACCESS_TOKEN", "OPENAI_*"],
            );
            return Ok(None);
        } else {
            let store = LoginStore::of(self);
            let saved = store.login().await?;
            let is_key = saved["auth_mode"] == "apikey" || saved["auth_mode"].is_null();
            match (
                access_token.or(text_at(&saved, "/personal_access_token")),
                text_at(&saved, "/OPENAI_API_KEY"),
            ) {
                (Some(token), _) => {
                    return ChatGpt::with_personal_token(token, setup)
                        .await?
                        .route(self, own_url, gateway, setup)
                        .await
                        .map(Some);
                }
                (_, Some(key)) if is_key => {
                    setup.login = "its saved key".into();
                    key.to_owned()
                }
                _ if saved["tokens"].is_object() => {
                    return ChatGpt::saved_in(store, &saved, setup)
                        .await?
                        .route(self, own_url, gateway, setup)
                        .await
                        .map(Some);
                }
                _ => return Err(self.not_logged_in()),
            }
        };
        if self.config["forced_login_method"] == "chatgpt" {
            return Err(no_login("Codex's settings allow no API key", "run `codex login`"));
        }
        setup.set_env("CODEX_API_KEY", &gateway.pass);
        Ok(Some(
            Route::new("model", own_url.unwrap_or(OPENAI), CALLS)?
                .with([Credential::Bearer(Token::fixed(key))]),
        ))
    }

    fn not_logged_in(&self) -> crate::base::error::Error {
        let why = match self.variables.get("OPENAI_API_KEY") {
            Some(_) => "no saved login was found, and Codex does not use OPENAI_API_KEY",
            None => "no key or saved login was found",
        };
        no_login(why, "run `codex login`, or set CODEX_API_KEY")
    }

    fn bedrock(
        &self,
        id: &str,
        table: &Value,
        own_login: Option<Credential>,
        gateway: &Address,
        setup: &mut Setup,
    ) -> Result<Route> {
        let mut variables = self.variables.clone();
        for (name, setting) in [("AWS_PROFILE", "/aws/profile"), ("AWS_REGION", "/aws/region")] {
            variables.0.extend(text_at(table, setting).map(|value| (name.into(), value.into())));
        }
        if text_at(table, "/aws/profile").is_some() {
            // The profile comes before any key in a variable.
            variables.0.retain(|name, _| {
                ![aws::BEARER_VARIABLE, "AWS_ACCESS_KEY_ID"].contains(&name.as_str())
            });
        }
        let region = aws::region(&variables)?;
        let (service, usual) = match id {
            "amazon-bedrock" => {
                ("bedrock-mantle", format!("https://bedrock-mantle.{region}.api.aws/openai/v1"))
            }
            _ => ("bedrock", format!("https://bedrock-runtime.{region}.amazonaws.com/openai/v1")),
        };
        let credential =
            own_login.unwrap_or_else(|| aws::credential(service, &region, variables, setup));
        setup.set_env("AWS_REGION", region);
        setup.set_env(aws::BEARER_VARIABLE, &gateway.pass);
        Ok(Route::new("model", text_at(table, "/base_url").unwrap_or(&usual), CALLS)?
            .with([credential]))
    }

    fn vertex(
        &self,
        table: &Value,
        own_login: Option<Credential>,
        setup: &mut Setup,
    ) -> Result<Route> {
        let mut variables = self.variables.clone();
        let file = text_at(table, "/credential_file")
            .map(|file| self.folder.join(home::expand(file.as_ref())));
        variables.0.extend(
            file.map(|file| {
                ("GOOGLE_APPLICATION_CREDENTIALS".into(), file.to_string_lossy().into())
            }),
        );
        let project = text_at(table, "/project_id")
            .or(variables.get("GOOGLE_CLOUD_PROJECT"))
            .unwrap_or_default();
        let location = text_at(table, "/location")
            .or(variables.get("GOOGLE_CLOUD_LOCATION"))
            .unwrap_or("global");
        let usual = format!(
            "{}/v1/projects/{project}/locations/{location}/publishers/openai/v1",
            vertex::origin(location)
        );
        let credential = own_login.unwrap_or_else(|| {
            setup.login = vertex::DEFAULT_LOGIN.into();
            let gcloud = UsersProgram::new(
                &["gcloud", "auth", "application-default", "print-access-token"],
                &variables,
            );
            Credential::Bearer(gcloud.into_token(Duration::from_millis(HELPER_LIFETIME_MS)))
        });
        Ok(Route::new("model", text_at(table, "/base_url").unwrap_or(&usual), CALLS)?
            .with([credential]))
    }

    fn local_server(&self, id: &str, setup: &mut Setup) -> Result<Route> {
        setup.login = "no key".into();
        let port = self.variables.get("CODEX_OSS_PORT").unwrap_or(if id == "ollama" {
            "11434"
        } else {
            "1234"
        });
        let usual = format!("http://localhost:{port}/v1");
        Route::new("model", self.variables.get("CODEX_OSS_BASE_URL").unwrap_or(&usual), CALLS)
    }
}
