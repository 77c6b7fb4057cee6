"""Sets up each agent CLI as its user would, and writes steps for the scripted model."""

import pytest
from conftest import write

CLIS = ["claude", "codex", "gemini", "opencode"]
UNCOMPRESSED = "features.enable_request_compression=false"
QUIET = ["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1", "OPENCODE_DISABLE_MODELS_FETCH=1"]
each_cli = pytest.mark.parametrize("cli", CLIS)


def connect(world, cli, steps, *flags):
    """Starts the scripted model, points `cli` at it with an API key, and returns it."""
    model = world.model(steps, *flags)
    if cli == "claude":
        world.env |= {"ANTHROPIC_BASE_URL": model.url, "ANTHROPIC_API_KEY": "dummy-key"}
    elif cli == "codex":
        world.env["MOCK_KEY"] = "dummy-key"
        write(world.home, {".codex/config.toml": codex_config(model, 'env_key = "MOCK_KEY"')})
    elif cli == "gemini":
        world.env |= {"GOOGLE_GEMINI_BASE_URL": model.url, "GEMINI_API_KEY": "dummy-key"}
        settings = {"security": {"auth": {"selectedType": "gemini-api-key"}}}
        settings["model"] = {"name": "gemini-2.5-flash"}
        write(world.home, {".gemini/settings.json": settings})
    else:
        assert cli == "opencode", f"{cli} has no settings here"
        world.env["MOCK_KEY"] = "dummy-key"
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "models": {"usual": {}, "chosen-model": {}},
            "options": {"baseURL": f"{model.url}/v1", "apiKey": "{env:MOCK_KEY}"},
        }
        config = {"model": "mock/usual", "provider": {"mock": provider}}
        write(world.home, {".config/opencode/opencode.json": config})
    return model


def alone(world, cli, code=0):
    """Runs the CLI as its user would, without errand."""
    commands = {
        "claude": "claude --print go",
        "codex": f"codex exec -c analytics.enabled=false -c {UNCOMPRESSED} go",
        "gemini": "gemini --skip-trust --approval-mode yolo --prompt go",
        "opencode": "opencode run --title go go",
    }
    if cli == "opencode":
        # Or it waits for the npm registry.
        installed = {"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}
        files = {"package-lock.json": installed, "node_modules/.package-lock.json": {}}
        write(world.home / ".config/opencode", files)
        if (world.project / ".opencode").exists():
            write(world.project / ".opencode", files)
    return world.run(["env", *QUIET, *commands[cli].split()], code)


def codex_config(model, auth):
    return f"""model_provider = "mock"
[model_providers.mock]
name = "mock"
base_url = "{model.url}/v1"
{auth}
"""


def done(summary="Finished the job.", status="done", **fields):
    return {"tool": "job_done", "args": {"status": status, "summary": summary, **fields}}


def read_file(cli, path):
    return {
        "claude": {"tool": "Read", "args": {"file_path": str(path)}},
        "codex": {"shell": f"cat {path}"},
        "gemini": {"tool": "read_file", "args": {"file_path": str(path)}},
        "opencode": {"tool": "read", "args": {"filePath": str(path)}},
    }[cli]


def write_file(cli, path):
    return {
        "claude": {"tool": "Write", "args": {"file_path": str(path), "content": "x"}},
        "codex": {"shell": f"echo x >{path}"},
        "gemini": {"tool": "write_file", "args": {"file_path": str(path), "content": "x"}},
        "opencode": {"tool": "write", "args": {"filePath": str(path), "content": "x"}},
    }[cli]


def search(cli, pattern):
    return {
        "claude": {"tool": "Grep", "args": {"pattern": pattern, "output_mode": "content"}},
        "codex": {"shell": f"grep -r {pattern} ."},
        "gemini": {"tool": "grep_search", "args": {"pattern": pattern}},
        "opencode": {"tool": "grep", "args": {"pattern": pattern}},
    }[cli]
