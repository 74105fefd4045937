"""OpenAI's Responses API. A tool in a namespace is named NAMESPACE.TOOL here."""

import json

from model import INPUT_TOKENS, OUTPUT_TOKENS, Events, Format, Item, Request, ToolCall, extract_text, generate_id


def iter_tool_names(tools):
    for tool in tools:
        if tool["type"] == "namespace":
            yield from (f"{tool['name']}.{inner['name']}" for inner in tool["tools"])
        else:
            yield tool.get("name", tool["type"])


class Responses(Format):
    def accepts_path(self, path):
        return path.endswith("/responses")

    def parse_request(self, path, body):
        system, items = [body.get("instructions") or ""], []
        for item in body["input"]:
            kind = item.get("type", "message")
            if kind == "message" and item["role"] in ("system", "developer"):
                system.append(extract_text(item["content"]))
            elif kind == "message":
                items.append(Item(item["role"], extract_text(item["content"])))
            elif kind.endswith("_call"):
                items.append(Item("call", f"{item.get('name')} {item.get('arguments')}"))
            elif kind.endswith("_call_output"):
                items.append(Item("result", extract_text(item["output"])))
        return Request(body["model"], "\n".join(system), items, list(iter_tool_names(body.get("tools", []))))

    def render_response(self, request, step):
        if isinstance(step, ToolCall):
            namespace, _, name = step.tool.rpartition(".")
            item = {"type": "function_call", "id": generate_id("fc"), "call_id": generate_id("call"), "name": name}
            item |= {"arguments": json.dumps(step.arguments)} | ({"namespace": namespace} if namespace else {})
            start, deltas = item, []
        else:
            start = {"type": "message", "id": generate_id("msg"), "role": "assistant", "content": []}
            item = {**start, "content": [{"type": "output_text", "text": step.text}]}
            deltas = [{"type": "response.output_text.delta", "item_id": item["id"], "delta": step.text}]
        usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
        usage["total_tokens"] = INPUT_TOKENS + OUTPUT_TOKENS
        response = {"id": generate_id("resp")}
        return Events(
            [
                {"type": "response.created", "response": response},
                {"type": "response.output_item.added", "output_index": 0, "item": start},
                *deltas,
                {"type": "response.output_item.done", "output_index": 0, "item": item},
                {"type": "response.completed", "response": {**response, "output": [item], "usage": usage}},
            ]
        )


FORMATS = [Responses()]
