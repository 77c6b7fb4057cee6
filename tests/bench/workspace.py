"""Writing tasks, against doing the same work without errand."""

import itertools
import os
import shlex
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

from harness import TOOLS, Bench, Disk, Row, Sample, compare

DEBIAN_GO = Path("/usr/share/gocode/src")
IMPLEMENT = "errand run implement Edit --agent bot"
FILES = 100_000
TASKS = 20


def add_bot(bench: Bench, script: str) -> None:
    bench.sh(f"errand agent add bot -- sh -ec {shlex.quote(f'{script}; errand report done ok')}")


def put_on_path(bench: Bench, folder: Path) -> None:
    bench.env["PATH"] = f"{folder}:{bench.env['PATH']}"


def task(bench: Bench, changed: str, flags: str = "") -> Sample:
    """Times one task, whose branch must change the file `changed` and no other."""
    sample = bench.time(f"{IMPLEMENT} {flags}", "completed")
    branch = bench.json("task get last")["task"]["branch"]
    assert bench.sh(f"git diff --name-only main {branch}") == f"{changed}\n"
    return sample


def edit_and_check(bench: Bench, name: str, file: str, line: str, check: str, passed: str) -> Row:
    """Adds `line` to a file and runs `check`. In the line, $n is a number new to every cache."""
    edit = f'n=$(date +%s%N); echo "{line}" >> {file}'
    bench.sh("git add .; git commit -qm Import")
    add_bot(bench, edit)

    def errand() -> Sample:
        sample = task(bench, file, f"--check {shlex.quote(check)}")
        assert passed in bench.sh("errand task logs last")
        return sample

    def user() -> Sample:
        sample = bench.time(f"sh -ec {shlex.quote(f'{edit}; {check} 2>&1')}", passed)
        # So that the next task starts from what the user has built.
        bench.sh("git commit -qam Edit")
        return sample

    peer, ours = compare(user, errand, rounds=5)
    work = f"A task that edits one file and checks, in {name}"
    return Row(work, ours, "The same in the user's warm tree", peer, 1.2, allowance_seconds=0.5)


def rust(bench: Bench) -> Iterator[Row]:
    put_on_path(bench, Path(os.environ["RUST_SYSROOT"]) / "bin")
    bench.sh(f"mkdir ~/.cargo; cp -R {TOOLS}/bench-crates/registry ~/.cargo")
    bench.sh("tar xf ~/.cargo/registry/cache/*/semver-*.crate --strip-components 1")
    bench.sh("echo /target > .gitignore; cargo fetch --quiet --offline --locked")
    line = "pub fn edited_$n() {}"
    yield edit_and_check(bench, "semver (Rust)", "src/lib.rs", line, "cargo test", "test result")


def node(bench: Bench) -> Iterator[Row]:
    bench.sh(f"cp -a {TOOLS}/bench-npm/node_modules .; cp -R node_modules/qs/. .")
    bench.sh("rm -r node_modules/qs; echo node_modules > .gitignore")
    check = "npx tape 'test/**/*.js'"
    line = "exports.edited$n = true;"
    yield edit_and_check(bench, "qs (Node)", "lib/parse.js", line, check, "# ok")


def python(bench: Bench) -> Iterator[Row]:
    bench.sh(f"tar xf {TOOLS}/bench-sources/click-*.tar.gz --strip-components 1")
    bench.sh("printf '.venv\\n__pycache__\\n' > .gitignore; /usr/bin/python3 -m venv .venv")
    bench.sh(f".venv/bin/pip install -q --no-index -f {TOOLS}/bench-wheels -e . pytest")
    check = ".venv/bin/pytest -q"
    line = "EDITED_$n = True"
    yield edit_and_check(bench, "click (Python)", "src/click/core.py", line, check, " passed")


def go(bench: Bench) -> Iterator[Row]:
    """Debian's sources stand in for the module proxy's."""
    put_on_path(bench, TOOLS / "go/env/go/bin")
    module, version = "github.com/spf13/pflag", "v1.0.5"
    proxy = bench.root / "proxy"
    versions = proxy / module / "@v"
    versions.mkdir(parents=True)
    (versions / f"{version}.mod").write_bytes((DEBIAN_GO / module / "go.mod").read_bytes())
    with zipfile.ZipFile(versions / f"{version}.zip", "w") as archive:
        for path in (DEBIAN_GO / module).iterdir():
            archive.write(path, f"{module}@{version}/{path.name}")
    # What is left out, Windows support and the doc package, needs further modules.
    bench.sh(f"cp {DEBIAN_GO}/github.com/spf13/cobra/*.go .; rm command_win.go")
    bench.sh("go telemetry off; go mod init github.com/spf13/cobra 2>&1")
    bench.sh(f"go mod edit -go 1.15 -require {module}@{version}")
    bench.sh(f"GOPROXY={proxy.as_uri()} GOSUMDB=off GOFLAGS=-modcacherw go mod tidy 2>&1")
    # That test expects a write to be refused, and root's is not.
    check = "go test -count=1 -skip TestFailGenFishCompletionFile ./..."
    line = "func Edited$n() {}"
    yield edit_and_check(bench, "cobra (Go)", "command.go", line, check, "ok  ")


def disk(bench: Bench, folder: Path) -> float:
    return int(bench.sh(f"du -sk {folder}").split()[0]) / 1024


def large(bench: Bench) -> Iterator[Row]:
    for n in range(FILES):
        (bench.project / f"d{n // 100}").mkdir(exist_ok=True)
        (bench.project / f"d{n // 100}/f{n}.rs").write_text(f"// {n}\n")
    bench.sh("git add .; git -c gc.auto=0 commit -qm Grow; git repack -adq")
    file = "d0/f0.rs"
    work = f"date +%s%N >> {file}; git commit -qam Edit"
    add_bot(bench, work)

    # The root holds errand's state, the repository and the home folder.
    before = disk(bench, bench.root)
    for _ in range(TASKS):
        task(bench, file)
    held = disk(bench, bench.root) - before

    worktrees = itertools.count()

    def errand() -> Sample:
        bench.sh("sync")
        return task(bench, file)

    def git() -> Sample:
        bench.sh("sync")
        name = f"w{next(worktrees)}"
        script = f"git worktree add -q ../{name}; cd ../{name}; {work}; git show --stat"
        return bench.time(f"sh -ec '{script}'", file)

    ours, peer = compare(errand, git, rounds=3)
    name = f"A writing task in a {FILES:,}-file repository, after the first"
    yield Row(name, ours, "`git worktree add`, edit and commit", peer, 0.2)
    checkout = Disk(disk(bench, bench.root / "w0"))
    yield Row(f"Disk held by {TASKS} finished tasks there", Disk(held), "One checkout", checkout, 2)


def small(bench: Bench) -> Iterator[Row]:
    add_bot(bench, "date +%s%N >> file")
    codex = f"{TOOLS}/interop-npm/node_modules/.bin/codex sandbox --"
    # Codex leaves out part of its work if its own folder is in /tmp.
    with tempfile.TemporaryDirectory(dir=TOOLS) as codex_home:
        bench.env["CODEX_HOME"] = codex_home
        bench.time(f"{codex} echo confined", "confined")
        ours, peer = compare(
            lambda: task(bench, "file"), lambda: bench.time(f"{codex} true"), rounds=30
        )
    yield Row("A writing task in a small repository", ours, "`codex sandbox -- true`", peer, 0.75)


ROWS = [rust, node, python, go, large, small]
