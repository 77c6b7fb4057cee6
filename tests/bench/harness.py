"""Times two sides of a comparison in turns, so that both meet the same noise."""

import json
import os
import shlex
import statistics
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ERRAND = os.environ["ERRAND"]
TOOLS = Path(os.environ["TOOLS"])
PEERS = f"{TOOLS}/peers/bin:{TOOLS}/pueue/bin"
MIB = 1 << 20


@dataclass
class Sample:
    seconds: float
    peak_mib: float | None = None


@dataclass
class Disk:
    mib: float


def cost(side: Sample | Disk) -> float:
    return side.mib if isinstance(side, Disk) else side.seconds


@dataclass
class Row:
    work: str
    ours: Sample | Disk
    peer_name: str
    peer: Sample | Disk
    target: float | None
    memory_target_mib: int | None = None
    allowance_seconds: float = 0
    """What errand may take on top of the target ratio."""

    @property
    def ratio(self) -> float:
        return cost(self.ours) / cost(self.peer)

    @property
    def is_met(self) -> bool:
        limit = self.memory_target_mib
        peak = self.ours.peak_mib if isinstance(self.ours, Sample) else None
        fits = limit is None or (peak is not None and peak <= limit)
        if self.target is None:
            return fits
        return fits and cost(self.ours) <= self.target * cost(self.peer) + self.allowance_seconds


def compare(*sides: Callable[[], Sample], rounds: int) -> list[Sample]:
    """The median time and highest peak of each side, after one round that is not counted."""
    turns = [[side() for side in sides] for _ in range(rounds + 1)][1:]
    return [
        Sample(
            statistics.median(sample.seconds for sample in samples),
            max((sample.peak_mib for sample in samples if sample.peak_mib), default=None),
        )
        for samples in zip(*turns, strict=True)
    ]


def peak_of(pid: int) -> float:
    """The most memory that a live process has held."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1024


class Bench:
    """A private errand and a git project."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.project = root / "project"
        self.project.mkdir(parents=True)
        self.stdout = root / "stdout"
        self.servers: list[subprocess.Popen[str]] = []
        self.env = {
            "PATH": f"{Path(ERRAND).parent}:{PEERS}:{os.environ['PATH']}",
            "HOME": str(root / "user"),
            "ERRAND_HOME": str(root / "errand"),
            "TMUX_TMPDIR": str(root),
        }
        (root / "user").mkdir()
        self.sh("git init -q -b main; git config user.name B; git config user.email b@example.com")
        self.sh("echo one > file; git add .; git commit -qm Start")

    def sh(self, script: str) -> str:
        return subprocess.check_output(
            ["sh", "-ec", script], cwd=self.project, env=self.env, text=True
        )

    def json(self, words: str) -> Any:
        return json.loads(self.sh(f"errand --json {words}"))["data"]

    def start(self, *argv: str | Path) -> subprocess.Popen[str]:
        """Starts a process that ends with the benchmark."""
        server = subprocess.Popen(
            argv, cwd=self.project, env=self.env, stdout=subprocess.PIPE, text=True
        )
        self.servers.append(server)
        return server

    def serve(self, *argv: str | Path) -> str:
        """Starts a server, and returns its first line."""
        server = self.start(*argv)
        assert server.stdout
        return str(server.stdout.readline().strip())

    def time(self, words: str, expect: str = "") -> Sample:
        """Times a whole process. Its output must hold `expect`, to show that it did the work."""
        with self.stdout.open("wb") as stdout:
            start = time.perf_counter()
            subprocess.run(
                shlex.split(words), cwd=self.project, env=self.env, stdout=stdout, check=True
            )
            seconds = time.perf_counter() - start
        assert expect.encode() in self.stdout.read_bytes(), f"{words} did not print {expect}"
        return Sample(seconds)

    def peak(self, words: str) -> float:
        """A command's peak memory, from GNU time: a child of Python starts at Python's size."""
        report = self.root / "peak"
        self.time(f"time -f %M -o {report} {words}")
        return int(report.read_text()) / 1024

    def race(self, ours: tuple[str, str], peer: tuple[str, str], rounds: int) -> list[Sample]:
        """Compares two commands, each given with what it must print."""
        samples = compare(lambda: self.time(*ours), lambda: self.time(*peer), rounds=rounds)
        for sample, (words, _) in zip(samples, (ours, peer), strict=True):
            sample.peak_mib = self.peak(words)
        return samples

    def close(self) -> None:
        for server in self.servers:
            server.kill()
            server.wait()
