//! The provider and the login that Claude Code would use, in its own order of preference.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::Claude;
use crate::agent::renewal::{Saved, SavedLogin};
use crate::agent::settings::{self, Variables, text_at};
use crate::agent::setup::{Setup, no_login};
use crate::agent::users_program::UsersProgram;
use crate::agent::{aws, vertex};
use crate::base::error::Result;
use crate::gateway::{Address, Cloud, Credential, Route, Token};
use crate::model::HostPattern;

const ANTHROPIC: &str = "https://api.anthropic.com";
const MESSAGES: &[&str] = &["POST /v1/messages", "POST /v1/messages/count_tokens"];
const BEDROCK: &[&str] = &[
    "POST /model/*/invoke",
    "POST /model/*/invoke-with-response-stream",
    "POST /model/*/count-tokens",
];
const HELPER_LIFETIME_MS: u64 = 300_000;
/// Providers and logins that only Claude Code itself can get a token for.
const OWN_PROVIDERS: &[&str] = &[
    "CLAUDE_CODE_USE_ANTHROPIC_AWS",
    "CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD",
    "CLAUDE_CODE_USE_GATEWAY_AUTH",
];
const OWN_LOGINS: &[&str] = &["ANTHROPIC_FEDERATION_RULE_ID", "ANTHROPIC_PROFILE"];
const DIRECT_VARIABLES: &[&str] = &["ANTHROPIC_*", "CLAUDE_CODE_USE_*", "CLAUDE_CODE_OAUTH_TOKEN"];

impl Claude {
    pub(super) async fn connect(&self, gateway: &Address, setup: &mut Setup) -> Result<()> {
        let variables = &self.variables;
        let (url_variable, routes) = if variables.is_on("CLAUDE_CODE_USE_BEDROCK") {
            ("ANTHROPIC_BEDROCK_BASE_URL", self.bedrock(gateway, setup).await?)
        } else if variables.is_on("CLAUDE_CODE_USE_FOUNDRY") {
            ("ANTHROPIC_FOUNDRY_BASE_URL", vec![self.foundry(gateway, setup)?])
        } else if variables.is_on("CLAUDE_CODE_USE_VERTEX") {
            ("ANTHROPIC_VERTEX_BASE_URL", self.vertex(gateway, setup)?)
        } else if variables.is_on("CLAUDE_CODE_USE_MANTLE") {
            ("ANTHROPIC_BEDROCK_MANTLE_BASE_URL", vec![self.mantle(gateway, setup).await?])
        } else {
            let route = Route::new(
                "model",
                variables.get("ANTHROPIC_BASE_URL").unwrap_or(ANTHROPIC),
                MESSAGES,
            )?;
            match self.anthropic_login(gateway, setup).await? {
                Some(credentials) => ("ANTHROPIC_BASE_URL", vec![route.with(credentials)]),
                None => return self.go_direct(&route, setup).await,
            }
        };
        if self.is_managed {
            return self.go_direct(&routes[0], setup).await;
        }
        let lines = variables.get("ANTHROPIC_CUSTOM_HEADERS").unwrap_or_default().lines();
        let headers: Vec<_> = lines
            .filter_map(|line| line.split_once(':'))
            .map(|(name, value)| (name.into(), value.into()))
            .collect();
        for mut route in routes {
            route.headers.clone_from(&headers);
            let url = setup.connect(gateway, route);
            setup.set_env(url_variable, url);
        }
        Ok(())
    }

