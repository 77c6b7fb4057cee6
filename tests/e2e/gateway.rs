//! The gateway between a built-in agent and its model.

use std::fs;

use crate::support::model::{KEY, answer};
use crate::support::*;

const MESSAGES: &str = "POST /v1/messages";

fn summary(world: &World, flags: &str) -> String {
    text(&world.json(&format!("run ask x {flags}"))["task"]["summary"])
}

#[test]
fn the_user_s_key_is_added_and_the_agent_never_has_it() {
    let mut world = World::new();
    let script = r#"call '/v1/messages?beta=true' '{"model":  "m"}' anthropic-beta=x
        errand report done "$(env | grep -c users-own)""#;
    let provider = world.claude(script, answer);
    world.config("[agents.claude]\nenv = ['ANTHROPIC_*', 'COPY']");
    world.env.push(("COPY".into(), KEY.into()));
    for flags in ["", "--unconfined"] {
        assert_eq!(summary(&world, flags), "0");
    }
    let call = &provider.requests(MESSAGES)[0];
    assert_eq!(call.target, "/v1/messages?beta=true");
    let headers = ["x-api-key", "anthropic-beta", "content-length"].map(|name| &call.headers[name]);
    assert_eq!(headers, [KEY, "x", "15"]);
}

#[test]
fn only_the_cli_s_own_calls_get_through() {
    let mut world = World::new();
    let script = r#"errand report done "$({
        call /v1/messages '' x-api-key=strangers; call /v1/messages '' authorization='Bearer strangers'
        call '/v1/messages?key=strangers'; call /v1/messages '' x-http-method-override=DELETE
        call /v1/files; call /v1/messages/batches; call /v1/messages/../files
        call /v1/messages 'not json'; call /v1/messages '' content-encoding=gzip
        call /v1/messages '{"mcp_servers": [{}]}'
        ANTHROPIC_BASE_URL=$(echo $ANTHROPIC_BASE_URL | sed s/errand-/guessed-/) call
    } | cut -c1-3 | xargs)""#;
    let provider = world.claude(script, answer);
    let task = &world.json("run ask x")["task"];
    assert_eq!(task["summary"], format!("{}404", "403 ".repeat(10)));
    assert_eq!(provider.request_count(), 0);
    assert_has(&task["runs"][0]["warnings"].to_string(), "refused the call POST /v1/files");
}

#[test]
fn neither_set_up_nor_the_check_can_reach_the_model() {
    let mut world = World::with_user();
    let provider =
        world.claude("call; echo $ANTHROPIC_BASE_URL > url; errand report done ok", answer);
    let fails = |url: &str| {
        format!(
            "! python3 -c \"import sys, urllib.request as r; r.urlopen(sys.argv[1], b\\\"\\\")\" {url}/v1/messages"
        )
    };
    let (direct, by_gateway) = (fails(&provider.url), fails("$(cat url)"));
    world
        .run(&[
            "run",
            "implement",
            "x",
            "--setup",
            &direct,
            "--check",
            &format!("{direct} && {by_gateway}"),
        ])
        .ok();
    assert_eq!(provider.request_count(), 1);
    world.sh(&direct[2..]);
    assert_eq!(provider.request_count(), 2);
}

#[test]
fn a_key_that_the_provider_quotes_reaches_neither_the_agent_nor_the_user() {
    let mut world = World::new();
    let _provider =
        world.claude("call | tr a-z A-Z", |call| call.respond(400, "", &format!("{KEY} is odd")));
    let outcome =
        world.errand("run ask x").fails(80, "its provider answered 400: [redacted] is odd");
    assert_has(&outcome.stdout, "[REDACTED] IS ODD");
}

