//! `errand serve`, with errand and with bare HTTP as its clients.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::*;

pub const HEADERS: &str = "Authorization: Bearer the-token\r\nA2A-Version: 1.0\r\n";

pub struct Server {
    pub world: World,
    pub process: Running,
    pub address: String,
}

impl Server {
    pub fn start(mut world: World, flags: &str) -> Self {
        world.env.push(("TOKEN".into(), "the-token".into()));
        let listen = if flags.contains("--listen") { "" } else { "--listen 0" };
        let process = world.spawn(&format!("serve --token-env TOKEN {listen} {flags}"));
        Self::of(world, process)
    }

    pub fn of(world: World, mut process: Running) -> Self {
        Self { address: process.line().trim().trim_start_matches("http://").into(), world, process }
    }

    fn with_bot(script: &str, flags: &str) -> Self {
        let world = World::new();
        world.bot(script);
        Self::start(world, &format!("--agent bot {flags}"))
    }

    /// Another user's errand, which knows this server as `box`.
    fn client(&self, flags: &str) -> World {
        let mut client = World::new();
        client.env.push(("T".into(), "the-token".into()));
        client
            .errand(&format!("agent add box http://{} --bearer-token-env T {flags}", self.address))
            .ok();
        client
    }

    pub fn open(&self, request_line: &str, headers: &str, body: &str) -> TcpStream {
        let mut socket = TcpStream::connect(&self.address).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        let host = if headers.contains("Host:") {
            String::new()
        } else {
            format!("Host: {}\r\n", self.address)
        };
        let length = if headers.contains("Length") {
            String::new()
        } else {
            format!("Content-Length: {}\r\n", body.len())
        };
        write!(
            socket,
            "{request_line} HTTP/1.1\r\n{host}{headers}{length}Connection: close\r\n\r\n{body}"
        )
        .unwrap();
        socket
    }

    pub fn http(&self, request_line: &str, headers: &str, body: &str) -> (u16, Value) {
        let mut response = String::new();
        self.open(request_line, headers, body).read_to_string(&mut response).unwrap();
        (
            response[9..12].parse().unwrap(),
            serde_json::from_str(response.split_once("\r\n\r\n").unwrap().1).unwrap(),
        )
    }

    pub fn rpc(&self, method: &str, params: Value) -> Value {
        self.http(
            "POST /",
            HEADERS,
            &json!({"jsonrpc": "2.0", "id": "r", "method": method, "params": params}).to_string(),
        )
        .1
    }

    pub fn send(&self, id: &str, parts: Value, wait: bool) -> Value {
        let message = json!({"messageId": id, "role": "ROLE_USER", "parts": parts});
        self.rpc(
            "SendMessage",
            json!({"message": message, "configuration": {"returnImmediately": !wait}}),
        )
    }
}

#[test]
fn one_errand_reviews_on_another_and_exports_the_result() {
    let findings =
        json!({"findings": [{"path": "README.md", "line": 1, "severity": "low", "body": "b"}]});
    let server = Server::with_bot(
        &format!(
            "grep -q +changed $ERRAND_BRIEF && errand report progress inspect && errand report done ok --result '{findings}'"
        ),
        "",
    );
    for binding in ["jsonrpc", "http+json"] {
        let client = server.client(&format!("--binding {binding}"));
        client.write("README.md", "changed\n");
        assert_eq!(client.json("run review --agent box")["result"], findings);
        client.errand("task artifact export last --format sarif --output-dir out").ok();
        let said = column(&client.json("task get last --remote")["history"], "text");
        assert_eq!(said.iter().filter(|text| *text == "ok").count(), 1, "{said:?}");
    }
    assert_eq!(
        server.world.json("task get last")["launch"]["brief"]
            .to_string()
            .matches("## Authority")
            .count(),
        1
    );
}

#[test]
fn progress_a_question_and_its_answer_travel_both_ways() {
    let script = "errand report note thinking; if grep -q blue $ERRAND_BRIEF; then echo made > $ERRAND_OUTPUT/a; errand report done ok; else errand report blocked 'Which?'; fi";
    let server = Server::with_bot(script, "");
    let client = server.client("");
    client.errand("stream box hello").fails(83, "Which?").prints("[working] thinking");
    client.errand("stream box blue --task last").ok().prints("[artifact] a\nmade");
    assert_eq!(
        column(&server.world.json("task get last")["history"], "text"),
        ["hello", "Which?", "blue", "ok"]
    );
    let (id, late) = (text(&client.task("last")["id"]), json!([{"text": "x"}]));
    let refused = server.rpc(
        "SendMessage",
        json!({"message": {"messageId": "m", "role": "ROLE_USER", "taskId": id, "parts": late}}),
    );
    assert_eq!(refused["error"]["code"], -32004);
    assert_eq!(server.rpc("SubscribeToTask", json!({"id": id}))["error"]["code"], -32004);
    assert_eq!(server.rpc("CancelTask", json!({"id": id}))["error"]["code"], -32002);
}

