"""Ordinary test runs under confinement, with toolchains in the home folder that it shuts."""

import os
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest
from conftest import write


def place(source, target):
    """A real copy under the home folder, since Landlock would judge a link by where it leads."""
    target.parent.mkdir(parents=True, exist_ok=True)
    if subprocess.run(["cp", "-RLl", source, target], capture_output=True, check=False).returncode:
        subprocess.run(["cp", "-RLT", "--remove-destination", source, target], check=True)


def put_on_path(world, folder):
    world.env["PATH"] = f"{folder}:{world.env['PATH']}"


def cargo(world):
    sysroot, programs = Path(os.environ["RUST_SYSROOT"]), world.home / ".cargo/bin"
    for part in ["bin", "lib"]:
        place(sysroot / part, world.home / ".rustup/toolchains/own" / part)
    write(world.home, {".rustup/settings.toml": 'version = "12"\ndefault_toolchain = "own"\n'})
    place(os.environ["RUSTUP"], programs / "rustup")
    for name in ["cargo", "rustc", "rustdoc"]:
        (programs / name).symlink_to("rustup")
    put_on_path(world, programs)

    # errand itself depends on itoa, so building errand has fetched it.
    registry = Path(os.environ["CARGO_REGISTRY"])
    for pattern in ["index/*/config.json", "index/*/.cache/it/oa/itoa", "cache/*/itoa-1.*"]:
        for path in registry.glob(pattern):
            place(path, world.home / ".cargo/registry" / path.relative_to(registry))
    manifest = '[package]\nname = "demo"\nedition = "2021"\n[dependencies]\nitoa = "1"\n'
    test = '#[test]\nfn formats() { assert_eq!(itoa::Buffer::new().format(7), "7"); }\n'
    write(world.project, {"Cargo.toml": manifest, "src/lib.rs": test, ".gitignore": "target\n"})
    world.run([programs / "cargo", "fetch", "--offline"])
    return "cargo test", "1 passed"


def npm(world):
    prefix = world.home / ".nvm/versions/node/current"
    place(shutil.which("node"), prefix / "bin/node")
    place(Path(shutil.which("npm")).resolve().parents[1], prefix / "lib/node_modules/npm")
    (prefix / "bin/npm").symlink_to("../lib/node_modules/npm/bin/npm-cli.js")
    put_on_path(world, prefix / "bin")
    files = {
        "package.json": {"scripts": {"test": "runner"}},
        ".gitignore": "node_modules/\n",
        "test.js": 'console.log("seven is " + require("seven"))\n',
        "node_modules/seven/index.js": "module.exports = 7\n",
        "node_modules/runner/cli.js": '#!/usr/bin/env node\nrequire(process.cwd() + "/test.js")\n',
    }
    write(world.project, files)
    (world.project / "node_modules/runner/cli.js").chmod(0o755)
    (world.project / "node_modules/.bin").mkdir()
    (world.project / "node_modules/.bin/runner").symlink_to("../runner/cli.js")
    return "npm test", "seven is 7"


def python_with_pytest(world, venv):
    world.run(["python3", "-m", "venv", "--without-pip", venv])
    (packages,) = venv.glob("lib/*/site-packages")
    for name in ["pytest", "_pytest", "pluggy", "iniconfig", "packaging", "pygments", "py.py"]:
        for path in Path(sysconfig.get_path("purelib")).glob(f"{name}*"):
            place(path, packages / path.name)
    write(venv, {"bin/pytest": f"#!{venv}/bin/python\nimport pytest\nexit(pytest.main())\n"})
    (venv / "bin/pytest").chmod(0o755)
    put_on_path(world, venv / "bin")
    ignored = "__pycache__\n.venv\n"
    write(world.project, {"test_it.py": "def test_it():\n    assert 7\n", ".gitignore": ignored})
    return "pytest", "1 passed"


def pytest_at_home(world):
    return python_with_pytest(world, world.home / "venvs/demo")


def pytest_in_the_project(world):
    return python_with_pytest(world, world.project / ".venv")


@pytest.mark.parametrize("abi", ["", "2", "5"])
@pytest.mark.parametrize("set_up", [cargo, npm, pytest_at_home, pytest_in_the_project])
def test_the_agent_and_the_check_can_run_the_tests(world, set_up, abi):
    command, success = set_up(world)
    world.commit({})
    write(world.home, {"private.txt": "secret"})
    script = f"! cat {world.home}/private.txt && {command} && echo x >new && errand report done Ok"
    world.errand(f"agent add bot -- sh -c '{script}'")
    world.env |= {"ERRAND_LANDLOCK_ABI": abi} if abi else {}
    task = world.json(f"run implement Work --agent bot --check '{command}'")["task"]
    assert task["authority_enforced"]
    assert task.get("refused_hosts") is None
    assert world.errand("task logs last").stdout.count(success) == 2
    assert world.git(f"diff --name-only main {task['branch']}") == "new"
    assert world.git("status --porcelain") == ""
