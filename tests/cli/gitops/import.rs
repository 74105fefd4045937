//! `import`, on the teams in `tests/fixtures`. Every secret in them holds the word `hunter2`.

use std::path::{Path, PathBuf};

use crate::support::*;

fn get_fixture_path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).canonicalize().unwrap().join("tests/fixtures").join(name)
}

struct Imported {
    manifests: Vec<Value>,
    notes: String,
}

impl Imported {
    /// Imports the fixture at `path`. The result must be valid and contain no secret.
    #[track_caller]
    fn from(tool: &str, path: &str) -> Self {
        let sandbox = Sandbox::new();
        let result = sandbox.castctl(&format!("import {tool}")).arg(get_fixture_path(path)).run();
        assert_not_contains(result.assert_exit_code(0), "hunter2");
        sandbox.castctl("validate -f -").input(result.out.clone()).run().assert_success();
        let documents = result.out.split("---\n").filter(|text| !text.is_empty());
        Self {
            manifests: documents.map(|text| castctl_schema::yaml::from_str(text).unwrap()).collect(),
            notes: result.err,
        }
    }

    #[track_caller]
    fn get_spec(&self, name: &str) -> &Value {
        &self.manifests.iter().find(|it| it["metadata"]["name"] == name).expect("it was imported")["spec"]
    }

    /// The fields that are reported as having no equivalent.
    fn list_dropped_fields(&self) -> Vec<&str> {
        let lines = self.notes.lines().filter_map(|line| line.strip_suffix("` has no equivalent"));
        let mut fields: Vec<_> = lines.filter_map(|line| line.rsplit('`').next()).collect();
        fields.sort_unstable();
        fields
    }
}

#[test]
fn a_teamctl_team_keeps_its_structure_and_settings() {
    let team = Imported::from("teamctl", "teamctl");
    let group = json!({"workspace": get_fixture_path("teamctl").parent(), "foreman": "team-lead", "budget": {"dailyUsd": 12.5}});
    assert_eq!(team.get_spec("shop"), &group);
    let lead = team.get_spec("team-lead");
    assert_eq!([&lead["runtime"], &lead["model"], &lead["effort"]], ["claude", "opus", "high"]);
    assert_eq!(lead["roleFiles"], json!([get_fixture_path("teamctl/roles/lead.md")]));
    assert_eq!(lead["stopGraceSeconds"], 20);
    assert_eq!(team.get_spec("dev")["reportsTo"], "team-lead");
    assert_eq!([&team.get_spec("codex")["extends"], &team.get_spec("dev")["model"]], ["codex", "gpt-5-codex"]);
}

#[test]
fn teamctl_fields_with_no_equivalent_are_reported() {
    assert_eq!(
        Imported::from("teamctl", "teamctl").list_dropped_fields(),
        ["autonomy", "can_broadcast", "channels", "hitl", "interfaces", "name", "rate_limit_patterns", "type"]
    );
}

#[test]
fn teamctl_permissions_are_never_widened() {
    let team = Imported::from("teamctl", "teamctl");
    for (name, mode) in [
        ("team-lead", Value::Null),
        ("dev", json!("attended")),
        ("critic", json!("plan")),
        ("editor", json!("attended")),
        ("scout", Value::Null),
        ("daredevil", json!("bypassPermissions")),
    ] {
        assert_eq!(team.get_spec(name)["permissionMode"], mode, "{name}");
    }
    assert_contains(&team.notes, "`acceptEdits` became `attended`");
    assert_eq!(team.get_spec("dev")["canMessage"], json!(["team-lead"]));
    // In teamctl an empty list allows every actor, whereas an empty `canMessage` allows none.
    assert_eq!(team.get_spec("team-lead")["canMessage"], Value::Null);
    // Its CLI has no read-only mode.
    assert_eq!(team.get_spec("reader")["suspend"], true);
}

#[test]
fn a_teamctl_secret_becomes_a_reference() {
    let team = Imported::from("teamctl", "teamctl");
    let lead = team.get_spec("team-lead");
    assert_eq!(lead["secretEnv"]["TRACKER_TOKEN"], json!({"fromEnv": "TRACKER_TOKEN"}));
    let env = &lead["mcpServers"]["tracker"]["env"];
    assert_eq!([&env["TRACKER_TOKEN"], &env["REGION"]], ["${TRACKER_TOKEN}", "north"]);
    assert_contains(&team.notes, "$TRACKER_TOKEN");
}

#[test]
fn a_cccc_group_keeps_its_structure_and_only_explicit_permission_bypasses() {
    let team = Imported::from("cccc", "cccc/group.yaml");
    assert_eq!(team.get_spec("web-shop"), &json!({"workspace": "/srv/shop", "foreman": "lead"}));
    assert_eq!(team.get_spec("lead")["permissionMode"], Value::Null);
    assert_contains(&team.notes, "lead: CCCC runs claude with everything approved");
    assert_eq!(team.get_spec("lead")["env"], json!({"LOG_LEVEL": "debug"}));
    assert_eq!(team.get_spec("lead")["secretEnv"]["SERVICE_KEY"], json!({"fromEnv": "SERVICE_KEY"}));
    let peer = team.get_spec("peer-1");
    assert_eq!(
        [&peer["runtime"], &peer["permissionMode"], &peer["workdir"]],
        ["codex", "bypassPermissions", "/srv/docs"]
    );
    assert_eq!(team.get_spec("user-agent")["suspend"], true);
    assert_eq!(team.list_dropped_fields(), ["automation", "capability_autoload", "title", "topic"]);
}

#[test]
fn a_secret_inside_an_argument_or_a_value_is_not_printed() {
    let sandbox = Sandbox::new();
    for actor in [
        "command: [agent, --header, 'Authorization: Bearer hunter2']",
        "command: [agent, '--header=X-Api-Key: hunter2']",
        "command: [sh, -c, 'API_KEY=hunter2 agent']",
        "command: [sh, -c, 'exec agent --token hunter2']",
        "command: [agent, 'https://example.com/mcp?region=north&api_key=hunter2']",
        "command: [agent], env: {HEADERS: 'Authorization: Bearer hunter2'}",
        "command: [agent], env: {API_KEY: 'hunter2'}}, {id: [broken",
    ] {
        sandbox.write("group.yaml", format!("group_id: g\nactors: [{{id: ann, runtime: custom, {actor}}}]\n"));
        let result = sandbox.castctl("import cccc group.yaml").run();
        assert_not_contains(result.assert_exit_code(actor.ends_with("broken").into()), "hunter2");
    }
}

#[test]
fn unsupported_input_is_refused_with_the_reason() {
    let sandbox = Sandbox::new();
    assert_contains(sandbox.run_failing("import teamctl ."), "there is no .team/team-compose.yaml");
    sandbox.write(".team/team-compose.yaml", "version: '3.0.0'\n");
    assert_contains(sandbox.run_failing("import teamctl ."), "only version 2");
    assert_contains(sandbox.run_failing("import cccc .team/team-compose.yaml"), "not a CCCC group.yaml");
}

#[test]
fn applying_a_teamctl_file_points_to_import() {
    let sandbox = Sandbox::new();
    for file in ["teamctl/team-compose.yaml", "teamctl/projects/shop.yaml"] {
        assert_contains(
            sandbox.castctl("apply -f").arg(get_fixture_path(file)).run().assert_exit_code(1),
            "castctl import teamctl",
        );
    }
}