    fn own_provider(&self) -> Option<&'static str> {
        OWN_PROVIDERS.iter().copied().find(|name| self.variables.is_on(name))
    }

    async fn go_direct(&self, route: &Route, setup: &mut Setup) -> Result<()> {
        let uncarried = OWN_LOGINS.iter().copied().find(|name| self.variables.get(name).is_some());
        let uncarried = self.own_provider().or(uncarried);
        let Some(login) =
            self.is_managed.then_some("this machine's managed settings").or(uncarried)
        else {
            return Err(no_login(
                "no key or saved login was found",
                "run `claude` and log in, or set ANTHROPIC_API_KEY",
            ));
        };
        // Each variable that holds the pass gets what that stood for.
        let token = route.tokens().next().cloned().unwrap_or(Token::fixed("")).get().await?;
        for value in setup.env.values_mut().filter(|value| value.starts_with(Address::PASS_START)) {
            value.clone_from(&token);
        }
        setup.secrets.push(token);
        setup.go_direct(login, &[], &self.variables, DIRECT_VARIABLES);
        setup.direct_hosts.extend(HostPattern::of_url(&route.upstream));
        Ok(())
    }

    async fn anthropic_login(
        &self,
        gateway: &Address,
        setup: &mut Setup,
    ) -> Result<Option<Vec<Credential>>> {
        let variables = &self.variables;
        if self.own_provider().is_some() {
            return Ok(None);
        }
        // A token, a key and the helper fill two headers between them.
        let helper = self.key_helper();
        let mut credentials = Vec::new();
        for name in ["ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY"] {
            let Some(token) = variables.get(name).map(Token::fixed).or(helper.clone()) else {
                continue;
            };
            credentials.push(if name.ends_with("KEY") {
                Credential::Header("x-api-key", token)
            } else {
                Credential::Bearer(token)
            });
            setup.set_env(name, &gateway.pass);
            setup.login = if variables.get(name).is_some() { name } else { "apiKeyHelper" }.into();
        }
        if !credentials.is_empty() {
            return Ok(Some(credentials));
        }

        let file = self.folder.join(".credentials.json");
        let saved = settings::read(&file)?;
        let token = if let Some(token) = variables.get("CLAUDE_CODE_OAUTH_TOKEN") {
            setup.login = "CLAUDE_CODE_OAUTH_TOKEN".into();
            Token::fixed(token)
        } else if variables.first(OWN_LOGINS).is_some() {
            return Ok(None);
        } else if saved["claudeAiOauth"].is_object() {
            setup.login = "your Claude login".into();
            // The plan decides the default model.
            for (name, field) in [
                ("CLAUDE_CODE_SUBSCRIPTION_TYPE", "subscriptionType"),
                ("CLAUDE_CODE_RATE_LIMIT_TIER", "rateLimitTier"),
            ] {
                setup.env.extend(
                    saved["claudeAiOauth"][field].as_str().map(|value| (name.into(), value.into())),
                );
            }
            ClaudeLogin { file, variables: variables.clone() }.into_token(setup).await?
        } else {
            let Some(key) = text_at(&self.state, "/primaryApiKey") else { return Ok(None) };
            setup.login = "its saved key".into();
            setup.set_env("ANTHROPIC_API_KEY", &gateway.pass);
            return Ok(Some(vec![Credential::Header("x-api-key", Token::fixed(key))]));
        };
        setup.set_env("CLAUDE_CODE_OAUTH_TOKEN", &gateway.pass);
        Ok(Some(vec![Credential::Bearer(token)]))
    }

    fn key_helper(&self) -> Option<Token> {
        let lifetime =
            self.variables.get("CLAUDE_CODE_API_KEY_HELPER_TTL_MS").and_then(|ms| ms.parse().ok());
        Some(
            self.script("apiKeyHelper")?
                .into_token(Duration::from_millis(lifetime.unwrap_or(HELPER_LIFETIME_MS))),
        )
    }

    /// The shell command that a setting holds.
    fn script(&self, setting: &str) -> Option<UsersProgram> {
        let command = text_at(&self.settings, &format!("/{setting}"))?;
        Some(UsersProgram {
            name: format!("its {setting}"),
            ..UsersProgram::new(&["sh", "-c", command], &self.variables)
        })
    }

    /// For a user's own gateway, which takes a token in place of the cloud's credentials, or nothing.
    fn without_cloud_auth(&self, cloud: &str, setup: &mut Setup) -> Option<Vec<Credential>> {
        self.variables.is_on(&format!("CLAUDE_CODE_SKIP_{cloud}_AUTH")).then(|| {
            let token = self
                .variables
                .first(&["ANTHROPIC_AUTH_TOKEN", "AWS_BEARER_TOKEN_BEDROCK"])
                .map(Token::fixed);
            setup.login = "your own gateway's login".into();
            token.or(self.key_helper()).map(Credential::Bearer).into_iter().collect()
        })
    }

    async fn bedrock(&self, gateway: &Address, setup: &mut Setup) -> Result<Vec<Route>> {
        let (region, credentials) = self.aws_login("BEDROCK", "bedrock", gateway, setup).await?;
        let route = |host: &str, calls: &[&str]| {
            let usual = format!("https://{host}.{region}.amazonaws.com");
            let base = self.variables.get("ANTHROPIC_BEDROCK_BASE_URL").unwrap_or(&usual);
            Ok(Route::new("model", base, calls)?.with(credentials.clone()))
        };
        [
            route("bedrock-runtime", BEDROCK),
            route("bedrock", &["GET /inference-profiles", "GET /inference-profiles/*"]),
        ]
        .into_iter()
        .collect()
    }

    async fn mantle(&self, gateway: &Address, setup: &mut Setup) -> Result<Route> {
        let (region, credentials) =
            self.aws_login("MANTLE", "bedrock-mantle", gateway, setup).await?;
        let usual = format!("https://bedrock-mantle.{region}.api.aws/anthropic");
        let base = self.variables.get("ANTHROPIC_BEDROCK_MANTLE_BASE_URL").unwrap_or(&usual);
        Ok(Route::new("model", base, MESSAGES)?.with(credentials))
    }

    /// Also returns the region.
    async fn aws_login(
        &self,
        cloud: &str,
        service: &str,
        gateway: &Address,
        setup: &mut Setup,
    ) -> Result<(String, Vec<Credential>)> {
        let mut variables = self.variables.clone();
        let region = aws::region(&variables)?;
        setup.set_env(&format!("CLAUDE_CODE_USE_{cloud}"), "1");
        setup.set_env("AWS_REGION", &region);
        setup.set_env(aws::BEARER_VARIABLE, &gateway.pass);
        if let Some(credentials) = self.without_cloud_auth(cloud, setup) {
            return Ok((region, credentials));
        } else if let Some(export) = self.script("awsCredentialExport") {
            let exported =
                settings::parse(&export.output(&[]).await?, "what awsCredentialExport printed")?;
            for (name, field) in [
                ("AWS_ACCESS_KEY_ID", "AccessKeyId"),
                ("AWS_SECRET_ACCESS_KEY", "SecretAccessKey"),
                ("AWS_SESSION_TOKEN", "SessionToken"),
            ] {
                variables.0.insert(
                    name.into(),
                    exported["Credentials"][field].as_str().unwrap_or_default().into(),
                );
            }
        }
        let credential = aws::credential(service, &region, variables, setup);
        Ok((region, vec![credential]))
    }

    fn vertex(&self, gateway: &Address, setup: &mut Setup) -> Result<Vec<Route>> {
        let variables = &self.variables;
        let project = variables.first(&[
            "GCLOUD_PROJECT",
            "GOOGLE_CLOUD_PROJECT",
            "ANTHROPIC_VERTEX_PROJECT_ID",
        ]);
        let project = project
            .ok_or_else(|| no_login("Vertex needs a project", "set ANTHROPIC_VERTEX_PROJECT_ID"))?;
        setup.login = vertex::DEFAULT_LOGIN.into();
        let credentials = self
            .without_cloud_auth("VERTEX", setup)
            .unwrap_or_else(|| vec![Credential::Cloud(Cloud::google(variables.0.clone()))]);
        setup.set_env("CLAUDE_CODE_USE_VERTEX", "1");
        setup.set_env("CLAUDE_CODE_SKIP_VERTEX_AUTH", "1");
        setup.set_env("ANTHROPIC_VERTEX_PROJECT_ID", project);
        setup.set_env("ANTHROPIC_AUTH_TOKEN", &gateway.pass);

        let of_models = variables
            .0
            .iter()
            .filter(|(name, _)| name.starts_with("VERTEX_REGION_"))
            .map(|(_, region)| region.as_str());
        let regions =
            [variables.get("CLOUD_ML_REGION").unwrap_or("us-east5")].into_iter().chain(of_models);
        let route = |region: &str| {
            let usual = format!("{}/v1", vertex::origin(region));
            let models =
                format!("POST /projects/{project}/locations/{region}/publishers/anthropic/models");
            let calls = [format!("{models}/*:streamRawPredict"), format!("{models}/*:rawPredict")];
            Ok(Route::new(
                "model",
                variables.get("ANTHROPIC_VERTEX_BASE_URL").unwrap_or(&usual),
                &calls,
            )?
            .with(credentials.clone()))
        };
        regions.map(route).collect()
    }

    fn foundry(&self, gateway: &Address, setup: &mut Setup) -> Result<Route> {
        let variables = &self.variables;
        let of_resource = variables
            .get("ANTHROPIC_FOUNDRY_RESOURCE")
            .map(|name| format!("https://{name}.services.ai.azure.com/anthropic"));
        let base = variables
            .get("ANTHROPIC_FOUNDRY_BASE_URL")
            .or(of_resource.as_deref())
            .unwrap_or_default();
        let (name, credential) = match (
            variables.get("ANTHROPIC_FOUNDRY_AUTH_TOKEN"),
            variables.get("ANTHROPIC_FOUNDRY_API_KEY"),
        ) {
            (Some(token), _) => {
                ("ANTHROPIC_FOUNDRY_AUTH_TOKEN", Credential::Bearer(Token::fixed(token)))
            }
            (_, Some(key)) => {
                ("ANTHROPIC_FOUNDRY_API_KEY", Credential::Header("x-api-key", Token::fixed(key)))
            }
            _ => {
                return Err(no_login(
                    "errand cannot use an Azure login",
                    "set ANTHROPIC_FOUNDRY_API_KEY or ANTHROPIC_FOUNDRY_AUTH_TOKEN",
                ));
            }
        };
        setup.login = name.into();
        setup.set_env("CLAUDE_CODE_USE_FOUNDRY", "1");
        setup.set_env(name, &gateway.pass);
        Ok(Route::new("model", base, MESSAGES)?.with([credential]))
    }
}

struct ClaudeLogin {
    file: PathBuf,
    variables: Variables,
}

impl SavedLogin for ClaudeLogin {
    const LOG_IN: &str = "claude";

    fn folder(&self) -> &Path {
        self.file.parent().unwrap_or(&self.file)
    }

    async fn read(&self) -> Result<Saved> {
        let login = settings::read(&self.file)?;
        Ok(Saved::at(&login["claudeAiOauth"], ["/accessToken", "/refreshToken", "/expiresAt"]))
    }

    /// It renews only a login that is due.
    async fn renew(&self, saved: &Saved, _is_refused: bool) -> Result<()> {
        UsersProgram::new(&["claude", "auth", "status"], &self.variables)
            .output(&saved.secrets())
            .await
            .map(drop)
    }
}
