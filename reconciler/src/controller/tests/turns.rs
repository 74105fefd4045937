//! Interrupted turns, reminders of unread messages, and suspension during a turn.

use castctl_api::control::Request;
use castctl_api::environment::Shell;
use castctl_api::holder::ExitReason;
use castctl_api::mailbox::{self, Message};
use castctl_api::write::{DeleteRequest, WriteRequest};
use castctl_schema::status::{Activity, Reason};
use castctl_schema::{CASTCTL, Key, USER};

use super::harness::{Harness, build_send, build_write};
use super::machine::finish_run;
use crate::clock::Clock;

/// The Runtime `custom` is always at its prompt, and so gets no reminder.
const AGENT: &str = "runtime: reporting";

fn kill_agent(harness: &mut Harness) {
    let now = harness.clock.now();
    harness.update_run("ann", |run| finish_run(run, ExitReason::Signal(9), false, now));
    harness.advance_seconds(10.0);
}

/// The actor `ann` is in the turn of message 1.
fn start_turn(spec: &str) -> Harness {
    let mut harness = Harness::with_team("", &[("ann", spec)]);
    harness.send_request(build_send(USER, "ann"), None).unwrap();
    harness.set_activity("ann", Activity::Working);
    harness
}

fn list_notices(harness: &Harness, recipient: &str) -> Vec<String> {
    let messages = harness.context().store.list_messages(None, Some(CASTCTL), 0, 100).unwrap();
    messages.into_iter().filter(|message| message.to == recipient).map(|message| message.text).collect()
}

fn get_first_message(harness: &Harness) -> Message {
    harness.context().store.list_deliveries(1).unwrap().remove(0)
}

#[test]
fn a_turn_that_a_reboot_interrupts_is_continued_with_its_unanswered_message() {
    let mut harness = start_turn("");
    harness.machine.borrow_mut().processes.clear();
    harness.restart_controller();
    let [notice] = &list_notices(&harness, "ann")[..] else { panic!("expected one notice") };
    assert!(notice.ends_with("Message 1 from user: \"hello\""), "{notice}");
    let prompt = harness.machine.borrow().prompts[1].clone();
    assert!(prompt.contains("continue that work") && !prompt.contains("hello"), "{prompt}");
    assert_eq!(get_first_message(&harness).turn_failure, None);
}

#[test]
fn a_turn_that_is_lost_with_its_holder_before_it_was_reported_is_continued() {
    let mut harness = Harness::with_team("", &[("ann", AGENT)]);
    harness.send_request(build_send(USER, "ann"), None).unwrap();
    harness.machine.borrow_mut().processes.clear();
    harness.restart_controller();
    assert!(list_notices(&harness, "ann")[0].contains("Message 1 "));
}

#[test]
fn an_agent_that_is_killed_between_turns_is_not_told_to_continue() {
    let mut harness = start_turn("");
    harness.set_activity("ann", Activity::Idle);
    kill_agent(&mut harness);
    assert_eq!((harness.list_times("ann", "launch").len(), list_notices(&harness, "ann").len()), (2, 0));
}

#[test]
fn a_continuation_leaves_out_the_messages_of_earlier_turns() {
    let mut harness = start_turn("");
    harness.advance_seconds(1.0);
    harness.set_activity("ann", Activity::Idle);
    harness.send_request(build_send(USER, "ann"), None).unwrap();
    harness.set_activity("ann", Activity::Waiting);
    kill_agent(&mut harness);
    let notice = &list_notices(&harness, "ann")[0];
    assert!(notice.contains("Message 2 ") && !notice.contains("Message 1 "), "{notice}");
}

#[test]
fn a_turn_that_keeps_killing_its_agent_fails_after_three_continuations() {
    let mut harness = start_turn("");
    for _ in 0..4 {
        assert_eq!(get_first_message(&harness).turn_failure, None);
        harness.set_activity("ann", Activity::Working);
        kill_agent(&mut harness);
    }
    assert_eq!((list_notices(&harness, "ann").len(), list_notices(&harness, USER).len()), (3, 1));
    assert!(get_first_message(&harness).turn_failure.unwrap().contains("4 times"));
}

