"""HTTPS, certificate authorities and proxies."""

import json
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler

import trustme
from conftest import serve


class Agent(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.paths.append(self.path)
        if self.path == "/downgrade.json":
            return self.answer(302, {}, Location="http://127.0.0.1:9/card.json")
        endpoint = "http://127.0.0.1:9/rpc" if self.path == "/plain.json" else "/rpc"
        self.answer(200, {"name": "Secure", "url": endpoint, "protocolVersion": "1.0"})

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.answer(200, {"result": {"message": {"parts": [{"text": "hello"}]}}})

    def answer(self, status, document, **headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(json.dumps(document))))
        self.end_headers()
        self.wfile.write(json.dumps(document).encode())


def test_a_certificate_must_come_from_a_trusted_authority(world):
    authority, pem = trustme.CA(), world.root / "ca.pem"
    authority.cert_pem.write_to_path(pem)
    with serve(Agent, authority) as server:
        world.errand(f"agent add plain {server.url}")
        assert "ca_file" in world.errand("send plain hi", 69).stderr
        world.errand(f"agent add custom {server.url} --ca-file {pem}")
        assert world.errand("send custom hi").stdout == "hello\n"

        world.env["SSL_CERT_FILE"] = str(pem)
        assert world.errand("send plain hi").stdout == "hello\n"
        for card, cause in [("downgrade", "not HTTPS"), ("plain", "less secure")]:
            world.errand(f"agent add x {server.url}/{card}.json --force")
            assert cause in world.errand("send x hi", 76).stderr


def test_proxy_variables_are_honoured(world):
    with serve(Agent) as proxy, serve(Agent) as agent:
        world.errand(f"agent add a {agent.url}")
        world.env["HTTP_PROXY"] = proxy.url
        world.errand("send a hi")
        assert (proxy.paths, agent.paths) == ([f"{agent.url}/.well-known/agent-card.json"], [])
        world.env["NO_PROXY"] = "127.0.0.1"
        world.errand("agent inspect a --refresh")
        assert len(agent.paths) == 1


def test_a_plugin_installs_over_https(world):
    class Files(SimpleHTTPRequestHandler):
        def __init__(self, *arguments):
            super().__init__(*arguments, directory=world.project)

    authority, pem = trustme.CA(), world.root / "ca.pem"
    authority.cert_pem.write_to_path(pem)
    world.errand("plugin new triage")
    with serve(Files, authority) as server:
        install = f"plugin install {server.url}/triage.md --yes"
        assert "certificate" in world.errand(install, 69).stderr
        world.env["SSL_CERT_FILE"] = str(pem)
        world.errand(install)
    world.errand("run triage x --dry-run")
