//! Sending to remote agents, and getting, listing, waiting for and cancelling their tasks.

use serde_json::{Value, json};

use crate::support::peer::*;
use crate::support::*;

const SEND: &str = "SendMessage";

fn answering(result: Value) -> (World, Peer) {
    with_peer(move |call| {
        if call.is(SEND) {
            call.result(result.clone());
        }
    })
}

fn without_streaming(call: &mut Call) {
    edit_card(call, |card| card["capabilities"] = json!({}));
}

#[test]
fn parts_keep_their_order_and_no_local_path_is_sent() {
    let (world, peer) = answering(snapshot(task_with("COMPLETED", &["pong"])));
    world.write("dir/notes.txt", "\u{feff}notes\r\n");
    world.write("image.png", b"\x89\xff");
    let words = "send peer --json-part '{\"a\":1}' first --file dir/notes.txt --mime text/x-notes \
                 --stdin --file image.png \
                 --part text=a=b --file-bytes dir/notes.txt --file https://files.example/r.pdf \
                 --metadata k=v --context c1 --accepted-output-mode text/plain --json";
    let outcome = world.with_stdin(words, "piped").ok();
    assert_eq!(
        [&outcome.document()["kind"], &outcome.data()["artifacts"][0]["parts"][0]["text"]],
        ["send_result", "pong"]
    );
    let request = &peer.requests(SEND)[0];
    let expected = json!([
        {"data": {"a": 1}},
        {"text": "first"},
        {"text": "notes\r\n", "filename": "notes.txt", "mediaType": "text/x-notes"},
        {"text": "piped"},
        {"raw": "if8=", "filename": "image.png", "mediaType": "image/png"},
        {"text": "a=b"},
        {"raw": "77u/bm90ZXMNCg==", "filename": "notes.txt", "mediaType": "text/plain"},
        {"url": "https://files.example/r.pdf", "filename": "r.pdf", "mediaType": "application/pdf"},
    ]);
    let params = &request.body["params"];
    assert_eq!(
        [&params["message"]["parts"], &params["message"]["metadata"]],
        [&expected, &json!({"k": "v"})]
    );
    assert_eq!(
        params["configuration"],
        json!({"acceptedOutputModes": ["text/plain"], "returnImmediately": true})
    );
    assert_eq!(request.headers["a2a-version"], "1.0");
    world.errand("send peer again").ok().prints("pong");
}

#[test]
fn a_bad_or_oversized_message_is_not_sent() {
    let (world, peer) = answering(snapshot(task("COMPLETED")));
    world.write("huge", vec![b'x'; 17 << 20]);
    world.write("grows-in-base64", vec![0; 13 << 20]);
    for (flags, code, cause) in [
        ("", 2, "empty"),
        ("hi --mime text/plain", 2, "must follow"),
        ("--part hello", 2, "text=TEXT"),
        ("--json-part {", 64, "not JSON"),
        ("--file missing", 64, "missing"),
        ("--file huge", 64, "limit of 16"),
        ("--file grows-in-base64", 64, "limit of 16"),
        ("hi --header 'a b: c'", 64, "header name"),
        ("hi --header 'a: b\r\nevil: c'", 64, "cannot hold"),
    ] {
        world.errand(&format!("send peer {flags}")).fails(code, cause);
    }
    assert_eq!(
        (peer.requests(SEND).len(), world.json("events list")["events"].take()),
        (0, json!([]))
    );
}

#[test]
fn a_bare_message_is_printed_and_kept() {
    let (world, _peer) = answering(
        json!({"message": {"messageId": "m", "contextId": "c9", "parts": [{"text": "hello"}]}}),
    );
    assert_eq!(world.errand("send peer hi").ok().stdout, "hello\n");
    assert_eq!(world.json("send peer hi")["message"]["text"], "hello");
    assert_eq!(
        column(&world.json("events list --context c9")["events"], "type"),
        ["a2a.message.received"; 2]
    );
    assert_eq!(world.json("task list")["tasks"], json!([]));
}

