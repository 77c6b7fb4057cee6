#!/usr/bin/env python3
"""Stands in for an agent CLI. It calls its model often, and times the first byte."""

import json
import os
import socket
import statistics
import subprocess
import sys
import time
from http.client import HTTPConnection
from urllib.parse import urlsplit

CALLS = 200


def first_byte_seconds(kib: int) -> float:
    text = 'fn main() {\n    println!("naïve");\n}\n' * 26
    turn = {"role": "user", "content": [{"type": "tool_result", "content": text}]}
    body = json.dumps({"model": "claude-haiku-4-5", "messages": [turn] * kib}).encode()
    base = urlsplit(os.environ["ANTHROPIC_BASE_URL"])
    connection = HTTPConnection(base.netloc)
    connection.connect()
    connection.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    times = []
    for _ in range(CALLS):
        start = time.perf_counter()
        connection.request("POST", f"{base.path}/v1/messages", body)
        answer = connection.getresponse()
        answer.read(1)
        times.append(time.perf_counter() - start)
        assert answer.read().endswith(b"}}\n\n")
        # An agent runs a tool between two calls.
        time.sleep(0.005)
    return statistics.median(times)


if __name__ == "__main__" and "--version" not in sys.argv:
    seconds = str(first_byte_seconds(int(os.environ["ANTHROPIC_MODEL"])))
    if "ERRAND_RUN" in os.environ:
        subprocess.run(["errand", "report", "done", seconds], check=True)
    print(seconds)
