//! The fields in which two versions of an object differ.

use std::collections::{BTreeMap, BTreeSet};

use castctl_api::change::Field;
use castctl_schema::{Object, mask};
use serde_json::Value;

pub(super) fn compare_fields(before: Option<&Object>, after: Option<&Object>) -> Vec<Field> {
    let flatten_sides = |show: fn(Value) -> Value| {
        [before, after].map(|side| side.map(|it| flatten_object(it, show)).unwrap_or_default())
    };
    let ([old, new], [mut shown_old, mut shown_new]) =
        (flatten_sides(|manifest| manifest), flatten_sides(mask::mask_manifest));
    let paths: BTreeSet<_> = old.keys().chain(new.keys()).filter(|path| old.get(*path) != new.get(*path)).collect();
    paths
        .into_iter()
        .map(|path| Field { path: path.clone(), old: shown_old.remove(path), new: shown_new.remove(path) })
        .collect()
}

/// Every value of an object by its dotted path, and the content of its files.
fn flatten_object(object: &Object, show: fn(Value) -> Value) -> BTreeMap<String, Value> {
    fn collect_leaves(path: &str, value: &Value, leaves: &mut BTreeMap<String, Value>) {
        match value {
            Value::Null => {}
            Value::Object(entries) if !entries.is_empty() || path.is_empty() => {
                let dot = if path.is_empty() { "" } else { "." };
                entries.iter().for_each(|(key, value)| collect_leaves(&format!("{path}{dot}{key}"), value, leaves));
            }
            leaf => drop(leaves.insert(path.into(), leaf.clone())),
        }
    }
    let (manifest, mut leaves) = (show(object.manifest()), BTreeMap::new());
    collect_leaves("", &manifest["spec"], &mut leaves);
    collect_leaves("metadata.labels", &manifest["metadata"]["labels"], &mut leaves);
    collect_leaves("metadata.annotations", &manifest["metadata"]["annotations"], &mut leaves);
    for (path, file) in &object.files {
        let content = if file.base64 {
            format!("binary, {}", &blake3::hash(file.text.as_bytes()).to_hex()[..12])
        } else {
            file.text.clone()
        };
        leaves.insert(
            format!("{}({})", if file.executable { "program" } else { "file" }, path.display()),
            show(content.into()),
        );
    }
    leaves
}
