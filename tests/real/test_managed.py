"""A managed Runtime installs the real Codex with the real npm, from a registry on loopback."""

import io
import json
import os
import signal
import tarfile
import threading
from urllib.parse import unquote

import pytest

from agents import answer
from harness import TOOLS, actor, build_manifest, group
from model import Server
from polling import TIMEOUT, wait_until

NAMES = ["one", "two", "three"]
PACKAGE_DIRECTORY = TOOLS / "codex/node_modules/@openai"
VERSION = json.loads((PACKAGE_DIRECTORY / "codex/package.json").read_text())["version"]


class Registry(Server):
    """Serves the installed Codex: its launcher, and the build for this platform as another version of it."""

    def __init__(self):
        super().__init__()
        self.directories, self.versions, self.downloads = {}, {}, []
        self.downloads_enabled = threading.Event()
        self.downloads_enabled.set()
        for directory in PACKAGE_DIRECTORY.iterdir():
            package = json.loads((directory / "package.json").read_text())
            path = f"/{package['version']}.tgz"
            self.directories[path] = directory
            self.versions[package["version"]] = package | {"dist": {"tarball": self.url + path}}

    def respond(self, method, target, headers, body):
        if unquote(target) == "/@openai/codex":
            return 200, {"name": "@openai/codex", "dist-tags": {"latest": VERSION}, "versions": self.versions}
        if target not in self.directories:
            return 404, {}
        self.downloads.append(target)
        self.downloads_enabled.wait(TIMEOUT)
        # npm accepts an uncompressed archive, which saves most of this test's time.
        tarball = io.BytesIO()
        with tarfile.open(fileobj=tarball, mode="w") as archive:
            archive.add(self.directories[target], "package")
        return 200, tarball.getvalue(), {"content-type": "application/octet-stream"}

    @property
    def install_count(self):
        return self.downloads.count(f"/{VERSION}.tgz")


@pytest.fixture
def registry(machine):
    registry = Registry()
    for program in ["node", "npm"]:
        (machine.bin / program).symlink_to(TOOLS / "node/bin" / program)
    machine.env |= {"PATH": f"{machine.bin}:/usr/bin:/bin", "npm_config_registry": registry.url}
    pinned = build_manifest("Runtime", "pinned", extends="codex", version=VERSION, managed=True)
    machine.write_manifests(group(), pinned, *(actor(name, "pinned") for name in NAMES))
    yield registry
    registry.downloads_enabled.set()
    registry.close()


def assert_team_is_healthy(machine, model):
    model.on("PING", answer("pong"))
    for name in NAMES:
        assert machine.ask(name, "PING") == "pong"
        assert str(machine.state) in machine.list_processes()[machine.pid(name)]
    assert machine.status("pinned", "runtime")["version"] == VERSION
    assert machine.diff(code=0)["steps"] == []
    assert len(list(machine.state.rglob("codex.js"))) == 1
    assert not (machine.home / ".npm").exists()


def test_three_actors_cause_one_install(machine, model, registry):
    steps = [(step["action"], step["name"]) for step in machine.diff(code=1)["steps"]]
    assert sorted(steps) == sorted([("install", "pinned"), *(("launch", name) for name in NAMES)])
    assert registry.downloads == []

    machine.apply()
    assert_team_is_healthy(machine, model)
    assert registry.install_count == 1


def test_install_recovers_from_controller_crash(machine, model, registry):
    registry.downloads_enabled.clear()
    machine.apply(wait=False)
    wait_until(lambda: registry.downloads, "npm to start a download")
    machine.wait_condition("one", "Reconciling")
    controller = machine.json("controller", "status")["pid"]
    os.kill(controller, signal.SIGKILL)
    wait_until(lambda: controller not in machine.list_processes(), "the controller to exit")
    assert ("install", "pinned") in [(step["action"], step["name"]) for step in machine.diff(code=1)["steps"]]

    machine.apply(wait=False)
    registry.downloads_enabled.set()
    machine.apply()
    wait_until(
        lambda: not any(argv.startswith("npm") for argv in machine.list_processes().values()),
        "every npm process to exit",
    )
    assert_team_is_healthy(machine, model)
