//! The way to the provider of OpenCode's model, and its login there.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::choice::Choice;
use super::config::replace_each;
use super::{CONFIG, OpenCode};
use crate::agent::renewal::{self, Saved, SavedLogin};
use crate::agent::settings::{self, text_at};
use crate::agent::setup::{Setup, no_login};
use crate::agent::{account_call, aws};
use crate::base::error::{Code, Result};
use crate::base::secrets::is_secret_name;
use crate::disk::{home, private};
use crate::gateway::{Address, Credential, Route, Token};

/// The providers whose tokens expire, each with where it renews them and OpenCode's client id there.
const RENEWALS: [(&str, &str, &str); 2] = [
    ("openai", "https://auth.openai.com/oauth/token", "app_EMoamEEZ73f0CkXaXp7hrann"),
    ("xai", "https://auth.x.ai/oauth2/token", "b1a00492-073a-47ea-816f-4c329264a828"),
];
const CHAT: &[&str] = &["POST /chat/completions", "POST /responses"];

/// One of the libraries that OpenCode calls providers through.
struct Library {
    package: &'static str,
    usual_url: &'static str,
    /// The start of its `_API_KEY` and `_BASE_URL` variables.
    variables: &'static str,
    /// Where the key goes, if not in `Authorization`.
    key_header: Option<&'static str>,
    calls: &'static [&'static str],
}

const fn like_openai(
    package: &'static str,
    usual_url: &'static str,
    variables: &'static str,
) -> Library {
    Library { package, usual_url, variables, key_header: None, calls: CHAT }
}

const LIBRARIES: &[Library] = &[
    Library {
        key_header: Some("x-api-key"),
        calls: &["POST /messages"],
        ..like_openai("@ai-sdk/anthropic", "https://api.anthropic.com/v1", "ANTHROPIC")
    },
    Library {
        key_header: Some("x-goog-api-key"),
        calls: &["POST /models/*:streamGenerateContent", "POST /models/*:generateContent"],
        ..like_openai(
            "@ai-sdk/google",
            "https://generativelanguage.googleapis.com/v1beta",
            "GOOGLE_GENERATIVE_AI",
        )
    },
    Library {
        calls: &["POST /model/*/converse-stream", "POST /model/*/converse"],
        ..like_openai(BEDROCK, "", "")
    },
    Library {
        calls: &["POST /openai/chat/completions"],
        ..like_openai("@ai-sdk/deepinfra", "https://api.deepinfra.com/v1", "DEEPINFRA")
    },
    like_openai("@ai-sdk/openai", "https://api.openai.com/v1", "OPENAI"),
    like_openai("@ai-sdk/openai-compatible", "", ""),
    like_openai("@ai-sdk/github-copilot", "", ""),
    like_openai("@openrouter/ai-sdk-provider", "https://openrouter.ai/api/v1", "OPENROUTER"),
    like_openai("@ai-sdk/groq", "https://api.groq.com/openai/v1", "GROQ"),
    like_openai("@ai-sdk/xai", "https://api.x.ai/v1", "XAI"),
    like_openai("@ai-sdk/mistral", "https://api.mistral.ai/v1", "MISTRAL"),
    like_openai("@ai-sdk/cerebras", "https://api.cerebras.ai/v1", "CEREBRAS"),
    like_openai("@ai-sdk/togetherai", "https://api.together.xyz/v1", "TOGETHER"),
    like_openai("@ai-sdk/perplexity", "https://api.perplexity.ai", "PERPLEXITY"),
    like_openai("@ai-sdk/vercel", "https://api.v0.dev/v1", "VERCEL"),
    like_openai(
        "@ai-sdk/alibaba",
        "https://dashscope-intl.aliyuncs.com/compatible-mode/v1",
        "ALIBABA",
    ),
    like_openai("venice-ai-sdk-provider", "https://api.venice.ai/api/v1", "VENICE"),
];
const BEDROCK: &str = "@ai-sdk/amazon-bedrock";
const COPILOT: &str = "github-copilot";
const LOGINS: &str = ".local/share/opencode/auth.json";

