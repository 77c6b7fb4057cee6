//! Codex's saved login, and the way to a ChatGPT account's workspace.

use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::login::CALLS;
use super::{CONFIG, Codex};
use crate::agent::renewal::{self, Saved, SavedLogin};
use crate::agent::settings::{self, Variables, text_at};
use crate::agent::setup::{Setup, no_login};
use crate::agent::users_program::UsersProgram;
use crate::agent::{account_call, keyring};
use crate::base::error::{Code, Result};
use crate::disk::home;
use crate::gateway::{Address, Credential, Route, Token};

const CHATGPT: &str = "https://chatgpt.com/backend-api";
const WHO_AM_I: &str = "https://auth.openai.com/api/accounts/v1/user-auth-credential/whoami";
const ACCOUNT_CLAIMS: &str = "https://api.openai.com/auth";
/// Codex takes a base URL that ends so for ChatGPT's own.
const MODEL_PATH: &str = "backend-api/codex";
const UNCONSTRAINED: &str = "NO_CONSTRAINT";

pub struct LoginStore {
    folder: PathBuf,
    /// `cli_auth_credentials_store`.
    kind: String,
    variables: Variables,
}

impl LoginStore {
    pub fn of(codex: &Codex) -> Self {
        let kind = text_at(&codex.config, "/cli_auth_credentials_store").unwrap_or("file").into();
        Self { folder: codex.folder.clone(), kind, variables: codex.variables.clone() }
    }

    /// What `auth.json` has, wherever it is kept.
    pub async fn login(&self) -> Result<Value> {
        if self.kind == "keyring" || self.kind == "auto" {
            let digest = Sha256::digest(home::resolve(&self.folder).as_os_str().as_encoded_bytes());
            let user = format!("cli|{}", hex::encode(&digest[..8]));
            if let Some(text) =
                keyring::look_up(&[("service", "Codex Auth"), ("username", &user)]).await
            {
                return settings::parse(&text, "Codex's login in the keyring");
            }
        }
        if self.kind == "file" || self.kind == "auto" {
            settings::read(&self.folder.join("auth.json"))
        } else {
            Ok(Value::Null)
        }
    }
}

impl SavedLogin for LoginStore {
    const LOG_IN: &str = "codex login";

    fn folder(&self) -> &Path {
        &self.folder
    }

    async fn read(&self) -> Result<Saved> {
        Ok(Saved::at(
            &self.login().await?["tokens"],
            ["/access_token", "/refresh_token", "/access_token"],
        ))
    }

    /// Reading the account renews a login that is due. Asking for a refresh as well would renew it twice.
    async fn renew(&self, saved: &Saved, is_refused: bool) -> Result<()> {
        let messages = [
            json!({"id": 1, "method": "initialize", "params": {"clientInfo": {"name": "errand", "version": "1"}}}),
            json!({"method": "initialized"}),
            json!({"id": 2, "method": "account/read", "params": {"refreshToken": is_refused}}),
        ];
        let dialogue = Some((messages.map(|message| format!("{message}\n")).concat(), "\"id\":2"));
        let server = UsersProgram {
            dialogue,
            ..UsersProgram::new(&["codex", "app-server"], &self.variables)
        };
        server.output(&saved.secrets()).await.map(drop)
    }
}

pub struct ChatGpt {
    token: Token,
    /// `chatgpt_account_id`, `chatgpt_plan_type` and the like.
    account: Value,
}

impl ChatGpt {
    pub async fn saved_in(store: LoginStore, saved: &Value, setup: &mut Setup) -> Result<Self> {
        setup.login = "your ChatGPT login".into();
        let mut account = renewal::claims(text_at(saved, "/tokens/id_token").unwrap_or_default())
            [ACCOUNT_CLAIMS]
            .take();
        settings::merge(&mut account, json!({"chatgpt_account_id": saved["tokens"]["account_id"]}));
        Ok(Self { token: store.into_token(setup).await?, account })
    }

    pub async fn with_personal_token(token: &str, setup: &mut Setup) -> Result<Self> {
        setup.login = "a personal access token".into();
        let token = Token::fixed(token);
        Ok(Self { account: account_call::get(WHO_AM_I, &token, &[]).await?, token })
    }

