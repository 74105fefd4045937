//! Runs one team's lifecycle, and crashes the controller at a failpoint in each stage that reaches it.
#![cfg(debug_assertions)]

use std::path::Path;
use std::{fs, thread};

use super::{assert_nothing_leaks, read_inbox};
use crate::config::{SETTINGS, build_shared_file_runtime, create_sandbox_with_settings, read_settings};
use crate::gitops::worktrees::{build_isolated_team, create_project};
use crate::runtimes::{MANAGED, count_installs, install_npm};
use crate::support::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Stage {
    Apply,
    Message,
    /// A change that restarts the agent.
    Change,
    /// A change that reconfigures the holder without a restart.
    Reconfigure,
    LoseHolder,
    Delete,
}
use Stage::*;

struct CrashScenario {
    sandbox: Sandbox,
    failpoint: &'static str,
    stages: &'static [Stage],
}

/// Its agent needs an entry in a shared file, outlives its holder, and has a detached child that only SIGKILL
/// terminates.
fn build_team(model: &str, terminal: &str) -> Team {
    Team::of_one(&format!("model: {model}, stopGraceSeconds: 0, {}", format_script("ignore HUP; child detached")))
        .runtime(&format!("{}, terminal: {{{terminal}}}", build_shared_file_runtime("json")))
}

