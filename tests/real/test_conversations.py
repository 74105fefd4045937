"""A conversation is resumed after crashes and spec changes, with both runners, and `diff` predicts that."""

import shutil

import pytest

from agents import kill_agent, parametrize_runner, parametrize_runtime, restart, run_turn, wait_for_relaunch
from harness import actor, group
from model import HeldResponse, TextResponse
from polling import assert_consistently, wait_until

MODELS = {"claude": ["claude-sonnet-4-5", "claude-opus-4-5"], "codex": ["mock-one", "mock-two"]}


def plan_actor_steps(machine, *manifests):
    """Returns the `action` and `conversation` of each Actor step that `diff` plans for `manifests`."""
    machine.write_manifests(*manifests)
    return [(step["action"], step["conversation"]) for step in machine.diff(code=1)["steps"] if step["kind"] == "Actor"]


def list_session_files(machine, session):
    return [
        path for directory in [".claude", ".codex"] for path in (machine.home / directory).rglob(f"*{session}.jsonl")
    ]


@parametrize_runtime
@parametrize_runner
def test_the_conversation_survives_a_kill_a_new_model_and_a_new_role(machine, model, runtime, runner):
    def build_team(model, role):
        return group(), actor("agent", runtime, runner=runner, model=model, role=role)

    old_model, new_model = MODELS[runtime]
    machine.apply(*build_team(old_model, "OLD-ROLE"))
    assert "OLD-ROLE" in run_turn(machine, "agent", "TURN-1").system
    session = wait_until(lambda: machine.status("agent").get("sessionId"), "the session id")
    wait_until(
        lambda: any("answer to turn-1" in path.read_text() for path in list_session_files(machine, session)),
        "the CLI to save",
    )

    kill_agent(machine, "agent")
    request = run_turn(machine, "agent", "TURN-2")
    assert request.has_user_text("TURN-1") and "answer to turn-1" in request.text
    assert machine.get_condition("agent", "SessionResumed")["status"] == "True"

    assert plan_actor_steps(machine, *build_team(new_model, "OLD-ROLE")) == [("restart", "kept")]
    machine.apply()
    request = run_turn(machine, "agent", "TURN-3")
    assert request.model == new_model
    assert request.has_user_text("TURN-1") and "answer to turn-2" in request.text

    assert plan_actor_steps(machine, *build_team(new_model, "NEW-ROLE")) == [("restart", "kept")]
    machine.apply()
    request = run_turn(machine, "agent", "TURN-4")
    assert "NEW-ROLE" in request.text
    assert request.has_user_text("TURN-1") and "answer to turn-3" in request.text
    assert machine.status("agent")["sessionId"] == session
    assert machine.diff(code=0)["steps"] == []


@parametrize_runtime
@parametrize_runner
def test_spec_change_during_turn_defers_restart(machine, model, runtime, runner):
    old_team, new_team = ((group(), actor("agent", runtime, runner=runner, model=name)) for name in MODELS[runtime])
    response = HeldResponse(TextResponse("the whole answer"))
    model.on("LONG-TURN", response)
    machine.apply(*old_team)
    pid = machine.pid("agent")
    machine.send("agent", "LONG-TURN")
    response.wait()
    machine.wait_activity("agent", "working")

    machine.apply(*new_team, wait=False)
    machine.wait_condition("agent", "Ready", "False", "RestartPending")
    assert_consistently(lambda: machine.pid("agent") == pid, "the agent is not restarted")
    response.release()
    wait_for_relaunch(machine, "agent", pid)
    request = run_turn(machine, "agent", "NEXT-TURN")
    assert request.model == MODELS[runtime][1]
    assert "the whole answer" in request.text


@parametrize_runtime
@parametrize_runner
def test_a_kill_before_the_first_turn_and_a_new_session_start_a_new_conversation(machine, runtime, runner):
    machine.apply(group(), actor("agent", runtime, runner=runner))
    kill_agent(machine, "agent")
    run_turn(machine, "agent", "TURN-1")
    assert machine.status("agent")["restarts"] == 1
    assert machine.get_condition("agent", "SessionResumed")["reason"] == "NoSavedSession"

    restart(machine, "agent", "--new-session")
    assert "TURN-1" not in run_turn(machine, "agent", "TURN-2").text
    assert machine.get_condition("agent", "SessionResumed")["reason"] == "NewSessionRequested"


@parametrize_runtime
@parametrize_runner
def test_unloadable_session_is_replaced(machine, runtime, runner):
    def build_team(**spec):
        return group(), actor("agent", runtime, runner=runner, **spec)

    machine.apply(*build_team())
    run_turn(machine, "agent", "TURN-1")
    session = wait_until(lambda: machine.status("agent").get("sessionId"), "the session id")
    machine.apply(*build_team(suspend=True))
    [session_file] = list_session_files(machine, session)
    session_file.write_text("")

    machine.apply(*build_team(), wait=False)
    machine.wait_condition("agent", "SessionResumed", "False", "SessionRejected")
    machine.wait_condition("agent", "Ready")
    assert "TURN-1" not in run_turn(machine, "agent", "TURN-2").text
    assert machine.status("agent")["sessionId"] != session
    assert machine.run("events").stdout.count("SessionRejected") == 1


@parametrize_runtime
def test_changed_config_directory_starts_new_conversation(machine, runtime):
    machine.apply(group(), actor("agent", runtime))
    run_turn(machine, "agent", "TURN-1")
    variable = {"claude": "CLAUDE_CONFIG_DIR", "codex": "CODEX_HOME"}[runtime]
    config = {"claude": ".claude.json", "codex": ".codex/config.toml"}[runtime]
    directory = machine.home / "other-config"
    directory.mkdir()
    shutil.copy(machine.home / config, directory)

    assert plan_actor_steps(machine, group(), actor("agent", runtime, env={variable: str(directory)})) == [
        ("restart", "new")
    ]
    machine.apply()
    assert "TURN-1" not in run_turn(machine, "agent", "TURN-2").text
    assert machine.get_condition("agent", "SessionResumed")["reason"] == "ConfigFolderChanged"


@pytest.mark.parametrize(("runtime", "command"), [("claude", "/clear"), ("codex", "/new")])
def test_conversation_started_by_user_is_resumed(machine, runtime, command):
    machine.apply(group(), actor("agent", runtime))
    run_turn(machine, "agent", "TURN-1")
    old_session = wait_until(lambda: machine.status("agent").get("sessionId"), "the session id")
    terminal = machine.attach("agent")
    terminal.submit_text(command)
    if runtime == "codex":
        terminal.expect("Use current Git worktree")
        terminal.send_keys("\r")
    assert "TURN-1" not in run_turn(machine, "agent", "TURN-2").text
    wait_until(lambda: machine.status("agent")["sessionId"] != old_session, "the new session id")

    restart(machine, "agent")
    request = run_turn(machine, "agent", "TURN-3")
    assert request.has_user_text("TURN-2") and not request.has_user_text("TURN-1")
