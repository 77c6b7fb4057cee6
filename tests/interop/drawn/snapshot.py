"""Reads what the user has: every file, and the state of git."""

import os
import stat
from typing import NamedTuple

from .repository import NESTED, SUBMODULE

GIT_FOLDERS = [".git", f".git/modules/{SUBMODULE}", f"{NESTED}/.git"]
GIT_FILES = ["HEAD", "MERGE_HEAD", "index", "index.lock", "config", "config.worktree"]
GIT_FILES += ["info/exclude", "info/attributes", "info/sparse-checkout"]


class Entry(NamedTuple):
    kind: str
    mode: int
    content: bytes

    def __repr__(self):
        return f"{self.kind} {self.mode:o} {self.content!r}"


def read_tree(folder, prefix=""):
    """Every file, link and folder by its path. Of a `.git` folder, only that it is there."""
    tree = {}
    for item in os.scandir(folder):
        path, mode = prefix + item.name, stat.S_IMODE(item.stat(follow_symlinks=False).st_mode)
        if item.is_symlink():
            tree[path] = Entry("link", mode, os.fsencode(os.readlink(item)))
        elif item.is_dir():
            tree[path] = Entry("folder", mode, b"")
            if item.name != ".git":
                tree |= read_tree(item, f"{path}/")
        else:
            with open(item, "rb") as file:
                tree[path] = Entry("file", mode, file.read())
    return tree


def git_folders(account):
    return [name for name in GIT_FOLDERS if (account.project / name / "HEAD").exists()]


def read_git_state(account):
    """The index, HEAD, settings and refs of each repository, less the refs that errand owns."""
    state = {}
    for folder in git_folders(account):
        files = {f"{folder}/{name}": account.project / folder / name for name in GIT_FILES}
        state |= {name: file.read_bytes() for name, file in files.items() if file.exists()}
        for line in account.git("--git-dir", folder, "for-each-ref").splitlines():
            target, name = line.split("\t")
            if not name.startswith(("refs/errand/", "refs/heads/errand/")):
                state[f"{folder}/{name}"] = target
    return state


def differing(before, after):
    return sorted(name for name in {*before, *after} if before.get(name) != after.get(name))
