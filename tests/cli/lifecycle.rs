//! An actor's process: how it starts, crashes and stops.

use std::fs;
use std::time::{Duration, Instant};

use crate::support::*;

#[test]
fn a_start_up_dialog_gets_no_key_and_fails_the_wait_with_the_attach_command() {
    // The first dialog is detected by its status report, and the second only by its text.
    for steps in ["dialog Please log in", "no-reports; dialog Trust this folder?"] {
        let sandbox = Sandbox::new();
        let ann = sandbox.actor("ann");
        assert_contains(
            sandbox.apply_expecting_stall(&Team::of_one(&format_script(steps))),
            "castctl attach ann -n crew",
        );
        sandbox.send("ann", "yes");
        sandbox.run_failing("apply -f team.yaml --wait");

        let ready = ann.get_condition("Ready");
        assert_eq!([&ready["status"], &ready["reason"]], ["False", "WaitingForInput"]);
        assert_eq!(ann.get_condition("Stalled")["status"], "True");
        assert_eq!(ann.read_keys(), "");
    }
}

#[test]
fn answering_the_start_up_dialog_makes_the_actor_ready() {
    let sandbox = Sandbox::new();
    sandbox.apply_expecting_stall(&Team::of_one(&format_script("dialog Trust this folder?")));
    let mut terminal = Terminal::run(&sandbox, "attach ann");
    terminal.wait_for_text("approves");
    terminal.send_keys("\r");
    sandbox.run_ok("wait --for=condition=Ready actor/ann");
    assert_eq!(sandbox.actor("ann").count_launches(), 1);
}

#[test]
fn text_printed_during_a_turn_changes_neither_activity_nor_conditions() {
    let sandbox = Sandbox::with(&Team::of_one("").runtime("terminal: {reportsStatus: true, ready: 'fake>'}"));
    let ann = sandbox.actor("ann");
    ann.begin_turn();
    let before = ann.get_status();
    for text in ["429 rate limit exceeded", "Trust this folder?", "fake>"] {
        ann.send_command(&format!("print {text}"));
    }
    wait_until("the holder has seen them", || sandbox.run_ok("logs ann").trim_end().ends_with("fake>"));
    sandbox.run_ok("apply -f team.yaml --wait");
    assert_eq!(ann.get_status(), before);
}

#[test]
fn a_crash_loop_backs_off_reports_the_exit_and_retries_immediately_after_a_change() {
    let sandbox = Sandbox::new();
    let ann = sandbox.actor("ann");
    assert_contains(
        sandbox.apply_expecting_stall(&Team::of_one(&format_script("print out of cheese; exit 7"))),
        "CrashLoopBackOff",
    );
    let description = sandbox.run_ok("describe actor ann");
    assert_contains(&description, "code 7");
    assert_contains(&description, "out of cheese");

    wait_until("it has been tried six times", || ann.count_launches() >= 6);
    let times: Vec<_> = ann.read_events("start").iter().map(|start| start["at"].as_i64().unwrap()).collect();
    let delays: Vec<_> = times.windows(2).map(|pair| pair[1] - pair[0]).collect();
    assert!(delays.iter().zip([0, 500, 1000, 2000, 4000]).all(|(delay, minimum)| *delay >= minimum), "{delays:?}");
    assert!(delays[0] < delays[4], "{delays:?}");

    sandbox.apply_and_wait(&Team::of_one(""));
    let delay = ann.read_last_start()["at"].as_i64().unwrap() - times[5];
    assert!(delay < 8000, "the change waited out the back-off: {delay} ms");
}

#[test]
fn a_killed_agent_is_restarted_and_the_restart_is_counted() {
    let sandbox = Sandbox::with(&Team::of_one(""));
    let ann = sandbox.actor("ann");
    assert_eq!(ann.get_status()["restarts"], 0);
    kill(ann.get_pid());
    ann.wait_for_launch(2);
    assert_eq!(ann.get_status()["restarts"], 1);
    sandbox.assert_converged();
}