#[test]
fn a_message_with_no_answer_is_journalled_and_never_sent_twice() {
    let (world, peer) = with_peer(|call| match call.turn() {
        (SEND, 0) => {}
        (SEND, 1) => call.respond(502, "", "bad gateway"),
        (SEND, _) => call.hold(),
        _ => {}
    });
    for (nth, flags) in ["", "", "--timeout 2s"].iter().enumerate() {
        let error = world.errand(&format!("send peer hi --json {flags}")).exits(69).error();
        let sent = peer.requests(SEND);
        assert_eq!((sent.len(), &error["code"]), (nth + 1, &json!("delivery_unknown")));
        assert_eq!(error["message_id"], sent[nth].body["params"]["message"]["messageId"]);
        assert_eq!(
            world.json("events list --limit 1")["events"][0]["payload"]["message_id"],
            error["message_id"]
        );
    }
}

#[test]
fn an_agent_that_is_down_gives_69() {
    let world = World::new();
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    world.errand(&format!("agent add peer http://{closed}")).ok();
    assert_eq!(world.errand("send peer hi --json").exits(69).error()["code"], "unreachable");
    world.errand("task wait t1 --agent peer").fails(69, "cannot reach");
}

#[test]
fn a_wait_outlasts_busy_and_broken_polls() {
    let (world, _peer) = with_peer(|call| match call.turn() {
        (SEND, _) => call.result(snapshot(task("SUBMITTED"))),
        ("GetTask", 0) => call.respond(503, "", ""),
        ("GetTask", 1) => call.respond(429, "Retry-After: 1\r\n", ""),
        ("GetTask", 2) => {}
        ("GetTask", 3..6) => call.result(task("WORKING")),
        ("GetTask", _) => call.result(task_with("COMPLETED", &["done"])),
        _ => without_streaming(call),
    });
    assert_eq!(world.json("send peer hi --detach")["task"]["state"], "submitted");
    world.errand("task wait t1 --local --timeout 10ms").exits(82);
    world.errand("task wait t1 --interval 10ms").ok().prints("done");
    // The polls that changed nothing left no entry.
    assert_eq!(world.event_types("t1"), ["a2a.task.updated"; 3]);
}

#[test]
fn a_paused_task_is_confirmed_whatever_its_subscription_does() {
    for holds in [false, true] {
        let (world, _peer) = with_peer(move |call| match call.turn() {
            (SEND, _) => call.result(snapshot(task("WORKING"))),
            ("SubscribeToTask", _) if holds => call.events([]).hold(),
            ("SubscribeToTask", _) => call.error(-32001),
            ("GetTask", _) => call.result(task("INPUT_REQUIRED")),
            _ => {}
        });
        world.errand("send peer hi").exits(83);
        world.errand("task wait t1").fails(83, "errand task reply t1");
    }
}

#[test]
fn a_reply_is_followed_past_the_old_question_and_a_later_one_starts_a_linked_task() {
    let (world, peer) = with_peer(|call| match call.turn() {
        (SEND, 0 | 1) => call.result(snapshot(task("INPUT_REQUIRED"))),
        (SEND, _) => {
            call.result(json!({"task": {"id": "t2", "status": {"state": "TASK_STATE_COMPLETED"}}}))
        }
        ("GetTask", 0) => call.result(task("INPUT_REQUIRED")),
        ("GetTask", _) => call.result(task_with("COMPLETED", &["thanks"])),
        _ => without_streaming(call),
    });
    world.errand("send peer hi").exits(83);
    assert_eq!(world.errand("task reply t1 blue --json").ok().document()["kind"], "task_reply");
    assert_eq!(world.artifact_a(), "thanks");
    assert_eq!(world.json("task reply t1 more")["task"]["id"], "t2");
    let message = &peer.requests(SEND)[2].body["params"]["message"];
    assert_eq!([&message["taskId"], &message["referenceTaskIds"]], [&Value::Null, &json!(["t1"])]);
    assert_eq!(column(&world.json("task list --link task:t1")["tasks"], "id"), ["t2"]);
}

