"""The CLIs other than Claude Code and Codex: their configuration for the scripted model, and their tool names."""

import json
import subprocess

from harness import actor
from model import ToolCall
from polling import TIMEOUT, wait_until

OTHER_CLIS = ["opencode", "gemini", "copilot", "cline", "kimi", "grok", "hermes"]
MODELS = {
    "opencode": "mock/mock",
    "kilo": "mock/mock",
    "gemini": "gemini-2.5-flash",
    "copilot": "mock",
    "cline": "mock",
    "droid": "custom:mock",
}

GEMINI_SETTINGS = """{
  // The user's own.
  "security": {"auth": {"selectedType": "gemini-api-key"}},
  "general": {"enableAutoUpdate": false},
  "privacy": {"usageStatisticsEnabled": false}
}
"""


def configure_clis(machine, *clis):
    """Writes the user-level credentials and provider settings of each of `clis`."""
    home, url = machine.home, f"{machine.model.url}/chat/v1"
    for name in ["ANTHROPIC_BASE_URL", "ANTHROPIC_AUTH_TOKEN", "OPENAI_API_KEY"]:
        machine.env.pop(name, None)
    for cli in {"opencode", "kilo"} & set(clis):
        options = {"baseURL": url, "apiKey": "dummy"}
        provider = {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"mock": {}}}
        # Under load, kilo asks in a dialog whether to keep waiting for its first snapshot.
        config = {"provider": {"mock": provider}} | ({"snapshot": False} if cli == "kilo" else {})
        machine.write_file(home / f".config/{cli}/{cli}.json", json.dumps(config))
        machine.env[f"{cli.upper()}_DISABLE_MODELS_FETCH"] = "1"
    if "gemini" in clis:
        machine.write_file(home / ".gemini/settings.json", GEMINI_SETTINGS)
        machine.env |= {"GEMINI_API_KEY": "dummy", "GOOGLE_GEMINI_BASE_URL": machine.model.url}
    if "copilot" in clis:
        machine.env |= {"COPILOT_OFFLINE": "true", "COPILOT_PROVIDER_BASE_URL": url}
    if "cline" in clis:
        login = ["cline", "auth", "-p", "openai-compatible", "-k", "dummy", "-m", "users-choice", "-b", url]
        subprocess.run(login, env=machine.env, stdin=subprocess.DEVNULL, check=True, timeout=TIMEOUT)
        machine.env |= {"CLINE_PROVIDER": "openai-compatible", "CLINE_API_KEY": "dummy"}
    if "kimi" in clis:
        config = [
            'default_model = "mock"',
            f'providers.mock = {{type = "openai", base_url = "{url}", api_key = "dummy"}}',
            'models.mock = {provider = "mock", model = "mock", max_context_size = 200000}',
        ]
        machine.write_file(home / ".kimi-code/config.toml", "\n".join(config) + "\n")
        machine.env["KIMI_DISABLE_TELEMETRY"] = "1"
    if "grok" in clis:
        config = f'models.default = "mock"\nmodel.mock = {{model = "mock", base_url = "{url}", api_key = "dummy"}}\n'
        machine.write_file(home / ".grok/config.toml", config)
    if "hermes" in clis:
        model = f"{{provider: custom, default: mock, base_url: '{url}', api_key: dummy, context_length: 200000}}"
        machine.write_file(home / ".hermes/config.yaml", f"model: {model}\n")
    if "droid" in clis:
        provider = {"provider": "generic-chat-completion-api", "baseUrl": url, "apiKey": "dummy"}
        models = [{"id": f"custom:{name}", "model": name, **provider} for name in ["users-choice", "mock"]]
        settings = {"customModels": models, "sessionDefaultSettings": {"model": "custom:users-choice"}}
        machine.write_file(home / ".factory/settings.json", json.dumps(settings))
        machine.env["FACTORY_API_KEY"] = "dummy"


