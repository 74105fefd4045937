//! The small executable that hooks and MCP servers run.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use crate::support::client::Client;
use crate::support::*;

const SHIM: &str = env!("CARGO_BIN_EXE_castctl-shim");

/// `castctl mcp` of the executable `name` in the state directory, as the actor `ann` runs it.
fn build_server(sandbox: &Sandbox, name: &str) -> Command {
    let mut command = Command::new(sandbox.state().join("bin").join(name));
    let identity = [("CASTCTL_GROUP", "crew"), ("CASTCTL_ACTOR", "ann")];
    command.arg("mcp").env_clear().envs(sandbox.list_env_vars()).envs(identity);
    command
}

fn list_backends(sandbox: &Sandbox) -> Vec<u32> {
    let mut pids = processes::find_by_sandbox(sandbox.state().parent().unwrap());
    pids.retain(|pid| processes::read_proc_file(*pid, "cmdline").contains("--resume-session"));
    pids
}

/// The size of the executable that actors run as `castctl`.
fn read_entry_size(sandbox: &Sandbox) -> u64 {
    fs::metadata(sandbox.state().join("bin/castctl")).unwrap().len()
}

fn build_initialize(version: &str) -> Value {
    let params =
        json!({"protocolVersion": version, "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}});
    json!({"jsonrpc": "2.0", "id": "first", "method": "initialize", "params": params})
}

/// Writes all `lines` at once, closes the input, and returns the responses by their ids.
fn exchange_lines(mut server: Command, lines: &[String]) -> Vec<Value> {
    let mut server = server.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    server.stdin.take().unwrap().write_all((lines.join("\r\n") + "\n").as_bytes()).unwrap();
    let output = server.wait_with_output().unwrap();
    assert!(output.status.success());
    let mut responses: Vec<Value> =
        str::from_utf8(&output.stdout).unwrap().lines().map(|it| it.parse().unwrap()).collect();
    responses.sort_by_key(|response| response["id"].to_string());
    responses
}

#[test]
fn the_shim_responds_as_the_main_executable_does() {
    let sandbox = Sandbox::with(&Team::of_one("permissionMode: auto"));
    for version in ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", "1999-01-01"] {
        let mut lines =
            vec![build_initialize(version), json!({"jsonrpc": "2.0", "method": "notifications/initialized"})];
        let methods = ["ping", "tools/list", "tools/call", "unknown", "tools/list"].into_iter().enumerate();
        lines.extend(methods.map(
            |(id, method)| json!({"jsonrpc": "2.0", "id": id, "method": method, "params": {"name": "inbox_peek"}}),
        ));
        let lines: Vec<_> = lines.iter().map(Value::to_string).collect();
        let [actual, expected] =
            ["castctl", "castctl-main"].map(|name| exchange_lines(build_server(&sandbox, name), &lines));
        assert_eq!((actual.len(), &actual), (6, &expected), "{version}");
    }
}

#[test]
fn a_backend_runs_only_around_tool_calls() {
    let sandbox = Sandbox::with(&Team::of_one(""));
    assert_eq!(read_entry_size(&sandbox), fs::metadata(SHIM).unwrap().len());
    let (mut client, _) = Client::start(build_server(&sandbox, "castctl"));
    assert_eq!(client.request("tools/list", &json!({}))["tools"][0]["name"], "team");
    assert!(list_backends(&sandbox).is_empty());
    for (id, text) in [(1, "first"), (2, "second")] {
        wait_until("no backend runs", || list_backends(&sandbox).is_empty());
        client.request("tools/call", &json!({"name": "send", "arguments": {"to": "user", "text": text}}));
        assert_eq!(sandbox.get_message(id)["text"], text);
    }
}

#[test]
fn the_connection_ends_when_a_backend_is_killed() {
    let sandbox = Sandbox::with(&Team::of_one(""));
    let controller = sandbox.get_controller_pid();
    signal(controller, Signal::STOP);
    let mut server = build_server(&sandbox, "castctl").stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
    let call = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "team"}});
    writeln!(server.stdin.as_ref().unwrap(), "{}\n{call}", build_initialize("2025-06-18")).unwrap();
    signal(wait_for_value("a backend runs", || list_backends(&sandbox).pop()), Signal::KILL);
    assert_eq!(wait_for_value("the server has exited", || server.try_wait().unwrap()).code(), Some(1));
    signal(controller, Signal::CONT);
}

#[test]
fn a_team_works_with_a_shim_that_is_missing_or_of_another_version() {
    for shim_script in [None, Some("printf 0.0.1")] {
        let sandbox = Sandbox::new();
        sandbox.shell("cp ../bin/castctl main && ln -f main ../bin/castctl").run().assert_success();
        shim_script.inspect(|script| sandbox.install_script("castctl-shim", script));
        sandbox.apply_and_wait(&Team::of_one(""));
        let ann = sandbox.actor("ann");
        assert_eq!(read_entry_size(&sandbox), fs::metadata(env!("CARGO_BIN_EXE_castctl")).unwrap().len());
        ann.connect_and_call("send", json!({"to": "user", "text": "hello"})).unwrap();
        assert_eq!(sandbox.get_message(1)["text"], "hello");
    }
}

#[test]
fn a_controller_that_runs_from_the_state_directory_keeps_the_shim() {
    let sandbox = Sandbox::with(&Team::of_one(""));
    sandbox.run_ok("controller stop");
    sandbox.shell("../state/bin/castctl controller start").run().assert_success();
    sandbox.apply_and_wait(&Team::of_one("").actor("bob", ""));
    assert_eq!(read_entry_size(&sandbox), fs::metadata(SHIM).unwrap().len());
}

#[test]
fn a_read_that_is_cancelled_after_the_idle_timeout_leaves_its_messages_unread() {
    let sandbox = Sandbox::with(&Team::of_one(""));
    let (id, controller) = (sandbox.send("ann", "hello"), sandbox.get_controller_pid());
    let mut server = build_server(&sandbox, "castctl").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut input, mut output) = (server.stdin.take().unwrap(), BufReader::new(server.stdout.take().unwrap()).lines());
    let mut read_id = || output.next().map(|line| line.unwrap().parse::<Value>().unwrap()["id"].take());
    // Another server starts later, so its exit shows that the timeout has passed for this one.
    let (mut other, _) = Client::start(build_server(&sandbox, "castctl"));
    signal(controller, Signal::STOP);
    let call = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "inbox_read"}});
    writeln!(input, "{}\n{call}", build_initialize("2025-06-18")).unwrap();
    wait_until("its backend runs", || list_backends(&sandbox).len() == 1);
    other.request("unknown", &json!({}));
    wait_until("the other backend has exited", || list_backends(&sandbox).len() == 1);

    let cancellation = json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}});
    writeln!(input, "{cancellation}\n{}", json!({"jsonrpc": "2.0", "id": 2, "method": "ping"})).unwrap();
    assert_eq!([read_id(), read_id()], [Some(json!("first")), Some(json!(2))]);
    signal(controller, Signal::CONT);
    drop(input);
    assert_eq!(read_id(), None);
    assert!(server.wait().unwrap().success());
    assert_eq!(sandbox.get_message(id)["readAt"], Value::Null);
}

#[test]
fn executables_that_are_removed_from_the_state_directory_are_restored() {
    let sandbox = Sandbox::with(&Team::of_one(""));
    for name in ["castctl-main", "castctl"] {
        let path = sandbox.state().join("bin").join(name);
        fs::remove_file(&path).unwrap();
        wait_until(&format!("{name} is restored"), || path.exists());
        sandbox.actor("ann").run_castctl("inbox").assert_success();
    }
}
