"""Prints the table of docs/performance.md, and fails if a target is missed. Run through run.sh."""

import sys
import tempfile
from pathlib import Path

import gateway
import growth
import local
import remote
import server
import workspace
from harness import Bench, Disk, Row, Sample

ROWS = [*workspace.ROWS, *remote.ROWS, *local.ROWS, *server.ROWS, gateway.gateway, *growth.ROWS]


def show(sample: Sample | Disk) -> str:
    if isinstance(sample, Disk):
        return f"{sample.mib:.0f} MiB"
    seconds = sample.seconds
    time = f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms"
    return time + (f", {sample.peak_mib:.0f} MiB" if sample.peak_mib else "")


def line(row: Row) -> str:
    target = "none" if row.target is None else f"{row.target}"
    target += f" plus {row.allowance_seconds} s" if row.allowance_seconds else ""
    target += f", {row.memory_target_mib} MiB" if row.memory_target_mib else ""
    target += "" if row.is_met else " **missed**"
    peer = f"{row.peer_name}: {show(row.peer)}"
    return f"| {row.work} | {show(row.ours)} | {peer} | {row.ratio:.2f} | {target} |"


def main() -> int:
    by_name = {measure.__name__: measure for measure in ROWS}
    names = sys.argv[1:] or list(by_name)
    if unknown := set(names) - set(by_name):
        sys.exit(f"no row is named {', '.join(unknown)}; the rows are {', '.join(by_name)}")
    print("| Work | errand | Peer | Ratio | Target |\n|---|---|---|---|---|")
    all_met = True
    for name in names:
        with tempfile.TemporaryDirectory() as root:
            bench = Bench(Path(root))
            try:
                for row in by_name[name](bench):
                    print(line(row), flush=True)
                    all_met &= row.is_met
            finally:
                bench.close()
    return 0 if all_met else 1


if __name__ == "__main__":
    sys.exit(main())
