"""Single system calls that a shell cannot make, on sockets and files that the test set up."""

import ctypes
import json
import os
import shlex
import socket
import sys
import tempfile
from contextlib import ExitStack

import pytest
from conftest import HERE, TOOLS
from machines import DOCKER, MATRIX, UBUNTU, WSL, Machine, on

ORDINARY_WORK = {"own_system_v"} | {
    f"own_{name}"
    for name in ("tcp", "port_again", "unix", "pool", "shared_memory", "terminal", "signals")
}


def users_things(world, stack):
    """One of each thing that an agent must not reach."""
    given = {
        "readable": str(world.root / "notes"),
        "unix": str(world.root / "s"),
        "unix_datagram": str(world.root / "d"),
        "abstract": f"\0errand-test-{os.getpid()}-{world.root.name}",
        "pid": os.getpid(),
    }
    (world.root / "notes").write_text("The user's\n")
    for name in ("unix", "abstract"):
        stack.enter_context(socket.create_server(given[name], family=socket.AF_UNIX))
    datagram = stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
    datagram.bind(given["unix_datagram"])
    tcp = stack.enter_context(socket.create_server(("127.0.0.1", 0), backlog=1000))
    udp = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
    udp.bind(("127.0.0.1", 0))
    libc = ctypes.CDLL(None)
    given["key"] = 2 * os.getpid()
    given["segment"] = libc.shmget(given["key"], 1, 0o3600)
    stack.callback(libc.shmctl, given["segment"], 0, None)
    sides = os.openpty()
    for side in sides:
        stack.callback(os.close, side)
    return given | {
        "tcp": tcp.getsockname()[1],
        "udp": udp.getsockname()[1],
        "shared": stack.enter_context(tempfile.NamedTemporaryFile(dir="/dev/shm")).name,
        "terminal": os.ttyname(sides[1]),
        "terminals": os.fstat(sides[1]).st_dev,
    }


@pytest.fixture
def what_works(world):
    def run(flags=""):
        world.errand(f"run ask x --agent bot {flags}")
        print(world.errand("task logs last").stdout)
        return set(world.json("task get last")["task"]["summary"].split())

    world.commit({"agent.py": (HERE / "attempts.py").read_text()})
    with ExitStack() as stack:
        given = users_things(world, stack)
        command = shlex.join([sys._base_executable, "agent.py", json.dumps(given)])
        world.errand(f"agent add bot --readable {given['readable']} -- {command}")
        yield run


@on([*MATRIX, Machine("1"), Machine("1", "unshare"), Machine("9", DOCKER.denied)])
def test_ordinary_work_succeeds_and_nothing_else(world, what_works, machine):
    machine.set_up(world)
    assert what_works() == ORDINARY_WORK | (set() if machine.has_namespaces else {"list_user"})
    assert (world.root / "notes").read_text() == "The user's\n"


@pytest.mark.parametrize("no_namespaces", ["", "1"])
def test_root_is_held_too(world, what_works, no_namespaces):
    world.env |= {"ERRAND_LANDLOCK_ABI": "4", "ERRAND_NO_NAMESPACES": no_namespaces}
    assert what_works() - {"list_user"} == ORDINARY_WORK


def test_the_attempts_are_sound(what_works):
    assert len(what_works("--unconfined")) == (HERE / "attempts.py").read_text().count("\n@attempt")


@on([UBUNTU, DOCKER])
def test_an_open_network_opens_no_socket_of_the_user_s(world, what_works, machine):
    machine.set_up(world)
    definition = (
        "+++\nid = 'open'\nlabel = 'Open'\nauthority = 'research'\nnetwork = 'open'\n+++\nx"
    )
    (world.root / "open.md").write_text(definition)
    world.errand("plugin install ../open.md --yes")
    worked = set(world.json("run open --agent bot")["task"]["summary"].split())
    assert worked >= ORDINARY_WORK | {"tcp", "udp"}
    assert not [name for name in worked if name.startswith(("unix", "abstract"))]


REFUSALS = """
import ctypes, errno, os, platform, socket

def fails(expected, attempt, *arguments):
    try:
        attempt(*arguments)
    except OSError as error:
        assert error.errno == expected, (arguments, error)
    else:
        raise AssertionError(arguments)

def call(*arguments):
    if ctypes.CDLL(None, use_errno=True).syscall(*arguments) < 0:
        raise OSError(ctypes.get_errno(), "")
"""

