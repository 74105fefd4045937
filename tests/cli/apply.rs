//! The effects of `diff`, `apply` and `delete` on stored objects, and their errors.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::support::*;

const SUSPENDED_SPEC: &str = "suspend: true";

fn list_names(sandbox: &Sandbox, kind: &str) -> Vec<String> {
    let items = sandbox.run_json(&format!("get {kind}"))["items"].collect_field("metadata");
    items.iter().map(|metadata| metadata["name"].as_text().into()).collect()
}

#[test]
fn diff_and_dry_run_show_the_launches_and_change_nothing() {
    let (sandbox, team) = (Sandbox::new(), Team::of_one("").actor("bob", ""));
    assert_eq!(list_steps(&sandbox.diff(&team)), ["launch ann", "launch bob"]);
    assert_contains(sandbox.run_ok("apply -f team.yaml --dry-run"), "actor/ann created (dry run)");
    assert!(!sandbox.state().exists());
    assert!(sandbox.list_processes().is_empty());

    assert_contains(sandbox.apply_and_wait(&team), "actor/ann created\nactor/bob created\n");
    assert_eq!(sandbox.state().metadata().unwrap().permissions().mode() & 0o777, 0o700);
    sandbox.assert_converged();
    sandbox.run_ok("delete -f team.yaml");
    assert!(sandbox.find_processes("fake-agent").is_empty());
    assert_eq!(fs::read_dir(sandbox.work()).unwrap().count(), 1, "the workspace holds only team.yaml");
}

#[test]
fn prune_deletes_only_objects_from_the_same_file_and_diff_lists_every_deletion() {
    let sandbox = Sandbox::with(&Team::of_one("").actor("bob", "").actor("cat", SUSPENDED_SPEC));
    sandbox.write("other.yaml", Team::named("other").actor("bob", "").to_string());
    sandbox.run_ok("apply -f other.yaml --wait");

    let smaller = Team::of_one("");
    assert_contains(
        sandbox.prepare_with_manifest(&smaller, "apply").run().assert_exit_code(0),
        "actor/bob (crew) is no longer in the input",
    );
    assert_eq!(list_names(&sandbox, "actors -n crew"), ["ann", "bob", "cat"]);

    let preview =
        sandbox.castctl("diff -f team.yaml --prune -o json").run().assert_exit_code(1).parse::<Value>().unwrap();
    assert_eq!(preview["changes"].collect_field("name"), ["bob", "cat"]);
    assert_eq!(preview["changes"].collect_field("op"), ["delete"; 2]);
    assert_eq!(preview["changes"].collect_field("namespace"), ["crew"; 2]);
    sandbox.run_ok("apply -f team.yaml --prune --wait");
    assert_eq!(list_names(&sandbox, "actors -n crew"), ["ann"]);
    assert!(!is_alive(sandbox.actor("bob").get_pid()));
    sandbox.actor("other/bob").wait_for_launch(1);
}

#[test]
fn pruning_with_the_groups_file_alone_keeps_the_actors_of_sibling_files() {
    let sandbox = Sandbox::new();
    sandbox.write("team/group.yaml", Team::named("crew").to_string());
    for name in ["ann", "bob"] {
        sandbox.write(format!("team/{name}.yaml"), format_document("Actor", "crew", name, SUSPENDED_SPEC));
    }
    sandbox.run_ok("apply -f team");
    sandbox.run_ok("apply -f team/group.yaml --prune");
    assert_eq!(list_names(&sandbox, "actors"), ["ann", "bob"]);

    fs::remove_file(sandbox.work().join("team/bob.yaml")).unwrap();
    sandbox.run_ok("apply -f team --prune --wait");
    assert_eq!(list_names(&sandbox, "actors"), ["ann"]);
}

