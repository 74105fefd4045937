//! The two kinds of placeholder: `{{ ... }}` in a Runtime, and `${VAR}` in an actor's `env` or MCP server.
//!
//! User text enters a template only as a value, so it is never evaluated as a template.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use castctl_conventions::normalize_variable_name;
use minijinja::syntax::SyntaxConfig;
use minijinja::value::{Rest, Serde};
use minijinja::{Environment, ErrorKind, UndefinedBehavior};
use regex::{Captures, Regex};
use serde::Serialize;
use serde_json::Value;
use sha2::{Digest, Sha256};

/// The names that a Runtime's templates may use.
pub const VARIABLES: [&str; 35] = [
    "castctl",
    "actor",
    "group",
    "dir",
    "workdir",
    "data",
    "env",
    "model",
    "effort",
    "role",
    "instructions",
    "mailbox",
    "mailbox_tools",
    "launch_secret",
    "worktrees",
    "repository",
    "trusted",
    "git_paths",
    "permissions",
    "permission_mode",
    "cost_command",
    "args",
    "server",
    "hook",
    "subagent",
    "document",
    "session",
    "runner",
    "answer",
    "read_file",
    "read_config",
    "try_read_config",
    "find_files",
    "merge",
    "refuse",
];

/// Templates are rendered in the controller, which a long loop would block.
const MAX_STEPS: u64 = 100_000;

/// The engine recurses once for each operator of an expression, so a longer template could overflow the stack.
pub const MAX_TOKENS: usize = 4000;

pub type Error = minijinja::Error;

/// A function that a template can call with JSON arguments.
pub type Function = fn(&[Value]) -> Result<Value, String>;

/// The failure of a `Function`, as the source of an `Error`. Its message is complete without the template's position.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct FunctionError(pub String);

fn to_template_error(error: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::InvalidOperation, error.to_string())
}

static ENGINE: LazyLock<Environment> = LazyLock::new(|| {
    let mut engine = Environment::new();
    engine.set_undefined_behavior(UndefinedBehavior::SemiStrict);
    engine.set_fuel(Some(MAX_STEPS));
    engine.add_filter("json", |value: minijinja::Value| serde_json::to_string(&value).map_err(to_template_error));
    engine.add_filter("toml", |value: minijinja::Value| {
        value
            .serialize(toml_edit::ser::ValueSerializer::new())
            .map(|value| value.to_string())
            .map_err(to_template_error)
    });
    engine.add_filter("sha256", |text: &str| data_encoding::HEXLOWER.encode(&Sha256::digest(text)));
    engine.add_filter("regex_replace", |text: &str, pattern: &str, replacement: &str| {
        Regex::new(pattern)
            .map(|pattern| pattern.replace_all(text, replacement).into_owned())
            .map_err(to_template_error)
    });
    engine.add_filter("to_map", |keys: Vec<String>, value: minijinja::Value| {
        minijinja::Value::from(keys.into_iter().map(|key| (key, value.clone())).collect::<BTreeMap<_, _>>())
    });
    engine
});

/// The values that templates are rendered with.
#[derive(Clone)]
pub struct Scope(minijinja::Value);

impl Scope {
    pub fn new(values: &Value) -> Self {
        Self(Serde(values).into())
    }

    /// This scope and one more value.
    pub fn with(&self, name: &str, value: impl Serialize) -> Self {
        let added = Self::new(&serde_json::json!({name: value}));
        Self(minijinja::value::merge_maps([self.0.clone(), added.0]))
    }

    /// This scope and one more function.
    pub fn with_function(&self, name: &str, function: Function) -> Self {
        let callable = minijinja::Value::from_function(move |args: Rest<minijinja::Value>| {
            let args =
                args.iter().map(serde_json::to_value).collect::<Result<Vec<_>, _>>().map_err(to_template_error)?;
            let result =
                function(&args).map_err(|message| to_template_error(&message).with_source(FunctionError(message)))?;
            Ok::<_, Error>(minijinja::Value::from(Serde(&result)))
        });
        let added = minijinja::Value::from(BTreeMap::from([(name.to_string(), callable)]));
        Self(minijinja::value::merge_maps([self.0.clone(), added]))
    }

    pub fn text(&self, template: &str) -> Result<String, Error> {
        if template.contains('{') { ENGINE.render_str(template, self.0.clone()) } else { Ok(template.into()) }
    }

    /// Renders every key and string of `value`. A string that is a single `{{ expression }}` becomes the value of that
    /// expression, of any type. A key whose value evaluates to none is omitted.
    pub fn json(&self, value: &Value) -> Result<Value, Error> {
        Ok(match value {
            Value::String(text) => {
                let inner = text.strip_prefix("{{").and_then(|rest| rest.strip_suffix("}}"));
                match inner.filter(|it| !it.contains("{{")).and_then(|it| ENGINE.compile_expression(it).ok()) {
                    Some(expression) => {
                        serde_json::to_value(expression.eval(self.0.clone())?).map_err(to_template_error)?
                    }
                    None => self.text(text)?.into(),
                }
            }
            Value::Array(items) => items.iter().map(|item| self.json(item)).collect::<Result<_, _>>()?,
            Value::Object(entries) => {
                let rendered = entries.iter().map(|(key, value)| Ok((self.text(key)?, self.json(value)?)));
                rendered.filter(|entry| !matches!(entry, Ok((_, Value::Null)))).collect::<Result<_, Error>>()?
            }
            other => other.clone(),
        })
    }
}

