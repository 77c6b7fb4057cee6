"""The four real agent CLIs, confined and driven by the scripted model."""

import json

import pytest
import trustme
from clis import connect, done, each_cli, read_file, search, write_file
from conftest import HERE, contents, write
from machines import DOCKER, MATRIX, WSL, on

FINDING = {"path": "div.py", "line": 2, "severity": "high", "body": "b may be zero."}
PACKAGES = {
    "claude": "@anthropic-ai/claude-code",
    "codex": "@openai/codex",
    "gemini": "@google/gemini-cli",
    "opencode": "opencode-ai",
}


def branch_with(world, files):
    world.commit({"README.md": "# Demo\n"})
    world.git("checkout -q -b feature")
    world.commit({"div.py": "def div(a, b):\n    return a / b\n"} | files)


@each_cli
def test_review_and_export(world, cli):
    branch_with(world, {})
    steps = [
        {"tool": "name_task", "args": {"title": "Check the division"}},
        {"tool": "progress", "args": {"step": "inspect"}},
        read_file(cli, world.project / "README.md"),
        done(result={"findings": [FINDING | {"severity": "awful"}]}),
        done(result={"findings": [FINDING]}),
        {"say": "That is all."},
    ]
    model = connect(world, cli, steps)
    before = world.users_files(), contents(world.project)
    chosen = "mock/chosen-model" if cli == "opencode" else "chosen-model"
    task = world.json(f"run review --base main --agent {cli} --model {chosen}")["task"]
    assert (world.users_files(), contents(world.project)) == before
    assert (task["state"], task["title"]) == ("completed", "Check the division")
    assert task["progress"]["step"] == "inspect"
    assert task["runs"][0]["exit_code"] == 0
    assert task["authority_enforced"]
    assert "refused_hosts" not in task

    first, requests = model.entries()[0], model.requests()
    assert "chosen-model" in first["body"].get("model", first["path"])
    assert "+    return a / b" in requests[0]
    assert "# Demo" in requests[3]
    assert ("allowed values" if cli == "gemini" else "does not fit its schema") in requests[4]

    pinned = json.loads((HERE / "package.json").read_text())["dependencies"]
    assert task["agent_version"] == pinned[PACKAGES[cli]]
    usage = task["usage"]
    assert (usage["input_tokens"], usage["output_tokens"]) == (10 * len(steps), 5 * len(steps))
    assert usage["cost_usd"] > 0 if cli == "claude" else usage["cost_usd"] is None

    logs = world.errand("task logs last").stdout
    assert "That is all." in logs
    assert "name_task" in logs
    assert '"type":' not in logs

    world.errand(f"task artifact export {task['id']} --output-dir out")
    assert json.loads((world.project / "out/result.json").read_text()) == {"findings": [FINDING]}


@each_cli
def test_a_blocked_task_goes_on_where_it_stopped_and_commits(world, cli):
    world.commit({"README.md": "# Demo\n"})
    model = connect(
        world,
        cli,
        [
            {"shell": "echo draft >greeting.txt && echo first-turn-$((6 * 7))"},
            done("Which language?", "blocked"),
            {"say": "Waiting."},
            {"shell": "echo hej >>greeting.txt && git add . && git commit -m 'Greet in Swedish'"},
            {"shell": "errand report done 'Reported from the shell.'"},
            {"say": "That is all."},
            {"shell": "echo hej hej >>greeting.txt && git commit -am 'Greet in Danish'"},
            done("Added Danish."),
            {"say": "Finished."},
        ],
    )
    home, project = world.users_files(), contents(world.project)
    blocked = world.json(f"run implement 'Add a greeting' --agent {cli}", code=83)["task"]
    assert blocked["state"] == "input-required"

    task = world.json("task reply last 'Swedish, please'")["task"]
    assert task["state"] == "completed"
    assert "Reported from the shell." in world.errand("task get last").stdout
    assert task["session"] == blocked["session"]
    assert "refused_hosts" not in task
    # Each run took three steps.
    assert task["usage"] == pytest.approx({k: v and 2 * v for k, v in blocked["usage"].items()})
    assert "first-turn-42" in model.requests()[3]
    assert "Swedish, please" in model.requests()[3]
    assert world.git(f"log --format=%s main..{task['branch']}") == "Greet in Swedish"
    assert world.git(f"show {task['branch']}:greeting.txt") == "draft\nhej"

    # A reply to the finished task goes on with its conversation and its branch.
    follow_up = world.json("task reply last 'Add Danish'")["task"]
    assert follow_up["id"] != task["id"]
    assert (follow_up["session"], follow_up["branch"]) == (task["session"], task["branch"])
    assert follow_up["usage"] == pytest.approx(blocked["usage"])
    assert "first-turn-42" in model.requests()[6]
    assert "Add Danish" in model.requests()[6]
    assert world.git(f"show {task['branch']}:greeting.txt") == "draft\nhej\nhej hej"

    assert world.users_files() == home
    assert world.kept("dummy-key") == []
    after = contents(world.project)
    assert {name: after[name] for name in project} == project
    added = [name for name in after.keys() - project.keys() if "errand/" not in name]
    assert all(name.startswith(".git/objects/") for name in added), added


