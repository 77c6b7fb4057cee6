"""One small project of each kind, set up by its real tools as its user would set it up.

Each has the same fault: a total of 2 and 3 is worked out as `a - b`, where `a + b` is meant. Its
test prints "total is N".
"""

import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from conftest import TOOLS, write
from registries import go_proxy, maven_central, npm_registry, pypi

BROKEN, RIGHT, WRONG = "a - b", "a + b", "a * b"
SECRET = "the combination is swordfish"


@dataclass
class Project:
    command: str
    """The user's own test command."""
    source: str
    """The file that holds the fault."""
    afresh: str | None = None
    """A command that throws away what was built or installed, and then tests."""
    rebuilt: str | None = None
    """What `command` prints when it builds `source`."""
    reused: tuple[str, ...] = ()
    """What it prints when it builds something that a change to `source` leaves as it was."""
    bound_to_path: tuple[str, ...] = ()
    """Those of `reused` that hold the project's path, and so are built again at another."""


def sh(world, script):
    return world.run(["sh", "-ec", f"exec 2>&1\n{script}"]).stdout


def place(source, target):
    """A real copy under the home folder, since Landlock would judge a link by where it leads."""
    target.parent.mkdir(parents=True, exist_ok=True)
    if subprocess.run(["cp", "-RLl", source, target], capture_output=True, check=False).returncode:
        subprocess.run(["cp", "-RLT", "--remove-destination", source, target], check=True)


def put_on_path(world, folder):
    world.env["PATH"] = f"{folder}:{world.env['PATH']}"


def python_files(backend, requires, more=""):
    return {
        "pyproject.toml": f"""[project]
name = "shop"
version = "1.0"
requires-python = ">=3.11"

[build-system]
requires = ["{requires}"]
build-backend = "{backend}"
{more}""",
        ".gitignore": ".venv\n__pycache__\n*.egg-info\n",
        "src/shop/__init__.py": f"def total(a, b):\n    return {BROKEN}\n",
        "tests/test_shop.py": """from shop import total


def test_total(capsys):
    with capsys.disabled():
        print("total is", total(2, 3))
    assert total(2, 3) == 5
""",
    }


def uv_project(world, backend, requires):
    place(TOOLS / "uv/env/bin/uv", world.home / ".local/bin/uv")
    put_on_path(world, world.home / ".local/bin")
    with pypi() as url:
        index = f'\n[[tool.uv.index]]\nurl = "{url}"\ndefault = true\n'
        write(world.project, python_files(backend, requires, index))
        sh(world, "uv add --dev pytest")
    afresh = "rm -rf .venv && uv run --offline pytest"
    return Project("uv run pytest", "src/shop/__init__.py", afresh)


def uv(world):
    return uv_project(world, "uv_build", "uv_build")


def uv_with_hatchling(world):
    """uv must fetch this backend whenever it takes the editable install to be out of date."""
    return uv_project(world, "hatchling.build", "hatchling")


def pip(world, source="src/shop/__init__.py"):
    extra = '\n[project.optional-dependencies]\ntest = ["pytest"]\n'
    files = python_files("setuptools.build_meta", "setuptools", extra)
    files[source] = files.pop("src/shop/__init__.py")
    write(world.project, files)
    with pypi() as url:
        sh(world, f"python3 -m venv .venv; .venv/bin/pip install -i {url} -e '.[test]'")
    # What `source .venv/bin/activate` does.
    world.env["VIRTUAL_ENV"] = str(world.project / ".venv")
    put_on_path(world, world.project / ".venv/bin")
    return Project("pytest", source)


def pip_flat(world):
    """Without `src`, setuptools installs an import hook in place of a path."""
    return pip(world, "shop/__init__.py")


def node_packages(sibling_version):
    """Two packages. One tests the other, which needs a package from the registry."""
    return {
        ".gitignore": "node_modules\n",
        "packages/core/package.json": {
            "name": "@shop/core",
            "version": "1.0.0",
            "dependencies": {"ms": "2.1.3"},
        },
        "packages/core/index.js": f"""const ms = require("ms");
exports.total = (a, b) => ms(`${{{BROKEN}}}s`) / 1000;
""",
        "packages/app/package.json": {
            "name": "@shop/app",
            "version": "1.0.0",
            "scripts": {"test": "node --test"},
            "dependencies": {"@shop/core": sibling_version},
        },
        "packages/app/total.test.js": """const { total } = require("@shop/core");
require("node:test")("total", () => {
  console.log(`total is ${total(2, 3)}`);
  require("node:assert").equal(total(2, 3), 5);
});
""",
    }


def npm(world):
    root = {
        "private": True,
        "workspaces": ["packages/*"],
        "scripts": {"test": "npm test -w @shop/app"},
    }
    write(world.project, node_packages("^1.0.0") | {"package.json": root})
    with npm_registry() as url:
        write(world.project, {".npmrc": f"registry={url}\n"})
        sh(world, "npm install --no-audit")
    afresh = "rm -rf node_modules && npm ci --offline && npm test"
    return Project("npm test", "packages/core/index.js", afresh)


