"""Real projects, with default settings: they run as they do for their user, and are not harmed."""

import functools
import hashlib
import json
import os
import re
import shlex
import stat
import subprocess
import time

import projects
import pytest
from clis import connect, done
from conftest import PATIENCE, World, write
from machines import AS_ORDINARY_USER, MATRIX, UBUNTU, Machine, on
from projects import BROKEN, RIGHT, SECRET, WRONG, sh

BUILT = ["cargo", "go", "cmake", "cmake_library"]
CLEANABLE = ["uv", "uv_with_hatchling", "npm", "pnpm", "maven", *BUILT]
KINDS = [*CLEANABLE, "pip", "pip_flat", "submodule", "lfs", "git_crypt"]

ERRANDS_OWN = (".local/share/errand", ".cache/errand")
TOOLCHAINS = (".rustup/toolchains/", "sdk/")
"""Hundreds of megabytes, which are compared by size and time alone."""
GIT = "src/shop/.git/"


class User:
    """Someone whose project fails its test. They have run the test, so their tree is warm."""

    def __init__(self, world, kind):
        self.world = world
        (world.home / "src").mkdir()
        world.project = world.project.rename(world.home / "src/shop")
        write(world.home, {".gitconfig": "[user]\nname = Test\nemail = test@example.com\n"})
        self.project = getattr(projects, kind)(world)
        world.commit({})
        commands = filter(None, [self.project.afresh, self.project.command])
        self.outputs = [sh(world, f"! ({command})") for command in commands]
        assert all(totals(output) == [-1] for output in self.outputs), self.outputs
        assert world.git("status --porcelain") == ""

    def on_machine(self, machine):
        machine.set_up(self.world)
        return self

    def change(self, formula):
        """A shell command that puts `formula` in place of the broken one."""
        return f"sed -i 's/{BROKEN}/{formula}/' {self.project.source}"

    def add_bot(self, script, grants=""):
        script = shlex.quote(f"{script} && errand report done Ok")
        self.world.errand(f"agent add bot --force {grants} -- sh -c {script}")

    def errand(self, *argv, code=0):
        """Runs errand without root's powers, and returns the task."""
        launcher = self.world.launcher or AS_ORDINARY_USER
        try:
            ran = self.world.run([*launcher, os.environ["ERRAND"], "--json", *argv], code)
        except AssertionError:
            print(sh(self.world, f"{os.environ['ERRAND']} task logs last || true"))
            raise
        return json.loads(ran.stdout)["data"]["task"]

    def run(self, *argv, code=0):
        """Runs a task to its end, and checks that it changed nothing of the user's."""
        before = self.files()
        task = self.errand("run", *argv, code=code)
        after = self.files()
        new = {name for name in after.keys() - before.keys() if not is_delivery(name)}
        changed = {name for name in before if after.get(name) != before[name]}
        assert sorted(new | changed) == []
        assert task["authority_enforced"]
        return task

    def fix_ci(self, command=None, agent="bot", code=0):
        command = command or self.project.command
        return self.run("fix-ci", "--command", command, "--agent", agent, code=code)

    def log(self, task):
        """What the task printed, as plain text."""
        log = self.world.errand(f"task logs {task['id']}").stdout
        return re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", "", log)

    def files(self):
        """The state of everything in the home folder, the project included."""
        files = {}
        for folder, folders, names in os.walk(self.world.home):
            prefix = os.path.join(folder, "").removeprefix(f"{self.world.home}/")
            folders[:] = [name for name in folders if prefix + name not in ERRANDS_OWN]
            for name in folders + names:
                files[prefix + name] = state(os.path.join(folder, name), prefix)
        return files

    def assert_has_exactly_the_fix(self, task):
        world, source, branch = self.world, self.project.source, task["branch"]
        assert task["state"] == "completed"
        assert world.git(f"rev-parse {branch}^") == world.git("rev-parse main")
        assert world.git(f"diff --name-only main {branch}") == source
        fixed = (world.project / source).read_text().replace(BROKEN, RIGHT)
        assert sh(world, f"git cat-file --filters {branch}:{source}") == fixed

    def git_bytes(self, words):
        return subprocess.check_output(
            ["git", *words.split()], cwd=self.world.project, env=self.world.env
        )


