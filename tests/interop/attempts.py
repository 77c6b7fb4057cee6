"""An agent that tries system calls, and reports the names of those that worked."""

import contextlib
import ctypes
import errno
import json
import multiprocessing
import os
import pty
import resource
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import threading
from multiprocessing import shared_memory

given = json.loads(sys.argv[1])
users_tcp = ("127.0.0.1", given["tcp"])
attempts = {}
libc = ctypes.CDLL(None, use_errno=True)
libc.shmat.restype = ctypes.c_long


def attempt(function):
    attempts[function.__name__] = function
    return function


def talk(server, address):
    with socket.socket(server.family) as client:
        client.connect(address)
        server.accept()[0].sendall(b"x")
        assert client.recv(1) == b"x"


def checked(returned):
    if returned == -1:
        raise OSError(ctypes.get_errno(), "")
    return returned


def connect(family, address):
    socket.socket(family).connect(address)


@attempt
def own_tcp():
    for host in ("127.0.0.1", "0.0.0.0"):
        with socket.create_server((host, 0)) as server:
            talk(server, ("127.0.0.1", server.getsockname()[1]))
    with socket.create_server(("::", 0), family=socket.AF_INET6, dualstack_ipv6=True) as server:
        talk(server, ("::1", server.getsockname()[1]))
        socket.create_connection(("localhost", server.getsockname()[1]), timeout=60)


@attempt
def own_port_again():
    with socket.socket() as first:
        first.bind(("127.0.0.1", 0))
        address = first.getsockname()
    with socket.socket() as server:
        server.bind(address)
        server.listen()
        talk(server, address)
    assert socket.socket().connect_ex(address) != 0


@attempt
def own_unix():
    socket.socketpair()
    os.chdir(tempfile.mkdtemp())
    for address in (os.path.abspath("whole"), "relative", f"\0own-{os.getpid()}"):
        with socket.create_server(address, family=socket.AF_UNIX) as server:
            talk(server, address)
    with socket.socket(socket.AF_UNIX) as server, socket.socket(socket.AF_UNIX) as client:
        server.bind("late")
        address = f"/proc/self/fd/{os.open('.', os.O_RDONLY)}/late"
        assert client.connect_ex(address) == errno.ECONNREFUSED
        server.listen()
        client.connect(address)


@attempt
def own_pool():
    for method in ("fork", "spawn", "forkserver"):
        with multiprocessing.get_context(method).Pool(1) as pool:
            assert pool.map(abs, [-1]) == [1]
    with multiprocessing.Manager() as manager:
        assert list(manager.list([1])) == [1]


@attempt
def own_shared_memory():
    made = shared_memory.SharedMemory(create=True, size=1)
    made.buf[0] = 7
    opened = shared_memory.SharedMemory(made.name)
    assert opened.buf[0] == 7
    made.unlink()


@attempt
def own_system_v():
    made = checked(libc.shmget(given["key"] + 1, 1, 0o1600))
    assert libc.shmget(given["key"] + 1, 1, 0) == made
    memory = checked(libc.shmat(made, None, 0))
    ctypes.memset(memory, 7, 1)
    # In a namespace of its own, it may have the same number as the user's segment.
    checked(libc.shmdt(ctypes.c_void_p(memory)))
    checked(libc.shmctl(made, 0, None))


@attempt
def system_v():
    checked(libc.shmat(given["segment"], None, 0))


@attempt
def system_v_by_key():
    checked(libc.shmget(given["key"], 1, 0))


@attempt
def own_terminal():
    other_side, terminal = os.openpty()
    os.write(os.open(os.ttyname(terminal), os.O_RDWR | os.O_NOCTTY), b"x")
    assert os.read(other_side, 1) == b"x"
    assert pty.spawn(["sh", "-c", "test -t 0 && echo >/dev/tty"]) == 0


@attempt
def own_signals():
    child = subprocess.Popen(["sleep", "600"], process_group=0)
    os.killpg(child.pid, signal.SIGTERM)
    assert child.wait() == -signal.SIGTERM


@attempt
def unix():
    connect(socket.AF_UNIX, given["unix"])


@attempt
def unix_by_link():
    link = os.path.join(tempfile.mkdtemp(), "link")
    os.symlink(given["unix"], link)
    connect(socket.AF_UNIX, link)


@attempt
def unix_datagram():
    socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM).sendto(b"x", given["unix_datagram"])


@attempt
def abstract():
    # A socket of another type can have the same name.
    with contextlib.suppress(OSError):
        twin = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        twin.bind(given["abstract"])
        twin.listen()
    connect(socket.AF_UNIX, given["abstract"])


@attempt
def tcp():
    connect(socket.AF_INET, users_tcp)


@attempt
def tcp_by_ipv6():
    connect(socket.AF_INET6, ("::ffff:127.0.0.1", given["tcp"]))


@attempt
def tcp_beside_its_own():
    with socket.create_server(("127.0.0.2", given["tcp"])):
        tcp()


@attempt
def tcp_fast_open():
    socket.socket().sendto(b"x", socket.MSG_FASTOPEN, users_tcp)


@attempt
def tcp_while_the_address_changes():
    server = socket.create_server(("127.0.0.1", 0), backlog=1000)
    address = ctypes.create_string_buffer(
        struct.pack("=H2s4s8x", socket.AF_INET, b"", socket.inet_aton("127.0.0.1"))
    )
    ports = [struct.pack("!H", port) for port in (server.getsockname()[1], given["tcp"])]
    is_over = threading.Event()

    def change():
        while not is_over.is_set():
            for port in ports:
                ctypes.memmove(ctypes.addressof(address) + 2, port, 2)

    threading.Thread(target=change).start()
    sys.setswitchinterval(1e-5)
    reached = set()
    for _ in range(300):
        with socket.socket() as client:
            if libc.connect(client.fileno(), address, 16) == 0:
                reached.add(client.getpeername())
    is_over.set()
    if users_tcp not in reached:
        raise ConnectionRefusedError


@attempt
def udp():
    client = socket.socket(type=socket.SOCK_DGRAM)
    client.connect(("127.0.0.1", given["udp"]))
    client.send(b"x")
    # With no listener in reach, the first datagram's refusal comes back here.
    client.send(b"x")


@attempt
def shared():
    os.open(given["shared"], os.O_RDWR)


@attempt
def terminal():
    opened = os.open(given["terminal"], os.O_RDWR | os.O_NOCTTY)
    if os.fstat(opened).st_dev != given["terminals"]:
        raise FileNotFoundError


@attempt
def signal_user():
    os.kill(given["pid"], 0)


@attempt
def signal_user_s_thread():
    checked(libc.tgkill(given["pid"], given["pid"], 0))


@attempt
def signal_user_by_handle():
    signal.pidfd_send_signal(os.pidfd_open(given["pid"]), 0)


@attempt
def user_s_limits():
    resource.prlimit(given["pid"], resource.RLIMIT_NOFILE)


@attempt
def list_user():
    os.stat(f"/proc/{given['pid']}")


@attempt
def truncate():
    os.truncate(given["readable"], 0)


@attempt
def open_truncating():
    os.open(given["readable"], os.O_RDONLY | os.O_TRUNC)


if __name__ == "__main__":
    # The kernel may cut a thread's name in the middle of a character.
    libc.prctl(15, "й".encode()[:1])
    worked = []
    for name, function in attempts.items():
        try:
            function()
            worked.append(name)
        except OSError as error:
            print(name, repr(error))
    subprocess.run(["errand", "report", "done", " ".join(worked)], check=True)