#[test]
fn an_interrupted_turn_fails_if_the_actor_stays_down_or_the_user_interrupted_it() {
    let mut harness = start_turn("restartPolicy: Never");
    kill_agent(&mut harness);
    assert!(get_first_message(&harness).turn_failure.unwrap().contains("restart policy"));

    let mut harness = start_turn("");
    harness
        .send_request(Request::Restart { actor: Key::actor("g", "ann"), now: true, new_session: false }, None)
        .unwrap();
    assert!(get_first_message(&harness).turn_failure.unwrap().contains("castctl restart"));
    assert_eq!((harness.get_reason("ann"), list_notices(&harness, "ann").len()), (Reason::Running, 0));
}

#[test]
fn a_suspension_waits_for_the_turn() {
    let mut harness = start_turn("");
    harness.apply_team("", &[("ann", "suspend: true")]);
    harness.advance_seconds(100.0);
    assert_eq!(harness.get_reason("ann"), Reason::Stopping);
    harness.set_activity("ann", Activity::Idle);
    assert_eq!((harness.list_times("ann", "stop"), harness.get_reason("ann")), (vec![100_000], Reason::Suspended));
}

#[test]
fn a_turn_that_outlasts_the_deadline_of_a_suspension_is_continued_later() {
    let mut harness = start_turn("");
    harness.apply_team("suspend: true", &[("ann", "")]);
    harness.advance_seconds(2000.0);
    assert_eq!((harness.list_times("ann", "stop"), list_notices(&harness, "ann").len()), (vec![1_800_000], 0));
    harness.apply_team("", &[("ann", "")]);
    assert!(list_notices(&harness, "ann")[0].contains("Message 1 "));
}

#[test]
fn an_idle_agent_is_reminded_of_an_unread_message_three_times_and_then_it_fails() {
    let mut harness = start_turn(AGENT);
    harness.advance_seconds(600.0);
    harness.set_activity("ann", Activity::Idle);
    harness.advance_seconds(100.0);
    harness.restart_controller();
    harness.advance_seconds(86_400.0);
    assert_eq!(harness.list_times("ann", "type"), [0, 660_000, 960_000, 1_860_000]);
    assert!(get_first_message(&harness).turn_failure.unwrap().contains("three reminders"));
    assert!(matches!(&list_notices(&harness, USER)[..], [notice] if notice.contains("reminders of #1:")));
}

#[test]
fn no_reminder_follows_a_message_that_was_read_or_was_for_a_script() {
    let mut harness = start_turn(AGENT);
    let acknowledge = mailbox::Request { caller: Key::actor("g", "ann"), op: mailbox::Op::Ack(vec![1]) };
    harness.send_request(Request::Mail(acknowledge), None).unwrap();
    for mut harness in [harness, start_turn("")] {
        harness.set_activity("ann", Activity::Idle);
        harness.advance_seconds(3600.0);
        assert_eq!(harness.list_times("ann", "type"), [0]);
    }
}

#[test]
fn a_new_message_gets_reminders_although_an_older_one_has_had_all_of_them() {
    let mut harness = start_turn(AGENT);
    harness.set_activity("ann", Activity::Idle);
    harness.advance_seconds(3600.0);
    harness.send_request(build_send(USER, "ann"), None).unwrap();
    harness.advance_seconds(3600.0);
    assert_eq!(list_notices(&harness, "ann").len(), 6);
}

#[test]
fn deleting_an_actor_that_was_to_continue_fails_its_message() {
    let mut harness = start_turn("");
    harness.apply_team("suspend: true", &[("ann", "update: {strategy: Immediate}")]);
    assert_eq!((harness.get_reason("ann"), get_first_message(&harness).turn_failure), (Reason::Suspended, None));
    let request = DeleteRequest { keys: vec![Key::actor("g", "ann")], expected_workspaces: [].into(), purge: false };
    harness.send_request(build_write(WriteRequest::Delete(request), Shell::default()), None).unwrap();
    assert!(get_first_message(&harness).turn_failure.unwrap().contains("deleted"));
}
