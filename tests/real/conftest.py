import itertools
import subprocess

import pytest
from playwright.sync_api import sync_playwright

from cluster import Cluster, Team
from dashboard import DEVICES, Dashboard, launch_chromium
from harness import Machine, create_temp_directory
from model import Model
from telegram_api import TelegramApi
from web_server import WebServer

TEAM_NUMBERS = itertools.count(1)
EXTENDED_CLIS = ("opencode", "kilo", "gemini", "copilot", "cline", "kimi", "grok", "hermes")


@pytest.fixture
def model():
    model = Model()
    yield model
    model.close()
    assert not model.errors, model.errors[0]


@pytest.fixture
def machine(model):
    machine = Machine(create_temp_directory(), model)
    yield machine
    machine.close()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Marks the extended tests, and keeps those of a cluster in one worker, because its ports are fixed."""
    for item in items:
        if hasattr(item, "callspec") and any(value in EXTENDED_CLIS for value in item.callspec.params.values()):
            item.add_marker(pytest.mark.extended)
        if "cluster" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("cluster"))


@pytest.fixture(scope="module")
def cluster():
    cluster = Cluster()
    yield cluster
    cluster.close()


@pytest.fixture
def team(cluster, model, request):
    team = Team(cluster, model, getattr(request, "param", f"team-{next(TEAM_NUMBERS)}"))
    yield team
    team.close()
    if cluster.api.poll() is not None:
        cluster.start()


@pytest.fixture
def telegram():
    api = TelegramApi()
    yield api
    api.close()
    assert api.violations == []


@pytest.fixture
def web_server(machine):
    # The Runtimes view runs every CLI on the PATH.
    machine.restrict_clis("claude")
    server = WebServer(machine)
    yield server
    server.kill()


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright, launch_chromium(playwright) as browser:
        yield browser


@pytest.fixture(params=DEVICES)
def dashboard(browser, web_server, request):
    dashboard = Dashboard(browser, web_server, request.param, request.config.getoption("--screenshots"))
    with dashboard.context:
        yield dashboard
    assert dashboard.errors == []


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if (
        report.when == "call"
        and report.failed
        and (machine := item.funcargs.get("machine") or item.funcargs.get("team"))
    ):
        report.sections.append(("castctl", machine.format_report()))
    return report


@pytest.fixture
def mount_tmpfs(machine):
    """Yields a function that mounts a tmpfs on a directory."""
    mounted = []

    def mount_directory(directory, size_mib=8):
        directory.mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={size_mib}m,mode=700", "tmpfs", directory], check=True)
        mounted.append(directory)

    yield mount_directory
    machine.run("controller", "stop")
    for directory in mounted:
        subprocess.run(["umount", "--lazy", directory], check=True)


def pytest_addoption(parser):
    parser.addoption("--faults", type=int, default=40, help="the number of faults in test_random_faults.py")
    parser.addoption("--seed", type=int, default=1, help="the random seed of test_random_faults.py")
    parser.addoption("--screenshots", help="an absolute directory for a screenshot of each view of the dashboard")