impl OpenCode {
    pub(super) async fn connect(
        &self,
        choice: &Choice<'_>,
        gateway: &Address,
        setup: &mut Setup,
    ) -> Result<()> {
        let id = choice.provider_id;
        setup.args.push(format!("--model={}", choice.name()));
        setup.add_settings(CONFIG, json!({"model": choice.name(), "small_model": choice.name(), "enabled_providers": [id]}));
        let api = &choice.model["api"];
        let Some(library) = LIBRARIES.iter().find(|library| api["npm"] == library.package) else {
            return self.go_direct(choice, setup);
        };
        let mut carried = self.config["provider"][id].clone();
        settings::remove_where(&mut carried, &|name| {
            is_secret_name(name) || ["headers", "env", "api", "profile"].contains(&name)
        });
        // A provider's live list of models cannot be fetched from the sandbox.
        let model = json!({"id": api["id"], "provider": {"npm": api["npm"]}});
        let model = if id.starts_with(COPILOT) { model } else { Value::Null };
        settings::merge(&mut carried, json!({"models": {choice.model_id: model}}));

        let mut route = self.route(choice, library, gateway, setup).await?;
        let headers = [&choice.provider["options"]["headers"], &choice.model["headers"]];
        route.headers.extend(headers.into_iter().flat_map(settings::pairs));
        let mut options = json!({"baseURL": setup.connect(gateway, route)});
        if !setup.settings.contains_key(LOGINS) {
            options["apiKey"] = gateway.pass.as_str().into();
        }
        settings::merge(&mut carried, json!({"options": options}));
        setup.add_settings(CONFIG, json!({"provider": {id: carried}}));
        setup.prices.extend(api["id"].as_str().map(String::from).zip(choice.price()));
        setup.login = format!("{}, for {}", setup.login, choice.name());
        Ok(())
    }

    async fn route(
        &self,
        choice: &Choice<'_>,
        library: &Library,
        gateway: &Address,
        setup: &mut Setup,
    ) -> Result<Route> {
        let variable =
            |ending: &str| self.variables.get(&format!("{}_{ending}", library.variables));
        let url = self.url_of(choice)?;
        let url = url.as_deref().or(variable("BASE_URL"));
        let options = &choice.provider["options"];
        if self.logins[choice.provider_id]["type"] == "oauth" {
            return self.saved_login(choice, url, library, gateway, setup).await;
        } else if library.package == BEDROCK {
            let mut variables = self.variables.clone();
            let key =
                options["apiKey"].as_str().or(self.logins[choice.provider_id]["key"].as_str());
            for (name, value) in [
                ("AWS_REGION", options["region"].as_str()),
                ("AWS_PROFILE", options["profile"].as_str()),
                (aws::BEARER_VARIABLE, key),
            ] {
                variables.0.extend(value.map(|value| (name.into(), value.into())));
            }
            let region = aws::region(&variables)?;
            let usual = format!("https://bedrock-runtime.{region}.amazonaws.com");
            setup.set_env("AWS_REGION", &region);
            setup.set_env(aws::BEARER_VARIABLE, &gateway.pass);
            let credential = aws::credential("bedrock", &region, variables, setup);
            return Ok(
                Route::new("model", url.unwrap_or(&usual), library.calls)?.with([credential])
            );
        }
        let key = text_at(options, "/apiKey")
            .or(text_at(choice.provider, "/key"))
            .or(variable("API_KEY"));
        let credential =
            match (text_at(options, "/authToken"), key.map(Token::fixed), library.key_header) {
                (Some(token), ..) => Some(Credential::Bearer(Token::fixed(token))),
                (_, Some(key), Some(header)) => Some(Credential::Header(header, key)),
                (_, None, _) if url.is_none() => {
                    return Err(no_login(
                        format!("OpenCode has no key for {}", choice.provider_id),
                        format!("set {}_API_KEY, or run `opencode auth login`", library.variables),
                    ));
                }
                (_, key, _) => key.map(Credential::Bearer),
            };
        setup.login = if credential.is_some() { "your key" } else { "no key" }.into();
        Ok(Route::new("model", url.unwrap_or(library.usual_url), library.calls)?.with(credential))
    }

    /// That of the settings or of the catalogue, if either has one.
    fn url_of(&self, choice: &Choice) -> Result<Option<String>> {
        let url =
            text_at(choice.provider, "/options/baseURL").or(text_at(choice.model, "/api/url"));
        url.map(|url| {
            replace_each(url, "${", |name| Ok(self.variables.get(name).unwrap_or_default().into()))
        })
        .transpose()
    }

