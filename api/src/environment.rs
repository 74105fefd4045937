//! Which variables of the applying shell reach an actor, and where their values are held.
//!
//! The basics are stored. Private values (`passEnv`, proxies, `fromEnv`) live only in memory; the store has their
//! names and keyed digests, which tell a value that was lost from one that never was.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use castctl_conventions::{SEARCH_PATH_SEPARATOR, normalize_variable_name};
use castctl_schema::resolve::Actor;
use castctl_schema::status::{Reason, StatusError};
use castctl_schema::{GroupSpec, Runner, RuntimeSpec, variables};
use serde::{Deserialize, Serialize};

#[rustfmt::skip]
const BASICS: &[&str] = &[
    "PATH", "HOME", "USER", "LOGNAME", "SHELL", "LANG", "LANGUAGE", "LC_*", "TZ", "TMPDIR", "XDG_CONFIG_HOME",
    "XDG_DATA_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME", "XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS", "SSH_AUTH_SOCK",
    "SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO",
    "CASTCTL_RESUME",
];
/// Private, because their addresses may hold passwords.
const PROXIES: &[&str] =
    &["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "all_proxy", "no_proxy"];
/// For the installer of a managed Runtime, and for no actor.
const REGISTRIES: &[&str] = &["npm_config_*", "NPM_CONFIG_*", "PIP_*"];

/// Variables that may be secret. `Debug` shows their names only.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct EnvVars(BTreeMap<String, String>);

impl EnvVars {
    fn filter_by_name(&self, keep: impl Fn(&str) -> bool) -> Self {
        self.iter().filter(|(name, _)| keep(name)).map(|(name, value)| (name.clone(), value.clone())).collect()
    }

    pub fn select_basic(&self) -> BTreeMap<String, String> {
        self.filter_by_name(is_basic).0
    }

    /// `text` without the secret-looking values of these variables.
    pub fn redact_private(&self, text: String) -> String {
        let private = self.iter().filter(|(name, value)| {
            (castctl_schema::mask::looks_secret(name) || castctl_schema::mask::contains_secret(value))
                && value.len() > 5
        });
        private.fold(text, |text, (name, value)| text.replace(value, &format!("${name}")))
    }
}

impl FromIterator<(String, String)> for EnvVars {
    fn from_iter<I: IntoIterator<Item = (String, String)>>(pairs: I) -> Self {
        Self(pairs.into_iter().collect())
    }
}

impl Deref for EnvVars {
    type Target = BTreeMap<String, String>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl DerefMut for EnvVars {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

impl fmt::Debug for EnvVars {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_set().entries(self.keys()).finish()
    }
}

fn matches_any<S: AsRef<str>>(patterns: impl IntoIterator<Item = S>, name: &str) -> bool {
    patterns.into_iter().any(|pattern| {
        let pattern = normalize_variable_name(pattern.as_ref());
        pattern.strip_suffix('*').map_or(pattern == name, |start| name.starts_with(start))
    })
}

fn is_basic(name: &str) -> bool {
    matches_any(BASICS, name)
}

/// `current`, plus the directories that only `stored` has, so that a shell with a short PATH loses no program. Each of
/// those keeps its position before the next directory that both have.
fn merge_search_paths(stored: &str, current: &str) -> String {
    const MAX_RETAINED: usize = 64;
    let mut merged: Vec<_> = current.split(SEARCH_PATH_SEPARATOR).collect();
    let (mut retained, mut retained_count) = (Vec::new(), 0);
    for directory in stored.split(SEARCH_PATH_SEPARATOR) {
        if let Some(index) = merged.iter().position(|other| *other == directory) {
            merged.splice(index..index, retained.drain(..));
        } else if std::path::Path::new(directory).is_absolute() && retained_count < MAX_RETAINED {
            retained.push(directory);
            retained_count += 1;
        }
    }
    merged.extend(retained);
    merged.join(SEARCH_PATH_SEPARATOR)
}

/// Whether the private variable `name` reaches the actors of `runtime`.
fn is_passed(runtime: &RuntimeSpec, name: &str) -> bool {
    (matches_any(PROXIES, name) || matches_any(&runtime.pass_env, name))
        && !matches_any(&runtime.drop_env, name)
        && !name.starts_with("CASTCTL_")
}

fn list_secret_variables(actor: &Actor) -> impl Iterator<Item = Cow<'_, str>> {
    actor.launch.secret_env.values().filter_map(|secret| secret.from_env.as_deref()).map(normalize_variable_name)
}

/// The private variables that a Group has a use for.
pub struct EnvAllowlist<'a> {
    /// By name, runner and whether it has a browser, since each of those has its own view of a Runtime.
    runtimes: BTreeMap<(&'a str, Runner, bool), &'a RuntimeSpec>,
    secrets: BTreeSet<Cow<'a, str>>,
}

impl<'a> EnvAllowlist<'a> {
    pub fn new(group: Option<&'a GroupSpec>, actors: impl IntoIterator<Item = &'a Actor>) -> Self {
        let notifications = group.into_iter().flat_map(|group| &group.notifications);
        let secrets = notifications.filter_map(|it| it.webhook.as_ref()?.url_from.as_ref()?.from_env.as_deref());
        let token = group.and_then(|group| group.telegram.as_ref()?.token.from_env.as_deref());
        let mut allowlist =
            Self { runtimes: BTreeMap::new(), secrets: secrets.chain(token).map(normalize_variable_name).collect() };
        for actor in actors {
            allowlist.runtimes.insert(
                (&actor.runtime.name, actor.launch.runner, actor.launch.browser.is_some()),
                &actor.runtime.spec,
            );
            allowlist.secrets.extend(list_secret_variables(actor));
        }
        allowlist
    }

    pub fn is_secret(&self, name: &str) -> bool {
        self.secrets.contains(name)
    }

    fn contains(&self, name: &str) -> bool {
        let used_by = |runtime: &&RuntimeSpec| {
            is_passed(runtime, name) || (runtime.managed == Some(true) && matches_any(REGISTRIES, name))
        };
        self.secrets.contains(name) || self.runtimes.values().any(used_by)
    }
}

/// The environment of the process that makes a write.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Shell {
    pub values: EnvVars,
    /// The names of the variables whose values are left out, so that the controller gets only those that it needs.
    pub withheld: BTreeSet<String>,
    pub umask: u32,
    /// The process is an actor's or the controller's, so only a new Group takes variables from it: the basic ones.
    pub is_borrowed: bool,
}

