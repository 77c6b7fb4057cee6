"""Crashes and full disks.

strace kills a process, or fails a call, at the Nth call of one kind. It counts each system
call of each thread apart. Failing `write` would break pipes too, so for that the project is on a
tmpfs that really fills up.
"""

import ctypes
import os
import re
import shutil
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass

from .account import PATIENCE, until

CLONE_NEWNS = 0x20000
PAGE = 4096
# A `?` lets strace pass over a call that this architecture lacks.
RENAME = "?rename,?renameat,renameat2"
MKDIR = "?mkdir,mkdirat"
SYNC = "fsync,fdatasync,syncfs"
LINK = "?link,linkat,?symlink,symlinkat"
UNLINK = "?unlink,unlinkat,?rmdir"
SPAWN = "?vfork,clone,clone3"
# A kind of call, and the largest N that is drawn. Renames are what change the user's tree, and
# `renameat2` comes alone too, since an earlier `rename` would always take its fault.
RENAMES = [(RENAME, 3), (RENAME, 12), ("renameat2", 2), ("renameat2", 3)]
CRASH_AT = [*RENAMES, (MKDIR, 12), (SYNC, 16), (UNLINK, 5), (SPAWN, 40)]
NO_SPACE_AT = [*RENAMES, (MKDIR, 12), (SYNC, 12), (LINK, 2), ("pwrite64", 40)]


def use_private_mounts():
    """Gives this process mounts of its own. run.sh has made it root of a user namespace."""
    if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWNS):
        raise OSError(ctypes.get_errno(), "cannot make a mount namespace")
    subprocess.run(["mount", "--make-rprivate", "/"], check=True)


@contextmanager
def own_disk(folder):
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m,mode=755", "disk", folder], check=True)
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


@dataclass
class FullDisk:
    """Needs the project to be on its `own_disk`."""

    free_pages: int

    @contextmanager
    def around(self, account, pid=None):
        filler = account.project / ".git/filler"
        with filler.open("wb") as file:
            size = shutil.disk_usage(account.project).free - self.free_pages * PAGE
            os.posix_fallocate(file.fileno(), 0, size)
        try:
            yield []
        finally:
            filler.unlink()


@dataclass
class Injection:
    calls: str
    effect: str
    when: str
    reaches_children: bool

    @contextmanager
    def around(self, account, pid=None):
        """Attaches to `pid`, or else yields the words to put before a command."""
        strace = ["strace", "-f", "-o", account.root / "strace.log", "-e", f"trace={self.calls}"]
        strace += ["-e", f"inject={self.calls}:{self.effect}:when={self.when}"]
        if not self.reaches_children:
            strace += ["--detach-on", "execve"]
        if pid is None:
            yield strace
            return
        # A file, since a pipe that nobody reads would fill up and stop strace.
        messages = account.root / "strace.err"
        with messages.open("w") as file:
            tracer = subprocess.Popen([*strace, "-p", str(pid)], stderr=file)
        try:
            until(lambda: "\n" in messages.read_text(), "strace has started")
            assert " attached" in messages.read_text(), messages.read_text()
            yield []
        finally:
            tracer.terminate()
            tracer.wait(PATIENCE)


def has_injected(account):
    """Whether strace has injected a fault since this was last asked."""
    log = account.root / "strace.log"
    text = log.read_bytes() if log.exists() else b""
    log.unlink(missing_ok=True)
    return re.search(rb"\(INJECTED\)|= \?\n.*killed by SIGKILL", text) is not None


def draw_fault(random, has_own_disk):
    if has_own_disk:
        return FullDisk(random.randint(0, random.choice([4, 30])))
    is_crash = random.random() < 0.6
    calls, limit = random.choice(CRASH_AT if is_crash else NO_SPACE_AT)
    nth = random.randint(1, limit)
    if is_crash:
        return Injection(calls, "signal=KILL", str(nth), random.random() < 0.3)
    return Injection(
        calls, "error=ENOSPC", random.choice([f"{nth}", f"{nth}+"]), random.random() < 0.5
    )
