"""A scripted model on loopback. Scripts are independent of the wire format.

    model.on("GO", ToolCall("send", {"to": "user", "text": "hi"}), TextResponse("done"))

scripts a user turn that contains "GO": the first request gets the tool call, and the next request gets the text.
A step may also be a function from the Request to a step. An unscripted request gets "OK".

A wire format is a `Format`. Each module named model_*.py lists its formats in `FORMATS`.
"""

import contextlib
import importlib
import itertools
import json
import re
import threading
import traceback
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from polling import TIMEOUT, wait_until

# The token usage that every response reports.
INPUT_TOKENS = 1000
OUTPUT_TOKENS = 100

_id_counter = itertools.count(1)


def generate_id(prefix):
    return f"{prefix}_{next(_id_counter):06}"


@dataclass
class TextResponse:
    text: str


@dataclass
class ToolCall:
    """Calls the offered tool whose name is, or ends in, `tool`."""

    tool: str
    arguments: dict = field(default_factory=dict)


@dataclass
class ErrorResponse:
    """An HTTP error, such as 401 or 429. `body` replaces the format's default error body."""

    status: int
    headers: dict = field(default_factory=dict)
    body: dict | None = None


class HeldResponse:
    """Blocks the request until `release` is called, then responds with `step`."""

    def __init__(self, step):
        self.step = step
        self.requested = threading.Event()
        self.released = threading.Event()

    def wait(self):
        assert self.requested.wait(TIMEOUT), f"no request for the held response arrived within {TIMEOUT} s"

    def release(self):
        self.released.set()


@dataclass
class Item:
    """A part of the conversation. `role` is "user", "assistant", "call" (of a tool) or "result" (of a call)."""

    role: str
    text: str


@dataclass
class Request:
    model: str
    system: str
    items: list[Item]
    tools: list[str]
    path: str = ""
    headers: dict = field(default_factory=dict)
    body: dict = field(default_factory=dict)

    @property
    def text(self):
        """The system prompt and the conversation, without the tool definitions."""
        return "\n".join([self.system, *(item.text for item in self.items)])

    @property
    def results(self):
        return [item.text for item in self.items if item.role == "result"]

    def has_user_text(self, text):
        return any(item.role == "user" and text in item.text for item in self.items)

    def find_tool(self, name):
        """Returns the qualified name of the offered tool `name`, or None."""
        suffixed = (tool for tool in self.tools if re.search(rf"[-_.]{re.escape(name)}$", tool))
        return name if name in self.tools else next(suffixed, None)


class Format:
    """A wire format. `render_response` and `handle_auxiliary_request` return a JSON value or `Events`."""

    def accepts_path(self, path):
        """Whether a POST to `path`, which excludes the query, is a completion request in this format."""
        raise NotImplementedError

    def parse_request(self, path, body):
        """Returns a Request."""
        raise NotImplementedError

    def render_response(self, request, step):
        """Renders `step`: a TextResponse, or a ToolCall with the tool's qualified name."""
        raise NotImplementedError

    def build_error(self, status):
        return {"error": {"message": f"scripted failure {status}", "code": status}}

    def handle_auxiliary_request(self, method, path):
        """Returns the response to a request that is not a completion, such as a model listing, or None."""
        return None


class Events(list):
    """Server-sent events: JSON objects, named by their "type" if they have one, or raw strings."""

    def encode(self):
        def encode_event(event):
            if isinstance(event, str):
                return f"data: {event}\n\n"
            name = f"event: {event['type']}\n" if "type" in event else ""
            return f"{name}data: {json.dumps(event)}\n\n"

        return "".join(map(encode_event, self)).encode()


