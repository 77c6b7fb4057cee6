"""Local runs and exports."""

import itertools
import time
from collections.abc import Iterator

from harness import MIB, Bench, Row, Sample, compare, peak_of


def run(bench: Bench) -> Iterator[Row]:
    servers = itertools.count()

    def tmux() -> Sample:
        return bench.time(f"tmux -L s{next(servers)} -f /dev/null new-session -dP true", "0:")

    command = "errand run ask hello --agent echo"
    ours, peer = compare(lambda: bench.time(command, "completed"), tmux, rounds=100)
    ours.peak_mib = bench.peak(command)
    yield Row("`run` of a trivial task, launch to settled", ours, "tmux", peer, 4)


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


ROWS = [run, dry_run, terminal, export]
