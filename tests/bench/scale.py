#!/usr/bin/env python3
"""Times the operations that peerbench.py omits, at a base size and at ten times that size. Prints Markdown tables.

    scale.py [--scratch DIR] [actors] [documents] [messages] [tasks] [fan-out]

It needs castctl and cc on PATH, and a loopback-only network. Times are medians in milliseconds, from a command's start
to its exit. Agents are peerbench.py's stubs, each with its MCP server.
"""

import argparse
import json
import os
import pty
import select
import shutil
import signal
import subprocess
import tempfile
import urllib.request
from pathlib import Path

from peerbench import Castctl, measure_median, now, read_pss_mb, run_under_subreaper, to_milliseconds, wait_until

OUTPUT_MB = 20
SKILL_FILE_COUNT, SKILL_FILE_BYTES = 20, 100_000
# It is in a turn until it gets SIGUSR1. It logs its start as peerbench.py's stub does.
BUSY_AGENT = r"""
report() { printf '\033]7501;state=%s\033\\' "$1"; }
trap 'report idle' USR1
echo "start $CASTCTL_ACTOR $$ 0 $1" >>events
[ "$1" = m1 ] && report working
while :; do read -r line; done
"""


def format_manifest(kind, name, **spec):
    manifest = {"apiVersion": "castctl.dev/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}
    return f"---\n{json.dumps(manifest)}\n"


def read_cpu_seconds(pid):
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9


class McpClient:
    """A client of the mailbox's MCP server, which runs with the environment of actor `name`."""

    def __init__(self, team, name):
        self.env = team.read_agent_env(name)
        self.server = subprocess.Popen(["castctl", "mcp"], env=self.env, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.send_request(
            "initialize", protocolVersion="2024-11-05", capabilities={}, clientInfo={"name": "b", "version": "1"}
        )
        self.server.stdin.write(b'{"jsonrpc":"2.0","method":"notifications/initialized"}\n')

    def send_request(self, method, **params):
        self.server.stdin.write(json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode())
        self.server.stdin.write(b"\n")
        self.server.stdin.flush()
        result = json.loads(self.server.stdout.readline())["result"]
        assert not result.get("isError"), result
        return result

    def call_tool(self, tool, **arguments):
        return self.send_request("tools/call", name=tool, arguments=arguments)


class Team(Castctl):
    def __init__(self, home, size):
        super().__init__(home, [f"a{number:05}" for number in range(size)])
        self.rows = {}

    def read_agent_env(self, name):
        """Returns the environment of the running agent `name`."""
        pairs = Path(f"/proc/{self.get_agent_pids()[name]}/environ").read_text().strip("\0").split("\0")
        return dict(pair.split("=", 1) for pair in pairs)

    def record_median(self, row, operation):
        self.rows[row] = measure_median(operation)["ms"]

    def record_duration(self, row, operation):
        start = now()
        operation()
        self.rows[row] = to_milliseconds(now() - start)

    def record_commands(self, *commands):
        for command in commands:
            self.record_median(f"`{command}`", lambda command=command: self.run("castctl", *command.split()))

    def record_peak_memory(self, command):
        child = self.spawn_command(command)
        self.rows[f"`{command}`, peak MB"] = round(os.wait4(child.pid, 0)[2].ru_maxrss / 1024)

    def get_controller_pid(self):
        return json.loads(self.run("castctl", "controller", "status", "-o", "json"))["pid"]

    def record_controller_memory(self, row="The controller, MB"):
        self.rows[row] = round(read_pss_mb(self.get_controller_pid()))

    def record_controller_time(self, row, operation):
        pid = self.get_controller_pid()
        before = read_cpu_seconds(pid)
        operation()
        self.rows[f"{row}, controller CPU"] = to_milliseconds(read_cpu_seconds(pid) - before)

    def apply_actors(self, *flags, group=None, runtime=None, build_spec=None):
        """Applies `group` and `runtime` as specs, and an Actor with the spec `build_spec(name)` for each name."""
        build_spec = build_spec or (lambda name: {"command": self.build_argv(name)})
        manifests = [
            format_manifest("Group", "p", **{"defaults": {"runtime": "stub"}} | (group or {})),
            format_manifest("Runtime", "stub", extends="custom", **runtime or {}),
            *(format_manifest("Actor", name, **build_spec(name)) for name in self.models),
        ]
        self.write_file("team.yaml", "".join(manifests))
        self.run("castctl", "apply", "-f", "team.yaml", *flags)

    def spawn_command(self, command):
        return subprocess.Popen(["castctl", *command.split()], env=self.env, cwd=self.home, stdout=subprocess.DEVNULL)

    def record_http_requests(self, *paths):
        command = ["castctl", "web", "--no-open", "--listen", "127.0.0.1:0"]
        with subprocess.Popen(command, env=self.env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
            origin = "http://" + server.stdout.readline().decode().split("/")[2]
            headers = {"Authorization": "Bearer " + self.run("castctl", "web", "token").strip()}
            for path in paths:
                request = urllib.request.Request(f"{origin}/api/v1{path}", headers=headers)
                self.record_median(f"`GET {path}`", lambda request=request: urllib.request.urlopen(request).read())
            server.terminate()

    def restart_controller(self):
        self.shutdown()
        self.record_duration("`controller start`", lambda: self.run("castctl", "controller", "start"))

    def record_tool_calls(self, mcp):
        calls = {"team": {}, "send": {"to": "user", "text": "hi"}, "inbox_peek": {}, "inbox_read": {}}
        for tool, arguments in (calls | {"inbox_ack": {"ids": []}}).items():
            self.record_median(f"MCP `{tool}`", lambda tool=tool, arguments=arguments: mcp.call_tool(tool, **arguments))


def measure_attach(team):
    script = f"read -r go; yes {'x' * 99} | head -c {OUTPUT_MB}000000; echo END; exec cat"
    spec = {"apiVersion": "castctl.dev/v1", "kind": "Actor", "metadata": {"name": "loud", "namespace": "p"}}
    team.write_file("loud.json", json.dumps(spec | {"spec": {"command": ["sh", "-c", script]}}))
    team.run("castctl", "apply", "-f", "loud.json", "--wait")
    master, slave = pty.openpty()
    subprocess.Popen(["castctl", "attach", "loud"], env=team.env, stdin=slave, stdout=slave, stderr=slave)

    def send_and_expect(keys, expected):
        os.write(master, keys)
        output = b""
        while expected not in output:
            output = output[-8:] + os.read(master, 1 << 16)

    while select.select([master], [], [], 1)[0]:
        os.read(master, 1 << 16)
    team.record_median("`attach`, a key's echo", lambda: send_and_expect(b"k", b"k"))
    team.record_duration(f"`attach`, {OUTPUT_MB} MB of output", lambda: send_and_expect(b"\r", b"END"))
    team.record_commands("logs loud")


def measure_actors(home, size):
    team = Team(home, size)
    team.record_duration("`apply --wait`, from cold", lambda: team.run("castctl", "apply", "-f", "team.yaml", "--wait"))
    team.record_commands("get actors", "diff -f team.yaml", "apply -f team.yaml", "describe actor a00001", "doctor")
    team.record_commands("status", "events", "activity", "budget", "history p", "send a00002 hi")
    team.record_http_requests("/actors", "/status", "/events", "/actors/a00001/description", "/groups/p/manifest")
    team.record_tool_calls(McpClient(team, "a00001"))
    event, env = b'{"hook_event_name": "PreToolUse", "tool_name": "Read"}', team.read_agent_env("a00001")
    team.record_median("The hook", lambda: subprocess.run(["castctl", "hook"], env=env, input=event, check=True))
    team.write_file(
        "source/team.yaml", (team.home / "team.yaml").read_text().replace("spec:\n", f"spec:\n  workspace: {home}\n", 1)
    )
    measure_attach(team)
    team.run("castctl", "sync", "./source", "--once", "--force")
    team.record_commands("sync ./source --once")
    team.record_controller_memory()
    team.restart_controller()
    team.record_duration("`delete group`", team.stop)
    return team.rows


def measure_documents(home, size):
    team = Team(home, size)
    team.write_file(
        "team.yaml", (team.home / "team.yaml").read_text().replace("spec:\n", "spec:\n  suspend: true\n", 1)
    )
    team.record_commands("validate -f team.yaml", "render -f team.yaml")
    team.record_peak_memory("validate -f team.yaml")
    team.record_duration("`apply --wait`, suspended", lambda: team.run("castctl", "apply", "-f", "team.yaml", "--wait"))
    team.record_commands("apply -f team.yaml", "diff -f team.yaml", "get actors")
    team.record_peak_memory("apply -f team.yaml")
    team.record_controller_memory()
    return team.rows


def measure_messages(home, size):
    team = Team(home, 3)
    team.start()
    wait_until(lambda: len(team.get_agent_pids()) == 3, 30, "the stubs")
    mcp = McpClient(team, "a00000")
    for number in range(size):
        mcp.call_tool("send", to="user", text=f"message {number} " + "x" * 200)
        if number % 500 == 499:  # a message from the user resets the limit of 1,000
            team.run("castctl", "send", "a00000", "continue", "--mail")
    team.record_commands("send a00001 hi", "messages", "messages a00002", "inbox --limit 100", "describe actor a00001")
    team.record_http_requests("/messages", "/status")
    team.record_tool_calls(mcp)
    team.record_controller_memory()
    team.restart_controller()
    return team.rows


def measure_tasks(home, size):
    team = Team(home, 3)
    team.run("castctl", "apply", "-f", "team.yaml", "--wait")
    team.run("castctl", "suspend", "actor/a00002")
    tasks = (format_manifest("Task", f"t{number}", prompt=f"Task {number}", actor="a00002") for number in range(size))
    team.write_file("tasks.yaml", "".join(tasks))
    team.record_duration("`apply`, new", lambda: team.run("castctl", "apply", "-f", "tasks.yaml", "-n", "p"))
    team.record_commands("apply -f tasks.yaml -n p", "get tasks", "describe task t1", "task create next --actor a00002")
    team.record_http_requests("/tasks", "/board", "/status")
    mcp = McpClient(team, "a00000")
    calls = {"task_list": {}, "task_create": {"prompt": "next", "actor": "a00002"}, "notes": {"action": "list"}}
    for tool, arguments in calls.items():
        team.record_median(f"MCP `{tool}`", lambda tool=tool, arguments=arguments: mcp.call_tool(tool, **arguments))
    team.record_controller_memory()
    return team.rows


def measure_watchers(team):
    team.apply_actors("--wait", group={"suspend": True})
    commands = ["get actors -w", "wait actors --for condition=Ready", "wait group/p --for condition=Ready"]
    watchers = [team.spawn_command(command) for command in commands]
    team.apply_actors("--wait", group={"budget": {"dailyUsd": 1e6}})
    watchers[0].terminate()
    for command, watcher in zip(commands, watchers, strict=True):
        usage = os.wait4(watcher.pid, 0)[2]
        team.rows[f"`{command}` during a start, its CPU"] = to_milliseconds(usage.ru_utime + usage.ru_stime)


def report_costs(team):
    for env in map(team.read_agent_env, team.models):
        for report in [b'{"id": "s", "usd": 1}', b'{"id": "s", "usd": 2}']:
            command = ["castctl", "report-cost", "/usd", "/id"]
            subprocess.run(command, env=env, input=report, stdout=subprocess.DEVNULL, check=True)


def broadcast_message(team):
    start = now()
    team.run("castctl", "send", "@all", "x" * (64 << 10))
    wait_until(lambda: len(team.list_events("line", since=start)) == len(team.models), 300, "the message", 0.005)


def roll_out_busy_actors(team):
    script = team.write_file("busy.sh", BUSY_AGENT)
    team.apply_actors("--wait", build_spec=lambda _: {"command": ["sh", str(script), "m1"]})
    pids = team.get_agent_pids().values()

    def roll_out():
        team.apply_actors(build_spec=lambda _: {"command": ["sh", str(script), "m3"]})
        for pid in pids:
            os.kill(pid, signal.SIGUSR1)
        wait_until(lambda: len(team.list_events("start", text="m3")) == len(team.models), 600, "the rollout", 0.1)

    team.record_controller_time("A rollout of busy actors", roll_out)


def start_with_skill(team):
    team.write_file("skill/SKILL.md", "A skill.")
    for number in range(SKILL_FILE_COUNT):
        team.write_file(f"skill/{number}.txt", f"{number:09}\n" * (SKILL_FILE_BYTES // 10))
    group = {"defaults": {"runtime": "stub", "skills": [{"path": "skill"}]}}
    team.apply_actors("--wait", group=group, runtime={"skills": {}})
    team.record_controller_memory("With a skill of 2 MB: the controller, MB")
    disk_usage = team.run("du", "-sm", "--exclude=bin", ".local/state/castctl")
    team.rows["With a skill of 2 MB: the state directory, MB"] = int(disk_usage.split()[0])


def measure_fan_out(home, size):
    team = Team(home, size)
    measure_watchers(team)
    team.record_controller_time("Two cost reports of each actor", lambda: report_costs(team))
    team.record_duration("64 KiB to `@all`, until each has Enter", lambda: broadcast_message(team))
    team.stop()
    roll_out_busy_actors(team)
    team.stop()
    spaced = {"binary": str(team.stub_agent), "launchSpacingMs": 5}
    team.record_controller_time("A start with `launchSpacingMs`", lambda: team.apply_actors("--wait", runtime=spaced))
    team.stop()
    start_with_skill(team)
    return team.rows


# The measurement function and the smaller size of each table.
TABLES = {
    "actors": (measure_actors, 100),
    "documents": (measure_documents, 1000),
    "messages": (measure_messages, 10_000),
    "tasks": (measure_tasks, 900),
    "fan-out": (measure_fan_out, 100),
}


def run_table(measure_rows, size, scratch):
    home = Path(tempfile.mkdtemp(prefix="sc-", dir=scratch)).resolve()
    try:
        assert run_under_subreaper(
            lambda: (home / "rows.json").write_text(json.dumps(measure_rows(home, size))), 900
        ), f"{measure_rows.__name__} failed or timed out at size {size}"
        return json.loads((home / "rows.json").read_text())
    finally:
        shutil.rmtree(home, ignore_errors=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tables", nargs="*", default=list(TABLES))
    parser.add_argument("--scratch", default=".", help="parent of the scratch homes (short: it holds sockets)")
    args = parser.parse_args()
    for name, (measure_rows, size) in TABLES.items():
        if name in args.tables:
            small, large = (run_table(measure_rows, count, args.scratch) for count in (size, 10 * size))
            print(f"\n| {name.title()} | {size:,} | {10 * size:,} |\n|---|---|---|")
            print(*(f"| {row} | {small[row]:,} | {large[row]:,} |" for row in small), sep="\n", flush=True)


if __name__ == "__main__":
    main()
