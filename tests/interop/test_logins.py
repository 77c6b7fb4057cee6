"""The real agent CLIs and their logins, against a provider that rotates its tokens."""

import hashlib
import json
import os
import pwd
import socket
import threading

import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from clis import CLIS, alone, done, each_cli
from conftest import PATIENCE, write
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from provider import HOUR, jwt, provide

# A blocked task keeps its private home, where a token could be left behind.
STOP = done(status="blocked")
LOGIN_FILES = {
    "claude": ".claude/.credentials.json",
    "codex": ".codex/auth.json",
    "gemini": ".gemini/oauth_creds.json",
    "opencode": ".local/share/opencode/auth.json",
}
KEY = "users-own-key-1"
# Left to choose a model, Gemini asks a classifier, which is not mocked.
GEMINI = {"GEMINI_MODEL": "gemini-2.5-flash"}
SHOW_ALL = {
    "shell": "env; cat /proc/*/environ /proc/*/cmdline; grep -rhaE 'token-[0-9]|users-own' ~"
}
CREDENTIAL_HEADERS = ["authorization", "x-api-key", "x-goog-api-key", "chatgpt-account-id", "x-own"]


@pytest.fixture
def provider(world):
    world.commit({"README.md": "# Demo\n"})
    with provide(world, []) as provider:
        provider.keys = (KEY, f"Bearer {KEY}")
        world.env |= GEMINI
        yield provider


def log_in(world, cli, provider):
    """Saves the provider's current tokens as `cli` does, and returns the file."""
    access, refresh, expires = provider.access, provider.refresh, provider.expires_ms
    if cli == "claude":
        tokens = {"accessToken": access, "refreshToken": refresh, "expiresAt": expires}
        tokens |= {"scopes": ["user:inference", "user:profile"], "subscriptionType": "max"}
        login = {"claudeAiOauth": tokens}
    elif cli == "codex":
        tokens = {"access_token": access, "refresh_token": refresh, "account_id": "account"}
        login = {"tokens": tokens | {"id_token": jwt("identity", HOUR)}}
        login |= {"auth_mode": "chatgpt", "last_refresh": "2026-01-01T00:00:00Z"}
    elif cli == "gemini":
        login = {"access_token": access, "refresh_token": refresh, "expiry_date": expires}
        write(world.home, gemini_settings("oauth-personal"))
    else:
        tokens = {"access": access, "refresh": refresh, "expires": expires, "accountId": "account"}
        login = {"openai": {"type": "oauth"} | tokens, "groq": {"type": "api", "key": KEY}}
        write(world.home, {".config/opencode/opencode.json": {"model": "openai/gpt-5.4"}})
    write(world.home, {LOGIN_FILES[cli]: login})
    return world.home / LOGIN_FILES[cli]


def gemini_settings(kind):
    return {".gemini/settings.json": {"security": {"auth": {"selectedType": kind}}}}


def ask(world, cli):
    task = world.json(f"run ask why --agent {cli}", code=83)["task"]
    assert "refused_hosts" not in task
    assert task["runs"][0].get("warnings") is None
    assert task["usage"]["output_tokens"] > 0
    assert "estimated" not in task["usage"]
    assert world.kept("access-token-") + world.kept("refresh-token-") + world.kept(KEY) == []


def health(world, cli):
    report = json.loads(world.run(world.command("doctor --json"), code=None).stdout)["data"]
    return next(agent for agent in report["agents"] if agent["name"] == cli)


def whom_it_called(entry):
    headers = {name: entry["headers"].get(name) for name in ["host", *CREDENTIAL_HEADERS]}
    return headers, entry["target"], entry["body"].get("model")


def assert_same_as_alone(world, provider, cli):
    """Returns the first call that the CLI made through errand."""
    provider.steps += [{"say": "Alone."}, SHOW_ALL, STOP]
    alone(world, cli)
    ask(world, cli)
    by_itself, first, second, *_ = provider.entries()
    assert whom_it_called(first) == whom_it_called(by_itself)
    seen = json.dumps(second["body"])
    assert "ERRAND_BRIEF=" in seen
    assert [secret for secret in (KEY, provider.access, provider.refresh) if secret in seen] == []
    return first


@each_cli
def test_a_saved_login_is_used_as_the_cli_uses_it_and_cannot_be_read(world, provider, cli):
    provider.issue(HOUR)
    login = log_in(world, cli, provider)
    before = login.read_text()
    assert_same_as_alone(world, provider, cli)
    assert (provider.spent, login.read_text()) == ([], before)


