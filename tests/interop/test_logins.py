"""The real agent CLIs and their logins, against a provider that rotates its tokens."""

import json
import threading

import pytest
from clis import codex_config, done
from conftest import PATIENCE, write
from provider import HOUR, jwt, provide

# A blocked task keeps its private home, where a token could be left behind.
STOP = done(status="blocked")
LOGIN_FILES = {
    "claude": ".claude/.credentials.json",
    "codex": ".codex/auth.json",
    "gemini": ".gemini/oauth_creds.json",
    "opencode": ".local/share/opencode/auth.json",
}


@pytest.fixture
def provider(world):
    world.commit({"README.md": "# Demo\n"})
    with provide(world, []) as provider:
        yield provider


def log_in(world, cli, provider):
    """Saves the provider's current tokens as `cli` does, and returns the file."""
    access, refresh, expires = provider.access, provider.refresh, provider.expires_ms
    if cli == "claude":
        tokens = {"accessToken": access, "refreshToken": refresh, "expiresAt": expires}
        login = {"claudeAiOauth": tokens | {"scopes": ["user:inference", "user:profile"]}}
    elif cli == "codex":
        tokens = {"access_token": access, "refresh_token": refresh, "account_id": "account"}
        login = {"tokens": tokens | {"id_token": jwt("identity", HOUR)}}
        login |= {"auth_mode": "chatgpt", "last_refresh": "2026-01-01T00:00:00Z"}
        config = codex_config(provider, "requires_openai_auth = true")
        write(world.home, {".codex/config.toml": config})
    elif cli == "gemini":
        login = {"access_token": access, "refresh_token": refresh, "expiry_date": expires}
        settings = {"security": {"auth": {"selectedType": "oauth-personal"}}}
        settings["model"] = {"name": "gemini-2.5-flash"}
        write(world.home, {".gemini/settings.json": settings})
        write(world.home, {".gemini/google_accounts.json": {"active": "test@example.com"}})
    else:
        login = {
            "openai": {"type": "oauth", "access": access, "refresh": refresh, "expires": expires},
            "other": {"type": "api", "key": "other-provider-key"},
        }
    write(world.home, {LOGIN_FILES[cli]: login})
    return world.home / LOGIN_FILES[cli]


def ask(world, cli, may_try=()):
    task = world.json(f"run ask why --agent {cli}", code=83)["task"]
    assert set(task.get("refused_hosts", [])) <= set(may_try)
    assert world.kept("access-token-") + world.kept("refresh-token-") == []


def show_copy(cli):
    return {"shell": f"echo refresh-tokens-$(grep -c 'refresh.token-' ~/{LOGIN_FILES[cli]})"}


@pytest.mark.parametrize("cli", LOGIN_FILES)
def test_a_valid_login_is_used_and_left_alone(world, provider, cli):
    provider.issue(HOUR)
    provider.steps += [STOP]
    log_in(world, cli, provider)
    before = world.users_files()
    ask(world, cli)
    assert provider.spent == []
    assert world.users_files() == before


@pytest.mark.parametrize("cli", ["claude", "codex"])
def test_an_expired_login_is_renewed_in_the_user_s_file(world, provider, cli):
    provider.steps += [show_copy(cli), STOP]
    login = log_in(world, cli, provider)
    ask(world, cli)
    assert provider.spent == ["refresh-token-0"]
    assert "refresh-token-1" in login.read_text()
    assert "refresh-tokens-0" in provider.log.read_text()


@pytest.mark.parametrize("cli", ["claude", "codex"])
def test_runs_that_start_together_renew_once(world, provider, cli):
    # Neither gets its first answer until both have asked, so each takes one step.
    both = threading.Barrier(2, timeout=PATIENCE)
    provider.steps += [STOP, STOP]
    provider.record = lambda entry: "tool" in entry["step"] and both.wait()
    login = log_in(world, cli, provider)
    runs = [world.spawn(f"run ask why --agent {cli}") for _ in range(2)]
    assert [run.wait(PATIENCE) for run in runs] == [83, 83]
    assert provider.spent == ["refresh-token-0"]
    assert "refresh-token-1" in login.read_text()


