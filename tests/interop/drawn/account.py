"""A user with an empty home folder and one project, and a record of what they typed."""

import json
import os
import shlex
import subprocess
import time

PATIENCE = 60
GIT_CONFIG = """\
[user]
name = Test
email = test@example.invalid
[init]
defaultBranch = main
[protocol "file"]
allow = always
"""


def quote(path):
    """A shell word for the path, itself valid UTF-8 even if the path is not."""
    name = os.fsencode(path)
    if name.decode(errors="replace") == path:
        return shlex.quote(path)
    escaped = "".join(chr(byte) if 31 < byte < 128 else f"\\{byte:03o}" for byte in name)
    return f'"$(printf {shlex.quote(escaped)})"'


def until(holds, what):
    deadline = time.monotonic() + PATIENCE
    while not holds():
        assert time.monotonic() < deadline, f"timed out waiting until {what}"
        time.sleep(0.01)


class Account:
    def __init__(self, root, plugin_cache):
        self.root = root
        self.project = root / "project"
        self.transcript = []
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(root / "home"),
            "ERRAND_HOME": str(root / "state"),
            "LANG": "C.UTF-8",
        }
        for name in ["project", "home", "state"]:
            (root / name).mkdir()
        (root / "home/.gitconfig").write_text(GIT_CONFIG)
        (root / "state/cache").symlink_to(plugin_cache)

    def note(self, title, text=""):
        self.transcript.append(f"# {title}\n{text}".rstrip())

    def run(self, *argv, folder=None, stdin=b"", check=True):
        done = subprocess.run(
            argv,
            cwd=folder or self.project,
            env=self.env,
            input=stdin,
            capture_output=True,
            timeout=PATIENCE,
            check=False,
        )
        assert not (check and done.returncode), (
            f"{str(argv)[:100]} exited {done.returncode}: {done.stderr.decode(errors='replace')}"
        )
        return done

    def git(self, *argv, **options):
        return os.fsdecode(self.run("git", *argv, **options).stdout).rstrip("\n")

    def errand(self, *argv, wrapper=(), check=True):
        """Runs a command that may change something, and records it."""
        done = self.run(*wrapper, os.environ["ERRAND"], *argv, check=check)
        said = done.stderr.decode(errors="replace") if done.returncode else ""
        self.note(f"errand {shlex.join(argv)}: exit {done.returncode}", said)
        return done

    def ask(self, *argv):
        """The output of a command that only reads."""
        return self.run(os.environ["ERRAND"], *argv).stdout

    def task(self, task_id):
        return json.loads(self.ask("--json", "task", "get", task_id))["data"]["task"]
