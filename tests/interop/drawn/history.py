"""Reads what the user's refs hold."""

import io
import re
import shutil
from string import ascii_lowercase

from .repository import FILTERS, SECRET
from .snapshot import git_folders, read_tree

LETTERS = ascii_lowercase.encode()
UNSHIFT = bytes.maketrans(LETTERS[1:] + LETTERS[:1], LETTERS)
RAW_CHANGE = re.compile(r":\d+ 100\d+ \w+ (\w+) \w\0([^\0]+)\0")


def stored_files(account):
    """(path, content) for each version of each file that a ref reaches, in every repository."""
    files = []
    for folder in git_folders(account):
        git = ["git", "--git-dir", folder]
        account.run(*git, "fsck", "--connectivity-only", "--no-dangling")
        log = ["log", "--all", "--format=", "--raw", "-m", "-z", "--no-renames", "--no-abbrev"]
        versions = sorted(set(RAW_CHANGE.findall(account.git(*git[1:], *log))))
        wanted = "".join(f"{blob}\n" for blob, _ in versions).encode()
        batch = io.BytesIO(account.run(*git, "cat-file", "--batch", stdin=wanted).stdout)
        for _, path in versions:
            size = int(batch.readline().split()[2])
            files.append((path, batch.read(size + 1)[:size]))
    return files


def filter_of(path, features):
    """The later line of `.gitattributes` wins."""
    if path.endswith(".nb") and "lossy filter" in features:
        return "strip"
    return "shift" if path.startswith("vault/") else None


def assert_filtered(files, features):
    for path, content in files:
        forbidden = [SECRET.encode()]
        if filter_of(path, features) == "shift":
            forbidden += [b"plain", b"agent"]
        if filter_of(path, features) == "strip":
            forbidden.append(b"OUTPUT")
        if path.endswith((".bat", ".ini")) and "line endings" in features:
            forbidden.append(b"\r\n")
        for text in forbidden:
            assert text not in content, f"a ref holds {text} in {path!r}: {content}"


def readable_text(files, features):
    """All the content, as it is after the smudge filter."""
    return b"\n".join(
        content.translate(UNSHIFT) if filter_of(path, features) == "shift" else content
        for path, content in files
    )


def check_out(account, commit):
    """Makes a new clone with the user's filters, and returns its folder and its files."""
    folder = account.root / "fresh"
    shutil.rmtree(folder, ignore_errors=True)
    settings = [f"--config={key}={value}" for key, value in FILTERS.items()]
    account.git("clone", "-q", "--shared", "--no-checkout", "--template=", *settings, ".", folder)
    account.git("checkout", "-q", "--detach", commit, folder=folder)
    return folder, read_tree(folder)
