"""A private errand, a git project and local servers for each test. Run through run.sh."""

import json
import os
import shlex
import signal
import ssl
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import ThreadingHTTPServer
from pathlib import Path

import pytest

HERE = Path(__file__).parent
TOOLS = Path(os.environ["TOOLS"])
PATIENCE = 120


@pytest.fixture(autouse=True)
def deadline():
    """No wait in a test, not even a bare read of a pipe, lasts for ever."""

    def give_up(*_):
        pytest.fail(f"the test took over {5 * PATIENCE} seconds")

    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(5 * PATIENCE)
    yield
    signal.alarm(0)


def write(folder, files):
    """Whatever is not text is written as JSON."""
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


class World:
    def __init__(self, root):
        self.root = root
        self.project = root / "project"
        self.home = root / "home"
        self.state = self.home / ".local/share/errand"
        self.servers = []
        # The command that errand is started through.
        self.launcher = []
        self.env = {
            "PATH": f"{TOOLS}/interop-npm/node_modules/.bin:{os.environ['PATH']}",
            "HOME": str(self.home),
        }
        self.home.mkdir()
        self.project.mkdir()
        self.git("init -q -b main")

    def run(self, argv, code=0, **options):
        done = subprocess.run(
            argv,
            cwd=self.project,
            env=self.env,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
            check=False,
            **({"stdin": subprocess.DEVNULL} if "input" not in options else {}),
            **options,
        )
        assert code in (done.returncode, None), (
            f"{argv}\n{done.stdout[-4000:]}\n{done.stderr[-4000:]}"
        )
        return done

    def git(self, words):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
        return self.run(["git", *identity, *shlex.split(words)]).stdout.rstrip()

    def commit(self, files):
        write(self.project, files)
        self.git("add --all")
        self.git("commit -q -m Change")

    def users_files(self):
        """All that is in the home folder, except errand's own state and cache."""
        own = (".local/share/errand/", ".cache/errand/")
        files = contents(self.home).items()
        return {name: content for name, content in files if not name.startswith(own)}

    def kept(self, secret):
        """The files of errand's state that hold `secret`."""
        files = contents(self.state)
        assert files
        return [name for name, content in files.items() if secret.encode() in content]

    def command(self, words):
        return [*self.launcher, os.environ["ERRAND"], *shlex.split(words)]

    def errand(self, words, code=0, **options):
        return self.run(self.command(words), code, **options)

    def json(self, words, code=0):
        return json.loads(self.errand(f"--json {words}", code).stdout)["data"]

    def start(self, argv, **options):
        """Starts a process that is killed when the test ends."""
        process = subprocess.Popen(
            argv, cwd=self.project, env=self.env, stdout=subprocess.PIPE, text=True, **options
        )
        self.servers.append(process)
        return process

    def peer(self, *argv):
        """Starts an A2A agent that prints "ready PORT", and returns its URL."""
        return f"http://127.0.0.1:{self.start(argv).stdout.readline().split()[1]}"

    def lines(self, words, code=0):
        return [json.loads(line) for line in self.errand(words, code).stdout.splitlines()]

    def spawn(self, words):
        return self.start(self.command(words))

    def model(self, steps, *flags):
        """Starts the scripted model and returns it."""
        script = self.root / f"steps-{len(self.servers)}.json"
        script.write_text(json.dumps(steps))
        log = script.with_suffix(".log")
        server = self.start([sys.executable, HERE / "mock_model.py", script, "--log", log, *flags])
        return Model(server.stdout.readline().strip(), log)


class Model:
    def __init__(self, url, log):
        self.url = url
        self.log = log

    def entries(self):
        """The requests that took a step of the script."""
        entries = map(json.loads, self.log.read_text().splitlines())
        return [entry for entry in entries if not entry["step"].get("side")]

    def requests(self):
        """Their bodies, as text."""
        return [json.dumps(entry["body"]) for entry in self.entries()]


@contextmanager
def serve(handler, authority=None):
    """An HTTP server on loopback, or an HTTPS one with a certificate from `authority`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        if authority:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            authority.issue_cert("127.0.0.1").configure_cert(context)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        server.url = f"{'https' if authority else 'http'}://127.0.0.1:{server.server_port}"
        server.paths = []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def world(tmp_path):
    world = World(tmp_path)
    yield world
    for server in world.servers:
        server.kill()
        server.wait()
