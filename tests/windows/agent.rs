//! The fake agent on Windows. It has the prompt and the MCP client of `tests/fake_agent`.
//!
//! It completes each Task, replies to each other message, and appends every event to `~/ACTOR.jsonl`.

#[path = "../fake_agent/client.rs"]
mod client;
#[allow(dead_code, reason = "it shows no dialogs here")]
#[path = "../fake_agent/prompt.rs"]
mod prompt;

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::os::windows::process::CommandExt;
use std::path::Path;
use std::process::{self, Command, Stdio};
use std::{env, fs, io, thread};

use castctl_platform::terminal::RawMode;
use serde_json::{Value, json};

use crate::client::Client;
use crate::prompt::{Mode, Prompt};

const DETACHED_PROCESS: u32 = 0x8;
const CREATE_BREAKAWAY_FROM_JOB: u32 = 0x0100_0000;

fn record_event(event: &str, value: impl Into<Value>) {
    let path = Path::new(&env::var("HOME").unwrap()).join(env::var("CASTCTL_ACTOR").unwrap() + ".jsonl");
    let line = format!("{}\n", json!({"event": event, "value": value.into()}));
    fs::File::options().create(true).append(true).open(path).unwrap().write_all(line.as_bytes()).unwrap();
}

/// Starts this program with no console, and outside the job if Windows allows that.
fn spawn_detached(mode: &str) -> u32 {
    let mut command = Command::new(env::current_exe().unwrap());
    command.arg(mode).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    let child = command.creation_flags(DETACHED_PROCESS | CREATE_BREAKAWAY_FROM_JOB).spawn();
    child.or_else(|_| command.creation_flags(DETACHED_PROCESS).spawn()).unwrap().id()
}

fn call_tool(mailbox: &mut Client, tool: &str, arguments: &Value) -> Value {
    let result = mailbox.request("tools/call", &json!({"name": tool, "arguments": arguments}));
    result["content"][0]["text"].as_str().unwrap().parse().unwrap_or(result)
}

/// Runs `castctl` without the variables that name the actor, and returns its error.
fn run_castctl(arguments: &str) -> String {
    let output = Command::new("castctl").args(arguments.split(' ')).env_remove("CASTCTL_ACTOR").output().unwrap();
    String::from_utf8(output.stderr).unwrap()
}

fn handle_messages(mailbox: &mut Client) {
    for message in call_tool(mailbox, "inbox_read", &json!({}))["messages"].as_array().unwrap() {
        let text = message["text"].as_str().unwrap();
        if text.starts_with("Task ") {
            call_tool(mailbox, "task_complete", &json!({"result": text.lines().last().unwrap().to_uppercase()}));
        } else {
            let reply = text.strip_prefix("castctl ").map_or_else(|| format!("got {text}"), run_castctl);
            call_tool(mailbox, "send", &json!({"to": message["from"], "text": reply, "reply_to": message["id"]}));
        }
    }
}

fn serve_terminal() {
    let _raw_mode = RawMode::enable().unwrap();
    let mut command = Command::new("castctl");
    command.arg("mcp");
    let (mut mailbox, mut prompt, mut keys) = (Client::start(command).0, Prompt::default(), [0; 4096]);
    // A pseudoconsole need not pass on OSC 7501.
    prompt.reports_status = false;
    prompt.finish_startup();
    while let Ok(length @ 1..) = io::stdin().read(&mut keys) {
        if prompt.feed(&keys[..length]) {
            handle_messages(&mut mailbox);
            prompt.set_mode(Mode::Idle);
        }
    }
}

/// Speaks stream-json, and ends each turn with the text `finished`.
fn serve_pipes() {
    eprintln!("first diagnostic\nsecond diagnostic");
    for line in io::stdin().lines().map_while(Result::ok) {
        let message: Value = line.parse().unwrap();
        if message["type"] == "user" {
            println!("{}", json!({"type": "result", "subtype": "success", "is_error": false, "result": "finished"}));
        } else {
            let response = json!({"subtype": "success", "request_id": message["request_id"]});
            println!("{}", json!({"type": "control_response", "response": response}));
        }
    }
}

async fn run_agent(arguments: Vec<String>) {
    let mut interrupts = tokio::signal::windows::ctrl_c().unwrap();
    let env: BTreeMap<_, _> = env::vars().collect();
    record_event("start", json!({"pid": process::id(), "argv": arguments, "env": env}));
    let has_flag = |flag| arguments.iter().any(|argument| argument == flag);
    if has_flag("--orphan") {
        spawn_detached("--intermediate");
    }
    thread::spawn(if has_flag("--stream") { serve_pipes } else { serve_terminal });
    interrupts.recv().await;
    record_event("interrupted", true);
    process::exit(0);
}

fn main() {
    let arguments: Vec<_> = env::args().skip(1).collect();
    match arguments.first().map(String::as_str) {
        Some("--intermediate") => record_event("orphan", spawn_detached("--bystander")),
        Some("--bystander") => loop {
            thread::park();
        },
        _ => castctl_platform::executor::block_on(run_agent(arguments)).unwrap(),
    }
}
