"""Draws a task's check command."""

from .account import quote
from .work import Doubt


def draw_check(random, work):
    """A command that passes only on a tree with the agent's work and without its scribbles.

    Some also leave litter, some cannot pass on what would be delivered, and some tasks have none.
    """
    kinds = {"none": 4, "exact": 10, "litters": 4, "edits": 1, "needs ignored file": 1}
    [kind] = random.choices(list(kinds), list(kinds.values()))
    if kind == "none":
        return None
    steps = ["test -f README"]
    if kind == "litters":
        steps.append("echo litter > coverage.xml")
    elif kind == "edits":
        steps.append("echo checked >> README")
        work.doubts.add(Doubt.FAILING_CHECK)
    elif kind == "needs ignored file":
        path = f"{work.unique('needed')}.db"
        steps.append(f"grep -qs {work.write(path)} {path}")
        work.doubts.add(Doubt.FAILING_CHECK)
    for path, file in work.written().items():
        steps += [f"grep -qs {marker} {quote(f'./{path}')}" for marker in file.markers]
    steps += [f"! grep -qs {marker} {path}" for path, marker in work.scribbles]
    return " && ".join(steps)