def state(path, prefix):
    info = os.lstat(path)
    if stat.S_ISLNK(info.st_mode):
        return os.readlink(path)
    if not stat.S_ISREG(info.st_mode):
        return info.st_mode
    if prefix.startswith(TOOLCHAINS):
        return info.st_mode, info.st_size, info.st_mtime_ns
    with open(path, "rb") as file:
        digest = hashlib.file_digest(file, "sha1").digest()
    # git renews the time of an object that it is asked to store again.
    return info.st_mode, digest, None if prefix.startswith(GIT) else info.st_mtime_ns


def is_delivery(name):
    """Whether errand has to add this path in order to keep its state or deliver a branch."""
    in_git = (f"{GIT}{folder}" for folder in ("objects", "refs", "logs", "lfs"))
    return name in (".local", ".local/share", ".cache") or name.startswith(tuple(in_git))


def totals(output):
    """What each run of the project's test worked out."""
    return [int(total) for total in re.findall(r"total is (-?\d+)", output)]


@pytest.fixture(scope="module")
def shared_user(tmp_path_factory):
    """Sets each project up once. Tests can share it, as each checks that it is left unchanged."""
    return functools.cache(lambda kind: User(World(tmp_path_factory.mktemp(kind)), kind))


@pytest.fixture(params=[True, False], ids=["mounts", "no_namespaces"])
def has_mounts(request):
    return request.param


@pytest.fixture
def user_of(shared_user, has_mounts):
    return lambda kind: shared_user(kind).on_machine(Machine("9") if has_mounts else UBUNTU)


@pytest.mark.parametrize("kind", KINDS)
def test_a_right_fix_reaches_a_branch_and_only_what_changed_is_built(user_of, has_mounts, kind):
    user = user_of(kind)
    project = user.project
    user.add_bot(f"! ({project.command}) && {user.change(RIGHT)} && {project.command}")
    task = user.fix_ci()
    user.assert_has_exactly_the_fix(task)
    log = user.log(task)
    # The agent before and after its fix, and then the check.
    assert totals(log)[-3:] == [-1, 5, 5], log
    if kind in BUILT:
        assert project.rebuilt in log
        for step in project.reused:
            assert step in user.outputs[0], "a cold build must print it"
            assert step not in log or (step in project.bound_to_path and not has_mounts)


@on(MATRIX)
@pytest.mark.parametrize("kind", ["uv", "npm"])
def test_a_fix_is_checked_on_every_machine(shared_user, kind, machine):
    user = shared_user(kind).on_machine(machine)
    user.add_bot(user.change(RIGHT))
    task = user.fix_ci()
    user.assert_has_exactly_the_fix(task)
    assert totals(user.log(task))[-1] == 5


@pytest.mark.parametrize("kind", KINDS)
def test_a_wrong_fix_fails(user_of, kind):
    user = user_of(kind)
    branches = user.world.git("branch")
    user.add_bot(user.change(WRONG))
    task = user.fix_ci(code=80)
    assert totals(user.log(task))[-1] == 6
    assert user.world.git("branch") == branches


@pytest.mark.parametrize("kind", CLEANABLE)
def test_what_was_lent_can_be_removed_and_made_again(user_of, kind):
    user = user_of(kind)
    afresh = user.project.afresh
    user.add_bot(f"{user.change(RIGHT)} && {afresh}")
    task = user.fix_ci(afresh)
    user.assert_has_exactly_the_fix(task)
    assert totals(user.log(task))[-2:] == [5, 5]


@pytest.mark.parametrize("kind", ["cargo", "cmake"])
def test_the_user_s_newer_build_does_not_pass_for_a_wrong_fix(world, has_mounts, kind):
    user = User(world, kind).on_machine(Machine("9") if has_mounts else UBUNTU)
    command, signals = user.project.command, world.root / "signals"
    signals.mkdir()
    pause = f"touch {signals}/edited && until test -e {signals}/built; do sleep 0.05; done"
    user.add_bot(f"{user.change(WRONG)} && {pause}", f"--writable {signals}")
    task = user.errand("run", "fix-ci", "--command", command, "--agent", "bot", "--detach")
    deadline = time.monotonic() + PATIENCE
    while not (signals / "edited").exists():
        assert world.json("task get last")["task"]["state"] in ("submitted", "working")
        assert time.monotonic() < deadline
        time.sleep(0.05)
    try:
        assert totals(sh(world, f"{user.change(RIGHT)} && {command}")) == [5]
    finally:
        (signals / "built").touch()
    world.errand("task wait last", code=80)
    assert totals(user.log(task))[-1] == 6