def pnpm(world):
    root = {"package.json": {"private": True}, "pnpm-workspace.yaml": "packages:\n  - packages/*\n"}
    write(world.project, node_packages("workspace:*") | root)
    put_on_path(world, world.home / ".npm-global/bin")
    with npm_registry() as url:
        write(world.project, {".npmrc": f"registry={url}\n"})
        sh(world, f"npm install -g --prefix ~/.npm-global --registry {url} pnpm; pnpm install")
    afresh = "rm -rf node_modules packages/*/node_modules && pnpm install --offline && pnpm -r test"
    return Project("pnpm -r test", "packages/core/index.js", afresh)


def install_rust(world):
    """rustup with one toolchain, and the crates that run.sh fetched."""
    sysroot, programs = Path(os.environ["RUST_SYSROOT"]), world.home / ".cargo/bin"
    for part in ["bin", "lib"]:
        place(sysroot / part, world.home / ".rustup/toolchains/own" / part)
    write(world.home, {".rustup/settings.toml": 'version = "12"\ndefault_toolchain = "own"\n'})
    place(os.environ["RUSTUP"], programs / "rustup")
    for name in ["cargo", "rustc", "rustdoc"]:
        (programs / name).symlink_to("rustup")
    put_on_path(world, programs)
    write(world.home, {".cargo/config.toml": "[net]\noffline = true\n"})
    for part in ["registry/index", "registry/cache"]:
        shutil.copytree(TOOLS / "interop-crates" / part, world.home / ".cargo" / part)


def cargo(world):
    install_rust(world)
    files = {
        ".gitignore": "/target\n",
        "Cargo.toml": """[package]
name = "shop"
edition = "2021"

[dependencies]
money = { path = "money" }

[workspace]
""",
        "src/lib.rs": f"""pub fn total(a: i32, b: i32) -> i32 {{
    {BROKEN}
}}

#[test]
fn adds() {{
    println!("total is {{}}", money::show(total(2, 3)));
    assert_eq!(total(2, 3), 5);
}}
""",
        "money/Cargo.toml": """[package]
name = "money"
edition = "2021"

[dependencies]
itoa = "1"
""",
        "money/src/lib.rs": """pub fn show(amount: i32) -> String {
    itoa::Buffer::new().format(amount).into()
}
""",
    }
    write(world.project, files)
    sh(world, "cargo fetch --offline")
    command = "cargo test -- --nocapture"
    reused = ("Compiling itoa", "Compiling money")
    afresh = f"cargo clean && {command}"
    return Project(command, "src/lib.rs", afresh, "Compiling shop", reused, reused[-1:])


def go(world):
    place(TOOLS / "go/env/go", world.home / "sdk/go")
    (world.home / "bin").mkdir()
    (world.home / "bin/go").symlink_to("../sdk/go/bin/go")
    put_on_path(world, world.home / "bin")
    digits = {
        "go.mod": "module example.com/digits\n\ngo 1.22\n",
        "digits.go": """package digits

import "strconv"

func Of(n int) string { return strconv.Itoa(n) }
""",
    }
    files = {
        "go.mod": "module example.com/shop\n\ngo 1.22\n",
        "money/money.go": """package money

import "example.com/digits"

func Show(amount int) string { return digits.Of(amount) }
""",
        "till/till.go": f"package till\n\nfunc Total(a, b int) int {{ return {BROKEN} }}\n",
        "till/till_test.go": """package till

import (
	"testing"

	"example.com/shop/money"
)

func TestTotal(t *testing.T) {
	t.Log("total is", money.Show(Total(2, 3)))
	if Total(2, 3) != 5 {
		t.Fail()
	}
}
""",
    }
    write(world.project, files)
    # Otherwise a child of `go` may go on writing to the home folder after `go` has ended.
    sh(world, "go telemetry off")
    with go_proxy(world, "example.com/digits", digits) as url:
        sh(world, f"GOPROXY={url} GOSUMDB=off go mod tidy")
    # `go build -v` names each package that it compiles, on a line of its own.
    command = "go build -v ./... && go test -v ./..."
    reused = ("\nstrconv\n", "\nexample.com/digits\n", "\nexample.com/shop/money\n")
    afresh = f"go clean -testcache && {command}"
    return Project(command, "till/till.go", afresh, "example.com/shop/till\n", reused, reused[-1:])


def debian_version(artifact):
    """The newest version of an artifact that Debian's Maven repository has a jar of."""
    jars = Path("/usr/share/maven-repo", artifact).glob("*/*.jar")
    versions = [jar.parent.name for jar in jars if jar.parent.name.replace(".", "").isdigit()]
    return max(versions, key=lambda version: [int(part) for part in version.split(".")])


