"""A team with default settings implements, reviews and merges a requested change."""

import pytest

from agents import build_shell_step, parametrize_runner, parse_last_result, wait_for_call_result
from harness import GROUP, actor, group
from model import ToolCall
from project import GREETING_AFTER, GREETING_BEFORE, create_project, get_worktree, run_git


def build_edit_steps(machine, developer):
    """Returns the model steps that read and edit app.py in the worktree of `developer`."""

    def read_file(request):
        path = get_worktree(machine, developer) / "app.py"
        return (
            ToolCall("Read", {"file_path": str(path)}) if request.find_tool("Read") else build_shell_step("cat app.py")
        )

    def edit_file(request):
        if request.find_tool("Edit"):
            path = get_worktree(machine, developer) / "app.py"
            return ToolCall("Edit", {"file_path": str(path), "old_string": "helo", "new_string": "hello"})
        patch = f"*** Begin Patch\n*** Update File: app.py\n@@\n-{GREETING_BEFORE}+{GREETING_AFTER}*** End Patch"
        return build_shell_step(f"apply_patch <<'END'\n{patch}\nEND")

    return read_file, edit_file


def build_send_call(to, text):
    return ToolCall("send", {"to": to, "text": text})


def run_request(machine, model, developer, branch):
    """Scripts the three roles, sends the user's request, and verifies the commits."""

    def read_changed_file(request):
        path = f"{parse_last_result(request)['directory']}/app.py"
        return ToolCall("Read", {"file_path": path}) if request.find_tool("Read") else build_shell_step(f"cat {path}")

    base_commit = run_git(machine, "rev-parse", "main")
    read_inbox = ToolCall("inbox_read")
    model.on("FIX-THE-GREETING", read_inbox, build_send_call(developer, "IMPLEMENT-IT"))
    test, commit = (
        build_shell_step("python3 -B check.py"),
        build_shell_step("git add app.py && git commit -m 'Fix the greeting'"),
    )
    model.on(
        "IMPLEMENT-IT",
        read_inbox,
        *build_edit_steps(machine, developer),
        test,
        commit,
        build_send_call("lead", "COMMITTED-IT"),
    )
    model.on("COMMITTED-IT", read_inbox, build_send_call("reviewer", "REVIEW-IT"))
    read_changes = ToolCall("read_changes", {"actor": developer})
    model.on("REVIEW-IT", read_inbox, read_changes, read_changed_file, build_send_call("lead", "APPROVED-IT"))
    merge = build_shell_step(f"git merge --no-ff -m 'Merge the fix' {branch}")
    model.on("APPROVED-IT", read_inbox, merge, build_send_call("user", "It is merged."))

    assert machine.ask("lead", "FIX-THE-GREETING") == "It is merged."

    assert "TESTS-PASSED for the submodule" in wait_for_call_result(model, "IMPLEMENT-IT", 4).results[-1]
    assert "error" not in wait_for_call_result(model, "IMPLEMENT-IT", 5).results[-1]
    assert run_git(machine, "log", "--format=%s", f"{base_commit}..{branch}") == "Fix the greeting"
    assert run_git(machine, "diff", "--name-only", base_commit, branch) == "app.py"
    assert run_git(machine, "show", f"{branch}:app.py") == GREETING_AFTER.strip()

    changes = parse_last_result(wait_for_call_result(model, "REVIEW-IT", 2))
    assert f"-{GREETING_BEFORE}+{GREETING_AFTER.strip()}" in changes["diff"]
    assert (changes["branch"], changes["uncommitted"]) == (branch, [])
    assert [line.split(" ", 1)[1] for line in changes["commits"]] == ["Fix the greeting"]
    assert GREETING_AFTER.strip() in wait_for_call_result(model, "REVIEW-IT", 3).results[-1]

    assert run_git(machine, "rev-parse", "main^1", "main^2").split() == [
        base_commit,
        run_git(machine, "rev-parse", branch),
    ]
    assert (machine.workspace / "app.py").read_text() == GREETING_AFTER
    assert run_git(machine, "status", "--porcelain") == ""
    assert machine.diff(code=0)["steps"] == []


@parametrize_runner
@pytest.mark.parametrize(("developer", "other"), [("codex", "claude"), ("claude", "codex")])
def test_a_request_becomes_a_reviewed_commit(machine, model, runner, developer, other):
    create_project(machine)
    machine.apply(
        group(defaults={"runner": runner}),
        actor("lead", other),
        actor("developer", developer, isolation="worktree"),
        actor("reviewer", other, permissionMode="plan"),
    )
    run_request(machine, model, "developer", f"castctl/{GROUP}/developer")


def test_team_from_init_produces_reviewed_commit(machine, model):
    create_project(machine)
    machine.restrict_clis("claude", "codex")
    machine.run("init")
    machine.apply()
    run_request(machine, model, "codex", "castctl/work/codex")