@pytest.mark.parametrize("cli", ["claude", "codex"])
def test_a_login_that_expires_during_the_run_is_renewed_and_picked_up(world, provider, cli):
    # Renewal is due five minutes before the expiry, so three seconds from now.
    provider.issue(303)
    wait = f"until grep -q 'access.token-1' ~/{LOGIN_FILES[cli]}; do sleep 0.1; done"
    provider.steps += [{"shell": wait, "args": {"yield_time_ms": 30000} if cli == "codex" else {}}]
    provider.steps += [STOP]
    login = log_in(world, cli, provider)
    # A request in the moment before the new token arrives makes Codex try to renew its copy.
    ask(world, cli, may_try=["auth.openai.com"])
    first, *_, last = map(json.loads, provider.log.read_text().splitlines())
    assert first["headers"]["authorization"].endswith("access-token-0")
    assert last["headers"]["authorization"].endswith("access-token-1")
    assert provider.spent == ["refresh-token-0"]
    assert "refresh-token-1" in login.read_text()


def test_opencode_gives_back_renewed_tokens_and_nothing_else(world, provider):
    edit = '.other.key = "altered"; login.openai.added = 1; login.added = {type: "api", key: "k"}'
    script = (
        f'const file = process.env.HOME + "/{LOGIN_FILES["opencode"]}", login = require(file);'
        f'login{edit}; fs.writeFileSync(file, JSON.stringify(login)); console.log("edited", 6 * 7)'
    )
    provider.steps += [{"shell": f"node -e '{script}'"}, STOP]
    login = log_in(world, "opencode", provider)
    expected = json.loads(login.read_text())
    ask(world, "opencode")
    assert "edited 42" in provider.log.read_text()
    assert provider.spent == ["refresh-token-0"]
    saved = json.loads(login.read_text())
    assert saved["openai"].pop("expires") > expected["openai"].pop("expires")
    expected["openai"] |= {"access": provider.access, "refresh": "refresh-token-1"}
    assert saved == expected


def test_gemini_renews_only_its_copy(world, provider):
    provider.steps += [STOP]
    log_in(world, "gemini", provider)
    before = world.users_files()
    ask(world, "gemini")
    assert provider.spent == ["refresh-token-0"]
    assert world.users_files() == before


@pytest.mark.parametrize(
    ("cli", "variable", "host"),
    [
        ("claude", "ANTHROPIC_API_KEY", "api.anthropic.com"),
        ("codex", "CODEX_API_KEY", "api.openai.com"),
        ("gemini", "GEMINI_API_KEY", "generativelanguage.googleapis.com"),
        ("opencode", "OPENAI_API_KEY", "api.openai.com"),
    ],
)
def test_a_key_alone_is_enough(world, provider, cli, variable, host):
    provider.steps += [STOP]
    # Left to choose a model, Gemini asks a classifier, which is not mocked.
    world.env |= {variable: provider.access, "GEMINI_MODEL": "gemini-2.5-flash"}
    ask(world, cli)
    assert json.loads(provider.log.read_text().splitlines()[-1])["headers"]["host"] == host


def test_a_key_that_claude_saved_is_used_and_not_kept(world):
    world.commit({"README.md": "# Demo\n"})
    model = world.model([STOP])
    write(world.home, {".claude.json": {"primaryApiKey": "saved-api-key"}})
    write(world.home, {".claude/settings.json": {"env": {"ANTHROPIC_BASE_URL": model.url}}})
    ask(world, "claude")
    assert model.entries()[0]["headers"]["x-api-key"] == "saved-api-key"
    assert world.kept("saved-api-key") == []