#[test]
fn emptying_a_group_needs_allow_empty() {
    let sandbox = Sandbox::with(&Team::of_one(SUSPENDED_SPEC));
    assert_contains(
        sandbox.prepare_with_manifest(&Team::named("crew"), "apply --prune").run().assert_exit_code(1),
        "--allow-empty",
    );
    assert_eq!(list_names(&sandbox, "actors"), ["ann"]);
    sandbox.run_ok("apply -f team.yaml --prune --allow-empty --wait");
    assert!(list_names(&sandbox, "actors").is_empty());
}

#[test]
fn applying_a_group_from_another_directory_requires_force() {
    let sandbox = Sandbox::with(&Team::of_one(""));
    sandbox.write("fork/team.yaml", sandbox.read("team.yaml"));
    assert_contains(sandbox.run_failing("apply -f fork/team.yaml"), "--force");
    sandbox.run_failing("delete -f fork/team.yaml");
    sandbox.assert_converged();
    sandbox.run_ok("apply -f fork/team.yaml --force --wait");
    assert_eq!(sandbox.actor("ann").read_last_start()["cwd"], json!(sandbox.work().join("fork")));
}

#[test]
fn masked_output_of_get_reapplies_as_unchanged() {
    let sandbox = Sandbox::new();
    sandbox.write("role.md", "Review.\n");
    sandbox.write("token", "from-a-file\n");
    let spec = "roleFiles: [role.md], env: {API_TOKEN: literal-marker, ANSWER: 'no', PORT: '010', \
                DB: 'pg://me:literal-marker@db/app'}, args: ['--token=literal-marker'], \
                secretEnv: {KEY: {fromFile: token}}, role: \"Two\\n  lines: yes\\n\"";
    assert_contains(
        sandbox.prepare_with_manifest(&Team::of_one(spec), "apply --wait").run().assert_exit_code(0),
        "warning",
    );

    for format in ["yaml", "json"] {
        let exported = sandbox.run_ok(&format!("get all -o {format}"));
        assert_contains(&exported, "API_TOKEN");
        assert_not_contains(&exported, "literal-marker");
        sandbox.write(format!("elsewhere/export.{format}"), &exported);
        sandbox.run_ok(&format!("diff -f elsewhere/export.{format}"));
        assert_eq!(
            sandbox.castctl("apply -f -").input(exported).run().assert_success(),
            "group/crew unchanged\nactor/ann unchanged\n"
        );
    }
    sandbox.run_ok("restart ann --wait");
    assert_eq!(sandbox.actor("ann").read_last_start()["env"]["API_TOKEN"], "literal-marker");
    assert_eq!(sandbox.actor("ann").read_last_start()["env"]["DB"], "pg://me:literal-marker@db/app");
    assert_eq!(sandbox.actor("ann").read_flag("token").unwrap(), "literal-marker");
    sandbox.write("team.yaml", Team::of_one(&format!("{spec}, model: large")).to_string());
    sandbox.castctl("diff -f team.yaml --out plan").run().assert_exit_code(1);
    assert_not_contains(sandbox.read("plan"), "literal-marker");
    assert_contains(sandbox.run_ok("apply --plan plan"), "actor/ann configured");

    sandbox.run_ok("delete actor ann");
    assert_contains(sandbox.run_failing("apply -f elsewhere/export.yaml"), "mask");
}

#[test]
fn an_ambiguous_name_requires_a_namespace_flag_that_matches_the_manifest() {
    let manifests = format!("{}{}", Team::of_one(SUSPENDED_SPEC), Team::named("other").actor("ann", SUSPENDED_SPEC));
    let sandbox = Sandbox::with(&manifests);
    assert_contains(sandbox.run_failing("delete actor ann"), "choose one with -n");
    sandbox.run_failing("apply -f team.yaml -n crew");
    sandbox.run_ok("delete group other");
    assert_eq!(sandbox.run_json("get actor ann")["metadata"]["namespace"], "crew");
}

