//! The fake agent's saved conversation, its hooks, and its headless mode.

use std::io::Write;
use std::path::PathBuf;
use std::process::{self, Command, Stdio};
use std::{env, fs, io};

use serde_json::{Value, json};

use crate::prompt::write_stdout;
use crate::{get_agents_directory, get_flag, record_event};

fn get_session_path(id: &str) -> PathBuf {
    env::var_os("FAKE_CONFIG").map_or_else(get_agents_directory, PathBuf::from).join(format!("{id}.chat"))
}

/// Exits, as a real CLI does, when asked to resume a conversation that it lacks or to create one that it has.
pub fn check_flags() {
    if let Some(id) = get_flag("--resume").filter(|id| !get_session_path(id).exists()) {
        eprintln!("unknown conversation {id}");
        process::exit(1);
    }
    assert!(get_flag("--new").is_none_or(|id| !get_session_path(&id).exists()), "that conversation exists");
}

/// A conversation is saved at its first turn, and not before.
pub fn save() {
    if let Some(path) = get_flag("--new").map(|id| get_session_path(&id)) {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, "").unwrap();
    }
}

/// Runs the hooks that `--hook=EVENT=COMMAND` gave for the event, and returns what they printed.
pub fn run_hooks(event: &Value) -> String {
    let prefix = format!("--hook={}=", event["hook_event_name"].as_str().unwrap());
    let run = |script: &str| {
        let mut shell = Command::new("sh");
        let hook = shell.args(["-c", script]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let _ = write!(hook.stdin.as_ref().unwrap(), "{event}");
        let output = hook.wait_with_output().unwrap();
        assert!(output.status.success(), "a hook failed");
        String::from_utf8(output.stdout).unwrap()
    };
    env::args().filter_map(|arg| arg.strip_prefix(&prefix).map(run)).collect()
}

/// Handles stream-json input. It only records messages: the test emits the result of each turn.
pub fn serve_stream_json() {
    for line in io::stdin().lines().map_while(Result::ok) {
        let message: Value = line.parse().unwrap();
        if message["request"]["subtype"] == "initialize" {
            let response = json!({"subtype": "success", "request_id": message["request_id"]});
            write_stdout(&format!("{}\n", json!({"type": "control_response", "response": response})));
        } else if message["type"] == "user" {
            save();
            record_event("line", message["message"]["content"].clone());
        } else {
            record_event("control", message);
        }
    }
}
