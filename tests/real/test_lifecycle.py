"""A team of the real Claude Code and Codex, from `diff` to `delete`."""

import os
import signal

from harness import actor, group
from model import HeldResponse, TextResponse
from polling import assert_consistently, wait_until

NAMES = ["lead", "dev"]


def build_team(**dev_spec):
    return group(), actor("lead", "claude", role="ROLE-lead"), actor("dev", "codex", role="ROLE-dev", **dev_spec)


def list_actor_steps(plan):
    return sorted((step["action"], step["name"]) for step in plan["steps"] if step["kind"] == "Actor")


def test_a_team_is_planned_launched_used_changed_and_deleted(machine, model):
    machine.write_manifests(*build_team(model="mock-one"))
    assert list_actor_steps(machine.diff(code=1)) == [("launch", "dev"), ("launch", "lead")]
    assert machine.list_processes() == {}

    machine.apply()
    for name in NAMES:
        assert machine.get_condition(name, "Ready")["status"] == "True"
        response = HeldResponse(TextResponse(f"ANSWER-{name}"))
        model.on(f"PROMPT-{name}", response)
        terminal = machine.attach(name)
        terminal.submit_text(f"PROMPT-{name}")
        response.wait()
        machine.wait_activity(name, "working")
        response.release()
        terminal.expect(f"ANSWER-{name}")
        machine.wait_activity(name, "idle")
        terminal.detach()
        assert f"ROLE-{name}" in model.wait(f"PROMPT-{name}").system
    assert model.wait("PROMPT-dev").model == "mock-one"
    assert list_actor_steps(machine.diff(code=0)) == []

    before = {name: machine.pid(name) for name in NAMES}
    machine.write_manifests(*build_team(model="mock-two"))
    plan = machine.diff(code=1)
    assert [(change["name"], len(change["fields"])) for change in plan["changes"]] == [("dev", 1)]
    assert list_actor_steps(plan) == [("restart", "dev")]
    output = machine.run("diff", "-f", "team.yaml", code=1).stdout
    assert "- model: mock-one" in output and "+ model: mock-two" in output
    machine.apply()
    assert machine.pid("lead") == before["lead"]
    assert machine.pid("dev") not in (before["dev"], None)
    machine.send("dev", "AFTER-THE-CHANGE")
    assert model.wait("AFTER-THE-CHANGE").model == "mock-two"

    controller = machine.json("controller", "status")["pid"]
    machine.run("delete", "-f", "team.yaml")
    assert {pid: argv for pid, argv in machine.list_processes().items() if pid != controller} == {}


def test_untrusted_directory_waits_for_user_input(machine, model):
    config = machine.home / ".claude.json"
    assert machine.apply(group(trustWorkspace=False), actor("lead", "claude"), code=None).returncode != 0
    machine.wait_condition("lead", "Ready", "False", "WaitingForInput")
    assert machine.get_condition("lead", "Stalled")["status"] == "True"
    pid = machine.pid("lead")
    message_id = machine.send("lead", "TOO-EARLY")

    # Enter would exit the CLI, and an arrow key would change the selection.
    terminal = machine.attach("lead", "--read-only")
    terminal.expect("\u276f No, exit")
    assert_consistently(
        lambda: "\u276f No, exit" in terminal.text and machine.pid("lead") == pid, "the trust dialog is unchanged"
    )
    assert machine.get_message(message_id)["delivery"] == "queued"
    assert '"hasTrustDialogAccepted": true' not in config.read_text()
    assert model.requests == []


def test_agents_survive_controller_crash_and_are_relaunched_when_killed(machine, model):
    machine.apply(*build_team())
    pids = {name: machine.pid(name) for name in NAMES}
    controller = machine.json("controller", "status")["pid"]
    os.kill(controller, signal.SIGKILL)
    wait_until(lambda: controller not in machine.list_processes(), "the controller to exit")
    machine.apply()
    assert machine.json("controller", "status")["pid"] != controller
    assert {name: machine.pid(name) for name in NAMES} == pids

    for name in NAMES:
        os.kill(pids[name], signal.SIGKILL)
    for name in NAMES:
        wait_until(lambda name=name: machine.pid(name) not in (pids[name], None), f"{name} to be relaunched")
        machine.wait_condition(name, "Ready")
        assert machine.status(name)["restarts"] == 1
        machine.send(name, f"AGAIN-{name}")
        model.wait(f"AGAIN-{name}")

    pid = machine.pid("dev")
    machine.run("controller", "stop")
    assert list_actor_steps(machine.diff(code=0)) == []
    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: list_actor_steps(machine.diff(code=None)) == [("launch", "dev")], "diff to plan a launch")
    assert list_actor_steps(machine.diff(code=1)) == [("launch", "dev")]
    assert not machine.json("controller", "status", code=None)["running"]
