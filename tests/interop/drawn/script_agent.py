"""A command agent that runs a script once, and waits for the test before and after it."""

import itertools
import json

from .account import quote, until

WRAPPER = """pause() { touch "$1"; until test -e "$1.go"; do sleep .02; done; }
if mkdir "$sync/started" 2> /dev/null; then
    pause "$sync/before"
    sh -e "$sync/script" > "$sync/output" 2>&1 || touch "$sync/failed"
    pause "$sync/after"
fi
errand report done ok"""


class ScriptAgent:
    def __init__(self, account, name, script):
        self.account = account
        self.name = name
        self.sync = account.root / name
        self.sync.mkdir()
        (self.sync / "script").write_text(script)
        program = ["sh", "-c", f"sync={quote(str(self.sync))}\n{WRAPPER}"]
        account.ask("agent", "add", name, "--writable", self.sync, "--", *program)
        account.note("the agent's script", script)

    def submit(self, *flags):
        run = ["--json", "run", "implement", "Do it", "--agent", self.name, "--detach", *flags]
        self.task_id = json.loads(self.account.errand(*run).stdout)["data"]["task"]["id"]

    def wait_for(self, pause):
        """Returns once the agent has paused `before` or `after` its script."""
        polls = itertools.count(1)

        def has_paused():
            if next(polls) % 100 == 0:
                task = self.account.task(self.task_id)
                assert task["state"] in ["submitted", "working"], f"it ended early: {task}"
            return (self.sync / pause).exists()

        until(has_paused, f"the agent pauses {pause} its script")
        if (self.sync / "failed").exists():
            output = (self.sync / "output").read_text(errors="replace")
            raise AssertionError(f"the agent's script failed: {output}")

    def resume(self, pause):
        (self.sync / f"{pause}.go").touch()
