"""The A2A client, against a2acli."""

import sys
import urllib.request
from collections.abc import Iterator
from pathlib import Path

from canned_agent import CHUNKS, HUGE_BYTES, ID
from harness import Bench, Row, Sample, compare


def against_a2acli(bench: Bench, ours: str, theirs: str, expect: str, rounds: int) -> list[Sample]:
    url = bench.serve(sys.executable, Path(__file__).with_name("canned_agent.py"))
    bench.sh(f"errand agent add canned {url} --force")
    commands = [f"errand {ours}", f"a2acli -a {url} -o json {theirs}"]

    def side(command: str) -> Sample:
        # The agent answers this only once it is ready for the next client.
        urllib.request.urlopen(url).close()
        return bench.time(command, expect)

    samples = compare(lambda: side(commands[0]), lambda: side(commands[1]), rounds=rounds)
    for sample, command in zip(samples, commands, strict=True):
        sample.peak_mib = bench.peak(command)
    return samples


def stored_size(bench: Bench) -> int:
    return int(bench.json("task artifact list last")["artifacts"][0]["parts"][0]["size"])


def send(bench: Bench) -> Iterator[Row]:
    ours, peer = against_a2acli(bench, "send canned ping --json", "send ping", "pong", 100)
    assert len(bench.json("task list --limit 0")["tasks"]) > 100
    yield Row("`send`, answered at once", ours, "a2acli", peer, 0.5)


def get(bench: Bench) -> Iterator[Row]:
    task = ID.decode()
    command = f"task get {task} --agent canned --remote --json"
    ours, peer = against_a2acli(bench, command, f"task get {task}", "pong", 100)
    yield Row("`task get --remote`", ours, "a2acli", peer, 0.5)


def chunks(bench: Bench) -> Iterator[Row]:
    commands = ("stream canned chunks --ndjson", "send --stream chunks")
    ours, peer = against_a2acli(bench, *commands, f"line {CHUNKS}", 7)
    assert stored_size(bench) == sum(len(f"line {n}\n") for n in range(1, CHUNKS + 1))
    yield Row("`stream --ndjson`, 100,000 appended chunks", ours, "a2acli", peer, 0.5, 64)


def huge(bench: Bench) -> Iterator[Row]:
    commands = ("stream canned huge --ndjson", "send --stream huge")
    ours, peer = against_a2acli(bench, *commands, "xend", 7)
    assert stored_size(bench) == HUGE_BYTES
    yield Row("`stream --ndjson`, one 32 MiB event", ours, "a2acli", peer, 0.25)


ROWS = [send, get, chunks, huge]
