//! Checks of Actor fields that need no other object.

use std::collections::BTreeSet;
use std::path::{Component, Path};

use base64::prelude::{BASE64_STANDARD, Engine};

use super::check_exactly_one;
use crate::diagnostic::FieldDiagnostic;
use crate::mask::{contains_secret, format_pointer_segment};
use crate::resolve::{get_skill_name, load_subagent};
use crate::text::{find_confusable_char, truncate_line};
use crate::{ActorSpec, McpServer, Object, SecretSource, Skill};

fn is_valid_name(name: &str) -> bool {
    (1..=64).contains(&name.len())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
        && !name.starts_with('-')
}

pub(super) fn check_fields(object: &Object, spec: &ActorSpec, diagnostics: &mut Vec<FieldDiagnostic>) {
    let base_pointer = object.fields_pointer();
    check_variable_names(&format!("{base_pointer}/env"), spec.env.keys(), diagnostics);
    check_variable_names(&format!("{base_pointer}/secretEnv"), spec.secret_env.keys(), diagnostics);
    for (field, value) in [("model", &spec.model), ("effort", &spec.effort)] {
        if value.as_ref().is_some_and(|value| value.is_empty() || value.starts_with('-')) {
            let message = format!("`{field}` is empty or starts with a hyphen");
            diagnostics.push(FieldDiagnostic::error(
                format!("{base_pointer}/{field}"),
                message,
                "name one, or remove the field; flags go in `args`",
            ));
        }
        if let Some(name) = value.as_deref().and_then(find_confusable_char) {
            let (pointer, message) = (format!("{base_pointer}/{field}"), format!("`{field}` has {name}"));
            diagnostics.push(FieldDiagnostic::error(pointer, message, "it comes from pasted text; type the value"));
        }
    }
    if spec.listen.as_ref().is_some_and(|address| address.parse::<std::net::SocketAddr>().is_err()) {
        diagnostics.push(FieldDiagnostic::error(
            format!("{base_pointer}/listen"),
            "this is not an address with a port",
            "write it as 127.0.0.1:7411",
        ));
    }
    for (name, secret) in spec.secret_env.iter().filter(|(_, secret)| !secret.disabled) {
        let pointer = format!("{base_pointer}/secretEnv{}", format_pointer_segment(name));
        check_secret_source(&pointer, secret, diagnostics);
        if spec.env.contains_key(name) {
            diagnostics.push(FieldDiagnostic::error(pointer, format!("`{name}` is in `env` too"), "keep one of them"));
        }
    }
    for (name, server) in spec.mcp_servers.iter().filter(|(_, server)| !server.disabled) {
        check_mcp_server(
            &format!("{base_pointer}/mcpServers{}", format_pointer_segment(name)),
            name,
            server,
            diagnostics,
        );
    }

    let mut names = BTreeSet::new();
    let mut check_name = |pointer: String, noun: &'static str, name: String| {
        if !is_valid_name(&name) {
            Some(FieldDiagnostic::error(
                pointer,
                format!("`{name}` cannot name a {noun}"),
                "set `name`, with letters, digits, - and _",
            ))
        } else if !names.insert((noun, name.clone())) {
            Some(FieldDiagnostic::error(pointer, format!("there are two {noun}s named `{name}`"), "rename one"))
        } else {
            None
        }
    };
    for (i, subagent) in spec.subagents.iter().flatten().enumerate() {
        let pointer = format!("{base_pointer}/subagents/{i}");
        let source_error =
            check_exactly_one(&pointer, &[("file", subagent.file.is_some()), ("content", subagent.content.is_some())]);
        diagnostics.extend(
            source_error.or_else(|| check_name(pointer, "subagent", load_subagent(subagent, &object.files).name)),
        );
    }
    for (i, skill) in spec.skills.iter().flatten().enumerate() {
        let pointer = format!("{base_pointer}/skills/{i}");
        check_skill_files(&pointer, skill, diagnostics);
        let source_error =
            check_exactly_one(&pointer, &[("path", skill.path.is_some()), ("files", !skill.files.is_empty())]);
        diagnostics.extend(source_error.or_else(|| check_name(pointer, "skill", get_skill_name(skill))));
    }
}

pub(super) fn check_secret_source(pointer: &str, secret: &SecretSource, diagnostics: &mut Vec<FieldDiagnostic>) {
    let sources = [
        ("fromEnv", secret.from_env.is_some()),
        ("fromFile", secret.from_file.is_some()),
        ("fromCommand", secret.from_command.is_some()),
    ];
    diagnostics.extend(check_exactly_one(pointer, &sources));
    if secret.from_env.as_deref().is_some_and(contains_secret) {
        let help = "`fromEnv` takes the name of a variable that holds it";
        diagnostics.push(FieldDiagnostic::error(
            format!("{pointer}/fromEnv"),
            "this looks like the secret itself",
            help,
        ));
    }
}