#[test]
fn stored_tasks_are_read_without_the_network_and_a_late_word_reopens_none() {
    let (world, peer) = with_peer(|call| match call.turn() {
        (SEND, _) => call.result(snapshot(task_with("COMPLETED", &["final"]))),
        ("GetTask", _) => call.result(task_with("WORKING", &["draft"])),
        _ => {}
    });
    world.errand("send peer hi").ok();
    let before = peer.request_count();
    for words in [
        "task get t1",
        "task list --agent peer",
        "task wait t1",
        "task artifact export t1 --output-dir out",
    ] {
        world.errand(words).ok();
    }
    assert_eq!(peer.request_count(), before);
    assert_eq!(world.json("task get t1 --remote --history-length 5")["task"]["state"], "completed");
    assert_eq!(peer.requests("GetTask")[0].body["params"], json!({"id": "t1", "historyLength": 5}));
    assert_eq!(world.artifact_a(), "final");
}

#[test]
fn an_id_is_the_agent_s_own_before_it_is_a_prefix() {
    let (world, _peer) = with_peer(|call| match (call.turn().0, call.params()["id"].as_str()) {
        ("GetTask", Some(id @ ("t1" | "t10"))) => {
            call.result(json!({"id": id, "status": {"state": "TASK_STATE_FAILED"}}))
        }
        ("GetTask", _) => call.error(-32001),
        _ => {}
    });
    world.errand("task get t10 --agent peer").fails(64, "no task has the id");
    for (reference, id) in [("t10", "t10"), ("t", "t10"), ("t1", "t1")] {
        assert_eq!(
            world.json(&format!("task get {reference} --agent peer --remote"))["task"]["id"],
            id
        );
    }
    world.errand("task get other --agent peer --remote").fails(64, "TASK_NOT_FOUND");
    world.errand("task wait t1 t10").exits(80);
}

#[test]
fn what_errand_does_not_know_is_kept() {
    let mut strange = task_with("LEVITATING", &["known"]);
    strange["artifacts"][0]["parts"].as_array_mut().unwrap().push(json!({"hologram": 3}));
    strange["novel"] = json!([1]);
    strange["status"]["timestamp"] = json!("yesterday");
    let raw = strange.clone();
    let (world, _peer) = with_peer(move |call| match call.turn() {
        ("GetTask", _) => call.result(strange.clone()),
        _ => edit_card(call, |card| {
            card["securitySchemes"] = json!({"x": {"quantumScheme": {}}, "y": 5})
        }),
    });
    assert_eq!(world.json("agent inspect peer")["card"]["securitySchemes"]["y"], 5);
    let data = world.json("task get t1 --agent peer --remote");
    assert_eq!([&data["task"]["state"], &data["raw"]], [&json!("unknown"), &raw]);
    assert_eq!(data["artifacts"][0]["parts"][1]["data"], json!({"hologram": 3}));
}

#[test]
fn export_loses_no_part_and_no_name_escapes_or_collides() {
    let mut mixed = task("COMPLETED");
    mixed["artifacts"] = json!([
        {"artifactId": "mixed", "parts": [
            {"text": "words"}, {"raw": "AAE="}, {"data": {"n": 1}}, {"data": null},
        ]},
        {"artifactId": "../id", "parts": [
            {"raw": "QQ==", "filename": "../../r.txt"},
            {"raw": "Qg==", "filename": "../../r.txt"},
        ]},
        {"artifactId": "link", "parts": [
            {"url": "http://127.0.0.1:9/never", "filename": "remote.pdf"},
        ]},
    ]);
    let (world, _peer) = answering(snapshot(mixed));
    world.errand("send peer hi").ok();
    world.errand("task artifact export t1 --output-dir out").ok();
    let files = [
        "mixed-2.json",
        "mixed.bin",
        "mixed.json",
        "mixed.txt",
        "r-2.txt",
        "r.txt",
        "remote.pdf.json",
    ];
    assert_eq!(tree(&world.project.join("out")), files);
    assert_eq!(
        files[..6].iter().map(|name| world.read(&format!("out/{name}"))).collect::<Vec<_>>(),
        ["null", "\0\x01", "{\"n\":1}", "words", "B", "A"]
    );
    assert_has(&world.read("out/remote.pdf.json"), "\"url\": \"http://127.0.0.1:9/never\"");
    world.errand("task artifact save t1 mixed --output one").fails(64, "export");
}