fn list_file_names(directory: &Path) -> Vec<String> {
    let entries = fs::read_dir(directory).into_iter().flatten();
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

/// Runs `action`, during which the controller must crash at `failpoint`, and then starts a new controller.
fn crash_controller(sandbox: &Sandbox, failpoint: &str, action: impl FnOnce() + Send) {
    eprintln!("a crash {failpoint}");
    sandbox.run_ok("controller start");
    let (controller, trigger) = (sandbox.get_controller_pid(), sandbox.state().join(format!("crash-{failpoint}")));
    fs::write(&trigger, "").unwrap();
    thread::scope(|scope| {
        scope.spawn(action);
        wait_until("the point is hit", || !trigger.exists());
        wait_until("the controller is gone", || !is_alive(controller));
        sandbox.run_ok("controller start");
    });
}

impl CrashScenario {
    fn run_stage(&self, stage: Stage, action: impl FnOnce() + Send) {
        if self.stages.contains(&stage) {
            eprintln!("{stage:?}");
            crash_controller(&self.sandbox, self.failpoint, action);
        } else {
            action();
        }
    }

    #[track_caller]
    fn assert_running(&self, launch: usize, model: &str) {
        let ann = self.sandbox.actor("ann");
        ann.wait_for_launch(launch);
        assert_eq!(ann.read_flag("model").unwrap(), model);
        assert_contains(read_settings(&self.sandbox), "bin/castctl");
        self.sandbox.assert_converged();
        wait_until("there is a controller, a holder, an agent and its child", || self.sandbox.count_processes() == 4);
    }

    fn send_messages(&self) {
        let (sandbox, ann) = (&self.sandbox, self.sandbox.actor("ann"));
        self.run_stage(Message, || _ = sandbox.send("ann", "first"));
        // A delivery that was claimed and not reported may have been typed, so it is never typed again.
        let (delivery, typed_count) = match self.failpoint {
            "before-deliver" => ("ambiguous", 0),
            "after-deliver" => ("ambiguous", 1),
            _ => ("accepted", 1),
        };
        wait_until("the delivery is settled", || sandbox.list_messages().collect_field("delivery") == [delivery]);
        sandbox.wait_for_delivery(sandbox.send("ann", "second"), "accepted");
        assert_contains(&ann.wait_for_lines(typed_count + 1)[typed_count], "second");
    }

    fn delete_actor(&self) {
        let sandbox = &self.sandbox;
        self.run_stage(Delete, || {
            // `delete` may time out while it waits for the new controller.
            let result = sandbox.castctl("delete actor ann --purge").run();
            result.assert_exit_code(result.err.contains("the change is stored").into());
        });
        wait_until("it is forgotten", || sandbox.run_json("get actors")["items"] == json!([]));
        assert_nothing_leaks(sandbox);
        wait_until("our entry is out of the ledger", || list_file_names(&sandbox.state().join("edits")).is_empty());
        assert_eq!(read_settings(sandbox), SETTINGS);
        assert_eq!(list_file_names(&sandbox.home("")), ["agents", "settings"]);
        assert_eq!(sandbox.list_messages(), json!([]), "its mail was not purged");
        assert_eq!(list_file_names(&sandbox.state().join("actors/crew")), [""; 0], "its directory was not purged");
    }

    fn run_lifecycle(&self) {
        let (sandbox, ann) = (&self.sandbox, self.sandbox.actor("ann"));
        self.run_stage(Apply, || drop(sandbox.apply(&build_team("one", ""))));
        self.assert_running(1, "one");
        self.send_messages();
        self.run_stage(Change, || drop(sandbox.apply(&build_team("two", ""))));
        self.assert_running(2, "two");
        self.run_stage(Reconfigure, || drop(sandbox.apply(&build_team("two", "busy: pondering"))));
        self.assert_running(2, "two");
        self.run_stage(LoseHolder, || kill(ann.get_holder_pid()));
        self.assert_running(3, "two");
        assert_eq!(Value::from(read_inbox(ann)).collect_field("text"), ["first", "second"]);
        self.delete_actor();
        assert_eq!(Value::from(ann.read_events("start")).collect_field("concurrent_pids"), vec![json!([]); 3]);
    }
}

macro_rules! failpoint_tests {
    ($($test:ident: $($failpoint:literal),+ in $stages:expr;)*) => {$(
        #[test]
        fn $test() {
            for failpoint in [$($failpoint),+] {
                CrashScenario { sandbox: create_sandbox_with_settings(SETTINGS), failpoint, stages: &$stages }.run_lifecycle();
            }
        }
    )*};
}

failpoint_tests! {
    a_crash_around_a_commit: "before-commit", "after-commit" in [Apply, Change, Reconfigure, Delete];
    a_crash_around_a_repair: "before-repair", "after-ledger", "after-repair" in [Apply];
    a_crash_while_a_file_is_replaced: "after-draft" in [Apply, Delete];
    a_crash_around_a_launch: "before-launch", "after-launch" in [Apply, Change, LoseHolder];
    a_crash_between_spawning_a_holder_and_launching_its_agent: "after-spawn" in [Apply, LoseHolder];
    a_crash_around_storing_a_message: "before-message", "after-message" in [Message];
    a_crash_around_a_delivery: "before-deliver", "after-deliver", "after-receipt" in [Message];
    a_crash_around_a_stop: "before-stop", "after-stop" in [Change, Delete];
    a_crash_around_reconfiguring_a_holder: "before-configure", "after-configure" in [Reconfigure];
    a_crash_around_killing_orphans: "before-killorphans", "after-killorphans" in [LoseHolder];
    a_crash_around_a_release: "before-releaseholder", "after-releaseholder" in [Delete];
    a_crash_around_removing_a_config_entry: "before-removal", "after-removal" in [Delete];
    a_crash_as_an_actor_is_finalized: "before-finalize" in [Delete];
}

/// Asserts that `ann` is in its first launch, and that deleting it leaks nothing.
#[track_caller]
fn assert_ran_once(sandbox: &Sandbox) {
    sandbox.actor("ann").wait_for_launch(1);
    sandbox.assert_converged();
    sandbox.run_ok("delete group crew");
    assert_nothing_leaks(sandbox);
}

#[test]
fn a_crash_around_an_install() {
    for failpoint in ["before-install", "after-install"] {
        let sandbox = Sandbox::new();
        install_npm(&sandbox, "");
        crash_controller(&sandbox, failpoint, || drop(sandbox.apply(&Team::of_one("").runtime(MANAGED))));
        assert_ran_once(&sandbox);
        assert_eq!(count_installs(&sandbox), 1);
    }
}

#[test]
fn a_crash_around_creating_a_worktree() {
    for failpoint in ["before-worktree", "after-worktree"] {
        let sandbox = Sandbox::new();
        let repository = create_project(&sandbox);
        crash_controller(&sandbox, failpoint, || drop(sandbox.apply(&build_isolated_team(&["ann"]))));
        assert_ran_once(&sandbox);
        assert_eq!(repository.git("worktree list").lines().count(), 2);
    }
}

#[test]
fn a_crash_around_a_clis_own_command_never_types_it_twice() {
    for (failpoint, typed_count) in [("before-command", 0), ("after-command", 1)] {
        let sandbox = Sandbox::with(&Team::of_one("").runtime("session: {clear: /clear}"));
        let ann = sandbox.actor("ann");
        ann.begin_turn();
        sandbox.run_ok("restart ann --new-session");
        crash_controller(&sandbox, failpoint, || drop(ann.send_command("idle")));
        sandbox.wait_for_delivery(sandbox.send("ann", "next"), "accepted");
        assert_eq!(ann.wait_for_lines(typed_count + 1)[..typed_count], vec!["/clear"; typed_count]);
        assert_ran_once(&sandbox);
    }
}
