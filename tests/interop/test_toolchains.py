"""Ordinary test runs under confinement, with toolchains in the home folder that it shuts."""

import shutil
import sysconfig
from pathlib import Path

import pytest
from conftest import write
from projects import install_rust, place, put_on_path


def cargo(world):
    install_rust(world)
    manifest = '[package]\nname = "demo"\nedition = "2021"\n[dependencies]\nitoa = "1"\n'
    test = '#[test]\nfn formats() { assert_eq!(itoa::Buffer::new().format(7), "7"); }\n'
    write(world.project, {"Cargo.toml": manifest, "src/lib.rs": test, ".gitignore": "target\n"})
    world.run(["cargo", "fetch", "--offline"])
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
        installed = Path(sysconfig.get_path("purelib"))
        # No hard links: another test's link to one of them would count as the user's change.
        world.run(["cp", "-R", installed / name, *installed.glob(f"{name}-*.dist-info"), packages])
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
    # The agent's run and the check, and perhaps the check's trial start before them.
    assert world.errand("task logs last").stdout.count(success) in (2, 3)
    assert world.git(f"diff --name-only main {task['branch']}") == "new"
    assert world.git("status --porcelain") == ""