#[test]
fn a_list_comes_a_page_at_a_time_or_whole() {
    let numbered = |n: u32| {
        let time = format!("2020-01-0{n}T00:00:00Z");
        let status = json!({"state": "TASK_STATE_COMPLETED", "timestamp": time});
        json!({"id": format!("n{n}"), "status": status})
    };
    let (world, peer) =
        with_peer(move |call| match (call.turn().0, call.params()["pageToken"].as_str()) {
            ("ListTasks", None) => {
                let tasks = [numbered(3), numbered(2)];
                call.result(json!({"tasks": tasks, "nextPageToken": "secret-looking-token"}));
            }
            ("ListTasks", _) => call.result(json!({"tasks": [numbered(1)], "nextPageToken": ""})),
            ("GetTask", _) => {
                let artifacts = &task_with("", &["x"])["artifacts"];
                call.result(
                    json!({"id": "n1", "status": numbered(1)["status"], "artifacts": artifacts}),
                );
            }
            _ => {}
        });
    let page = world.json("task list --agent peer --remote --page-size 2 --state Completed");
    assert_eq!(
        (column(&page["tasks"], "id"), text(&page["next_page_token"])),
        (vec!["n3".into(), "n2".into()], "secret-looking-token".into())
    );
    assert_eq!(
        peer.requests("ListTasks")[0].body["params"],
        json!({"status": "TASK_STATE_COMPLETED", "pageSize": 2})
    );
    assert_eq!(world.json("task list --agent peer --remote --all").get("next_page_token"), None);
    assert_eq!(column(&world.json("task list")["tasks"], "id"), ["n3", "n2", "n1"]);
    assert_eq!(world.json("task list --agent peer --remote --state failed")["tasks"], json!([]));
    // The list had no artifacts, so a wait fetches them.
    assert_eq!(column(&world.json("task wait n1")["artifacts"], "id"), ["a"]);
    world.errand("task list --remote").fails(2, "--agent");
}

#[test]
fn pages_that_never_end_are_an_error() {
    for same_token in [true, false] {
        let (world, _peer) = with_peer(move |call| {
            if let ("ListTasks", nth) = call.turn() {
                let token = if same_token { 0 } else { nth }.to_string();
                call.result(json!({"tasks": [task("WORKING")], "nextPageToken": token}));
            }
        });
        world.errand("task list --agent peer --remote --all").fails(76, "never end");
    }
}

#[test]
fn cancel_stores_what_the_agent_returns() {
    let (world, _peer) = with_peer(|call| match call.turn() {
        (SEND, _) => call.result(snapshot(task("WORKING"))),
        ("CancelTask", 0) => call.result(task("WORKING")),
        ("CancelTask", 1) => call.result(task("CANCELED")),
        ("CancelTask", _) => call.error(-32001),
        _ => {}
    });
    world.errand("send peer hi --detach").ok();
    for state in ["working", "cancelled", "cancelled"] {
        assert_eq!(world.json("task cancel t1")["task"]["state"], state);
    }
    world.errand("task wait t1").exits(81);
}

#[test]
fn giving_up_ends_a_wait_but_the_agent_s_word_still_counts() {
    let finished = Latch::default();
    let latch = finished.clone();
    let (world, peer) = with_peer(move |call| match call.turn() {
        (SEND, _) => call.result(snapshot(task("WORKING"))),
        ("SubscribeToTask", _) => call.events([snapshot(task("WORKING"))]).hold(),
        ("GetTask", _) if latch.is_open() => call.result(task("COMPLETED")),
        ("CancelTask", _) => call.error(-32002),
        _ => {}
    });
    let mut client = world.spawn("send peer hi --ndjson");
    client.until_event("a2a.stream.task");
    world.errand("task cancel t1 --local").ok();
    client.finish().exits(81);
    assert_eq!(peer.requests("CancelTask").len(), 0);
    finished.open();
    world.errand("task cancel t1").fails(76, "TASK_NOT_CANCELABLE");
    assert_eq!(world.task("t1")["state"], "completed");
}

