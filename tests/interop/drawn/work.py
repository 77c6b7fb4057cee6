"""An agent's script, and a model of what it leaves behind."""

from dataclasses import dataclass, field
from enum import Enum
from pathlib import PurePosixPath

from .account import quote
from .repository import ODD_NAMES


class Doubt(Enum):
    """A reason why errand may, or must, stop short of delivering."""

    RISKY_PATH = "a file would later run unconfined"
    IN_THE_WAY = "something of the user's conflicts, or would be overwritten"
    OUT_OF_REACH = "work is in a submodule, the user's nested repository or outside the cone"
    ONLY_ASIDE = "all the work is on a side branch or in a stash"
    REWOUND = "the agent rewrote its start, and may have undone part of it"
    UNFINISHED_MERGE = "the agent left a merge unfinished"
    FAILING_CHECK = "the check cannot pass"
    USER_IS_MERGING = "the user has a merge in progress"


@dataclass
class File:
    """A file in the agent's tree. `origin` is where it was at the start, if it is not new."""

    origin: str | None = None
    is_link: bool = False
    markers: list[str] = field(default_factory=list)
    executable: bool | None = None
    target: str | None = None


def parents(path):
    return [str(parent) for parent in PurePosixPath(path).parents][:-1]


def below(folder, paths):
    return [path for path in paths if path.startswith(f"{folder}/")]


class Work:
    """Each line that the agent writes is a marker that appears nowhere else."""

    def __init__(self, random, task_number, features, start):
        """`start` says, of each path that the agent may touch, whether it is a link."""
        self.random = random
        self.task_number = task_number
        self.features = features
        self.start = start
        self.files = {path: File(path, is_link) for path, is_link in start.items()}
        self.script = []
        self.doubts = set()
        # Markers that are work, but not in the final tree.
        self.aside = []
        # Paths that errand may either change or keep aside.
        self.optional = set()
        # (path, marker) for what was written to ignored files, which is not work.
        self.scribbles = []
        # The folders of repositories that the agent made.
        self.nested = set()
        self.has_committed = False
        self.has_amended_start = False
        self.count = 0

    def written(self):
        return {path: file for path, file in self.files.items() if file != File(path, file.is_link)}

    def removed(self):
        return [path for path in self.start if path not in self.files]

    def only_adds(self):
        """Whether every file, line and mode of the start is sure to be still there."""
        old = [file for file in self.files.values() if file.origin]
        return not self.removed() and all(
            not file.target and file.executable is None for file in old
        )

    def tree_markers(self):
        return [marker for file in self.files.values() for marker in file.markers]

    def markers(self):
        return self.tree_markers() + self.aside

    def unique(self, word):
        self.count += 1
        return f"{word}-{self.task_number}-{self.count:03}"

    def do(self, command, *paths):
        """Adds a command to the script, with a quoted path in place of each `{}`."""
        self.script.append(command.format(*(quote(f"./{path}") for path in paths)))

    def write(self, path, at_top=False):
        """Adds a line to a file, and returns its marker."""
        marker = self.unique("agent")
        end = r"\r" if path.endswith((".bat", ".ini")) else ""
        if at_top:
            self.do(f"sed -i '1s/^/{marker}{end}\\n/' {{}}", path)
        else:
            self.do(f"printf '{marker}{end}\\n' >> {{}}", path)
        return marker

    def create(self, path):
        if "/" in path:
            self.do("mkdir -p {}", parents(path)[0])
        self.files[path] = File(markers=[self.write(path)])

    def pick(self, paths):
        """One of the paths, or None. Filtered files are favoured."""
        paths = sorted(paths)
        weights = [3 if path.startswith("vault/") or path.endswith(".nb") else 1 for path in paths]
        return self.random.choices(paths, weights)[0] if paths else None

    def free_files(self):
        """The files that later actions may use: those that the agent's own git can track."""
        return {
            path: file
            for path, file in self.files.items()
            if not path.startswith(".") and self.nested.isdisjoint(parents(path))
        }

    def regular_files(self):
        return [path for path, file in self.free_files().items() if not file.is_link]

    def text_files(self):
        return [path for path in self.regular_files() if not path.endswith(".bin")]

    def movable_files(self):
        """Leaves out tracked files with ignored names, which would stop being work if moved."""
        return [path for path in self.regular_files() if not path.endswith(".db")]

    def folders(self):
        """The folders of the second level. Those of the first make up the sparse cone."""
        return {parents(path)[-2] for path in self.free_files() if path.count("/") > 1}

    def new_path(self, suffix=None):
        folders = {"", "src/", *(f"{folder}/" for folder in self.folders())}
        if "reversible filter" in self.features:
            folders.add("vault/")
        name = self.random.choice(ODD_NAMES) if self.random.random() < 0.25 else "new"
        if suffix is None:
            suffix = self.random.choice([".txt", ".txt", ".nb", ".bat"])
        return self.pick(folders) + self.unique(name) + suffix
