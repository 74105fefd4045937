//! Checks of a Runtime's patterns, templates and version.

use semver::{Version, VersionReq};
use serde_json::Value;

use super::check_exactly_one;
use crate::diagnostic::FieldDiagnostic;
use crate::mask::format_pointer_segment;
use crate::{RuntimeSpec, template, text};

/// The fields that hold regular expressions, besides those of the blockers.
const PATTERN_FIELDS: [&str; 14] = [
    "terminal/ready",
    "terminal/busy",
    "session/openFile",
    "session/screen",
    "session/rejected",
    "session/resetModel/ownArgs",
    "headless/failureText",
    "approvals/dialog",
    "idleReport",
    "autoFallback/screen",
    "login/loggedOut",
    "login/otherCredentials",
    "login/replacedBy",
    "metering/subagentEnd",
];

/// The parsed `version` field of a Runtime.
pub enum VersionRule<'a> {
    Exact(&'a str),
    Range(VersionReq),
}

impl<'a> VersionRule<'a> {
    /// A version with three components is exact. One with fewer, such as `2.1`, is a range over the omitted components.
    pub fn parse(text: &'a str) -> Result<Self, semver::Error> {
        match text.starts_with(|c: char| c.is_ascii_digit()) {
            true if text.split('.').count() > 2
                && text.chars().all(|c| c.is_ascii_alphanumeric() || ".-+".contains(c))
                && !text.ends_with('x') =>
            {
                Ok(Self::Exact(text))
            }
            true => VersionReq::parse(&format!("={text}")).map(Self::Range),
            false => VersionReq::parse(text).map(Self::Range),
        }
    }

    pub fn accepts(&self, version: &str) -> bool {
        match self {
            Self::Exact(exact) => *exact == version,
            Self::Range(range) => {
                let mut numbers = version.split(['.', '-', '+']).map(|part| part.parse().unwrap_or(0));
                let mut next = || numbers.next().unwrap_or(0);
                range.matches(&Version::new(next(), next(), next()))
            }
        }
    }
}

pub(super) fn check_fields(spec: &RuntimeSpec, json: &Value, diagnostics: &mut Vec<FieldDiagnostic>) {
    if let Some(Err(error)) = spec.version.as_deref().map(VersionRule::parse) {
        let help = "write a version such as \"1.2.3\", or a range such as \">=1.2, <2\"";
        diagnostics.push(FieldDiagnostic::error("/spec/version", format!("this is not a version: {error}"), help));
    }
    if let Some(package) = &spec.package {
        diagnostics.extend(check_exactly_one(
            "/spec/package",
            &[("npm", package.npm.is_some()), ("pypi", package.pypi.is_some())],
        ));
    }
    let route_fields = ["allow", "deny"].into_iter().flat_map(|effect| {
        let rule_types = json["permissionRules"][effect].as_object().into_iter().flat_map(|routes| routes.keys());
        rule_types.map(move |rule_type| format!("permissionRules/{effect}/{rule_type}/conflictingArgs"))
    });
    let field_patterns = (PATTERN_FIELDS.into_iter().map(String::from).chain(route_fields))
        .filter_map(|path| Some((path.clone(), json.pointer(&format!("/{path}"))?.as_str()?)));
    let blocker_patterns = spec
        .blockers
        .iter()
        .enumerate()
        .map(|(i, blocker)| (format!("blockers/{i}/pattern"), blocker.pattern.as_str()));
    for (path, pattern) in field_patterns.chain(blocker_patterns) {
        if let Err(error) = regex::Regex::new(pattern) {
            let cause = error.to_string().lines().last().unwrap_or_default().replace("error: ", "");
            let help = "put a backslash before a literal ( ) [ ] ? * + or |";
            diagnostics.push(FieldDiagnostic::error(
                format!("/spec/{path}"),
                format!("this is not a regular expression: {cause}"),
                help,
            ));
        }
    }
    for (field, value) in json.as_object().into_iter().flatten() {
        if !["terminal", "blockers", "installHint", "login", "idleReport", "autoFallback", "approvals"]
            .contains(&field.as_str())
        {
            check_templates(&format!("/spec/{field}"), value, diagnostics);
        }
    }
    for field in ["required", "credentialsFile", "settingsFiles", "stateFiles"] {
        check_templates(&format!("/spec/login/{field}"), &json["login"][field], diagnostics);
    }
}

