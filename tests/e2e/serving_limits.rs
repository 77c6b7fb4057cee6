//! What `errand serve` refuses, and that no caller can keep it from serving the others.

use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::serving::{HEADERS, Server};
use crate::support::*;

const MIB: usize = 1 << 20;
const CARD: &str = "GET /.well-known/agent-card.json HTTP/1.1\r\nHost: localhost\r\n\r\n";
const NO_TOKEN: &str = "GET /tasks HTTP/1.1\r\nHost: localhost\r\n\r\n";
const HALF_THE_HEADERS: &str = "GET /tasks HTTP/1.1\r\nHost: local";
const HALF_A_BODY: &str = "POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9999\r\n\r\n{";
const WITHOUT_THE_TOKEN: [&str; 5] = ["", HALF_THE_HEADERS, HALF_A_BODY, CARD, NO_TOKEN];
/// Longer than a test waits, so that no timeout can stand in for the guard that it tests.
const NO_TIMEOUTS: &str = "[remote]\nconnect_time = '1h'\nrequest_time = '1h'";
const BINDINGS: [&str; 2] = ["POST /", "POST /message:send"];

fn server(config: &str, script: &str) -> Server {
    let world = World::new();
    world.config(config);
    world.bot(script);
    Server::start(world, "--agent bot")
}

/// It has room for 64 connections with the token, and 32 without.
fn server_with_few_files(script: &str) -> Server {
    let world = World::new();
    world.config(NO_TIMEOUTS);
    world.bot(script);
    let serve =
        "ulimit -n 128; TOKEN=the-token exec $0 serve --token-env TOKEN --listen 0 --agent bot";
    let process = Running::spawn(world.program("sh").args(["-c", serve, ERRAND]));
    Server::of(world, process)
}

fn connect(server: &Server, bytes: &str) -> TcpStream {
    let mut socket = TcpStream::connect(&server.address).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    socket.write_all(bytes.as_bytes()).unwrap();
    socket
}

fn with_token(request: &str) -> String {
    request.replacen("\r\n", &format!("\r\n{HEADERS}"), 1)
}

/// All that the server sends before it closes the connection.
#[track_caller]
fn until_closed(mut socket: TcpStream) -> String {
    let mut bytes = Vec::new();
    if let Err(error) = socket.read_to_end(&mut bytes) {
        assert_eq!(error.kind(), ErrorKind::ConnectionReset);
    }
    String::from_utf8_lossy(&bytes).into()
}

fn status(mut socket: &TcpStream) -> u16 {
    let mut start = [0; 12];
    socket.read_exact(&mut start).unwrap();
    str::from_utf8(&start[9..]).unwrap().parse().unwrap()
}

fn message(parts: Value) -> Value {
    json!({"messageId": "m", "role": "ROLE_USER", "parts": parts})
}

/// Checks that both bindings refuse a message as invalid, in few words.
#[track_caller]
fn assert_invalid(server: &Server, message: Value, why: &str) {
    let params = json!({"message": message});
    let (status, rest) = server.http("POST /message:stream", HEADERS, &params.to_string());
    let rpc = server.rpc("SendMessage", params);
    assert_eq!((status, &rpc["error"]["code"]), (400, &json!(-32602)), "{why}");
    for answer in [rest, rpc] {
        assert_has(&text(&answer["error"]["message"]), why);
        assert!(answer.to_string().len() < 3000);
    }
}

#[test]
fn a_flood_without_the_token_keeps_out_no_caller_and_ends_no_stream() {
    let server = server_with_few_files(&format!("{GATE}; errand report done finished"));
    let start = |id| text(&server.send(id, json!([{"text": "x"}]), false)["result"]["task"]["id"]);
    let stream = server.open(&format!("GET /tasks/{}:subscribe", start("a")), HEADERS, "");
    assert_eq!(status(&stream), 200);
    for bytes in WITHOUT_THE_TOKEN {
        let mut flood: Vec<_> = (0..200).map(|_| connect(&server, bytes)).collect();
        assert_eq!(server.http("GET /tasks", HEADERS, "").0, 200);
        until_closed(flood.remove(0));
    }
    let _flood: Vec<_> = (0..200).map(|_| connect(&server, "")).collect();
    start("files are left for new work");
    server.world.open_gate();
    assert_has(&until_closed(stream), "TASK_STATE_COMPLETED");
}

