//! A scripted A2A agent on loopback, with control over every byte that it sends.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex};

use serde_json::{Value, json};

use super::World;
use super::process::PATIENCE;

#[derive(Clone, Debug)]
pub struct Request {
    /// The JSON-RPC method, `card`, or else `METHOD PATH`.
    pub name: String,
    pub target: String,
    pub headers: HashMap<String, String>,
    pub body: Value,
    /// How many requests with this name came before.
    pub nth: usize,
}

pub struct Call {
    pub request: Request,
    pub origin: String,
    socket: TcpStream,
    answered: bool,
}

impl Call {
    pub fn is(&self, name: &str) -> bool {
        self.request.name == name
    }

    pub fn turn(&self) -> (&str, usize) {
        (&self.request.name, self.request.nth)
    }

    pub fn params(&self) -> &Value {
        &self.request.body["params"]
    }

    /// Returns false once the client has gone.
    pub fn write(&mut self, bytes: impl AsRef<[u8]>) -> bool {
        self.answered = true;
        let written = self.socket.write_all(bytes.as_ref());
        self.require_in_time(&written, "read its answer");
        written.is_ok()
    }

    /// Each of `headers` ends in CRLF.
    pub fn respond(&mut self, status: u16, headers: &str, body: &str) {
        let length = body.len();
        self.write(format!("HTTP/1.1 {status} X\r\n{headers}Content-Length: {length}\r\nConnection: close\r\n\r\n{body}"));
    }

    pub fn result(&mut self, result: Value) {
        self.respond(200, "", &json!({"jsonrpc": "2.0", "id": 1, "result": result}).to_string());
    }

    pub fn error(&mut self, code: i32) {
        let error = json!({"jsonrpc": "2.0", "id": null, "error": {"code": code, "message": "scripted refusal"}});
        self.respond(200, "Content-Type: application/json\r\n", &error.to_string());
    }

    /// Starts a stream if need be. It ends when the handler returns.
    pub fn events(&mut self, frames: impl IntoIterator<Item = Value>) -> &mut Self {
        if !self.answered {
            self.write(
                "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nConnection: close\r\n\r\n",
            );
        }
        self.write(frames.into_iter().map(|frame| event(&frame)).collect::<String>());
        self
    }

    /// Keeps the connection open until the client closes it.
    pub fn hold(&mut self) {
        self.answered = true;
        let read = self.socket.read(&mut [0]);
        self.require_in_time(&read, "close its connection");
    }

    fn require_in_time<T>(&self, result: &io::Result<T>, awaited: &str) {
        let is_late = result.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock);
        assert!(!is_late, "waited {PATIENCE:?} for the client to {awaited}: {:?}", self.request);
    }
}

pub struct Peer {
    pub url: String,
    log: Arc<Log>,
}

#[derive(Default)]
struct Log {
    requests: Mutex<Vec<Request>>,
    has_grown: Condvar,
}

impl Log {
    /// Gives the request its number.
    fn add(&self, request: &mut Request) {
        let mut requests = self.requests.lock().unwrap();
        request.nth = count_named(&requests, &request.name);
        requests.push(request.clone());
        self.has_grown.notify_all();
    }
}

fn count_named(requests: &[Request], name: &str) -> usize {
    requests.iter().filter(|request| request.name == name).count()
}

impl Peer {
    /// A request for the card that `handle` leaves unanswered gets [`card`].
    pub fn start(handle: impl Fn(&mut Call) + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let peer =
            Self { url: format!("http://{}", listener.local_addr().unwrap()), log: Arc::default() };
        let origin = peer.url.clone();
        let log = peer.log.clone();
        let answer = Arc::new(move |socket| answer(socket, &origin, &log, &handle));
        std::thread::spawn(move || {
            for socket in listener.incoming().map(Result::unwrap) {
                let answer = answer.clone();
                std::thread::spawn(move || answer(socket));
            }
        });
        peer
    }

    pub fn requests(&self, name: &str) -> Vec<Request> {
        let requests = self.log.requests.lock().unwrap();
        requests.iter().filter(|request| request.name == name).cloned().collect()
    }

    pub fn request_count(&self) -> usize {
        self.log.requests.lock().unwrap().len()
    }

    /// Blocks until `count` requests with this name have come.
    #[track_caller]
    pub fn await_requests(&self, name: &str, count: usize) {
        let too_few = |requests: &mut Vec<Request>| count_named(requests, name) < count;
        let requests = self.log.requests.lock().unwrap();
        let (requests, wait) =
            self.log.has_grown.wait_timeout_while(requests, PATIENCE, too_few).unwrap();
        let names: Vec<_> = requests.iter().map(|request| request.name.clone()).collect();
        drop(requests);
        assert!(!wait.timed_out(), "waited {PATIENCE:?} for {count} of {name}, and got {names:?}");
    }
}