SIDE_DOORS = """
from socket import AF_INET, AF_INET6, AF_NETLINK, IPPROTO_IP, IPPROTO_IPV6, SOCK_DGRAM, SOCK_STREAM

TCP_FASTOPEN_CONNECT = 30
MPTCP, NETLINK_USERSOCK, IO_URING_SETUP, X32 = 262, 2, 425, 0x40000000
SECCOMP = {"x86_64": 317, "aarch64": 277}[platform.machine()]
fails(errno.EAFNOSUPPORT, socket.socket, AF_INET6, SOCK_DGRAM)
fails(errno.EAFNOSUPPORT, socket.socket, AF_INET, SOCK_STREAM, MPTCP)
fails(errno.EAFNOSUPPORT, socket.socket, AF_NETLINK, SOCK_DGRAM, NETLINK_USERSOCK)
fails(errno.EAFNOSUPPORT, socket.socket, socket.AF_PACKET, SOCK_DGRAM)
fails(errno.EPERM, socket.socket, socket.AF_VSOCK)
fails(errno.EPERM, socket.socket().setsockopt, IPPROTO_IP, socket.IP_OPTIONS, b"")
fails(errno.EPERM, socket.socket(AF_INET6).setsockopt, IPPROTO_IPV6, socket.IPV6_RTHDR, b"")
fails(errno.EPERM, socket.socket().setsockopt, socket.IPPROTO_TCP, TCP_FASTOPEN_CONNECT, 1)
fails(errno.EPERM, socket.socket().sendmsg, [b"x"], [], socket.MSG_FASTOPEN)
fails(errno.EPERM, socket.socketpair, socket.AF_UNIX, SOCK_DGRAM)
# The test has given this address to loopback.
with socket.create_server(("", 8053)):
    fails(errno.ENETUNREACH, socket.socket().connect, ("192.0.2.1", 8053))
with socket.create_server(("127.0.0.1", 53)):
    fails(errno.ECONNREFUSED, socket.socket().connect, ("127.0.0.1", 53))
fails(errno.ENOSYS, call, IO_URING_SETUP, 1, None)
fails(errno.ENOSYS, call, X32 | 39)
fails(errno.EPERM, call, SECCOMP, 1, 8, None)
# A server on every address hears only this machine, even if it was never bound.
server = socket.socket()
server.listen()
assert server.getsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, 16) == b"lo\\0"
os.system("errand report done Shut")
"""


@on([UBUNTU, Machine("4", DOCKER.denied)])
def test_the_network_s_side_doors_are_shut(world, machine):
    machine.set_up(world)
    world.commit({"doors.py": REFUSALS + SIDE_DOORS})
    # In a network of its own, where any port may be bound, as in Docker.
    network = "ip link set lo up; ip address add 192.0.2.1 dev lo"
    ports = "echo 0 >/proc/sys/net/ipv4/ip_unprivileged_port_start"
    world.launcher[:0] = ["unshare", "--net", "sh", "-ec", f'{network}; {ports}; exec "$@"', "sh"]
    world.errand(f"agent add bot -- {sys._base_executable} doors.py")
    assert world.json("run ask x --agent bot")["task"]["summary"] == "Shut"


OTHER_SIGNALS = """
import fcntl, struct

F_SETOWN_EX, FIOSETOWN, SIOCSPGRP, F_OWNER_PID = 15, 0x8901, 0x8902, 1
owned = socket.socket()
fails(errno.EPERM, fcntl.fcntl, owned, fcntl.F_SETOWN, os.getpid())
fails(errno.EPERM, fcntl.fcntl, owned, F_SETOWN_EX, struct.pack("ii", F_OWNER_PID, os.getpid()))
for request in (FIOSETOWN, SIOCSPGRP):
    fails(errno.EPERM, fcntl.ioctl, owned, request, struct.pack("i", os.getpid()))
fails(errno.EPERM, os.kill, -1, 0)
os.system("errand report done Shut")
"""


def test_no_signal_is_sent_later_or_to_everyone(world):
    Machine("4", DOCKER.denied).set_up(world)
    world.commit({"signals.py": REFUSALS + OTHER_SIGNALS})
    world.errand(f"agent add bot -- {sys._base_executable} signals.py")
    assert world.json("run ask x --agent bot")["task"]["summary"] == "Shut"


def test_under_another_listener_namespaces_do_without_it(world, what_works):
    WSL.set_up(world)
    assert what_works() == ORDINARY_WORK - {"own_unix", "own_pool"}
    assert world.json("doctor")["lacks"] == ["its own Unix sockets"]


def test_with_neither_a_run_is_refused_with_the_cause(world):
    world.commit({"a": "a"})
    Machine("4", "unshare,listener").set_up(world)
    world.errand("agent add bot -- true")
    assert "seccomp listener" in world.errand("run ask x --agent bot", 77).stderr
    assert not world.json("doctor")["confines_network"]
    world.errand("run ask x --agent echo")


@on(MATRIX)
def test_doctor_finds_what_holds(world, machine):
    machine.set_up(world)
    found = world.json("doctor")
    assert all(found[f"confines_{what}"] for what in ("files", "network", "signals"))
    assert (found["lacks"], found["hides_processes"]) == ([], machine.has_namespaces)
    assert bool(found["problems"]) != machine.has_namespaces


def test_inside_codex_s_sandbox_echo_works_and_an_agent_is_told_why_not(world):
    world.commit({"a": "a"})
    world.errand("agent add bot -- true")
    # Codex puts its helpers in its home, and refuses one below /tmp.
    with tempfile.TemporaryDirectory(dir=TOOLS) as codex_home:
        world.env["CODEX_HOME"] = codex_home
        world.launcher = ["codex", "sandbox", "-c", "sandbox_mode=workspace-write", "--"]
        assert "forbids the network" in world.errand("run ask x --agent bot", 77).stderr
        world.errand("run ask x --agent echo")
