//! The app-server protocol of Codex.

use std::collections::BTreeMap;

use castctl_api::holder::HeadlessConfig;
use castctl_schema::approval::{ApprovalType, Decision};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{ApprovalRequest, Effect, Protocol, Rpc, RpcChannel, as_text, parse_epoch_seconds};

/// Substrings of the error messages for a thread that is not saved or whose file is corrupt.
const REJECTION_MESSAGES: [&str; 2] = ["no rollout found", "failed to read session metadata"];
const MAX_THREADS: usize = 256;
const MAX_FILE_CHANGES: usize = 64;
const QUESTION_METHOD: &str = "item/tool/requestUserInput";
const ELICITATION_METHOD: &str = "mcpServer/elicitation/request";
const METADATA_FIELDS: [&str; 3] = ["availableDecisions", "commandActions", "startedAtMs"];

pub(super) struct AppServer {
    config: HeadlessConfig,
    thread: Value,
    /// The id of each running turn, by thread. Subagents have threads of their own.
    turns: BTreeMap<String, Value>,
    /// The latest token total of each thread, since a notification may be repeated.
    total_tokens: BTreeMap<String, u64>,
    /// By the id of their item.
    file_changes: BTreeMap<String, Value>,
    resets_at: Option<Timestamp>,
}

impl AppServer {
    pub fn new(config: &HeadlessConfig) -> Self {
        Self {
            config: config.clone(),
            thread: Value::Null,
            turns: BTreeMap::new(),
            total_tokens: BTreeMap::new(),
            file_changes: BTreeMap::new(),
            resets_at: None,
        }
    }

    /// The parameters are also sent on resume. Otherwise the thread would restore its previous approval policy.
    fn open_thread(&self, channel: &mut RpcChannel) {
        let mut params = Value::Object(self.config.params.clone());
        let Some(thread) = &self.config.resume else { return channel.request("thread/start", &params) };
        (params["threadId"], params["excludeTurns"]) = (json!(thread), json!(true));
        channel.request("thread/resume", &params);
    }

    /// None for a request that has no answer in castctl.
    fn parse_request(&self, message: &Value) -> Option<ApprovalRequest> {
        let params = &message["params"];
        // What identifies the request, or offers a wider decision, is no part of what is approved.
        let mut input = params.as_object()?.clone();
        input.retain(|name, value| {
            let is_metadata =
                name.ends_with("Id") || name.starts_with("proposed") || METADATA_FIELDS.contains(&name.as_str());
            !is_metadata && !value.is_null()
        });
        let build_request = |tool, input| ApprovalRequest::new(tool, Value::Object(input));
        Some(match as_text(&message["method"]) {
            "item/commandExecution/requestApproval" => build_request("Bash", input),
            "item/fileChange/requestApproval" => {
                let changes = self.file_changes.get(as_text(&params["itemId"]));
                input.extend(changes.map(|changes| ("changes".into(), changes.clone())));
                ApprovalRequest { is_incomplete: changes.is_none(), ..build_request("apply_patch", input) }
            }
            QUESTION_METHOD => {
                ApprovalRequest { r#type: ApprovalType::Question, ..build_request("request_user_input", input) }
            }
            // A form with fields, or a URL to visit, needs more than a decision.
            ELICITATION_METHOD if params["requestedSchema"]["properties"].as_object()?.is_empty() => {
                input.retain(|name, _| name != "requestedSchema" && name != "mode");
                build_request(&format!("mcp__{}", as_text(&params["serverName"])), input)
            }
            _ => return None,
        })
    }

    fn handle_request(&self, method: &str, id: &Value, message: &Value, channel: &mut RpcChannel) {
        if let Some(request) = self.parse_request(message) {
            return channel.emit(Effect::Ask(request.into(), id.clone(), message.clone()));
        }
        let description = ["message", "reason"].iter().find_map(|field| message["params"][field].as_str());
        channel.emit(Effect::Refused(description.unwrap_or(method).into()));
        channel.reply(id, None);
    }

    /// Keeps the changes of each patch in progress, since its request has only the item's id.
    fn track_file_changes(&mut self, method: &str, item: &Value) {
        if method == "item/completed" {
            self.file_changes.remove(as_text(&item["id"]));
        } else if item["type"] == "fileChange" && self.file_changes.len() < MAX_FILE_CHANGES {
            self.file_changes.insert(as_text(&item["id"]).into(), item["changes"].clone());
        }
    }

    fn handle_notification(&mut self, method: &str, params: &Value, channel: &mut RpcChannel) {
        if method == "account/rateLimits/updated" {
            let windows = ["primary", "secondary"].map(|window| &params["rateLimits"][window]);
            let exhausted =
                windows.into_iter().filter(|window| window["usedPercent"].as_f64().is_some_and(|used| used >= 100.0));
            self.resets_at = exhausted.filter_map(|window| parse_epoch_seconds(&window["resetsAt"])).max();
        }
        let thread = as_text(&params["threadId"]);
        self.track_file_changes(method, &params["item"]);
        match method {
            "serverRequest/resolved" => channel.emit(Effect::Withdrawn(params["requestId"].clone())),
            "thread/tokenUsage/updated" => {
                let [total, last] = ["total", "last"].map(|part| {
                    ["inputTokens", "outputTokens"]
                        .iter()
                        .filter_map(|name| params["tokenUsage"][part][name].as_u64())
                        .sum()
                });
                if self.total_tokens.insert(thread.into(), total) != Some(total) && self.turns.contains_key(thread) {
                    channel.emit(Effect::Tokens(last));
                }
                if self.total_tokens.len() > MAX_THREADS {
                    self.total_tokens.retain(|thread, _| self.turns.contains_key(thread));
                }
            }
            "turn/started" if self.turns.len() < MAX_THREADS => {
                self.turns.insert(thread.into(), params["turn"]["id"].clone());
                channel.emit(Effect::Busy(true));
            }
            _ if self.thread != thread => {}
            "error" if params["willRetry"] == true => {
                channel.print_text(format!("[{}]\n", as_text(&params["error"]["message"])));
            }
            "item/started" => {
                let item = &params["item"];
                let tool = match (item["tool"].as_str(), item["command"].as_str()) {
                    (Some(tool), _) => Some((tool, tool)),
                    (None, Some(command)) => Some(("Bash", command)),
                    (None, None) => (item["type"] == "fileChange").then_some(("apply_patch", "apply_patch")),
                };
                tool.inspect(|(name, text)| channel.emit(Effect::Tool(Some(((*name).into(), (*text).into())))));
            }
            "item/completed" if params["item"]["type"] == "agentMessage" => {
                let text = as_text(&params["item"]["text"]);
                channel.print_text(format!("{text}\n"));
                channel.emit(Effect::Response(text.into()));
            }
            "item/completed" => channel.emit(Effect::Tool(None)),
            "turn/completed" => {
                let (status, error) = (as_text(&params["turn"]["status"]), &params["turn"]["error"]);
                let info = &error["codexErrorInfo"];
                let code = match as_text(info) {
                    "usageLimitExceeded" => Some(429),
                    "unauthorized" => Some(401),
                    _ => info
                        .as_object()
                        .and_then(|kinds| kinds.values().find_map(|kind| kind["httpStatusCode"].as_i64())),
                };
                channel.emit(match status {
                    "completed" if error.is_null() => Effect::Completed,
                    _ => Effect::Failed {
                        status: code,
                        resets_at: self.resets_at,
                        text: error["message"].as_str().unwrap_or(status).into(),
                    },
                });
            }
            _ => {}
        }
        if ["turn/completed", "thread/closed"].contains(&method) && self.turns.remove(thread).is_some() {
            self.file_changes.retain(|_, _| !self.turns.is_empty());
            channel.emit(Effect::Busy(!self.turns.is_empty()));
        }
    }
}

impl Protocol for AppServer {
    fn start(&mut self, channel: &mut RpcChannel) {
        let client = json!({"name": "castctl", "version": env!("CARGO_PKG_VERSION")});
        // A thread's `permissions` parameter is part of the experimental API.
        let capabilities = json!({"experimentalApi": self.config.params.contains_key("permissions")});
        channel.request("initialize", &json!({"clientInfo": client, "capabilities": capabilities}));
    }

