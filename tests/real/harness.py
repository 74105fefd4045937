"""An isolated environment for each test: a HOME, a workspace, a state directory and a castctl on the PATH."""

import contextlib
import fcntl
import json
import os
import shlex
import shutil
import signal
import struct
import subprocess
import tempfile
import termios
import threading
from pathlib import Path

import pyte

from polling import TIMEOUT, wait_until

if "CASTCTL_SCRATCH" not in os.environ:
    raise RuntimeError("these tests start real agent CLIs; use tests/real/run, which isolates them")

TOOLS = Path(os.environ["CASTCTL_TOOLS"])
PYTHON = str(TOOLS / "py/bin/python")
GROUP = "team"


def create_temp_directory():
    return Path(tempfile.mkdtemp(prefix="", dir=os.environ["CASTCTL_SCRATCH"]))


def build_manifest(kind, name, **spec):
    return {"apiVersion": "castctl.dev/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}


def group(**spec):
    return build_manifest("Group", GROUP, **{"trustWorkspace": True, **spec})


def actor(name, runtime, **spec):
    return build_manifest("Actor", name, runtime=runtime, **spec)


class Machine:
    def __init__(self, root, model):
        self.root, self.model = root, model
        self.home, self.workspace, self.state, self.bin = (root / name for name in ["home", "work", "state", "bin"])
        for directory in [self.home, self.workspace, self.bin, root / "tmp"]:
            directory.mkdir()
        self.castctl = self.bin / "castctl"
        os.link(os.environ["CASTCTL_BIN"], self.castctl)
        os.link(Path(os.environ["CASTCTL_BIN"]).with_name("castctl-shim"), self.bin / "castctl-shim")
        self.env = {
            "HOME": str(self.home),
            "CASTCTL_HOME": str(self.state),
            "TMPDIR": str(root / "tmp"),
            "PATH": f"{self.bin}:{TOOLS / 'bin'}:/usr/bin:/bin",
            "TERM": "xterm-256color",
            "LANG": "C.UTF-8",
        }
        self.terminals = []
        subprocess.run(["git", "init", "-q", self.workspace], env=self.env, check=True)
        self.set_up_claude()
        self.set_up_codex()

    def set_up_claude(self):
        self.write_file(self.home / ".claude.json", json.dumps({"hasCompletedOnboarding": True}))
        self.env |= {
            "ANTHROPIC_BASE_URL": self.model.url,
            "ANTHROPIC_AUTH_TOKEN": "dummy-anthropic-token",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_MAX_RETRIES": "0",
        }

    def set_up_codex(self):
        provider = f'name = "mock", base_url = "{self.model.url}/v1", env_key = "OPENAI_API_KEY"'
        config = [
            'model = "mock"',
            'model_provider = "mock"',
            f"model_providers.mock = {{{provider}, request_max_retries = 0, stream_max_retries = 0}}",
            "analytics.enabled = false",
        ]
        self.write_file(self.home / ".codex/config.toml", "\n".join(config) + "\n")
        self.env["OPENAI_API_KEY"] = "dummy-openai-key"

    def restrict_clis(self, *clis):
        """Removes every agent CLI except `clis` from the PATH."""
        for name in ["node", *clis]:
            (self.bin / name).symlink_to(TOOLS / "bin" / name)
        self.env["PATH"] = f"{self.bin}:/usr/bin:/bin"

    def write_file(self, path, text):
        """Writes a file; a relative `path` is resolved against the workspace."""
        path = self.workspace / path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def run(self, *args, code=0, stdin=""):
        """Runs castctl in the workspace and checks its exit code, unless `code` is None."""
        result = subprocess.run(
            [self.castctl, *map(str, args)],
            env=self.env,
            cwd=self.workspace,
            input=stdin,
            capture_output=True,
            text=True,
            timeout=4 * TIMEOUT,
        )
        assert code in (None, result.returncode), (
            f"castctl {args} exited {result.returncode}:\n{result.stdout}{result.stderr}"
        )
        return result

    def wait_for_command(self, reason, *flags):
        """Waits until `status` lists `reason`, and returns the arguments of the command that it prints."""

        def find_command():
            items = self.json(*flags, "status", code=None)["attention"]
            return next((item["command"] for item in items if item["reason"] == reason), None)

        return shlex.split(wait_until(find_command, f"`status` to list {reason}"), comments=True)[1:]

    def json(self, *args, code=0):
        return json.loads(self.run(*args, "-o", "json", code=code).stdout)

    def write_manifests(self, *manifests):
        """Writes team.yaml."""
        self.write_file(
            "team.yaml", "\n---\n".join(json.dumps(manifest, indent=2, ensure_ascii=False) for manifest in manifests)
        )

    def apply(self, *manifests, wait=True, code=0):
        """Applies `manifests`, or the existing team.yaml if `manifests` is empty."""
        if manifests:
            self.write_manifests(*manifests)
        return self.run("apply", "-f", "team.yaml", *(["--wait", f"--timeout={2 * TIMEOUT}s"] * wait), code=code)

    def diff(self, code):
        return self.json("diff", "-f", "team.yaml", code=code)

    def status(self, name, kind="actor"):
        return self.json("get", kind, name).get("status", {})

    def pid(self, name):
        return self.status(name).get("pid")

    def get_condition(self, name, condition, kind="actor"):
        return next(
            (entry for entry in self.status(name, kind).get("conditions", []) if entry["type"] == condition), {}
        )

    def wait_condition(self, name, condition, status="True", reason=None, kind="actor"):
        def find_matching_condition():
            entry = self.get_condition(name, condition, kind)
            return entry.get("status") == status and reason in (None, entry.get("reason")) and entry

        return wait_until(find_matching_condition, f"{name} to have {condition}={status} {reason or ''}")

    def wait_activity(self, name, activity):
        wait_until(lambda: self.status(name).get("activity") == activity, f"{name} to be {activity}")

    def wait_event(self, reason):
        wait_until(
            lambda: any(event["reason"] == reason for event in self.json("events")["items"]), f"a {reason} event"
        )

    def send(self, name, text, *flags):
        """Sends a message as the user, and returns its id."""
        return json.loads(self.run("send", name, *flags, "-o", "json", stdin=text).stdout)["id"]

    def ask(self, name, text):
        """Sends a message as the user, and returns the reply."""
        return self.run("send", name, text, "--wait", f"--timeout={TIMEOUT}s").stdout.rstrip("\n")

    def messages(self):
        return self.json("messages")["items"]

    def get_message(self, message_id):
        return next(message for message in self.messages() if message["id"] == message_id)

    def attach(self, name, *flags):
        self.terminals.append(Terminal([self.castctl, "attach", name, *flags], self.env, self.workspace))
        return self.terminals[-1]

    def list_processes(self):
        """Maps pid to command line for each live process whose HOME is under `root`."""
        command_lines = {}
        for directory in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if f"HOME={self.root}/".encode() in (directory / "environ").read_bytes():
                    command_lines[int(directory.name)] = (
                        (directory / "cmdline").read_text(errors="replace").replace("\0", " ")
                    )
        return command_lines

    def format_report(self):
        """Returns the diagnostics for a failed test: actors, messages, events, logs and model requests."""
        commands = [["get", "actors", "-o", "wide"], ["messages"], ["events"]]
        for name in self.run("get", "actors", "-o", "name", code=None).stdout.split():
            commands += [["describe", name], ["logs", name]]
        parts = []
        for command in commands:
            result = self.run(*command, code=None)
            parts.append(f"$ castctl {' '.join(command)}\n{result.stdout[-5000:]}{result.stderr}")
        return "\n".join([*parts, "Model requests:", self.model.format_report()])

    def close(self):
        for terminal in self.terminals:
            terminal.close()

        def kill_remaining_processes():
            remaining_pids = self.list_processes()
            for pid in remaining_pids:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            return not remaining_pids

        wait_until(kill_remaining_processes, "the test's processes to exit")
        shutil.rmtree(self.root, ignore_errors=True)


class Screen(pyte.Screen):
    """Ignores the private escape sequences that pyte parses but cannot handle."""

    def select_graphic_rendition(self, *attributes, private=False):
        if not private:
            super().select_graphic_rendition(*attributes)

    def report_device_status(self, *_, **__):
        pass


class Terminal:
    """Runs a program in a PTY, with an emulated screen and keyboard input."""

    COLUMNS, ROWS = 120, 40

    def __init__(self, argv, env, cwd, becomes_raw=True):
        self.master, slave = os.openpty()
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("HHHH", self.ROWS, self.COLUMNS, 0, 0))
        self.process = subprocess.Popen(
            argv, env=env, cwd=cwd, stdin=slave, stdout=slave, stderr=slave, start_new_session=True
        )
        os.close(slave)
        self.screen, self.lock = Screen(self.COLUMNS, self.ROWS), threading.Lock()
        self.reader = threading.Thread(target=self.read_output, daemon=True)
        self.reader.start()
        if becomes_raw:
            wait_until(lambda: not termios.tcgetattr(self.master)[3] & termios.ICANON, "the terminal to become raw")

    def read_output(self):
        stream = pyte.ByteStream(self.screen)
        with contextlib.suppress(OSError):
            while data := os.read(self.master, 65536):
                with self.lock:
                    stream.feed(data)

    @property
    def text(self):
        with self.lock:
            rows = [self.screen.buffer[row] for row in range(self.ROWS)]
            return "\n".join("".join(row[column].data for column in range(self.COLUMNS)).rstrip() for row in rows)

    def expect(self, text):
        wait_until(lambda: text in self.text, f"{text!r} on the screen")

    def send_keys(self, keys):
        os.write(self.master, keys.encode())

    def paste_text(self, text):
        """Sends `text` as a bracketed paste, because a CLI treats Enter directly after fast input as a line break."""
        self.send_keys(f"\x1b[200~{text}\x1b[201~")
        self.expect(text)

    def submit_text(self, text):
        self.paste_text(text)
        self.send_keys("\r")

    def detach(self):
        self.send_keys("\x1d")
        assert self.process.wait(TIMEOUT) == 0

    def close(self):
        self.process.kill()
        self.process.wait()
        self.reader.join(TIMEOUT)
        os.close(self.master)
