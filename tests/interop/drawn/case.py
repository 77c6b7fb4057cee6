"""One case: a drawn repository, one or two tasks in it, and a clean-up that must lose nothing."""

import subprocess
import tempfile
import traceback
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from random import Random

from .account import Account
from .faults import own_disk
from .history import assert_filtered, readable_text, stored_files
from .repository import draw_repository
from .snapshot import read_git_state, read_tree
from .task import Task


@dataclass
class Result:
    outcomes: list[str] = field(default_factory=list)
    failure: str | None = None


def run_case(seed, folder, plugin_cache):
    random, result = Random(seed), Result()
    has_own_disk = random.random() < 0.12
    with ExitStack() as stack:
        root = stack.enter_context(tempfile.TemporaryDirectory(dir=folder))
        account = Account(Path(root).resolve(), plugin_cache)
        if has_own_disk:
            stack.enter_context(own_disk(account.project))
        try:
            play(account, random, has_own_disk, result.outcomes)
        except Exception:
            replay = f"ERRAND_PROPERTY_SEED={seed} ERRAND_PROPERTY_CASES=1"
            lines = [f"Replay with {replay}", *account.transcript, traceback.format_exc()]
            result.failure = "\n".join(lines)
            with suppress(subprocess.TimeoutExpired):
                account.errand("project", "close", check=False)
    return result


def play(account, random, has_own_disk, outcomes):
    features, script = draw_repository(random)
    account.note("the repository", script)
    account.run("sh", "-ec", script)
    tasks = []
    for number in range(1, random.choice([1, 1, 1, 2]) + 1):
        task = Task(account, random, number, features, has_own_disk)
        task.play()
        assert_filtered(stored_files(account), features)
        tasks.append(task)
        outcomes.append(task.outcome())
    clean(account)
    assert_recoverable(account, tasks, features)


def clean(account):
    """Closing comes first, since `clean` leaves alone a task that is held."""
    before = read_tree(account.project), read_git_state(account)
    account.errand("project", "close")
    account.errand("project", "clean", "--older-than", "0s")
    assert before == (read_tree(account.project), read_git_state(account)), "`clean` did harm"


def assert_recoverable(account, tasks, features):
    for task in tasks:
        if task.state.get("unsaved"):
            account.errand("task", "apply", task.id, check=False)
            assert not account.task(task.id).get("unsaved"), "the save was not tried again"
    files = stored_files(account)
    assert_filtered(files, features)
    text = readable_text(files, features)
    text += b"\n".join(entry.content for entry in read_tree(account.project).values())
    for task in tasks:
        lost = [marker for marker in task.markers_for_refs() if marker.encode() not in text]
        assert not lost, f"the agent's work is lost: {lost}"
