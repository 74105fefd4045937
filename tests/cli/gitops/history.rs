//! `history` and `rollback`.

use std::fs;

use super::{complete_turn, list_actors};
use crate::support::*;

#[test]
fn history_records_the_author_and_compares_any_two_revisions() {
    let sandbox = Sandbox::new();
    for model in ["small", "small", "medium", "large"] {
        let team = Team::of_one(&format!("suspend: true, model: {model}, env: {{API_KEY: hunter2-{model}}}"));
        sandbox.prepare_with_manifest(&team, "apply").env("USER", "pat").run().assert_success();
    }
    let revisions = sandbox.run_json("history crew")["items"].take();
    assert_eq!(revisions.collect_field("number"), [1, 2, 3]);
    assert_eq!(revisions.collect_field("by"), ["pat"; 3]);
    assert_eq!(revisions[0]["cause"], json!(sandbox.work().join("team.yaml")));

    for (range, old, new) in [("3", "medium", "large"), ("1 3", "small", "large"), ("2 1", "medium", "small")] {
        let output = sandbox.run_ok(&format!("history crew {range}"));
        assert_contains(&output, format!("- model: {old}"));
        assert_contains(&output, format!("+ model: {new}"));
        assert_not_contains(&output, "hunter2");
        assert_not_contains(sandbox.run_json(&format!("history crew {range}")).to_string(), "hunter2");
    }
    assert_contains(sandbox.run_failing("history crew 9"), "no revision 9");
    assert_contains(sandbox.run_failing("rollback crew 9"), "no revision 9");
}

#[test]
fn rollback_restores_the_role_text_and_the_conversation() {
    let sandbox = Sandbox::new();
    let build_team = |extra_fields: &str| {
        Team::of_one(&format!("roleFiles: [role.md], {extra_fields}")).runtime("session: {saved: '{{ session }}.chat'}")
    };
    sandbox.write("role.md", "Plan the work.");
    sandbox.apply_and_wait(&build_team(""));
    let (ann, first) = (sandbox.actor("ann"), complete_turn(&sandbox));
    assert_contains(sandbox.run_failing("rollback crew"), "only one revision");

    sandbox.write("role.md", "Rewrite it all.");
    fs::create_dir(sandbox.work().join("elsewhere")).unwrap();
    sandbox.apply_and_wait(&build_team("workdir: elsewhere").actor("bob", ""));
    let second = complete_turn(&sandbox);
    assert_ne!(second, first);
    fs::remove_file(sandbox.work().join("role.md")).unwrap();

    for (launch, role, conversation, members) in
        [(3, "Plan the work.", first, &["ann"][..]), (4, "Rewrite it all.", second, &["ann", "bob"])]
    {
        sandbox.run_ok("rollback crew --wait");
        ann.wait_for_launch(launch);
        assert_contains(ann.read_last_start()["role"].as_text(), role);
        assert_eq!(ann.read_flag("resume"), Some(conversation));
        assert_eq!(list_actors(&sandbox), members);
    }
    assert_eq!(sandbox.run_json("history crew")["items"][2]["cause"], "rollback to 1");
}

#[test]
fn rollback_restores_a_deleted_group_and_resumes_its_session() {
    let sandbox = Sandbox::with(&Team::of_one(""));
    let id = complete_turn(&sandbox);
    sandbox.run_ok("delete group crew");
    sandbox.run_ok("rollback crew --wait");
    assert_eq!(sandbox.actor("ann").read_flag("resume"), Some(id));
    sandbox.assert_converged();
}

/// A sandbox whose source `teams` has applied two revisions, the second of which adds `bob`.
fn create_sandbox_with_two_revisions() -> Sandbox {
    let sandbox = Sandbox::new();
    for team in [Team::of_one("suspend: true"), Team::of_one("suspend: true").actor("bob", "suspend: true")] {
        sandbox.write("teams/team.yaml", team.to_string());
        sandbox.run_ok("sync ./teams --once");
    }
    sandbox
}

#[test]
fn a_synced_group_is_rolled_back_only_while_its_source_is_suspended() {
    let sandbox = create_sandbox_with_two_revisions();
    assert_contains(sandbox.run_failing("rollback crew"), "castctl sources suspend teams");
    sandbox.run_ok("sources suspend teams");
    sandbox.run_ok("rollback crew --wait");
    assert_eq!(list_actors(&sandbox), ["ann"]);
    sandbox.run_ok("sources resume teams");
    assert_contains(sandbox.run_ok("sync ./teams --once"), "actor/bob created");
}

#[test]
fn a_deleted_group_is_owned_by_its_source_again_after_rollback() {
    let sandbox = create_sandbox_with_two_revisions();
    sandbox.run_ok("sources suspend teams");
    sandbox.run_ok("delete group crew");
    sandbox.run_ok("rollback crew 1");
    sandbox.run_ok("sources resume teams");
    assert_contains(sandbox.run_ok("sync ./teams --once"), "actor/bob created");
}

#[test]
fn rollback_does_not_restore_ownership_by_a_removed_source() {
    let sandbox = create_sandbox_with_two_revisions();
    sandbox.run_ok("sources remove teams");
    sandbox.run_ok("rollback crew 1");
    assert_contains(sandbox.run_ok("apply -f teams"), "actor/bob created");
}

#[test]
fn a_source_keeps_ownership_after_rollback_to_a_manually_applied_revision() {
    let sandbox = Sandbox::with(&Team::of_one("suspend: true"));
    sandbox.write("teams/team.yaml", Team::named("crew").actor("bob", "suspend: true").to_string());
    sandbox.run_ok("sync ./teams --once --force");
    sandbox.run_ok("sources suspend teams");
    sandbox.run_ok("rollback crew 1");
    sandbox.run_ok("sources resume teams");
    assert_contains(sandbox.run_ok("sync ./teams --once"), "actor/bob created");
}
