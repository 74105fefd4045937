"""OpenAI's Chat Completions API and Google's Gemini API."""

import json
import re

from model import INPUT_TOKENS, OUTPUT_TOKENS, Events, Format, Item, Request, ToolCall, extract_text, generate_id


class Chat(Format):
    def accepts_path(self, path):
        return path.endswith("/chat/completions")

    def parse_request(self, path, body):
        system, items = [], []
        for message in body["messages"]:
            role, text = message["role"], extract_text(message.get("content"))
            if role in ("system", "developer"):
                system.append(text)
            elif calls := message.get("tool_calls"):
                items += [Item("call", "{name} {arguments}".format(**call["function"])) for call in calls]
            else:
                items.append(Item("result" if role == "tool" else role, text))
        tools = [tool[tool["type"]]["name"] for tool in body.get("tools") or []]
        # grok generates its session title with a tool, but that request is still auxiliary.
        return Request(body["model"], "\n".join(system), items, [] if tools == ["session_title"] else tools)

    def render_response(self, request, step):
        if isinstance(step, ToolCall):
            function = {"name": step.tool, "arguments": json.dumps(step.arguments)}
            call = {"index": 0, "id": generate_id("call"), "type": "function", "function": function}
            message, finish_reason = {"role": "assistant", "tool_calls": [call]}, "tool_calls"
        else:
            message, finish_reason = {"role": "assistant", "content": step.text}, "stop"
        envelope = {"id": generate_id("chatcmpl"), "created": 1, "model": request.model}
        usage = {
            "prompt_tokens": INPUT_TOKENS,
            "completion_tokens": OUTPUT_TOKENS,
            "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
        }
        if not request.body.get("stream"):
            choice = {"index": 0, "message": message, "finish_reason": finish_reason}
            return {**envelope, "object": "chat.completion", "choices": [choice], "usage": usage}
        envelope["object"] = "chat.completion.chunk"
        return Events(
            [
                {**envelope, "choices": [{"index": 0, "delta": message}]},
                {**envelope, "choices": [{"index": 0, "delta": {}, "finish_reason": finish_reason}], "usage": usage},
                "[DONE]",
            ]
        )

    def handle_auxiliary_request(self, method, path):
        if path.startswith("/chat/") and path.endswith("/models"):
            return {"object": "list", "data": [{"id": "mock", "object": "model", "context_length": 200000}]}
        return None


class Gemini(Format):
    PATH = re.compile(r"/models/([^:]+):(streamG|g)enerateContent$")

    def accepts_path(self, path):
        return bool(self.PATH.search(path))

    def parse_request(self, path, body):
        items = []
        for content in body["contents"]:
            for part in content["parts"]:
                if call := part.get("functionCall"):
                    items.append(Item("call", f"{call['name']} {json.dumps(call.get('args'))}"))
                elif result := part.get("functionResponse"):
                    items.append(Item("result", "\n".join(map(str, result["response"].values()))))
                elif "text" in part:
                    items.append(Item("assistant" if content.get("role") == "model" else "user", part["text"]))
        system = extract_text(body.get("systemInstruction", {}).get("parts"))
        tools = [
            tool["name"] for tool_group in body.get("tools", []) for tool in tool_group.get("functionDeclarations", [])
        ]
        return Request(self.PATH.search(path)[1], system, items, tools)

    def render_response(self, request, step):
        if isinstance(step, ToolCall):
            part = {"functionCall": {"name": step.tool, "args": step.arguments}}
        else:
            part = {"text": step.text}
        response = {
            "candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
            "usageMetadata": {
                "promptTokenCount": INPUT_TOKENS,
                "candidatesTokenCount": OUTPUT_TOKENS,
                "totalTokenCount": INPUT_TOKENS + OUTPUT_TOKENS,
            },
        }
        return Events([response]) if ":stream" in request.path else response

    def handle_auxiliary_request(self, method, path):
        return {"totalTokens": INPUT_TOKENS} if path.endswith(":countTokens") else None


FORMATS = [Chat(), Gemini()]
