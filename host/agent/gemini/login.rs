//! The provider and the login that Gemini CLI would use, in its own order of preference.

use std::path::{Path, PathBuf};

use serde_json::json;

use super::{Gemini, LOGIN_KIND, SETTINGS, store};
use crate::agent::renewal::{Saved, SavedLogin};
use crate::agent::settings::{self, Variables, text_at};
use crate::agent::setup::{Setup, no_login};
use crate::agent::users_program::UsersProgram;
use crate::agent::vertex;
use crate::base::error::Result;
use crate::gateway::{Address, Cloud, Credential, Route, Token};

const KEY_HEADER: &str = "x-goog-api-key";
const MODEL_METHODS: [&str; 3] = ["streamGenerateContent", "generateContent", "countTokens"];
/// The answers to these decide which models a Google login is offered.
const ACCOUNT_METHODS: [&str; 5] = [
    "loadCodeAssist",
    "retrieveUserQuota",
    "listExperiments",
    "fetchAdminControls",
    "recordCodeAssistMetrics",
];

impl Gemini {
    pub(super) fn login_kind(&self) -> &str {
        match text_at(&self.settings, LOGIN_KIND) {
            Some(selected) => selected,
            None if self.variables.is_on("GOOGLE_GENAI_USE_GCA") => "oauth-personal",
            None if self.variables.is_on("GOOGLE_GENAI_USE_VERTEXAI") => "vertex-ai",
            None => "gemini-api-key",
        }
    }

    pub(super) async fn connect(
        &self,
        model: Option<&str>,
        gateway: &Address,
        setup: &mut Setup,
    ) -> Result<()> {
        let variables = &self.variables;
        let kind = self.login_kind();
        let (kind, url_variable, mut route) = match kind {
            "vertex-ai" => (kind, "GOOGLE_VERTEX_BASE_URL", self.vertex(gateway, setup)?),
            "oauth-personal" | "compute-default-credentials" | "cloud-shell" => {
                ("oauth-personal", "CODE_ASSIST_ENDPOINT", self.google(kind, gateway, setup).await?)
            }
            _ => ("gemini-api-key", "GOOGLE_GEMINI_BASE_URL", self.api_key(gateway, setup).await?),
        };
        let headers = variables.get("GEMINI_CLI_CUSTOM_HEADERS").unwrap_or_default().split(',');
        route.headers = headers
            .filter_map(|header| header.split_once(':'))
            .map(|(name, value)| (name.into(), value.into()))
            .collect();
        if matches!(
            model.or(variables.get("GEMINI_MODEL")).or(text_at(&self.settings, "/model/name")),
            None | Some("auto")
        ) {
            // It then asks the lightest model which to use, and does without the answer.
            route.optional_model = Some("-lite");
        }
        let url = setup.connect(gateway, route);
        setup.set_env(url_variable, url);
        setup.add_settings(SETTINGS, json!({"security": {"auth": {"selectedType": kind}}}));
        Ok(())
    }

    fn with_key(&self, route: Route, key: &str) -> Route {
        let token = Token::fixed(key);
        let is_bearer = self.variables.get("GEMINI_API_KEY_AUTH_MECHANISM") == Some("bearer");
        route
            .with(is_bearer.then(|| Credential::Bearer(token.clone())))
            .with([Credential::Header(KEY_HEADER, token)])
    }

    async fn api_key(&self, gateway: &Address, setup: &mut Setup) -> Result<Route> {
        let variables = &self.variables;
        let key = match variables.get("GEMINI_API_KEY") {
            Some(key) => {
                setup.login = "GEMINI_API_KEY".into();
                key.to_owned()
            }
            None => {
                setup.login = "its saved key".into();
                let saved = store::token(
                    &self.home.join(".gemini"),
                    variables,
                    "gemini-cli-api-key",
                    "default-api-key",
                )
                .await?;
                let key = text_at(&saved, "/accessToken").map(String::from);
                key.ok_or_else(|| {
                    no_login(
                        "no key or saved login was found",
                        "run `gemini` and log in, or set GEMINI_API_KEY",
                    )
                })?
            }
        };
        setup.set_env("GEMINI_API_KEY", &gateway.pass);
        let base = variables
            .get("GOOGLE_GEMINI_BASE_URL")
            .unwrap_or("https://generativelanguage.googleapis.com");
        Ok(self.with_key(
            Route::new(
                "model",
                base,
                &MODEL_METHODS.map(|method| format!("POST /v1*/models/*:{method}")),
            )?,
            &key,
        ))
    }

