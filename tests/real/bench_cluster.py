"""Measures a cluster of two nodes on this machine. pytest collects this file only when it is an argument:

CASTCTL_BIN=target/release/castctl tests/real/run -s bench_cluster.py
"""

import json
import re
import statistics
import time
from pathlib import Path

import pytest

from harness import build_manifest
from polling import wait_until

ACTOR_COUNT, MESSAGE_COUNT = 1000, 1000
SENDER_COUNT, MESSAGES_PER_SENDER = 8, 1000

# It calls the tool `send` for each message, and waits for each result.
SENDER_SCRIPT = """
read -r prompt
mkfifo "$CASTCTL_ACTOR.fifo"
{
  echo "$1"
  read -r result
  for number in $(seq "$3"); do echo "$2"; read -r result; done
} < "$CASTCTL_ACTOR.fifo" | castctl mcp > "$CASTCTL_ACTOR.fifo"
exec cat
"""
# It discards the notifications, and reads its inbox twice a second.
READER_SCRIPT = """
exec 3<&0
cat <&3 > /dev/null &
while :; do castctl inbox -o tsv --wait; sleep 0.5; done >> "received-$CASTCTL_ACTOR"
"""


def print_duration(label, operation):
    start = time.monotonic()
    operation()
    print(f"\n{label}: {time.monotonic() - start:.2f} s", end="", flush=True)


def read_cpu_ticks(node):
    return sum(map(int, Path(f"/proc/{node.controller.pid}/stat").read_text().rpartition(")")[2].split()[11:13]))


def read_pss_mb(pid):
    return int(re.search(r"\nPss: +(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text())[1]) / 1024


def test_many_actors(team):
    nodes = [team.add_node("a"), team.add_node("b")]
    group, actors = team.build_group(), [build_manifest("Actor", f"n{number}") for number in range(ACTOR_COUNT)]
    print_duration(f"apply --wait of {ACTOR_COUNT} Actors", lambda: team.apply(group, *actors))
    print(f"\nshares: {[len(node.get_agent_pids()) for node in nodes]}", end="")
    assert sorted(team.read_lines("launches")) == sorted(actor["metadata"]["name"] for actor in actors)

    time.sleep(20)
    before = [read_cpu_ticks(node) for node in nodes]
    time.sleep(30)
    for node, initial_ticks in zip(nodes, before, strict=True):
        idle_percent = (read_cpu_ticks(node) - initial_ticks) / 30
        print(
            f"\nnode {node.name}: {read_pss_mb(node.controller.pid):.0f} MB, {idle_percent:.1f}% of a core when idle",
            end="",
        )
    print_duration("get actors", lambda: team.run("get", "actors"))
    print_duration("apply with no change", lambda: team.run("apply", "-f", "team.yaml"))
    actors[0]["spec"]["env"] = {"CHANGED": "1"}
    team.client.write_manifests(group, *actors)
    print_duration("change one, with --wait", lambda: team.run("apply", "-f", "team.yaml", "--wait"))
    print_duration("delete", lambda: team.run("delete", "group", team.name))


def test_messages_between_nodes(team):
    a, b = team.add_node("a"), team.add_node("b")
    team.apply(team.build_group(), build_manifest("Actor", "far", node="b"))
    wait_until(lambda: a.run("send", "far", "hello", code=None).returncode == 0, "node a to cache the Actor")
    round_trip_times = []
    for number in range(30):
        start = time.monotonic()
        a.ask("far", f"ping {number}")
        round_trip_times.append(time.monotonic() - start)
    print(f"\nto the other node and back, median: {1000 * statistics.median(round_trip_times):.0f} ms", end="")

    start = time.monotonic()
    for number in range(MESSAGE_COUNT):
        a.run("send", "far", f"note {number}")
    wait_until(
        lambda: len(team.read_lines("received")) == 31 + MESSAGE_COUNT, "every message to be received", timeout=600
    )
    print(f"\nreceived on the other node: {MESSAGE_COUNT / (time.monotonic() - start):.0f} a second", end="")
    wait_until(
        lambda: all(message["readAt"] for message in a.json("messages", "--limit=2000")["items"]),
        "every read status to be replicated",
    )
    print(f"\nand known to be read: {MESSAGE_COUNT / (time.monotonic() - start):.0f} a second")
    assert not b.json("inbox", "--peek")["items"]


def format_request(method, **params):
    return json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})


@pytest.mark.parametrize("is_mail", [True, False])
def test_message_throughput(team, is_mail):
    a, b = team.add_node("a"), team.add_node("b")
    total_count = SENDER_COUNT * MESSAGES_PER_SENDER
    client_info = {"name": "bench", "version": "1"}
    initialize = format_request("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=client_info)
    actors = []
    for number in range(SENDER_COUNT):
        send = format_request(
            "tools/call", name="send", arguments={"to": f"r{number}", "text": "x" * 200, "mail": is_mail}
        )
        command = ["sh", "-c", SENDER_SCRIPT, "sh", initialize, send, str(MESSAGES_PER_SENDER)]
        actors.append(build_manifest("Actor", f"s{number}", node="a", command=command))
        actors.append(build_manifest("Actor", f"r{number}", node="b", command=["sh", "-c", READER_SCRIPT]))
    team.apply(team.build_group(messageLimit=total_count), *actors)
    wait_until(lambda: len(b.get_agent_pids()) == SENDER_COUNT, "the recipients")

    def count_received():
        return sum(len(team.read_lines(f"received-r{number}")) for number in range(SENDER_COUNT))

    start = time.monotonic()
    for number in range(SENDER_COUNT):
        a.run("send", f"s{number}", "start")
    wait_until(lambda: count_received() == total_count, "every message to be read", timeout=600)
    print(f"\nmail={is_mail}, read on the other node: {total_count / (time.monotonic() - start):.0f} a second")