/// Whether `template` has more than [`MAX_TOKENS`] tokens. The text between two tags is one token.
pub fn exceeds_token_limit(template: &str) -> bool {
    template.len() > MAX_TOKENS
        && minijinja::machinery::tokenize(template, false, SyntaxConfig::default())
            .take_while(Result::is_ok)
            .nth(MAX_TOKENS)
            .is_some()
}

/// The names in `template` that no launch defines.
pub fn find_unknown_names(template: &str) -> Result<Vec<String>, Error> {
    let mut names: Vec<_> = ENGINE.template_from_str(template)?.undeclared_variables(false).into_iter().collect();
    names.retain(|name| !VARIABLES.contains(&name.as_str()) && !ENGINE.globals().any(|(global, _)| global == name));
    names.sort();
    Ok(names)
}

static REFERENCE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$\$\{|\$\{([A-Za-z_][A-Za-z0-9_]*)(?::-([^}]*))?\}").expect("valid pattern"));

/// The variables that `text` refers to as `${VAR}`, and whether each has a `${VAR:-default}`.
pub fn find_references(text: &str) -> Vec<(&str, bool)> {
    if !text.contains("${") {
        return Vec::new();
    }
    REFERENCE
        .captures_iter(text)
        .filter_map(|captures| Some((captures.get(1)?.as_str(), captures.get(2).is_some())))
        .collect()
}

/// `text` with the normalised name in each reference.
pub(crate) fn normalize_references(text: &str) -> String {
    let normalize = |captures: &Captures| match captures.get(1) {
        Some(name) => captures[0].replacen(name.as_str(), &normalize_variable_name(name.as_str()), 1),
        None => captures[0].into(),
    };
    if text.contains("${") { REFERENCE.replace_all(text, normalize).into_owned() } else { text.into() }
}

/// Returns `text` with its references expanded. `$${` is a literal `${`. The error is the first variable that has no
/// value.
pub fn expand<'a>(text: &str, lookup: impl Fn(&str) -> Option<&'a str>) -> Result<String, String> {
    let mut missing = None;
    let rendered = REFERENCE.replace_all(text, |captures: &Captures| {
        let Some(name) = captures.get(1) else { return "${".to_string() };
        let value = lookup(name.as_str()).or(captures.get(2).map(|default| default.as_str()));
        if value.is_none() {
            missing.get_or_insert(name.as_str().to_string());
        }
        value.unwrap_or_default().to_string()
    });
    missing.map_or(Ok(rendered.into_owned()), Err)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn user_text_is_not_evaluated_as_a_template() {
        let role = "a \"b\"\n{{ 7 * 7 }} '''\\";
        let scope = Scope::new(&json!({"role": role, "model": null})).with("server", json!({"args": ["x"]}));
        let toml: toml_edit::DocumentMut = scope.text("r={{ role | toml }}").unwrap().parse().unwrap();
        assert_eq!(toml["r"].as_str(), Some(role));
        let rendered = scope.json(&json!({"r": "{{ role }}", "a": "{{ server.args }}", "m": "{{ model }}"})).unwrap();
        assert_eq!(rendered, json!({"r": role, "a": ["x"]}));
    }

    const FRAGMENTS: &str = "{{ ¦ }}¦{{¦}}¦{% ¦ %}¦{#¦#}¦-¦{¦}¦[¦]¦(¦)¦:¦,¦.¦'¦'é'¦ ~ ¦ * ¦ / ¦ ** ¦role¦env¦none¦0¦-1¦\
        9999999999999999999¦[1]¦{[1]: 2}¦{none: env}¦[::-1]¦|json¦|toml¦|sha256¦|regex_replace('(', '$9')¦|first¦|list¦\
        |int¦range(3)¦ if ¦ else ¦for x in ¦endfor¦raw¦${¦$$¦A¦:-";

    #[test]
    fn any_template_gives_a_value_or_an_error() {
        let fragments: Vec<_> = FRAGMENTS.split('¦').collect();
        let scope = Scope::new(&json!({"role": "é {{ x }}", "env": {"A": [1, null]}}));
        let (mut rng, mut rendered_count) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..200_000 {
            let inner: String = (0..rng.usize(1..6)).map(|_| fragments[rng.usize(..fragments.len())]).collect();
            for template in [format!("{{{{{inner}}}}}"), inner] {
                let checks = || {
                    let value = scope.json(&template.as_str().into());
                    let is_syntax_error = value.as_ref().is_err_and(|error| error.kind() == ErrorKind::SyntaxError);
                    assert!(!is_syntax_error || find_unknown_names(&template).is_err(), "validation lets it through");
                    assert!(find_unknown_names(&template).is_ok() || scope.text(&template).is_err());
                    let has_required_reference = find_references(&template).iter().any(|(_, has_default)| !has_default);
                    assert_eq!(expand(&template, |_| None).is_err(), has_required_reference);
                    usize::from(value.is_ok() && template.contains("{{"))
                };
                let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(checks));
                rendered_count += outcome.unwrap_or_else(|_| panic!("at the template {template:?}"));
            }
        }
        assert!(rendered_count > 1000, "only {rendered_count} got past the parser");
    }

    #[test]
    fn a_template_that_exceeds_the_step_limit_is_an_error() {
        let endless = "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}";
        assert_eq!(Scope::new(&json!({})).text(endless).unwrap_err().kind(), ErrorKind::OutOfFuel);
    }

    #[test]
    fn references_have_defaults_and_an_escape() {
        let lookup = |name: &str| (name == "A").then_some("${B}");
        assert_eq!(expand("${A} ${B:-b} $${A} $A", lookup).unwrap(), "${B} b ${A} $A");
        assert_eq!(expand("${B}", lookup), Err("B".into()));
    }
}
