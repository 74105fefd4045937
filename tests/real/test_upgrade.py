"""This version adopts a team that a released version has started."""

import os
import shutil
from pathlib import Path

import pytest

from agents import answer, restart
from harness import GROUP, TOOLS, actor, group
from project import commit_all, create_project, run_git

NAMES = ["lead", "developer", "worker"]


def read_state(machine):
    statuses = {name: machine.status(name) for name in NAMES}
    return {
        "pids": {name: status["pid"] for name, status in statuses.items()},
        "sessions": {name: status["sessionId"] for name, status in statuses.items()},
        "mail": [[it[key] for key in ["id", "from", "to", "text", "readAt"]] for it in machine.messages()],
        "history": machine.json("history", GROUP),
    }


def get_holder_executable(machine, name):
    """The inode of the executable that the agent's parent process runs."""
    holder_pid = Path(f"/proc/{machine.pid(name)}/stat").read_text().rpartition(")")[2].split()[1]
    return os.stat(f"/proc/{holder_pid}/exe").st_ino


def ask_everyone(machine, model, marker):
    """Returns the model request of each actor's turn."""
    for name in NAMES:
        model.on(f"{marker}-{name}", answer(f"{name} is here"))
        assert machine.ask(name, f"{marker}-{name}") == f"{name} is here"
        machine.wait_activity(name, "idle")
    return {name: model.wait(f"{marker}-{name}") for name in NAMES}


@pytest.mark.parametrize("version", ["0.1.0", "0.2.0"])
def test_a_released_team_is_adopted_whole(machine, model, version):
    create_project(machine)
    # The releases stop at Claude Code's dialogs for these.
    run_git(machine, "rm", "-r", ".claude", ".mcp.json")
    commit_all(machine, "Remove the settings")
    # Installed as a package manager does: a link to a versioned path, which the upgrade removes.
    release = machine.root / version
    shutil.copytree(TOOLS / "releases" / version, release)
    machine.castctl.unlink()
    machine.castctl.symlink_to(release / "castctl")
    actors = [
        actor("lead", "claude", isolation="worktree", secretEnv={"KEY": {"fromEnv": "SHELL_SECRET"}}),
        actor("developer", "codex", isolation="worktree"),
        actor("worker", "codex", runner="headless"),
    ]
    machine.env["SHELL_SECRET"] = "held-in-memory"
    machine.apply(group(), *actors)
    machine.apply(group(foreman="lead"), *actors)
    del machine.env["SHELL_SECRET"]
    ask_everyone(machine, model, "BEFORE")
    before = read_state(machine)

    machine.castctl.unlink()
    os.link(os.environ["CASTCTL_BIN"], machine.castctl)
    shutil.rmtree(release)
    assert machine.diff(code=0)["steps"] == []
    assert version not in machine.run("controller", "start").stdout.split()
    for name in NAMES:
        machine.wait_condition(name, "Ready")
    assert read_state(machine) == before
    assert machine.diff(code=0)["steps"] == []
    machine.apply()

    # The released holders and MCP servers work with the new controller.
    ask_everyone(machine, model, "ADOPTED")
    assert read_state(machine)["pids"] == before["pids"]
    assert get_holder_executable(machine, "lead") != (machine.bin / "castctl").stat().st_ino

    for name in NAMES:
        restart(machine, name)
        assert get_holder_executable(machine, name) == (machine.bin / "castctl").stat().st_ino
    for name, request in ask_everyone(machine, model, "RESTARTED").items():
        assert request.has_user_text(f"BEFORE-{name}") and request.has_user_text(f"ADOPTED-{name}")
    assert read_state(machine)["sessions"] == before["sessions"]
    assert b"KEY=held-in-memory" in Path(f"/proc/{machine.pid('lead')}/environ").read_bytes()
