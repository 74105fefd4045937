//! Backoff, deadlines, rollouts and budgets.

use castctl_schema::Key;
use castctl_schema::status::{ConditionType, Reason};
use jiff::SignedDuration;

use super::harness::{Harness, build_send};
use crate::kinds::actor::executor::ActorEvent;

#[test]
fn a_crash_loop_backs_off_up_to_a_minute_and_retries_immediately_after_a_change() {
    let mut harness = Harness::with_team("", &[("ann", "command: [crash]")]);
    harness.advance_seconds(200.0);
    let times = harness.list_times("ann", "launch");
    let delays: Vec<_> = times.windows(2).map(|pair| pair[1] - pair[0]).collect();
    assert_eq!(delays, [0, 500, 1000, 2000, 4000, 8000, 16_000, 32_000, 60_000, 60_000]);
    assert_eq!(harness.get_reason("ann"), Reason::CrashLoopBackOff);

    harness.apply_team("", &[("ann", "")]);
    assert_eq!(harness.list_times("ann", "launch")[times.len()..], [200_000]);
    assert_eq!(harness.get_reason("ann"), Reason::Running);
}

#[test]
fn a_backoff_survives_a_restart_of_the_controller_and_ends_when_the_clock_is_set_back() {
    let mut harness = Harness::with_team("", &[("ann", "command: [crash]")]);
    harness.advance_seconds(8.0);
    harness.restart_controller();
    harness.advance_seconds(8.0);
    assert_eq!(harness.list_times("ann", "launch")[5..], [7500, 15_500]);

    harness.clock.step_by(SignedDuration::from_hours(-1));
    harness.run_until_idle();
    assert_eq!(harness.list_times("ann", "launch")[7..], [16_000 - 3_600_000]);
}

#[test]
fn an_agent_without_a_prompt_is_stalled_after_two_minutes() {
    let mut harness = Harness::with_team("", &[("ann", "command: [silent]")]);
    harness.advance_seconds(119.0);
    assert_eq!(harness.get_reason("ann"), Reason::Starting);
    harness.advance_seconds(1.0);
    assert_eq!(harness.get_reason("ann"), Reason::WaitingForInput);
    let status = harness.get_status("ann");
    let message = &status.condition(ConditionType::Ready).unwrap().message;
    assert!(message.contains("its screen matches no pattern; it has version 9.1.0"), "{message}");
}

#[test]
fn a_busy_agent_is_restarted_at_its_update_deadline() {
    let mut harness = Harness::with_team("", &[("ann", "")]);
    harness.update_run("ann", |run| run.terminal_status.idle = false);
    harness.apply_team("", &[("ann", "args: [new], update: {deadlineSeconds: 900}")]);
    assert_eq!(harness.get_reason("ann"), Reason::RestartPending);
    harness.advance_seconds(1000.0);
    assert_eq!(harness.list_times("ann", "launch"), [0, 900_000]);
    assert_eq!(harness.get_reason("ann"), Reason::Running);
}

#[test]
fn a_rollout_waits_for_its_first_actor_and_halts_if_that_fails() {
    let mut harness = Harness::with_team("", &[("ann", ""), ("bob", "")]);
    harness.apply_team("", &[("ann", "args: [new]"), ("bob", "args: [new]")]);
    harness.advance_seconds(10.0);
    assert_eq!([harness.list_times("ann", "stop"), harness.list_times("bob", "stop")], [[0], [3000]]);

    harness.apply_team("", &[("ann", "command: [crash]"), ("bob", "command: [crash]")]);
    harness.advance_seconds(600.0);
    assert_eq!(harness.get_reason("bob"), Reason::RolloutHalted);
    assert_eq!(harness.list_times("bob", "stop"), [3000]);
}

