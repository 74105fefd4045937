//! Plans that `diff --out` saves and `apply --plan` carries out.

use super::{complete_turn, list_actors};
use crate::support::*;

#[track_caller]
fn save_plan(sandbox: &Sandbox, team: &Team) {
    sandbox.prepare_with_manifest(team, "diff --prune --out plan.json").run().assert_exit_code(1);
}

#[test]
fn a_plan_applies_once_and_ignores_later_file_changes() {
    let sandbox = Sandbox::with(&Team::of_one("").actor("bob", ""));
    complete_turn(&sandbox);
    sandbox.write("role.md", "Reviewed.");
    save_plan(&sandbox, &Team::of_one("roleFiles: [role.md]").actor("cat", ""));
    sandbox.write("role.md", "Slipped in.");
    sandbox.write("team.yaml", "not: [valid");
    // Neither a turn nor another Group alters the plan.
    sandbox.actor("ann").begin_turn();
    sandbox.castctl("apply -f -").input(format_document("Group", "", "other", "")).run().assert_success();

    sandbox.run_ok("apply --plan plan.json");
    sandbox.actor("ann").send_command("idle");
    sandbox.actor("ann").wait_for_launch(2);
    assert_contains(sandbox.actor("ann").read_last_start()["role"].as_text(), "Reviewed.");
    wait_until("cat has replaced bob", || list_actors(&sandbox) == ["ann", "cat"]);
    assert_contains(sandbox.run_failing("apply --plan plan.json"), "stale");
}

#[test]
fn a_plan_made_on_a_new_machine_applies() {
    let sandbox = Sandbox::new();
    save_plan(&sandbox, &Team::of_one(""));
    assert_eq!(sandbox.run_json("controller status")["running"], false);
    sandbox.run_ok("apply --plan plan.json --wait");
    sandbox.assert_converged();
}

#[test]
fn a_plan_is_refused_after_another_apply() {
    let sandbox = Sandbox::with(&Team::of_one("model: small"));
    save_plan(&sandbox, &Team::of_one("model: large"));
    sandbox.apply_and_wait(&Team::of_one("model: small").actor("bob", ""));
    assert_contains(sandbox.run_failing("apply --plan plan.json"), "applied to since");
    sandbox.assert_converged();
}

#[test]
fn a_plan_is_refused_if_the_required_steps_have_changed() {
    let team = Team::of_one("model: small").actor("bob", "");
    let sandbox = Sandbox::with(&team);
    sandbox.run_ok("controller stop");
    save_plan(&sandbox, &team.clone().actor("ann", "model: large"));
    kill(sandbox.actor("bob").get_pid());
    wait_until("diff sees it", || list_steps(&sandbox.diff(&team)) == ["launch bob"]);
    assert_contains(sandbox.run_failing("apply --plan plan.json"), "the machine has changed");
    assert_eq!(sandbox.run_json("get actor ann")["spec"]["model"], "small");
}

#[test]
fn an_edited_plan_is_refused() {
    let sandbox = Sandbox::new();
    save_plan(&sandbox, &Team::of_one("model: small"));
    let mut edited: Value = sandbox.read("plan.json").parse().unwrap();
    edited["put"] = edited["put"].to_string().replace("small", "large").parse().unwrap();
    sandbox.write("plan.json", edited.to_string());
    assert_contains(sandbox.run_failing("apply --plan plan.json"), "edited");
    assert_contains(sandbox.run_failing("apply --plan team.yaml"), "is not a plan");
    assert_eq!(list_actors(&sandbox), [""; 0]);
}

#[test]
fn a_plan_contains_no_secret_and_the_agent_still_receives_every_secret() {
    let sandbox = Sandbox::new();
    let build_team = |model: &str, literal: &str| {
        let secrets = "secretEnv: {ONE: {fromEnv: GIVEN}, TWO: {fromFile: secret}}";
        Team::of_one(&format!("model: {model}, env: {{API_KEY: {literal}}}, {secrets}"))
    };
    let run =
        |team: &Team, line: &str| sandbox.prepare_with_manifest(team, line).env("GIVEN", "hunter2-variable").run();
    sandbox.write("secret", "hunter2-file");
    run(&build_team("small", "hunter2-literal"), "apply --wait").assert_success();

    assert_contains(run(&build_team("small", "hunter2-new"), "diff --out plan.json").assert_exit_code(2), "secretEnv");
    assert_eq!(sandbox.read("plan.json"), "");
    run(&build_team("large", "hunter2-literal"), "diff --out plan.json").assert_exit_code(1);
    assert_not_contains(sandbox.read("plan.json"), "hunter2");
    sandbox.run_ok("apply --plan plan.json --wait");
    sandbox.actor("ann").wait_for_launch(2);
    let env = sandbox.actor("ann").read_last_start()["env"].take();
    assert_eq!([&env["API_KEY"], &env["ONE"], &env["TWO"]], ["hunter2-literal", "hunter2-variable", "hunter2-file"]);
}
