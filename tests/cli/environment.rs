//! Which variables and secrets an actor gets, and where they never appear.

use crate::support::*;

const MARKER: &str = "marker-5ecret";

#[test]
fn an_actor_gets_the_allow_listed_variables_and_no_others() {
    let sandbox = Sandbox::new();
    let allowed = ["LANG", "SSH_AUTH_SOCK", "NO_PROXY", "FAKE_API_KEY"];
    let others = ["UNRELATED_TOKEN", "FAKE_API_SESSION", "CLAUDECODE", "TMUX", "SOURCE"];
    let team = Team::of_one("env: {OWN: own}, secretEnv: {KEY: {fromEnv: SOURCE}}")
        .actor("bob", "runtime: custom, command: [fake-agent]");
    allowed
        .iter()
        .chain(&others)
        .fold(sandbox.prepare_with_manifest(&team, "apply --wait"), |command, name| command.env(name, MARKER))
        .run()
        .assert_success();

    let list_inherited_names = |actor| {
        let env = sandbox.actor(actor).read_last_start()["env"].as_object().unwrap().clone();
        env.into_iter().filter(|(_, value)| value == MARKER).map(|(name, _)| name).collect::<Vec<_>>()
    };
    assert_eq!(list_inherited_names("ann"), ["FAKE_API_KEY", "KEY", "LANG", "NO_PROXY", "SSH_AUTH_SOCK"]);
    assert_eq!(list_inherited_names("bob"), ["LANG", "NO_PROXY", "SSH_AUTH_SOCK"]);
    let env = &sandbox.actor("ann").read_last_start()["env"];
    assert_eq!([&env["OWN"], &env["CASTCTL_GROUP"], &env["CASTCTL_ACTOR"]], ["own", "crew", "ann"]);
    assert_not_contains(processes::read_proc_file(sandbox.get_controller_pid(), "environ"), MARKER);
}

#[test]
fn a_later_apply_merges_its_variables_and_reset_env_clears_them() {
    let sandbox = Sandbox::new();
    sandbox
        .prepare_with_manifest(&Team::of_one(""), "apply --wait")
        .env("FAKE_API_KEY", "old")
        .env("FAKE_API_URL", "kept")
        .run()
        .assert_success();
    let restart_and_read_env = || {
        sandbox.run_ok("restart ann --wait");
        let env = &sandbox.actor("ann").read_last_start()["env"];
        json!([env["FAKE_API_KEY"], env["FAKE_API_URL"]])
    };
    let output = sandbox.castctl("diff -f team.yaml").env("FAKE_API_KEY", MARKER).run().assert_exit_code(0);
    assert_contains(&output, "FAKE_API_KEY");
    assert_not_contains(&output, MARKER);
    sandbox.castctl("apply -f team.yaml --wait").env("FAKE_API_KEY", MARKER).run().assert_success();
    assert_eq!(sandbox.actor("ann").count_launches(), 1);
    assert_eq!(restart_and_read_env(), json!([MARKER, "kept"]));
    sandbox.run_ok("apply -f team.yaml --reset-env");
    assert_eq!(restart_and_read_env(), json!([null, null]));
}

#[test]
fn two_groups_keep_their_own_keys_after_the_controller_and_agents_are_killed() {
    let sandbox = Sandbox::new();
    for group in ["red", "blue"] {
        let team = Team::named(group).actor("ann", "").to_string();
        sandbox.castctl("apply -f - --wait").input(team).env("FAKE_API_KEY", group).run().assert_success();
    }
    kill(sandbox.get_controller_pid());
    sandbox.castctl("controller start").env("FAKE_API_KEY", "neither").run().assert_success();
    for (name, key) in [("red/ann", "red"), ("blue/ann", "blue")] {
        let actor = sandbox.actor(name);
        kill(actor.get_pid());
        actor.wait_for_launch(2);
        assert_eq!(actor.read_last_start()["env"]["FAKE_API_KEY"], key);
    }
}

#[test]
fn after_a_reboot_lost_variables_block_the_launch_until_the_next_apply() {
    let sandbox = Sandbox::new();
    let ann = sandbox.actor("ann");
    sandbox.prepare_with_manifest(&Team::of_one(""), "apply --wait").env("FAKE_API_KEY", MARKER).run().assert_success();
    for pid in [sandbox.get_controller_pid(), ann.get_holder_pid(), ann.get_pid()] {
        kill(pid);
    }
    sandbox.run_ok("controller start");
    let message = ann.wait_for_ready_reason("EnvironmentLost");
    assert_contains(&message, "FAKE_API_KEY");
    assert_contains(&message, "castctl apply");
    assert_contains(sandbox.run_failing("apply -f team.yaml --wait"), "EnvironmentLost");
    assert_eq!(ann.count_launches(), 1);

    sandbox.castctl("apply -f team.yaml --wait").env("FAKE_API_KEY", MARKER).run().assert_success();
    assert_eq!(ann.read_last_start()["env"]["FAKE_API_KEY"], MARKER);
}

#[test]
fn a_rotated_variable_is_a_change_that_shows_neither_value() {
    let sandbox = Sandbox::new();
    let team = Team::of_one("secretEnv: {KEY: {fromEnv: SOURCE}}");
    let run_with_secret =
        |line, value| sandbox.prepare_with_manifest(&team, line).env("SOURCE", &format!("{MARKER}-{value}")).run();
    run_with_secret("apply --wait", "old").assert_success();
    run_with_secret("diff", "old").assert_success();
    let output = run_with_secret("diff", "new").assert_exit_code(1);
    assert_contains(&output, "secret KEY changed");
    assert_not_contains(&output, MARKER);
    run_with_secret("apply --wait", "new").assert_success();
    assert_eq!(sandbox.actor("ann").read_last_start()["env"]["KEY"], format!("{MARKER}-new"));
}