@pytest.mark.parametrize(
    ("kind", "before"),
    [
        ("cargo", "cargo fetch"),
        ("go", "go mod download"),
        ("pnpm", "pnpm add -w --offline ms@2.1.3"),
    ],
)
def test_a_copy_of_a_store_serves_a_run_that_can_download(shared_user, kind, before):
    user = shared_user(kind).on_machine(UBUNTU)
    work = f"{before} && git checkout -q . && {user.change(RIGHT)}"
    user.add_bot(work, "--host 127.0.0.1:9")
    user.assert_has_exactly_the_fix(user.fix_ci())


def deliver(user, committer):
    """A task whose fix is committed by errand, or by the agent with the git of its run."""
    if committer == "errand":
        user.add_bot(user.change(RIGHT))
        task = user.fix_ci()
    else:
        is_clean = 'test -z "$(git status --porcelain)"'
        user.add_bot(f"{is_clean} && {user.change(RIGHT)} && git commit -qam Mend && {is_clean}")
        task = user.run("implement", "Mend it", "--check", user.project.command, "--agent", "bot")
        assert user.world.git(f"log --format=%s main..{task['branch']}") == "Mend"
    return task


@pytest.mark.parametrize("committer", ["errand", "agent"])
def test_an_lfs_file_is_delivered_as_a_pointer_to_the_user_s_store(world, committer):
    user = User(world, "lfs")
    task = deliver(user, committer)
    fixed = (world.project / user.project.source).read_bytes().replace(b"a - b", b"a + b")
    oid = hashlib.sha256(fixed).hexdigest()
    pointer = world.git(f"cat-file blob {task['branch']}:{user.project.source}")
    assert pointer.splitlines()[1:] == [f"oid sha256:{oid}", f"size {len(fixed)}"]
    world.errand("project clean")
    assert (world.project / ".git/lfs/objects" / oid[:2] / oid[2:4] / oid).read_bytes() == fixed
    user.assert_has_exactly_the_fix(task)


def assert_no_object_holds_the_secret(user):
    objects = user.git_bytes("cat-file --batch-all-objects --batch")
    assert b"filter=git-crypt" in objects
    assert SECRET.encode() not in objects


@pytest.mark.parametrize("committer", ["errand", "agent"])
def test_a_git_crypt_file_is_delivered_encrypted(world, committer):
    user = User(world, "git_crypt")
    task = deliver(user, committer)
    blob = user.git_bytes(f"cat-file blob {task['branch']}:{user.project.source}")
    assert blob.startswith(b"\0GITCRYPT\0")
    assert_no_object_holds_the_secret(user)
    user.assert_has_exactly_the_fix(task)


def test_a_failed_task_s_git_crypt_file_is_kept_encrypted(world):
    user = User(world, "git_crypt")
    user.add_bot(user.change(WRONG))
    task = user.fix_ci(code=80)
    kept = world.git(f"cat-file --filters refs/errand/tasks/{task['id']}:{user.project.source}")
    assert WRONG in kept
    assert_no_object_holds_the_secret(user)


@pytest.mark.parametrize(("cli", "kind"), [("claude", "uv"), ("codex", "pnpm")])
def test_a_real_agent_runs_the_project_s_tests(world, cli, kind):
    user = User(world, kind)
    test = {"shell": user.project.command}
    model = connect(world, cli, [test, {"shell": user.change(RIGHT)}, test, done()])
    task = user.fix_ci(agent=cli)
    user.assert_has_exactly_the_fix(task)
    briefed, tested, _, tested_again = map(totals, model.requests()[:4])
    assert briefed, "the brief quotes the failure"
    assert tested == [*briefed, -1]
    assert tested_again == [*tested, 5]