#[test]
fn a_connection_without_the_token_gets_one_answer_before_any_body() {
    let server = server(NO_TIMEOUTS, "");
    for (request, status) in [(CARD, "200"), (NO_TOKEN, "401"), (HALF_A_BODY, "401")] {
        let answers = until_closed(connect(&server, &request.repeat(3)));
        assert_eq!((&answers[9..12], answers.matches("HTTP/1.1 ").count()), (status, 1));
    }
    let long = format!("Padding: {}\r\n", "x".repeat(100_000));
    assert_eq!(status(&server.open("GET /tasks", &long, "")), 431);
}

#[test]
fn only_a_connection_without_the_token_is_closed_early() {
    let server = server("[remote]\nconnect_time = '1s'\nrequest_time = '1h'", "");
    let mut known = connect(&server, &with_token(NO_TOKEN));
    assert_eq!(status(&known), 200);
    for socket in ["", HALF_THE_HEADERS].map(|bytes| connect(&server, bytes)) {
        assert_eq!(until_closed(socket), "");
    }
    known
        .write_all(b"GET /tasks HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n")
        .unwrap();
    assert_has(&until_closed(known), "HTTP/1.1 401");
}

#[test]
fn a_caller_that_stalls_is_dropped() {
    let script = "head -c 12000000 /dev/zero > $ERRAND_OUTPUT/big; errand report done finished";
    let server = server("[remote]\nconnect_time = '1h'\nrequest_time = '1s'", script);
    let id = text(&server.send("m", json!([{"text": "x"}]), true)["result"]["task"]["id"]);
    let mut never_reads = server.open(&format!("GET /tasks/{id}"), HEADERS, "");
    assert_eq!(status(&never_reads), 200);
    let [idle, slow] = [NO_TOKEN, HALF_A_BODY].map(|bytes| connect(&server, &with_token(bytes)));
    assert_has(&until_closed(idle), "HTTP/1.1 200");
    assert_has(&until_closed(slow), "HTTP/1.1 408");
    until("the server has let go", || never_reads.write_all(b" ").is_err());
}

#[test]
fn one_connection_too_many_is_told_to_come_back() {
    let server = server_with_few_files("");
    let open = || connect(&server, &with_token(NO_TOKEN));
    let held: Vec<_> =
        (0..64).map(|_| open()).inspect(|one| assert_eq!(status(one), 200)).collect();
    let refused = until_closed(open());
    assert_has(&refused, "HTTP/1.1 429");
    assert_has(&refused, "retry-after");
    drop(held);
    until("there is room again", || status(&open()) == 200);
}

#[test]
fn a_caller_that_sends_everything_first_still_sees_its_refusal() {
    let server = server("[remote]\nrequest_mib = 1", "");
    let body = " ".repeat(12 * MIB);
    for binding in BINDINGS {
        assert_eq!(server.http(binding, HEADERS, &body).0, 413);
        assert_eq!(server.http(binding, "", &body).0, 401);
        let head = format!(
            "{binding} HTTP/1.1\r\nHost: localhost\r\n{HEADERS}Transfer-Encoding: chunked\r\n\r\n"
        );
        assert_eq!(status(&connect(&server, &format!("{head}{:x}\r\n{body}", body.len()))), 413);
        assert_eq!(status(&connect(&server, &format!("{head}not a chunk\r\n"))), 400);
    }
}

