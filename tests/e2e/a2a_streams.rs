//! Streams, and the ways that agents cut, repeat and garble them.

use std::time::Duration;

use rustix::process::Signal;
use serde_json::json;

use crate::support::peer::*;
use crate::support::*;

const STREAM: &str = "SendStreamingMessage";

fn streaming(frames: Vec<serde_json::Value>) -> (World, Peer) {
    with_peer(move |call| {
        if call.is(STREAM) {
            call.events(frames.clone());
        }
    })
}

#[test]
fn each_update_is_printed_journalled_and_stored() {
    let frames = vec![
        snapshot(task("SUBMITTED")),
        status("WORKING"),
        chunk("x", false),
        chunk("y", true),
        status("COMPLETED"),
    ];
    let (world, _peer) = streaming(frames.clone());
    let mut lines = world.errand("stream peer hi --ndjson").ok().lines();
    let result = lines.pop().unwrap();
    assert_eq!(
        [&result["kind"], &result["data"]["event_count"]],
        [&json!("stream_result"), &json!(5)]
    );
    assert_eq!(
        lines.iter().map(|line| line["data"]["payload"].clone()).collect::<Vec<_>>(),
        frames
    );
    let types = ["task", "status", "artifact", "artifact", "status"]
        .map(|kind| format!("a2a.stream.{kind}"));
    assert_eq!(world.event_types("t1"), types);
    let events = &world.json("events list --type a2a.stream.artifact --limit 1")["events"];
    assert_eq!(
        [&events[0]["payload"], &events[0]["sequence"]],
        [&frames[3], &lines[3]["data"]["sequence"]]
    );
    assert_eq!(world.artifact_a(), "xy");
    assert_eq!([&world.task("t1")["title"], &world.task("t1")["context_id"]], ["hi", "c1"]);
    assert_eq!(world.errand("task watch t1 --json").ok().document()["kind"], "stream_result");
    world.errand("task watch t1").ok().prints("[working]\n[artifact] a\nxy\n\ncompleted");
}

#[test]
fn a_json_error_in_place_of_a_stream_is_that_error() {
    let (world, _peer) = with_peer(|call| {
        if call.is(STREAM) {
            call.error(-32004);
        }
    });
    world.errand("stream peer hi").fails(76, "scripted refusal (-32004 UNSUPPORTED_OPERATION)");
}

#[test]
fn a_stream_with_no_event_is_never_success() {
    let (world, peer) = streaming(Vec::new());
    assert_eq!(world.errand("stream peer hi --json").exits(69).error()["code"], "delivery_unknown");
    assert_eq!(peer.requests(STREAM).len(), 1);
}

