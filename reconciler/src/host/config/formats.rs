//! Sets or removes one key in JSON, TOML or YAML text, keeping comments and layout.
//!
//! Every result is parsed again and compared with what was meant, so a fault in an editor cannot reach a user's file.

use std::str::FromStr;

use castctl_schema::{ConfigFormat, yaml};
use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstRootNode};
use serde::Serialize;
use serde_json::{Value, json};

use crate::model::entry::{Entry, EntryId};

const BOM: &str = "\u{feff}";

/// JSON with comments and trailing commas, and none of the parser's other liberties.
const JSONC: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

/// The object that `text` holds. An error names the line and quotes nothing, since the file may hold secrets.
pub fn parse(format: ConfigFormat, text: &str) -> Result<Value, String> {
    let text = text.trim_start_matches(BOM);
    let parsed: Result<Value, usize> = match format {
        ConfigFormat::Json => jsonc_parser::parse_to_serde_value(text, &JSONC).map_err(|error| error.line_display()),
        ConfigFormat::Toml => toml_edit::de::from_str(text)
            .map_err(|error| text[..error.span().map_or(0, |at| at.start)].matches('\n').count() + 1),
        ConfigFormat::Yaml => yaml::from_str(text).map_err(|error| error.position.line),
    };
    match parsed
        .map_err(|line| format!("it is not valid {} at line {line}; fix it", format.to_string().to_uppercase()))?
    {
        Value::Null => Ok(json!({})),
        object @ Value::Object(_) => Ok(object),
        _ => Err("it does not hold an object".into()),
    }
}

#[derive(Clone, Copy)]
enum Change<'a> {
    Set(&'a Value),
    Remove,
    AddItem(&'a str),
    RemoveItem(&'a str),
}

pub(super) fn set(entry: &Entry, text: &str) -> Result<String, String> {
    let (path, document) = (entry.id.path(), parse(entry.format, text)?);
    let existing = path
        .iter()
        .scan(&document, |value, key| value.get(key).filter(|it| !it.is_null()).inspect(|inner| *value = inner))
        .count();
    if let Some(item) = entry.id.item.as_ref().filter(|_| existing == path.len()) {
        return edit(entry.format, text, &path, Change::AddItem(item));
    }
    // The first key that is missing gets all the rest as its value.
    let reached = existing.min(path.len() - 1) + 1;
    let value = path[reached..].iter().rev().fold(entry.value.clone(), |value, key| json!({*key: value}));
    edit(entry.format, text, &path[..reached], Change::Set(&value))
}

/// Takes an entry out, with the keys above it that are then empty, other than the first `depth`.
pub(super) fn unset(
    format: ConfigFormat,
    text: &str,
    id: &EntryId,
    depth: usize,
    previous: Option<bool>,
) -> Result<String, String> {
    let (path, document) = (id.path(), parse(format, text)?);
    if id.lookup(&document).is_none() {
        return Ok(text.into());
    }
    if let Some(previous) = previous {
        return edit(format, text, &path, Change::Set(&previous.into()));
    }
    let at = |length: usize| path[..length].iter().fold(&document, |value, key| &value[key]);
    if let Some(item) =
        id.item.as_ref().filter(|_| depth >= path.len() || at(path.len()).as_array().is_some_and(|list| list.len() > 1))
    {
        return edit(format, text, &path, Change::RemoveItem(item));
    }
    let mut length = path.len();
    while length > depth + 1 && at(length - 1).as_object().is_some_and(|parent| parent.len() == 1) {
        length -= 1;
    }
    edit(format, text, &path[..length], Change::Remove)
}

/// Changes the last key of `path`. The objects above it exist.
fn edit(format: ConfigFormat, text: &str, path: &[&str], change: Change) -> Result<String, String> {
    let refused = || format!("`{}` cannot be edited without disturbing the rest", path.join("."));
    let (key, parents) = path.split_last().ok_or_else(refused)?;
    let mut meant = parse(format, text)?;
    let parent = parents
        .iter()
        .try_fold(&mut meant, |value, key| value.get_mut(key))
        .and_then(Value::as_object_mut)
        .ok_or_else(refused)?;
    match change {
        Change::Set(value) => drop(parent.insert((*key).into(), value.clone())),
        Change::Remove => drop(parent.remove(*key)),
        Change::AddItem(item) => parent[*key].as_array_mut().ok_or_else(refused)?.push(item.into()),
        Change::RemoveItem(item) => parent[*key].as_array_mut().ok_or_else(refused)?.retain(|it| it != item),
    }
    let body = text.trim_start_matches(BOM);
    let edited = match format {
        ConfigFormat::Json => edit_json(body, parents, key, change),
        ConfigFormat::Toml => edit_toml(body, parents, key, change),
        ConfigFormat::Yaml => edit_yaml(body, parents, key, change),
    };
    let mut edited = edited.ok_or_else(refused)?;
    if body.contains("\r\n") && body.matches('\n').count() == body.matches("\r\n").count() {
        edited = edited.replace("\r\n", "\n").replace('\n', "\r\n");
    }
    let mut result = parse(format, &edited)?;
    // A YAML map whose last key went reads as null, which its CLI takes for empty too.
    if let Some(emptied @ Value::Null) = parents.iter().try_fold(&mut result, |value, key| value.get_mut(key)) {
        *emptied = json!({});
    }
    (result == meant).then(|| format!("{}{edited}", &text[..text.len() - body.len()])).ok_or_else(refused)
}

fn json_input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(value) => CstInputValue::Bool(*value),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(json_input).collect()),
        Value::Object(entries) => {
            CstInputValue::Object(entries.iter().map(|(key, value)| (key.clone(), json_input(value))).collect())
        }
    }
}

