//! Finds where a document violates the structural schema of its kind.
//!
//! A general JSON Schema library would compile a validator for every field first, which takes longer than reading a
//! team's files. A structural schema has no references or unions, so it is followed directly.

use regex::Regex;
use serde_json::Value;

use crate::kinds::DNS_LABEL;
use crate::mask::format_pointer_segment;

pub(super) enum Rule<'a> {
    Type,
    Enum,
    Pattern,
    MinItems,
    MaxItems(&'a Value),
    MaxLength(&'a Value),
    Minimum(&'a Value),
    Maximum(&'a Value),
    Required(&'a str),
    UnknownFields(Vec<&'a str>),
}

pub(super) struct Violation<'a> {
    pub pointer: String,
    pub value: &'a Value,
    pub schema: &'a Value,
    pub rule: Rule<'a>,
}

fn has_type(value: &Value, name: &str) -> bool {
    match value {
        Value::Null => false,
        Value::Bool(_) => name == "boolean",
        Value::Number(number) => {
            name == "number" || (name == "integer" && number.as_f64().is_some_and(|it| it.fract() == 0.0))
        }
        Value::String(_) => name == "string",
        Value::Array(_) => name == "array",
        Value::Object(_) => name == "object",
    }
}

/// Compiling the pattern of names would take longer than all other checks.
fn matches_pattern(text: &str, pattern: &str) -> bool {
    if pattern == DNS_LABEL { crate::is_dns_label(text) } else { Regex::new(pattern).is_ok_and(|it| it.is_match(text)) }
}

/// The rules that `value` itself breaks, of those that `keyword` states.
fn check_keyword<'a>(value: &'a Value, schema: &'a Value, keyword: &str, argument: &'a Value) -> Vec<Rule<'a>> {
    let count = argument.as_u64().and_then(|count| usize::try_from(count).ok());
    let rule = match (keyword, value, argument) {
        ("type", _, Value::String(name)) if !has_type(value, name) => Rule::Type,
        ("enum", Value::String(_), Value::Array(variants)) if !variants.contains(value) => Rule::Enum,
        ("pattern", Value::String(text), Value::String(pattern)) if !matches_pattern(text, pattern) => Rule::Pattern,
        ("maxLength", Value::String(text), _) if Some(text.chars().count()) > count => Rule::MaxLength(argument),
        ("minItems", Value::Array(items), _) if Some(items.len()) < count => Rule::MinItems,
        ("maxItems", Value::Array(items), _) if Some(items.len()) > count => Rule::MaxItems(argument),
        ("minimum", Value::Number(number), _) if number.as_f64() < argument.as_f64() => Rule::Minimum(argument),
        ("maximum", Value::Number(number), _) if number.as_f64() > argument.as_f64() => Rule::Maximum(argument),
        ("required", Value::Object(fields), Value::Array(names)) => {
            let missing = names.iter().filter_map(Value::as_str).filter(|name| !fields.contains_key(*name));
            return missing.map(Rule::Required).collect();
        }
        ("additionalProperties", Value::Object(fields), Value::Bool(false)) => {
            let unknown = fields.keys().map(String::as_str).filter(|name| schema["properties"].get(name).is_none());
            let unknown: Vec<_> = unknown.collect();
            return Vec::from_iter((!unknown.is_empty()).then_some(Rule::UnknownFields(unknown)));
        }
        _ => return Vec::new(),
    };
    vec![rule]
}

/// The pointers are relative to `value`.
pub(super) fn find_violations<'a>(value: &'a Value, schema: &'a Value) -> Vec<Violation<'a>> {
    let Some(keywords) = schema.as_object() else { return Vec::new() };
    let rules = keywords.iter().flat_map(|(keyword, argument)| check_keyword(value, schema, keyword, argument));
    let mut violations: Vec<_> = rules.map(|rule| Violation { pointer: String::new(), value, schema, rule }).collect();
    let mut add_child = |child, child_schema, format_segment: &dyn Fn() -> String| {
        let found = find_violations(child, child_schema).into_iter();
        violations.extend(found.map(|it| Violation { pointer: format_segment() + &it.pointer, ..it }));
    };
    for (index, item) in value.as_array().into_iter().flatten().enumerate() {
        add_child(item, &schema["items"], &|| format!("/{index}"));
    }
    for (name, field) in value.as_object().into_iter().flatten() {
        let field_schema = schema["properties"].get(name).unwrap_or_else(|| &schema["additionalProperties"]);
        add_child(field, field_schema, &|| format_pointer_segment(name));
    }
    violations
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Kind, json_schema};

    const CHECKED_KEYWORDS: &str =
        "type enum pattern maxLength minItems maxItems minimum maximum required properties additionalProperties items";
    const ANNOTATIONS: &str = "description x-kubernetes-preserve-unknown-fields";

    fn assert_checked(schema: &Value) {
        for (keyword, argument) in schema.as_object().into_iter().flatten() {
            assert!(
                [CHECKED_KEYWORDS, ANNOTATIONS].iter().any(|list| list.split(' ').any(|it| it == keyword)),
                "{keyword}"
            );
            match keyword.as_str() {
                "properties" => argument.as_object().unwrap().values().for_each(assert_checked),
                "items" | "additionalProperties" => assert_checked(argument),
                "type" => assert!(argument.is_string(), "{argument}"),
                "enum" => assert_eq!(schema["type"], "string"),
                _ => {}
            }
        }
    }

    #[test]
    fn every_keyword_of_the_schemas_is_checked() {
        for kind in Kind::ALL {
            assert_checked(json_schema::get_schema(*kind));
        }
    }

    #[test]
    fn the_check_of_a_name_agrees_with_its_pattern() {
        let pattern = Regex::new(DNS_LABEL).unwrap();
        for name in ["", "a", "-", "a-", "-a", "a-1", "A", "a\n", "é", "a.b", &"a".repeat(63), &"a".repeat(64)] {
            assert_eq!(matches_pattern(name, DNS_LABEL), pattern.is_match(name), "{name:?}");
        }
    }
}
