//! Viewing an actor's terminal with `attach` and `logs`.

use crate::support::*;

#[test]
fn attach_replays_the_screen_passes_keys_and_detaches_without_ending_the_agent() {
    let sandbox = Sandbox::with(&Team::of_one(&format_script("print said-before-attach")));
    let (ann, mut terminal) = (sandbox.actor("ann"), Terminal::attach(&sandbox, "ann"));
    assert_contains(terminal.output(), "said-before-attach");
    terminal.send_keys("héllo\r");
    assert_eq!(ann.wait_for_lines(1), ["héllo"]);
    terminal.wait_for_text("thinking");
    terminal.send_keys("\x03");
    wait_until("Ctrl-C reaches the agent", || ann.read_keys().ends_with('\x03'));

    terminal.detach();
    assert_eq!(ann.read_keys(), "héllo\r\x03");
    ann.wait_for_launch(1);
}

#[test]
fn the_agents_window_size_follows_the_client_and_resets_on_detach() {
    let sandbox = Sandbox::with(&Team::of_one(""));
    let ann = sandbox.actor("ann");
    let default_size = ann.send_command("size");
    let mut terminal = Terminal::attach(&sandbox, "ann");
    assert_eq!(ann.send_command("size"), json!([100, 30]));
    // Once a key has arrived, `attach` is also handling resizes.
    terminal.send_keys("x");
    wait_until("the key arrives", || ann.read_keys() == "x");
    terminal.resize(71, 19);
    wait_until("the window follows", || ann.send_command("size") == json!([71, 19]));
    terminal.detach();
    wait_until("the window is as it was", || ann.send_command("size") == default_size);
}

#[test]
fn a_read_only_client_sees_output_and_neither_types_nor_resizes() {
    let sandbox = Sandbox::with(&Team::of_one(""));
    let ann = sandbox.actor("ann");
    let default_size = ann.send_command("size");
    let mut watcher = Terminal::attach(&sandbox, "ann --read-only");
    watcher.send_keys("do harm\r");
    watcher.resize(71, 19);
    ann.send_command("print live-output");
    watcher.wait_for_text("live-output");
    assert_eq!(ann.send_command("size"), default_size);
    watcher.detach();

    let mut writer = Terminal::attach(&sandbox, "ann");
    writer.send_keys("only this\r");
    assert_eq!(ann.wait_for_lines(1), ["only this"]);
}

#[test]
fn the_terminal_is_restored_on_every_exit_path() {
    let sandbox = Sandbox::with(&Team::of_one(""));
    let ann = sandbox.actor("ann");
    for cause in ["detach", "TERM", "HUP", "the agent exits", "the holder dies"] {
        let mut terminal = Terminal::attach(&sandbox, "ann");
        assert!(!terminal.is_restored());
        let launch_count = ann.count_launches();
        match cause {
            "detach" => terminal.send_keys("\x1d"),
            "TERM" => signal(terminal.pid(), Signal::TERM),
            "HUP" => signal(terminal.pid(), Signal::HUP),
            "the agent exits" => drop(ann.send_command("exit 0")),
            _ => kill(ann.get_holder_pid()),
        }
        terminal.wait_for_success();
        terminal.wait_for_text("Detached");
        assert!(terminal.is_restored(), "after {cause}");
        let output = terminal.output();
        let (_, after_paste_mode) = output.rsplit_once("\x1b[?2004h").unwrap();
        assert_contains(after_paste_mode, "2004");
        ann.wait_for_launch(launch_count + usize::from(cause.starts_with("the")));
    }
}

#[test]
fn attach_explains_when_there_is_no_terminal_or_no_agent() {
    let sandbox = Sandbox::with(&Team::of_one("suspend: true"));
    assert_contains(sandbox.run_failing("attach ann"), "castctl logs");
    let terminal = Terminal::run(&sandbox, "attach ann");
    terminal.wait_for_text("actor/ann is not running");
    assert!(terminal.is_restored());
}

#[test]
fn logs_are_plain_text_and_previous_gives_the_run_that_crashed() {
    let sandbox = Sandbox::with(&Team::of_one(""));
    let ann = sandbox.actor("ann");
    sandbox.run_failing("logs ann --previous");
    ann.send_command("print \x1b[31mred\x1b[0m \x1b]0;title\x07alarm");
    wait_until("it is logged", || sandbox.run_ok("logs ann").contains("red alarm"));
    assert_eq!(sandbox.run_ok("logs ann --tail 1"), "red alarm\n");

    ann.send_command("exit 3");
    ann.wait_for_launch(2);
    assert_not_contains(sandbox.run_ok("logs ann"), "alarm");
    let previous = sandbox.run_ok("logs ann --previous");
    assert_contains(&previous, "red alarm");
    assert_not_contains(&previous, "\x1b");
}

#[test]
fn following_logs_prints_each_line_once_and_ends_with_the_run() {
    let sandbox = Sandbox::with(&Team::of_one(&format_script("print first")));
    let (ann, mut terminal) = (sandbox.actor("ann"), Terminal::run(&sandbox, "logs ann -f"));
    terminal.wait_for_text("first");
    ann.send_command("print second");
    terminal.wait_for_text("second");
    ann.send_command("print last");
    ann.send_command("exit 0");
    terminal.wait_for_success();
    terminal.wait_for_text("last");
    assert_eq!(["first", "second", "last"].map(|word| terminal.output().matches(word).count()), [1; 3]);
}