fn edit_json(text: &str, parents: &[&str], key: &str, change: Change) -> Option<String> {
    let root = CstRootNode::parse(text, &JSONC).ok()?;
    let parent = parents.iter().try_fold(root.object_value_or_create()?, |object, key| object.object_value(key))?;
    match (change, parent.get(key)) {
        (Change::Set(value), Some(property)) => property.set_value(json_input(value)),
        (Change::Set(value), None) => drop(parent.append(key, json_input(value))),
        (Change::Remove, property) => property?.remove(),
        (Change::AddItem(item), property) => drop(property?.array_value()?.append(item.into())),
        (Change::RemoveItem(item), property) => {
            property?
                .array_value()?
                .elements()
                .into_iter()
                .filter(|it| it.to_serde_value().is_some_and(|it| it == item))
                .for_each(jsonc_parser::cst::CstNode::remove);
        }
    }
    Some(root.to_string())
}

fn edit_toml(text: &str, parents: &[&str], key: &str, change: Change) -> Option<String> {
    let mut document = toml_edit::DocumentMut::from_str(text).ok()?;
    let parent = parents.iter().try_fold(document.as_item_mut(), |item, key| item.get_mut(key))?;
    let takes_sections = parent.is_table();
    match change {
        Change::Set(value) => {
            let item = toml_edit::Item::Value(value.serialize(toml_edit::ser::ValueSerializer::new()).ok()?);
            // As a section, the table can still be extended by the CLI's own `[table.name]`.
            let item =
                if takes_sections { item.into_table().map_or_else(|item| item, toml_edit::Item::Table) } else { item };
            parent.as_table_like_mut()?.insert(key, item);
        }
        Change::Remove => drop(parent.as_table_like_mut()?.remove(key)),
        Change::AddItem(_) | Change::RemoveItem(_) => return None,
    }
    Some(document.to_string())
}

fn edit_yaml(text: &str, parents: &[&str], key: &str, change: Change) -> Option<String> {
    let file = yaml_edit::YamlFile::from_str(text).ok()?;
    let Some(top) = file.document().and_then(|document| document.as_mapping()) else {
        let Change::Set(value) = change else { return None };
        let line_end = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
        return Some(format!("{text}{line_end}{}", yaml::to_string(&json!({key: value}))));
    };
    let parent = parents.iter().try_fold(top, |mapping, key| mapping.get_mapping(*key))?;
    match change {
        // JSON is YAML's flow style, which fits into a block and a flow parent alike.
        Change::Set(value) => {
            parent.set(key, yaml_edit::Document::from_str(&format!("value: {value}")).ok()?.get("value")?);
        }
        Change::Remove => drop(parent.remove(key)),
        Change::AddItem(_) | Change::RemoveItem(_) => return None,
    }
    Some(file.to_string())
}
