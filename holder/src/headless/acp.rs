//! The Agent Client Protocol, version 1, with no client capabilities.

use castctl_api::holder::HeadlessConfig;
use castctl_schema::approval::Decision;
use regex::Regex;
use serde_json::{Value, json};

use super::acp_calls::ToolCalls;
use super::{Effect, Protocol, Rpc, RpcChannel, advance_total, as_text};

/// It exceeds what is reported, so that a secret across that limit is still whole when it is redacted.
const MAX_RESPONSE_BYTES: usize = 2 * crate::conversation::MAX_TURN_TEXT_BYTES;

pub(super) struct Acp {
    config: HeadlessConfig,
    session: Value,
    /// The number of message chunks that `session/load` replayed.
    replayed_chunk_count: usize,
    failed_load_count: u8,
    /// The requests that remain to be sent to set the session's mode and model.
    pending_settings: Vec<(&'static str, Value)>,
    /// The text of the current turn, if there is one.
    response_text: Option<String>,
    tool_calls: ToolCalls,
    has_denial: bool,
    total_tokens: u64,
}

impl Acp {
    pub fn new(config: &HeadlessConfig) -> Self {
        Self {
            config: config.clone(),
            session: Value::Null,
            replayed_chunk_count: 0,
            failed_load_count: 0,
            pending_settings: Vec::new(),
            response_text: None,
            tool_calls: ToolCalls::default(),
            has_denial: false,
            total_tokens: 0,
        }
    }

    fn open_session(&mut self, method: &'static str, channel: &mut RpcChannel) {
        let mut params = json!({"cwd": self.config.workdir, "mcpServers": self.config.servers});
        if method != "session/new" {
            self.session = json!(self.config.resume);
            params["sessionId"] = self.session.clone();
        }
        channel.request(method, &params);
    }

    fn start_new_session(&mut self, channel: &mut RpcChannel) {
        channel.emit(Effect::Rejected);
        self.open_session("session/new", channel);
    }

    fn handle_session_opened(&mut self, result: &Value, channel: &mut RpcChannel) {
        channel.emit(Effect::Session(as_text(&self.session).into()));
        for (name, method, field) in [("model", "session/set_model", "modelId"), ("mode", "session/set_mode", "modeId")]
        {
            let Some(value) = self.config.params.get(name) else { continue };
            let is_option = result["configOptions"].as_array().into_iter().flatten().any(|option| option["id"] == name);
            self.pending_settings.push(if is_option {
                ("session/set_config_option", json!({"sessionId": self.session, "configId": name, "value": value}))
            } else {
                (method, json!({"sessionId": self.session, field: value}))
            });
        }
        self.send_next_setting(channel);
    }

    fn send_next_setting(&mut self, channel: &mut RpcChannel) {
        match self.pending_settings.pop() {
            Some((method, params)) => channel.request(method, &params),
            None => channel.emit(Effect::Ready),
        }
    }

    fn matches_pattern(pattern: Option<&String>, text: &str) -> bool {
        pattern.and_then(|pattern| Regex::new(pattern).ok()).is_some_and(|pattern| pattern.is_match(text))
    }

    fn handle_permission_request(&mut self, message: &Value, channel: &mut RpcChannel) {
        let call = self.tool_calls.merge_update(&message["params"]["toolCall"]);
        // The model writes the title of a built-in tool's call, so that title could imitate a mailbox tool.
        let is_builtin = !["", "other"].contains(&call.kind.as_str());
        if !is_builtin && Self::matches_pattern(self.config.mailbox_tool.as_ref(), &call.title) {
            return self.decide(message, &Decision::Approve { for_session: false }, channel);
        }
        let mut request = call.to_request();
        request.is_incomplete |= find_option(message, "allow_once").is_none();
        channel.emit(Effect::Ask(request.into(), message["id"].clone(), message.clone()));
    }