    /// Returns the route for the model's calls, and adds those for the account's settings.
    pub async fn route(
        self,
        codex: &Codex,
        own_url: Option<&str>,
        gateway: &Address,
        setup: &mut Setup,
    ) -> Result<Route> {
        let id = text_at(&self.account, "/chatgpt_account_id");
        let allowed = settings::texts_at(&codex.config, "/forced_chatgpt_workspace_id");
        if codex.config["forced_login_method"] == "api"
            || !(allowed.is_empty() || allowed.iter().any(|one| Some(one.as_str()) == id))
        {
            return Err(no_login(
                "Codex's settings do not allow this ChatGPT login",
                "run `codex login`",
            ));
        }
        let mut headers =
            Vec::from_iter(id.map(|id| ("chatgpt-account-id".to_owned(), id.to_owned())));
        if self.account["chatgpt_account_is_fedramp"] == true {
            headers.push(("x-openai-fedramp".into(), "true".into()));
        }
        let route = |name: &str, url: &str, calls: &[&str]| -> Result<Route> {
            Ok(Route {
                headers: headers.clone(),
                ..Route::new(name, url, calls)?.with([Credential::Bearer(self.token.clone())])
            })
        };
        let backend =
            text_at(&codex.config, "/chatgpt_base_url").unwrap_or(CHATGPT).trim_end_matches('/');
        let usual = format!("{CHATGPT}/codex");
        let base = own_url.unwrap_or(&usual).trim_end_matches('/');
        let mut model = route(MODEL_PATH, base, CALLS)?;
        if let Some(id) = id.filter(|_| base.ends_with(MODEL_PATH)) {
            let accounts = account_call::get(
                &format!("{}/accounts/check", account_api(backend)),
                &self.token,
                &headers,
            )
            .await?;
            setup.routes.push(route(MODEL_PATH, base, &["GET /models"])?);
            move_to_workspace(&mut model, &accounts, id, backend)?;
        }
        let own_settings = route(
            "backend-api/wham",
            &account_api(backend),
            &["GET /settings/user", "GET /config/bundle"],
        )?;
        let url = gateway.url_of(&own_settings);
        setup.routes.push(own_settings);
        setup.add_settings(CONFIG, json!({"chatgpt_base_url": url.trim_end_matches("wham")}));
        setup.settings.insert(".codex/auth.json".into(), self.stand_in(gateway));
        Ok(model)
    }

    /// A login that Codex never tries to renew. With an account's id, it would go round the gateway.
    fn stand_in(&self, gateway: &Address) -> Value {
        let claims =
            json!({ACCOUNT_CLAIMS: settings::pick(&self.account, &["/chatgpt_plan_type"])});
        let identity = format!("e30.{}.none", BASE64_URL_SAFE_NO_PAD.encode(claims.to_string()));
        let tokens =
            json!({"id_token": identity, "access_token": gateway.pass, "refresh_token": ""});
        json!({"auth_mode": "chatgpt", "last_refresh": "2099-01-01T00:00:00Z", "tokens": tokens})
    }
}

fn account_api(backend: &str) -> String {
    format!("{backend}/{}", if backend.contains("/backend-api") { "wham" } else { "api/codex" })
}

/// A workspace whose data must stay in one region has a host of its own.
fn move_to_workspace(model: &mut Route, accounts: &Value, id: &str, backend: &str) -> Result<()> {
    let unknown =
        || Code::Protocol.error("ChatGPT did not say which host serves this account's workspace");
    let mut accounts = accounts["accounts"].as_array().into_iter().flatten();
    let account = accounts.find(|account| account["id"] == id).ok_or_else(unknown)?;
    let origin = match text_at(account, "/workspace_backend_origin") {
        Some(UNCONSTRAINED) => backend,
        Some(origin) if origin.starts_with("https://") => origin,
        _ => return Err(unknown()),
    };
    model.upstream = url::Url::parse(origin)
        .and_then(|origin| origin.join(&format!("/{MODEL_PATH}")))
        .map_err(|_| unknown())?;
    if let Some(region) =
        text_at(account, "/account_routing_override").filter(|region| *region != UNCONSTRAINED)
    {
        model.headers.push(("x-openai-account-routing-override".into(), region.into()));
    }
    Ok(())
}