#[test]
fn a_run_survives_a_restart_and_its_client_resubscribes() {
    let mut server = Server::with_bot(
        &format!("errand report note begun; {GATE}; errand report done survived"),
        "",
    );
    let client = server.client("");
    let mut stream = client.spawn("stream box hello --ndjson");
    stream.until_line_that(|line| line.contains("begun"));
    server.process.signal(Signal::KILL);
    server.process.finish();
    let server = Server::start(server.world, &format!("--agent bot --listen {}", server.address));
    server.world.open_gate();
    stream.finish().ok().prints("survived");
}

#[test]
fn a_repeated_message_gives_the_same_task_and_lists_come_in_pages() {
    let server = Server::start(World::new(), "--agent echo");
    let ids = ["a", "b", "a", "c"]
        .map(|id| text(&server.send(id, json!([{"text": "x"}]), true)["result"]["task"]["id"]));
    assert_eq!(ids[0], ids[2]);
    let first = server.http("GET /tasks?pageSize=2&status=TASK_STATE_COMPLETED", HEADERS, "").1;
    assert_eq!(
        (column(&first["tasks"], "id"), &first["totalSize"]),
        (vec![ids[3].clone(), ids[1].clone()], &json!(3))
    );
    assert!(first["tasks"][0].get("artifacts").is_none());
    let second = &server
        .rpc("ListTasks", json!({"pageToken": first["nextPageToken"], "includeArtifacts": true}))["result"];
    assert_eq!(
        [
            &second["tasks"][0]["id"],
            &second["tasks"][0]["artifacts"][0]["artifactId"],
            &second["nextPageToken"]
        ],
        [&ids[0], "brief", ""]
    );
}

#[test]
fn only_the_right_token_host_and_origin_get_in() {
    let server = Server::start(World::new(), "--agent echo --public-url https://box.example/a2a");
    for (headers, status) in [
        (HEADERS.to_owned(), 200),
        (format!("{HEADERS}Host: box.example\r\nOrigin: https://box.example\r\n"), 200),
        (String::new(), 401),
        (HEADERS.replace("the-token", "the-toke"), 401),
        (format!("{HEADERS}Host: rebound.example\r\n"), 403),
        (format!("{HEADERS}Origin: https://page.example\r\n"), 403),
        (format!("{HEADERS}Content-Length: 20000000\r\n"), 413),
        (HEADERS.replace("1.0", "0.3"), 400),
    ] {
        assert_eq!(server.http("GET /tasks", &headers, "").0, status, "{headers}");
    }
    let card = server.http("GET /.well-known/agent-card.json", "", "").1;
    assert_eq!(card["supportedInterfaces"][0]["url"], "https://box.example/a2a/");
    assert_eq!(column(&card["skills"], "id"), ["ask", "review", "research"]);
    assert_eq!(
        card["capabilities"]["extensions"][0]["params"]["review"]["payloadSchema"]["properties"]["base"]
            ["type"],
        "string"
    );
    server.world.errand("serve --agent echo --listen 0.0.0.0:0").fails(77, "--allow-plain-http");
    server.world.errand("serve --agent echo --listen 0 --token-env UNSET").fails(77, "not set");
}

#[test]
fn a_made_token_is_private_and_lasts() {
    let world = World::new();
    let tokens = [(); 2].map(|()| {
        let started: Value =
            serde_json::from_str(&world.spawn("serve --agent echo --listen 0 --json").line())
                .unwrap();
        let path = text(&started["data"]["token_file"]);
        assert_eq!(
            std::os::unix::fs::PermissionsExt::mode(
                &std::fs::metadata(&path).unwrap().permissions()
            ) & 0o077,
            0
        );
        std::fs::read_to_string(path).unwrap()
    });
    assert!(tokens[0] == tokens[1] && tokens[0].len() > 32);
}