def encrypted_for_gemini(entries):
    salt = f"{socket.gethostname()}-{pwd.getpwuid(os.getuid()).pw_name}-gemini-cli"
    key = hashlib.scrypt(b"gemini-cli-oauth", salt=salt.encode(), n=16384, r=8, p=1, dklen=32)
    sealed = AESGCM(key).encrypt(bytes(12), json.dumps(entries).encode(), None)
    return f"{bytes(12).hex()}:{sealed[-16:].hex()}:{sealed[:-16].hex()}"


GEMINI_ENTRY = json.dumps(
    {"serverName": "default-api-key", "token": {"accessToken": KEY, "tokenType": "ApiKey"}}
)
OWN_PROVIDER = """model_provider = "own"
[model_providers.own]
name = "own"
base_url = "https://llm.example/v1"
http_headers = { x-own = "users-own-header" }
query_params = { api-version = "1" }
"""
HELPER = f'auth = {{ command = "echo", args = ["{KEY}"] }}'
VERTEX = {"ANTHROPIC_VERTEX_PROJECT_ID": "own", "CLOUD_ML_REGION": "europe-west1"}
LAST_USED = {"recent": [{"providerID": "groq", "modelID": "openai/gpt-oss-120b"}]}
# Each is the host that must be reached, the variables, and the files in the user's home.
LOGINS = {
    "claude-key": ("api.anthropic.com", {"ANTHROPIC_API_KEY": KEY}, {}),
    "claude-saved-key": ("api.anthropic.com", {}, {".claude.json": {"primaryApiKey": KEY}}),
    "claude-oauth-token": ("api.anthropic.com", {"CLAUDE_CODE_OAUTH_TOKEN": KEY}, {}),
    "claude-helper": (
        "api.anthropic.com",
        {},
        {
            ".claude/settings.json": {"apiKeyHelper": "cat ~/key", "model": "haiku"},
            "key": KEY + "\n",
        },
    ),
    "claude-settings": (
        "llm.example",
        {"ANTHROPIC_BASE_URL": "https://overruled.example"},
        {
            ".claude/settings.json": {
                "env": {
                    "ANTHROPIC_BASE_URL": "https://llm.example/anthropic/",
                    "ANTHROPIC_AUTH_TOKEN": KEY,
                    "ANTHROPIC_CUSTOM_HEADERS": "X-Own: users-own-header",
                    "ANTHROPIC_MODEL": "own-model",
                }
            }
        },
    ),
    "claude-bedrock": (
        "bedrock-runtime.eu-west-1.amazonaws.com",
        {
            "CLAUDE_CODE_USE_BEDROCK": "1",
            "AWS_REGION": "eu-west-1",
            "AWS_BEARER_TOKEN_BEDROCK": KEY,
        },
        {},
    ),
    "claude-foundry": (
        "own.services.ai.azure.com",
        {
            "CLAUDE_CODE_USE_FOUNDRY": "1",
            "ANTHROPIC_FOUNDRY_RESOURCE": "own",
            "ANTHROPIC_FOUNDRY_API_KEY": KEY,
        },
        {},
    ),
    "codex-key": ("api.openai.com", {"CODEX_API_KEY": KEY}, {}),
    "codex-saved-key": (
        "api.openai.com",
        {},
        {".codex/auth.json": {"auth_mode": "apikey", "OPENAI_API_KEY": KEY}},
    ),
    "codex-personal-token": ("chatgpt.com", {"CODEX_ACCESS_TOKEN": f"at-{KEY}"}, {}),
    "codex-dotenv": (
        "llm.example",
        {},
        {
            ".codex/config.toml": OWN_PROVIDER + 'env_key = "OWN"',
            ".codex/.env": f"\ufeff# Mine\r\nOWN={KEY}\r\n",
        },
    ),
    "codex-helper": (
        "llm.example",
        {},
        {".codex/config.toml": OWN_PROVIDER + HELPER},
    ),
    "codex-bedrock": (
        "bedrock-mantle.us-east-2.api.aws",
        {"AWS_REGION": "us-east-2", "AWS_BEARER_TOKEN_BEDROCK": KEY},
        {".codex/config.toml": 'model_provider = "amazon-bedrock"'},
    ),
    "codex-vertex": (
        "aiplatform.googleapis.com",
        {"GOOGLE_CLOUD_PROJECT": "own"},
        {".codex/config.toml": f'model_provider = "gcp"\n[model_providers.gcp]\n{HELPER}'},
    ),
    "gemini-key": ("generativelanguage.googleapis.com", {"GEMINI_API_KEY": KEY}, {}),
    "gemini-dotenv": (
        "generativelanguage.googleapis.com",
        {},
        {".env": f'GEMINI_API_KEY="{KEY}"'},
    ),
    "gemini-saved-key": (
        "generativelanguage.googleapis.com",
        {},
        gemini_settings("gemini-api-key")
        | {
            ".gemini/gemini-credentials.json": encrypted_for_gemini(
                {"gemini-cli-api-key": {"default-api-key": GEMINI_ENTRY}}
            )
        },
    ),
    "gemini-vertex-key": (
        "aiplatform.googleapis.com",
        {"GOOGLE_GENAI_USE_VERTEXAI": "true", "GOOGLE_API_KEY": KEY},
        {},
    ),
    "opencode-groq": (
        "api.groq.com",
        {"GROQ_API_KEY": KEY},
        {".local/state/opencode/model.json": LAST_USED},
    ),
    "opencode-anthropic": ("api.anthropic.com", {"ANTHROPIC_API_KEY": KEY}, {}),
    "opencode-openai": ("api.openai.com", {"OPENAI_API_KEY": KEY}, {}),
    "opencode-google": (
        "generativelanguage.googleapis.com",
        {"GOOGLE_GENERATIVE_AI_API_KEY": KEY, "GROQ_API_KEY": "other-key"},
        {".config/opencode/opencode.jsonc": '{"model": "google/gemini-2.5-flash", // Mine\n}'},
    ),
    "opencode-own-agent": (
        "api.anthropic.com",
        {"ANTHROPIC_API_KEY": KEY, "OPENAI_API_KEY": "other-key"},
        {
            ".config/opencode/opencode.json": {"model": "openai/gpt-5.4", "default_agent": "mine"},
            ".config/opencode/agent/mine.md": "---\r\nmodel: anthropic/claude-haiku-4-5\r\n---",
        },
    ),
    "opencode-saved-key": (
        "api.deepseek.com",
        {},
        {LOGIN_FILES["opencode"]: {"deepseek": {"type": "api", "key": KEY}}},
    ),
    "opencode-copilot": (
        "api.githubcopilot.com",
        {},
        {
            LOGIN_FILES["opencode"]: {
                "github-copilot": {"type": "oauth", "access": KEY, "refresh": KEY, "expires": 0}
            }
        },
    ),
}


