"""An A2A agent that answers with bytes rendered beforehand, so that it is not what is measured.

It prints its URL. The text of a streamed message picks the stream: "chunks" or "huge".
Every message gets a task of its own, as it would from a real agent.
"""

import itertools
import json
import socket
from typing import Any

CHUNKS = 100_000
HUGE_BYTES = 32 << 20
ID = b"task-00000000"
IDS = {"taskId": ID.decode(), "contextId": "context-1"}


def response(result: Any) -> bytes:
    return json.dumps({"jsonrpc": "2.0", "id": 1, "result": result}, separators=(",", ":")).encode()


def task(state: str, **more: Any) -> dict[str, Any]:
    return {"id": ID.decode(), "contextId": "context-1", "status": {"state": state}, **more}


def stream(texts: list[str]) -> bytes:
    frames = [
        {"task": task("TASK_STATE_WORKING")},
        *(
            {"artifactUpdate": {**IDS, "artifact": artifact(text), "append": index > 0}}
            for index, text in enumerate(texts)
        ),
        {"statusUpdate": {**IDS, "status": {"state": "TASK_STATE_COMPLETED"}}},
    ]
    return b"".join(b"data: " + response(frame) + b"\n\n" for frame in frames)


def artifact(text: str) -> dict[str, Any]:
    return {"artifactId": "a", "parts": [{"text": text}]}


def main() -> None:
    listener = socket.create_server(("127.0.0.1", 0))
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    card = {
        "name": "canned",
        "description": "",
        "version": "1",
        "capabilities": {"streaming": True},
        "supportedInterfaces": [
            {"url": url, "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}
        ],
        "defaultInputModes": ["text/plain"],
        "defaultOutputModes": ["text/plain"],
        "skills": [],
    }
    done = task("TASK_STATE_COMPLETED", artifacts=[artifact("pong")])
    chunks = stream([f"line {n}\n" for n in range(1, CHUNKS + 1)])
    answers = {
        b"agent-card": (b"application/json", json.dumps(card).encode()),
        b'"chunks"': (b"text/event-stream", chunks),
        b'"huge"': (b"text/event-stream", stream(["x" * (HUGE_BYTES - 3) + "end"])),
        b'"SendMessage"': (b"application/json", response({"task": done})),
        b'"GetTask"': (b"application/json", response(done)),
    }
    numbers = itertools.count(1)
    print(url, flush=True)
    while True:
        connection, _ = listener.accept()
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with connection, connection.makefile("rb") as reader:
            while request := reader.readline():
                headers = b"".join(iter(reader.readline, b"\r\n")).lower()
                length = headers.partition(b"content-length:")[2].split()
                request += reader.read(int(length[0]) if length else 0)
                key = next((key for key in answers if key in request), None)
                kind, body = answers[key] if key else (b"text/plain", b"")
                head = b"HTTP/1.1 200 OK\r\nContent-Type: %s\r\nContent-Length: %d\r\n\r\n"
                connection.sendall(head % (kind, len(body)))
                connection.sendall(body)
        # Between clients, where it is not timed, the answer just used gets a new task id.
        if key and key not in (b"agent-card", b'"GetTask"'):
            old = body[body.find(b"task-") :][: len(ID)]
            answers[key] = (kind, body.replace(old, b"task-%08d" % next(numbers)))


if __name__ == "__main__":
    main()