impl Shell {
    /// A copy that withholds every value but the basic variables and `required_names`.
    pub fn disclose(&self, required_names: &[String]) -> Self {
        let values =
            self.values.filter_by_name(|name| is_basic(name) || required_names.iter().any(|required| required == name));
        let withheld = self.values.keys().filter(|name| !values.contains_key(*name)).cloned().collect();
        Self { values, withheld, ..*self }
    }

    /// The withheld variables that a Group with `allowlist` would capture.
    pub fn list_missing(&self, allowlist: &EnvAllowlist) -> Vec<String> {
        self.withheld.iter().filter(|name| !self.is_borrowed && allowlist.contains(name)).cloned().collect()
    }

    /// What it gives one Group. `reset` discards what earlier shells gave.
    pub fn capture(&self, allowlist: &EnvAllowlist, is_new_group: bool, reset: bool) -> EnvCapture {
        if self.is_borrowed {
            let values = self.values.filter_by_name(|name| is_new_group && is_basic(name));
            return EnvCapture { values, umask: is_new_group.then_some(self.umask), reset: false };
        }
        let values = self.values.filter_by_name(|name| is_basic(name) || allowlist.contains(name));
        EnvCapture { values, umask: Some(self.umask), reset }
    }
}

/// What one shell gives one Group.
pub struct EnvCapture {
    values: EnvVars,
    umask: Option<u32>,
    reset: bool,
}

/// Makes digests that say whether a value changed, and nothing else to someone who lacks the key.
#[derive(Clone, Copy, Default)]
pub struct Digester([u8; 32]);

impl Digester {
    pub fn from_key(key: &[u8]) -> Self {
        Self(blake3::hash(key).into())
    }

    pub fn digest(&self, value: &str) -> String {
        blake3::keyed_hash(&self.0, value.as_bytes()).to_hex()[..32].into()
    }
}

/// A Group's variables. Private values are never serialized.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Environment {
    #[serde(rename = "basics")]
    base_env: BTreeMap<String, String>,
    digests: BTreeMap<String, String>,
    /// That of the shell that applied last.
    pub umask: Option<u32>,
    #[serde(skip)]
    private: EnvVars,
    /// The variables of a controller that runs in the foreground or as a service. They fill gaps.
    #[serde(skip)]
    pub supplied: Arc<EnvVars>,
}

impl Environment {
    /// The variables of a Group that no shell has applied.
    pub fn supplied_by(supplied: Arc<EnvVars>) -> Self {
        Self { supplied, ..Self::default() }
    }

    /// Updates the variables that `shell` has, and keeps the others. Returns the names that changed.
    pub fn merge_capture(&mut self, shell: &EnvCapture, allowlist: &EnvAllowlist, digester: Digester) -> Vec<String> {
        let before = (self.base_env.clone(), self.digests.clone());
        if shell.reset {
            *self = Self::supplied_by(self.supplied.clone());
        }
        // Left on by accident, this would cost a conversation at every restart, so only the latest shell counts.
        if !shell.values.is_empty() {
            self.base_env.remove("CASTCTL_RESUME");
        }
        self.umask = shell.umask.or(self.umask);
        self.digests.retain(|name, _| allowlist.contains(name));
        self.private.retain(|name, _| allowlist.contains(name));
        for (name, value) in shell.values.iter() {
            if let Some(stored) = self.base_env.get_mut(name).filter(|_| name == "PATH") {
                *stored = merge_search_paths(stored, value);
            } else if is_basic(name) {
                self.base_env.insert(name.clone(), value.clone());
            } else {
                self.digests.insert(name.clone(), digester.digest(value));
                self.private.insert(name.clone(), value.clone());
            }
        }
        let differing = |old: &BTreeMap<String, String>, new: &BTreeMap<String, String>| {
            old.keys()
                .chain(new.keys())
                .filter(|name| old.get(*name) != new.get(*name))
                .cloned()
                .collect::<BTreeSet<_>>()
        };
        differing(&before.0, &self.base_env).into_iter().chain(differing(&before.1, &self.digests)).collect()
    }