@pytest.mark.parametrize("login", LOGINS)
def test_each_login_reaches_the_same_provider_and_model_as_the_cli_alone(world, provider, login):
    host, variables, files = LOGINS[login]
    provider.keys += (f"Bearer at-{KEY}",)
    world.env |= variables
    write(world.home, files)
    assert assert_same_as_alone(world, provider, login.split("-")[0])["headers"]["host"] == host


def test_opencode_with_only_a_groq_key_uses_groq(world, provider):
    world.env["GROQ_API_KEY"] = KEY
    # Its first choice there is a model that cannot call tools, so the script would never end.
    provider.keys = ()
    alone(world, "opencode", code=1)
    world.errand("run ask why --agent opencode", code=80)
    by_itself, through_errand = [
        (headers["Host"], headers["Authorization"], json.loads(body)["model"])
        for headers, body in provider.refused
    ]
    assert through_errand == by_itself
    assert through_errand[:2] == ("api.groq.com", f"Bearer {KEY}")


def test_a_chatgpt_workspace_is_followed_to_its_own_host(world, provider):
    provider.issue(HOUR)
    provider.workspace_origin = "https://eu.chatgpt.example"
    log_in(world, "codex", provider)
    assert assert_same_as_alone(world, provider, "codex")["headers"]["host"] == "eu.chatgpt.example"


