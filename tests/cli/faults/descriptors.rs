//! File descriptor exhaustion in a command and in the controller.

use castctl_platform::home::Home;
use castctl_reconciler::store::Store;
use castctl_schema::Key;
use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};

use super::list_descriptors;
use crate::support::*;

const EXHAUSTION_MESSAGE: &str = "Too many open files";

/// Restricts process `pid` to descriptor numbers below `limit`.
fn set_descriptor_limit(pid: u32, limit: Option<u64>) {
    let limits = Rlimit { current: limit, ..getrlimit(Resource::Nofile) };
    prlimit(Pid::from_raw(pid.cast_signed()), Resource::Nofile, limits).unwrap();
}

#[test]
fn a_command_with_too_few_descriptors_reports_the_cause_and_restarts_no_agent() {
    let sandbox = Sandbox::with(&Team::of_one(""));
    let ann = sandbox.actor("ann");
    for (line, exit_code) in [("get actors", 1), ("diff -f team.yaml", 2), ("apply -f team.yaml --wait", 1)] {
        sandbox.run_ok("controller stop");
        let attempts = (4..=64).map(|limit| sandbox.prepare_with_ulimit(&format!("-n {limit}"), line).run());
        let failed: Vec<_> = attempts.take_while(|result| !result.succeeded()).collect();
        assert!((1..=60).contains(&failed.len()), "{failed:?}");
        for result in failed {
            assert_contains(result.assert_exit_code(exit_code), "open files");
        }
    }
    sandbox.run_ok("controller stop");
    sandbox.run_ok("apply -f team.yaml --wait");
    ann.wait_for_launch(1);
}

#[test]
fn a_controller_that_runs_out_of_descriptors_launches_nothing_twice_and_recovers_automatically() {
    let sandbox =
        Sandbox::with(&Team::of_one(&format!("stopGraceSeconds: 0, {}", format_script("ignore HUP"))).actor("bob", ""));
    let (ann, bob, controller) = (sandbox.actor("ann"), sandbox.actor("bob"), sandbox.get_controller_pid());
    // `get` would take one of the controller's descriptors.
    let store = Store::read(&Home::locate(Some(sandbox.state())).unwrap()).unwrap();
    let read_status = || json!(store.get_status(&Key::actor("crew", "ann")).unwrap()).to_string();
    for spare_count in 1..=3 {
        let (orphan_pid, launch_count) = (ann.get_pid(), ann.count_launches());
        set_descriptor_limit(controller, Some(0));
        kill(ann.get_holder_pid());
        let exhausted_status = wait_for_value("it names the cause", || {
            Some(read_status()).filter(|status| status.contains(EXHAUSTION_MESSAGE))
        });
        let open_descriptors = list_descriptors(controller);
        set_descriptor_limit(controller, (0..).filter(|number| !open_descriptors.contains(number)).nth(spare_count));
        wait_until("it has looked again", || read_status() != exhausted_status);
        assert!(!read_status().contains("LaunchFailed") || !is_alive(orphan_pid), "it took a living agent for gone");
        set_descriptor_limit(controller, getrlimit(Resource::Nofile).current);
        ann.wait_for_launch(launch_count + 1);
    }
    bob.wait_for_launch(1);
    assert_eq!(sandbox.get_controller_pid(), controller);
}
