"""Local runs and exports."""

import itertools
import os
import subprocess
import time
import uuid
from collections.abc import Iterator
from pathlib import Path

from harness import MIB, TOOLS, Bench, Row, Sample, compare, peak_of

HERE = Path(__file__).parent
JOBS = 200


def run(bench: Bench) -> Iterator[Row]:
    servers = itertools.count()

    def tmux() -> Sample:
        return bench.time(f"tmux -L s{next(servers)} -f /dev/null new-session -dP true", "0:")

    command = "errand run ask hello --agent echo"
    ours, peer = compare(lambda: bench.time(command, "completed"), tmux, rounds=100)
    ours.peak_mib = bench.peak(command)
    yield Row("`run` of a trivial task, launch to settled", ours, "tmux", peer, 4)


def jobs(bench: Bench) -> Iterator[Row]:
    (bench.root / "jobs").write_text("".join(f'{{"text": "job {n}"}}\n' for n in range(JOBS)))
    bench.env["XDG_RUNTIME_DIR"] = str(bench.root)
    bench.start("pueued")
    bench.sh("until pueue parallel 4 2>/dev/null; do sleep 0.1; done")

    def errand(script: str) -> Sample:
        context = uuid.uuid4().hex
        sample = bench.time(f"sh -ec '{script.format(context)}'")
        done = bench.json(f"task list --context {context} --state completed --limit 0")
        assert len(done["tasks"]) == JOBS
        return sample

    def pueue() -> Sample:
        sample = bench.time(f"sh -ec 'for n in $(seq {JOBS}); do pueue add true; done; pueue wait'")
        assert bench.sh("pueue status --json; pueue clean").count('"Success"') == JOBS
        return sample

    batch = "errand run ask --agent echo --each ../jobs --context {0}"
    singly = f"for n in $(seq {JOBS}); do errand run ask $n --agent echo --detach --context {{0}}"
    singly += "; done; errand task wait --context {0}"
    each, single, peer = compare(lambda: errand(batch), lambda: errand(singly), pueue, rounds=2)
    each.peak_mib = bench.peak(batch.format("peak"))
    yield Row("200 trivial jobs, 4 at a time, by `--each`", each, "pueue", peer, 0.15)
    yield Row("The same, one command for each", single, "pueue", peer, None)


def idle(bench: Bench) -> Iterator[Row]:
    tasks, seconds = 1000, 20
    bench.sh("errand agent add stay -- sleep 600")
    # Each command has an environment of its own, as those of a real script do.
    submit = "JOB=$n errand run ask $n --agent stay --detach --context idle >/dev/null"
    bench.sh(f"for n in $(seq {tasks + 4}); do {submit}; done")
    assert len(bench.json("task list --state submitted --limit 0")["tasks"]) == tasks
    processes = [
        folder
        for folder in Path("/proc").glob("[0-9]*")
        if str(bench.root).encode() in read_or_nothing(folder / "cmdline")
    ]

    def cpu_seconds() -> float:
        threads = (thread for process in processes for thread in process.glob("task/*"))
        return sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads) / 1e9

    before = cpu_seconds()
    time.sleep(seconds)
    used = cpu_seconds() - before
    mib = sum(peak_of(int(process.name)) for process in processes)
    bench.sh("errand task cancel --context idle")
    work = "CPU time of 1,000 tasks queued by separate commands behind 4 that run"
    yield Row(work, Sample(used, mib), "the time that passed", Sample(seconds), 0.01, tasks // 2)


def read_or_nothing(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError:
        return b""


def instance(bench: Bench) -> Iterator[Row]:
    def median(*argv: str | Path) -> Sample:
        env = {**os.environ, "ERRAND_HOME": bench.env["ERRAND_HOME"]}
        return Sample(float(subprocess.check_output(argv, cwd=HERE, env=env)))

    extism = (TOOLS / "bench/bin/python", "extism_call.py")
    ours, peer, compiled = compare(
        lambda: median("cargo", "bench", "--quiet", "--locked", "--bench", "instance"),
        lambda: median(*extism),
        lambda: median(*extism, "compiled"),
        rounds=3,
    )
    yield Row("Fresh plugin instance and call, in process", ours, "Extism", peer, 0.25)
    yield Row("The same", ours, "Extism, from a `CompiledPlugin`", compiled, None)


def dry_run(bench: Bench) -> Iterator[Row]:
    version = ("errand --version", "errand")
    ours, peer = bench.race(("errand run ask hello --dry-run", "## Authority"), version, 200)
    yield Row("`run ask --dry-run`, cached plugin", ours, "`errand --version`", peer, 3)
    bench.sh("echo two >> file")
    review = ("errand run review --base main --dry-run", "+two")
    ours, peer = bench.race(review, version, 100)
    yield Row("`run review --dry-run`, which also runs git", ours, "`errand --version`", peer, None)


def terminal(bench: Bench) -> Iterator[Row]:
    line = b"a line of ordinary terminal output, eighty bytes long".ljust(79, b".") + b"\n"
    (bench.project / "flood").write_bytes(line * (100 * MIB // len(line)))
    bench.sh("mkdir $ERRAND_HOME; printf '[limits]\\nlog_mib = 256\\n' > $ERRAND_HOME/config.toml")
    bench.sh("errand agent add flood -- sh -c 'cat flood; errand report done ok'")
    servers = itertools.count()

    def errand() -> Sample:
        sample = bench.time("errand run ask x --agent flood", "completed")
        assert int(bench.sh("errand task logs last | wc -c")) == 100 * MIB
        return sample

    def tmux() -> Sample:
        session = "new-session -d -x 120 -y 40 'cat flood && tmux wait-for -S end'"
        return bench.time(f"tmux -L t{next(servers)} -f /dev/null {session} ';' wait-for end")

    ours, peer = compare(errand, tmux, rounds=5)
    ours.peak_mib = supervisor_peak(bench)
    yield Row("100 MiB of terminal output", ours, "tmux", peer, 0.5, 32)


def supervisor_peak(bench: Bench) -> float:
    bench.sh("errand agent add stay -- sh -c 'cat flood; errand report note end; sleep 600'")
    pid = bench.json("run ask x --agent stay --detach")["task"]["runs"][0]["supervisor_pid"]
    while "progress" not in bench.json("task get last")["task"]:
        time.sleep(0.1)
    peak = peak_of(pid)
    bench.sh("errand task cancel last")
    return peak


def export(bench: Bench) -> Iterator[Row]:
    bench.sh("head -c 1G /dev/urandom > big")
    bench.sh("errand agent add big -- sh -c 'cp big $ERRAND_OUTPUT; errand report done ok'")
    bench.sh("errand run ask x --agent big; sync")
    command = "errand task artifact export last --output-dir out"

    def copy(words: str) -> Sample:
        bench.sh("rm -rf out; mkdir out")
        sample = bench.time(words)
        bench.sh("cmp big out/big; rm -r out")
        return sample

    ours, peer = compare(
        lambda: copy(command), lambda: copy("cp --reflink=never big out"), rounds=5
    )
    ours.peak_mib = bench.peak(command)
    yield Row("Export of a 1 GiB artifact", ours, "`cp --reflink=never`", peer, 1.3, 64)


ROWS = [run, jobs, idle, terminal, dry_run, instance, export]
