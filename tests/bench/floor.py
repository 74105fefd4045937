#!/usr/bin/env python3
"""Measures what this machine needs at the least for the rows of peerbench.py. Prints JSON, with times in milliseconds.

    floor.py [--scratch DIR]

The processes are as many as castctl has, and do nothing else: for each of 100 stub agents, a holder in C that owns its
terminal and syncs a file before a relaunch, and `cat` as its MCP server. `start` is a program that exits at once, and
`sync` is one appended page. With castctl on PATH, `castctl_start` is `castctl --version`.
"""

import argparse
import json
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from peerbench import STEPS, Peer, measure_median, run_under_subreaper

HOLDER_SOURCE = r"""
#include <fcntl.h>
#include <pty.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>
static volatile sig_atomic_t agent, is_stopping;
static void stop_agent(int signal_number) { is_stopping = 1; kill(-agent, signal_number); }
int main(int argc, char **argv) {
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    signal(SIGTERM, stop_agent);
    for (int master; argc > 1 && !is_stopping;) {
        if (!(agent = forkpty(&master, 0, 0, 0))) _exit(execv(argv[1], argv + 1));
        while (wait(0) > 0) {}
        close(master);
        int log = is_stopping ? -1 : open("intents", O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
        if (log >= 0 && (write(log, "x", 1) < 0 || fsync(log))) return 1;
    }
    return 0;
}
"""


class Floor(Peer):
    mcp_command = "cat"

    def __init__(self, home):
        super().__init__(home, [f"a{index:04}" for index in range(100)])
        self.holder, self.holders = str(self.home / "holder"), []
        subprocess.run(
            ["cc", "-O2", "-xc", "-o", self.holder, "-", "-lutil"], input=HOLDER_SOURCE, text=True, check=True
        )

    def start(self):
        commands = ([self.holder, *self.build_argv(name)] for name in self.models)
        self.holders = [subprocess.Popen(command, env=self.env, cwd=self.home) for command in commands]

    def stop(self):
        for holder in self.holders:
            holder.send_signal(signal.SIGTERM)
        for holder in self.holders:
            holder.wait()


def measure_floor(home):
    floor, args = Floor(home), argparse.Namespace(idle=0.1)
    with (home / "synced").open("wb", buffering=0) as file:
        rows = {"sync": measure_median(lambda: (file.write(bytes(4096)), os.fsync(file.fileno())))["ms"]}
    rows["start"] = measure_median(lambda: floor.run(floor.holder))["ms"]
    if shutil.which("castctl"):
        rows["castctl_start"] = measure_median(lambda: floor.run("castctl", "--version"))["ms"]
    for name, field in {"cold_start": "ms", "idle": "pss_mb", "kill9": "ms", "stop_all": "ms"}.items():
        rows["memory_mb" if name == "idle" else name] = STEPS[name](floor, args)[field]
    print(json.dumps(rows))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--scratch", default=".", help="parent of the scratch home")
    with tempfile.TemporaryDirectory(dir=parser.parse_args().scratch) as home:
        assert run_under_subreaper(lambda: measure_floor(Path(home).resolve()), 120), "the measurement failed"


if __name__ == "__main__":
    main()