    /// OpenCode shapes its calls by the kind of login, so it is given one that holds the pass.
    async fn saved_login(
        &self,
        choice: &Choice<'_>,
        url: Option<&str>,
        library: &Library,
        gateway: &Address,
        setup: &mut Setup,
    ) -> Result<Route> {
        let id = choice.provider_id;
        let saved = &self.logins[id];
        let renewal = RENEWALS
            .into_iter()
            .find(|(provider, ..)| *provider == id)
            .zip(self.login_file.clone());
        let token = match renewal {
            Some(((provider, url, client), file)) => {
                OAuthLogin { file, provider, url, client }.into_token(setup).await?
            }
            // Copilot takes the user's GitHub token, which is saved as the refresh token.
            None => Token::fixed(
                saved[if id.starts_with(COPILOT) { "refresh" } else { "access" }]
                    .as_str()
                    .unwrap_or_default(),
            ),
        };
        setup.login = "your saved login".into();
        let mut stand_in = settings::pick(saved, &["/type", "/accountId", "/enterpriseUrl"]);
        settings::merge(
            &mut stand_in,
            json!({"access": gateway.pass, "refresh": gateway.pass, "expires": 9_999_999_999_999_u64}),
        );
        setup.add_settings(LOGINS, json!({id: stand_in}));

        // With a ChatGPT login, OpenCode puts ChatGPT in the place of any URL that ends with `/v1`.
        let url = url.unwrap_or(library.usual_url);
        let url = if id == "openai" && url.trim_end_matches('/').ends_with("/v1") {
            "https://chatgpt.com/backend-api/codex"
        } else {
            url
        };
        let mut route = Route::new("model", url, library.calls)?;
        let claims = renewal::claims(saved["access"].as_str().unwrap_or_default());
        let residency = claims["https://api.openai.com/auth"]["chatgpt_compute_residency"].as_str();
        if let Some(region) = residency.filter(|region| *region != "no_constraint") {
            route.headers.push(("x-openai-internal-codex-residency".into(), region.into()));
        }
        Ok(route.with([Credential::Bearer(token)]))
    }

    /// Without the refresh tokens, which work once. Copilot's is no such thing.
    pub(super) fn unspendable_logins(&self) -> Value {
        let mut logins = json!({});
        settings::merge(&mut logins, self.logins.clone());
        for (provider, login) in logins.as_object_mut().into_iter().flatten() {
            if let Some(refresh) =
                login.get_mut("refresh").filter(|_| !provider.starts_with(COPILOT))
            {
                *refresh = "none".into();
            }
        }
        logins
    }

    /// For a provider whose library the gateway does not know. The agent gets that one's login and no other.
    fn go_direct(&self, choice: &Choice, setup: &mut Setup) -> Result<()> {
        let id = choice.provider_id;
        let names = settings::texts_at(choice.provider, "/env");
        setup.go_direct(
            &format!("your login for {}", choice.name()),
            &[],
            &self.variables,
            &names.iter().map(String::as_str).collect::<Vec<_>>(),
        );
        let url = self.url_of(choice)?.and_then(|url| url.parse().ok());
        setup.direct_hosts.extend(url.as_ref().and_then(crate::model::HostPattern::of_url));
        setup.add_settings(CONFIG, json!({"provider": {id: self.config["provider"][id]}}));
        setup.add_settings(LOGINS, json!({id: self.unspendable_logins()[id]}));
        let keys = [
            &choice.provider["key"],
            &choice.provider["options"]["apiKey"],
            &self.logins[id]["access"],
            &self.logins[id]["refresh"],
        ];
        setup.secrets.extend(keys.into_iter().filter_map(Value::as_str).map(String::from));
        Ok(())
    }
}

/// OpenCode has no command that only renews, so errand does it as OpenCode would.
struct OAuthLogin {
    file: PathBuf,
    provider: &'static str,
    url: &'static str,
    client: &'static str,
}

impl SavedLogin for OAuthLogin {
    const LOG_IN: &str = "opencode auth login";

    fn folder(&self) -> &Path {
        self.file.parent().unwrap_or(&self.file)
    }

    async fn read(&self) -> Result<Saved> {
        Ok(Saved::at(
            &settings::read(&self.file)?[self.provider],
            ["/access", "/refresh", "/expires"],
        ))
    }

    async fn renew(&self, saved: &Saved, _is_refused: bool) -> Result<()> {
        let form = [
            ("grant_type", "refresh_token"),
            ("refresh_token", saved.refresh.as_deref().unwrap_or_default()),
            ("client_id", self.client),
        ];
        let before = settings::read(&self.file)?;
        let issued = account_call::post_form(self.url, &form).await?;
        let access = text_at(&issued, "/access_token")
            .ok_or_else(|| Code::Protocol.error(format!("{} gave no token", self.url)))?;
        let lifetime_ms = issued["expires_in"].as_i64().unwrap_or(3600).saturating_mul(1000);
        let expires = jiff::Timestamp::now().as_millisecond().saturating_add(lifetime_ms);
        // OpenCode empties the file as it writes it, and the new token must be saved whatever is there.
        let now =
            settings::read(&self.file).ok().filter(|logins| logins[self.provider].is_object());
        let mut logins = now.unwrap_or(before);
        settings::merge(
            &mut logins,
            json!({self.provider: {"access": access, "refresh": issued["refresh_token"], "expires": expires}}),
        );
        private::replace(&home::resolve(&self.file), format!("{logins:#}").as_bytes())
    }
}