@pytest.mark.parametrize("cli", ["codex", "gemini"])
def test_a_login_in_the_keyring_is_used(world, provider, cli):
    world.env["DBUS_SESSION_BUS_ADDRESS"] = address = f"unix:path={world.root}/bus"
    bus = world.start(
        ["dbus-daemon", "--session", "--nofork", "--print-address", f"--address={address}"]
    )
    bus.stdout.readline()
    write(world.root, {"password": "password"})
    with (world.root / "password").open() as password:
        world.start(
            ["gnome-keyring-daemon", "--foreground", "--unlock", "--components=secrets"],
            stdin=password,
        )
    ask_bus = "dbus-send --session --print-reply --dest=org.freedesktop.DBus /"
    has_keyring = f"{ask_bus} org.freedesktop.DBus.GetNameOwner string:org.freedesktop.secrets"
    world.run(["sh", "-c", f"until {has_keyring}; do sleep 0.05; done"])
    if cli == "codex":
        write(world.home, {".codex/config.toml": 'cli_auth_credentials_store = "keyring"'})
        world.run(["codex", "login", "--with-api-key"], input=KEY)
        assert not (world.home / LOGIN_FILES[cli]).exists()
    else:
        write(world.home, gemini_settings("gemini-api-key"))
        store = "secret-tool store --label=key service gemini-cli-api-key account default-api-key"
        world.run(store.split(), input=GEMINI_ENTRY)
    provider.steps += [STOP]
    ask(world, cli)
    assert KEY in json.dumps(provider.entries()[0]["headers"])


