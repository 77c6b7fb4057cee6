"""Draws what the user does while the agent works.

A command may fail, as a switch does over local changes. The test looks at what really happened.
"""

from .account import quote
from .work import parents

GIT_COMMANDS = [
    "git commit -qam meanwhile",
    "git add -u",
    "git switch -q main",
    "git switch -qC elsewhere",
    "git stash -q",
    "git gc -q --prune=now",
    "git commit -q --amend -m again; git reflog expire --expire=now --all; git gc -q --prune=now",
]
START_MERGE = 'git merge -q --no-ff --no-commit "$(git commit-tree -p HEAD -m m HEAD^{tree})"'


def draw_meanwhile(random, work):
    touched = [file.origin for file in work.written().values() if file.origin] + work.removed()
    new = [path for path, file in work.written().items() if file.origin != path]

    def on_file(command, paths):
        path = quote(f"./{work.pick(paths) or 'README'}")
        return f"test -f {path} && test ! -L {path} && {command} {path}"

    def create(path):
        folder = quote(f"./{''.join(parents(path)[:1])}")
        return f"mkdir -p {folder} && echo {work.unique('user')} >> {quote(f'./{path}')}"

    edit_middle = "sed -i '5s/^/meanwhile /'"
    weights = {
        on_file(edit_middle, work.start): 4,
        on_file(edit_middle, touched): 5,
        on_file("echo meanwhile >>", touched): 2,
        on_file("chmod 640", touched): 1,
        on_file("rm", work.start): 1,
        create(f"src/parts/{work.unique('mine')}.txt"): 3,
        create("src/data/meanwhile.db"): 1,
        create(work.pick(new) or "mine.txt"): 1,
        START_MERGE: 0.5,
        **dict.fromkeys(GIT_COMMANDS, 1.5),
    }
    count = random.choice([0, 1, 1, 2, 3])
    return "\n".join(random.choices(list(weights), list(weights.values()), k=count))
