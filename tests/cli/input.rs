//! Reading manifests: the accepted formats, and the diagnostics for invalid input.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::*;

const INVALID_MANIFEST: &str = "\
apiVersion: castctl.dev/v1
kind: Group
metadata: {name: crew}
spec:
  foreman: anne
---
apiVersion: castctl.dev/v1
kind: Actor
metadata: {name: ann}
spec:
  runtime: claude
  modle: large
  restartPolicy: Sometimes
  roleFiles: [missing.md]
---
apiVersion: castctl.dev/v1
kind: Actor
metadata: {name: bob}
spec:
  runtime: cluade
";

const VALID_MANIFEST: &str = "\
apiVersion: castctl.dev/v1
kind: Group
metadata: {name: crew}
---
apiVersion: castctl.dev/v1
kind: Actor
metadata: {name: ann}
spec:
  runtime: custom
  command: [sh]
  args: [sh]
  role: |
    Café
    owner
";

fn list_entries(directory: &str) -> Vec<PathBuf> {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join(directory);
    fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn five_errors_are_reported_with_their_positions_and_apply_changes_nothing() {
    let sandbox = Sandbox::with(&Team::of_one("suspend: true"));
    let before = sandbox.run_json("get all")["items"].collect_field("spec");
    let output = sandbox.prepare_with_manifest(&INVALID_MANIFEST, "validate").run().assert_exit_code(1);
    for position in ["5:12", "12:3", "13:18", "14:15", "20:12"] {
        assert_contains(&output, format!("team.yaml:{position}"));
    }
    for part in ["5 errors", "modle: large", "`model`", "`claude`", "`ann`"] {
        assert_contains(&output, part);
    }
    let report: Value = sandbox.castctl("validate -f team.yaml -o json").run().assert_exit_code(1).parse().unwrap();
    assert_eq!(report["diagnostics"].collect_field("line"), [5, 12, 13, 14, 20]);

    sandbox.castctl("diff -f team.yaml").run().assert_exit_code(2);
    assert_contains(sandbox.run_failing("apply -f team.yaml"), "5 errors");
    assert_eq!(sandbox.run_json("get all")["items"].collect_field("spec"), before);
}

#[test]
fn invalid_references_and_malformed_files_are_errors_that_start_nothing() {
    let sandbox = Sandbox::new();
    let cycle = Team::of_one("dependsOn: [bob]").actor("bob", "dependsOn: [ann]").to_string();
    let duplicate = format!("{}{}", Team::of_one(""), format_document("Actor", "crew", "ann", ""));
    let badly_named = Team::named("crew").actor("Not_A_Label", "").to_string();
    let nested = "[".repeat(10_000);
    for text in [&cycle, &duplicate, &badly_named, &nested, "a: [", "a: 1\na: 2", "\0", "- 1", "kind: Pod"] {
        assert_contains(sandbox.prepare_with_manifest(&text, "apply").run().assert_exit_code(1), "team.yaml");
    }
    sandbox.prepare_with_manifest(&"# nothing\n", "apply").run().assert_exit_code(1);
    assert_contains(sandbox.run_failing("apply -f absent.yaml"), "absent.yaml");
    assert!(!sandbox.state().exists());
}

#[test]
fn every_encoding_and_syntax_of_a_team_validates_renders_and_diffs_the_same() {
    let sandbox = Sandbox::new();
    let utf16 =
        |order: fn(u16) -> [u8; 2]| format!("\u{feff}{VALID_MANIFEST}").encode_utf16().flat_map(order).collect();
    let object = |kind, name| json!({"apiVersion": "castctl.dev/v1", "kind": kind, "metadata": {"name": name}});
    let (group, mut actor) = (object("Group", "crew"), object("Actor", "ann"));
    actor["spec"] = json!({"runtime": "custom", "command": ["sh"], "args": ["sh"], "role": "Café\nowner\n"});
    let list = json!({"apiVersion": "v1", "kind": "List", "items": [group, actor]});
    let variants: [(&str, Vec<u8>); 10] = [
        ("BOM", format!("\u{feff}{VALID_MANIFEST}").into()),
        ("CRLF", VALID_MANIFEST.replace('\n', "\r\n").into()),
        ("UTF-16LE", utf16(u16::to_le_bytes)),
        ("UTF-16BE", utf16(u16::to_be_bytes)),
        (
            "anchors",
            VALID_MANIFEST
                .replace("command: [sh]", "command: &shell [sh]")
                .replace("args: [sh]", "args: *shell")
                .into(),
        ),
        ("comments", format!("# Équipe\n{}", VALID_MANIFEST.replace("[sh]\n", "[sh]  # a: [\n# kind: Pod\n")).into()),
        ("merge key", VALID_MANIFEST.replace("runtime: custom", "<<: {runtime: custom}").into()),
        ("empty documents", format!("---\n# none\n---\n{VALID_MANIFEST}---\n").into()),
        ("JSON documents", format!("{group}\n---\n{actor}").into()),
        ("List", format!("{list:#}").into()),
    ];
    for (verb, code) in [("validate --strict", 0), ("render", 0), ("diff -o json", 1)] {
        let expected = sandbox.prepare_with_manifest(&VALID_MANIFEST, verb).run().assert_exit_code(code);
        for (name, bytes) in &variants {
            sandbox.write("team.yaml", bytes);
            assert_eq!(
                sandbox.castctl(&format!("{verb} -f team.yaml")).run().assert_exit_code(code),
                expected,
                "{name}"
            );
            let piped = sandbox.castctl(&format!("{verb} -f -")).input(bytes.clone());
            assert_eq!(piped.run().assert_exit_code(code), expected, "{name} on stdin");
        }
    }
}

#[test]
fn paths_with_spaces_or_accents_work_as_plain_ones_do() {
    let sandbox = Sandbox::new();
    let validate_and_render = |name: &str| {
        sandbox.write(format!("{name}/{name}.md"), "\u{feff}Review it.\r\n");
        sandbox.write(format!("{name}/{name}.yaml"), format!("{VALID_MANIFEST}  roleFiles: [{name}.md]\n"));
        let run =
            |verb, path: &str| sandbox.castctl(verb).arg("-f").arg(path).run().assert_success().replace(name, "NAME");
        [name, &format!("{name}/{name}.yaml")].map(|path| [run("validate --strict", path), run("render", path)])
    };
    let expected = validate_and_render("ordinary");
    assert_contains(&expected[0][1], "Review it.");
    for name in ["my team", "\u{e9}quipe", "e\u{301}quipe 漢"] {
        assert_eq!(validate_and_render(name), expected, "{name}");
    }
}

#[test]
fn a_typo_is_reported_with_its_line() {
    let sandbox = Sandbox::new();
    let cases = [
        ("\targs: [sh]", "a tab indents this line"),
        ("  command: [sh]", "duplicate key `command`"),
        ("  Args: [sh]", "did you mean `args`?"),
        ("  model: 1.10", "quotes"),
        ("  env: {VERSION: 1.10}", "quotes"),
    ];
    for (line, expected_message) in cases {
        for verb in ["validate", "render"] {
            let result = sandbox.prepare_with_manifest(&VALID_MANIFEST.replace("  args: [sh]", line), verb).run();
            assert_contains(result.assert_exit_code(1), expected_message);
            assert_contains(result.assert_exit_code(1), "team.yaml:11:");
            assert_not_contains(&result.out, "kind:");
        }
    }
}

#[test]
fn every_example_is_valid() {
    let (sandbox, mut directories) = (Sandbox::new(), list_entries("examples"));
    directories.retain(|path| path.is_dir());
    assert!(!directories.is_empty());
    for directory in directories {
        sandbox.castctl("validate -f").arg(directory).run().assert_success();
    }
}

#[test]
fn every_built_in_runtime_is_listed_and_valid_as_a_users_own() {
    let sandbox = Sandbox::new();
    sandbox.write("group.yaml", format_document("Group", "crew", "crew", ""));
    let (listed, files) = (sandbox.run_ok("get runtimes -o name"), list_entries("manifests/runtimes"));
    assert_eq!(listed.lines().count(), files.len());
    for file in files {
        let name = file.file_stem().unwrap().to_str().unwrap();
        assert_contains(&listed, format!("runtime/{name}\n"));
        let manifest = fs::read_to_string(&file).unwrap().replacen(&format!("name: {name}"), "name: mine", 1);
        // Only `custom` itself may name no program.
        let manifest =
            if name == "custom" { format_document("Runtime", "crew", "mine", "extends: custom") } else { manifest };
        sandbox.castctl("validate --strict -f group.yaml -f -").input(manifest).run().assert_success();
    }
}

#[test]
fn init_writes_a_valid_team_for_whatever_is_installed_and_overwrites_nothing() {
    let sandbox = Sandbox::new();
    sandbox.run_ok("init My_Project");
    sandbox.run_ok("validate --strict -f My_Project");
    sandbox.run_ok("apply -f My_Project --wait");
    assert_eq!(sandbox.run_ok("get groups -o name"), "group/my-project\n");
    assert_eq!(
        sandbox.castctl("send lead --wait").arg("two\nlines, C:\\new").run().assert_success(),
        "got: two\nlines, C:\\new\n"
    );

    for spec in sandbox.run_json("get runtimes")["items"].collect_field("spec") {
        if let Some(binary) = spec["binary"].as_str() {
            sandbox.install_script(binary, "exit 1");
        }
    }
    sandbox.run_ok("init all");
    sandbox.run_ok("validate -f all");
    assert_contains(sandbox.read("all/team.yaml"), "runtime: claude");
    assert_contains(sandbox.read("all/team.yaml"), "$schema=castctl.schema.json");
    sandbox.read("all/castctl.schema.json").parse::<Value>().unwrap();

    sandbox.write("all/team.yaml", "mine");
    sandbox.run_failing("init all");
    assert_eq!(sandbox.read("all/team.yaml"), "mine");
}
