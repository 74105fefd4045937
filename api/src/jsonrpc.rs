//! The client side of JSON-RPC 2.0, as ACP and Codex's app-server use it. The caller writes and reads the lines.

use std::collections::BTreeMap;

use serde_json::{Value, json};

const METHOD_NOT_FOUND: i32 = -32601;

#[derive(Default)]
pub struct Codec {
    /// The method of each request that has no response yet, by id.
    pending: BTreeMap<i64, &'static str>,
    last_id: i64,
}

/// A received message.
pub enum Rpc<'a> {
    /// The method of the request, and its result or error.
    Response(&'static str, Result<&'a Value, &'a Value>),
    /// A method and the id to reply to.
    Request(&'a str, &'a Value),
    Notification(&'a str),
    Other,
}

impl Codec {
    pub fn encode_request(&mut self, method: &'static str, params: &Value) -> Value {
        self.last_id += 1;
        self.pending.insert(self.last_id, method);
        json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params})
    }

    /// The peer numbers its own requests, so a message with a `method` is never a response, whatever its id.
    pub fn decode<'a>(&mut self, message: &'a Value) -> Rpc<'a> {
        match (message["method"].as_str(), message.get("id")) {
            (Some(method), Some(id)) => Rpc::Request(method, id),
            (Some(method), None) => Rpc::Notification(method),
            (None, id) => match id.and_then(|id| self.pending.remove(&id.as_i64()?)) {
                Some(method) => Rpc::Response(method, message.get("error").map_or(Ok(&message["result"]), Err)),
                None => Rpc::Other,
            },
        }
    }
}

pub fn encode_notification(method: &str, params: &Value) -> Value {
    json!({"jsonrpc": "2.0", "method": method, "params": params})
}

/// Without a `result`, it is the error for an unknown method.
pub fn encode_response(id: &Value, result: Option<Value>) -> Value {
    let Some(result) = result else {
        let error = json!({"code": METHOD_NOT_FOUND, "message": "the request is not supported in headless mode"});
        return json!({"jsonrpc": "2.0", "id": id, "error": error});
    };
    json!({"jsonrpc": "2.0", "id": id, "result": result})
}
