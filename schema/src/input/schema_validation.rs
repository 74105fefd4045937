//! Validates one document against the JSON Schema of its kind, and converts each violation to a diagnostic.

use serde_json::{Value, json};

use super::violations::{Rule, Violation, find_violations};
use crate::diagnostic::FieldDiagnostic;
use crate::mask::format_pointer_segment;
use crate::text::{find_closest, suggest, truncate_line};
use crate::{API_VERSION, Kind, Object, json_schema};

#[derive(Default)]
pub(super) struct ValidatedDocument {
    /// The object without its invalid fields.
    pub object: Option<Object>,
    pub diagnostics: Vec<FieldDiagnostic>,
    pub invalid_pointers: Vec<String>,
}

/// Generates the Group and Actor schemas on another thread, while this one reads the YAML.
pub(super) fn warm_up() {
    let _ = std::thread::Builder::new().spawn(|| [Kind::Group, Kind::Actor].map(json_schema::get_schema));
}

pub(super) fn check(mut document: Value) -> ValidatedDocument {
    let kind = match parse_kind(&document) {
        Ok(kind) => kind,
        Err(diagnostic) => return ValidatedDocument { diagnostics: vec![diagnostic], ..ValidatedDocument::default() },
    };
    let schema = json_schema::get_schema(kind);
    normalize_fields(&mut document, schema);
    let mut validated = ValidatedDocument::default();
    let mut dropped = Vec::new();
    for violation in find_violations(&document, schema) {
        report_violation(&violation, schema, &mut validated, &mut dropped);
    }
    for pointer in dropped {
        validated.invalid_pointers.push(drop_field(&mut document, &pointer));
    }
    if let Some(metadata) = document["metadata"].as_object_mut() {
        metadata.retain(|key, _| key != "generation" && key != "creationTimestamp");
    }
    if document["metadata"]["name"].is_string() {
        let spec = Some(document["spec"].take()).filter(Value::is_object).unwrap_or_else(|| json!({}));
        let parts = [("kind", json!(kind)), ("metadata", document["metadata"].take()), ("spec", spec)];
        match serde_json::from_value(parts.into_iter().collect()) {
            Ok(object) => validated.object = Some(object),
            Err(error) => {
                validated.diagnostics.push(FieldDiagnostic::error("/spec", error.to_string(), "see `castctl explain`"));
            }
        }
    }
    validated
}

fn parse_kind(document: &Value) -> Result<Kind, FieldDiagnostic> {
    const KINDS: [&str; Kind::APPLICABLE.len()] = ["Group", "Actor", "ActorSet", "Task", "Schedule", "Runtime"];
    let header_help =
        format!("a manifest starts with `apiVersion: {API_VERSION}` and a `kind`, such as `Group` or `Actor`");
    let Some(fields) = document.as_object() else {
        return Err(FieldDiagnostic::error("", "this is not a manifest", header_help));
    };
    match fields.get("kind") {
        Some(kind) => serde_json::from_value(kind.clone()).map_err(|_| {
            let kind = kind.as_str().unwrap_or_default();
            FieldDiagnostic::error("/kind", format!("unknown kind `{}`", truncate_line(kind, 60)), suggest(kind, KINDS))
        }),
        None if ["managers", "workers", "projects", "broker"].iter().any(|field| fields.contains_key(*field)) => {
            Err(FieldDiagnostic::error(
                "",
                "this is a teamctl file",
                "turn it into manifests with `castctl import teamctl FOLDER`",
            ))
        }
        None if fields.contains_key("format") && fields.contains_key("steps") => Err(FieldDiagnostic::error(
            "",
            "this is a saved plan",
            "give it to `apply --plan`, and keep it out of this directory",
        )),
        None if fields.contains_key("group_id") => Err(FieldDiagnostic::error(
            "",
            "this is a CCCC file",
            "turn it into manifests with `castctl import cccc FILE`",
        )),
        None => Err(match find_closest("kind", fields.keys().map(String::as_str)) {
            Some(typo) => FieldDiagnostic::error(
                format_pointer_segment(typo),
                format!("unknown field `{typo}`"),
                "did you mean `kind`?",
            )
            .at_key(),
            None => FieldDiagnostic::error("", "this document has no `kind`", header_help),
        }),
    }
}

/// Removes null fields, as Kubernetes does. A null `canMessage` is kept, because it could mean either "everyone" or
/// "nobody". It also converts `2.0` to an integer where the schema has one, since that accepts both.
fn normalize_fields(value: &mut Value, schema: &Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| normalize_fields(item, &schema["items"])),
        Value::Object(entries) => entries.retain(|key, value| {
            let field = schema["properties"].get(key);
            normalize_fields(value, field.unwrap_or(&schema["additionalProperties"]));
            !(value.is_null() && field.is_some() && key != "canMessage")
        }),
        Value::Number(number) if number.is_f64() && schema["type"] == "integer" => {
            *number = number.as_f64().and_then(|float| float.to_string().parse().ok()).unwrap_or(number.clone());
        }
        _ => {}
    }
}

/// Removes the field at `pointer`, or the list that contains the item at `pointer`. Returns the pointer of the removed
/// field.
fn drop_field(document: &mut Value, mut pointer: &str) -> String {
    while let Some((parent, segment)) = pointer.rsplit_once('/') {
        if let Some(Value::Object(entries)) = document.pointer_mut(parent) {
            entries.retain(|key, _| format_pointer_segment(key)[1..] != *segment);
            break;
        }
        pointer = parent;
    }
    pointer.into()
}