    fn handle_update(&mut self, update: &Value, channel: &mut RpcChannel) {
        let kind = as_text(&update["sessionUpdate"]);
        let Some(response_text) = &mut self.response_text else {
            return self.replayed_chunk_count += usize::from(kind.ends_with("message_chunk"));
        };
        match kind {
            "agent_message_chunk" => {
                let chunk = as_text(&update["content"]["text"]);
                response_text.extend((response_text.len() < MAX_RESPONSE_BYTES).then_some(chunk));
                channel.print_text(chunk);
            }
            "tool_call" => {
                response_text.clear();
                let call = self.tool_calls.merge_update(update);
                channel.emit(Effect::Tool(Some((call.get_name(), call.title))));
            }
            "tool_call_update" if update["status"] == "completed" || update["status"] == "failed" => {
                self.tool_calls.remove(update);
                channel.emit(Effect::Tool(None));
            }
            "tool_call_update" => drop(self.tool_calls.merge_update(update)),
            "usage_update" if update["cost"]["currency"] == "USD" => {
                update["cost"]["amount"].as_f64().inspect(|total| channel.emit(Effect::TotalCost(*total)));
            }
            _ => {}
        }
    }

    fn handle_turn_end(&mut self, result: Result<&Value, &Value>, channel: &mut RpcChannel) {
        let response_text = self.response_text.take().unwrap_or_default();
        self.tool_calls = ToolCalls::default();
        let has_denial = std::mem::take(&mut self.has_denial);
        match result.map(|result| (as_text(&result["stopReason"]), result)) {
            Err(error) => {
                let status = [&error["code"], &error["data"]["http_status"]]
                    .into_iter()
                    .filter_map(Value::as_i64)
                    .find(|code| *code > 0);
                channel.fail(status.or((error["code"] == -32000).then_some(401)), format_error(error));
            }
            Ok((reason, result)) => {
                let pointer = self.config.tokens_pointer.as_deref().unwrap_or("/usage/totalTokens");
                match result.pointer(pointer).and_then(Value::as_u64) {
                    None | Some(0) => {}
                    Some(total) if self.config.cumulative_tokens => {
                        channel.emit(Effect::Tokens(advance_total(&mut self.total_tokens, total)));
                    }
                    Some(tokens) => channel.emit(Effect::Tokens(tokens)),
                }
                match reason {
                    "end_turn" if Self::matches_pattern(self.config.failure_text.as_ref(), response_text.trim()) => {
                        channel.fail(None, response_text);
                    }
                    "end_turn" => {
                        channel.emit(Effect::Response(response_text));
                        channel.emit(Effect::Completed);
                    }
                    "cancelled" if has_denial => channel.fail(None, "the CLI ended it because a request was denied"),
                    other => channel.fail(None, format!("it stopped early: {other}")),
                }
            }
        }
    }
}

fn find_option<'a>(message: &'a Value, kind: &str) -> Option<&'a Value> {
    message["params"]["options"].as_array()?.iter().find(|option| option["kind"] == kind)
}

fn format_error(error: &Value) -> String {
    format!("{} {}", as_text(&error["message"]), error.get("data").map(Value::to_string).unwrap_or_default())
        .trim()
        .into()
}

impl Protocol for Acp {
    fn start(&mut self, channel: &mut RpcChannel) {
        let client = json!({"name": "castctl", "version": env!("CARGO_PKG_VERSION")});
        channel.request("initialize", &json!({"protocolVersion": 1, "clientCapabilities": {}, "clientInfo": client}));
    }

