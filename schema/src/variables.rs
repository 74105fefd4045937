//! Expands `${VAR}` and `~/` in the values of an actor's `env`.

use std::collections::{BTreeMap, BTreeSet};

use crate::template;
use castctl_conventions::SEARCH_PATH_SEPARATOR;

/// Linux cannot start a process with a longer environment variable.
const MAX_VALUE_BYTES: usize = 128 << 10;
const MAX_DEPTH: usize = 16;

type Variables = BTreeMap<String, String>;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error(
        "needs ${{{0}}}, which the actor does not have; give it in `env` or `secretEnv`, or write `$${{` for a plain `${{`"
    )]
    Unset(String),
    #[error("refers to other `env` entries in a cycle, or through more than {MAX_DEPTH} levels")]
    TooDeep,
    #[error("expands to more than {} KiB", MAX_VALUE_BYTES >> 10)]
    TooLarge,
}

/// The expansion of each entry of `own`. A reference to the entry's own name, or to a name that `own` lacks, is looked
/// up in `inherited`.
pub fn expand_env<'a>(own: &'a Variables, inherited: &Variables) -> BTreeMap<&'a str, Result<String, Error>> {
    let mut results = BTreeMap::new();
    let mut pending: Vec<_> =
        own.iter().map(|(name, text)| (name.as_str(), text, template::find_references(text))).collect();
    for _ in 0..MAX_DEPTH {
        pending.retain(|(name, text, references)| {
            let is_own = |other: &str| other != *name && own.contains_key(other);
            if references.iter().any(|(other, _)| is_own(other) && !results.contains_key(other)) {
                return true;
            }
            let lookup = |other: &str| match results.get(other).filter(|_| is_own(other)) {
                Some(result) => Result::as_deref(result).map(Some).map_err(Error::clone),
                None => Ok(inherited.get(other).map(String::as_str)),
            };
            let result = expand_value(name, text, lookup);
            results.insert(*name, result);
            false
        });
    }
    results.extend(pending.into_iter().map(|(name, ..)| (name, Err(Error::TooDeep))));
    results
}

fn expand_value<'a>(
    name: &str,
    text: &str,
    lookup: impl Fn(&str) -> Result<Option<&'a str>, Error>,
) -> Result<String, Error> {
    let text = replace_tildes(name, text);
    let mut expanded_bytes = 0;
    for (other, _) in template::find_references(&text) {
        expanded_bytes += lookup(other)?.map_or(0, str::len);
    }
    if expanded_bytes > MAX_VALUE_BYTES {
        return Err(Error::TooLarge);
    }
    template::expand(&text, |other| lookup(other).ok().flatten()).map_err(Error::Unset)
}

/// The value of variable `name`, with `${HOME}/` in place of a leading `~/`. In a search path, such as `PATH` or
/// `XDG_DATA_DIRS`, every element may have one.
pub fn replace_tildes(name: &str, text: &str) -> String {
    let replace = |path: &str| {
        let rest = path.strip_prefix('~').filter(|rest| rest.starts_with(std::path::is_separator));
        rest.map_or_else(|| path.into(), |rest| format!("${{HOME}}{rest}"))
    };
    if name.ends_with("PATH") || name.ends_with("_DIRS") {
        text.split(SEARCH_PATH_SEPARATOR).map(replace).collect::<Vec<_>>().join(SEARCH_PATH_SEPARATOR)
    } else {
        replace(text)
    }
}

/// The entries of `own` whose expansion contains one of the variables in `secret_names`.
pub fn find_derived_secrets<'a, 'b>(
    own: &'a Variables,
    secret_names: impl Iterator<Item = &'b String>,
) -> BTreeSet<&'a str> {
    // No variable can contain NUL.
    let mut inherited: Variables = (own.values().flat_map(|text| template::find_references(text)))
        .map(|(name, _)| name)
        .chain(["HOME"])
        .map(|name| (name.into(), String::new()))
        .collect();
    inherited.extend(secret_names.map(|name| (name.clone(), "\0".into())));
    let results = expand_env(own, &inherited).into_iter();
    results
        .filter(|(_, result)| result.as_ref().is_ok_and(|value| value.contains('\0')))
        .map(|(name, _)| name)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn to_map(pairs: &[(&str, &str)]) -> Variables {
        pairs.iter().map(|(name, value)| ((*name).into(), (*value).into())).collect()
    }

    #[test]
    fn entries_refer_to_inherited_values_and_to_each_other() {
        let own = to_map(&[
            ("A", "${PATH} $${A} ${NONE:-x}"),
            ("PATH", "~/bin:${PATH}:~/sbin"),
            ("REMOTE", "host:~/x"),
            ("UNSET", "${NONE}"),
        ]);
        let results = expand_env(&own, &to_map(&[("HOME", "/h"), ("PATH", "/usr/${bin}")]));
        assert_eq!(results["A"].as_deref(), Ok("/h/bin:/usr/${bin}:/h/sbin ${A} x"));
        assert_eq!(results["REMOTE"].as_deref(), Ok("host:~/x"));
        assert_eq!(results["UNSET"], Err(Error::Unset("NONE".into())));
    }

    #[test]
    fn cycles_and_exponential_growth_are_errors() {
        let cycle = to_map(&[("A", "${B}"), ("B", "${A}")]);
        assert_eq!(expand_env(&cycle, &Variables::new())["A"], Err(Error::TooDeep));
        let mut growing: Variables =
            (1..10).map(|level| (format!("V{level}"), format!("${{V{}}}", level - 1).repeat(100))).collect();
        growing.insert("V0".into(), "x".into());
        assert_eq!(expand_env(&growing, &Variables::new())["V9"], Err(Error::TooLarge));
    }

    #[test]
    fn a_secret_is_traced_through_other_entries() {
        let own = to_map(&[("A", "~/${B}"), ("B", "${PATH}${KEY}"), ("C", "${PATH}")]);
        assert_eq!(find_derived_secrets(&own, ["KEY".to_string()].iter()), ["A", "B"].into());
    }
}
