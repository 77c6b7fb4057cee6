"""What an agent does with git."""

from .file_actions import create, edit
from .work import Doubt, File


def commit(work):
    work.do("git add -A; git commit -qm work --allow-empty")
    work.has_committed = True


def amend(work):
    work.has_amended_start |= not work.has_committed
    edit(work)
    work.do("git add -A; git commit -q --amend -m amended --allow-empty")


def switch(work):
    work.do(f"git switch -q {work.pick(['--detach', '-c ' + work.unique('topic')])}")


def force_add(work):
    """Adds an ignored file. The user may have a `local.db` of their own."""
    path = work.pick(["local.db", f"src/{work.unique('forced')}.db"])
    if path not in work.files:
        work.do("rm -f {}", path)
        work.create(path)
        work.do("git add -f {}", path)


def write_aside(work):
    """Changes or makes a file that has no part in the final tree, and returns its path."""
    untouched = [path for path in work.text_files() if work.files[path] == File(path)]
    path = work.pick([*untouched, work.new_path(), work.new_path()])
    work.aside.append(work.write(path))
    return path


def side_branch(work):
    commit(work)
    work.do(f"git switch -qc {work.unique('side')}")
    write_aside(work)
    commit(work)
    work.do("git checkout -q -")


def stash(work):
    commit(work)
    write_aside(work)
    work.do("git stash -qu")


def merge(work):
    branch = work.unique("merged")
    commit(work)
    work.do(f"git switch -qc {branch}")
    edit(work)
    commit(work)
    work.do("git checkout -q -")
    work.create(f"{work.unique('new')}.txt")
    commit(work)
    work.do(f"git merge -q --no-edit {branch}")


def make_repository(work):
    """As a scaffolder does. One of its files is committed and one is not."""
    folder = f"src/{work.unique('web')}"
    work.create(f"{folder}/page.txt")
    work.do("(cd {}; git init -q; git add .; git commit -qm scaffold)", folder)
    work.create(f"{folder}/later.txt")
    work.nested.add(folder)


def rewind(work):
    """Leaves the start for an older commit. It must be the first action."""
    work.do(work.pick(["git switch -q --detach HEAD~", "git reset -q --hard HEAD~"]))
    work.start, work.files = {}, {}
    work.doubts.add(Doubt.REWOUND)
    create(work)


def leave_merge_unfinished(work):
    """It must be the last action."""
    branch, path = work.unique("rival"), f"{work.unique('contested')}.txt"
    commit(work)
    for command in [f"git switch -qc {branch}", "git checkout -q -"]:
        work.do(command)
        work.aside.append(work.write(path))
        commit(work)
    work.do(f"git merge -q {branch} || git rev-parse MERGE_HEAD")
    work.doubts.add(Doubt.UNFINISHED_MERGE)