    /// Restores those of a holder's values that match the stored digests.
    pub fn restore_private_env(&mut self, held: &EnvVars, digester: Digester) {
        let current = held.filter_by_name(|name| self.digests.get(name) == Some(&digester.digest(&held[name])));
        self.private.extend(current.0);
    }

    pub fn is_complete(&self) -> bool {
        self.digests.len() == self.private.len()
    }

    pub fn private(&self) -> &EnvVars {
        &self.private
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        let name = &*normalize_variable_name(name);
        self.private
            .get(name)
            .or_else(|| self.base_env.get(name))
            .or_else(|| self.supplied.get(name))
            .map(String::as_str)
    }

    /// The digest of a variable, also if its value is lost.
    pub fn digest(&self, name: &str, digester: Digester) -> Option<String> {
        self.get(name)
            .map(|value| digester.digest(value))
            .or_else(|| self.digests.get(&*normalize_variable_name(name)).cloned())
    }

    /// The variables that `actor` had, and whose values nobody holds any more.
    pub fn list_lost(&self, actor: &Actor) -> Vec<&str> {
        let needed = |name: &str| {
            is_passed(&actor.runtime.spec, name) || list_secret_variables(actor).any(|secret| secret == name)
        };
        self.digests.keys().map(String::as_str).filter(|name| self.get(name).is_none() && needed(name)).collect()
    }

    fn select(&self, keep: impl Fn(&str) -> bool) -> EnvVars {
        let layers = self.supplied.iter().chain(&self.base_env).chain(self.private.iter());
        layers
            .filter(|(name, _)| is_basic(name) || keep(name))
            .map(|(name, value)| (name.clone(), value.clone()))
            .collect()
    }

    pub fn for_runtime(&self, runtime: &RuntimeSpec) -> EnvVars {
        self.select(|name| is_passed(runtime, name))
    }

    /// What the actor's own `env` is added to, and may refer to.
    fn get_inherited(&self, actor: &Actor) -> EnvVars {
        let mut values = self.for_runtime(&actor.runtime.spec);
        values.insert("CASTCTL_GROUP".into(), actor.key.namespace.clone());
        values.insert("CASTCTL_ACTOR".into(), actor.key.name.clone());
        values
    }

    /// The actor's variables, before its secrets and what its Runtime adds. An entry of `env` that needs a secret, or
    /// cannot be expanded, is left out.
    pub fn for_actor(&self, actor: &Actor) -> EnvVars {
        let mut values = self.for_runtime(&actor.runtime.spec);
        if actor.launch.env.is_empty() {
            return values;
        }
        let mut inherited = self.get_inherited(actor);
        inherited.retain(|name, _| !actor.launch.secret_env.contains_key(name));
        let expanded = variables::expand_env(&actor.launch.env, &inherited);
        values.extend(expanded.into_iter().filter_map(|(name, value)| Some((name.into(), value.ok()?))));
        values
    }

    /// The actor's own `env`, expanded. `added` has its secrets, and the variables that castctl sets at a launch.
    pub fn expand_own(&self, actor: &Actor, added: &EnvVars) -> Result<EnvVars, StatusError> {
        let mut inherited = self.get_inherited(actor);
        inherited.extend(added.0.clone());
        let expanded = variables::expand_env(&actor.launch.env, &inherited).into_iter().map(|(name, result)| {
            let failed = |error| StatusError::new(Reason::InvalidSpec, format!("`env.{name}` {error}"));
            Ok((name.into(), result.map_err(failed)?))
        });
        expanded.collect()
    }

    /// The variables for [`EnvVars::redact_private`].
    pub fn for_redaction(&self) -> EnvVars {
        self.select(|_| true).filter_by_name(|name| !is_basic(name))
    }

    /// The variables that choose a proxy.
    pub fn for_network(&self) -> EnvVars {
        let is_proxy = |name: &str| matches_any(PROXIES, name);
        self.select(is_proxy).filter_by_name(is_proxy)
    }

    pub fn for_installer(&self) -> EnvVars {
        self.select(|name| matches_any(PROXIES.iter().chain(REGISTRIES), name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_merged_search_path_keeps_precedence_and_is_stable() {
        for (stored, current, expected) in [
            ("/node:/usr/bin:/late", "/usr/bin:/bin", "/node:/usr/bin:/bin:/late"),
            ("/node20:/usr/bin", "/node22:/usr/bin", "/node22:/node20:/usr/bin"),
            ("/a:/b:/a", "/a:/b:/a", "/a:/b:/a"),
        ] {
            assert_eq!(merge_search_paths(stored, current), expected);
            assert_eq!(merge_search_paths(expected, current), expected);
        }
    }
}
