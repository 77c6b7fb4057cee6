"""The machines that people have, each used by an ordinary user."""

import sys
from dataclasses import dataclass

import pytest
from conftest import HERE

AS_ORDINARY_USER = ["unshare", "--map-user=1000", "--map-group=1000"]
# Debian 12, Ubuntu 24.04, Debian 13, and the newest that this kernel has.
ABIS = ["3", "4", "6", "9"]


@dataclass(frozen=True)
class Machine:
    abi: str
    # The system calls that its parent denies; see parent.py.
    denied: str = ""

    @property
    def has_namespaces(self):
        return "unshare" not in self.denied

    def set_up(self, world):
        parent = [sys._base_executable, HERE / "parent.py", self.denied] if self.denied else []
        world.launcher = [*AS_ORDINARY_USER, *parent]
        world.env["ERRAND_LANDLOCK_ABI"] = self.abi


UBUNTU = Machine("4", "unshare")
DOCKER = Machine("6", "unshare,pidfd_getfd")
WSL = Machine("3", "listener")
MATRIX = [Machine(abi, denied) for abi in ABIS for denied in ("", "unshare")] + [DOCKER]


def on(machines):
    return pytest.mark.parametrize(
        "machine", machines, ids=lambda machine: f"abi{machine.abi}-{machine.denied or 'full'}"
    )