#[test]
fn a_401_shows_its_status_and_body() {
    let (world, _peer) = with_peer(|call| {
        if call.is(STREAM) {
            call.respond(401, "", r#"{"detail":"expired"}"#);
        }
    });
    world.errand("stream peer hi").fails(77, r#"HTTP 401 Unauthorized: {"detail":"expired"}"#);
}

#[test]
fn ids_comments_split_lines_and_single_bytes_make_one_event() {
    let (world, _peer) = with_peer(|call| {
        if call.is(STREAM) {
            let frame =
                format!("{:#}", json!({"result": snapshot(task_with("COMPLETED", &["é"]))}));
            let data: String = frame.lines().map(|line| format!("data: {line}\r\n")).collect();
            call.events([]);
            for byte in format!("id: 1\n\n: alive\n\n{data}\r\n").bytes() {
                call.write([byte]);
            }
        }
    });
    let lines = world.errand("stream peer hi --ndjson").ok().lines();
    assert_eq!((lines.len(), world.artifact_a().as_str()), (2, "é"));
}

#[test]
fn a_stream_closed_early_resumes_with_each_chunk_once() {
    let (world, peer) = with_peer(|call| match call.turn() {
        (STREAM, _) => {
            call.events([snapshot(task("WORKING")), chunk("1", false), chunk("2", true)]);
        }
        ("GetTask", _) => call.result(task_with("WORKING", &["1", "2", "3"])),
        ("SubscribeToTask", 0) => {
            call.events([snapshot(task_with("WORKING", &["1", "2", "3"])), chunk("4", true)])
                .write("data: {\"res");
        }
        ("SubscribeToTask", _) => {
            call.events([
                snapshot(task_with("WORKING", &["1", "2", "3", "4", "5"])),
                chunk("6", true),
                status("COMPLETED"),
            ]);
        }
        _ => {}
    });
    world.errand("stream peer hi").ok().prints("123456");
    assert_eq!((world.artifact_a().as_str(), peer.requests(STREAM).len()), ("123456", 1));
}

#[test]
fn a_resumed_stream_without_a_snapshot_leaves_no_hole() {
    let finished = Latch::default();
    let (world, _peer) = with_peer(move |call| match call.turn() {
        (STREAM, _) => {
            call.events([snapshot(task("WORKING")), chunk("1", false)]);
        }
        ("GetTask", _) if finished.is_open() => {
            call.result(task_with("COMPLETED", &["1", "2", "3"]))
        }
        ("GetTask", _) => call.result(task_with("WORKING", &["1"])),
        ("SubscribeToTask", _) => {
            finished.open();
            call.events([chunk("3", true), status("COMPLETED")]);
        }
        _ => {}
    });
    world.errand("stream peer hi").ok();
    assert_eq!(world.artifact_a(), "123");
}

#[test]
fn a_subscription_that_repeats_its_snapshot_s_last_chunk_is_put_right() {
    let (world, _peer) = with_peer(|call| match call.turn() {
        ("SendMessage", _) => call.result(snapshot(task("WORKING"))),
        ("SubscribeToTask", _) => {
            call.events([
                snapshot(task_with("WORKING", &["1"])),
                chunk("1", true),
                chunk("2", true),
                status("COMPLETED"),
            ]);
        }
        ("GetTask", _) => call.result(task_with("COMPLETED", &["1", "2"])),
        _ => {}
    });
    world.errand("send peer hi").ok();
    assert_eq!(world.artifact_a(), "12");
}

#[test]
fn an_agent_that_goes_away_mid_stream_gives_69_and_the_task_is_kept() {
    let (world, _peer) = streaming(vec![snapshot(task("WORKING")), chunk("so far", false)]);
    world.config("[remote]\noutage_time = '50ms'");
    world.errand("stream peer hi").fails(69, "errand task watch t1");
    assert_eq!(
        (world.artifact_a(), text(&world.task("t1")["state"])),
        ("so far".into(), "working".into())
    );
}

#[test]
fn a_chunk_without_append_replaces() {
    let go_on = Latch::default();
    let latch = go_on.clone();
    let (world, _peer) = with_peer(move |call| {
        if call.is(STREAM) {
            call.events([
                snapshot(task("WORKING")),
                chunk("x", false),
                chunk("y", true),
                status("WORKING"),
            ]);
            latch.wait();
            call.events([chunk("z", false), status("COMPLETED")]);
        }
    });
    let mut client = world.spawn("stream peer hi --ndjson");
    client.until_event("a2a.stream.status");
    assert_eq!(world.artifact_a(), "xy");
    go_on.open();
    client.finish().ok();
    assert_eq!(world.artifact_a(), "z");
}

#[test]
fn pings_outlast_every_limit_and_silence_does_not() {
    let (world, peer) = with_peer(|call| match call.turn() {
        (STREAM, nth) => {
            call.events([snapshot(task("WORKING"))]);
            if nth > 0 {
                return call.hold();
            }
            // The passing of time is what this agent is here to show.
            for _ in 0..40 {
                std::thread::sleep(Duration::from_millis(50));
                call.write(": ping\n\n");
            }
            call.events([status("INPUT_REQUIRED")]).hold();
        }
        ("GetTask", _) => call.result(task("COMPLETED")),
        _ => {}
    });
    world.config("[remote]\nidle_time = '1s'\nrequest_time = '1s'\nconnect_time = '1s'");
    world.errand("stream peer hi").exits(83);
    assert_eq!(peer.requests("GetTask").len(), 0);
    world.errand("stream peer hi").ok();
}

#[test]
fn a_follow_up_may_open_with_the_old_question() {
    let asked = || {
        let mut task = task("INPUT_REQUIRED");
        task["status"]["message"] =
            json!({"messageId": "q", "role": "ROLE_AGENT", "parts": [{"text": "Which?"}]});
        snapshot(task)
    };
    let go_on = Latch::default();
    let latch = go_on.clone();
    let (world, peer) = with_peer(move |call| match call.turn() {
        (STREAM, 0) => {
            call.events([asked()]);
        }
        (STREAM, _) => {
            call.events([asked()]);
            latch.wait();
            call.events([chunk("the answer", false), status("COMPLETED")]);
        }
        _ => {}
    });
    world.errand("stream peer hi").fails(83, "Which?");
    let mut client = world.spawn("stream peer that --task t1 --ndjson");
    client.until_event("a2a.stream.task");
    assert_eq!(world.task("t1")["state"], "working");
    go_on.open();
    client.finish().ok();
    assert_eq!(world.artifact_a(), "the answer");
    let sent = &peer.requests(STREAM)[1].body["params"]["message"];
    assert_eq!([&sent["taskId"], &sent["contextId"]], ["t1", "c1"]);
    assert_eq!(column(&world.json("task get t1")["history"], "text"), ["hi", "Which?", "that"]);
}

#[test]
fn an_endless_event_is_refused() {
    let (world, _peer) = with_peer(|call| {
        if call.is(STREAM) {
            call.events([snapshot(task("WORKING")), status("WORKING")]).write("data: ");
            while call.write([b'x'; 65536]) {}
        }
    });
    world.config("[remote]\nresponse_mib = 1");
    world.errand("stream peer hi").fails(76, "larger than the limit of 1 MiB");
    assert_eq!(world.task("t1")["state"], "working");
}

#[test]
fn an_error_in_mid_stream_is_shown() {
    let (world, _peer) = with_peer(|call| match call.turn() {
        (STREAM, _) => {
            call.events([snapshot(task("WORKING"))]).write(
                "event: error\ndata: {\"error\":{\"code\":-32603,\"message\":\"boom\"}}\n\n",
            );
        }
        ("GetTask", _) => call.result(task("WORKING")),
        _ => {}
    });
    world.errand("stream peer hi").fails(76, "boom");
}

#[test]
fn streaming_must_be_advertised_unless_forced() {
    let (world, peer) = with_peer(|call| match call.turn() {
        (STREAM, _) => {
            call.events([snapshot(task("COMPLETED"))]);
        }
        _ => edit_card(call, |card| card["capabilities"] = json!({})),
    });
    world.errand("stream peer hi").fails(76, "--force");
    assert_eq!(peer.requests(STREAM).len(), 0);
    world.errand("stream peer hi --force").ok();
}

#[test]
fn many_chunks_and_a_huge_one_are_stored_whole() {
    let big = "é".repeat(1 << 20);
    let mut frames = vec![snapshot(task("WORKING"))];
    frames.extend((0..30_000).map(|n| chunk(&format!("line {n}\n"), n > 0)));
    frames.extend([chunk(&big, true), status("COMPLETED")]);
    let (world, _peer) = streaming(frames);
    let lines = world.errand("stream peer hi --ndjson").ok().lines();
    assert_eq!(lines.len(), 30_004);
    assert!(lines[30_001]["data"]["payload"] == chunk(&big, true));
    assert!(
        lines[..30_003].windows(2).all(|pair| pair[0]["data"]["sequence"].as_i64().map(|n| n + 1)
            == pair[1]["data"]["sequence"].as_i64())
    );
    assert!(
        world.artifact_a() == (0..30_000).map(|n| format!("line {n}\n")).collect::<String>() + &big
    );
}

#[test]
fn a_killed_client_loses_nothing_and_a_watch_takes_over() {
    let (world, peer) = with_peer(|call| match call.turn() {
        (STREAM, _) => call.events([snapshot(task("WORKING")), chunk("1", false)]).hold(),
        ("GetTask", _) => call.result(task_with("WORKING", &["1"])),
        ("SubscribeToTask", _) => {
            call.events([
                snapshot(task_with("WORKING", &["1"])),
                chunk("2", true),
                status("COMPLETED"),
            ]);
        }
        _ => {}
    });
    let mut client = world.spawn("stream peer hi --ndjson");
    client.until_event("a2a.stream.artifact");
    let mut watcher = world.spawn("task watch t1 --ndjson");
    watcher.until_event("a2a.stream.artifact");
    assert_eq!(peer.requests("SubscribeToTask").len(), 0);
    client.signal(Signal::KILL);
    watcher.finish().ok();
    assert_eq!(world.artifact_a(), "12");
}

#[test]
fn commands_side_by_side_store_each_chunk_once() {
    let go_on = Latch::default();
    let latch = go_on.clone();
    let (world, _peer) = with_peer(move |call| match call.turn() {
        (STREAM, _) => {
            call.events([snapshot(task("WORKING")), chunk("1", false)]);
            latch.wait();
            call.events([chunk("2", true), chunk("3", true), status("COMPLETED")]);
        }
        // Both are ahead of the stream.
        ("GetTask", _) => call.result(task_with("WORKING", &["1", "2"])),
        ("ListTasks", _) => call.result(json!({"tasks": [task("COMPLETED")]})),
        _ => {}
    });
    let mut client = world.spawn("stream peer hi --ndjson");
    client.until_event("a2a.stream.artifact");
    let mut others = ["gateway --once --ndjson", "task watch t1 --ndjson", "events tail --ndjson"]
        .map(|words| world.spawn(words));
    for other in &mut others {
        other.line();
    }
    world.errand("task get t1 --remote").ok();
    world.errand("task list --agent peer --remote").ok();
    go_on.open();
    let [gateway, watch, tail] = &mut others;
    for command in [&mut client, gateway, watch] {
        command.finish().ok();
    }
    tail.until_line_that(|line| line.contains("a2a.stream.status"));
    assert_eq!(world.artifact_a(), "123");
}

#[test]
fn ctrl_c_and_a_timeout_only_stop_following() {
    let (world, peer) = with_peer(|call| {
        if call.is(STREAM) {
            call.events([snapshot(task("WORKING"))]).hold();
        }
    });
    let mut client = world.spawn("stream peer hi --ndjson");
    client.until_event("a2a.stream.task");
    client.signal(Signal::INT);
    client.finish().fails(130, "errand task watch t1");
    world.errand("task watch t1 --timeout 100ms").exits(82);
    assert_eq!(peer.requests("CancelTask").len(), 0);
}
