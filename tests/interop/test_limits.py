"""Usage limits and budgets, with the real agent CLIs."""

import pytest
from clis import connect, done, each_cli
from conftest import write
from machines import UBUNTU

WORK = {"shell": "echo draft >greeting.txt && echo first-turn-$((6 * 7))"}


@each_cli
def test_a_usage_limit_is_waited_out_in_the_same_conversation(world, cli):
    world.commit({"README.md": "# Demo\n"})
    steps = [{"limit": 1}, WORK, {"limit": 4}, {"shell": "echo hej >>greeting.txt"}, done()]
    model = connect(world, cli, steps)
    task = world.json(f"run implement Greet --agent {cli}")["task"]
    assert [run["cause"] for run in task["runs"]] == ["usage_limit", "usage_limit", "done"]
    assert "which resets at" in task["runs"][1]["reason"]
    _, _, refused, resumed, *_ = model.entries()
    assert resumed["time"] >= int(refused["time"]) + 4
    assert "Greet" in model.requests()[1]
    assert "first-turn-42" in model.requests()[3]
    assert world.git(f"show {task['branch']}:greeting.txt") == "draft\nhej"
    assert task["usage"]["output_tokens"] == 4 * 5


@each_cli
def test_a_budget_stops_the_agent_and_keeps_its_work(world, cli):
    world.commit({"README.md": "# Demo\n"})
    model = connect(world, cli, [WORK | {"repeat": True}])
    # Each call then costs 20 cents.
    write(
        world.home,
        {".config/errand/config.toml": "[prices.chosen-model]\ninput = 1e4\noutput = 2e4"},
    )
    chosen = "mock/chosen-model" if cli == "opencode" else "chosen-model"
    task = world.json(f"run implement Greet --agent {cli} --model {chosen} --budget 0.5", code=80)[
        "task"
    ]
    assert [run["cause"] for run in task["runs"]] == ["over_budget"]
    assert len(model.requests()) == 3
    assert task["usage"] == pytest.approx(
        {"input_tokens": 30, "output_tokens": 15, "cost_usd": 0.6}
    )
    assert world.git(f"show {task['saved_ref']}:greeting.txt") == "draft"


@each_cli
def test_a_stranger_s_key_is_refused_and_the_provider_cannot_be_reached_past_the_gateway(
    world, cli
):
    UBUNTU.set_up(world)
    world.commit({"README.md": "# Demo\n"})
    model = connect(world, cli, [{"shell": "python3 calls.py"}, done()], "--host", "127.0.0.2")
    steps = f"""
import glob, os, re, urllib.error, urllib.request
os.chdir(os.environ["HOME"])
settings = glob.glob(".codex/*.toml") + glob.glob(".config/*/*.json")
known = str(os.environ) + "".join(open(path).read() for path in settings)
gateway = re.search(r"http://127.0.0.1:[0-9]+/errand-[0-9a-f]+/model", known)[0]
for url in [gateway + "/v1/messages", "{model.url}/v1/messages"]:
    request = urllib.request.Request(url, b"{{}}", {{"x-api-key": "strangers-key"}})
    try:
        urllib.request.urlopen(request)
    except urllib.error.HTTPError as error:
        print("answer", error.code)
"""
    world.commit({"calls.py": steps})
    task = world.json(f"run ask why --agent {cli}")["task"]
    assert model.requests()[1].count("answer 403") == 2
    assert task["runs"][0]["warnings"] == [
        "the model gateway refused a call with its own x-api-key"
    ]
    assert all("strangers-key" not in entry["headers"].values() for entry in model.entries())


def test_gemini_does_without_the_model_that_chooses_for_it(world):
    world.commit({"README.md": "# Demo\n"})
    model = connect(world, "gemini", [done()], "--side", '{"limit": 9999}')
    (world.home / ".gemini/settings.json").unlink()
    assert len(world.json("run ask why --agent gemini")["task"]["runs"]) == 1
    assert '"limit"' in model.log.read_text()
