//! Files as people save, type and paste them give the same result as clean ones, or a message that names the cause.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use crate::support::*;

#[track_caller]
fn validate(text: &str, exit_code: i32) -> String {
    let sandbox = Sandbox::new();
    sandbox.write("team.yaml", text);
    sandbox.castctl("validate --strict -f team.yaml").run().assert_exit_code(exit_code)
}

#[test]
fn an_editors_lock_link_is_ignored_and_another_dangling_link_is_not() {
    let sandbox = Sandbox::new();
    sandbox.write("teams/team.yaml", Team::of_one("").to_string());
    symlink("user@host.1234", sandbox.work().join("teams/.#team.yaml")).unwrap();
    symlink(".", sandbox.work().join("teams/.loop")).unwrap();
    sandbox.run_ok("validate -f teams");
    symlink("unmounted", sandbox.work().join("teams/more")).unwrap();
    assert_contains(sandbox.run_failing("validate -f teams"), "teams/more");
}

#[test]
fn a_subagents_front_matter_may_have_values_that_are_not_valid_yaml() {
    let sandbox = Sandbox::new();
    let runtime = r#"subagents: {args: ["--agent={{ subagent.name }}={{ subagent.description }}"]}"#;
    sandbox.write("a.md", "---\nname: fixer\ndescription: Use when: tests fail\n---\nFix.");
    sandbox.write("b.md", "---\nname: linter\ndescription: \"Lint\" is its job\nexamples:\n  - one\n---\nLint.");
    sandbox.apply_and_wait(&Team::of_one("subagents: [{file: a.md}, {file: b.md}]").runtime(runtime));
    let arguments = sandbox.actor("ann").read_last_start()["argv"].clone();
    for expected in ["--agent=fixer=Use when: tests fail", "--agent=linter=\"Lint\" is its job"] {
        assert!(arguments.as_list().contains(&expected.into()), "{arguments}");
    }
}

#[test]
fn an_mcp_server_may_have_the_type_of_mcp_json_which_restarts_nothing() {
    let build_team = |[local, remote]: [&str; 2]| {
        Team::of_one(&format!("mcpServers: {{a: {{{local} command: cat}}, b: {{{remote} url: 'http://127.0.0.1:1'}}}}"))
    };
    let sandbox = Sandbox::with(&build_team(["", ""]));
    assert_eq!(sandbox.diff(&build_team(["type: stdio,", "type: http,"]))["steps"], json!([]));
    assert_contains(validate(&build_team(["", "type: sse,"]).to_string(), 1), "only over streamable HTTP");
    assert_contains(validate(&build_team(["type: http,", ""]).to_string(), 1), "`command` is `stdio`");
}

#[test]
fn a_number_in_quotes_or_with_a_unit_is_named() {
    for amount in ["\"20.5\"", "$20", "'20,5'", "20 USD"] {
        let team = Team::of_one("").group(&format!("budget: {{dailyUsd: {amount}}}"));
        assert_contains(validate(&team.to_string(), 1), "must be a number, but it is text");
    }
}

#[test]
fn a_pasted_character_that_resembles_syntax_is_named() {
    for (line, cause) in [
        ("role\u{a0}: Review", "a no-break space"),
        ("role:\u{a0}Review", "a no-break space"),
        ("\u{200b}role: Review", "a zero-width space"),
        ("role\u{ff1a} Review", "a full-width colon"),
        ("“role”: Review", "a typographic quote"),
        ("model: “sonnet”", "a typographic quote"),
    ] {
        let actor = format!("---\napiVersion: castctl.dev/v1\nkind: Actor\nmetadata: {{name: bob}}\nspec:\n  {line}\n");
        assert_contains(validate(&format!("{}{actor}", Team::of_one("")), 1), cause);
    }
}

#[test]
fn a_misspelt_effort_or_hook_event_gets_a_suggestion() {
    for runtime in ["claude", "codex"] {
        let build_team = |effort: &str, event: &str| {
            Team::of_one(&format!("runtime: {runtime}, effort: {effort}, hooks: [{{event: {event}, command: date}}]"))
        };
        validate(&build_team("high", "Stop").to_string(), 0);
        let output = validate(&build_team("hihg", "Stopp").to_string(), 1);
        assert_contains(&output, "did you mean `high`?");
        assert_contains(&output, "did you mean `Stop`?");
    }
}

#[test]
fn pruning_with_an_empty_input_reports_that_it_is_empty() {
    let sandbox = Sandbox::new();
    sandbox.write("empty.yaml", "# nothing yet\n");
    assert_contains(sandbox.castctl("apply --prune -f empty.yaml").run().assert_exit_code(0), "holds no objects");
}

