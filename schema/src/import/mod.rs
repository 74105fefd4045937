//! Converts other tools' teams to manifests. It never widens a permission or copies a secret, and it reports every
//! field that it does not import.

mod cccc;
mod teamctl;

use std::path::Path;

use serde_json::{Map, Value, json};

pub use self::cccc::cccc;
pub use self::teamctl::teamctl;
use crate::{API_VERSION, Kind, PermissionMode, input, mask, resolve, text, yaml};

#[derive(Default)]
pub struct Imported {
    pub manifests: Vec<Value>,
    pub notes: Vec<String>,
}

/// A map from which each field is removed as it is imported, so that the remaining fields can be reported.
struct Fields {
    location: String,
    remaining: Map<String, Value>,
}

impl Fields {
    fn new(location: impl Into<String>, value: Value) -> Self {
        Self {
            location: location.into(),
            remaining: if let Value::Object(remaining) = value { remaining } else { Map::new() },
        }
    }

    fn read(path: &Path) -> Result<Self, String> {
        let format_error = |cause: String| format!("cannot read {}: {cause}", path.display());
        let content = input::read_file(path, 4 << 20).map_err(|error| format_error(error.to_string()))?;
        Ok(Self::new(
            path.file_name().unwrap_or_default().to_string_lossy(),
            yaml::from_str(&content).map_err(|error| format_error(error.to_string()))?,
        ))
    }

    fn take(&mut self, name: &str) -> Value {
        self.remaining.shift_remove(name).unwrap_or_default()
    }

    fn take_string(&mut self, name: &str) -> Option<String> {
        self.take(name).as_str().filter(|text| !text.is_empty()).map(Into::into)
    }

    /// Removes the field `name` and returns it as a list. Any other value becomes a list of one item.
    fn take_list(&mut self, name: &str) -> Vec<Value> {
        match self.take(name) {
            Value::Array(items) => items,
            Value::Null => Vec::new(),
            value => vec![value],
        }
    }

    fn take_map(&mut self, name: &str) -> Map<String, Value> {
        Self::new("", self.take(name)).remaining
    }
}

fn is_empty(value: &Value) -> bool {
    value.is_null() || *value == false || *value == "" || *value == json!([]) || *value == json!({})
}

/// Whether `text`, such as a header, a query or a shell command, assigns a value to a secret-looking name.
fn contains_secret(text: &str) -> bool {
    let is_name_char = |c: char| c.is_alphanumeric() || "_-".contains(c);
    let follows_secret_name = |(index, separator): (usize, &str)| {
        let name = text[..index].trim_end_matches(['"', '\'']).rsplit(|c| !is_name_char(c)).next().unwrap_or_default();
        mask::looks_secret(name) && (separator != " " || name.starts_with('-'))
    };
    mask::contains_secret(text) || text.match_indices(['=', ':', ' ']).any(follows_secret_name)
}

/// Converts another tool's `id` to a DNS label that is not a reserved mailbox address.
fn convert_name(id: &str) -> String {
    let label = text::label(id);
    if [crate::USER, crate::CASTCTL].contains(&label.as_str()) { label + "-agent" } else { label }
}

impl Imported {
    /// Adds a note for each remaining non-empty field that is not in `internal_fields`.
    fn report_unused_fields(&mut self, fields: Fields, internal_fields: &[&str]) {
        let Fields { location, remaining } = fields;
        let unused =
            remaining.iter().filter(|(name, value)| !is_empty(value) && !internal_fields.contains(&name.as_str()));
        self.notes.extend(unused.map(|(name, _)| format!("{location}: `{name}` has no equivalent")));
    }

    fn add_manifest(&mut self, kind: Kind, group: &str, name: &str, mut spec: Value) {
        spec.as_object_mut().into_iter().for_each(|fields| {
            fields.retain(|name, value| !is_empty(value) || (name == "canMessage" && value.is_array()));
        });
        let metadata =
            if kind == Kind::Group { json!({"name": name}) } else { json!({"name": name, "namespace": group}) };
        self.manifests.push(json!({"apiVersion": API_VERSION, "kind": kind, "metadata": metadata, "spec": spec}));
    }

    /// Returns `values` as strings. A secret-looking variable is added to `secrets` by name, and its value is
    /// discarded.
    fn import_variables(
        &mut self,
        location: &str,
        values: Map<String, Value>,
        secrets: &mut Map<String, Value>,
    ) -> Map<String, Value> {
        let mut plain = Map::new();
        for (name, value) in values {
            let value = value.as_str().map_or_else(|| value.to_string(), Into::into);
            let references = crate::template::find_references(&value);
            secrets.extend(references.iter().map(|(variable, _)| ((*variable).into(), json!({"fromEnv": variable}))));
            if references.is_empty() && (mask::looks_secret(&name) || contains_secret(&value)) {
                self.notes.push(format!(
                    "{location}: the value of {name} was not copied; set ${name} in the shell that applies"
                ));
                secrets.insert(name.clone(), json!({"fromEnv": name}));
                plain.insert(name.clone(), format!("${{{name}}}").into());
            } else {
                plain.insert(name, value.into());
            }
        }
        plain
    }

    /// Returns `values` as strings. An argument that looks like a secret, or follows a secret-looking flag, is masked.
    fn import_arguments(&mut self, location: &str, values: &[Value]) -> Vec<String> {
        let (mut follows_secret_flag, mut args) = (false, Vec::new());
        for arg in values.iter().map(|arg| arg.as_str().map_or_else(|| arg.to_string(), Into::into)) {
            let flag = arg.split_once('=').map(|(flag, _)| flag).filter(|flag| mask::looks_secret(flag));
            let is_masked = (follows_secret_flag || flag.is_some() || contains_secret(&arg)) && !arg.contains("${");
            follows_secret_flag = arg.starts_with('-') && !arg.contains('=') && mask::looks_secret(&arg);
            self.notes.extend(is_masked.then(|| {
                format!("{location}: an argument looks like a secret and was masked; pass it through `secretEnv`")
            }));
            args.push(if is_masked {
                flag.map_or(mask::MASK.into(), |flag| format!("{flag}={}", mask::MASK))
            } else {
                arg
            });
        }
        args
    }

    /// Sets `permissionMode`. If the runtime cannot enforce `mode`, suspends the actor so that it never runs with wider
    /// permissions.
    fn set_permission_mode(&mut self, location: &str, spec: &mut Value, mode: PermissionMode) {
        let runtime = resolve::runtime(&[].into(), "", spec["runtime"].as_str().unwrap_or_default())
            .map(|it| it.spec)
            .unwrap_or_default();
        let mut requirements = Vec::new();
        match runtime.permission_modes.effective(mode) {
            Some(_) if mode == PermissionMode::Auto => {}
            Some(_) => spec["permissionMode"] = json!(mode),
            None => requirements.push(format!("a runtime that can enforce `{mode}`")),
        }
        if runtime.requires_model.is_some() && is_empty(&spec["model"]) {
            spec["model"] = "PROVIDER/MODEL".into();
            requirements.push("a `model`".into());
        }
        if !requirements.is_empty() {
            spec["suspend"] = true.into();
            self.notes.push(format!("{location}: it is suspended until you give it {}", requirements.join(" and ")));
        }
    }
}
