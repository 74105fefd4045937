//! Input that exceeds a limit is refused with bounded memory and time.

use std::fmt::Write;

use crate::support::*;

/// A gibibyte of address space, and as many seconds of CPU as an unoptimised build needs.
const ULIMITS: &str = "-v 1048576; ulimit -t 30";

#[track_caller]
fn assert_refused(text: &str, limit: &str) {
    let sandbox = Sandbox::new();
    sandbox.write("team.yaml", text);
    for verb in ["validate", "render"] {
        assert_contains(
            sandbox.prepare_with_ulimit(ULIMITS, &format!("{verb} -f team.yaml")).run().assert_exit_code(1),
            limit,
        );
    }
}

/// A document whose aliases expand to 10 to the power of `levels` values.
fn build_nested_aliases(levels: usize) -> String {
    (1..=levels).fold("---\na0: &a0 x\n".into(), |mut text, level| {
        writeln!(text, "a{level}: &a{level} [{}]", format!("*a{}, ", level - 1).repeat(10)).unwrap();
        text
    })
}

fn build_aliased_text(kibibytes: usize, alias_count: usize) -> String {
    format!("---\na: &a {}\nb: [{}]\n", "x".repeat(kibibytes << 10), "*a, ".repeat(alias_count))
}

#[test]
fn an_oversized_or_infinite_file_is_refused() {
    assert_refused(&"#".repeat((32 << 20) + 1), "larger than 32768 KiB");
    let sandbox = Sandbox::new();
    for line in ["validate -f /dev/zero", "render -f - </dev/zero"] {
        assert_contains(sandbox.prepare_with_ulimit(ULIMITS, line).run().assert_exit_code(1), "larger than 32768 KiB");
    }
}

#[test]
fn an_oversized_role_file_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("role.md", "x".repeat((1 << 20) + 1));
    sandbox.write("team.yaml", Team::of_one("roleFiles: [role.md]").to_string());
    for line in ["validate -f team.yaml", "render -f team.yaml"] {
        assert_contains(sandbox.prepare_with_ulimit(ULIMITS, line).run().assert_exit_code(1), "larger than 1024 KiB");
    }
}

#[test]
fn excessive_nesting_is_refused() {
    for opener in ["[", "{a: ", "- "] {
        assert_refused(&opener.repeat(100_000), "deeper than 32 levels");
    }
}

#[test]
fn a_document_with_too_many_values_is_refused() {
    assert_refused(&"- 1\n".repeat(60_000), "at most 50000 values");
}

#[test]
fn aliases_that_expand_beyond_the_document_limit_are_refused() {
    assert_refused(&build_nested_aliases(12), "aliases included");
    assert_refused(&build_aliased_text(100, 30_000), "aliases included");
}

#[test]
fn aliases_that_expand_beyond_the_file_limit_are_refused() {
    assert_refused(&build_nested_aliases(4).repeat(5000), "a file holds at most");
    assert_refused(&build_aliased_text(4, 900).repeat(1000), "a file holds at most");
}

#[test]
fn too_many_documents_are_refused() {
    assert_refused(&"---\n".repeat(100_001), "more than 100000 documents");
}

fn build_runtime_with_template(template: &str) -> String {
    format!(
        "apiVersion: castctl.dev/v1\nkind: Group\nmetadata: {{name: g}}\n---\n\
        apiVersion: castctl.dev/v1\nkind: Runtime\nmetadata: {{name: long, namespace: g}}\n\
        spec: {{binary: sh, args: [\"{template}\"]}}\n"
    )
}

#[test]
fn a_template_with_too_many_tokens_is_refused() {
    for operation in ["+1", " or 1", "|trim", ".a", "[0]", " if 1"] {
        let template = format!("{{{{ 1{} }}}}", operation.repeat(20_000));
        assert_refused(&build_runtime_with_template(&template), "more than 4000 tokens");
    }
}

#[test]
fn a_template_at_the_token_limit_is_applied() {
    let sandbox = Sandbox::new();
    sandbox.write("team.yaml", build_runtime_with_template(&format!("{{{{ 1{} }}}}", "+1".repeat(1998))));
    assert_contains(sandbox.run_ok("apply -f team.yaml"), "runtime/long created");
}
