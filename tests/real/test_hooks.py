"""castctl's hooks report the session id and the current tool. An actor also runs if they are unavailable."""

import json
import subprocess
from pathlib import Path

import pytest

from agents import answer, build_shell_step, kill_agent, parametrize_runtime, restart, run_turn
from harness import TOOLS, actor, group
from polling import assert_consistently, wait_until


def install_wrapper(machine, name, cli, prelude):
    """Puts a script on the PATH that runs the shell code `prelude`, and then the real `cli`."""
    machine.write_file(machine.bin / name, f'#!/bin/sh\n{prelude}\nexec {TOOLS}/bin/{cli} "$@"\n').chmod(0o755)


@parametrize_runtime
def test_hooks_report_tool_and_modify_no_user_file(machine, model, runtime):
    model.on("RUN-IT", build_shell_step("until [ -e go ]; do sleep 0.1; done"), answer("ran"))
    args = ["--allowedTools=Bash"] if runtime == "claude" else []
    mode = "attended" if runtime == "claude" else "auto"
    machine.apply(group(), actor("agent", runtime, permissionMode=mode, args=args))
    machine.send("agent", "RUN-IT")

    wait_until(lambda: machine.status("agent").get("tool") == "Bash", "the tool to be reported")
    machine.write_file("go", "")
    machine.wait_activity("agent", "idle")
    wait_until(lambda: not machine.status("agent").get("tool"), "the tool call to end")
    assert machine.get_condition("agent", "HookUnavailable")["status"] == "False"
    assert sorted(path.name for path in machine.workspace.iterdir()) == [".git", "go", "team.yaml"]
    assert "hooks" not in (machine.home / ".codex/config.toml").read_text()
    assert not (machine.home / ".claude/settings.json").exists()


@pytest.mark.parametrize(
    ("runtime", "program", "prelude", "reason"),
    [
        ("claude", "claude", '[ "$1" != --version ] || exec echo "2.0.1 (Claude Code)"', "VersionTooOld"),
        ("claude", "wrapper", "", "WrapperCommand"),
        ("codex", "codex", '[ "$1" != app-server ] || exit 1', "HookUnavailableSettings"),
    ],
    ids=["too-old", "wrapper", "failing-probe"],
)
def test_actor_runs_without_hooks_and_reports_reason(machine, model, runtime, program, prelude, reason):
    install_wrapper(machine, program, runtime, prelude)
    model.on("PING", answer("pong"))
    machine.apply(group(), actor("agent", runtime, **({} if program == runtime else {"command": [program]})))

    machine.wait_condition("agent", "HookUnavailable", "True", reason)
    assert machine.ask("agent", "PING") == "pong"
    assert machine.get_condition("agent", "Ready")["status"] == "True"


def test_codex_is_resumed_without_hooks(machine):
    install_wrapper(machine, "codex", "codex", '[ "$1" != app-server ] || exit 1')
    machine.apply(group(), actor("agent", "codex"))
    run_turn(machine, "agent", "TURN-1")
    wait_until(lambda: machine.status("agent").get("sessionId"), "the session id")

    restart(machine, "agent")
    assert run_turn(machine, "agent", "TURN-2").has_user_text("TURN-1")


def test_hook_event_from_previous_launch_is_ignored(machine):
    def read_agent_env():
        entries = Path(f"/proc/{machine.pid('agent')}/environ").read_text().split("\0")
        return dict(entry.split("=", 1) for entry in entries if entry)

    def replay_event(env):
        event = {"hook_event_name": "SessionStart", "source": "clear", "session_id": "replayed"}
        result = subprocess.run(
            [machine.castctl, "hook"], env=env, input=json.dumps(event).encode(), capture_output=True
        )
        assert (result.returncode, result.stdout) == (0, b"")

    machine.apply(group(), actor("agent", "claude"))
    run_turn(machine, "agent", "TURN-1")
    previous_env = read_agent_env()
    kill_agent(machine, "agent")
    session = wait_until(lambda: machine.status("agent").get("sessionId"), "the session id")

    replay_event(previous_env)
    assert_consistently(lambda: machine.status("agent")["sessionId"] == session, "the session is the same")
    # The same event is accepted with the current launch's environment.
    replay_event(read_agent_env())
    wait_until(lambda: machine.status("agent")["sessionId"] == "replayed", "the event to be applied")
