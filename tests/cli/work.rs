//! A request is finished or fails visibly, and whatever blocks it is reported.

use crate::support::*;

#[test]
fn a_turn_is_continued_after_its_agent_or_its_holder_is_killed() {
    for runner in ["pty", "headless"] {
        let sandbox = Sandbox::with(&Team::of_one(&format!("runner: {runner}, {}", format_script("keep-working"))));
        let ann = sandbox.actor("ann");
        let id = sandbox.send("ann", "ship it");
        for (line_count, get_pid) in [(2, Actor::get_pid as fn(_) -> _), (3, Actor::get_holder_pid)] {
            ann.wait_for_activity("working");
            kill(get_pid(ann));
            assert_contains(&ann.wait_for_lines(line_count)[line_count - 1], "continue that work");
        }
        assert_contains(sandbox.get_message(id + 2)["text"].as_text(), format!("Message {id} from user: \"ship it\""));
        assert_eq!(sandbox.get_message(id)["turnFailure"], Value::Null);
        assert_contains(sandbox.run_ok("events"), "TurnInterrupted");
    }
}

#[test]
fn waiting_for_a_reply_fails_when_the_turn_cannot_be_continued() {
    let sandbox = Sandbox::with(&Team::of_one(&format!("restartPolicy: Never, {}", format_script("keep-working"))));
    let ann = sandbox.actor("ann");
    let error = std::thread::scope(|scope| {
        let sender = scope.spawn(|| sandbox.run_failing("send ann hello --wait --timeout 20s"));
        ann.wait_for_activity("working");
        kill(ann.get_pid());
        sender.join().unwrap()
    });
    assert_contains(error, "its turn failed: it was killed by signal 9 during the turn");
    assert_contains(sandbox.run_ok("inbox"), "A turn of ann failed");
}

#[test]
fn a_suspension_lets_the_turn_end() {
    let sandbox = Sandbox::with(&Team::of_one(""));
    let ann = sandbox.actor("ann");
    ann.begin_turn();
    sandbox.apply(&Team::of_one("suspend: true"));
    assert_contains(ann.wait_for_ready_reason("Stopping"), "after its current turn");
    ann.send_command("idle");
    ann.wait_for_ready_reason("Suspended");
}

#[test]
fn a_group_names_a_dialog_an_exceeded_budget_and_a_failed_source() {
    let sandbox = Sandbox::new();
    let team = Team::of_one("").actor("bob", "");
    sandbox.write("teams/team.yaml", team.to_string());
    sandbox.run_ok("sync ./teams --wait");
    assert_contains(sandbox.run_ok("describe group crew"), "Nothing is needed");

    sandbox.write("teams/team.yaml", team.group("budget: {dailyTokens: 0}").to_string());
    sandbox.run_ok("sync teams --wait");
    let ann = sandbox.actor("ann");
    ann.begin_turn();
    ann.send_command("dialog Run this command?");
    ann.wait_for_activity("waiting");
    sandbox.write("teams/team.yaml", "kind: [Actor\n");
    sandbox.run_failing("sync teams");
    let description = sandbox.run_ok("describe group crew");
    let (_, next_steps) = description.split_once("Next:").unwrap();
    for part in ["`castctl attach ann -n crew`", "bob: the Group is over its budget", "source `teams` cannot be synced"]
    {
        assert_contains(next_steps, part);
    }
    assert_not_contains(next_steps, "Nothing is needed");
    assert_contains(sandbox.run_ok("describe actor bob"), "raise `budget`");
}

#[test]
fn repeated_refusals_are_counted_on_one_event_for_each_recipient() {
    let team = Team::of_one(&format_script("connect")).actor("bob", "suspend: true").actor("cat", "suspend: true");
    let sandbox = Sandbox::with(&team.group("messageLimit: 1"));
    for recipient in ["bob", "cat", "bob"] {
        sandbox.actor("ann").send_command(&format!("burst {recipient} 50"));
    }
    let messages = sandbox.run_json("events --for actor/ann")["items"].collect_field("message");
    let refusals = messages.iter().map(Value::to_string).filter(|message| message.contains("lift the limit"));
    let counts: Vec<_> = refusals.map(|message| message.rsplit_once('(').map(|(_, count)| count.to_string())).collect();
    assert_eq!(counts, [Some("99 times)\"".into()), Some("49 times)\"".into())]);
}

#[test]
fn ctrl_z_does_not_reach_an_agent_and_ctrl_bracket_detaches_with_num_lock_on() {
    let sandbox = Sandbox::with(&Team::of_one(""));
    let (ann, mut terminal) = (sandbox.actor("ann"), Terminal::attach(&sandbox, "ann"));
    terminal.send_keys("a\x1ab\x1b[122;5uc");
    wait_until("the keys have arrived", || ann.read_keys().ends_with('c'));
    assert_eq!(ann.read_keys(), "abc");
    terminal.send_keys("\x1b[93;133u");
    terminal.wait_for_success();
}

#[test]
fn a_timeout_that_would_overflow_is_refused() {
    let sandbox = Sandbox::with(&Team::of_one(""));
    for line in ["send ann hi --wait --timeout", "wait --for=delete actor/ann --timeout", "sync . --interval"] {
        assert_contains(sandbox.castctl(&format!("{line} {}", u64::MAX)).run().assert_exit_code(2), "1000 years");
    }
}

#[test]
fn any_text_survives_the_tsv_format_and_the_shell_loop_of_the_manual() {
    let sandbox = Sandbox::with(&Team::of_one(&format_script("connect")));
    let script = "castctl inbox -o tsv | while read -r id from text; do printf %b \"$text\" > copy; done";
    for text in ["  padded  ", " ", "\x1b[31m1\x07\x7f", "a\u{202e}b\u{85}", "\\c \\0101 %s\r\n\t"]
        .map(|it| [it, "x", it].concat())
    {
        sandbox.actor("ann").send("user", &text).unwrap();
        assert!(sandbox.command("sh").args(["-c", script]).status().unwrap().success());
        assert_eq!(sandbox.read("copy"), text);
    }
}
