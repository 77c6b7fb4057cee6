//! Cards, bindings and credentials.

use serde_json::json;

use crate::support::peer::*;
use crate::support::*;

fn complete(call: &mut Call) {
    if call.is("SendMessage") {
        call.result(snapshot(task("COMPLETED")));
    }
}

#[test]
fn a_card_is_cached_and_revalidated() {
    let (world, peer) = with_peer(|call| match call.request.headers.get("if-none-match") {
        Some(_) => call.respond(304, "Cache-Control: no-cache\r\n", ""),
        None if call.is("card") => call.respond(
            200,
            "ETag: \"v1\"\r\nCache-Control: max-age=600\r\n",
            &card(&call.origin).to_string(),
        ),
        None => complete(call),
    });
    world.errand("agent inspect peer").ok().prints("A2A 1.0 over jsonrpc");
    world.errand("send peer hi").ok();
    assert_eq!(
        (world.json("agent inspect peer")["cached"].take(), peer.requests("card").len()),
        (json!(true), 1)
    );
    assert_eq!(world.json("agent inspect peer --refresh")["card"]["name"], "Peer");
    world.errand("send peer hi").ok();
    let revalidations = &peer.requests("card")[1..];
    assert!(
        revalidations.len() == 2
            && revalidations.iter().all(|request| request.headers["if-none-match"] == "\"v1\"")
    );
}

#[test]
fn an_agent_that_moved_is_found_again() {
    let (world, peer) = with_peer(|call| match (call.turn(), call.request.target.as_str()) {
        (("card", 1..), _) => {
            edit_card(call, |card| card["supportedInterfaces"][0]["url"] = "/new".into())
        }
        (("SendMessage", _), "/rpc") => call.respond(404, "", ""),
        _ => complete(call),
    });
    world.errand("send peer hi").ok();
    assert_eq!(peer.requests("SendMessage")[1].target, "/new");
}

#[test]
fn a_missing_or_unusable_card_is_explained() {
    let (world, peer) = with_peer(|call| call.respond(200, "", "<html>"));
    world.errand("agent inspect peer").fails(76, "no agent card");
    assert_eq!(peer.requests("card").last().unwrap().target, "/.well-known/agent.json");
    let (world, _peer) = with_peer(|call| {
        edit_card(call, |card| card["supportedInterfaces"][0]["protocolBinding"] = "GRPC".into())
    });
    world.errand("send peer hi").fails(76, "GRPC 1.0");
    world.errand("agent add x ftp://host").fails(64, "http://");
    world.errand("agent add x http://user:pass@host").fails(64, "credentials");
    world.errand("agent add x --tenant t -- true").fails(64, "does not apply");
}

#[test]
fn http_json_escapes_ids_and_carries_the_tenant() {
    let (world, peer) = with_peer(|call| match call.turn().0 {
        "card" => edit_card(call, |card| {
            card["supportedInterfaces"] = json!([
                {"url": "/grpc", "protocolBinding": "GRPC", "protocolVersion": "1.0"},
                {
                    "url": "/rest/",
                    "protocolBinding": "HTTP+JSON",
                    "protocolVersion": "1.0",
                    "tenant": "a/b",
                },
            ]);
        }),
        "GET /rest/a%2Fb/tasks/..%2Fx%3Fy" => {
            call.respond(200, "", &json!({"id": "../x?y"}).to_string())
        }
        _ => {
            let details = json!([{"reason": "TASK_NOT_FOUND"}]);
            let error = json!({"code": 404, "message": "gone", "details": details});
            call.respond(404, "", &json!({"error": error}).to_string());
        }
    });
    world.errand("task get '../x?y' --agent peer --remote --history-length 0").ok();
    assert!(
        peer.requests("GET /rest/a%2Fb/tasks/..%2Fx%3Fy")[0].target.ends_with("?historyLength=0")
    );
    world.errand("task get other --agent peer --remote").fails(64, "gone");
    world.errand("task get .. --agent peer --remote").fails(64, "cannot be an id");
}

