"""Runs a command under a real seccomp filter, as a container or another sandbox would.

Usage: parent.py CALL,CALL COMMAND...   Those calls fail. `listener` holds the seccomp listener.
"""

import ctypes
import platform
import struct
import subprocess
import sys

NUMBERS = {
    "x86_64": {"seccomp": 317, "unshare": 272, "pidfd_getfd": 438, "listener": 169},
    "aarch64": {"seccomp": 277, "unshare": 97, "pidfd_getfd": 438, "listener": 142},
}[platform.machine()]
LOAD_NUMBER, JUMP_IF_EQUAL, RETURN = 0x20, 0x15, 0x06
ALLOW, EPERM, ASK = 0x7FFF0000, 0x00050001, 0x7FC00000
NO_NEW_PRIVS, SET_FILTER, NEW_LISTENER = 38, 1, 8

names = sys.argv[1].split(",")
steps = [(LOAD_NUMBER, 0, 0, 0)]
for name in names:
    action = ASK if name == "listener" else EPERM
    steps += [(JUMP_IF_EQUAL, 0, 1, NUMBERS[name]), (RETURN, 0, 0, action)]
steps.append((RETURN, 0, 0, ALLOW))
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
program = struct.pack("HP", len(steps), ctypes.addressof(code))
libc = ctypes.CDLL(None)
assert libc.prctl(NO_NEW_PRIVS, 1, 0, 0, 0) == 0
flags = NEW_LISTENER if "listener" in names else 0
assert libc.syscall(NUMBERS["seccomp"], SET_FILTER, flags, program) >= 0
sys.exit(subprocess.run(sys.argv[2:], check=False).returncode)