#[test]
fn delete_keeps_messages_and_logs_unless_purge_is_set() {
    let team = Team::of_one(&format_script("print last words"));
    let sandbox = Sandbox::with(&team);
    sandbox.send("ann", "keep me");
    sandbox.run_ok("delete -f team.yaml");
    assert_eq!(sandbox.list_messages().collect_field("text"), ["keep me"]);
    assert_contains(sandbox.run_ok("logs ann"), "last words");

    sandbox.apply_and_wait(&team);
    sandbox.run_ok("delete -f team.yaml --purge");
    assert_eq!(sandbox.list_messages(), json!([]));
    sandbox.run_failing("logs ann");
    sandbox.run_failing("delete -f team.yaml");
    sandbox.run_ok("delete -f team.yaml --ignore-not-found");
}

#[test]
fn a_mask_without_a_stored_secret_and_a_secret_in_from_env_are_rejected() {
    let sandbox = Sandbox::with(&Team::of_one("suspend: true, args: ['--token=abc', plain]"));
    let shifted = Team::of_one("suspend: true, args: [new, '********', plain]");
    assert_contains(
        sandbox.prepare_with_manifest(&shifted, "apply").run().assert_exit_code(1),
        "this mask stands for a stored value",
    );
    let pasted = Team::of_one("secretEnv: {GH: {fromEnv: ghp_0123456789abcdefghij}}");
    let output = sandbox.prepare_with_manifest(&pasted, "apply").run().assert_exit_code(1);
    assert_contains(&output, "the secret itself");
    assert_not_contains(&output, "ghp_");
}

#[test]
fn purge_removes_the_state_of_previously_deleted_objects() {
    let sandbox = Sandbox::with(&Team::of_one("").actor("bob", "").actor("cat", "").actor("dan", ""));
    let has_directory = |name: &str| sandbox.state().join("actors/crew").join(name).exists();
    for name in ["ann", "bob"] {
        sandbox.send(name, name);
    }
    sandbox.run_ok("delete actor ann bob");
    assert_eq!(sandbox.run_ok("delete actor ann --purge"), "actor/ann purged\n");
    assert_eq!(sandbox.list_messages().collect_field("text"), ["bob"]);
    assert_eq!(["ann", "bob", "cat"].map(has_directory), [false, true, true]);
    assert_contains(sandbox.run_failing("delete actor ann --purge"), "there is no actor");

    sandbox.run_ok("delete group crew --purge");
    assert_eq!(["bob", "cat", "dan"].map(has_directory), [false; 3]);

    sandbox.apply_and_wait(&Team::of_one(""));
    sandbox.send("ann", "hello");
    sandbox.run_ok("delete group crew");
    assert_eq!(sandbox.run_ok("delete group crew --purge"), "group/crew purged\nactor/ann purged\n");
    assert_eq!((sandbox.list_messages(), has_directory("ann")), (json!([]), false));
    sandbox.run_failing("history crew");
}

#[test]
fn an_actor_may_run_mutating_commands_only_with_can_manage() {
    let sandbox = Sandbox::with(&Team::of_one("").actor("boss", "canManage: true"));
    let (ann, manager) = (sandbox.actor("ann"), sandbox.actor("boss"));
    for line in ["get actors", "diff -f team.yaml", "logs boss", "send boss hello", "inbox"] {
        ann.run_castctl(line).assert_success();
    }
    for line in ["apply -f team.yaml", "delete actor boss", "restart boss", "attach boss", "controller stop", "setup"] {
        assert_contains(ann.run_castctl(line).assert_exit_code(1), "canManage");
    }
    manager.run_castctl("restart ann --wait").assert_success();
    assert_eq!([ann.count_launches(), manager.count_launches()], [2, 1]);

    sandbox.run_ok("controller stop");
    for line in ["apply -f team.yaml", "controller start", "controller run"] {
        assert_contains(manager.run_castctl(line).assert_exit_code(1), "may not start");
    }
    assert_eq!(sandbox.run_json("controller status")["running"], false);
}