#[test]
fn a_role_file_that_is_listed_thousands_of_times_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("role.md", "x".repeat(1 << 20));
    sandbox.write("team.yaml", Team::of_one(&format!("roleFiles: [{}]", "role.md, ".repeat(5000))).to_string());
    let output = sandbox.prepare_with_ulimit("-v 2000000", "validate -f team.yaml").run();
    assert_contains(output.assert_exit_code(1), "the maximum is 256");
}

#[test]
fn sarif_and_annotations_have_paths_from_the_root_of_the_repository() {
    let sandbox = Sandbox::new();
    sandbox.write(".git/HEAD", "");
    sandbox.write("teams/team.yaml", "kind: Gruop\n");
    for (format, expected) in [("sarif", "\"uri\": \"teams/team.yaml\""), ("github", "file=teams/team.yaml,")] {
        let output = sandbox.castctl(&format!("validate -o {format} -f")).arg(sandbox.work().join("teams")).run();
        assert_contains(output.assert_exit_code(1), expected);
    }
}

#[test]
fn a_skill_arrives_byte_for_byte_also_through_render() {
    let sandbox = Sandbox::new();
    let mut rng = fastrand::Rng::with_seed(1);
    let files = [
        ("SKILL.md", b"Draw.\n".to_vec()),
        ("fonts/large.ttf", std::iter::repeat_with(|| rng.u8(..)).take(4300 << 10).collect()),
        (".config/.style", b"\xef\xbb\xbf a: b \r\n\t\r\n".to_vec()),
        ("empty", Vec::new()),
        ("run.sh", b"#!/bin/sh\n".to_vec()),
    ];
    for (path, content) in files.iter().chain([&(".git/HEAD", Vec::new())]) {
        sandbox.write(format!("draw/{path}"), content);
    }
    fs::set_permissions(sandbox.work().join("draw/run.sh"), fs::Permissions::from_mode(0o755)).unwrap();
    let team = Team::of_one("skills: [{path: draw}]").runtime("skills: {args: [--skills]}");
    let rendered = sandbox.prepare_with_manifest(&team, "render").run().assert_success();
    sandbox.castctl("apply -f - --wait").input(rendered).run().assert_success();
    let directory = sandbox.state().join("actors/crew/ann/launch/skills/draw");
    for (path, content) in files {
        assert!(fs::read(directory.join(path)).unwrap() == content, "{path} differs");
        assert_eq!(directory.join(path).metadata().unwrap().permissions().mode() & 0o100 != 0, path == "run.sh");
    }
    assert!(!directory.join(".git").exists());
}

#[test]
fn concatenated_files_and_a_whole_number_with_a_fraction_load() {
    let group = format_document("Group", "crew", "crew", "defaults: {update: {maxUnavailable: 2.0}}");
    let actor = format_document("Actor", "crew", "ann", "runtime: custom, command: [sh]");
    validate(&format!("\u{feff}{group}\u{feff}{actor}"), 0);
}

#[test]
fn a_skill_names_each_file_once_and_only_its_own_executables() {
    let skill = "{name: s, files: {SKILL.md: a, b: c}, binaryFiles: {b: AA==}, executables: [run]}";
    let output = validate(&Team::of_one(&format!("skills: [{skill}]")).to_string(), 1);
    assert_contains(&output, "this path is in `files` too");
    assert_contains(&output, "the skill has no such file");
}

#[test]
fn actors_share_one_copy_of_a_skill_which_a_launch_repairs() {
    use std::os::unix::fs::{MetadataExt, PermissionsExt};
    let (sandbox, text) = (Sandbox::new(), "A sentence of the skill.");
    sandbox.write("draw/SKILL.md", text);
    let team = Team::of_one("").actor("bob", "").runtime("skills: {args: [--skills]}").to_string();
    sandbox.apply_and_wait(&team.replace("{runtime: fake}", "{runtime: fake, skills: [{path: draw}]}"));
    let [ann, bob] =
        ["ann", "bob"].map(|it| sandbox.state().join(format!("actors/crew/{it}/launch/skills/draw/SKILL.md")));
    assert_eq!(ann.metadata().unwrap().ino(), bob.metadata().unwrap().ino());
    assert!(ann.metadata().unwrap().permissions().readonly());
    let database = rusqlite::Connection::open(sandbox.state().join("state.db")).unwrap();
    let records: String = database.query_row("SELECT group_concat(record) FROM actors", (), |row| row.get(0)).unwrap();
    assert_not_contains(records, text);

    std::fs::set_permissions(&ann, std::fs::Permissions::from_mode(0o600)).unwrap();
    std::fs::write(&ann, "changed").unwrap();
    sandbox.run_ok("restart bob --wait");
    assert_eq!(sandbox.read(&bob), text);
    sandbox.run_ok("delete group crew");
    assert_eq!(sandbox.state().join("skills").read_dir().unwrap().count(), 0);
}
