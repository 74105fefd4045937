//! Files of the state directory are removed while agents run.

use std::fs;

use crate::support::*;

#[track_caller]
fn assert_one_of_each(sandbox: &Sandbox) {
    wait_until("there is one controller, one holder and one agent", || sandbox.count_processes() == 3);
}

#[test]
fn the_controller_restores_its_socket_lock_and_store() {
    let sandbox = Sandbox::with(&Team::of_one(&format_script("connect; answer")));
    let controller = sandbox.get_controller_pid();
    let cases: [&[&str]; 5] = [
        &["controller.sock"],
        &["controller.lock"],
        &["state.db"],
        &["state.db-wal"],
        &["state.db", "state.db-wal", "state.db-shm"],
    ];
    for (index, names) in cases.into_iter().enumerate() {
        // The controller must see all of them gone at once.
        signal(controller, Signal::STOP);
        for name in names {
            fs::remove_file(sandbox.state().join(name)).unwrap();
        }
        signal(controller, Signal::CONT);
        assert_contains(sandbox.run_ok("apply -f team.yaml --wait"), "actor/ann unchanged");
        assert_eq!(sandbox.run_ok("send ann hello --wait"), "ann read: hello\n");
        assert_eq!(sandbox.list_messages().as_list().len(), 2 * (index + 1));
        assert_contains(sandbox.run_ok("events"), format!("{} was removed", names[0]));
        assert_eq!(sandbox.get_controller_pid(), controller);
    }
    sandbox.actor("ann").wait_for_launch(1);
    fs::remove_file(sandbox.state().join("state.db")).unwrap();
    sandbox.run_ok("delete group crew --purge");
    assert_eq!(sandbox.list_processes(), [controller]);
}

#[test]
fn removing_the_state_directory_doubles_no_process() {
    let sandbox = Sandbox::with(&Team::of_one("").actor("bob", ""));
    let controller = sandbox.get_controller_pid();
    signal(controller, Signal::STOP);
    fs::remove_dir_all(sandbox.state()).unwrap();
    signal(controller, Signal::CONT);
    let warning = format!("{} is missing, and the agents of 2 actors still run", sandbox.state().display());
    assert_contains(sandbox.castctl("get actors").run().assert_exit_code(0), &warning);
    assert_contains(
        sandbox.prepare_with_manifest(&Team::of_one(""), "apply --wait").run().assert_exit_code(0),
        &warning,
    );
    sandbox.actor("ann").wait_for_launch(2);
    assert_one_of_each(&sandbox);
}

#[test]
fn removing_the_store_while_no_controller_runs_leaves_no_agent_behind() {
    let sandbox = Sandbox::with(&Team::of_one("").actor("bob", ""));
    sandbox.run_ok("controller stop");
    for name in ["state.db", "state.db-wal", "state.db-shm"] {
        let _ = fs::remove_file(sandbox.state().join(name));
    }
    let output = sandbox.prepare_with_manifest(&Team::of_one(""), "apply --wait").run().assert_exit_code(0);
    assert_contains(output, "state.db is missing");
    sandbox.actor("ann").wait_for_launch(2);
    assert_one_of_each(&sandbox);
}

#[test]
fn an_actor_whose_socket_is_removed_is_launched_again_and_gets_its_message() {
    let sandbox = Sandbox::with(&Team::of_one(""));
    fs::remove_file(sandbox.state().join("actors/crew/ann/holder.sock")).unwrap();
    sandbox.wait_for_delivery(sandbox.send("ann", "hello"), "accepted");
    sandbox.actor("ann").wait_for_launch(2);
    assert_one_of_each(&sandbox);
}

#[test]
fn a_backup_that_replaces_the_store_is_not_corrupted() {
    let sandbox = Sandbox::with(&Team::of_one(""));
    let (store, backup) = (sandbox.state().join("state.db"), sandbox.state().join("backup.db"));
    sandbox.run_ok("controller stop");
    fs::copy(&store, &backup).unwrap();
    sandbox.apply_and_wait(&Team::of_one("").actor("bob", &format!("role: {}", "x".repeat(50_000))));
    let controller = sandbox.get_controller_pid();
    fs::rename(backup, store).unwrap();
    wait_until("the controller has exited", || !is_alive(controller));
    assert_eq!(sandbox.run_ok("get actors -o name"), "actor/ann\n");
}