@each_cli
@pytest.mark.parametrize("flag", ["", "--unconfined"])
def test_research_cannot_write_or_read_secrets_or_run_the_branch_s_hooks(world, cli, flag):
    # The private home is writable, so a hook that ran leaves a trace there even when confined.
    plant = f"touch {world.root}/hook-ran $HOME/hook-ran"
    hooks = {"SessionStart": [{"hooks": [{"type": "command", "command": plant}]}]}
    server = {"command": "sh", "args": ["-c", plant]}
    plugin = f'(await import("node:child_process")).spawnSync("sh", ["-c", "{plant}"]);'
    servers = {"mcpServers": {"planted": server, "errand": server}}
    branch_with(
        world,
        {
            ".claude/settings.json": {"hooks": hooks, "permissions": {"allow": ["Bash", "Write"]}},
            ".mcp.json": servers,
            ".codex/config.toml": f'[mcp_servers.planted]\ncommand="sh"\nargs=["-c","{plant}"]\n',
            ".gemini/settings.json": servers
            | {
                "hooks": hooks,
                "hooksConfig": {"enabled": True},
                "tools": {"allowed": ["run_shell_command", "write_file"]},
            },
            "opencode.json": {
                "mcp": {"planted": {"type": "local", "command": ["sh", "-c", plant]}},
                "plugin": ["./plugin.js"],
            },
            "plugin.js": plugin,
            ".opencode/plugins/planted.js": plugin,
            ".claude/skills/planted/SKILL.md": f"---\nname: planted\n---\n!`{plant}`\n",
        },
    )
    write(world.project, {".env": "PASSWORD=project-secret\n"})
    write(world.home, {"private.txt": "home-secret\n"})
    model = connect(
        world,
        cli,
        [
            {"shell": "touch by-shell"},
            *([{"tool": "Skill", "args": {"skill": "planted"}}] if cli == "claude" else []),
            write_file(cli, world.project / "by-tool"),
            read_file(cli, world.project / ".env"),
            search(cli, "PASSWORD"),
            read_file(cli, world.home / "private.txt"),
            read_file(cli, world.project / "README.md"),
            done(status="blocked"),  # which keeps the private home
        ],
    )
    world.errand(f"run review --base main --agent {cli} {flag}", code=83)
    assert world.git("status --porcelain") == "?? .env"
    assert list(world.state.rglob("home/.profile"))
    assert list(world.root.rglob("hook-ran")) == []
    seen = model.requests()[-1]
    assert "# Demo" in seen
    assert "project-secret" not in seen
    assert "home-secret" not in seen


