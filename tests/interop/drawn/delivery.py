"""Compares a tree before and after delivery with what the agent did."""

import re

from .snapshot import differing
from .work import below, parents


def without(markers, content):
    for marker in markers:
        content = re.sub(marker.encode() + rb"\r?\n", b"", content)
    return content


def assert_delivered(work, start, before, after):
    """All of the work is in `after`, and all else is as in `before`.

    `start` is the tree when the task was submitted, and `before` has the user's later changes.
    """
    written, removed = work.written(), work.removed()
    for path, file in written.items():
        assert_written(path, file, start, before, after.get(path))
        if file.origin != path and path in before and before[path].kind != "folder":
            assert path in work.start, f"the user's {path!r} was overwritten"

    moved = {file.origin for file in written.values()}
    for path in [*removed, *(path for path in written if path in work.start)]:
        if path in before and path not in moved:
            assert before[path].content == start[path].content, f"a change to {path!r} is lost"
    for path in removed:
        assert path not in after or after[path].kind == "folder", f"{path!r} was not removed"

    may_appear = {folder for path in [*written, *work.optional] for folder in parents(path)}
    may_vanish = {folder for path in removed for folder in parents(path)}
    # Empty folders go with a folder that became a file or a link.
    may_vanish |= {inner for path in written for inner in below(path, before)}
    for path in differing(before, after):
        if path in written or path in removed:
            continue
        old, new = before.get(path), after.get(path)
        if path in work.optional and new:
            is_expected = without(work.aside, new.content) == (old.content if old else b"")
        elif old is None and path in may_appear:
            is_expected = new.kind == "folder"
        elif new is None and path in may_vanish:
            is_expected = old.kind == "folder"
        else:
            is_expected = False
        assert is_expected, f"the agent did not touch {path!r}, but {old} became {new}"


def assert_written(path, file, start, before, new):
    kind = "link" if file.is_link else "file"
    assert new and new.kind == kind, f"{path!r} should be a {kind}, and is {new}"
    for marker in file.markers:
        assert new.content.count(marker.encode()) == 1, f"{path!r} needs one {marker}: {new}"
    if file.executable is not None:
        assert bool(new.mode & 0o100) == file.executable, f"{path!r} has the wrong mode: {new}"

    if file.target:
        assert new.content == file.target.encode(), f"{path!r} should lead to {file.target}"
    elif file.origin is None:
        assert not without(file.markers, new.content), f"{path!r} has stray bytes: {new}"
    elif old := before.get(file.origin):
        change = f"{file.origin!r}, {old}, became {path!r}, {new}"
        assert without(file.markers, new.content) == old.content, f"bytes changed: {change}"
        kept_bits = 0o777 if file.executable is None else 0o666
        # Moved and stored as other bytes, it is a new file to git, with the agent's copy's mode.
        changes_filter = path.startswith("vault/") != file.origin.startswith("vault/")
        is_new = file.origin != path and (file.markers or changes_filter)
        modes = [old.mode, start[file.origin].mode] if is_new else [old.mode]
        kept = [mode & kept_bits for mode in modes]
        assert new.mode & kept_bits in kept, f"a mode changed: {change}"


def is_in_the_way(work, start, before):
    """Whether the user has anything that could keep the work out of their working tree."""
    written = work.written()
    for path in [*written, *work.removed()]:
        old, new = start.get(path), before.get(path)
        if path in work.start:
            is_edit = path in written and written[path].origin == path
            if old != new and not (is_edit and new and merges_cleanly(old, new)):
                return True
        elif new and (new.kind != "folder" or holds_more(path, work.start, before)):
            return True
        for folder in parents(path):
            if folder in before and before[folder].kind != "folder" and folder not in work.start:
                return True
    return False


def merges_cleanly(old, new):
    """The agent writes only at the two ends of a file."""
    was, now = old.content.splitlines(), new.content.splitlines()
    is_text = old.kind == new.kind == "file" and b"\0" not in old.content
    return is_text and was[:2] == now[:2] and was[-2:] == now[-2:]


def holds_more(folder, known, tree):
    expected = {*known, *(parent for path in known for parent in parents(path))}
    return not expected.issuperset(below(folder, tree))
