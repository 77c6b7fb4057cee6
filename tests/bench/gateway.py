"""What the model gateway adds to a streamed answer."""

import shutil
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from harness import Bench, Row, Sample, compare
from model_client import CALLS

EVENTS = [
    b'data: {"type":"message_start","message":{"usage":{"input_tokens":9}}}\n\n',
    b'data: {"type":"content_block_delta","delta":{"text":"word "}}\n\n' * 50,
    b'data: {"type":"message_delta","usage":{"output_tokens":1}}\n\n',
]


class Provider(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_: object) -> None:
        pass

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for piece in [*EVENTS, b""]:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))


def gateway(bench: Bench) -> Iterator[Row]:
    (bench.root / "bin").mkdir()
    shutil.copy(Path(__file__).with_name("model_client.py"), bench.root / "bin/claude")

    def through_the_gateway() -> Sample:
        task = bench.json("run ask x --agent claude --max-tokens 1000000")["task"]
        assert task["usage"]["output_tokens"] == CALLS
        return Sample(float(task["summary"]))

    with ThreadingHTTPServer(("127.0.0.1", 0), Provider) as provider:
        threading.Thread(target=provider.serve_forever, daemon=True).start()
        bench.env["PATH"] = f"{bench.root}/bin:{bench.env['PATH']}"
        bench.env["ANTHROPIC_BASE_URL"] = f"http://127.0.0.1:{provider.server_port}"
        bench.env["ANTHROPIC_API_KEY"] = "dummy-key"
        for kib in (100, 1000):
            # The stand-in takes this for the size of its requests.
            bench.env["ANTHROPIC_MODEL"] = str(kib)
            ours, peer = compare(
                through_the_gateway, lambda: Sample(float(bench.sh("claude"))), rounds=3
            )
            work = (
                f"A model's first byte through the gateway, for a request of {kib:,} turns of 1 kB"
            )
            yield Row(work, ours, "The same without it", peer, 1, allowance_seconds=0.001)
        provider.shutdown()
