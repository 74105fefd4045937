//! What the mailbox's MCP server says about itself: its name, and the descriptions and schemas of its tools.

use serde_json::{Value, json};

/// The flag of `castctl mcp` as a child of the shim. That server closes its standard error once it is idle, and the shim
/// then ends its input. A shim outlives upgrades, so these flags must not change.
pub const ON_DEMAND_FLAG: &str = "on-demand";
/// The client already has the response to `initialize`, so the server omits its first response.
pub const RESUME_FLAG: &str = "resume-session";

/// The result of `initialize`, without its `protocolVersion`.
pub fn describe_server(instructions: &str) -> Value {
    let server = json!({"name": castctl_schema::CASTCTL, "version": crate::VERSION});
    let mut result = json!({"capabilities": {"tools": {}}, "serverInfo": server});
    if !instructions.is_empty() {
        result["instructions"] = instructions.into();
    }
    result
}

fn build_tool(name: &str, description: &str, is_read_only: bool, properties: Value, required: &[&str]) -> Value {
    let mut tool = json!({
        "name": name,
        "description": description,
        "inputSchema": {"type": "object", "properties": null, "required": required},
        "annotations": {"readOnlyHint": is_read_only, "destructiveHint": false, "openWorldHint": false},
    });
    tool["inputSchema"]["properties"] = properties;
    tool
}

fn list_work_tools() -> [Value; 5] {
    let text = json!({"type": "string"});
    let create = json!({
        "prompt": text,
        "actor": {"type": "string", "description": "A teammate or an ActorSet. Default: the foreman."},
        "name": {"type": "string", "description": "Lower-case letters, digits and hyphens."},
        "depends_on": {"type": "array", "items": text, "description": "Tasks that must succeed first."},
        "priority": {"type": "integer"},
    });
    let complete = json!({"result": text, "failed": {"type": "boolean"}, "name": {"type": "string", "description": "Default: your current Task."}});
    let notes = json!({
        "action": {"type": "string", "enum": ["list", "get", "set", "delete"]}, "key": text, "text": text,
        "if_version": {"type": "integer", "description": "Write only over this version. 0: only if the key is new."},
    });
    let create_description =
        "Queue a Task for the next free actor. Its result is announced to you later: do not wait or poll for it.";
    [
        build_tool("task_create", create_description, false, create, &["prompt"]),
        build_tool(
            "task_complete",
            "End your Task with its result. Nothing else ends it.",
            false,
            complete,
            &["result"],
        ),
        build_tool(
            "task_list",
            "List the team's Tasks, shortened. With a name, get that Task in full.",
            true,
            json!({"name": text}),
            &[],
        ),
        build_tool("task_cancel", "Cancel a Task that you created.", false, json!({"name": text}), &["name"]),
        build_tool("notes", "The team's shared notes: versioned text by key.", false, notes, &["action"]),
    ]
}

fn list_merge_tools() -> [Value; 2] {
    let text = json!({"type": "string"});
    let request = "Ask for your branch's current commit to be merged. Commit first. The outcome is announced to you later: do not wait or poll for it.";
    let review = json!({
        "name": text,
        "verdict": {"type": "string", "enum": ["approve", "reject"]},
        "comment": {"type": "string", "description": "For a rejection: what the author must change."},
        "path": {"type": "string", "description": "Only the diff of this file or directory."},
        "offset": {"type": "integer", "description": "The next_offset of the previous page."},
    });
    [
        build_tool("merge_request", request, false, json!({"title": text}), &[]),
        build_tool(
            "merge_review",
            "Without a verdict, read the diff of a merge. With one, approve or reject it.",
            false,
            review,
            &["name"],
        ),
    ]
}

/// Every byte here is sent with each model request, so the schemas are written out and not derived.
pub fn list_tools(is_pulling: bool, extra_tools: &[String]) -> Vec<Value> {
    let send = json!({
        "to": {"type": "string", "description": "A teammate's name, \"user\", \"@foreman\" or \"@all\"."},
        "text": {"type": "string"},
        "reply_to": {"type": "integer", "description": "The id of the message that this answers."},
        "mail": {"type": "boolean", "description": "Leave it in the inbox without interrupting."},
    });
    let ids = json!({"ids": {"type": "array", "items": {"type": "integer"}}});
    let mut tools = vec![
        build_tool(
            "team",
            "Your name and role, your teammates, who reports to whom, and what each is doing.",
            true,
            json!({}),
            &[],
        ),
        build_tool(
            "send",
            "Send a message. The answer is announced to you later: do not wait or poll for it.",
            false,
            send,
            &["to", "text"],
        ),
        build_tool("inbox_peek", "List your unread messages, shortened. They stay unread.", true, json!({}), &[]),
        build_tool(
            "inbox_read",
            "Get your unread messages in full, oldest first, and mark them read.",
            false,
            json!({}),
            &[],
        ),
        build_tool("inbox_ack", "Mark messages as read.", false, ids, &["ids"]),
    ];
    tools.extend(list_work_tools());
    // Claude Code replaces a long result with an error, unless its tool allows for that size.
    for tool in tools.iter_mut().filter(|tool| tool["name"] == "inbox_read") {
        tool["_meta"] = json!({"anthropic/maxResultSizeChars": 500_000});
    }
    if extra_tools.iter().any(|name| name == "read_changes") {
        let properties = json!({
            "actor": {"type": "string"},
            "base": {"type": "string", "description": "A Git revision to compare with. Default: where its branch began; \
                in a shared directory HEAD, or HEAD~ if nothing is uncommitted."},
            "path": {"type": "string", "description": "Only this file or directory."},
            "offset": {"type": "integer", "description": "The next_offset of the previous page."},
        });
        let description = "A teammate's Git branch, commits and diff, and the directory in which you can read its files. \
            Untracked files are listed, and are not in the diff.";
        tools.push(build_tool("read_changes", description, true, properties, &["actor"]));
    }
    if is_pulling {
        let wait = json!({"timeout_seconds": {"type": "integer", "description": "At most 300. Default: 25."}});
        let complete = json!({"turn": {"type": "integer"}, "reply": {"type": "string", "description": "An answer for the sender."}});
        tools.push(build_tool(
            "wait_next_turn",
            "Wait for your next message. It is offered again until you complete it.",
            true,
            wait,
            &[],
        ));
        tools.push(build_tool(
            "complete_turn",
            "Finish a turn, and then wait for the next.",
            false,
            complete,
            &["turn"],
        ));
    }
    tools.extend(list_merge_tools().into_iter().filter(|tool| extra_tools.iter().any(|name| tool["name"] == *name)));
    tools
}
