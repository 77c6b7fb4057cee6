//! Reads what a CLI has saved in the user's keyring.

use std::time::Duration;

use secret_service::{EncryptionType, SecretService};

use crate::base::logging::OrLog;

/// A locked keyring asks its user for the password.
const UNLOCK_TIME: Duration = Duration::from_secs(60);

/// `None` if there is no such item, or no keyring.
pub async fn look_up(attributes: &[(&str, &str)]) -> Option<String> {
    let search = async {
        let service = SecretService::connect(EncryptionType::Dh).await?;
        let found = service.search_items(attributes.iter().copied().collect()).await?;
        let Some(item) = found.unlocked.first().or(found.locked.first()) else { return Ok(None) };
        item.unlock().await?;
        Ok::<_, secret_service::Error>(Some(item.get_secret().await?))
    };
    let secret = tokio::time::timeout(UNLOCK_TIME, search).await.or_log("unlock the keyring")?;
    String::from_utf8(secret.or_log("read the keyring")??).ok()
}