#[test]
fn a_rotated_file_is_a_change_that_shows_neither_value() {
    let sandbox = Sandbox::new();
    let ann = sandbox.actor("ann");
    sandbox.write("token", format!("{MARKER}-old\n"));
    sandbox.apply_and_wait(&Team::of_one("secretEnv: {KEY: {fromFile: token}}"));
    ann.begin_turn();
    sandbox.write("token", format!("{MARKER}-new\n"));
    let output = sandbox.run_failing("diff -f team.yaml");
    assert_contains(&output, "secret KEY changed");
    assert_not_contains(&output, MARKER);
    ann.send_command("idle");
    ann.wait_for_launch(2);
    assert_eq!(ann.read_last_start()["env"]["KEY"], format!("{MARKER}-new"));
}

#[test]
fn a_secret_command_runs_for_a_launch_and_never_for_diff_and_its_result_restarts_nothing() {
    let (sandbox, team) = (Sandbox::new(), Team::of_one("secretEnv: {KEY: {fromCommand: [vault]}}"));
    sandbox.install_script("vault", "echo ran >> \"$HOME/runs\"; echo value-$$");
    let count_runs = || sandbox.read(sandbox.home("runs")).lines().count();
    sandbox.prepare_with_manifest(&team, "validate").run().assert_success();
    assert_contains(sandbox.diff(&team)["unchecked"].to_string(), "secret KEY");
    assert_eq!(count_runs(), 0);

    sandbox.apply_and_wait(&team);
    assert_contains(sandbox.actor("ann").read_last_start()["env"]["KEY"].as_text(), "value-");
    let before = count_runs();
    sandbox.assert_converged();
    sandbox.run_ok("controller stop");
    sandbox.run_ok("controller start");
    sandbox.run_ok("wait --for=condition=Ready actor/ann");
    assert_eq!(count_runs(), before);
    sandbox.apply_and_wait(&team);
    assert_eq!(sandbox.actor("ann").count_launches(), 1);
}

#[test]
fn a_failing_secret_command_blocks_the_launch_and_its_output_is_not_shown() {
    let sandbox = Sandbox::new();
    sandbox.install_script("vault", &format!("echo {MARKER}; echo {MARKER} >&2; exit 1"));
    let output = sandbox
        .prepare_with_manifest(&Team::of_one("secretEnv: {KEY: {fromCommand: [vault]}}"), "apply --wait")
        .run()
        .assert_exit_code(1);
    assert_contains(&output, "secret KEY");
    assert_not_contains(output + &sandbox.run_ok("events"), MARKER);
    assert_eq!(sandbox.actor("ann").count_launches(), 0);
}

#[test]
fn a_marker_secret_is_in_no_argv_no_output_and_no_file() {
    let sandbox = Sandbox::new();
    let ann = sandbox.actor("ann");
    sandbox.write("token", format!("{MARKER}-file"));
    sandbox.install_script("vault", &format!("echo {MARKER}-command"));
    let team = Team::of_one(&format!(
        "secretEnv: {{A: {{fromEnv: SOURCE}}, B: {{fromFile: token}}, C: {{fromCommand: [vault]}}}}, \
         mcpServers: {{tool: {{command: fake-agent, args: [--serve], env: {{TOKEN: '${{A}}'}}}}}}, {}",
        format_script("connect; print-env A; print-env B; print-env C; print-env FAKE_API_KEY")
    ));
    let run = |line: &str| {
        let command = sandbox.castctl(line).env("SOURCE", &format!("{MARKER}-env"));
        let result = command.env("FAKE_API_KEY", &format!("{MARKER}-passed")).run();
        assert_not_contains(format!("{result:?}"), MARKER);
        result
    };
    sandbox.write("team.yaml", team.to_string());
    run("diff -f team.yaml").assert_exit_code(1);
    run("apply -f team.yaml --wait").assert_success();
    assert_eq!(ann.send_command("request tool tools/list")["tools"][0]["description"], format!("{MARKER}-env"));
    assert!(sandbox.find_processes(MARKER).is_empty());

    // After a crash, the agent's output is in its status, its events and its log.
    ann.send_command("exit 1");
    ann.wait_for_launch(2);
    assert_contains(run("logs ann --previous").assert_success(), "FAKE_API_KEY=");
    for line in ["logs ann", "get all -o yaml", "describe actor ann", "events", "doctor -o json", "diff -f team.yaml"] {
        run(line).assert_success();
    }
    run("delete -f team.yaml").assert_success();
    for (path, content) in sandbox.read_state_files() {
        assert!(!String::from_utf8_lossy(&content).contains(MARKER), "{} holds the secret", path.display());
    }
}

#[test]
fn a_secret_that_is_split_across_lines_is_masked() {
    let (sandbox, team) = (Sandbox::new(), Team::of_one("secretEnv: {KEY: {fromEnv: SOURCE}}, transcript: true"));
    let (ann, secret) = (sandbox.actor("ann"), "ZQ".repeat(100));
    sandbox.prepare_with_manifest(&team, "apply --wait").env("SOURCE", &secret).run().assert_success();
    ann.send_command(&format!("print {}{secret}{}", "x".repeat(16 << 10), "x".repeat(8 << 10)));
    ann.send_command(&format!("print {}\r\n\t{} end", &secret[..50], &secret[50..]));
    wait_until("the transcript is complete", || sandbox.castctl("logs ann --transcript").run().out.contains("end"));
    for line in ["logs ann", "logs ann --transcript"] {
        let text = sandbox.run_ok(line);
        assert_eq!((text.matches("********").count(), text.contains("ZQ")), (2, false), "{line}");
    }
}