def write_hermes_policy(machine):
    """Writes managed settings that pin the API key and disable approvals."""
    directory = machine.root / "managed"
    machine.write_file(directory / "config.yaml", "model: {api_key: '${ADMIN_KEY}'}\napprovals: {mode: off}\n")
    machine.write_file(directory / ".env", "ADMIN_KEY=managed-key\n")
    machine.env["HERMES_MANAGED_DIR"] = str(directory)


def build_actor(cli, name=None, **spec):
    """Returns an Actor manifest for the runtime `cli`. `name` defaults to `cli`."""
    return actor(name or cli, cli, **({"model": MODELS[cli]} if cli in MODELS else {}) | spec)


def build_mailbox_call(cli, tool, **arguments):
    if cli == "grok":
        return ToolCall("use_tool", {"tool_name": f"castctl__{tool}", "tool_input": arguments})
    # droid defers MCP tools: it does not offer them, but accepts their qualified names.
    return ToolCall(f"castctl___{tool}" if cli == "droid" else tool, arguments)


def build_shell_call(cli, command):
    arguments = {"command": command, "description": "A command"}
    return {
        "opencode": ToolCall("bash", arguments),
        "kilo": ToolCall("bash", arguments),
        "droid": ToolCall(
            "Execute",
            {"summary": "A command", "command": command, "riskLevel": "medium", "riskLevelReason": "It writes"},
        ),
        "gemini": ToolCall("run_shell_command", {"command": command}),
        "copilot": ToolCall("bash", arguments),
        "cline": ToolCall("run_commands", {"commands": [command]}),
        "kimi": ToolCall("Bash", {"command": command}),
        "grok": ToolCall("run_terminal_command", arguments),
        "hermes": ToolCall("terminal", {"command": command}),
    }[cli]


def build_read_call(cli, path):
    path = str(path)
    return {
        "opencode": ToolCall("read", {"filePath": path}),
        "kilo": ToolCall("read", {"filePath": path}),
        "gemini": ToolCall("read_file", {"file_path": path}),
        "copilot": ToolCall("view", {"path": path}),
        "cline": ToolCall("read_files", {"files": [{"path": path}]}),
        "droid": ToolCall("Read", {"file_path": path}),
        "kimi": ToolCall("Read", {"path": path}),
        "grok": ToolCall("read_file", {"target_file": path}),
        "hermes": ToolCall("read_file", {"path": path}),
    }[cli]


def build_write_call(cli, path):
    path = str(path)
    return {
        "opencode": ToolCall("write", {"filePath": path, "content": "x"}),
        "kilo": ToolCall("write", {"filePath": path, "content": "x"}),
        "droid": ToolCall("Create", {"file_path": path, "content": "x"}),
        "gemini": ToolCall("write_file", {"file_path": path, "content": "x"}),
        "copilot": ToolCall("create", {"path": path, "file_text": "x"}),
        "cline": ToolCall("editor", {"path": path, "new_text": "x"}),
        "kimi": ToolCall("Write", {"path": path, "content": "x"}),
        "grok": ToolCall("search_replace", {"file_path": path, "old_string": "", "new_string": "x"}),
        "hermes": ToolCall("write_file", {"path": path, "content": "x"}),
    }[cli]


def send_request(machine, cli, marker, *steps, name=None):
    """Sends `marker` to an actor, which reads it, runs `steps`, and sends `marker` in lower case to the user."""
    reply = build_mailbox_call(cli, "send", to="user", text=marker.lower())
    machine.model.on(marker, build_mailbox_call(cli, "inbox_read"), *steps, reply)
    machine.send(name or cli, marker)


def list_reply_senders(machine, marker):
    """Returns the actors that have replied to the request `marker`."""
    return [message["from"] for message in machine.messages() if message["text"] == marker.lower()]


def complete_request(machine, cli, marker, *steps, name=None):
    send_request(machine, cli, marker, *steps, name=name)
    assert wait_until(lambda: list_reply_senders(machine, marker), f"a reply to {marker}") == [name or cli]