def extract_text(content):
    """Returns the text of `content`, which is a string or a list of content blocks."""
    if isinstance(content, str):
        return content
    return "\n".join(block.get("text", "") for block in content or [])


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def handle(self):
        # Tests kill agents during requests.
        with contextlib.suppress(ConnectionError):
            super().handle()

    def read_body(self):
        if self.headers.get("transfer-encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("content-length", 0)))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def write_response(self, status, content, headers=()):
        content_type = "text/event-stream" if isinstance(content, Events) else "application/json"
        if not isinstance(content, bytes):
            content = content.encode() if isinstance(content, Events) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"content-type": content_type, "content-length": len(content), **dict(headers)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    def dispatch_request(self):
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.write_response(*self.server.owner.respond(self.command, self.path, headers, self.read_body()))

    do_GET = do_HEAD = do_POST = do_DELETE = dispatch_request


class Server:
    """An HTTP server on loopback. `respond` returns a status, the content and optionally headers."""

    def __init__(self):
        self.http = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.http.owner = self
        self.url = f"http://127.0.0.1:{self.http.server_port}"
        threading.Thread(target=self.http.serve_forever, args=[0.05], daemon=True).start()

    def respond(self, method, target, headers, body):
        raise NotImplementedError

    def close(self):
        self.http.shutdown()
        self.http.server_close()


class Model(Server):
    def __init__(self):
        modules = sorted(path.stem for path in Path(__file__).parent.glob("model_*.py"))
        self.formats = [wire_format for name in modules for wire_format in importlib.import_module(name).FORMATS]
        self.scripts = {}
        self.held_responses = []
        # Requests that offer tools. The others are auxiliary, such as a request for a session title.
        self.requests = []
        self.auxiliary_requests = []
        self.errors = []
        super().__init__()

    def on(self, marker, *steps):
        self.scripts[marker] = steps

    def wait(self, condition, description="a model request"):
        """Returns the first request that satisfies `condition`: a predicate, or text in a user message."""
        if isinstance(condition, str):
            return self.wait(
                lambda request: request.has_user_text(condition), f"a model request with the user text {condition!r}"
            )
        return wait_until(lambda: next(filter(condition, self.requests), None), description)

    def has_received(self, text):
        return any(text in request.text for request in self.requests)

    def find_next_step(self, request):
        """Returns the next step for the latest marker of the current turn."""
        call_count = 0
        for item in reversed(request.items):
            if item.role == "assistant":
                break
            call_count += item.role == "call"
            markers = [marker for marker in list(self.scripts) if item.role == "user" and marker in item.text]
            if markers:
                steps = self.scripts[max(markers, key=item.text.rfind)]
                return steps[call_count] if call_count < len(steps) else TextResponse("OK")
        return TextResponse("OK")

    def resolve_step(self, request, step):
        if isinstance(step, HeldResponse):
            self.held_responses.append(step)
            step.requested.set()
            step.released.wait()
            return self.resolve_step(request, step.step)
        if callable(step):
            return self.resolve_step(request, step(request))
        if isinstance(step, ToolCall):
            return ToolCall(request.find_tool(step.tool) or step.tool, step.arguments)
        return step

    def respond(self, method, target, headers, body):
        path = target.partition("?")[0]
        wire_format = next(
            (wire_format for wire_format in self.formats if method == "POST" and wire_format.accepts_path(path)), None
        )
        if wire_format is None:
            response = next(
                filter(None, (wire_format.handle_auxiliary_request(method, path) for wire_format in self.formats)), None
            )
            return (200, response) if response else (404, {})
        try:
            body = json.loads(body)
            request = wire_format.parse_request(path, body)
            request.path, request.headers, request.body = target, headers, body
            (self.requests if request.tools else self.auxiliary_requests).append(request)
            step = self.resolve_step(request, self.find_next_step(request)) if request.tools else TextResponse("OK")
            if isinstance(step, ErrorResponse):
                return step.status, step.body or wire_format.build_error(step.status), step.headers
            return 200, wire_format.render_response(request, step)
        except Exception:
            self.errors.append(traceback.format_exc())
            return 400, wire_format.build_error(400)

    def format_report(self):
        def summarize_last_items(request):
            return [(item.role, item.text[-300:]) for item in request.items[-2:]]

        return "\n".join(
            [*(f"{request.model}: {summarize_last_items(request)}" for request in self.requests), *self.errors]
        )

    def close(self):
        for hold in self.held_responses:
            hold.release()
        super().close()