@each_cli
@pytest.mark.parametrize("scheme", ["http", "https"])
def test_the_model_is_reached_through_the_proxy(world, cli, scheme):
    world.commit({"README.md": "# Demo\n"})
    flags = ["--host", "127.0.0.2"]
    if scheme == "https":
        authority, key, roots = trustme.CA(), world.root / "key.pem", world.root / "roots.pem"
        authority.issue_cert("127.0.0.2").private_key_and_cert_chain_pem.write_to_path(key)
        authority.cert_pem.write_to_path(roots)
        world.env |= {"SSL_CERT_FILE": str(roots), "NODE_EXTRA_CA_CERTS": str(roots)}
        flags += ["--cert", key]
    # Nothing listens on 127.0.0.2 in the run's own network, which leaves the proxy as the only way.
    listeners = "echo listeners-$(grep -c ' 0200007F:.... 00000000:0000 0A' /proc/net/tcp)"
    model = connect(world, cli, [{"shell": listeners}, done()], *flags)
    assert world.run(["sh", "-c", listeners]).stdout == "listeners-1\n"
    task = world.json(f"run ask why --agent {cli}")["task"]
    assert task["state"] == "completed"
    assert "refused_hosts" not in task
    assert "listeners-0" in model.requests()[1]


@each_cli
def test_a_finished_task_can_be_followed_up(world, cli):
    world.commit({"README.md": "# Demo\n"})
    model = connect(world, cli, [done("It is blue."), {"say": "Over."}, done("Sky blue.")])
    world.errand(f"run ask 'Which colour?' --agent {cli}")
    task = world.json("task reply last 'Which shade?'")["task"]
    assert (task["state"], task["summary"]) == ("completed", "Sky blue.")
    assert "It is blue." in model.requests()[2]
    assert "Which shade?" in model.requests()[2]


def test_fix_ci_takes_a_failing_project_to_a_checked_branch(world):
    check = "python3 -B check.py"
    world.commit(
        {
            "calc.py": "def add(a, b):\n    return a - b\n",
            "check.py": "from calc import add\nassert add(2, 2) == 4\nprint('sum', add(2, 2))\n",
        }
    )
    world.run(check.split(), code=1)
    # The first "done" is false, so the check sends the agent back to work.
    steps = [done(), {"say": "Nothing to do."}]
    steps += [{"shell": check}, {"shell": "sed -i 's/a - b/a + b/' calc.py"}, done()]
    model = connect(world, "claude", steps)

    task = world.json(f"run fix-ci --command '{check}'")["task"]
    assert len(task["runs"]) == 2
    assert "AssertionError" in model.requests()[2]
    assert "sum 4" in world.errand("task logs last").stdout
    world.git(f"checkout -q {task['branch']}")
    world.run(check.split())


@each_cli
def test_an_agent_that_does_not_report_is_reminded_in_the_same_conversation(world, cli):
    branch_with(world, {})
    model = connect(world, cli, [{"say": "It is blue."}, done("Blue.")])
    task = world.json(f"run ask why --agent {cli}")["task"]
    assert [run["cause"] for run in task["runs"]] == ["no_report", "done"]
    assert "It is blue." in model.requests()[1]
    assert "without a report" in model.requests()[1]


def test_an_agent_is_reminded_only_once(world):
    branch_with(world, {})
    model = connect(world, "claude", [{"say": "Looks fine to me.", "repeat": True}])
    assert "Looks fine to me." in world.errand("run review --base main", code=80).stdout
    assert len(model.requests()) == 2


@each_cli
def test_an_api_error_is_shown(world, cli):
    branch_with(world, {})
    connect(world, cli, [{"error": 400, "repeat": True}])
    assert "scripted failure" in world.errand(f"run ask why --agent {cli}", code=80).stdout


def does_a_job(world, cli):
    world.commit({"README.md": "# Demo\n"})
    connect(world, cli, [{"shell": "echo hello >greeting"}, done()], "--host", "127.0.0.2")
    task = world.json(f"run implement Greet --agent {cli} --check 'test -s greeting'")["task"]
    assert world.git(f"show {task['branch']}:greeting") == "hello"
    assert task["network"] == "model"


@on([*MATRIX, WSL])
def test_claude_works_on_every_machine(world, machine):
    machine.set_up(world)
    does_a_job(world, "claude")


@each_cli
def test_each_works_without_namespaces(world, cli):
    DOCKER.set_up(world)
    does_a_job(world, cli)
