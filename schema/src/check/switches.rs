//! Finds the switches that bypass all approvals in the user-defined parts of a launch: the actor's fields and
//! user-defined Runtimes. Switches that a built-in Runtime passes are not reported.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::mask::format_pointer_segment;
use crate::resolve::{self, Actor};
use crate::template::Scope;
use crate::{ActorSpec, Injection, Objects, PermissionMode, Runner, RuntimeSpec, builtin};

/// Splits arguments, shell commands, JSON, TOML or YAML into words.
fn split_words<'a, S: AsRef<str> + ?Sized + 'a>(texts: impl IntoIterator<Item = &'a S>) -> Vec<&'a str> {
    let is_separator = |c: char| !c.is_ascii_alphanumeric() && (c.is_whitespace() || "=\"'`\\;&|(){}[],:".contains(c));
    texts.into_iter().flat_map(|text| text.as_ref().split(is_separator)).filter(|word| !word.is_empty()).collect()
}

/// The name and value of a switch that is an environment variable. An empty value matches any value.
fn parse_variable(switch: &str) -> Option<(&str, &str)> {
    switch.split_once('=').filter(|_| !switch.starts_with('-'))
}

/// Whether `words` assign the value of a switch such as `--permission-mode X` to a setting such as `defaultMode`.
fn has_setting(switch: &str, words: &[&str]) -> bool {
    let Some((flag, value)) = switch.split_once([' ', '=']).filter(|_| parse_variable(switch).is_none()) else {
        return false;
    };
    let suffix = flag.rsplit(['-', '_']).next().unwrap_or(flag).to_lowercase();
    let is_setting = |name: &str| !name.starts_with('-') && name.to_lowercase().ends_with(&suffix);
    suffix.len() > 1 && words.windows(2).any(|pair| pair[1] == value && is_setting(pair[0]))
}

fn has_argument(switch: &str, words: &[&str]) -> bool {
    let expected = split_words([switch]);
    // A short flag also accepts its value without a separating space.
    let is_joined = matches!(expected[..], [flag, _] if flag.len() == 2) && words.contains(&expected.concat().as_str());
    is_joined
        || has_setting(switch, words)
        || (!expected.is_empty() && words.windows(expected.len()).any(|window| window == expected))
}

fn has_variable(switch: &str, env: &BTreeMap<String, String>) -> bool {
    parse_variable(switch).is_some_and(|(name, value)| env.get(name).is_some_and(|it| value.is_empty() || it == value))
}

/// The JSON pointer of the field of `spec` that contains `switch`, one of a Runtime's `unrestricted` switches.
pub(crate) fn find_switch(switch: &str, spec: &ActorSpec) -> Option<String> {
    if let Some((name, _)) = parse_variable(switch) {
        if has_variable(switch, &spec.env) {
            return Some(format!("/env{}", format_pointer_segment(name)));
        } else if spec.secret_env.contains_key(name) {
            return Some(format!("/secretEnv{}", format_pointer_segment(name)));
        }
    }
    let mut fields = [("/args", &spec.args), ("/command", &spec.command)].into_iter();
    let field = fields.find(|(_, args)| args.as_ref().is_some_and(|args| has_argument(switch, &split_words(args))));
    field.map(|(field, _)| field.into()).or_else(|| {
        let (name, _) = spec.env.iter().find(|(_, value)| has_setting(switch, &split_words([*value])))?;
        Some(format!("/env{}", format_pointer_segment(name)))
    })
}

/// Every injection of `runtime` that a launch of `actor` can use.
fn list_injections(actor: &Actor, runtime: &RuntimeSpec) -> Vec<Injection> {
    let sessions = runtime.session.iter().flat_map(|session| [&session.new, &session.resume]).flatten();
    // castctl adds hooks of its own for `events`.
    let hooks = runtime.hooks.iter().filter(|_| runtime.events.is_some() && actor.launch.hooks.is_empty());
    let others = sessions.chain(hooks).chain(runtime.documents.values().map(|document| &document.pass));
    actor.launch.list_injections(runtime).into_iter().map(|(injection, _)| injection).chain(others.cloned()).collect()
}

/// What user-defined Runtimes add to a launch. Templates are included both as written and, where possible, rendered.
#[derive(Default)]
struct Additions {
    args: Vec<String>,
    rendered_args: Vec<String>,
    env: BTreeMap<String, String>,
    /// Values of environment variables, file contents, and the JSON of documents and configuration files.
    settings: Vec<String>,
}

impl Additions {
    fn collect(actor: &Actor, base: &RuntimeSpec) -> Self {
        let (launch, mut additions, mut user_spec) = (&actor.launch, Self::default(), actor.runtime.spec.clone());
        user_spec.args = user_spec.args.strip_prefix(&base.args[..]).unwrap_or(&user_spec.args).to_vec();
        user_spec.env.retain(|name, value| base.env.get(name) != Some(value));
        user_spec.files.retain(|path, text| base.files.get(path) != Some(text));
        let built_in = list_injections(actor, base);
        for injection in list_injections(actor, &user_spec).into_iter().filter(|it| !built_in.contains(it)) {
            let config = injection.config.map(|config| config.set);
            let documents = [injection.merge].into_iter().chain(config).map(|it| Value::from(it).to_string());
            additions.settings.extend(documents.chain(injection.files.into_values()));
            additions.settings.extend(injection.env.values().cloned());
            additions.args.extend(injection.args);
            additions.env.extend(injection.env);
        }
        if additions.args.iter().any(|arg| arg.contains('{')) {
            let scope = Scope::new(&json!({
                "actor": actor.key.name, "group": actor.key.namespace, "env": launch.env,
                "model": launch.model, "effort": launch.effort,
            }));
            additions.rendered_args = additions.args.iter().filter_map(|arg| scope.text(arg).ok()).collect();
        }
        // A trailing flag takes the first of the actor's `args` as its value.
        additions.args.extend(launch.args.first().cloned());
        additions
    }

    fn list_switches<'a>(&self, switches: &'a [String], program: Option<&str>) -> Vec<&'a String> {
        let (args, settings) = (split_words(self.args.iter().chain(&self.rendered_args)), split_words(&self.settings));
        // A file may be a script that runs the CLI.
        let lines = self.settings.iter().flat_map(|text| text.lines());
        let commands = split_words(lines.filter(|line| program.is_some_and(|it| line.contains(&format!("{it} ")))));
        let is_present = |switch: &&String| {
            has_argument(switch, &args)
                || has_variable(switch, &self.env)
                || has_setting(switch, &settings)
                || (switch.starts_with("--") && has_argument(switch, &commands))
        };
        switches.iter().filter(is_present).collect()
    }
}