fn check_skill_files(pointer: &str, skill: &Skill, diagnostics: &mut Vec<FieldDiagnostic>) {
    if !skill.files.is_empty() && !skill.files.contains_key("SKILL.md") {
        diagnostics.push(FieldDiagnostic::error(
            format!("{pointer}/files"),
            "a skill needs a SKILL.md",
            "add it to `files`",
        ));
    }
    for (field, files) in [("files", &skill.files), ("binaryFiles", &skill.binary_files)] {
        for (path, text) in files.iter() {
            let (message, help) = if !is_contained_path(path) {
                ("this path leaves the skill's directory", "use a relative path without ..")
            } else if field == "binaryFiles" && skill.files.contains_key(path) {
                ("this path is in `files` too", "keep one of them")
            } else if field == "binaryFiles" && BASE64_STANDARD.decode(text).is_err() {
                ("this file is not in Base64", "write it on one line, with padding")
            } else {
                continue;
            };
            let file_pointer = format!("{pointer}/{field}{}", format_pointer_segment(path));
            diagnostics.push(FieldDiagnostic::error(file_pointer, message, help).at_key());
        }
    }
    for (index, path) in skill.executables.iter().enumerate() {
        if !skill.files.contains_key(path) && !skill.binary_files.contains_key(path) {
            let (message, help) = ("the skill has no such file", "name a path in `files` or `binaryFiles`");
            diagnostics.push(FieldDiagnostic::error(format!("{pointer}/executables/{index}"), message, help));
        }
    }
}

/// Whether `path` is relative and stays below the directory that it is joined to.
pub fn is_contained_path(path: &str) -> bool {
    !path.is_empty() && Path::new(path).components().all(|part| matches!(part, Component::Normal(_)))
}

fn check_variable_names<'a>(
    pointer: &str,
    names: impl Iterator<Item = &'a String>,
    diagnostics: &mut Vec<FieldDiagnostic>,
) {
    for name in names {
        let (message, help) =
            if name.is_empty() || name.contains(|c: char| c == '=' || c.is_whitespace() || c.is_control()) {
                ("this cannot name a variable".into(), "write it as NAME: value")
            } else if ["CASTCTL_HOME", "CASTCTL_GROUP", "CASTCTL_ACTOR", "CASTCTL_LAUNCH"].contains(&name.as_str()) {
                (format!("castctl sets `{name}` itself"), "remove it")
            } else {
                continue;
            };
        diagnostics
            .push(FieldDiagnostic::error(format!("{pointer}{}", format_pointer_segment(name)), message, help).at_key());
    }
}

fn check_mcp_server(pointer: &str, name: &str, server: &McpServer, diagnostics: &mut Vec<FieldDiagnostic>) {
    if !is_valid_name(name) || name.starts_with(crate::CASTCTL) {
        let help = "use letters, digits, - and _; names that start with `castctl` are the mailbox's";
        diagnostics.push(FieldDiagnostic::error(pointer, format!("`{name}` cannot name an MCP server"), help));
    }
    diagnostics
        .extend(check_exactly_one(pointer, &[("command", server.command.is_some()), ("url", server.url.is_some())]));
    check_variable_names(&format!("{pointer}/env"), server.env.keys(), diagnostics);
    let expected_types: &[_] = if server.command.is_some() { &["stdio"] } else { &["http", "streamable-http"] };
    if let Some(actual) = server.r#type.as_deref().filter(|actual| !expected_types.contains(actual)) {
        let help = match actual {
            "sse" | "ws" => "castctl connects only over streamable HTTP; use that address, with `type: http`",
            _ => "a server with `command` is `stdio`, and one with `url` is `http`",
        };
        let message = format!("this server's `type` cannot be `{}`", truncate_line(actual, 60));
        diagnostics.push(FieldDiagnostic::error(format!("{pointer}/type"), message, help));
    }
    let misplaced_fields = [
        ("args", "command", !server.args.is_empty() && server.command.is_none()),
        ("env", "command", !server.env.is_empty() && server.command.is_none()),
        ("headers", "url", !server.headers.is_empty() && server.url.is_none()),
    ];
    for (field, required_field, _) in misplaced_fields.into_iter().filter(|(.., is_misplaced)| *is_misplaced) {
        diagnostics.push(FieldDiagnostic::error(
            format!("{pointer}/{field}"),
            format!("`{field}` requires `{required_field}`"),
            "remove it",
        ));
    }
    if server.url.as_ref().is_some_and(|url| !["http://", "https://", "${"].iter().any(|start| url.starts_with(start)))
    {
        diagnostics.push(FieldDiagnostic::error(
            format!("{pointer}/url"),
            "this is not an HTTP address",
            "start it with https://",
        ));
    }
}