#[test]
fn a_caller_chooses_nothing_of_the_server_s_and_sees_only_served_tasks() {
    let world = World::new();
    let private = text(&world.json("run ask private --agent echo")["task"]["id"]);
    let server = Server::start(world, "--agent echo --max-authority commit");
    for (data, cause) in [
        (json!({"definition": "ask", "dir": "/"}), "unknown field `dir`"),
        (json!({"definition": "ask", "agent": "claude"}), "unknown field `agent`"),
        (json!({"definition": "fix-ci", "payload": {"command": "id"}}), "cannot set command"),
        (json!({"definition": "fix-ci", "payload": {"log": "/etc/passwd"}}), "cannot set log"),
        (json!({"definition": "implement", "payload": {"from": "last"}}), "no such task"),
        (json!({"definition": "implement", "payload": {"from": private}}), "no such task"),
        (json!({"definition": "review", "payload": {"head": "stash"}}), "cannot set head"),
        (json!({"definition": "review", "payload": {"base": 5}}), "not of type"),
    ] {
        assert_has(
            &text(
                &server.send("m", json!([{"text": "x"}, {"data": data}]), true)["error"]["message"],
            ),
            cause,
        );
    }
    for part in [json!({"url": "file:///etc/passwd"}), json!({"raw": "AA=="})] {
        assert_eq!(server.send("m", json!([part]), true)["error"]["code"], -32005);
    }
    for (method, params, code) in [
        ("GetTask", json!({"id": private}), -32001),
        ("GetTask", json!({"id": "last"}), -32001),
        ("CancelTask", json!({"id": private}), -32001),
        ("ListTasks", json!({"pageSize": 101}), -32602),
        ("ListTasks", json!({"status": "done"}), -32602),
        ("SendMessage", json!(7), -32602),
        ("GetTaskPushNotificationConfig", json!({}), -32003),
        ("GetExtendedAgentCard", json!({}), -32004),
        ("message/send", json!({}), -32601),
    ] {
        assert_eq!(server.rpc(method, params)["error"]["code"], code, "{method}");
    }
    assert_eq!(
        [
            server.http("POST /", HEADERS, "{").1["error"]["code"].take(),
            server.http("POST /", HEADERS, "[]").1["error"]["code"].take()
        ],
        [-32700, -32600]
    );
    assert_eq!(server.rpc("ListTasks", json!({}))["result"]["tasks"], json!([]));

    let cautious = Server::start(World::new(), "--agent echo");
    assert_has(
        &cautious
            .send("m", json!([{"text": "x"}, {"data": {"definition": "implement"}}]), true)
            .to_string(),
        "gives only research",
    );
}

#[test]
fn the_queue_has_a_limit_and_one_waiter() {
    let server = Server::with_bot(HANG, "--max-open-tasks 7");
    let ids: Vec<_> = (0..7)
        .map(|n| {
            server.send(&n.to_string(), json!([{"text": "x"}]), false)["result"]["task"]["id"]
                .take()
        })
        .collect();
    assert_eq!(server.send("more", json!([{"text": "x"}]), false)["error"]["code"], 429);
    assert_eq!(server.world.waiters().len(), 1);
    assert_eq!(
        server.rpc("CancelTask", json!({"id": ids[0]}))["result"]["status"]["state"],
        "TASK_STATE_CANCELED"
    );
    assert!(server.send("more", json!([{"text": "x"}]), false)["result"].is_object());
    server.world.errand("project close").ok();
}

#[test]
fn five_hundred_streams_stay_open_and_a_stalled_reader_delays_no_one() {
    let script = format!(
        "{GATE}; head -c 20000000 /dev/zero > $ERRAND_OUTPUT/$(head -1 $ERRAND_BRIEF)/big; errand report done finished"
    );
    let server = Server::with_bot(&script, "");
    let [large, small] = [".", "none"].map(|word| {
        text(&server.send(word, json!([{"text": word}]), false)["result"]["task"]["id"])
    });
    let subscribe = |id: &str| {
        let mut lines =
            BufReader::new(server.open(&format!("GET /tasks/{id}:subscribe"), HEADERS, ""))
                .lines()
                .map(Result::unwrap);
        assert!(lines.any(|line| line.starts_with("data: {\"task\"")));
        lines
    };
    let _stalled = subscribe(&large);
    let before = server.process.resident_mib();
    let streams: Vec<_> = (0..500).map(|_| subscribe(&small)).collect();
    assert!(server.process.resident_mib() < before + 48);
    server.world.open_gate();
    server.world.errand(&format!("task wait {large}")).ok();
    for mut stream in streams {
        assert!(stream.any(|line| line.contains("TASK_STATE_COMPLETED")));
    }
}
