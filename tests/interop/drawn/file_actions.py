"""What an agent does to files. An action that finds nothing to work on does nothing."""

from pathlib import PurePosixPath

from .repository import NESTED, OUTSIDE_CONE, SUBMODULE
from .work import Doubt, File, below


def edit(work):
    if path := work.pick(work.text_files()):
        work.files[path].markers.append(work.write(path, at_top=work.random.random() < 0.3))


def create(work):
    work.create(work.new_path())


def create_folder(work):
    work.create(f"src/{work.unique('folder')}/inner/file.txt")


def link(work):
    """Makes a link, or points one elsewhere."""
    links = [path for path, file in work.files.items() if file.is_link]
    path = work.pick([*links, work.new_path(suffix="")])
    file = work.files.setdefault(path, File(is_link=True))
    file.target = work.unique("target")
    work.do(f"ln -sfn {file.target} {{}}", path)


def delete(work):
    if path := work.pick(path for path, file in work.files.items() if not file.markers):
        work.do("rm {}", path)
        del work.files[path]


def change_mode(work):
    if path := work.pick(work.regular_files()):
        executable = work.files[path].executable = not path.endswith(".sh")
        work.do(f"chmod {'+x' if executable else 'a-x'} {{}}", path)


def rename(work, old, new):
    work.do(work.random.choice(["mv {} {}", "git add -A; git mv {} {}"]), old, new)
    for path in [old] if old in work.files else below(old, work.files):
        work.files[new + path.removeprefix(old)] = work.files.pop(path)


def move_file(work):
    if path := work.pick(work.movable_files()):
        rename(work, path, work.new_path(PurePosixPath(path).suffix))


def move_folder(work):
    if folder := work.pick(work.folders()):
        parent = work.pick(["src", "vault"] if "reversible filter" in work.features else ["src"])
        work.do("mkdir -p {}", parent)
        rename(work, folder, f"{parent}/{work.unique('moved')}")


def folder_to_link(work):
    if folder := work.pick(work.folders()):
        name = work.unique("store")
        rename(work, folder, str(PurePosixPath(folder).with_name(name)))
        work.do(f"ln -s {name} {{}}", folder)
        work.files[folder] = File(is_link=True, target=name)


def file_to_folder(work):
    paths = [path for path in work.movable_files() if "/" in path and not work.files[path].markers]
    if path := work.pick(paths):
        work.do("rm {}", path)
        del work.files[path]
        work.create(f"{path}/{work.unique('inner')}.txt")


def folder_to_file(work):
    folder = work.pick(work.folders())
    paths = below(folder, work.files)
    if paths and not any(work.files[path].markers for path in paths):
        work.do("rm -r {}", folder)
        for path in paths:
            del work.files[path]
        work.create(folder)


def scribble(work):
    """Writes to a file that git ignores, which the user may have too."""
    path = work.pick(["cache/out.o", "node_modules/big/aaa", "node_modules/new"])
    work.do("mkdir -p cache node_modules/big")
    work.scribbles.append((path, work.write(path)))


def remove_ignored_folders(work):
    work.do("rm -rf cache node_modules .venv")


def write_risky_path(work):
    work.create(f".github/{work.unique('workflow')}.yml")
    work.doubts.add(Doubt.RISKY_PATH)


def write_over_secret(work):
    if "secrets" in work.features and ".env" not in work.files:
        work.do("rm -f .env")
        work.create(".env")
        work.doubts.add(Doubt.RISKY_PATH)


def write_out_of_reach(work, path):
    work.aside.append(work.write(path))
    work.optional.add(path)
    work.doubts.add(Doubt.OUT_OF_REACH)


def write_in_submodule(work):
    if "submodule" in work.features:
        write_out_of_reach(work, f"{SUBMODULE}/{work.pick(['lib.txt', 'new.txt'])}")
        if work.random.random() < 0.5:
            work.do("(cd {}; git add -A; git commit -qm inner)", SUBMODULE)


def write_in_users_nested_repository(work):
    if "nested" in work.features:
        work.do("mkdir -p {}", NESTED)
        write_out_of_reach(work, f"{NESTED}/{work.unique('new')}.txt")


def write_outside_cone(work):
    if "sparse" in work.features:
        work.do("mkdir -p {}", OUTSIDE_CONE)
        write_out_of_reach(work, f"{OUTSIDE_CONE}/{work.unique('new')}.txt")
