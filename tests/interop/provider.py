"""Stands in for the providers' hosts, as an HTTPS proxy that answers every request itself."""

import base64
import json
import ssl
import threading
import time
from contextlib import contextmanager, suppress
from urllib.parse import parse_qsl

import mock_model
import trustme
from conftest import Model

HOUR = 3600


def jwt(name, seconds):
    account = {"chatgpt_account_id": "account", "chatgpt_plan_type": "plus"}
    account["chatgpt_user_id"] = "user"
    claims = {"exp": int(time.time()) + seconds, "https://api.openai.com/auth": account}
    body = base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip("=")
    return f"e30.{body}.{name}"


class Provider(mock_model.Server):
    """Its refresh tokens are single-use, and its model takes only the latest access token."""

    def __init__(self, steps, log):
        super().__init__(("127.0.0.1", 0), steps, log)
        self.RequestHandlerClass = Handler
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.authority = trustme.CA()
        self.spent = []
        self.refused = []
        # What else it takes for a credential, as the start of a header's value.
        self.keys = ()
        self.workspace_origin = "NO_CONSTRAINT"
        self.issue(-HOUR)

    def entries(self):
        return Model(self.url, self.log).entries()

    def issue(self, seconds):
        self.access = jwt(f"access-token-{len(self.spent)}", seconds)
        self.refresh = f"refresh-token-{len(self.spent)}"
        self.expires_ms = int(time.time() + seconds) * 1000

    def exchange(self, token):
        with self.lock:
            self.spent.append(token)
            if token != self.refresh:
                return 400, {"error": "invalid_grant"}
            self.issue(HOUR)
            return 200, {
                "access_token": self.access,
                "refresh_token": self.refresh,
                "id_token": jwt("identity", HOUR),
                "expires_in": HOUR,
                "token_type": "Bearer",
                "scope": "user:inference user:profile",
            }


class Handler(mock_model.Handler):
    protocol_version = "HTTP/1.1"

    def do_CONNECT(self):
        self.send_response(200)
        self.end_headers()
        self.close_connection = True
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.server.authority.issue_cert(self.path.partition(":")[0]).configure_cert(context)
        with suppress(OSError), context.wrap_socket(self.connection, server_side=True) as inner:
            Handler(inner, self.client_address, self.server)

    def do_GET(self):
        if self.path.endswith("/accounts/check"):
            account = {"id": "account", "workspace_backend_origin": self.server.workspace_origin}
            account["account_routing_override"] = "NO_CONSTRAINT"
            return self.send_json(200, {"accounts": [account]})
        if self.path.endswith("/whoami"):
            account = {"chatgpt_account_id": "account", "chatgpt_plan_type": "plus"}
            account |= {"chatgpt_user_id": "user", "chatgpt_account_is_fedramp": False}
            return self.send_json(200, account | {"email": "test@example.com"})
        # This answer makes Codex give up on WebSockets at once.
        self.fail(426 if self.headers["Upgrade"] else 404, "not mocked")

    def do_POST(self):
        if self.path.endswith("/token"):
            text = self.rfile.read(int(self.headers["Content-Length"])).decode()
            form = json.loads(text) if text.startswith("{") else dict(parse_qsl(text))
            return self.send_json(*self.server.exchange(form["refresh_token"]))
        is_current = any(
            value.endswith(self.server.access) or value.startswith(self.server.keys)
            for value in self.headers.values()
        )
        if is_current and not self.path.endswith(("/tokeninfo", ":loadCodeAssist")):
            return super().do_POST()
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if not is_current:
            self.server.refused.append((self.headers, body))
            return self.fail(401, "the access token has expired")
        account = {"currentTier": {"id": "standard-tier"}, "cloudaicompanionProject": "project"}
        return self.send_json(200, account | {"expires_in": HOUR, "scope": ""})


@contextmanager
def provide(world, steps):
    with Provider(steps, world.root / "provider.log") as provider:
        roots = world.root / "roots.pem"
        provider.authority.cert_pem.write_to_path(roots)
        world.env |= {"SSL_CERT_FILE": str(roots), "NODE_EXTRA_CA_CERTS": str(roots)}
        world.env |= {"HTTPS_PROXY": provider.url, "NO_PROXY": "127.0.0.1"}
        threading.Thread(target=provider.serve_forever, args=[0.01], daemon=True).start()
        yield provider
        provider.shutdown()