fn answer(socket: TcpStream, origin: &str, log: &Log, handle: &impl Fn(&mut Call)) {
    socket.set_nodelay(true).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    socket.set_write_timeout(Some(PATIENCE)).unwrap();
    let Some(mut request) = read_request(&socket) else { return };
    log.add(&mut request);
    let mut call = Call { request, origin: origin.into(), socket, answered: false };
    handle(&mut call);
    if call.is("card") && !call.answered {
        call.respond(200, "", &card(&call.origin).to_string());
    }
}

fn read_request(socket: &TcpStream) -> Option<Request> {
    let mut reader = BufReader::new(socket);
    let mut lines =
        reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let first = lines.next()?;
    let headers: HashMap<_, _> = lines
        .filter_map(|line| {
            line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.to_owned()))
        })
        .collect();
    let mut body =
        vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
    reader.read_exact(&mut body).ok()?;
    let body: Value = serde_json::from_slice(&body).unwrap_or_default();
    let (method, target) = first.trim_end_matches(" HTTP/1.1").split_once(' ')?;
    let name = match body["method"].as_str() {
        Some(name) => name.into(),
        None if target.contains("/.well-known/") => "card".into(),
        None => format!("{method} {}", target.split('?').next()?),
    };
    Some(Request { name, target: target.into(), headers, body, nth: 0 })
}

/// Lets a test tell a handler when to go on.
#[derive(Clone, Default)]
pub struct Latch {
    is_open: Arc<Mutex<bool>>,
    has_opened: Arc<Condvar>,
}

impl Latch {
    pub fn open(&self) {
        *self.is_open.lock().unwrap() = true;
        self.has_opened.notify_all();
    }

    #[track_caller]
    pub fn wait(&self) {
        let is_open = self.is_open.lock().unwrap();
        let (is_open, wait) =
            self.has_opened.wait_timeout_while(is_open, PATIENCE, |is_open| !*is_open).unwrap();
        drop(is_open);
        assert!(!wait.timed_out(), "waited {PATIENCE:?} for the test to open a latch");
    }

    pub fn is_open(&self) -> bool {
        *self.is_open.lock().unwrap()
    }
}

/// A world in which `handle` is the agent `peer`.
pub fn with_peer(handle: impl Fn(&mut Call) + Send + Sync + 'static) -> (World, Peer) {
    let world = World::new();
    let peer = Peer::start(handle);
    world.errand(&format!("agent add peer {}", peer.url)).ok();
    (world, peer)
}

pub fn card(origin: &str) -> Value {
    let interface = json!({"url": format!("{origin}/rpc"), "protocolBinding": "JSONRPC", "protocolVersion": "1.0"});
    json!({"name": "Peer", "supportedInterfaces": [interface], "capabilities": {"streaming": true}})
}

/// Answers a request for the card with the usual one, changed by `edit`.
pub fn edit_card(call: &mut Call, edit: impl FnOnce(&mut Value)) {
    if call.is("card") {
        let mut card = card(&call.origin);
        edit(&mut card);
        call.respond(200, "", &card.to_string());
    }
}

pub fn event(frame: &Value) -> String {
    format!("data: {}\n\n", json!({"jsonrpc": "2.0", "id": 1, "result": frame}))
}

/// The task `t1`. `state` is the part after `TASK_STATE_`.
pub fn task(state: &str) -> Value {
    json!({"id": "t1", "contextId": "c1", "status": {"state": format!("TASK_STATE_{state}")}})
}

/// The same, with the artifact `a` holding these text parts.
pub fn task_with(state: &str, texts: &[&str]) -> Value {
    let mut task = task(state);
    let parts: Vec<_> = texts.iter().map(|text| json!({"text": text})).collect();
    task["artifacts"] = json!([{"artifactId": "a", "parts": parts}]);
    task
}

pub fn snapshot(task: Value) -> Value {
    json!({"task": task})
}

pub fn status(state: &str) -> Value {
    json!({"statusUpdate": {"taskId": "t1", "contextId": "c1", "status": task(state)["status"]}})
}

pub fn chunk(text: &str, append: bool) -> Value {
    json!({"artifactUpdate": {"taskId": "t1", "artifact": {"artifactId": "a", "parts": [{"text": text}]}, "append": append}})
}

impl World {
    /// The artifact `a` of the task `t1`, as `save` writes it.
    pub fn artifact_a(&self) -> String {
        self.errand("task artifact save t1 a --output a.out --force").ok();
        self.read("a.out")
    }
}
