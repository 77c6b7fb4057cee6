//! How git writes lists, quoted text and addresses.

use bstr::{BString, ByteSlice};

/// The fields of output in which each ends in NUL.
pub fn split_fields(output: &[u8]) -> Vec<BString> {
    let mut fields: Vec<BString> = output.split_str("\0").map(Into::into).collect();
    fields.pop();
    fields
}

pub fn join_fields(fields: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Vec<u8> {
    let mut input = Vec::new();
    for field in fields {
        input.extend(field.as_ref());
        input.push(0);
    }
    input
}

/// Text in double quotes, as git reads a path or a config value that may hold anything.
pub fn quote(text: &[u8]) -> Vec<u8> {
    let escaped = text.replace("\\", "\\\\").replace("\"", "\\\"").replace("\n", "\\n");
    [b"\"", &escaped[..], b"\""].concat()
}

/// A remote's address, without any login or token in it.
pub fn without_credentials(address: &str) -> String {
    // A remote helper's address can be a whole command.
    let address = address.rsplit("::").next().unwrap_or_default();
    let Some((scheme, rest)) = address.split_once("://") else { return address.into() };
    let place = rest.rsplit('@').next().unwrap_or_default();
    format!("{scheme}://{}", place.split(['?', '#']).next().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_loses_its_credentials() {
        for (address, expected) in [
            ("https://me:p@ss@git.example/a.git?token=x", "https://git.example/a.git"),
            ("gcrypt::https://token@git.example/a", "https://git.example/a"),
            ("git@git.example:a/b.git", "git@git.example:a/b.git"),
            ("../remote.git", "../remote.git"),
        ] {
            assert_eq!(without_credentials(address), expected);
        }
    }
}
