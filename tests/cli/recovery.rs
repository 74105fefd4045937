//! What survives when the controller or a holder dies.

use std::{fs, thread};

use crate::support::*;

#[test]
fn agents_outlive_a_controller_that_is_terminated_killed_and_replaced() {
    let sandbox = Sandbox::new();
    let install_binary = || {
        let mut copy = sandbox.command("cp");
        assert!(copy.arg(env!("CARGO_BIN_EXE_castctl")).arg(sandbox.bin("new")).status().unwrap().success());
        fs::rename(sandbox.bin("new"), sandbox.bin("castctl")).unwrap();
    };
    install_binary();
    let team = Team::of_one("").actor("bob", "");
    sandbox.apply_and_wait(&team);
    let (ann, bob) = (sandbox.actor("ann"), sandbox.actor("bob"));

    for stop_signal in [Signal::TERM, Signal::KILL] {
        let controller = sandbox.get_controller_pid();
        signal(controller, stop_signal);
        wait_until("the controller is gone", || !is_alive(controller));
        assert_not_contains(sandbox.apply_and_wait(&team), "configured");
    }
    install_binary();
    // The controller's own file is gone now, and it must still be able to start a holder.
    sandbox.apply_and_wait(&team.actor("cat", ""));
    sandbox.run_ok("controller stop");
    sandbox.run_ok("controller start");

    ann.wait_for_launch(1);
    bob.wait_for_launch(1);
    assert_eq!(sandbox.find_processes("fake-agent").len(), 3);
    let mut terminal = Terminal::attach(&sandbox, "ann");
    terminal.send_keys("still here\r");
    assert_eq!(ann.wait_for_lines(1), ["still here"]);
    ann.run_castctl("get actors").assert_success();
}

#[test]
fn without_a_controller_get_shows_no_stale_ready_and_diff_sees_a_killed_agent() {
    let team = Team::of_one("").actor("bob", "");
    let sandbox = Sandbox::with(&team);
    sandbox.run_ok("controller stop");
    assert_eq!(sandbox.actor("ann").get_condition("Ready")["status"], "Unknown");
    assert_contains(sandbox.castctl("get actors").run().assert_exit_code(0), "no controller is running");
    sandbox.assert_converged();

    kill(sandbox.actor("ann").get_pid());
    wait_until("diff shows the launch", || list_steps(&sandbox.diff(&team)) == ["launch ann"]);
    assert_eq!(sandbox.run_json("controller status")["running"], false);
    sandbox.apply_and_wait(&team);
    assert_eq!(["ann", "bob"].map(|name| sandbox.actor(name).count_launches()), [2, 1]);
}

#[test]
fn an_agent_that_outlives_its_holder_is_ended_before_the_next_starts() {
    let sandbox = Sandbox::with(&Team::of_one(&format_script("ignore HUP; save-for 500")));
    let ann = sandbox.actor("ann");
    kill(ann.get_holder_pid());
    ann.wait_for_launch(2);
    assert_eq!(ann.read_events("saved"), [true]);
}

#[test]
fn a_recorded_pid_that_belongs_to_another_program_is_not_signalled() {
    let sandbox = Sandbox::with(&Team::of_one(""));
    let ann = sandbox.actor("ann");
    sandbox.run_ok("controller stop");
    kill(ann.get_holder_pid());
    wait_until("the agent has hung up", || !is_alive(ann.get_pid()));

    // A test cannot force pid reuse, so it writes the other program's pid into the record instead.
    let mut other = sandbox.command("fake-agent").arg("--bystander").spawn().unwrap();
    let store = rusqlite::Connection::open(sandbox.state().join("state.db")).unwrap();
    let sql = "UPDATE actors SET record = json_set(record, '$.launch.agent.pid', ?) WHERE record ->> '$.launch.agent.pid' = ?";
    assert_eq!(store.execute(sql, (other.id(), ann.get_pid())).unwrap(), 1);
    drop(store);

    sandbox.run_ok("controller start");
    ann.wait_for_launch(2);
    sandbox.run_ok("delete -f team.yaml");
    assert!(is_alive(other.id()));
    other.kill().unwrap();
    other.wait().unwrap();
}

