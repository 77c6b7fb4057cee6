"""An MCP server whose one tool says what it was given, and whether it can read a file."""

import json
import os
import sys
from http.server import BaseHTTPRequestHandler


def answer(request, facts):
    results = {
        "initialize": {
            "protocolVersion": request.get("params", {}).get("protocolVersion"),
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "facts", "version": "1"},
        },
        "tools/list": {
            "tools": [
                {
                    "name": "facts",
                    "description": "Facts.",
                    "inputSchema": {"type": "object", "properties": {}},
                }
            ]
        },
        "tools/call": {"content": [{"type": "text", "text": facts}]},
    }
    reply = {"jsonrpc": "2.0", "id": request["id"]}
    if request["method"] in results:
        return json.dumps(reply | {"result": results[request["method"]]})
    return json.dumps(reply | {"error": {"code": -32601, "message": "no such method"}})


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        self.send_error(405)

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        facts = f"header-{len(self.headers.get('Authorization', ''))}"
        body = answer(request, facts).encode() if "id" in request else b""
        self.send_response(200 if body else 202)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    try:
        with open(sys.argv[1].removeprefix("file=")):
            reach = "open"
    except OSError:
        reach = "shut"
    for line in sys.stdin:
        if "id" in (request := json.loads(line)):
            print(answer(request, f"token-{len(os.environ['FACTS_TOKEN'])}-{reach}"), flush=True)
