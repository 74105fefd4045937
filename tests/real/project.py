"""A realistic Git repository, with tests, a submodule, Claude Code settings and an MCP server."""

import json
import subprocess
from pathlib import Path

from harness import PYTHON

GREETING_BEFORE = 'GREETING = "helo"\n'
GREETING_AFTER = 'GREETING = "hello"\n'
TEST_SCRIPT = """from app import GREETING
from vendor.names import NAME

assert GREETING == "hello"
print("TESTS-PASSED for", NAME)
"""


def run_git(machine, *args, cwd=None):
    """Runs Git with the user's environment in `cwd` (default: the workspace), and returns its stdout."""
    result = subprocess.run(
        ["git", *args], env=machine.env, cwd=cwd or machine.workspace, capture_output=True, text=True
    )
    assert result.returncode == 0, f"git {args}: {result.stderr}"
    return result.stdout.strip()


def commit_all(machine, message, cwd=None):
    run_git(machine, "add", "--all", cwd=cwd)
    run_git(machine, "commit", "--message", message, cwd=cwd)


def create_project(machine):
    """Writes the project's files to the workspace, and commits them on `main`."""
    machine.write_file(machine.home / ".gitconfig", "[user]\nname = Test\nemail = test@example.com\n")
    library = machine.write_file(machine.root / "library/names.py", 'NAME = "the submodule"\n').parent
    run_git(machine, "init", cwd=library)
    commit_all(machine, "Add a name", cwd=library)

    run_git(machine, "symbolic-ref", "HEAD", "refs/heads/main")
    run_git(machine, "-c", "protocol.file.allow=always", "submodule", "add", library, "vendor")
    machine.write_file(".claude/settings.json", json.dumps({"permissions": {"allow": ["Bash(touch allowed)"]}}))
    server = {"command": PYTHON, "args": [str(Path(__file__).with_name("mcp_server.py"))]}
    machine.write_file(".mcp.json", json.dumps({"mcpServers": {"project": server}}))
    machine.write_file(".gitignore", "/team.yaml\n/castctl.schema.json\n")
    machine.write_file("app.py", GREETING_BEFORE)
    machine.write_file("check.py", TEST_SCRIPT)
    machine.write_file("docs/index.md", "# Greeter\n")
    commit_all(machine, "Start the project")


def get_worktree(machine, name):
    [worktree] = (path for path in machine.state.glob(f"worktrees/*/{name}/*") if path.is_dir())
    return worktree