/// Gives the agent children that only SIGKILL terminates, calls `terminate`, and asserts that only an unrelated process
/// survives.
fn assert_no_descendant_survives(terminate: fn(&Sandbox, Actor)) {
    let sandbox = Sandbox::with(&Team::of_one("stopGraceSeconds: 1"));
    let ann = sandbox.actor("ann");
    let pids =
        [ann.get_pid(), ann.send_command("child stubborn").as_u32(), ann.send_command("child detached").as_u32()];
    let mut unrelated = sandbox.command("fake-agent");
    unrelated
        .arg("--bystander")
        .envs(ann.read_last_start()["env"].as_object().unwrap().iter().map(|(k, v)| (k, v.as_text())));
    let mut unrelated = unrelated.spawn().unwrap();
    assert_eq!(pids.map(is_alive), [true; 3]);

    terminate(&sandbox, ann);
    assert_eq!(pids.map(is_alive), [false; 3]);
    assert!(is_alive(unrelated.id()));
    unrelated.kill().unwrap();
    unrelated.wait().unwrap();
}

#[test]
fn delete_kills_signal_ignoring_and_detached_children_but_no_unrelated_process() {
    assert_no_descendant_survives(|sandbox, _| drop(sandbox.run_ok("delete actor ann")));
}

#[test]
fn a_crash_kills_signal_ignoring_and_detached_children_but_no_unrelated_process() {
    assert_no_descendant_survives(|_, ann| {
        ann.send_command("exit 1");
        ann.wait_for_launch(2);
    });
}

#[test]
fn the_death_of_the_holder_kills_signal_ignoring_and_detached_children_but_no_unrelated_process() {
    assert_no_descendant_survives(|_, ann| {
        kill(ann.get_holder_pid());
        ann.wait_for_launch(2);
    });
}

#[test]
fn an_agent_can_save_its_state_during_the_grace_period() {
    let sandbox = Sandbox::with(&Team::of_one(&format_script("save-for 1000")));
    sandbox.run_ok("delete -f team.yaml");
    assert_eq!(sandbox.actor("ann").read_events("saved"), [true]);
}

#[test]
fn an_agent_that_ignores_sigterm_is_killed_after_the_grace_period() {
    let sandbox = Sandbox::with(&Team::of_one(&format!("stopGraceSeconds: 2, {}", format_script("ignore TERM"))));
    let (ann, started_at) = (sandbox.actor("ann"), Instant::now());
    sandbox.run_ok("delete group crew");
    assert!(started_at.elapsed() >= Duration::from_secs(2));
    assert_eq!(ann.read_events("term").len(), 1);
    assert!(!is_alive(ann.get_pid()));
    wait_until("only the controller is left", || sandbox.list_processes() == [sandbox.get_controller_pid()]);
}

fn read_peak_memory_kib(pid: u32) -> u64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    line.trim().trim_end_matches(" kB").parse().unwrap()
}

#[test]
fn heavy_output_with_a_stalled_client_uses_bounded_memory_and_disk_and_blocks_no_other_actor() {
    let sandbox = Sandbox::with(&Team::of_one("").actor("bob", &format_script("connect; answer")));
    let ann = sandbox.actor("ann");
    let terminal = Terminal::attach(&sandbox, "ann");
    signal(terminal.pid(), Signal::STOP);
    // This fills the buffers and the scrollback, so that any growth afterwards is a leak.
    ann.send_command("flood lines 2048");
    let measure_memory =
        || read_peak_memory_kib(ann.get_holder_pid()) + read_peak_memory_kib(sandbox.get_controller_pid());
    let before = measure_memory();

    std::thread::scope(|scope| {
        scope.spawn(|| ["lines", "bare"].map(|kind| ann.send_command(&format!("flood {kind} 4096"))));
        assert_eq!(sandbox.run_ok("send bob hello --wait --timeout 30s"), "bob read: hello\n");
        assert_eq!(ann.get_condition("Ready")["status"], "True");
    });
    let growth = measure_memory() - before;
    assert!(growth < 4096, "8 MiB of output took {growth} KiB");

    ann.send_command("print the-flood-is-over");
    signal(terminal.pid(), Signal::CONT);
    terminal.wait_for_text("the-flood-is-over");
    sandbox.run_ok("delete actor ann");
    let disk_bytes: usize = sandbox.read_state_files().iter().map(|(_, content)| content.len()).sum();
    assert!(disk_bytes < 4 << 20, "the state directory holds {disk_bytes} bytes");
}

