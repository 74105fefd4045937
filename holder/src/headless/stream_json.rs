//! The bidirectional stream-json protocol of Claude Code.

use castctl_api::holder::HeadlessConfig;
use castctl_schema::Approvals;
use castctl_schema::approval::Decision;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{ApprovalRequest, Effect, Protocol, RpcChannel, advance_total, as_text, parse_epoch_seconds};

const TOKEN_FIELDS: [&str; 4] =
    ["input_tokens", "output_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"];
const MODEL_TOKEN_FIELDS: [&str; 4] =
    ["inputTokens", "outputTokens", "cacheCreationInputTokens", "cacheReadInputTokens"];

fn sum_fields(usage: &Value, fields: [&str; 4]) -> u64 {
    fields.iter().filter_map(|name| usage[name].as_u64()).sum()
}

/// The conversation's tokens so far, with those of subagents and earlier runs, from its usage by model.
fn sum_model_usage(models: &Value) -> Option<u64> {
    Some(models.as_object()?.values().map(|usage| sum_fields(usage, MODEL_TOKEN_FIELDS)).sum())
}

pub(super) struct StreamJson {
    /// None until the CLI has reported the total that this run starts from.
    total_tokens: Option<u64>,
    approvals: Approvals,
    resets_at: Option<Timestamp>,
    /// The HTTP status of the last attempt, because the result of a turn that is cancelled between retries omits it.
    status: Option<i64>,
}

impl StreamJson {
    pub fn new(config: &HeadlessConfig, approvals: &Approvals) -> Self {
        Self {
            total_tokens: config.resume.is_none().then_some(0),
            approvals: approvals.clone(),
            resets_at: None,
            status: None,
        }
    }

    fn send_control_request(subtype: &str, channel: &mut RpcChannel) {
        channel.emit(Effect::Send(
            json!({"type": "control_request", "request_id": subtype, "request": {"subtype": subtype}}),
        ));
    }

    fn handle_control_response(&mut self, response: &Value, channel: &mut RpcChannel) {
        let result = &response["response"];
        match as_text(&response["request_id"]) {
            "initialize" => {
                result["current_permission_mode"].as_str().inspect(|mode| channel.emit(Effect::Mode((*mode).into())));
                channel.emit(Effect::Ready);
            }
            "get_usage" => self.total_tokens = self.total_tokens.or(sum_model_usage(&result["session"]["model_usage"])),
            _ => {}
        }
    }

    /// A result's own `usage` omits subagents, so it counts only if there is no total to compare with.
    fn count_tokens(&mut self, result: &Value) -> u64 {
        match (&mut self.total_tokens, sum_model_usage(&result["modelUsage"]).filter(|total| *total > 0)) {
            (Some(previous), Some(total)) => advance_total(previous, total),
            (previous, total) => {
                *previous = previous.or(total);
                sum_fields(&result["usage"], TOKEN_FIELDS)
            }
        }
    }

    fn parse_request(&self, message: &Value) -> ApprovalRequest {
        let request = &message["request"];
        ApprovalRequest::from_tool_call(&self.approvals, as_text(&request["tool_name"]), request["input"].clone())
    }

    /// The settings pre-approve the mailbox tools, so any request that arrives here is for something else.
    fn handle_control_request(&self, message: &Value, channel: &mut RpcChannel) {
        let id = &message["request_id"];
        if message["request"]["subtype"] == "can_use_tool" {
            return channel.emit(Effect::Ask(self.parse_request(message).into(), id.clone(), message.clone()));
        }
        let response =
            json!({"subtype": "error", "request_id": id, "error": "the request is not supported in headless mode"});
        channel.emit(Effect::Send(json!({"type": "control_response", "response": response})));
    }
}

impl Protocol for StreamJson {
    fn start(&mut self, channel: &mut RpcChannel) {
        Self::send_control_request("initialize", channel);
        if self.total_tokens.is_none() {
            Self::send_control_request("get_usage", channel);
        }
    }

    fn receive(&mut self, message: &Value, channel: &mut RpcChannel) {
        message["permissionMode"].as_str().inspect(|mode| channel.emit(Effect::Mode((*mode).into())));
        match (as_text(&message["type"]), as_text(&message["subtype"])) {
            ("control_response", _) => self.handle_control_response(&message["response"], channel),
            ("system", "session_state_changed") => channel.emit(Effect::Busy(message["state"] != "idle")),
            ("control_request", _) => self.handle_control_request(message, channel),
            ("control_cancel_request", _) => channel.emit(Effect::Withdrawn(message["request_id"].clone())),
            ("system", "init") => channel.emit(Effect::Session(as_text(&message["session_id"]).into())),
            ("system", "api_retry") => {
                self.status = message["error_status"].as_i64();
                let status_text = self.status.map_or("no answer".into(), |status| status.to_string());
                channel.print_text(format!("[the provider returned {status_text}; attempt {}]\n", message["attempt"]));
            }
            ("rate_limit_event", _) => self.resets_at = parse_epoch_seconds(&message["rate_limit_info"]["resetsAt"]),
            ("assistant", _) => {
                // Without any credential it sends no request, so there is no HTTP status.
                self.status = self.status.or((message["error"] == "authentication_failed").then_some(401));
                for block in message["message"]["content"].as_array().into_iter().flatten() {
                    block["text"].as_str().inspect(|content| channel.print_text(format!("{content}\n")));
                    block["name"]
                        .as_str()
                        .inspect(|tool| channel.emit(Effect::Tool(Some(((*tool).into(), (*tool).into())))));
                }
            }
            ("user", _) => channel.emit(Effect::Tool(None)),
            ("result", subtype) => {
                channel.emit(Effect::Tokens(self.count_tokens(message)));
                message["total_cost_usd"]
                    .as_f64()
                    .filter(|total| *total > 0.0)
                    .inspect(|total| channel.emit(Effect::TotalCost(*total)));
                let status = message["api_error_status"].as_i64().or(self.status.take());
                // A provider error also has the subtype `success`.
                if message["is_error"] == false && subtype == "success" {
                    // A subagent's notification may end without a model request, and so without text.
                    let text = message["result"].as_str().filter(|text| !text.is_empty());
                    text.inspect(|text| channel.emit(Effect::Response((*text).into())));
                    return channel.emit(Effect::Completed);
                }
                let error_text = message["result"].as_str().or(message["errors"][0].as_str()).unwrap_or(subtype);
                channel.emit(Effect::Failed { status, resets_at: self.resets_at, text: error_text.into() });
            }
            _ => {}
        }
    }

    fn prompt(&mut self, text: &str, channel: &mut RpcChannel) {
        self.status = None;
        channel.emit(Effect::Send(json!({"type": "user", "message": {"role": "user", "content": text}})));
    }

    fn decide(&mut self, message: &Value, decision: &Decision, channel: &mut RpcChannel) {
        let decision = self.parse_request(message).encode_decision(decision, true);
        let response = json!({"subtype": "success", "request_id": message["request_id"], "response": decision});
        channel.emit(Effect::Send(json!({"type": "control_response", "response": response})));
    }

    fn carries_reasons(&self) -> bool {
        true
    }

    fn cancel(&mut self, channel: &mut RpcChannel) {
        Self::send_control_request("interrupt", channel);
    }
}
