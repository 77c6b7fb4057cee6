//! The credentials of AWS and Google Cloud, found where their own SDKs look.

use std::collections::HashMap;

use hyper::http::request::Parts;
use reqsign::aws::{PayloadChecksumMode, PayloadHash, PercentEncodingMode};
use reqsign::{Context, Signer, StaticEnv, aws, google};
use sha2::{Digest, Sha256};

use crate::base::error::{Code, Error, Result};

const GOOGLE_SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";

#[derive(Clone)]
pub enum Cloud {
    Aws(Signer<aws::Credential>),
    Google(Signer<google::Credential>),
}

impl Cloud {
    /// `variables` are all that the agent's CLI would have.
    pub fn aws(service: &str, region: &str, variables: HashMap<String, String>) -> Self {
        let signer = aws::RequestSigner::new(service, region)
            .with_percent_encoding_mode(PercentEncodingMode::Double)
            .with_payload_checksum_mode(PayloadChecksumMode::NoHeader);
        Self::Aws(Signer::new(context(variables), aws::DefaultCredentialProvider::new(), signer))
    }

    pub fn google(variables: HashMap<String, String>) -> Self {
        let mut signer = google::RequestSigner::new("aiplatform").with_scope(GOOGLE_SCOPE);
        if let Some(project) = variables.get("GOOGLE_CLOUD_QUOTA_PROJECT") {
            signer = signer.with_quota_project_id(project);
        }
        Self::Google(Signer::new(
            context(variables),
            google::DefaultCredentialProvider::new(),
            signer,
        ))
    }

    pub(super) async fn load(&self) -> Result<()> {
        let loaded = match self {
            Self::Aws(signer) => signer.credential_for(None).await.map(drop),
            Self::Google(signer) => signer.credential_for(None).await.map(drop),
        };
        loaded.map_err(|error| self.unusable(error))
    }

    pub(super) async fn sign(&self, request: &mut Parts, body: &[u8]) -> Result<()> {
        let signed = match self {
            Self::Aws(signer) => {
                let hash = PayloadHash::new(hex::encode(Sha256::digest(body)));
                request.extensions.insert(hash.expect("hexadecimal digits"));
                signer.sign(request, None).await
            }
            Self::Google(signer) => signer.sign(request, None).await,
        };
        signed.map_err(|error| self.unusable(error))
    }

    fn unusable(&self, error: reqsign::Error) -> Error {
        let (cloud, fix) = match self {
            Self::Aws(_) => {
                ("AWS", "run `aws sso login`, or set AWS_PROFILE or AWS_BEARER_TOKEN_BEDROCK")
            }
            Self::Google(_) => ("Google Cloud", "run `gcloud auth application-default login`"),
        };
        Code::AuthRequired
            .error(format!("no credentials for {cloud} could be loaded"))
            .because(error)
            .hint(fix)
    }
}

fn context(envs: HashMap<String, String>) -> Context {
    reqsign::default_context().with_env(StaticEnv { home_dir: std::env::home_dir(), envs })
}