#[test]
fn a_key_helper_runs_outside_the_sandbox_and_again_when_its_key_is_refused() {
    let mut world = World::new();
    let provider =
        world.claude("errand report done \"$(call | head -c3) $(call | head -c3)\"", |call| {
            match call.turn() {
                (MESSAGES, 1) => call.respond(401, "", "expired"),
                _ => answer(call),
            }
        });
    world.env.push(("ANTHROPIC_API_KEY".into(), String::new()));
    world.sh(r#"mkdir ~/.claude; echo '{"apiKeyHelper": "echo >> ~/runs; echo key-$(wc -l < ~/runs)"}' > ~/.claude/settings.json"#);
    assert_eq!(summary(&world, ""), "200 200");
    let keys: Vec<_> =
        provider.requests(MESSAGES).iter().map(|call| call.headers["x-api-key"].clone()).collect();
    assert_eq!(keys, ["key-1", "key-1", "key-2"]);
}

#[test]
fn a_login_that_cannot_be_renewed_is_named_before_the_agent_starts() {
    let mut world = World::new();
    let script = r#"printf '\033[31mrefresh-token-1234 was revoked\033[0m\n' >&2; exit 3"#;
    let _provider = world.claude(script, answer);
    world.env.push(("ANTHROPIC_API_KEY".into(), String::new()));
    fs::create_dir(world.outside("user/.claude")).unwrap();
    let login = r#"{"claudeAiOauth": {"accessToken": "a", "refreshToken": "refresh-token-1234", "expiresAt": 1}}"#;
    fs::write(world.outside("user/.claude/.credentials.json"), login).unwrap();
    let task = world.errand("run ask x --json").exits(80).task();
    assert_eq!(task["runs"][0]["cause"], "bad_login");
    assert_has(
        &text(&task["summary"]),
        "`claude auth status` failed (exit status: 3), saying \"[redacted] was revoked\"",
    );
}

#[test]
fn a_provider_that_cannot_be_reached_is_named() {
    let mut world = World::new();
    let _provider = world.claude("call", |call| _ = call.write("no HTTP\r\n\r\n"));
    world.errand("run ask x").fails(80, "127.0.0.1 could not be reached");
}

#[test]
fn mcp_servers_and_arguments_are_checked_when_the_config_is_read() {
    for (table, cause) in [
        ("[agents.claude.mcp_servers.errand]\ncommand = ['x']", "may not be errand"),
        (
            "[agents.claude.mcp_servers.a]\ncommand = ['x']\nurl = 'http://a.test'",
            "either a command",
        ),
        (
            "[agents.claude.mcp_servers.a]\ncommand = ['x']\nenv = ['KEY=value']",
            "names of variables",
        ),
        ("[agents.bot]\ncommand = ['x']\nargs = ['y']", "only to a built-in CLI"),
        ("[prices.m]\ninput = -1\noutput = 1", "must not be negative"),
    ] {
        let world = World::new();
        world.config(table);
        world.errand("agent list").fails(78, cause);
    }
}

#[test]
fn a_key_in_the_project_s_local_settings_is_used_and_cannot_be_read() {
    let mut world = World::with_user();
    let script = r#"call; errand report done "=$(cat .claude/settings.local.json ~/.claude/CLAUDE.md | grep -c local-key)""#;
    let provider = world.claude(script, answer);
    world.user_commits("mkdir .claude; echo @.claude/settings.local.json > CLAUDE.md; echo '<<<<<<< HEAD' > .claude/settings.json");
    world.write(".claude/settings.local.json", r#"{"env": {"ANTHROPIC_API_KEY": "local-key"}}"#);
    let task = &world.json("run ask x")["task"];
    assert_eq!(task["summary"], "=0");
    assert_has(&task["notes"].to_string(), "settings.json cannot be parsed");
    assert_eq!(provider.requests(MESSAGES)[0].headers["x-api-key"], "local-key");
}

#[test]
fn links_cannot_make_a_project_s_skills_as_large_as_it_likes() {
    let mut world = World::with_user();
    let _provider = world.claude(r#"errand report done "$(ls ~/.claude/skills | wc -l)""#, answer);
    world.user_commits(
        "mkdir -p .claude/skills big; truncate -s 8M big/a big/b big/c
        for n in $(seq 100); do ln -s ../../big .claude/skills/$n; done",
    );
    let task = &world.json("run ask x")["task"];
    assert_eq!(task["summary"], "5");
    assert_has(&task["notes"].to_string(), "past 128 MiB were left out");
}

#[test]
fn the_local_settings_of_a_subfolder_and_of_the_main_worktree_choose_the_key() {
    let mut world = World::with_user();
    let provider = world.claude("call; errand report done ok", answer);
    for (folder, key) in [(".", "top-key"), ("sub", "sub-key")] {
        world.write(
            &format!("{folder}/.claude/settings.local.json"),
            format!(r#"{{"env": {{"ANTHROPIC_API_KEY": "{key}"}}}}"#),
        );
    }
    world.sh("git worktree add -q ../linked");
    world.errand("run ask x -C sub").ok();
    world.errand("run ask x -C ../linked").ok();
    let keys: Vec<_> =
        provider.requests(MESSAGES).iter().map(|call| call.headers["x-api-key"].clone()).collect();
    assert_eq!(keys, ["sub-key", "top-key"]);
}

#[test]
fn an_mcp_server_that_cannot_work_stops_the_run() {
    for (server, cause) in [
        ("command = ['no-such-server']", "no-such-server was not found"),
        ("url = 'http://127.0.0.1:1'\nbearer_token_env = 'UNSET'", "UNSET is not set"),
    ] {
        let mut world = World::new();
        let _provider = world.claude("errand report done ok", answer);
        world.config(&format!("[agents.claude.mcp_servers.a]\n{server}"));
        world.errand("run ask x").fails(80, cause);
    }
}