#[test]
fn a_missing_workspace_is_reported_and_blocks_the_launch_until_it_exists() {
    let sandbox = Sandbox::new();
    let (ann, workspace) = (sandbox.actor("ann"), sandbox.work().join("not/yet"));
    sandbox.apply_expecting_stall(&Team::of_one("").group("workspace: not/yet"));
    assert_contains(ann.wait_for_ready_reason("WorkspaceMissing"), workspace.to_str().unwrap());
    assert_eq!(ann.count_launches(), 0);

    fs::create_dir_all(&workspace).unwrap();
    ann.wait_for_launch(1);
    assert_eq!(ann.read_last_start()["cwd"], json!(workspace));
}

#[test]
fn each_restart_policy_handles_zero_and_nonzero_exit_codes() {
    let cases = [
        ("always-0", "Always", 0, "Running"),
        ("on-failure-0", "OnFailure", 0, "Completed"),
        ("on-failure-1", "OnFailure", 1, "Running"),
        ("never-0", "Never", 0, "Completed"),
        ("never-1", "Never", 1, "Failed"),
    ];
    let team = cases
        .iter()
        .fold(Team::named("crew"), |team, (name, policy, ..)| team.actor(name, &format!("restartPolicy: {policy}")));
    let sandbox = Sandbox::with(&team);
    for (name, _, code, _) in cases {
        sandbox.actor(name).send_command(&format!("exit {code}"));
    }
    for (name, .., reason) in cases {
        if reason == "Running" {
            sandbox.actor(name).wait_for_launch(2);
        } else {
            drop(sandbox.actor(name).wait_for_ready_reason(reason));
        }
    }
    sandbox.run_ok("controller stop");
    assert_contains(sandbox.run_failing("apply -f team.yaml --wait"), "actor/never-1 is stalled");
    assert_eq!(cases.map(|(name, ..)| sandbox.actor(name).count_launches()), [2, 1, 2, 1, 1]);

    sandbox.run_ok("restart never-1 --wait");
    assert_eq!(sandbox.actor("never-1").count_launches(), 2);
}

#[test]
fn a_dependant_starts_once_its_dependencies_are_ready_or_completed() {
    let sandbox = Sandbox::new();
    let team = Team::of_one(&format_script("dialog Please log in"))
        .actor("job", "runtime: custom, command: [sh, -c, 'exit 0'], restartPolicy: OnFailure")
        .actor("bob", "dependsOn: [job, ann]");
    sandbox.apply_expecting_stall(&team);
    let (ann, bob) = (sandbox.actor("ann"), sandbox.actor("bob"));
    sandbox.actor("job").wait_for_ready_reason("Completed");
    wait_until("bob waits for ann alone", || bob.wait_for_ready_reason("WaitingForDependency") == "waiting for ann");
    assert_eq!(bob.count_launches(), 0);

    ann.send_command("idle");
    bob.wait_for_launch(1);
    kill(ann.get_pid());
    ann.wait_for_ready_reason("WaitingForInput");
    bob.wait_for_launch(1);
}

#[test]
fn suspending_a_group_stops_its_actors_and_resuming_starts_them() {
    let team = Team::of_one("").actor("bob", "");
    let sandbox = Sandbox::with(&team);
    let suspended = team.clone().group("suspend: true");
    assert_eq!(list_steps(&sandbox.diff(&suspended)), ["stop ann", "stop bob"]);
    sandbox.apply_and_wait(&suspended);
    assert!(sandbox.find_processes("fake-agent").is_empty());
    sandbox.assert_converged();
    sandbox.apply_and_wait(&team);
    assert_eq!(sandbox.find_processes("fake-agent").len(), 2);
}

#[test]
fn a_custom_command_runs_exactly_as_written_in_its_workdir() {
    let sandbox = Sandbox::new();
    sandbox.write("sub/file", "");
    sandbox.apply_and_wait(&Team::of_one(
        "runtime: custom, command: [fake-agent, 'a b', '$HOME'], args: ['*'], workdir: sub, model: m",
    ));
    let start = sandbox.actor("ann").read_last_start();
    assert_eq!(start["argv"], json!(["a b", "$HOME", "*"]));
    assert_eq!(start["cwd"], json!(sandbox.work().join("sub")));
    assert_eq!(start["env"]["CASTCTL_MODEL"], "m");
}