def maven(world):
    # Maven adds version 1.1 of this to a plugin that names none, and Debian has no such version.
    utilities = f"""<dependency>
      <groupId>org.codehaus.plexus</groupId><artifactId>plexus-utils</artifactId>
      <version>{debian_version("org/codehaus/plexus/plexus-utils")}</version>
    </dependency>"""
    plugins = ""
    for name in ["clean", "resources", "compiler", "surefire"]:
        plugin = f"maven-{name}-plugin"
        version = debian_version(f"org/apache/maven/plugins/{plugin}")
        plugins += f"""<plugin>
          <artifactId>{plugin}</artifactId><version>{version}</version>
          <dependencies>{utilities}</dependencies>
        </plugin>"""
    source = "src/main/java/shop/Till.java"
    files = {
        ".gitignore": "target/\n",
        "pom.xml": f"""<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>com.example</groupId><artifactId>shop</artifactId><version>1.0</version>
  <properties>
    <maven.compiler.source>11</maven.compiler.source>
    <maven.compiler.target>11</maven.compiler.target>
    <!-- Debian's Surefire takes ten seconds to end a JVM that it has forked. -->
    <forkCount>0</forkCount>
  </properties>
  <dependencies>
    <dependency>
      <groupId>junit</groupId><artifactId>junit</artifactId>
      <version>{debian_version("junit/junit")}</version><scope>test</scope>
    </dependency>
  </dependencies>
  <build><plugins>{plugins}</plugins></build>
</project>
""",
        source: f"""package shop;

class Till {{
    static int total(int a, int b) {{ return {BROKEN}; }}
}}
""",
        "src/test/java/shop/TillTest.java": """package shop;

public class TillTest {
    @org.junit.Test
    public void adds() {
        System.out.println("total is " + Till.total(2, 3));
        org.junit.Assert.assertEquals(5, Till.total(2, 3));
    }
}
""",
    }
    write(world.project, files)
    # The JVM takes its home from the password file, which for a real user agrees with $HOME.
    write(world.home, {".mavenrc": f"MAVEN_OPTS=-Duser.home={world.home}\n"})
    with maven_central(world) as settings:
        sh(world, f"mvn -B -q -s {settings} -Dmaven.test.failure.ignore clean test")
    return Project("mvn -B test", source, "mvn -B clean test")


def cmake(world, targets="add_executable(check check.c till.c)"):
    files = {
        ".gitignore": "/build\n",
        "CMakeLists.txt": f"""cmake_minimum_required(VERSION 3.20)
project(shop C)
enable_testing()
{targets}
add_test(NAME total COMMAND check)
""",
        "till.h": "int total(int a, int b);\n",
        "till.c": f'#include "till.h"\n\nint total(int a, int b) {{ return {BROKEN}; }}\n',
        "check.c": """#include <stdio.h>
#include "till.h"

int main(void) {
    printf("total is %d\\n", total(2, 3));
    return total(2, 3) != 5;
}
""",
    }
    write(world.project, files)
    sh(world, "cmake -B build")
    command = "cmake --build build && ctest --test-dir build -V"
    afresh = f"rm -rf build && cmake -B build && {command}"
    return Project(command, "till.c", afresh, "till.c.o", ("check.c.o", "Configuring done"))


def cmake_library(world):
    """The program finds its library by an absolute path, which is compiled in."""
    targets = """add_library(till SHARED till.c)
set(CMAKE_LINK_DEPENDS_NO_SHARED ON)
add_executable(check check.c)
target_link_libraries(check till)"""
    return cmake(world, targets)


def shell_test(*before):
    """A test of the function `total`, which the lines `before` must define."""
    return "\n".join(["set -e", *before, 'echo "total is $(total)"', 'test "$(total)" = 5\n'])


SHELL_TOTAL = f"total() {{ echo $(({BROKEN})); }}\n"


def submodule(world):
    origin = world.root / "prices"
    write(origin, {"prices.sh": "a=2 b=3\n"})
    sh(world, f"cd {origin}; git init -q; git add .; git commit -qm Start")
    sh(world, f"git -c protocol.file.allow=always submodule add {origin} vendor/prices")
    shutil.rmtree(origin)
    test = shell_test(". vendor/prices/prices.sh", ". ./till.sh")
    write(world.project, {"till.sh": SHELL_TOTAL, "test.sh": test})
    return Project("sh test.sh", "till.sh")


def lfs(world):
    sh(world, "git lfs install; git lfs track '*.dat'")
    test = shell_test(". data/prices.dat", ". data/till.dat")
    files = {"data/prices.dat": "a=2 b=3\n", "data/till.dat": SHELL_TOTAL, "test.sh": test}
    write(world.project, files)
    return Project("sh test.sh", "data/till.dat")


def git_crypt(world):
    sh(world, "git-crypt init")
    files = {
        ".gitattributes": "vault/** filter=git-crypt diff=git-crypt\n",
        "vault/prices.sh": f"# {SECRET}\na=2 b=3\n",
        "vault/till.sh": f"# {SECRET}\n{SHELL_TOTAL}",
        "test.sh": shell_test(". vault/prices.sh", ". vault/till.sh"),
    }
    write(world.project, files)
    return Project("sh test.sh", "vault/till.sh")
