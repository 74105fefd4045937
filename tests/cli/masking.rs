//! Secret-looking literals are masked in every string and every output, and a mask stands for the stored value.

use crate::support::*;

const MARKER: &str = "hunter2";

const SPEC: &str = r#"suspend: true, roleFiles: [role.md],
  role: "Deploy daily.\nUse ghp_hunter2abcdefghijklmnop for pushes.\n********\n",
  hooks: [{event: Stop, command: "curl -H 'Authorization: Bearer hunter2a' https://example.com/?api_key=hunter2b&page=2"}],
  secretEnv: {KEY: {fromCommand: [vault, read, --token, hunter2c]}},
  command: [sh, -c, 'DB_PASSWORD=hunter2d exec agent'],
  mcpServers: {docs: {command: docker, args: [run, -e, API_KEY=hunter2e, --header, 'X-Api-Key: hunter2f']}}"#;

fn create_sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("role.md", "Log in with --password hunter2g first.\n");
    sandbox
}

#[test]
fn no_output_contains_a_secret_from_any_string() {
    let (sandbox, team) = (create_sandbox(), Team::of_one(SPEC));
    let diff = sandbox.prepare_with_manifest(&team, "diff").run().assert_exit_code(1);
    assert_contains(&diff, "https://example.com/?api_key=********&page=2");
    assert_contains(&diff, "Log in with --password ******** first.");
    assert_not_contains(&diff, MARKER);
    let refusal = sandbox.castctl("diff -f team.yaml --out plan.json").run().assert_exit_code(2);
    assert_contains(refusal, "a plan must not hold");
    assert_not_contains(sandbox.prepare_with_manifest(&team, "apply").run().assert_exit_code(0), MARKER);
    for line in ["get all -o yaml", "describe actor ann", "history crew 1", "render -f team.yaml"] {
        let output = sandbox.castctl(line).run().assert_exit_code(0);
        assert_contains(&output, "DB_PASSWORD=******** exec agent");
        assert_not_contains(&output, MARKER);
    }

    let rotated = sandbox
        .prepare_with_manifest(&Team::of_one(&SPEC.replace("hunter2d", "hunter2x")), "diff")
        .run()
        .assert_exit_code(1);
    assert_contains(&rotated, "(changed)");
    assert_not_contains(&rotated, MARKER);
}

#[test]
fn masked_text_applies_again_as_the_stored_value() {
    let sandbox = create_sandbox();
    sandbox.apply(&Team::of_one(SPEC));
    let exported = sandbox.run_ok("get actor ann -o yaml");
    assert_not_contains(&exported, MARKER);
    let apply = |text: &str| sandbox.castctl("apply -f -").input(text).run();
    assert_eq!(apply(&exported).assert_success(), "actor/ann unchanged\n");

    assert_contains(apply(&exported.replace("example.com", "example.org")).assert_exit_code(1), "this mask stands for");
    apply(&exported.replace("Deploy daily", "Deploy weekly")).assert_success();
    sandbox
        .prepare_with_manifest(&Team::of_one(&SPEC.replace("Deploy daily", "Deploy weekly")), "diff")
        .run()
        .assert_success();

    sandbox.write("role.md", "Log in with --password hunter2g first.\nThen work.\n");
    sandbox.castctl("diff -f team.yaml --out plan.json").run().assert_exit_code(1);
    assert_not_contains(sandbox.read("plan.json"), MARKER);
    sandbox.run_ok("apply --plan plan.json");
    sandbox.assert_converged();
}

#[test]
fn a_diagnostic_masks_its_message_and_a_value_whose_flag_is_on_the_line_before() {
    let sandbox = Sandbox::new();
    let actor = "---\napiVersion: castctl.dev/v1\nkind: Actor\nmetadata: {name: bob}\nspec:\n  \
                 reportsTo: ghp_hunter2abcdefghijklmnop\n  args:\n    - --password\n    - hunter2\n";
    let output =
        sandbox.prepare_with_manifest(&format!("{}{actor}", Team::of_one("")), "validate").run().assert_exit_code(1);
    assert_contains(&output, "this looks like a secret");
    assert_not_contains(&output, MARKER);
}