fn check_templates(pointer: &str, value: &Value, diagnostics: &mut Vec<FieldDiagnostic>) {
    match value {
        Value::String(source) if template::exceeds_token_limit(source) => diagnostics.push(FieldDiagnostic::error(
            pointer,
            format!("this template has more than {} tokens", template::MAX_TOKENS),
            "shorten its expressions",
        )),
        Value::String(source) => match template::find_unknown_names(source) {
            Ok(names) => diagnostics.extend(names.iter().map(|name| {
                FieldDiagnostic::error(
                    pointer,
                    format!("a template cannot use `{name}`"),
                    text::suggest(name, template::VARIABLES),
                )
            })),
            Err(error) => {
                let message = format!("this is not a template: {}", error.detail().unwrap_or("syntax error"));
                diagnostics.push(FieldDiagnostic::error(pointer, message, "write a value as {{ model }}"));
            }
        },
        Value::Array(items) => {
            items
                .iter()
                .enumerate()
                .for_each(|(i, item)| check_templates(&format!("{pointer}/{i}"), item, diagnostics));
        }
        Value::Object(entries) => {
            for (key, value) in entries {
                let child_pointer = format!("{pointer}{}", format_pointer_segment(key));
                if pointer.ends_with("/files") && !super::actor::is_contained_path(key) {
                    diagnostics.push(
                        FieldDiagnostic::error(
                            &child_pointer,
                            "this path leaves the launch's directory",
                            "use a relative path without ..",
                        )
                        .at_key(),
                    );
                }
                check_templates(&child_pointer, &key.as_str().into(), diagnostics);
                check_templates(&child_pointer, value, diagnostics);
            }
        }
        _ => {}
    }
}

/// Checks a Runtime after its `extends` chain is merged.
pub(super) fn check_merged(spec: &RuntimeSpec) -> Vec<FieldDiagnostic> {
    let mut diagnostics = Vec::new();
    if spec.binary.is_none() && spec.extends.is_none() && spec.runner != Some(crate::Runner::External) {
        diagnostics.push(FieldDiagnostic::error(
            "/spec/binary",
            "a Runtime needs `binary` or `extends`",
            "name its program, or the Runtime to start from",
        ));
    }
    if spec.managed == Some(true) {
        if spec.package.is_none() {
            diagnostics.push(FieldDiagnostic::error(
                "/spec/managed",
                "`managed` requires `package`",
                "add `package: {npm: NAME}` or `{pypi: NAME}`",
            ));
        }
        if !matches!(spec.version.as_deref().map(VersionRule::parse), Some(Ok(VersionRule::Exact(_)) | Err(_))) {
            diagnostics.push(FieldDiagnostic::error(
                "/spec/version",
                "a managed Runtime needs an exact version",
                "set `version: \"1.2.3\"`",
            ));
        }
    } else if spec.version.is_some() && spec.version_args.is_none() {
        diagnostics.push(FieldDiagnostic::error(
            "/spec/version",
            "`version` requires `versionArgs`",
            "add `versionArgs: [--version]`",
        ));
    }
    let mut fields = serde_json::json!(spec);
    if let Some(report) = &spec.cost_report {
        fields["costReport"] = Value::Null;
        if !spec.documents.contains_key(&report.document) {
            let message = format!("no document is named `{}`", report.document);
            diagnostics.push(FieldDiagnostic::error("/spec/costReport/document", message, "add it to `documents`"));
        }
    }
    check_document_names("/spec", &fields, spec, &mut diagnostics);
    diagnostics
}

fn check_document_names(pointer: &str, value: &Value, spec: &RuntimeSpec, diagnostics: &mut Vec<FieldDiagnostic>) {
    for (key, value) in value.as_object().into_iter().flatten() {
        let pointer = format!("{pointer}{}", format_pointer_segment(key));
        if key != "merge" {
            check_document_names(&pointer, value, spec, diagnostics);
            continue;
        }
        for name in value
            .as_object()
            .into_iter()
            .flat_map(|it| it.keys())
            .filter(|name| !spec.documents.contains_key(*name) && *name != "protocol")
        {
            diagnostics.push(FieldDiagnostic::error(
                format!("{pointer}{}", format_pointer_segment(name)),
                format!("no document is named `{name}`"),
                "add it to `documents`",
            ));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_version_is_exact_and_a_partial_version_is_a_range() {
        let accepts = |rule, version| VersionRule::parse(rule).unwrap().accepts(version);
        assert!(accepts("0.177.4", "0.177.4") && !accepts("0.177.4", "0.177.5"));
        assert!(accepts("2.1", "2.1.358") && !accepts("2.1", "2.2.0"));
        assert!(accepts(">=0.170", "0.177.4-beta.1") && !accepts(">=0.170", "0.99.0"));
        assert!(accepts(">=2026.1", "2026.09.02-abc"));
    }
}
