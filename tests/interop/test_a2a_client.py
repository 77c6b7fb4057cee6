"""errand as a client of agents on the official A2A SDKs."""

import json
import shutil
import sys

import pytest
from conftest import HERE, TOOLS

PEERS = {
    "1.0-jsonrpc": (sys.executable, "peer_agent.py", "--binding jsonrpc"),
    "1.0-rest": (sys.executable, "peer_agent.py", "--binding http+json"),
    "1.0-rest-tenant": (sys.executable, "peer_agent.py", "--binding http+json --tenant acme"),
    "0.3": (TOOLS / "interop-0.3/bin/python", "peer_agent_03.py", ""),
}


@pytest.fixture(params=PEERS)
def echo(request, world):
    """A world whose agent `echo` is on the Python SDK."""
    python, script, flags = PEERS[request.param]
    world.errand(f"agent add echo {world.peer(python, HERE / script)} {flags}")
    world.version = request.param[:3]
    return world


def saved(world, task, artifact):
    world.errand(f"task artifact save {task} {artifact} --output ./artifact.txt --force")
    return (world.project / "artifact.txt").read_text()


def test_streams_of_every_kind_of_part(echo):
    inspected = echo.json("agent inspect echo --refresh")
    assert inspected["interface"]["version"] == echo.version
    (echo.project / "notes.txt").write_text("echo from a file")
    (echo.project / "image.png").write_bytes(b"\x89PNG\xff")
    for message, code in [
        ("'Show progress'", 80),
        ("""--part text="echo analyze" --json-part '{"priority":"low"}'""", 0),
        ("--file ./notes.txt --mime text/plain", 0),
        ("'echo image' --file-bytes ./image.png --mime image/png", 0),
        ("'echo Try anyway' --force", 0),
    ]:
        *events, result = echo.lines(f"stream echo {message} --ndjson", code)
        assert result["kind"] == "stream_result"
        assert result["data"]["event_count"] == len(events) >= 2
        task = result["data"]["task"]["id"]
        sent = echo.json(f"task get {task} --agent echo --remote --history-length 5")
        assert sent["history"][0]["role"] == "user"
        assert ("iVBOR/8=" in json.dumps(sent["raw"])) == ("image.png" in message)
    statuses = echo.json("events list --type a2a.stream.status")["events"]
    assert {event["type"] for event in statuses} == {"a2a.stream.status"}
    assert len(echo.json("task list --agent echo")["tasks"]) == 5
    context = result["data"]["task"]["context_id"]
    assert len(echo.json(f"task list --context {context} --state completed")["tasks"]) == 1


def test_chunks_and_files(echo):
    expected = "".join(f"line {n}\n" for n in range(1, 201))
    for command in ["stream", "send"]:
        task = echo.json(f"{command} echo 'chunks 200'")["task"]["id"]
        assert saved(echo, task, "chunks") == expected
        echo.errand(f"task get {task} --remote")
        assert saved(echo, task, "chunks") == expected

    echo.errand("send echo files")
    assert len(echo.json("task artifact list last")["artifacts"]) == 5
    assert echo.json("task artifact show last data")["artifact"]["parts"][0]["data"]["answer"] == 42
    echo.errand("task artifact export last --output-dir ./artifacts")
    files = {path.name: path.read_bytes() for path in (echo.project / "artifacts").iterdir()}
    assert files.pop("evil.bin") == b"\x00\x01\xfb\xff\xfe"
    assert [files.pop("report.txt"), files.pop("report-2.txt")] == [b"first\n", b"second\n"]
    assert json.loads(files.pop("remote.pdf.json"))["url"].endswith("/never-fetch.pdf")
    assert list(files) == ["data.json"]


def test_endings_and_replies(echo):
    assert "failed on request" in echo.errand("send echo fail", 80).stderr
    assert echo.json("stream echo reject", 80)["task"]["state"] == "rejected"
    for command in ["send", "stream"]:
        assert echo.json(f"{command} echo 'message hi'")["message"]["text"] == "hi"
    for word, reply in [
        ("ask", "task reply last blue"),
        ("auth", "task reply last blue"),
        ("ask", "stream echo blue --task last"),
    ]:
        echo.errand(f"send echo {word}", 83)
        echo.errand("task wait last", 83)
        echo.errand(reply)
        assert saved(echo, "last", "answer") == "blue"
    first = echo.json("task get last")["task"]
    again = echo.json("task reply last 'echo more'")["task"]
    assert (again["links"], again["context_id"]) == ([f"task:{first['id']}"], first["context_id"])


def test_waiting_and_cancelling(echo):
    one, two, long = (
        echo.json(f"send echo 'slow {seconds}' --detach")["task"]["id"] for seconds in (0.3, 1, 600)
    )
    echo.errand(f"task wait {one} {two} --agent echo --timeout 30s --interval 500ms --json")
    echo.errand(f"task wait {two} --local --timeout 10s --json")
    assert saved(echo, two, "slow") == "done"
    echo.errand(f"task wait {long} --timeout 200ms", 82)
    assert echo.json(f"task cancel {long} --agent echo")["task"]["state"] == "cancelled"
    echo.errand(f"task wait {long}", 81)
    echo.errand(f"task cancel {long}")
    echo.errand(f"task cancel {one}", 76)


def test_a_killed_client_is_taken_over(echo):
    for successor in ["task watch last", "gateway --once"]:
        client = echo.spawn("stream echo 'slow 1' --ndjson")
        client.stdout.readline()
        client.kill()
        echo.errand(successor)
        assert saved(echo, "last", "slow") == "done"


def test_listing_from_another_store(echo):
    listing = "task list --agent echo --remote --include-artifacts --page-size 2 --profile other"
    if echo.version == "0.3":
        assert "cannot list" in echo.errand(listing, 76).stderr
        return
    ids = [echo.json(f"send echo 'echo {n}'")["task"]["id"] for n in range(5)][::-1]
    first = echo.json(listing)
    second = echo.json(f"{listing} --page-token {first['next_page_token']}")
    assert [task["id"] for task in first["tasks"] + second["tasks"]] == ids[:4]
    assert [task["id"] for task in echo.json(f"{listing} --all")["tasks"]] == ids
    assert echo.errand(f"task artifact show {ids[4]} echo --profile other").stdout == "0\n"


def test_run_sends_a_brief(echo):
    task = echo.json("run ask 'echo my question' --agent echo")["task"]
    assert task["authority_enforced"] is False
    assert "my question\n\n---" in saved(echo, task["id"], "echo")


@pytest.mark.parametrize("binding", ["jsonrpc", "http+json"])
def test_the_js_sdk(world, binding):
    (world.root / "node_modules").symlink_to(TOOLS / "interop-npm/node_modules")
    script = shutil.copy(HERE / "peer_agent.mjs", world.root)
    world.errand(f"agent add js {world.peer('node', script)} --binding {binding}")
    for command in ["send js hello", "stream js hello"]:
        world.errand(command)
        assert saved(world, "last", "echo") == "you said hello"
    for reply in ["task reply last blue", "stream js blue --task last"]:
        assert "What is your answer?" in world.errand("stream js ask", 83).stderr
        world.errand(reply)
        assert saved(world, "last", "echo") == "you said blue"
