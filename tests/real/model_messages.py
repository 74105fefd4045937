"""Anthropic's Messages API."""

import json

from model import INPUT_TOKENS, OUTPUT_TOKENS, Events, Format, Item, Request, ToolCall, extract_text, generate_id


class Messages(Format):
    def accepts_path(self, path):
        return path.endswith("/v1/messages")

    def parse_request(self, path, body):
        system, items = [extract_text(body.get("system"))], []
        for message in body["messages"]:
            role, content = message["role"], message["content"]
            for block in [{"type": "text", "text": content}] if isinstance(content, str) else content:
                if block["type"] == "tool_use":
                    items.append(Item("call", f"{block['name']} {json.dumps(block['input'])}"))
                elif block["type"] == "tool_result":
                    items.append(Item("result", extract_text(block.get("content"))))
                elif block["type"] == "text" and role == "system":
                    system.append(block["text"])
                elif block["type"] == "text":
                    items.append(Item(role, block["text"]))
        return Request(body["model"], "\n".join(system), items, [tool["name"] for tool in body.get("tools", [])])

    def render_response(self, request, step):
        if isinstance(step, ToolCall):
            initial_block = {"type": "tool_use", "id": generate_id("toolu"), "name": step.tool, "input": {}}
            final_block, stop_reason = {**initial_block, "input": step.arguments}, "tool_use"
            delta = {"type": "input_json_delta", "partial_json": json.dumps(step.arguments)}
        else:
            initial_block = {"type": "text", "text": ""}
            final_block, stop_reason = {**initial_block, "text": step.text}, "end_turn"
            delta = {"type": "text_delta", "text": step.text}
        usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
        message = {"id": generate_id("msg"), "type": "message", "role": "assistant", "model": request.model}
        end = {"stop_reason": stop_reason}
        if "safeguards" in request.body:
            # Claude Code's auto mode has the API check each call. The scripted model flags none.
            verdicts = (
                {final_block["id"]: {"type": "evaluated", "outcome": "not_flagged"}}
                if isinstance(step, ToolCall)
                else {}
            )
            status = {"type": "available", "tool_uses": verdicts}
            end["safeguard_results"] = [{"type": "dangerous_tool_use", "status": status}]
        if not request.body.get("stream"):
            return {**message, "content": [final_block], **end, "usage": usage}
        start = {**message, "content": [], "stop_reason": None, "usage": {**usage, "output_tokens": 1}}
        return Events(
            [
                {"type": "message_start", "message": start},
                {"type": "content_block_start", "index": 0, "content_block": initial_block},
                {"type": "content_block_delta", "index": 0, "delta": delta},
                {"type": "content_block_stop", "index": 0},
                {"type": "message_delta", "delta": end, "usage": {"output_tokens": OUTPUT_TOKENS}},
                {"type": "message_stop"},
            ]
        )

    def build_error(self, status):
        kind = {401: "authentication_error", 429: "rate_limit_error"}.get(status, "invalid_request_error")
        return {"type": "error", "error": {"type": kind, "message": f"scripted failure {status}"}}

    def handle_auxiliary_request(self, method, path):
        return {"input_tokens": INPUT_TOKENS} if path.endswith("/messages/count_tokens") else None


FORMATS = [Messages()]
