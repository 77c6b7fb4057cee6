//! What the CLIs have in common when they use Amazon Bedrock.

use super::Setup;
use super::settings::{self, Variables};
use crate::base::error::Result;
use crate::gateway::{Cloud, Credential, Token};

pub const BEARER_VARIABLE: &str = "AWS_BEARER_TOKEN_BEDROCK";

/// That of the variables, or else of the profile.
pub fn region(variables: &Variables) -> Result<String> {
    if let Some(region) = variables.first(&["AWS_REGION", "AWS_DEFAULT_REGION"]) {
        return Ok(region.into());
    }
    let config = settings::read_text(&variables.folder("AWS_CONFIG_FILE", "~/.aws/config"))?
        .unwrap_or_default();
    let profile = variables.get("AWS_PROFILE").unwrap_or("default");
    let headings = [format!("[profile {profile}]"), format!("[{profile}]")];
    let from_heading = config
        .lines()
        .map(str::trim)
        .skip_while(|line| !headings.iter().any(|heading| heading == line));
    let mut pairs = from_heading
        .skip(1)
        .take_while(|line| !line.starts_with('['))
        .filter_map(|line| line.split_once('='));
    Ok(pairs
        .find(|(name, _)| name.trim() == "region")
        .map_or("us-east-1", |(_, region)| region.trim())
        .into())
}

/// Bedrock's own key, or else a signature with the user's AWS credentials.
pub fn credential(
    service: &str,
    region: &str,
    variables: Variables,
    setup: &mut Setup,
) -> Credential {
    if let Some(token) = variables.get(BEARER_VARIABLE) {
        setup.login = BEARER_VARIABLE.into();
        return Credential::Bearer(Token::fixed(token));
    }
    setup.login = "your AWS credentials".into();
    let secrets = ["AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"]
        .iter()
        .filter_map(|name| variables.get(name));
    setup.secrets.extend(secrets.map(String::from));
    Credential::Cloud(Cloud::aws(service, region, variables.0))
}
