//! A corrupt or inaccessible state directory, or a hung CLI, gives a clear error and does not affect a running agent.

use std::os::unix::fs::PermissionsExt;
use std::{fs, thread};

use rustix::thread::{CapabilitySet, remove_capability_from_bounding_set};

use crate::support::*;

/// Returns a sandbox with a running agent and no controller, and the path of its store, checkpointed into one file.
fn start_without_controller() -> (Sandbox, std::path::PathBuf) {
    let sandbox = Sandbox::with(&Team::of_one(""));
    let store = sandbox.state().join("state.db");
    let controller = sandbox.get_controller_pid();
    sandbox.run_ok("controller stop");
    wait_until("the controller is gone", || !is_alive(controller));
    rusqlite::Connection::open(&store).unwrap().execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").unwrap();
    (sandbox, store)
}

/// Applies `corrupt` to the store while an agent runs. Each command must fail with `expected_error` and leave the file
/// unchanged.
#[track_caller]
fn assert_refused(expected_error: &str, corrupt: impl Fn(&std::path::Path)) {
    let (sandbox, store) = start_without_controller();
    let original = fs::read(&store).unwrap();
    corrupt(&store);
    let corrupted = fs::read(&store).unwrap();

    for (line, code) in
        [("get actors", 1), ("diff -f team.yaml", 2), ("apply -f team.yaml", 1), ("controller start", 1)]
    {
        let output = sandbox.castctl(line).run().assert_exit_code(code);
        assert_contains(&output, expected_error);
        assert_contains(&output, "state.db");
    }
    assert!(fs::read(&store).unwrap() == corrupted, "the store was written to");

    fs::write(&store, original).unwrap();
    sandbox.run_ok("apply -f team.yaml --wait");
    sandbox.actor("ann").wait_for_launch(1);
}

#[test]
fn a_store_that_is_not_a_database_is_refused() {
    assert_refused("not a database", |store| fs::write(store, "garbage ".repeat(1024)).unwrap());
}

#[test]
fn a_store_with_corrupt_pages_is_refused() {
    assert_refused("malformed", |store| {
        let mut bytes = fs::read(store).unwrap();
        bytes[4096..].fill(0xAA);
        fs::write(store, bytes).unwrap();
    });
}

#[test]
fn a_store_from_a_newer_version_is_refused() {
    assert_refused("upgrade castctl", |store| {
        rusqlite::Connection::open(store).unwrap().pragma_update(None, "user_version", 99).unwrap();
    });
}

#[test]
fn a_read_only_store_can_be_read_refuses_changes_and_works_once_it_is_writable() {
    let test = || {
        // Without this capability, file modes apply to every process that this thread starts, as for an ordinary user.
        if rustix::process::geteuid().is_root() {
            remove_capability_from_bounding_set(CapabilitySet::DAC_OVERRIDE).unwrap();
        }
        let (sandbox, store) = start_without_controller();
        let set_mode = |mode| fs::set_permissions(&store, fs::Permissions::from_mode(mode)).unwrap();
        let before = fs::read(&store).unwrap();
        set_mode(0o400);
        assert_eq!(sandbox.run_ok("get actors -o name"), "actor/ann\n");
        sandbox.assert_converged();
        for line in ["apply -f team.yaml", "send ann lost", "delete actor ann", "controller start"] {
            assert_contains(sandbox.run_failing(line), "state.db: Permission denied");
        }
        assert!(fs::read(&store).unwrap() == before, "the store was written to");

        set_mode(0o600);
        sandbox.run_ok("apply -f team.yaml --wait");
        sandbox.wait_for_delivery(sandbox.send("ann", "kept"), "accepted");
        assert_eq!(sandbox.list_messages().collect_field("text"), ["kept"]);
        sandbox.actor("ann").wait_for_launch(1);
    };
    thread::spawn(test).join().unwrap();
}

#[test]
fn a_state_path_too_long_for_a_socket_address_works() {
    let sandbox = Sandbox::new();
    let home = sandbox.state().join("a".repeat(150)).join("b".repeat(150));
    let run = |line: &str| sandbox.castctl(line).env("CASTCTL_HOME", home.to_str().unwrap()).run().assert_success();
    sandbox.write("team.yaml", Team::of_one(&format_script("connect; answer")).to_string());
    run("apply -f team.yaml --wait");
    run("controller stop");
    run("controller start");
    assert_contains(run("send ann hello --wait"), "ann read: hello");
    assert_eq!(sandbox.actor("ann").count_launches(), 1);
    run("delete -f team.yaml");
    assert!(!is_alive(sandbox.actor("ann").get_pid()));
}

#[test]
fn a_state_path_too_long_for_the_store_is_reported() {
    let sandbox = Sandbox::new();
    let home = sandbox.state().join(vec!["a".repeat(200); 5].join("/"));
    let output = sandbox
        .prepare_with_manifest(&Team::of_one(""), "apply")
        .env("CASTCTL_HOME", home.to_str().unwrap())
        .run()
        .assert_exit_code(1);
    assert_contains(&output, "too long");
    assert_eq!(sandbox.actor("ann").count_launches(), 0);
}

#[test]
fn concurrent_applies_are_each_stored_atomically() {
    let build_team = |model: &str| Team::of_one(&format!("model: {model}")).actor("bob", &format!("model: {model}"));
    let sandbox = Sandbox::with(&build_team("first").actor("cat", ""));
    let models = ["a", "b", "c", "d", "e", "f"];
    thread::scope(|scope| {
        for model in models {
            let apply = sandbox.castctl("apply -f -").input(build_team(model).to_string());
            scope.spawn(|| apply.run().assert_success());
        }
    });
    assert_eq!(sandbox.run_json("history crew")["items"].as_list().len(), 1 + models.len());
    let stored = Value::from(sandbox.run_json("get actors")["items"].collect_field("spec")).collect_field("model");
    assert_eq!(stored[0], stored[1]);
    sandbox.run_ok("wait --for=condition=Ready actor/ann actor/bob");
    for actor in ["ann", "bob"].map(|name| sandbox.actor(name)) {
        actor.wait_for_launch(actor.count_launches());
        assert_eq!(actor.read_flag("model").unwrap(), stored[0]);
    }
    sandbox.actor("cat").wait_for_launch(1);
}

#[test]
fn a_hung_version_probe_is_killed_and_reported_and_stops_no_agent() {
    let sandbox = Sandbox::new();
    sandbox.install_script("cli", r#"exec fake-agent "$@""#);
    sandbox.apply_and_wait(&Team::of_one("").runtime("binary: cli, version: '>=1.0'"));
    let ann = sandbox.actor("ann");
    sandbox.install_script("cli", "exec sleep 600");
    let probe_pid = wait_for_value("the probe has begun", || sandbox.find_processes("sleep 600").pop());

    let condition = ann.wait_for_condition("RuntimeAvailable", "ObservationFailed");
    assert_eq!(condition["status"], "Unknown");
    assert_contains(condition["message"].as_text(), "cannot tell the version");
    wait_until("the probe is gone", || !is_alive(probe_pid));
    ann.wait_for_launch(1);
}