#[test]
fn headers_extensions_and_the_tenant_are_sent() {
    let (world, peer) = with_peer(complete);
    world.config("tenant = 'acme'\nextensions = ['urn:a']");
    world
        .errand("send peer hi --header 'X-One: 1' --service-param X-Two=2 --a2a-extension urn:b")
        .ok();
    let request = &peer.requests("SendMessage")[0];
    assert_eq!(
        ["x-one", "x-two", "a2a-extensions"].map(|name| &request.headers[name]),
        ["1", "2", "urn:a,urn:b"]
    );
    assert_eq!(request.body["params"]["tenant"], "acme");
}

#[test]
fn an_api_key_goes_where_the_card_says() {
    for (place, expected) in [
        ("header", "\"k\": \"my-key-1\""),
        ("query", "/rpc?k=my-key-1"),
        ("cookie", "\"k=my-key-1\""),
    ] {
        let (mut world, peer) = with_peer(move |call| {
            edit_card(call, |card| {
                card["securitySchemes"] =
                    json!({"s": {"apiKeySecurityScheme": {"name": "k", "location": place}}})
            });
            complete(call);
        });
        world.errand("send peer hi --api-key-env K").fails(77, "K is not set");
        world.env.push(("K".into(), "my-key-1\n".into()));
        world.errand("send peer hi --api-key-env K").ok();
        assert_has(&format!("{:?}", peer.requests("SendMessage")), expected);
    }
}

#[test]
fn credentials_go_only_to_origins_that_the_user_named() {
    for by_redirect in [false, true] {
        let other = Peer::start(|call| match call.request.headers.contains_key("authorization") {
            true => complete(call),
            false => call.respond(401, "", ""),
        });
        let endpoint = format!("{}/rpc", other.url);
        let (mut world, peer) = with_peer(move |call| match (by_redirect, call.is("card")) {
            (false, _) => edit_card(call, |card| {
                card["supportedInterfaces"][0]["url"] = endpoint.as_str().into()
            }),
            (true, false) => call.respond(307, &format!("Location: {endpoint}\r\n"), ""),
            (true, true) => {}
        });
        world.env.push(("T".into(), "token-value".into()));
        let send =
            "send peer hi --bearer-token-env T --api-key-env T --header 'X-Mine: token-value'";
        world.errand(send).fails(77, "trusted_origins");
        assert_eq!(peer.requests("card")[0].headers["authorization"], "Bearer token-value");
        assert_lacks(&format!("{:?}", other.requests("SendMessage")), "token-value");
        world.config(&format!("trusted_origins = ['{}']", other.url));
        world.errand(send).ok();
    }
}

#[test]
fn a_redirect_loop_ends() {
    let (world, _peer) = with_peer(|call| {
        if call.is("SendMessage") {
            call.respond(307, "Location: /rpc\r\n", "");
        }
    });
    world.errand("send peer hi").fails(76, "redirects without end");
}

#[test]
fn the_journal_hides_credentials_and_artifacts_stay_whole() {
    let data = json!({"password": "hunter2", "prose": "a token of thanks"});
    let artifact = json!({"artifactId": "a", "parts": [{"data": data}]});
    let (mut world, _peer) = with_peer(move |call| {
        let given = call.request.headers["authorization"].clone();
        let mut task = task("WORKING");
        task["metadata"] = json!({"api_key": "agent-key", "seen": given});
        match call.turn().0 {
            "SendStreamingMessage" => {
                call.events([
                    snapshot(task),
                    json!({"artifactUpdate": {"artifact": artifact}}),
                    status("INPUT_REQUIRED"),
                ]);
            }
            "GetTask" => call.result(task),
            "CancelTask" => call.respond(403, "", &format!("bad {given}")),
            _ => {}
        }
    });
    world.config("bearer_token_env = 'T'");
    world.env.push(("T".into(), "my-own-credential".into()));
    world.errand("stream peer hi --metadata access_token=typed").exits(83);
    assert_lacks(&world.json("task get t1 --remote").to_string(), "my-own-credential");
    world.errand("task cancel t1").fails(77, "bad Bearer [redacted]");
    let journal = world.json("events list").to_string();
    for secret in ["my-own-credential", "agent-key", "hunter2", "typed"] {
        assert_lacks(&journal, secret);
    }
    assert_has(&journal, "a token of thanks");
    assert_eq!(world.json("task artifact show t1 a")["artifact"]["parts"][0]["data"], data);
}
