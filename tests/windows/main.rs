//! The real executables on Windows, against a fake agent. `.ci/windows` runs all but `native` under Wine.

mod attach;
mod native;
mod sandbox;

use std::fs;

use castctl_platform::sys::find_process;
use serde_json::{Value, json};

use crate::sandbox::{Sandbox, kill_process, to_pid, wait_for_exit, wait_for_value};

const SPECIAL_ARGUMENTS: [&str; 7] =
    ["say \"hi\"", "%PATH%", "a & echo injected> injected", "a^b", "two\nlines", "", r"C:\a b\"];

fn build_actor(arguments: &[&str]) -> Value {
    json!({"command": ["agent"], "args": arguments})
}

#[test]
fn a_team_is_applied_does_work_restarts_and_is_deleted() {
    let sandbox = Sandbox::new();
    sandbox.write_team(&[("ann", build_actor(&[]))]);
    assert!(sandbox.run_ok(r"validate -f .\team.yaml").starts_with("valid: 3 objects"));
    let (code, plan) = sandbox.run(&["diff", "-f", "team.yaml"]);
    assert!(code == 1 && plan.contains("launch"), "{plan}");
    sandbox.run_ok("apply -f team.yaml --wait");
    sandbox.run_ok("diff -f team.yaml");

    let (_, reply) = sandbox.run(&["send", "ann", "é \"%PATH%\" & ^\nend", "--wait", "--timeout", "60s"]);
    assert_eq!(reply, "got é \"%PATH%\" & ^\nend\n");
    assert!(sandbox.run_ok("task create shout --actor ann --wait --timeout 60s").starts_with("SHOUT\n"));

    sandbox.run_ok("restart ann --wait");
    wait_for_exit(to_pid(&sandbox.wait_for_event("ann", "start", 0)["pid"]));
    let second_pid = to_pid(&sandbox.wait_for_event("ann", "start", 1)["pid"]);
    assert_eq!(sandbox.run_ok("send ann again --wait --timeout 60s"), "got again\n");
    assert!(sandbox.run_ok("logs ann").contains("fake>"));

    sandbox.run_ok("delete -f team.yaml");
    assert_eq!(find_process(second_pid), None);
    assert_eq!(sandbox.list_events("ann", "interrupted"), [true, true]);
}

#[test]
fn a_new_controller_adopts_the_agents_of_a_killed_one() {
    let sandbox = Sandbox::new();
    sandbox.apply_team(&[("ann", build_actor(&[]))]);
    let (agent_pid, holder_pid) =
        (sandbox.wait_for_event("ann", "start", 0)["pid"].take(), sandbox.get_holder_pid("ann"));
    kill_process(to_pid(&sandbox.run_json("controller status")["pid"]));
    sandbox.run_ok("apply -f team.yaml --wait");
    assert_eq!(sandbox.run_ok("send ann adopted --wait --timeout 60s"), "got adopted\n");
    assert_eq!(sandbox.run_json("get actor ann")["status"]["pid"], agent_pid);
    assert_eq!((sandbox.get_holder_pid("ann"), sandbox.list_events("ann", "start").len()), (holder_pid, 1));

    sandbox.run_ok("controller stop");
    assert!(fs::read_to_string(sandbox.state.join("controller.log")).unwrap().contains("stopped; the agents keep"));
    assert!(find_process(to_pid(&agent_pid)).is_some());
}

#[test]
fn a_detached_grandchild_ends_with_its_holder_and_with_its_actor() {
    let sandbox = Sandbox::new();
    sandbox.apply_team(&[("ann", build_actor(&["--orphan"]))]);
    let first_pid = to_pid(&sandbox.wait_for_event("ann", "orphan", 0));
    // With no controller, only the job object can end it.
    sandbox.run_ok("controller stop");
    assert!(find_process(first_pid).is_some());
    kill_process(sandbox.get_holder_pid("ann"));
    wait_for_exit(first_pid);

    sandbox.run_ok("controller start");
    let second = find_process(to_pid(&sandbox.wait_for_event("ann", "orphan", 1))).unwrap();
    sandbox.run_ok("delete actor ann");
    assert!(!castctl_platform::sys::is_alive(second));
}

#[test]
fn every_argument_reaches_the_target_of_an_npm_shim() {
    let sandbox = Sandbox::new();
    for (directory, name) in [("agent", "agent.exe"), ("bin", "node.exe")] {
        fs::create_dir_all(sandbox.home.join(directory)).unwrap();
        fs::copy(sandbox.home.join(r"bin\agent.exe"), sandbox.home.join(directory).join(name)).unwrap();
    }
    fs::write(sandbox.home.join(r"bin\script.cmd"), include_str!("../../platform/src/sys/testdata/script.cmd"))
        .unwrap();
    fs::write(sandbox.home.join(r"bin\binary.cmd"), include_str!("../../platform/src/sys/testdata/executable.cmd"))
        .unwrap();
    sandbox.apply_team(&["script", "binary"].map(|name| (name, json!({"command": [name], "args": SPECIAL_ARGUMENTS}))));

    assert_eq!(sandbox.wait_for_event("binary", "start", 0)["argv"], json!(SPECIAL_ARGUMENTS));
    let script = sandbox.home.join(r"agent\cli.js");
    let expected = [&["--no-warnings", script.to_str().unwrap()][..], &SPECIAL_ARGUMENTS].concat();
    assert_eq!(sandbox.wait_for_event("script", "start", 0)["argv"], json!(expected));
}

#[test]
fn another_batch_file_gets_an_argument_intact_or_is_refused_with_the_cause() {
    let sandbox = Sandbox::new();
    fs::write(sandbox.home.join(r"bin\wrapper.cmd"), "@agent.exe %*\r\n").unwrap();
    let names = ["quote", "percent", "ampersand", "caret", "newline", "empty", "backslash"];
    let actors = names.into_iter().zip(SPECIAL_ARGUMENTS);
    let actors: Vec<_> = actors.map(|(name, it)| (name, json!({"command": ["wrapper", it]}))).collect();
    sandbox.write_team(&actors);
    sandbox.run_ok("apply -f team.yaml");

    for (name, argument) in names.into_iter().zip(SPECIAL_ARGUMENTS) {
        if let Some(c) = argument.chars().find(|c| "\"%\n".contains(*c)) {
            let cause = format!("argument 1 contains {c:?}, which cmd.exe would interpret");
            wait_for_value(&cause, || sandbox.run_ok(&format!("describe actor {name}")).contains(&cause).then_some(()));
            assert!(sandbox.list_events(name, "start").is_empty());
        } else {
            assert_eq!(sandbox.wait_for_event(name, "start", 0)["argv"], json!([argument]));
        }
    }
    assert!(!sandbox.home.join("injected").exists());
}

#[test]
fn variables_are_matched_without_case_and_only_allowed_ones_pass() {
    let sandbox = Sandbox::new();
    let spec = json!({
        "command": ["agent"], "env": {"Path": r"~\tools;${path}"}, "secretEnv": {"Key": {"fromEnv": "shell_token"}}
    });
    sandbox.apply_team(&[("ann", spec)]);
    let env = sandbox.wait_for_event("ann", "start", 0)["env"].take();
    assert_eq!(env["PATH"], format!(r"{0}\bin;{1}\tools;{1}\bin", sandbox.state.display(), sandbox.home.display()));
    assert_eq!((&env["KEY"], env.get("Path")), (&json!("s3cret-value"), None));
    assert!(env["SystemRoot"].is_string() && !env.to_string().to_uppercase().contains("SHELL_TOKEN"), "{env}");
}

#[test]
fn a_process_of_an_actor_is_identified_by_its_job() {
    let sandbox = Sandbox::new();
    sandbox.apply_team(&[("ann", build_actor(&[]))]);
    let (_, reply) = sandbox.run(&["send", "ann", "castctl delete group crew", "--wait", "--timeout", "60s"]);
    assert!(reply.contains("canManage"), "{reply}");
}

#[test]
fn a_headless_agent_completes_a_turn_on_pipes() {
    let sandbox = Sandbox::new();
    sandbox.apply_team(&[("ann", json!({"runtime": "piped", "runner": "headless"}))]);
    assert!(sandbox.run_ok("send ann hello --wait --timeout 60s").starts_with("finished\n"));
    assert!(sandbox.run_ok("logs ann").contains("first diagnostic\nsecond diagnostic\n"));
}

#[test]
fn what_windows_cannot_do_is_refused_with_the_cause() {
    let sandbox = Sandbox::new();
    let denying = json!({"runtime": "claude", "command": ["agent"], "permissions": {"deny": [{"read": ".env"}]}});
    sandbox.write_team(&[("con", build_actor(&[])), ("ann", denying)]);
    sandbox.run_ok("apply -f team.yaml");
    for (name, cause) in [("con", "Windows reserves the name `con`"), ("ann", "cannot be enforced")] {
        wait_for_value(cause, || sandbox.run_ok(&format!("describe actor {name}")).contains(cause).then_some(()));
        assert!(sandbox.list_events(name, "start").is_empty());
    }
}

#[test]
fn paths_in_the_state_directory_may_exceed_260_characters() {
    let mut sandbox = Sandbox::new();
    let name = "a".repeat(63);
    sandbox.state = sandbox.home.join("s".repeat(210 - sandbox.home.as_os_str().len()));
    sandbox.apply_team(&[(&name, build_actor(&[]))]);
    assert_eq!(sandbox.run_ok(&format!("send {name} far --wait --timeout 60s")), "got far\n");
}

#[test]
fn the_demo_needs_no_shell() {
    let output = Sandbox::new().run_ok("demo");
    assert!(output.contains("\nDone: SHIP THE RELEASE (approved)\n"), "{output}");
}

#[test]
fn the_team_that_init_writes_without_an_agent_cli_answers() {
    let sandbox = Sandbox::new();
    sandbox.run_ok("init crew");
    sandbox.run_ok(r"apply -f crew\team.yaml --wait");
    assert_eq!(sandbox.run_ok("send @all hello --wait --timeout 60s"), "got: hello\n");
}

#[test]
fn a_rendered_skill_has_portable_paths() {
    let sandbox = Sandbox::new();
    fs::create_dir_all(sandbox.home.join(r"lint\sub")).unwrap();
    for path in [r"lint\SKILL.md", r"lint\sub\notes.txt"] {
        fs::write(sandbox.home.join(path), "---\nname: lint\ndescription: Lint.\n---\nLint.").unwrap();
    }
    sandbox.write_team(&[("ann", json!({"runtime": "claude", "skills": [{"path": "lint"}]}))]);
    assert!(sandbox.run_ok("render -f team.yaml").contains("sub/notes.txt"));
}
