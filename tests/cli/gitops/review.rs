//! The commands that CI runs: `validate` with machine-readable output, `diff --base` and `render`.

use std::fs;

use super::repository::Repository;
use crate::support::*;

/// A file whose name needs escaping, with one error at line 5, column 8.
fn create_invalid_sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("teams/group.yaml", format_document("Group", "", "crew", "defaults: {runtime: claude}"));
    sandbox.write("teams/a, b.yaml", format_document("Actor", "crew", "ann", "modle: large"));
    sandbox
}

#[track_caller]
fn validate_expecting_failure(sandbox: &Sandbox, format: &str) -> String {
    let result = sandbox.castctl(&format!("validate -f ./teams -o {format}")).run();
    result.assert_exit_code(1);
    result.out
}

#[test]
fn validate_reports_as_json() {
    let sandbox = create_invalid_sandbox();
    let report: Value = validate_expecting_failure(&sandbox, "json").parse().unwrap();
    let [diagnostic] = report["diagnostics"].as_list() else { panic!("{report}") };
    assert_eq!(report["valid"], false);
    assert_eq!([&diagnostic["file"], &diagnostic["severity"]], ["./teams/a, b.yaml", "error"]);
    assert_eq!([&diagnostic["line"], &diagnostic["column"]], [5, 8]);
    assert_contains(diagnostic["help"].as_text(), "model");

    sandbox.write("teams/a, b.yaml", format_document("Actor", "crew", "ann", "env: {API_KEY: hunter2}"));
    let report = sandbox.run_json("validate -f teams");
    assert_eq!(report["valid"], true);
    assert_eq!(report["diagnostics"].collect_field("severity"), ["warning"]);
    for format in ["json", "github", "sarif"] {
        assert_not_contains(validate_expecting_failure(&sandbox, &format!("{format} --strict")), "hunter2");
    }
}