#[test]
fn the_gateway_follows_old_and_new_tasks_past_a_bad_agent() {
    let (mut world, _peer) = with_peer(|call| {
        let id = call.params()["id"]
            .as_str()
            .map_or_else(|| format!("t{}", call.request.nth), String::from);
        let with_id = |mut task: Value| {
            task["id"] = id.as_str().into();
            task
        };
        match call.turn().0 {
            SEND => call.result(snapshot(with_id(task("WORKING")))),
            "GetTask" if id == "t0" => call.error(-32001),
            "GetTask" if call.request.headers["authorization"] == "Bearer from-config" => {
                call.result(with_id(task_with("COMPLETED", &["made"])))
            }
            _ => {}
        }
    });
    world.config("bearer_token_env = 'PEER_TOKEN'");
    world.env.push(("PEER_TOKEN".into(), "from-config".into()));
    for _ in 0..2 {
        world.errand("send peer hi --detach").ok();
    }
    world.errand("gateway --once").fails(64, "TASK_NOT_FOUND").prints("t1 completed");
    assert_eq!(world.artifact_a(), "made");

    let mut gateway = world.spawn("gateway --ndjson");
    gateway.until_event("failed_to_follow");
    world.errand("send peer hi --detach").ok();
    world.errand("task wait t2 --local").ok().prints("made");
}

#[test]
fn run_sends_the_brief_and_payload_and_says_that_authority_is_only_stated() {
    let (world, peer) = answering(snapshot(task("COMPLETED")));
    world.write("README.md", "changed\n");
    world.errand("run review --agent peer").fails(0, "only stated");
    let parts = peer.requests(SEND)[0].body["params"]["message"]["parts"].clone();
    assert_eq!(parts[0]["text"], world.json("run review --agent peer --dry-run")["brief"]);
    assert_has(&text(&parts[0]["text"]), "+changed");
    assert_has(&text(&parts[0]["text"]), "## Authority");
    assert_lacks(&parts.to_string(), "job_done");
    assert_lacks(&parts.to_string(), world.project.to_str().unwrap());
    assert_eq!(
        [&parts[1]["data"]["definition"], &parts[1]["data"]["payload"]["base"]],
        ["review", "HEAD"]
    );
    assert_eq!(
        [&world.task("t1")["definition"], &world.task("t1")["authority_enforced"]],
        [&json!("review"), &json!(false)]
    );
}

#[test]
fn ctrl_c_on_a_remote_run_cancels_it() {
    let (world, peer) = with_peer(|call| match call.turn() {
        (SEND, _) => call.result(snapshot(task("WORKING"))),
        ("SubscribeToTask", _) => call.events([snapshot(task("WORKING"))]).hold(),
        ("CancelTask", _) => call.result(task("CANCELED")),
        _ => {}
    });
    let mut client = world.spawn("run ask x --agent peer");
    peer.await_requests("SubscribeToTask", 1);
    client.signal(rustix::process::Signal::INT);
    client.finish().exits(81);
}

#[test]
fn send_and_stream_reach_local_agents_too() {
    let world = World::new();
    world.write("notes.txt", "the notes");
    let sent = world.json("send echo question --file notes.txt --json-part 5");
    assert_has(
        &text(&sent["artifacts"][0]["parts"][0]["text"]),
        "question\n\nThe file \"notes.txt\":\n\nthe notes\n\n5",
    );
    assert_eq!(
        world.errand("stream echo hi --ndjson").ok().lines().last().unwrap()["kind"],
        "stream_result"
    );
    world.errand("send echo --file-bytes notes.txt").fails(64, "no binary file");
}
