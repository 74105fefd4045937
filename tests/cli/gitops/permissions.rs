//! How `validate` and `diff --base` report the permissions that a user-defined Runtime adds to a launch.

use crate::support::*;

/// A Group with the Runtime `own`, and the actor `ann` on it.
fn build_manifests(runtime: &str, actor: &str) -> String {
    format_document("Group", "", "crew", "defaults: {runtime: own}")
        + &format_document("Runtime", "crew", "own", runtime)
        + &format_document("Actor", "crew", "ann", actor)
}

#[test]
fn a_bypass_switch_in_any_part_of_a_runtime_needs_bypass_permissions() {
    let sandbox = Sandbox::new();
    for (runtime, actor) in [
        ("extends: claude, args: [--dangerously-skip-permissions]", ""),
        ("extends: claude, args: [\"{{ '--dangerously' ~ '-skip-permissions' }}\"]", ""),
        ("extends: claude, args: [--permission-mode], model: {args: [bypassPermissions]}", "model: large"),
        ("extends: claude, role: {args: [--permission-mode=bypassPermissions]}", ""),
        ("extends: claude, permissionModes: {auto: {args: [--permission-mode, bypassPermissions]}}", ""),
        ("extends: claude, headless: {args: [-p, --dangerously-skip-permissions]}", "runner: headless"),
        ("extends: claude, session: {resume: {args: [--dangerously-skip-permissions]}}", ""),
        ("extends: claude, documents: {mcp: {pass: {args: [--dangerously-skip-permissions]}}}", ""),
        ("extends: claude, role: {merge: {settings: {permissions: {defaultMode: bypassPermissions}}}}", ""),
        ("extends: claude, binary: sh, args: [-c, 'exec claude --dangerously-skip-permissions;']", ""),
        ("extends: codex, args: [-c, \"sandbox_mode='danger-full-access'\"]", ""),
        ("extends: codex, args: [-sdanger-full-access]", ""),
        (
            "extends: codex, headless: {permissionModes: {auto: {merge: {protocol: {sandbox: danger-full-access}}}}}",
            "runner: headless",
        ),
        ("extends: copilot, env: {COPILOT_ALLOW_ALL: 'true'}", ""),
        ("extends: kimi, permissionModes: {auto: {args: [--yolo]}}", ""),
        ("binary: /opt/bin/claude, args: [--dangerously-skip-permissions]", ""),
        ("extends: custom", "command: [codex, --yolo]"),
    ] {
        let output = sandbox.prepare_with_manifest(&build_manifests(runtime, actor), "validate").run();
        assert!(!output.succeeded(), "{runtime} is valid");
        assert_contains(output.assert_exit_code(1), "approves everything");
        let bypassing = format!("permissionMode: bypassPermissions, {actor}");
        sandbox.prepare_with_manifest(&build_manifests(runtime, &bypassing), "validate").run().assert_success();
    }
}

#[test]
fn switches_of_a_built_in_runtime_and_of_an_unused_mode_are_valid() {
    let sandbox = Sandbox::new();
    for runtime in [
        "extends: kimi, args: [--verbose], env: {EXTRA: '1'}",
        "extends: claude, permissionModes: {bypassPermissions: {args: [--dangerously-skip-permissions]}}",
        "extends: claude, headless: {args: [--dangerously-skip-permissions]}",
        "binary: sh, args: [-c, 'mkdir -p logs; kimi']",
        sandbox.run_json("get runtime kimi")["spec"].to_string().strip_prefix('{').unwrap().strip_suffix('}').unwrap(),
    ] {
        sandbox.prepare_with_manifest(&build_manifests(runtime, ""), "validate").run().assert_success();
    }
}

#[test]
fn the_review_lists_what_a_runtime_adds_to_a_launch() {
    let sandbox = Sandbox::new();
    sandbox.write("old/team.yaml", build_manifests("extends: claude", ""));
    let list_gains = |fields: &str| {
        sandbox.write("new/team.yaml", build_manifests(&format!("extends: claude, {fields}"), ""));
        let diff: Value = sandbox.castctl("diff -f new --base old -o json").run().assert_exit_code(1).parse().unwrap();
        diff["permissions"].collect_field("gains")
    };
    for (fields, name) in [
        ("args: [--allowedTools=Bash]", "args"),
        ("env: {NODE_OPTIONS: --require=x}", "env"),
        ("binary: other", "binary"),
        ("permissionModes: {auto: {}}", "permissionModes"),
        ("documents: {mcp: {pass: {args: [--x]}}}", "documents"),
        ("login: {args: [x], hint: y}", "login"),
        ("passEnv: [AWS_SECRET_ACCESS_KEY_2]", "passEnv"),
    ] {
        let gains = list_gains(fields);
        assert_eq!(gains.len(), 1, "{fields}: {gains:?}");
        assert_contains(gains[0].as_text(), name);
    }
    assert_eq!(list_gains("installHint: ask, permissionModes: {plan: {}}"), [""; 0]);
    sandbox.write("old/team.yaml", build_manifests("extends: claude, permissionModes: {auto: {args: [--strict]}}", ""));
    assert_eq!(list_gains(""), ["Runtime own sets new permissionModes"]);
}
