//! Which changes restart an actor, and when.

use crate::support::*;

#[test]
fn a_changed_model_shows_as_that_field_and_restarts_that_actor_only() {
    let team = Team::of_one("model: small").actor("bob", "model: small");
    let sandbox = Sandbox::with(&team);
    let team = team.actor("ann", "model: large");
    assert_contains(
        sandbox.prepare_with_manifest(&team, "diff").run().assert_exit_code(1),
        "~ actor/ann (crew)\n    - model: small\n    + model: large\n",
    );
    assert_eq!(list_steps(&sandbox.diff(&team)), ["restart ann"]);

    assert_contains(sandbox.apply_and_wait(&team), "actor/ann configured\nactor/bob unchanged\n");
    assert_eq!(["ann", "bob"].map(|name| sandbox.actor(name).count_launches()), [2, 1]);
    assert_contains(sandbox.actor("ann").read_last_start()["argv"].to_string(), "--model=large");
    sandbox.assert_converged();
}

#[test]
fn adding_one_actor_and_reordering_keys_causes_only_one_launch() {
    let names: Vec<_> = (0..16).map(|n| format!("a{n}")).collect();
    let before = names.iter().fold(Team::named("crew"), |team, name| team.actor(name, "model: m, env: {A: a, B: b}"));
    let sandbox = Sandbox::with(&before);
    let after = names.iter().rev().fold(Team::of_one(""), |team, name| team.actor(name, "env: {B: b, A: a}, model: m"));
    assert_eq!(list_steps(&sandbox.diff(&after)), ["launch ann"]);
    sandbox.apply_and_wait(&after);
    assert!(names.iter().all(|name| sandbox.actor(name).count_launches() == 1));
    assert_eq!(sandbox.find_processes("fake-agent").len(), 17);
}

#[test]
fn explicit_defaults_labels_team_fields_and_another_shell_restart_no_actor() {
    let sandbox = Sandbox::with(&Team::of_one(""));
    let spec = "runtime: fake, permissionMode: auto, restartPolicy: Always, stopGraceSeconds: 5, workdir: ., args: [], \
                canMessage: [bob], reportsTo: bob, canManage: true";
    let team = Team::of_one(spec).actor("bob", "suspend: true").group("foreman: bob").to_string();
    let team = team.replace("name: ann", "labels: {tier: lead}, name: ann");
    assert!(list_steps(&sandbox.diff(&team)).is_empty());
    sandbox
        .prepare_with_manifest(&team, "apply --wait")
        .env("TERM", "vt100")
        .env("LANG", "C")
        .env("FAKE_API_KEY", "new")
        .run()
        .assert_success();
    sandbox.actor("ann").wait_for_launch(1);
}

#[test]
fn a_removed_variable_shows_in_diff_and_is_gone_from_the_new_process() {
    let sandbox = Sandbox::with(&Team::of_one("env: {KEPT: a, DROPPED: b}"));
    let team = Team::of_one("env: {KEPT: a}");
    assert_eq!(sandbox.diff(&team)["changes"][0]["fields"], json!([{"path": "env.DROPPED", "old": "b", "new": null}]));
    sandbox.apply_and_wait(&team);
    let env = &sandbox.actor("ann").read_last_start()["env"];
    assert_eq!([&env["KEPT"], &env["DROPPED"]], [&json!("a"), &Value::Null]);
}

#[test]
fn an_edited_role_file_shows_in_diff_and_takes_effect_only_at_apply() {
    let (sandbox, team) = (Sandbox::new(), Team::of_one("roleFiles: [role.md]"));
    let ann = sandbox.actor("ann");
    sandbox.write("role.md", "Write tests.\n");
    sandbox.apply_and_wait(&team);
    sandbox.write("role.md", "Write docs.\n");
    assert_contains(sandbox.run_failing("diff -f team.yaml"), "+ Write docs.");
    sandbox.run_ok("restart ann --wait");
    assert_contains(ann.read_last_start()["role"].as_text(), "Write tests.");
    sandbox.apply_and_wait(&team);
    assert_contains(ann.read_last_start()["role"].as_text(), "Write docs.");
}