#[test]
fn validate_prints_one_github_annotation_for_each_error() {
    let sandbox = create_invalid_sandbox();
    let annotation = validate_expecting_failure(&sandbox, "github");
    assert!(annotation.starts_with("::error file=teams/a%2C b.yaml,line=5,col=8::"), "{annotation}");
    sandbox.write("teams/a, b.yaml", format_document("Actor", "crew", "ann", r#""x\n::notice::y": 1"#));
    assert_eq!(validate_expecting_failure(&sandbox, "github").lines().count(), 1);
}

#[test]
fn validate_reports_as_sarif() {
    let log: Value = validate_expecting_failure(&create_invalid_sandbox(), "sarif").parse().unwrap();
    let (run, result) = (&log["runs"][0], &log["runs"][0]["results"][0]);
    assert_eq!([&log["version"], &run["tool"]["driver"]["name"], &result["level"]], ["2.1.0", "castctl", "error"]);
    assert_eq!(result["ruleId"], run["tool"]["driver"]["rules"][0]["id"]);
    assert_eq!(
        result["locations"][0]["physicalLocation"],
        json!({"artifactLocation": {"uri": "teams/a%2C%20b.yaml"}, "region": {"startLine": 5, "startColumn": 8}})
    );
}

/// A team whose CLI is not installed in the sandbox, because a review must not depend on the host.
fn build_claude_team(actors: &[(&str, &str)]) -> String {
    let members = actors.iter().map(|(name, spec)| format_document("Actor", "crew", name, spec));
    format_document("Group", "", "crew", "defaults: {runtime: claude}") + &members.collect::<String>()
}

/// A sandbox with two versions of a team, in the directories `old` and `new`.
fn create_sandbox_with_two_versions() -> Sandbox {
    let sandbox = Sandbox::new();
    let unchanged = ("eve", "roleFiles: [role.md]");
    let old = [("ann", "model: small"), ("bob", ""), ("cat", ""), ("fay", "canMessage: []"), unchanged];
    let ann = ("ann", "model: large, permissionMode: bypassPermissions");
    let new =
        [ann, ("bob", "runtime: codex"), ("dan", "role: \"```\\n@everyone\""), ("fay", "canMessage: [ann]"), unchanged];
    for (directory, actors) in [("old", old), ("new", new)] {
        sandbox.write(format!("{directory}/team.yaml"), build_claude_team(&actors));
        sandbox.write(format!("{directory}/role.md"), "Review.");
    }
    sandbox
}

#[test]
fn diff_with_a_base_directory_needs_no_state_or_installed_cli() {
    let sandbox = create_sandbox_with_two_versions();
    for input in ["new", "new/team.yaml"] {
        let diff: Value =
            sandbox.castctl(&format!("diff -f {input} --base old -o json")).run().assert_exit_code(1).parse().unwrap();
        assert_eq!(list_steps(&diff), ["stop cat", "restart ann", "restart bob", "launch dan"]);
        assert_eq!(diff["steps"].collect_field("conversation")[1..3], ["kept", "new"]);
        assert_eq!(diff["permissions"].collect_field("name"), ["ann", "fay"]);
    }
    assert_contains(sandbox.run_ok("diff -f new --base new -o markdown"), "Nothing changes.");
    assert!(!sandbox.state().exists());
}

#[test]
fn a_markdown_diff_lists_restarts_lost_conversations_and_gained_permissions() {
    let comment =
        create_sandbox_with_two_versions().castctl("diff -f new --base old -o markdown").run().assert_exit_code(1);
    let parse_section = |title: &str| -> Vec<_> {
        let (_, rest) = comment.split_once(&format!("**{title}:**\n\n")).unwrap_or_else(|| panic!("{comment}"));
        rest.lines().map_while(|line| Some(line.strip_prefix("- `crew/")?.split_once('`')?.0)).collect()
    };
    assert_eq!(parse_section("Gains permissions"), ["ann", "fay"]);
    assert_eq!(parse_section("Loses its conversation"), ["bob"]);
    assert_eq!(parse_section("Restarts"), ["ann", "bob"]);
    assert_eq!([parse_section("Starts"), parse_section("Stops")], [["dan"], ["cat"]]);
    // The fence is longer than the one in dan's role.
    assert_contains(&comment, "\n````diff\n");
}

#[test]
fn diff_with_a_git_base_reads_that_revision_and_does_not_modify_the_checkout() {
    let sandbox = Sandbox::new();
    let repository = Repository::new(&sandbox, "app");
    repository.write("roles/ann.md", "Plan.");
    repository.push();
    repository.write("teams/team.yaml", &build_claude_team(&[("ann", "roleFiles: [../roles/ann.md]"), ("bob", "")]));
    repository.push();
    let diff = |base: &str| sandbox.castctl(&format!("diff -f app/teams --base {base} -o json")).run();
    diff("origin/main").assert_success();
    assert_eq!(list_steps(&diff("HEAD~1").assert_exit_code(1).parse().unwrap()), ["launch ann", "launch bob"]);

    repository.write("roles/ann.md", "Review.");
    repository.git("add --all");
    assert_eq!(list_steps(&diff("origin/main").assert_exit_code(1).parse().unwrap()), ["restart ann"]);
    assert_eq!(repository.git("status --porcelain"), "M  roles/ann.md");
    assert_contains(diff("no-such-branch").assert_exit_code(2), "neither a directory nor a revision");
}

#[test]
fn rendered_manifests_are_self_contained_and_describe_the_same_launch() {
    let sandbox = Sandbox::new();
    sandbox.write("roles/one.md", "Plan: \"carefully\".\n\n---\n  Indented.\n");
    sandbox.write("roles/two.md", "Révise {{ this }} and ${THAT}.");
    sandbox
        .apply_and_wait(&Team::of_one("role: Lead., roleFiles: [roles/one.md, roles/two.md], env: {API_KEY: hunter2}"));
    let rendered = sandbox.run_ok("render -f team.yaml");
    assert_not_contains(&rendered, "hunter2");
    fs::remove_dir_all(sandbox.work().join("roles")).unwrap();

    sandbox.write("elsewhere/all.yaml", &rendered);
    assert_eq!(sandbox.run_ok("render -f elsewhere"), rendered);
    sandbox.run_ok("apply -f elsewhere --wait");
    sandbox.run_ok("diff -f elsewhere");
    sandbox.actor("ann").wait_for_launch(1);
}

#[test]
fn a_kustomization_in_a_directory_is_skipped() {
    let sandbox = Sandbox::new();
    sandbox.write("teams/team.yaml", build_claude_team(&[("ann", "")]));
    sandbox.write("teams/kustomization.yaml", "resources: [team.yaml]\n");
    assert_contains(sandbox.run_ok("validate -f teams --strict"), "2 objects");
}