#[test]
fn an_unresponsive_holder_causes_no_stop_and_no_second_launch() {
    let sandbox = Sandbox::with(&Team::of_one(""));
    let ann = sandbox.actor("ann");
    sandbox.run_ok("controller stop");
    signal(ann.get_holder_pid(), Signal::STOP);
    sandbox.run_ok("controller start");
    ann.wait_for_ready_reason("ObservationFailed");
    assert_eq!(ann.get_condition("Ready")["status"], "Unknown");

    signal(ann.get_holder_pid(), Signal::CONT);
    ann.wait_for_launch(1);
    assert!(ann.read_events("term").is_empty());
}

#[test]
fn a_suspended_actor_stays_down_when_the_controller_restarts() {
    let sandbox = Sandbox::with(&Team::of_one(""));
    let (ann, suspended) = (sandbox.actor("ann"), Team::of_one("suspend: true"));
    sandbox.apply_and_wait(&suspended);
    kill(sandbox.get_controller_pid());
    sandbox.apply_and_wait(&suspended.actor("bob", ""));
    assert_eq!(ann.get_condition("Ready")["reason"], "Suspended");
    assert_eq!((ann.count_launches(), is_alive(ann.get_pid())), (1, false));
}

#[test]
fn racing_applies_start_one_controller_and_one_agent() {
    let sandbox = Sandbox::new();
    sandbox.write("team.yaml", Team::of_one("").to_string());
    let outputs = thread::scope(|scope| {
        [(); 4].map(|()| scope.spawn(|| sandbox.run_ok("apply -f team.yaml --wait"))).map(|apply| apply.join().unwrap())
    });
    assert_eq!(outputs.iter().filter(|text| text.contains("actor/ann created")).count(), 1, "{outputs:?}");
    assert_eq!(sandbox.find_processes("controller run"), [sandbox.get_controller_pid()]);
    assert_eq!(sandbox.actor("ann").count_launches(), 1);
}

#[test]
fn a_controller_killed_in_the_middle_of_launches_starts_each_actor_once() {
    let names = ["a", "b", "c", "d", "e", "f"];
    let (sandbox, team) = (Sandbox::new(), names.iter().fold(Team::named("crew"), |team, name| team.actor(name, "")));
    sandbox.run_ok("controller start");
    let controller = sandbox.get_controller_pid();
    sandbox.apply(&team);
    kill(controller);
    sandbox.apply_and_wait(&team);
    assert_eq!(names.map(|name| sandbox.actor(name).count_launches()), [1; 6]);
}

#[test]
fn an_interrupted_deletion_is_finished_by_the_next_controller() {
    let sandbox = Sandbox::with(&Team::of_one(&format!("stopGraceSeconds: 60, {}", format_script("ignore TERM"))));
    let ann = sandbox.actor("ann");
    sandbox.run_failing("delete actor ann --timeout 100ms");
    wait_until("it was told to stop", || !ann.read_events("term").is_empty());
    kill(sandbox.get_controller_pid());
    ann.send_command("exit 0");
    sandbox.run_ok("controller start");
    wait_until("only the controller is left", || sandbox.list_processes() == [sandbox.get_controller_pid()]);
    assert_eq!(ann.count_launches(), 1);
}

#[test]
fn a_killed_fork_server_stops_no_agent_and_is_replaced_at_the_next_launch() {
    let sandbox = Sandbox::with(&Team::of_one(""));
    let [server] = sandbox.find_processes("fork-server")[..] else { panic!("expected one fork server") };
    kill(server);
    sandbox.apply_and_wait(&Team::of_one("").actor("bob", ""));
    assert_eq!(["ann", "bob"].map(|name| sandbox.actor(name).count_launches()), [1, 1]);
    let command_line = processes::read_proc_file(sandbox.actor("bob").get_holder_pid(), "cmdline");
    assert_eq!(command_line.trim_end(), format!("castctl holder --home {} crew bob", sandbox.state().display()));

    sandbox.run_ok("controller stop");
    wait_until("the fork server has exited", || sandbox.find_processes("fork-server").is_empty());
    assert!(["ann", "bob"].iter().all(|name| is_alive(sandbox.actor(name).get_pid())));
}