#[test]
fn a_change_during_a_turn_is_pending_until_the_turn_ends() {
    let sandbox = Sandbox::with(&Team::of_one("model: small"));
    let (ann, team) = (sandbox.actor("ann"), Team::of_one("model: large"));
    ann.begin_turn();
    assert_contains(sandbox.diff(&team)["steps"][0]["reason"].as_text(), "after its current turn");
    assert_contains(
        sandbox.prepare_with_manifest(&team, "apply --wait --timeout 1s").run().assert_exit_code(1),
        "still pending",
    );
    ann.wait_for_ready_reason("RestartPending");
    assert_eq!(ann.get_condition("Reconciling")["status"], "True");

    ann.send_command("idle");
    ann.wait_for_launch(2);
    assert_eq!(ann.read_events("term"), ["idle"]);
}

#[test]
fn a_turn_is_interrupted_by_the_deadline_the_immediate_strategy_and_restart_now() {
    let sandbox = Sandbox::with(&Team::of_one(""));
    let ann = sandbox.actor("ann");
    for spec in ["model: a, update: {deadlineSeconds: 1}", "model: b, update: {strategy: Immediate}"] {
        ann.begin_turn();
        sandbox.apply_and_wait(&Team::of_one(spec));
    }
    sandbox.apply_and_wait(&Team::of_one("model: b"));
    ann.begin_turn();
    sandbox.run_ok("restart ann --now --wait");
    assert_eq!(ann.read_events("term"), ["working"; 3]);
}

#[test]
fn a_change_that_is_reverted_while_pending_restarts_nothing() {
    let sandbox = Sandbox::with(&Team::of_one("model: small"));
    let ann = sandbox.actor("ann");
    ann.begin_turn();
    sandbox.apply(&Team::of_one("model: large"));
    ann.wait_for_ready_reason("RestartPending");
    sandbox.apply_and_wait(&Team::of_one("model: small"));
    ann.send_command("idle");
    ann.wait_for_activity("idle");
    sandbox.assert_converged();
    assert_eq!(ann.count_launches(), 1);
}

#[test]
fn a_change_that_crashes_the_first_actor_halts_the_rollout() {
    let names = ["ann", "bob", "cat"];
    let build_team = |spec: &str| names.iter().fold(Team::named("crew"), |team, name| team.actor(name, spec));
    let sandbox = Sandbox::with(&build_team(""));
    sandbox.apply_expecting_stall(&build_team(&format_script("exit 1")));
    let (restarted, unaffected): (Vec<_>, Vec<_>) =
        names.iter().partition(|name| sandbox.actor(name).count_launches() > 1);
    assert_eq!(restarted.len(), 1);
    sandbox.actor(restarted[0]).wait_for_ready_reason("CrashLoopBackOff");
    for actor in unaffected.iter().map(|name| sandbox.actor(name)) {
        assert_contains(actor.wait_for_ready_reason("RolloutHalted"), restarted[0]);
        assert!(actor.count_launches() == 1 && is_alive(actor.get_pid()));
    }

    sandbox.apply_and_wait(&build_team("model: mended"));
    assert!(unaffected.iter().all(|name| sandbox.actor(name).count_launches() == 2));
    sandbox.assert_converged();
}

#[test]
fn a_running_actor_is_not_stopped_for_a_replacement_that_cannot_start() {
    let sandbox = Sandbox::with(&Team::of_one(""));
    let ann = sandbox.actor("ann");
    for (spec, reason) in [
        ("command: [no-such-program]", "RuntimeNotFound"),
        ("secretEnv: {KEY: {fromEnv: UNSET}}", "SecretUnavailable"),
        ("workdir: nowhere", "WorkspaceMissing"),
    ] {
        assert_contains(sandbox.apply_expecting_stall(&Team::of_one(spec)), reason);
    }
    sandbox.apply_and_wait(&Team::of_one(""));
    assert_eq!(ann.count_launches(), 1);
}
