"""`errand serve`, against the official Python SDK's server."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from harness import TOOLS, Bench, Row, Sample, compare, peak_of

PEER = Path(__file__).parents[1] / "interop/peer_agent.py"
SCRIPT = """
wrk.method, wrk.body = "POST", [[%s]]
wrk.headers["Content-Type"], wrk.headers["A2A-Version"] = "application/json", "1.0"
wrk.headers["Authorization"] = "Bearer token"
function response(_, _, body)
  if not body:find("TASK_STATE_COMPLETED", 1, true) then os.exit(1) end
end
"""


def serve(bench: Bench) -> Iterator[Row]:
    bench.env["TOKEN"] = "token"
    ours = bench.serve(
        "errand", "serve", "--listen", "0", "--agent", "echo", "--token-env", "TOKEN"
    )
    theirs = "http://127.0.0.1:" + bench.serve(TOOLS / "bench/bin/python", PEER).split()[1]

    def prepare(name: str, origin: str, path: str) -> str:
        bench.sh(f"errand agent add {name} {origin} --bearer-token-env TOKEN")
        task = bench.json(f"send {name} 'echo hello'")["task"]["id"]
        call = {"jsonrpc": "2.0", "id": 1, "method": "GetTask", "params": {"id": task}}
        (bench.root / f"{name}.lua").write_text(SCRIPT % json.dumps(call))
        return f"wrk -t 1 -c 16 -d 2s -s ../{name}.lua {origin}{path}"

    def load(command: str) -> Sample:
        return Sample(1 / float(re.findall(r"Requests/sec: *([\d.]+)", bench.sh(command))[0]))

    commands = prepare("ours", ours, "/"), prepare("theirs", theirs, "/rpc")
    samples = compare(lambda: load(commands[0]), lambda: load(commands[1]), rounds=3)
    for sample, server in zip(samples, bench.servers, strict=True):
        sample.peak_mib = peak_of(server.pid)
    yield Row("`serve`, GetTask, 16 connections", samples[0], "Python SDK", samples[1], 0.1)


ROWS = [serve]
