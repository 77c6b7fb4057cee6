"""Compares a project's declared dependencies with its imports, using Python's own parsers."""

import ast
import json
import re
import tomllib
from collections.abc import Iterator

from componentize_py_types import Err
from wit_world import exports
from wit_world.imports import workspace
from wit_world.imports.launch import Inputs, Plan
from wit_world.imports.types import Failure


def read(path: str) -> bytes:
    with workspace.open(path) as file:
        return bytes(file.read(0, 1 << 20))


def sources() -> Iterator[str]:
    after = None
    while page := workspace.find("**/*.py", after):
        yield from (path for path in page if "site-packages/" not in path)
        after = page[-1]


def imported(path: str) -> Iterator[str]:
    try:
        tree = ast.parse(read(path))
    except SyntaxError:
        print(f"skipped {path}: it does not parse")
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            yield node.module.partition(".")[0]


class BriefBuilder(exports.BriefBuilder):  # type: ignore[misc]
    def build(self, inputs: Inputs, plan: Plan) -> str:
        project = tomllib.loads(read("pyproject.toml").decode().lstrip("\ufeff")).get("project", {})
        declared = {re.split(r"[^\w.-]", line)[0] for line in project.get("dependencies", [])}
        used = {name.lower() for path in sources() for name in imported(path)}
        suspects = sorted(name for name in declared if name.lower().replace("-", "_") not in used)
        if not suspects:
            raise Err(Failure("not-applicable", "every dependency is imported", None))
        plan.set_title(f"Check {len(suspects)} dependencies that look unused")
        return (
            f"No module imports these declared dependencies by name: {json.dumps(suspects)}.\n"
            "For each, find out whether it is used under another name, as a plugin or as a "
            "command, or can be removed."
        )