#[test]
fn json_that_would_grow_when_parsed_is_refused_unparsed() {
    let server = server("", "");
    let values = format!("[{}0]", "0,".repeat(MIB));
    let keys: String = (0..30_000).map(|key| format!(r#""{key}":0,"#)).collect();
    let before = server.process.peak_mib();
    for (part, status, why) in [
        (format!(r#"{{"data":{values}}}"#), 413, "20000 JSON values"),
        (format!(r#"{{"data":{{{keys}"last":0}}}}"#), 413, "20000 JSON values"),
        (vec![r#"{"text":""}"#; 200_000].join(","), 413, "20000 JSON values"),
        (format!(r#"{{"data":{}{}}}"#, "[".repeat(70), "]".repeat(70)), 400, "64 deep"),
        ("[".repeat(MIB), 400, "64 deep"),
        (
            format!(r#"{{"data":{{"\u0024serde_json::private::RawValue":"{values}"}}}}"#),
            400,
            "reserved",
        ),
    ] {
        let params =
            format!(r#"{{"message":{{"messageId":"m","role":"ROLE_USER","parts":[{part}]}}}}"#);
        let rpc = format!(r#"{{"jsonrpc":"2.0","id":1,"method":"SendMessage","params":{params}}}"#);
        for (binding, body) in BINDINGS.into_iter().zip([rpc, params]) {
            let answer = server.http(binding, HEADERS, &body);
            assert_eq!(answer.0, status, "{why}");
            assert_has(&answer.1.to_string(), why);
        }
    }
    assert!(server.process.peak_mib() < before + 32);
    server.world.assert_nothing_launched();
}

#[test]
fn large_requests_share_a_limit_that_small_ones_are_outside_of() {
    let server = server(NO_TIMEOUTS, "");
    let headers = format!("{HEADERS}Content-Length: {}\r\n", 16 * MIB);
    let almost_all = " ".repeat(16 * MIB - 1);
    let held = BINDINGS.map(|binding| server.open(binding, &headers, &almost_all));
    // It is small as text, and 4 MiB once parsed.
    let many_values = json!({"padding": vec![0; 16_000]}).to_string();
    let list = |body: &str| server.http("GET /tasks", HEADERS, body).0;
    // A probe that came while they were still arriving could get one of them refused instead.
    until("both have arrived", || held.iter().all(has_been_read));
    assert_eq!([list(&many_values), list(&almost_all), list("{}")], [429, 429, 200]);
    for socket in held {
        socket.shutdown(Shutdown::Write).unwrap();
        until_closed(socket);
    }
    assert_eq!(list(&many_values), 200);
}

/// Whether the kernel holds no bytes for either end of a connection.
fn has_been_read(socket: &TcpStream) -> bool {
    let port = format!(":{:04X} ", socket.local_addr().unwrap().port());
    let table = BufReader::new(std::fs::File::open("/proc/net/tcp").unwrap());
    let mut ends = table.lines().map(Result::unwrap).filter(|line| line.contains(&port));
    ends.all(|line| line.contains(" 00000000:00000000 "))
}

#[test]
fn a_message_past_a_limit_is_invalid_and_stores_nothing() {
    let server = server("", "");
    let large = "x".repeat(MIB + 1);
    let long = "x".repeat(200_000);
    let review = |payload| json!([{"data": {"definition": "review", "payload": payload}}]);
    for (parts, why) in [
        (json!([{"text": large}]), "the text is"),
        (json!([{"text": large[..MIB / 2]}, {"data": large[..MIB / 2]}]), "the text is"),
        (
            json!([{"text": large[..MIB]}, {"data": {"definition": "research"}}]),
            "its brief is too large",
        ),
        (json!([{"text": large, "metadata": {"errand/brief": true}}]), "the brief is"),
        (json!([{"text": "x", "metadata": {"padding": large.repeat(4)}}]), "the message is"),
        (json!([{"data": {"definition": long}}]), "name may be at most 256"),
        (review(json!({"base": large})), "the payload is"),
        (review(json!({"base": long})), "base may be at most 256"),
        (review(json!({"base": "a\0b"})), "no NUL"),
        (review(json!({&long: 1})), "the payload of review"),
    ] {
        assert_invalid(&server, message(parts), why);
    }
    for name in ["messageId", "contextId", "taskId"] {
        let mut message = message(json!([{"text": "x"}]));
        message[name] = long[..257].into();
        assert_invalid(&server, message, "at most 256 bytes");
    }
    server.world.assert_nothing_launched();
}

#[test]
fn a_reply_past_the_limit_leaves_its_task_waiting() {
    let server = server("", "errand report blocked 'Which?'");
    let task = server.send("first", json!([{"text": "x"}]), true)["result"]["task"].take();
    let mut reply = message(json!([{"text": "x".repeat(MIB + 1)}]));
    reply["taskId"] = task["id"].clone();
    assert_invalid(&server, reply, "the text is");
    assert_eq!(server.rpc("GetTask", json!({"id": task["id"]}))["result"], task);
}

#[test]
fn ids_and_page_sizes_have_limits() {
    let server = server("", "");
    let long = "1".repeat(257);
    for (method, name, value, path) in [
        ("GetTask", "id", &*long, "GET /tasks/"),
        ("SubscribeToTask", "id", &long, "GET /tasks/"),
        ("ListTasks", "contextId", &long, "GET /tasks?contextId="),
        ("ListTasks", "pageToken", &long, "GET /tasks?pageToken="),
        ("ListTasks", "pageSize", "101", "GET /tasks?pageSize="),
        ("ListTasks", "historyLength", &long[..30], "GET /tasks?historyLength="),
    ] {
        assert_eq!(server.rpc(method, json!({name: value}))["error"]["code"], -32602, "{name}");
        assert_eq!(server.http(&format!("{path}{value}"), HEADERS, "").0, 400, "{name}");
    }
    for id in [json!(long), json!([long])] {
        let request = json!({"jsonrpc": "2.0", "id": id, "method": "ListTasks"});
        let answer = server.http("POST /", HEADERS, &request.to_string()).1;
        assert_eq!((&answer["id"], &answer["error"]["code"]), (&Value::Null, &json!(-32600)));
    }
}

#[test]
fn a_page_leaves_out_history_that_it_has_no_room_for() {
    let server = server("", "errand report done finished");
    server.send("m", json!([{"text": "x".repeat(200_000)}]), true);
    let roles = |size: u32| {
        let page = server.rpc("ListTasks", json!({"pageSize": size}));
        column(&page["result"]["tasks"][0]["history"], "role")
    };
    assert_eq!(roles(1), ["ROLE_USER", "ROLE_AGENT"]);
    assert_eq!(roles(100), ["ROLE_AGENT"]);
}

#[test]
fn messages_take_turns_and_one_whose_caller_has_left_is_dropped() {
    let mut world = World::new();
    let (git, gates) = (world.outside("gates/git"), world.outside("gates"));
    let (gates, real_git) = (gates.display(), which::which("git").unwrap());
    let script = format!("#!/bin/sh\nGATES={gates}; {GATE}; exec {} \"$@\"", real_git.display());
    std::fs::write(&git, script).unwrap();
    std::fs::set_permissions(&git, PermissionsExt::from_mode(0o755)).unwrap();
    world.env.push(("PATH".into(), format!("{gates}:{}", std::env::var("PATH").unwrap())));
    let server = Server::start(world, "--agent echo");
    let total = || server.rpc("ListTasks", json!({}))["result"]["totalSize"].take();
    let send = |id: u32| {
        let mut message = message(json!([{"text": "x"}]));
        message["messageId"] = id.to_string().into();
        let body = json!({"message": message}).to_string();
        let socket = server.open("POST /message:send", HEADERS, &body);
        until("it has arrived", || has_been_read(&socket));
        socket
    };
    let mut senders: Vec<_> = (0..10).map(send).collect();
    let leaver = senders.remove(8);
    leaver.shutdown(Shutdown::Write).unwrap();
    until_closed(leaver);
    assert_eq!(total(), 0);
    server.world.open_gate();
    for socket in senders {
        assert_has(&until_closed(socket), "TASK_STATE_COMPLETED");
    }
    assert_eq!(total(), 9);
}