/// Resolves each built-in Runtime once.
#[derive(Default)]
pub(super) struct SwitchFinder {
    built_ins: BTreeMap<(String, Runner), RuntimeSpec>,
}

impl SwitchFinder {
    fn get_built_in(&mut self, name: &str, runner: Runner) -> &RuntimeSpec {
        let resolve = || resolve::runtime(&Objects::new(), "", name).map(|it| it.spec.for_runner(runner));
        self.built_ins.entry((name.into(), runner)).or_insert_with(|| resolve().unwrap_or_default())
    }

    /// Returns each switch of the launch with the JSON pointer of the actor field that contains it, or with `None` if
    /// it comes from the Runtime.
    pub fn find_switches(&mut self, spec: &ActorSpec, actor: &Actor) -> Vec<(String, Option<String>)> {
        let (runtime, launch) = (&actor.runtime.spec, &actor.launch);
        let find_built_in = |word: &str| builtin::find_by_binary(word.rsplit('/').next()?);
        let program = launch.command.first().or(runtime.binary.as_ref()).and_then(|program| find_built_in(program));
        let root = actor.runtime.builtin.as_deref();
        let mut switches = runtime.unrestricted.clone();
        // The switches of a built-in CLI apply under any Runtime. Behind a wrapper command only long flags count,
        // because a short flag may belong to another program.
        let wrapped = split_words(launch.command.iter().chain(&runtime.args)).into_iter().filter_map(find_built_in);
        for name in program.into_iter().chain(wrapped).filter(|name| Some(*name) != root) {
            let known_switches = self.get_built_in(name, launch.runner).unrestricted.iter();
            switches.extend(known_switches.filter(|switch| Some(name) == program || switch.starts_with("--")).cloned());
        }
        if switches.is_empty() {
            return Vec::new();
        }
        switches.sort();
        switches.dedup();
        let in_actor = switches.iter().filter_map(|switch| Some((switch.clone(), Some(find_switch(switch, spec)?))));
        let mut found: Vec<_> = in_actor.collect();

        let base = root.filter(|_| runtime.binary.is_some()).or(program).or(root).unwrap_or_default();
        let base = self.get_built_in(base, launch.runner);
        if runtime == base {
            return found;
        }
        switches.retain(|switch| found.iter().all(|(known_switch, _)| known_switch != switch));
        let added = Additions::collect(actor, base).list_switches(&switches, base.binary.as_deref());
        let is_passed = |name: &String| !base.pass_env.contains(name) && !runtime.drop_env.contains(name);
        let passed = switches.iter().filter(|switch| {
            runtime.pass_env.iter().any(|name| switch.strip_suffix('=') == Some(name) && is_passed(name))
        });
        found.extend(added.into_iter().chain(passed).map(|switch| (switch.clone(), None)));
        // Some CLIs approve everything by default, and their bypass mode has no switch.
        let (mode, modes) = (runtime.permission_modes.get(launch.permission_mode), &base.permission_modes);
        if found.is_empty()
            && mode.is_some_and(|_| mode == modes.get(PermissionMode::BypassPermissions))
            && mode != modes.get(launch.permission_mode)
        {
            found.push((format!("permissionModes.{}", launch.permission_mode), None));
        }
        found
    }
}
