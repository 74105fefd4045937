"""Measures the start of real Claude Code actors. pytest collects this file only when it is an argument:

CASTCTL_BIN=target/release/castctl tests/real/run -s bench_launch.py
"""

import os
import time
from pathlib import Path

import pytest

from agents import answer
from harness import actor, group
from polling import TIMEOUT


def read_start_time(pid):
    """Returns the start of the process on CLOCK_BOOTTIME, in steps of a clock tick."""
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[19]) / os.sysconf("SC_CLK_TCK")


def get_time():
    return time.clock_gettime(time.CLOCK_BOOTTIME)


@pytest.mark.parametrize("actor_count", [1, 30])
def test_first_answer(machine, model, actor_count):
    model.on("QUESTION", answer("ANSWER"))
    machine.write_manifests(group(), *(actor(f"a{number:02}", "claude") for number in range(actor_count)))
    start = get_time()
    machine.apply(wait=False)
    assert machine.ask("a00", "QUESTION") == "ANSWER"
    answered_at = get_time()
    machine.run("wait", "actors", "--for=condition=Ready", f"--timeout={2 * TIMEOUT}s")
    print(f"\n{actor_count} actors: first answer {answered_at - start:.2f} s, all Ready {get_time() - start:.2f} s")
    print(f"first process started after {read_start_time(machine.pid('a00')) - start:.2f} s")
    pids = [pid for pid, line in machine.list_processes().items() if "castctl" in line.split()[0].rpartition("/")[2]]
    pids += [machine.json("controller", "status")["pid"]]
    cpu_seconds = sum(int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) for pid in set(pids)) / 1e9
    print(f"CPU time of the controller and the MCP servers: {cpu_seconds:.2f} s")