    fn receive(&mut self, message: &Value, channel: &mut RpcChannel) {
        match channel.classify(message) {
            Rpc::Response("initialize", Ok(_)) => {
                channel.notify("initialized", &json!({}));
                self.open_thread(channel);
            }
            Rpc::Response("thread/start" | "thread/resume", Ok(result)) => {
                self.thread = result["thread"]["id"].clone();
                channel.emit(Effect::Session(as_text(&self.thread).into()));
                channel.emit(Effect::Ready);
            }
            // A thread that is open in another process has the same error code, but is still valid.
            Rpc::Response("thread/resume", Err(error))
                if REJECTION_MESSAGES.iter().any(|rejection| as_text(&error["message"]).contains(rejection)) =>
            {
                self.config.resume = None;
                channel.emit(Effect::Rejected);
                self.open_thread(channel);
            }
            Rpc::Response("turn/start" | "thread/compact/start", Err(error)) => {
                channel.fail(None, as_text(&error["message"]));
            }
            Rpc::Response("initialize" | "thread/start" | "thread/resume", Err(error)) => {
                channel.emit(Effect::Blocked(as_text(&error["message"]).into()));
            }
            Rpc::Request(method, id) => self.handle_request(method, id, message, channel),
            Rpc::Notification(method) => self.handle_notification(method, &message["params"], channel),
            Rpc::Response(..) | Rpc::Other => {}
        }
    }

    fn prompt(&mut self, text: &str, channel: &mut RpcChannel) {
        channel.request("turn/start", &json!({"threadId": self.thread, "input": [{"type": "text", "text": text}]}));
    }

    fn decide(&mut self, message: &Value, decision: &Decision, channel: &mut RpcChannel) {
        let action = if matches!(decision, Decision::Deny { .. }) { "decline" } else { "accept" };
        let result = match (as_text(&message["method"]), decision) {
            (QUESTION_METHOD, Decision::Answer(texts)) => {
                let request = self.parse_request(message).unwrap_or_default();
                json!({"answers": request.map_answers("id", texts, |text| json!({"answers": [text]}))})
            }
            (QUESTION_METHOD, _) => json!({"answers": {}}),
            (ELICITATION_METHOD, _) => json!({"action": action, "content": (action == "accept").then(|| json!({}))}),
            _ => json!({"decision": action}),
        };
        channel.reply(&message["id"], Some(result));
    }

    fn cancel(&mut self, channel: &mut RpcChannel) {
        for (thread, turn) in &self.turns {
            channel.request("turn/interrupt", &json!({"threadId": thread, "turnId": turn}));
        }
    }

    /// Compaction is the only command that this protocol has a method for.
    fn command(&mut self, _: &str, channel: &mut RpcChannel) {
        channel.request("thread/compact/start", &json!({"threadId": self.thread}));
    }
}
