"""errand against itself on a smaller input: no command may grow faster than its work."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing

from harness import Bench, Row, Sample, compare

TENFOLD = 12
"""The most that ten times the work may cost, with room for noise."""

COPIES = """
CREATE TEMP TABLE n AS WITH RECURSIVE n(i) AS (SELECT 2 UNION ALL SELECT i + 1 FROM n WHERE i < {0})
    SELECT i FROM n;
INSERT INTO tasks SELECT i, lower(hex(randomblob(8))), agent, lower(hex(randomblob(8))), state,
    project, created_at - i, updated_at, title, details, summary, phase FROM n, tasks;
INSERT INTO launches SELECT i, launch FROM n, launches;
INSERT INTO runs (id, task, started_at, phase_name, work, phase, spec, tail)
    SELECT lower(hex(randomblob(8))), i, started_at, phase_name, work, phase, spec, tail
    FROM n, runs;
INSERT INTO events (count, type, created_at, task, agent, payloads)
    SELECT 1, type, created_at, i, agent, payloads FROM n CROSS JOIN events;
"""


def pair(bench: Bench, fill: Callable[[Bench, int], None], *sizes: int) -> list[Bench]:
    benches = [Bench(bench.root / str(size)) for size in sizes]
    for each, size in zip(benches, sizes, strict=True):
        fill(each, size)
    return benches


def rows(
    sides: list[Bench], names: tuple[str, str], commands: dict[str, str], target: float, rounds: int
) -> Iterator[Row]:
    """Times each command, in human and in JSON form, and gives the slower."""

    def race(words: str, expect: str) -> list[Sample]:
        large, small = sides
        return compare(
            lambda: large.time(words, expect), lambda: small.time(words, expect), rounds=rounds
        )

    for words, expect in commands.items():
        forms = {form: race(form, expect) for form in (f"errand {words}", f"errand --json {words}")}
        form, (ours, peer) = max(forms.items(), key=lambda item: item[1][0].seconds)
        ours.peak_mib = sides[0].peak(form)
        yield Row(f"`{words}`, {names[0]}", ours, names[1], peer, target)


def store(bench: Bench) -> Iterator[Row]:
    def fill(bench: Bench, tasks: int) -> None:
        notes = "for n in 1 2 3 4 5 6; do errand report note $n; done; errand report done ok"
        bench.sh(f"errand agent add bot -- sh -c '{notes}'; errand run ask hello --agent bot")
        with closing(sqlite3.connect(bench.root / "errand/profiles/default/errand.db")) as database:
            database.executescript(COPIES.format(tasks))
            assert database.execute("SELECT count(*) FROM events").fetchone()[0] >= 10 * tasks

    commands = {"task get last": "hello", "task list": "hello", "events list": "run.settled"}
    sides = pair(bench, fill, 100_000, 100)
    yield from rows(sides, ("100,000 tasks and a million events", "100"), commands, 1.5, 50)


def repository(bench: Bench) -> Iterator[Row]:
    def fill(bench: Bench, files: int) -> None:
        for n in range(files):
            (bench.project / f"d{n // 100}").mkdir(exist_ok=True)
            (bench.project / f"d{n // 100}/f{n}.rs").write_text(f"// {n}\n")
        bench.sh("git add .; git -c gc.auto=0 commit -qm Grow; git repack -adq")
        bench.sh(f"for d in $(seq 0 49); do seq {files // 100} >> d$d/f$((d * 100)).rs; done")
        bench.sh("errand agent add bot -- sh -c 'echo x > new; errand report done ok'")

    commands = {
        "run ask x --agent echo": "completed",
        "run review --agent echo": "completed",
        "run implement x --agent bot --authority branch": "completed",
    }
    sides = pair(bench, fill, 100_000, 10_000)
    names = ("100,000 files and a 50,000-line diff", "a tenth")
    yield from rows(sides, names, commands, TENFOLD, 1)


def artifacts(bench: Bench) -> Iterator[Row]:
    def fill(bench: Bench, count: int) -> None:
        script = f"for n in $(seq {count}); do echo $n > $ERRAND_OUTPUT/a$n; done"
        bench.sh(f"errand agent add bot -- sh -c '{script}; errand report done ok'")

    commands = {
        "run ask x --agent bot": "completed",
        "task get last": "a1",
        "task artifact list last": "a999",
        "task artifact export last --output-dir ../out --force": "out",
        "task artifact export last --output-dir ../out --force --format html": "out",
    }
    sides = pair(bench, fill, 10_000, 1_000)
    yield from rows(sides, ("10,000 artifacts", "a tenth"), commands, TENFOLD, 3)


def plugins(bench: Bench) -> Iterator[Row]:
    def fill(bench: Bench, count: int) -> None:
        each = "errand plugin new p$n; errand plugin install p$n.md --yes"
        bench.sh(f"cd ..; for n in $(seq {count}); do {each}; done >/dev/null 2>&1")

    commands = {"plugin list": "p19", "run p19 x --dry-run": "Authority"}
    sides = pair(bench, fill, 200, 20)
    yield from rows(sides, ("200 plugins", "a tenth"), commands, TENFOLD, 30)


ROWS = [store, repository, artifacts, plugins]