#[test]
fn mail_for_a_group_over_its_budget_waits_until_midnight() {
    let mut harness = Harness::with_team("budget: {dailyTokens: 100}", &[("ann", ""), ("bob", "")]);
    harness.update_run("ann", |run| run.session_state.tokens = 100);
    assert!(harness.get_status("bob").is(ConditionType::BudgetExceeded));
    harness.send_request(build_send("user", "bob"), None).unwrap();
    harness.advance_seconds(7200.0);
    assert_eq!(harness.list_times("bob", "type"), [3_600_000]);
    assert!(harness.machine.borrow().prompts[0].contains("hello"));
    assert!(!harness.get_status("bob").is(ConditionType::BudgetExceeded));
}

#[test]
fn a_failed_observation_is_repeated_and_causes_no_operation() {
    let (mut harness, key) = (Harness::with_team("", &[("ann", "")]), Key::actor("g", "ann"));
    harness.machine.borrow_mut().unreachable.insert(key.clone());
    harness.machine.borrow_mut().events.push_back(ActorEvent::Disconnected(key));
    harness.apply_team("", &[("ann", "args: [new]")]);
    harness.advance_seconds(60.0);
    assert_eq!((harness.get_reason("ann"), harness.machine.borrow().history.len()), (Reason::ObservationFailed, 1));

    harness.machine.borrow_mut().unreachable.clear();
    harness.advance_seconds(2.0);
    assert_eq!(harness.list_times("ann", "launch"), [0, 62_000]);
}

#[test]
fn nothing_is_launched_while_its_intent_cannot_be_stored() {
    let mut harness = Harness::with_team("", &[]);
    let database = rusqlite::Connection::open(harness.home.store()).unwrap();
    database
        .execute_batch("CREATE TRIGGER full BEFORE INSERT ON actors BEGIN SELECT raise(FAIL, 'disk full'); END")
        .unwrap();
    harness.apply_team("", &[("ann", "")]);
    harness.advance_seconds(30.0);
    assert!(harness.context().store_error.as_ref().is_some_and(|error| error.contains("disk full")));
    assert!(harness.machine.borrow().history.is_empty());

    database.execute_batch("DROP TRIGGER full").unwrap();
    harness.advance_seconds(5.0);
    assert_eq!((harness.list_times("ann", "launch"), harness.get_reason("ann")), (vec![31_000], Reason::Running));
}

/// Changes ten actors whose new process stays in its start-up until the test says so, and returns how many are down
/// after each has started.
fn count_unavailable_actors(update: &str) -> Vec<usize> {
    let names: Vec<_> = (0..10).map(|index| format!("a{index}")).collect();
    let build_actors = |spec| names.iter().map(|name| (name.as_str(), spec)).collect::<Vec<_>>();
    let mut harness = Harness::with_team("", &build_actors(""));
    let spec = format!("command: [silent], update: {{{update}}}");
    harness.apply_team("", &build_actors(&spec));
    let mut counts = Vec::new();
    loop {
        harness.advance_seconds(4.0);
        let starting: Vec<_> = names.iter().filter(|name| harness.get_reason(name) == Reason::Starting).collect();
        let Some(first) = starting.first() else { return counts };
        counts.push(starting.len());
        harness.update_run(first, |run| run.terminal_status.started = true);
    }
}

#[test]
fn a_rollout_stops_at_most_max_unavailable_actors() {
    assert_eq!(count_unavailable_actors(""), [1, 2, 2, 2, 2, 2, 2, 2, 2, 1]);
    assert_eq!(count_unavailable_actors("maxUnavailable: 1"), [1; 10]);
    assert_eq!(count_unavailable_actors("maxUnavailable: 5"), [1, 5, 5, 5, 5, 5, 4, 3, 2, 1]);
}

