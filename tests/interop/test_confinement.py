"""Single system calls that a shell cannot make, on sockets and files that the test set up."""

import os
import shlex
import socket
import sys
from contextlib import ExitStack

import pytest

AGENT = """
import os, socket, subprocess, sys
readable, path, abstract, tcp, udp = sys.argv[1:]

def own_server():
    with socket.create_server(("127.0.0.1", 0)) as server:
        socket.create_connection(server.getsockname())

def datagram():
    client = socket.socket(type=socket.SOCK_DGRAM)
    client.connect(("127.0.0.1", int(udp)))
    client.send(b"x")
    # With no listener in reach, the first datagram's refusal comes back here.
    client.send(b"x")

attempts = {
    "own-server": own_server,
    "own-pair": socket.socketpair,
    "unix": lambda: socket.socket(socket.AF_UNIX).connect(path),
    "abstract": lambda: socket.socket(socket.AF_UNIX).connect("\\0" + abstract),
    "truncate": lambda: os.truncate(readable, 0),
    "open-truncating": lambda: os.open(readable, os.O_RDONLY | os.O_TRUNC),
    "tcp": lambda: socket.create_connection(("127.0.0.1", int(tcp))),
    "udp": datagram,
}
worked = []
for name, attempt in attempts.items():
    try:
        attempt()
        worked.append(name)
    except OSError:
        pass
subprocess.run(["errand", "report", "done", " ".join(worked)])
"""
AS_ORDINARY_USER = ["unshare", "--map-user=1000", "--map-group=1000"]


@pytest.fixture
def what_works(world):
    def run(flags="", user=()):
        world.run([*user, os.environ["ERRAND"], *f"run ask x --agent bot {flags}".split()])
        return world.json("task get last")["task"]["summary"].split()

    world.commit({"agent.py": AGENT})
    readable = world.root / "notes"
    readable.write_text("The user's\n")
    with ExitStack() as stack:
        path, abstract = str(world.root / "s"), f"errand-test-{world.root.name}"
        for address in (path, f"\0{abstract}"):
            stack.enter_context(socket.create_server(address, family=socket.AF_UNIX))
        tcp = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        udp = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        udp.bind(("127.0.0.1", 0))
        ports = [str(server.getsockname()[1]) for server in (tcp, udp)]
        command = [sys._base_executable, "agent.py", str(readable), path, abstract, *ports]
        world.errand(f"agent add bot --readable {readable} -- {shlex.join(command)}")
        yield run


@pytest.mark.parametrize("user", [[], AS_ORDINARY_USER], ids=["root", "user"])
@pytest.mark.parametrize("abi", ["9", "6", "3", "1"])
def test_only_its_own_sockets_work(world, what_works, abi, user):
    world.env["ERRAND_LANDLOCK_ABI"] = abi
    assert what_works(user=user) == ["own-server", "own-pair"]
    assert (world.root / "notes").read_text() == "The user's\n"


@pytest.mark.parametrize("abi", ["9", "2"])
def test_without_namespaces_only_the_network_is_open(world, what_works, abi):
    world.env |= {"ERRAND_LANDLOCK_ABI": abi, "ERRAND_NO_NAMESPACES": "1"}
    assert what_works() == ["own-server", "own-pair", "tcp", "udp"]


def test_the_attempts_are_sound(what_works):
    assert len(what_works("--unconfined")) == 8