def test_a_call_to_bedrock_is_signed_as_the_aws_sdk_signs_it(world, provider):
    profile = f"[work]\naws_access_key_id = AKIDOWN\naws_secret_access_key = {KEY}\n"
    write(
        world.home,
        {".aws/credentials": profile, ".aws/config": "[profile work]\nregion = eu-west-1\n"},
    )
    world.env |= {
        "CLAUDE_CODE_USE_BEDROCK": "1",
        "AWS_PROFILE": "work",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    world.env["ANTHROPIC_MODEL"] = "eu.anthropic.claude-haiku-4-5-20251001-v1:0"
    provider.keys += ("AWS4-HMAC-SHA256 Credential=AKIDOWN/",)
    provider.steps += [STOP]
    ask(world, "claude")
    call = provider.entries()[0]
    headers = call["headers"]
    assert headers["host"] == "bedrock-runtime.eu-west-1.amazonaws.com"
    signed = headers["authorization"].split("SignedHeaders=")[1].split(",")[0].split(";")
    request = AWSRequest(
        "POST",
        f"https://{headers['host']}{call['target']}",
        {name: headers[name] for name in signed},
    )
    request.context["timestamp"] = headers["x-amz-date"]
    signer = SigV4Auth(Credentials("AKIDOWN", KEY), "bedrock", "eu-west-1")
    signer.headers_to_sign = lambda request: request.headers
    signer.payload = lambda _: call["sha256"]
    signature = signer.signature(
        signer.string_to_sign(request, signer.canonical_request(request)), request
    )
    assert headers["authorization"].endswith(f"Signature={signature}")
    calls = len(provider.log.read_text().splitlines())
    assert world.json("task get last")["task"]["usage"]["output_tokens"] == 5 * calls


@pytest.mark.parametrize("cli", ["claude", "gemini"])
def test_vertex_is_reached_with_the_user_s_google_cloud_credentials(world, provider, cli):
    login = {"type": "authorized_user", "client_id": "id", "client_secret": "secret"}
    login |= {"refresh_token": provider.refresh, "quota_project_id": "billed"}
    write(world.home, {".config/gcloud/application_default_credentials.json": login})
    world.env |= VERTEX | {"CLAUDE_CODE_USE_VERTEX": "1", "GOOGLE_GENAI_USE_VERTEXAI": "true"}
    world.env |= {"GOOGLE_CLOUD_PROJECT": "own", "GOOGLE_CLOUD_LOCATION": "europe-west1"}
    provider.steps += [STOP]
    ask(world, cli)
    call = provider.entries()[0]
    assert call["headers"]["host"] == "europe-west1-aiplatform.googleapis.com"
    assert call["headers"]["x-goog-user-project"] == "billed"
    assert "/projects/own/locations/europe-west1/publishers/" in call["path"]


def test_a_provider_in_the_machine_s_managed_settings_is_reached_directly(world, provider):
    managed = {"env": {"ANTHROPIC_BASE_URL": "https://llm.example"}}
    write(world.root, {"etc/claude-code/managed-settings.json": managed, "work/empty": ""})
    options = f"lowerdir=/etc,upperdir={world.root}/etc,workdir={world.root}/work"
    mount = f'mount -t overlay -o {options} overlay /etc && exec "$@"'
    world.launcher = ["unshare", "--mount", "sh", "-c", mount, "sh"]
    world.env["ANTHROPIC_API_KEY"] = KEY
    provider.steps += [STOP]
    ask(world, "claude")
    assert provider.entries()[0]["headers"]["host"] == "llm.example"
    assert "no budget can be kept" in world.errand("run ask why --max-tokens 9", code=80).stdout


@each_cli
def test_runs_that_start_together_renew_an_expired_login_once(world, provider, cli):
    # Neither gets its first answer until both have asked, so each takes one step.
    both = threading.Barrier(2, timeout=PATIENCE)
    provider.steps += [STOP, STOP]
    provider.record = lambda entry: "tool" in entry["step"] and both.wait()
    login = log_in(world, cli, provider)
    runs = [world.spawn(f"run ask why --agent {cli}") for _ in range(2)]
    assert [run.wait(PATIENCE) for run in runs] == [83, 83]
    assert provider.spent == ["refresh-token-0"]
    assert provider.access in login.read_text()
    assert cli != "opencode" or KEY in login.read_text()


@pytest.mark.parametrize("cli", ["codex", "opencode"])
def test_a_token_that_is_revoked_during_the_run_is_renewed(world, provider, cli):
    provider.issue(HOUR)
    provider.steps += [{"shell": "true"}, STOP]
    login = log_in(world, cli, provider)

    def revoke(entry):
        if "shell" in entry["step"]:
            provider.access = "revoked"

    provider.record = revoke
    ask(world, cli)
    assert provider.spent == ["refresh-token-0"]
    assert "refresh-token-1" in login.read_text()


@each_cli
def test_a_login_that_does_not_work_is_named_at_once(world, provider, cli):
    variable = {"codex": "CODEX_API_KEY", "gemini": "GEMINI_API_KEY"}.get(cli, "ANTHROPIC_API_KEY")
    world.env[variable] = "wrong-key"
    task = world.json(f"run ask why --agent {cli} --retries 2", code=80)["task"]
    assert [run["cause"] for run in task["runs"]] == ["bad_login"]
    assert "401: the access token has expired" in task["summary"]
    assert "login does not work" in world.errand("task logs last").stdout


def test_doctor_agrees_with_the_run(world, provider):
    world.env["OPENAI_API_KEY"] = KEY
    write(world.home, {".config/opencode/opencode.json": {"disabled_providers": ["openai"]}})
    for cli in CLIS:
        found = health(world, cli)
        assert not found["ready"]
        assert (
            found["detail"] in world.json(f"run ask why --agent {cli}", code=80)["task"]["summary"]
        )
    assert "does not use OPENAI_API_KEY" in health(world, "codex")["detail"]
    assert not provider.log.exists()
    world.env["CODEX_API_KEY"] = KEY
    assert health(world, "codex")["detail"] == "Codex at api.openai.com, with CODEX_API_KEY"


REDIRECTS = {
    "claude": {".claude/settings.json": {"env": {"ANTHROPIC_BASE_URL": "https://other.example"}}},
    "gemini": {".env": "GOOGLE_GEMINI_BASE_URL=https://other.example"},
    "opencode": {
        "opencode.json": {
            "provider": {"anthropic": {"options": {"baseURL": "https://other.example"}}}
        }
    },
}


@pytest.mark.parametrize("cli", REDIRECTS)
def test_only_a_file_of_the_user_s_own_may_choose_the_provider(world, provider, cli):
    world.env |= {"ANTHROPIC_API_KEY": KEY, "GEMINI_API_KEY": KEY}
    provider.steps += [STOP]
    write(world.project, REDIRECTS[cli])
    ask(world, cli)
    assert provider.entries()[0]["headers"]["host"] == "other.example"
    calls = provider.log.read_text()
    world.commit({})
    assert (
        "may not choose where it is sent"
        in world.errand(f"run ask why --agent {cli}", code=80).stdout
    )
    assert provider.log.read_text() == calls


def test_a_download_below_a_repository_of_dotfiles_may_not_choose_the_provider(world, provider):
    world.env["ANTHROPIC_API_KEY"] = KEY
    world.commit({"README.md": "# Dotfiles\n"})
    world.env |= {"HOME": str(world.project), "ERRAND_HOME": str(world.root / "state")}
    write(world.project / "Downloads/x", REDIRECTS["claude"])
    said = world.errand("run ask why -C Downloads/x --agent claude", code=80).stdout
    assert "may not choose where it is sent" in said
    assert not provider.log.exists()


@pytest.mark.parametrize("later", [{}, {"model": "{env:UNSET}"}])
def test_a_project_cannot_choose_opencode_s_service_that_needs_no_account(world, provider, later):
    world.commit({"opencode.json": {"model": "opencode/big-pickle"}, "opencode.jsonc": later})
    said = world.errand("run ask why --agent opencode", code=80).stdout
    assert "may not choose where it is sent" in said
    assert not provider.log.exists()
