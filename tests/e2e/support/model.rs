//! A shell script in the place of Claude Code, and a scripted provider for it.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::World;
use super::peer::{Call, Peer};

pub const KEY: &str = "users-own-key-1";

/// `call [PATH [BODY [HEADER]]]` prints the status and the body of the gateway's answer.
const PRELUDE: &str = r#"#!/bin/sh
[ "$1" = --version ] && exit
echo '{"type":"system","subtype":"init","session_id":"talk"}'
call() {
    python3 -c '
import os, sys, urllib.error, urllib.request
path, body, header = sys.argv[1:]
headers = {"x-api-key": os.environ["ANTHROPIC_API_KEY"]} | dict([header.split("=")])
request = urllib.request.Request(os.environ["ANTHROPIC_BASE_URL"] + path, body.encode(), headers)
try:
    answer = urllib.request.urlopen(request)
except urllib.error.HTTPError as error:
    answer = error
print(answer.status, answer.read().decode())' "${1:-/v1/messages}" "${2:-$usual}" "${3:-x-app=cli}"
}
usual='{"model": "claude-haiku-4-5"}'
"#;

/// An answer of 1,000 tokens in and 200 out, which costs $0.002.
pub fn answer(call: &mut Call) {
    let start = json!({"type": "message_start", "message": {"usage": {"input_tokens": 1000}}});
    let end = json!({"type": "message_delta", "usage": {"output_tokens": 200}});
    call.respond(200, "", &format!("data: {start}\n\ndata: {end}\n\n"));
}

impl World {
    /// Makes `script` the program `claude`, and `provider` its provider.
    pub fn claude(
        &mut self,
        script: &str,
        provider: impl Fn(&mut Call) + Send + Sync + 'static,
    ) -> Peer {
        let program = self.outside("bin/claude");
        fs::create_dir_all(self.outside("bin")).unwrap();
        fs::write(&program, format!("{PRELUDE}{script}")).unwrap();
        fs::set_permissions(&program, fs::Permissions::from_mode(0o755)).unwrap();
        let peer = Peer::start(provider);
        let path = format!("{}:{}", self.outside("bin").display(), std::env::var("PATH").unwrap());
        let variables =
            [("PATH", &*path), ("ANTHROPIC_BASE_URL", &peer.url), ("ANTHROPIC_API_KEY", KEY)];
        self.env.extend(variables.map(|(name, value)| (name.into(), value.into())));
        peer
    }
}
