//! Where Gemini CLI keeps a saved key or login: in the keyring, or else in an encrypted file.

use std::path::Path;

use aes_gcm::aead::consts::{U12, U16};
use aes_gcm::aead::{Aead, KeyInit};
use aes_gcm::aes::Aes256;
use aes_gcm::{AesGcm, Nonce};
use serde_json::Value;

use crate::agent::keyring;
use crate::agent::settings::{self, Variables};
use crate::agent::setup::no_login;
use crate::base::error::Result;

/// An entry's `token`, or null. `folder` is the user's `.gemini`.
pub async fn token(
    folder: &Path,
    variables: &Variables,
    service: &str,
    account: &str,
) -> Result<Value> {
    let mut entry = None;
    if !variables.is_on("GEMINI_FORCE_FILE_STORAGE") {
        entry = keyring::look_up(&[("service", service), ("account", account)]).await;
    }
    let path = folder.join("gemini-credentials.json");
    if entry.is_none()
        && let Some(text) = settings::read_text(&path)?
    {
        let all = decrypt(&text).ok_or_else(|| {
            no_login(
                format!(
                    "{} cannot be decrypted, as when it is from another machine",
                    path.display()
                ),
                "run `gemini` and log in again",
            )
        })?;
        entry = all[service][account].as_str().map(String::from);
    }
    Ok(settings::parse(&entry.unwrap_or_default(), "Gemini CLI's saved login")?["token"].take())
}

/// The file is `IV:TAG:TEXT` in hexadecimal, under a key that is made from the names of the machine and the user.
fn decrypt(file: &str) -> Option<Value> {
    let parts: Vec<_> = file.trim().split(':').map(hex::decode).collect::<Result<_, _>>().ok()?;
    let [iv, tag, text] = &parts[..] else { return None };
    let salt = format!("{}-{}-gemini-cli", whoami::hostname().ok()?, whoami::username().ok()?);
    let mut key = [0; 32];
    scrypt::scrypt(
        b"gemini-cli-oauth",
        salt.as_bytes(),
        &scrypt::Params::new(14, 8, 1).ok()?,
        &mut key,
    )
    .ok()?;
    let sealed = [&text[..], tag].concat();
    let plain = match iv.len() {
        12 => AesGcm::<Aes256, U12>::new(&key.into())
            .decrypt(&Nonce::try_from(&iv[..]).ok()?, &sealed[..]),
        _ => AesGcm::<Aes256, U16>::new(&key.into())
            .decrypt(&Nonce::try_from(&iv[..]).ok()?, &sealed[..]),
    };
    serde_json::from_slice(&plain.ok()?).ok()
}