fn report_violation(
    Violation { pointer, value, schema, rule }: &Violation,
    root: &Value,
    validated: &mut ValidatedDocument,
    dropped: &mut Vec<String>,
) {
    let name = format_field_name(pointer);
    let known_fields = json_schema::fields(schema).map(|(name, _)| name);
    let (message, help) = match rule {
        Rule::UnknownFields(unexpected) => {
            for key in unexpected {
                let (key_pointer, mut help) =
                    (format!("{pointer}{}", format_pointer_segment(key)), suggest(key, known_fields.clone()));
                if let Some(suggestion) = find_closest(key, known_fields.clone()) {
                    validated.invalid_pointers.push(format!("{pointer}/{suggestion}"));
                } else if let Some((parent_path, expected_pointer)) = find_expected_path(root, key) {
                    help = format!("it belongs under `{parent_path}`; check its indentation");
                    validated.invalid_pointers.push(expected_pointer);
                } else if value[key].is_null() && key.contains(' ') {
                    help = "inside { }, a comma ends a value; put text that has one in quotes".into();
                }
                validated.diagnostics.push(
                    FieldDiagnostic::error(&key_pointer, format!("unknown field `{}`", truncate_line(key, 60)), help)
                        .at_key(),
                );
                dropped.push(key_pointer);
            }
            return;
        }
        Rule::Required(property) => {
            let mut unknown = value
                .as_object()
                .into_iter()
                .flat_map(|it| it.keys())
                .filter(|key| schema["properties"].get(key).is_none());
            if !unknown.any(|key| find_closest(key, known_fields.clone()) == Some(*property)) {
                let help = format!(
                    "add `{property}`: {}",
                    schema["properties"][property]["description"].as_str().unwrap_or_default()
                );
                validated.diagnostics.push(FieldDiagnostic::error(
                    pointer,
                    format!("{name} has no `{property}`"),
                    help,
                ));
            }
            return validated.invalid_pointers.push(format!("{pointer}/{property}"));
        }
        Rule::Enum => {
            let (actual, allowed) = (
                value.as_str().unwrap_or_default(),
                schema["enum"].as_array().into_iter().flatten().filter_map(Value::as_str),
            );
            (format!("{name} cannot be `{}`", truncate_line(actual, 60)), suggest(actual, allowed))
        }
        Rule::Pattern => {
            let help = "a name has up to 63 lower-case letters, digits and inner hyphens";
            let message = format!("`{}` is not a valid name", truncate_line(value.as_str().unwrap_or_default(), 80));
            // The invalid name is kept, so that references to it are not reported as well.
            return validated.diagnostics.push(FieldDiagnostic::error(pointer, message, help));
        }
        Rule::Type => describe_type_mismatch(&name, value, schema),
        Rule::MinItems => {
            let is_command = !["allowedUsers", "events"].iter().any(|field| pointer.ends_with(field));
            let help = if is_command { "give the program, then its arguments" } else { "give at least one" };
            (format!("{name} is empty"), help.into())
        }
        Rule::MaxItems(limit) => (format!("{name} has too many items"), format!("the maximum is {limit}")),
        Rule::Minimum(limit) => (format!("{name} is too small"), format!("the minimum is {limit}")),
        Rule::Maximum(limit) => (format!("{name} is too large"), format!("the maximum is {limit}")),
        Rule::MaxLength(limit) => (format!("{name} is too long"), format!("the maximum is {limit} characters")),
    };
    validated.diagnostics.push(FieldDiagnostic::error(pointer, message, help));
    dropped.push(pointer.clone());
}

/// The correct location of a `key` written at the wrong level: its parent as a dotted path, and its JSON pointer.
fn find_expected_path(root: &Value, key: &str) -> Option<(String, String)> {
    ["spec", "metadata", "spec/defaults"].into_iter().find_map(|parent_path| {
        let schema = parent_path.split('/').fold(root, |schema, segment| &schema["properties"][segment]);
        schema["properties"].get(key).map(|_| (parent_path.replace('/', "."), format!("/{parent_path}/{key}")))
    })
}

fn format_field_name(pointer: &str) -> String {
    if pointer.is_empty() {
        "this document".into()
    } else {
        format!("`{}`", truncate_line(&pointer[1..].replace('/', "."), 100))
    }
}

fn describe_type_mismatch(name: &str, value: &Value, schema: &Value) -> (String, String) {
    let actual = match value {
        Value::Null => "empty",
        Value::Bool(_) => "true or false",
        Value::Number(_) => "a number",
        Value::String(_) => "text",
        Value::Array(_) => "a list",
        Value::Object(_) => "a map",
    };
    let (expected, help) = match (schema["type"].as_str().unwrap_or_default(), value) {
        ("string", _) if schema["enum"].is_array() => {
            ("a word", format!("choose from: {}", json_schema::format_type_name(schema)))
        }
        ("string", Value::Null) => ("text", "write \"\" for empty text".into()),
        ("string", _) => ("text", "put it in quotes".into()),
        ("array", Value::Null) => ("a list", "write [] for an empty list, or remove the field".into()),
        ("array", _) => ("a list", "write it as [first, second], with one item for each word or name".into()),
        ("boolean", _) => ("true or false", "write true or false, without quotes".into()),
        ("integer", _) => ("a whole number", "write digits only, without quotes, a unit or a leading zero".into()),
        ("number", _) => ("a number", "write it as 20.5, without quotes or a unit".into()),
        _ => match schema["properties"].as_object().and_then(|fields| fields.keys().next()) {
            Some(first) => ("a map", format!("write it as {{{first}: ...}}")),
            None => ("a map", "write it as {NAME: value}".into()),
        },
    };
    (format!("{name} must be {expected}, but it is {actual}"), help)
}