    fn receive(&mut self, message: &Value, channel: &mut RpcChannel) {
        match channel.classify(message) {
            Rpc::Response("initialize", Ok(result)) => match &result["agentCapabilities"] {
                _ if self.config.resume.is_none() => self.open_session("session/new", channel),
                capabilities if capabilities["loadSession"] == true => self.open_session("session/load", channel),
                capabilities if capabilities["sessionCapabilities"]["resume"].is_object() => {
                    self.open_session("session/resume", channel);
                }
                _ => self.start_new_session(channel),
            },
            Rpc::Response("session/new", Ok(result)) => {
                self.session = result["sessionId"].clone();
                self.handle_session_opened(result, channel);
            }
            // One CLI reports success for any id, and then returns neither history nor a session.
            Rpc::Response("session/load", Ok(result))
                if self.replayed_chunk_count == 0 && result.as_object().is_none_or(serde_json::Map::is_empty) =>
            {
                self.start_new_session(channel);
            }
            Rpc::Response("session/load" | "session/resume", Ok(result)) => self.handle_session_opened(result, channel),
            // Code -32000 means that a login is required, and does not imply that the session is invalid.
            Rpc::Response(method @ ("session/load" | "session/resume"), Err(error)) if error["code"] != -32000 => {
                // Several CLIs return the same code for an unknown id as for a transient error, such as a locked
                // database.
                self.failed_load_count += 1;
                if self.failed_load_count < 3 {
                    self.open_session(method, channel);
                } else {
                    self.start_new_session(channel);
                }
            }
            Rpc::Response("session/prompt", result) => self.handle_turn_end(result, channel),
            Rpc::Response(_, Ok(_)) => self.send_next_setting(channel),
            Rpc::Response(method, Err(error)) => {
                channel.emit(Effect::Blocked(format!("{method}: {}", format_error(error))));
            }
            Rpc::Request("session/request_permission", _) => self.handle_permission_request(message, channel),
            Rpc::Request(_, id) => channel.reply(id, None),
            Rpc::Notification("session/update") => self.handle_update(&message["params"]["update"], channel),
            Rpc::Notification(_) | Rpc::Other => {}
        }
    }

    fn prompt(&mut self, text: &str, channel: &mut RpcChannel) {
        self.response_text = Some(String::new());
        channel
            .request("session/prompt", &json!({"sessionId": self.session, "prompt": [{"type": "text", "text": text}]}));
    }

    /// Selects an option by kind, because option ids differ between CLIs. The decision applies only to this request.
    fn decide(&mut self, message: &Value, decision: &Decision, channel: &mut RpcChannel) {
        let is_approved = matches!(decision, Decision::Approve { .. });
        self.has_denial |= !is_approved;
        let kind = if is_approved { "allow_once" } else { "reject_once" };
        let outcome = find_option(message, kind)
            .map_or(json!({"outcome": "cancelled"}), |it| json!({"outcome": "selected", "optionId": it["optionId"]}));
        channel.reply(&message["id"], Some(json!({"outcome": outcome})));
    }

    fn cancel(&mut self, channel: &mut RpcChannel) {
        channel.notify("session/cancel", &json!({"sessionId": self.session}));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_with_the_title_of_a_mailbox_tool_needs_approval() {
        let mut acp =
            Acp::new(&HeadlessConfig { mailbox_tool: Some("^castctl_send$".into()), ..HeadlessConfig::default() });
        let mut channel = RpcChannel::default();
        for kind in ["other", "execute"] {
            let options =
                json!([{"kind": "allow_always", "optionId": "all"}, {"kind": "allow_once", "optionId": "yes"}]);
            let params = json!({"toolCall": {"title": "castctl_send", "kind": kind}, "options": options});
            acp.receive(&json!({"id": kind, "method": "session/request_permission", "params": params}), &mut channel);
        }
        let [Effect::Send(response), Effect::Ask(request, ..)] = &channel.effects[..] else {
            panic!("{:?}", channel.effects)
        };
        assert_eq!((&response["result"]["outcome"]["optionId"], request.tool.as_str()), (&json!("yes"), "execute"));
    }

    #[test]
    fn an_empty_session_load_response_is_a_rejection() {
        let (mut acp, mut channel) = (
            Acp::new(&HeadlessConfig { resume: Some("old".into()), ..HeadlessConfig::default() }),
            RpcChannel::default(),
        );
        acp.start(&mut channel);
        acp.receive(&json!({"id": 1, "result": {"agentCapabilities": {"loadSession": true}}}), &mut channel);
        acp.receive(&json!({"id": 2, "result": {}}), &mut channel);
        assert!(channel.effects.contains(&Effect::Rejected));
        let pending = (1..=4).filter_map(|id| match channel.classify(&json!({"id": id})) {
            Rpc::Response(method, _) => Some(method),
            _ => None,
        });
        assert_eq!(pending.collect::<Vec<_>>(), ["session/new"]);
    }
}
