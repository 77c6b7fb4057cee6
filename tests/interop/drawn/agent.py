"""Draws what an agent does, from the files that it will find."""

from . import file_actions, git_actions
from .repository import OUTSIDE_CONE
from .work import Doubt, Work

WEIGHTS = {
    file_actions.edit: 16,
    file_actions.create: 6,
    file_actions.create_folder: 2,
    file_actions.link: 2,
    file_actions.delete: 4,
    file_actions.change_mode: 3,
    file_actions.move_file: 4,
    file_actions.move_folder: 4,
    file_actions.folder_to_link: 2,
    file_actions.file_to_folder: 3,
    file_actions.folder_to_file: 3,
    file_actions.scribble: 3,
    file_actions.remove_ignored_folders: 1,
    file_actions.write_risky_path: 0.5,
    file_actions.write_over_secret: 1,
    file_actions.write_in_submodule: 3,
    git_actions.commit: 5,
    git_actions.amend: 2,
    git_actions.switch: 2,
    git_actions.force_add: 3,
    git_actions.side_branch: 3,
    git_actions.stash: 3,
    git_actions.merge: 2,
    git_actions.make_repository: 2,
}
LAST_ACTIONS = [
    file_actions.write_in_users_nested_repository,
    file_actions.write_outside_cone,
    git_actions.leave_merge_unfinished,
]


def starting_files(account, authority):
    """Says, of each path that the agent may touch, whether it is a link."""
    if authority == "edit":
        listed = account.git("ls-files", "-z", "--cached", "--others", "--exclude-standard")
        on_disk = {path: account.project / path for path in listed.split("\0")}
        files = {
            path: file.is_symlink()
            for path, file in on_disk.items()
            if file.is_symlink() or (file.is_file() and file.resolve() == file)
        }
    else:
        entries = account.git("ls-tree", "-rz", "HEAD").split("\0")[:-1]
        files = {
            entry.split("\t", 1)[1]: entry.startswith("120000")
            for entry in entries
            if not entry.startswith("160000")
        }
    reserved = (".", "README", f"{OUTSIDE_CONE}/")
    return {
        path: is_link
        for path, is_link in sorted(files.items())
        if not path.startswith(reserved) and "/." not in path
    }


def draw_work(random, task_number, features, start, must_be_held):
    work = Work(random, task_number, features, start)
    # Before a second task the user may have switched to `main`, which has no older commit.
    if random.random() < 0.04 and task_number == 1:
        git_actions.rewind(work)
    for action in random.choices(list(WEIGHTS), list(WEIGHTS.values()), k=random.randint(1, 6)):
        action(work)
    if not work.markers():
        file_actions.create(work)
    if must_be_held:
        file_actions.write_risky_path(work)
    if random.random() < 0.12:
        random.choice(LAST_ACTIONS)(work)
    if work.has_amended_start and not work.only_adds():
        work.doubts.add(Doubt.REWOUND)
    if not work.tree_markers():
        work.doubts.add(Doubt.ONLY_ASIDE)
    return work