    fn vertex(&self, gateway: &Address, setup: &mut Setup) -> Result<Route> {
        let variables = &self.variables;
        setup.set_env("GOOGLE_API_KEY", &gateway.pass);
        let location = variables.get("GOOGLE_CLOUD_LOCATION");
        let route = |location: &str, version: &str| {
            let usual = vertex::origin(location);
            let calls = MODEL_METHODS
                .map(|method| format!("POST /{version}/publishers/google/models/*:{method}"));
            Route::new("model", variables.get("GOOGLE_VERTEX_BASE_URL").unwrap_or(&usual), &calls)
        };
        let version = variables.get("GOOGLE_GENAI_API_VERSION").unwrap_or("v1beta1");
        if let Some(key) = variables.get("GOOGLE_API_KEY") {
            setup.login = "GOOGLE_API_KEY".into();
            let location = location.filter(|location| ["us", "eu"].contains(location));
            return Ok(self.with_key(route(location.unwrap_or("global"), version)?, key));
        }
        let (project, location) =
            variables.get("GOOGLE_CLOUD_PROJECT").zip(location).ok_or_else(|| {
                no_login(
                    "Vertex needs a key or a project",
                    "set GOOGLE_API_KEY, or GOOGLE_CLOUD_PROJECT and GOOGLE_CLOUD_LOCATION",
                )
            })?;
        setup.login = vertex::DEFAULT_LOGIN.into();
        // With a key, which the pass looks like, the CLI leaves the project out of its paths.
        let version = format!("{version}/projects/{project}/locations/{location}");
        setup.set_env("GOOGLE_GENAI_API_VERSION", &version);
        Ok(route(location, &version)?.with([Credential::Cloud(Cloud::google(variables.0.clone()))]))
    }

    async fn google(&self, kind: &str, gateway: &Address, setup: &mut Setup) -> Result<Route> {
        let variables = &self.variables;
        let login = GoogleLogin { folder: self.home.join(".gemini"), variables: variables.clone() };
        let given = variables
            .get("GOOGLE_CLOUD_ACCESS_TOKEN")
            .filter(|_| variables.get("GOOGLE_GENAI_USE_GCA").is_some());
        let credential = if let Some(token) = given {
            setup.login = "GOOGLE_CLOUD_ACCESS_TOKEN".into();
            Credential::Bearer(Token::fixed(token))
        } else if login.read().await?.refresh.is_some() {
            setup.login = "your Google login".into();
            Credential::Bearer(login.into_token(setup).await?)
        } else if kind != "oauth-personal"
            || variables.get("GOOGLE_APPLICATION_CREDENTIALS").is_some()
        {
            setup.login = vertex::DEFAULT_LOGIN.into();
            Credential::Cloud(Cloud::google(variables.0.clone()))
        } else {
            return Err(no_login("no saved Google login was found", "run `gemini` and log in"));
        };
        setup.set_env("GOOGLE_GENAI_USE_GCA", "true");
        setup.set_env("GOOGLE_CLOUD_ACCESS_TOKEN", &gateway.pass);
        let calls: Vec<_> = MODEL_METHODS
            .iter()
            .chain(&ACCOUNT_METHODS)
            .map(|method| format!("POST /v1internal:{method}"))
            .collect();
        let base =
            variables.get("CODE_ASSIST_ENDPOINT").unwrap_or("https://cloudcode-pa.googleapis.com");
        Ok(Route::new("model", base, &calls)?.with([credential]))
    }
}

struct GoogleLogin {
    folder: PathBuf,
    variables: Variables,
}

impl SavedLogin for GoogleLogin {
    const LOG_IN: &str = "gemini";

    fn folder(&self) -> &Path {
        &self.folder
    }

    async fn read(&self) -> Result<Saved> {
        if self.variables.is_on("GEMINI_FORCE_ENCRYPTED_FILE_STORAGE") {
            let token =
                store::token(&self.folder, &self.variables, "gemini-cli-oauth", "main-account")
                    .await?;
            if token.is_object() {
                return Ok(Saved::at(&token, ["/accessToken", "/refreshToken", "/expiresAt"]));
            }
        }
        let login = settings::read(&self.folder.join("oauth_creds.json"))?;
        Ok(Saved::at(&login, ["/access_token", "/refresh_token", "/expiry_date"]))
    }

    /// Listing the models logs in, which renews a login that is due.
    async fn renew(&self, saved: &Saved, _is_refused: bool) -> Result<()> {
        let mut list = UsersProgram::new(&["gemini", "--list-models"], &self.variables);
        list.variables.0.insert("NO_BROWSER".into(), "true".into());
        list.output(&saved.secrets()).await.map(drop)
    }
}
