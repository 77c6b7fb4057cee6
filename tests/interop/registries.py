"""Stand-ins for package registries. Each lasts for one `with` block, so a later fetch fails."""

import base64
import hashlib
import json
import shutil
import tarfile
import zipfile
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler

from conftest import TOOLS, serve, write

FOREVER = "max-age=365000000, immutable"
# The real ones let a listing be kept for minutes, and the user installed longer ago than that.
STALE = "max-age=0"


class Pages(BaseHTTPRequestHandler):
    def do_HEAD(self):
        if self.path not in self.server.pages:
            return self.send_error(404)
        kind, lifetime, body = self.server.pages[self.path]
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.send_header("Cache-Control", lifetime)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_GET = do_HEAD

    def log_message(self, *_):
        pass


@contextmanager
def pypi():
    """A simple index of the wheels that run.sh downloaded."""
    with serve(Pages) as server:
        server.pages = {}
        for wheel in (TOOLS / "interop-wheels").glob("*.whl"):
            name, content = wheel.name.split("-")[0].replace("_", "-"), wheel.read_bytes()
            digest = hashlib.sha256(content).hexdigest()
            link = f'<a href="/{wheel.name}#sha256={digest}">{wheel.name}</a>'
            server.pages[f"/simple/{name}/"] = "text/html", STALE, link.encode()
            server.pages[f"/{wheel.name}"] = "application/octet-stream", FOREVER, content
        yield f"{server.url}/simple"


@contextmanager
def npm_registry():
    """A registry of the tarballs that run.sh downloaded."""
    with serve(Pages) as server:
        server.pages = {}
        for tarball in (TOOLS / "interop-tarballs").glob("*.tgz"):
            with tarfile.open(tarball) as archive:
                manifest = json.load(archive.extractfile("package/package.json"))
            name, version, content = manifest["name"], manifest["version"], tarball.read_bytes()
            path = f"/{name}/-/{tarball.name}"
            digest = base64.b64encode(hashlib.sha512(content).digest()).decode()
            manifest["dist"] = {"tarball": server.url + path, "integrity": f"sha512-{digest}"}
            listing = {
                "name": name,
                "dist-tags": {"latest": version},
                "versions": {version: manifest},
            }
            server.pages[f"/{name}"] = "application/json", STALE, json.dumps(listing).encode()
            server.pages[path] = "application/octet-stream", FOREVER, content
        yield server.url


@contextmanager
def go_proxy(world, module, files):
    """A module proxy in a folder, with v1.0.0 of one module."""
    root = world.root / "go-proxy"
    versions = root / module / "@v"
    index = {"list": "v1.0.0\n", "v1.0.0.info": {"Version": "v1.0.0"}}
    write(versions, index | {"v1.0.0.mod": files["go.mod"]})
    with zipfile.ZipFile(versions / "v1.0.0.zip", "w") as archive:
        for name, content in files.items():
            archive.writestr(f"{module}@v1.0.0/{name}", content)
    yield root.as_uri()
    shutil.rmtree(root)


@contextmanager
def maven_central(world):
    """Settings under which Debian's Maven repository answers as Maven Central."""
    settings = world.root / "maven-settings.xml"
    settings.write_text(
        "<settings><mirrors><mirror><id>central</id><mirrorOf>*</mirrorOf>"
        "<url>file:///usr/share/maven-repo</url></mirror></mirrors></settings>"
    )
    yield settings
    settings.unlink()