#[test]
fn a_second_change_counts_the_actors_that_the_first_has_stopped() {
    let mut harness = Harness::with_team("", &[("ann", ""), ("bob", "")]);
    let format_spec = |version| format!("command: [silent], args: [v{version}]");
    harness.apply_team("", &[("ann", ""), ("bob", &format_spec(1))]);
    harness.advance_seconds(1.0);
    harness.apply_team("", &[("ann", &format_spec(2)), ("bob", &format_spec(1))]);
    harness.advance_seconds(1.0);
    assert_eq!(["ann", "bob"].map(|name| harness.get_reason(name)), [Reason::RestartPending, Reason::Starting]);
    harness.advance_seconds(120.0);
    assert_eq!(harness.get_reason("ann"), Reason::Starting);
}

#[test]
fn a_step_of_the_wall_clock_changes_no_interval_of_a_rollout() {
    for (hours, has_controller) in [(-1, true), (1, true), (-1, false)] {
        let mut harness = Harness::with_team("", &[("ann", ""), ("bob", "")]);
        for (version, busy_seconds) in [(1, 0.0), (2, 600.0)] {
            harness.update_run("bob", |run| run.terminal_status.idle = version == 1);
            let spec = format!("args: [v{version}]");
            harness.apply_team("", &[("ann", &spec), ("bob", &spec)]);
            harness.advance_seconds(10.0);
            harness.clock.step_by(SignedDuration::from_hours(hours));
            if !has_controller {
                harness.restart_controller();
            }
            harness.advance_seconds(busy_seconds);
        }
        assert_eq!(["ann", "bob"].map(|name| harness.list_times(name, "stop").len()), [2, 1], "{hours} h");
        harness.advance_seconds(1210.0);
        assert_eq!(["ann", "bob"].map(|name| harness.get_reason(name)), [Reason::Running; 2], "{hours} h");
    }
}

/// Applies four actors that stay in their start-up, on a Runtime with `fields`.
fn launch_silent_actors(fields: &str) -> Harness {
    let (mut harness, runtime) = (Harness::with_team("", &[]), format!("extends: custom, binary: agent, {fields}"));
    let actors = ["a", "b", "c", "d"].map(|name| ("Actor", name, "runtime: cli, command: [silent]"));
    harness.apply_objects(&[&[("Runtime", "cli", runtime.as_str())], &actors[..]].concat());
    harness
}

fn list_launch_times(harness: &Harness) -> Vec<i128> {
    ["a", "b", "c", "d"].iter().flat_map(|name| harness.list_times(name, "launch")).collect()
}

#[test]
fn launches_are_spaced() {
    let mut harness = launch_silent_actors("launchSpacingMs: 300");
    harness.advance_seconds(2.0);
    assert_eq!(list_launch_times(&harness), [0, 300, 600, 900]);
}

#[test]
fn one_launch_refreshes_a_shared_login_and_the_others_follow_together() {
    let mut harness = launch_silent_actors("sharesLogin: true");
    // The first never reaches its prompt.
    harness.advance_seconds(12.0);
    assert_eq!(list_launch_times(&harness), [0, 10_000]);
    harness.update_run("b", |run| run.terminal_status.started = true);
    assert_eq!(list_launch_times(&harness), [0, 10_000, 12_000, 12_000]);
}

#[test]
fn a_failed_rollout_halts_every_actor_that_waits_for_it() {
    let names = ["a", "b", "c", "d", "e"];
    let mut harness = Harness::with_team("", &names.map(|name| (name, "")));
    for name in ["d", "e"] {
        harness.update_run(name, |run| run.terminal_status.idle = false);
    }
    harness.apply_team("", &names.map(|name| (name, "command: [silent]")));
    assert_eq!(names.map(|name| harness.get_reason(name))[1..], [Reason::RestartPending; 4]);
    harness.update_run("a", |run| run.terminal_status.blocker = Some("a dialog".into()));
    assert_eq!(names.map(|name| harness.get_reason(name))[1..], [Reason::RolloutHalted; 4]);
    harness.update_run("a", |run| run.terminal_status.blocker = None);
    assert_eq!(names.map(|name| harness.get_reason(name))[1..], [Reason::RestartPending; 4]);
}
