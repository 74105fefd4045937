//! Restrictions and secrets of an actor that its Runtime would drop or expose.

use std::cell::LazyCell;

use crate::diagnostic::FieldDiagnostic;
use crate::mask::format_pointer_segment;
use crate::resolve::{Actor, split_front_matter};
use crate::{ActorSpec, template, variables, yaml};

/// The keys of a subagent's front matter that limit what it may do.
const SUBAGENT_RESTRICTIONS: [&str; 5] = ["tools", "disallowedTools", "hooks", "permission", "permissionMode"];
/// The hook events that can deny a tool call.
const GUARD_EVENTS: [&str; 2] = ["PreToolUse", "PermissionRequest"];

/// Whether the front matter of `content` sets `key`. A CLI also loads front matter that is not valid YAML.
fn has_front_matter_key(content: &str, key: &str) -> bool {
    let (front_matter, _) = split_front_matter(content);
    match yaml::from_str::<serde_json::Value>(front_matter) {
        Ok(fields) => !fields[key].is_null(),
        Err(_) => front_matter.lines().any(|line| line.split_once(':').is_some_and(|(name, _)| name.trim_end() == key)),
    }
}

pub(super) fn check_restrictions(spec: &ActorSpec, actor: &Actor) -> Vec<FieldDiagnostic> {
    let (launch, runtime, mut diagnostics) = (&actor.launch, &actor.runtime, Vec::new());
    let is_dropped = |key: &&str| !runtime.spec.subagent_restrictions.iter().any(|enforced| enforced == key);
    for (index, subagent) in launch.subagents.iter().enumerate() {
        let is_set = |key: &&str| has_front_matter_key(&subagent.content, key);
        for key in SUBAGENT_RESTRICTIONS.into_iter().filter(is_dropped).filter(is_set) {
            let message = format!("runtime `{}` cannot enforce `{key}` of subagent `{}`", runtime.name, subagent.name);
            let help =
                "remove it from the front matter; the actor's own `hooks` and `permissionMode` apply to its subagents";
            diagnostics.push(FieldDiagnostic::error(format!("/subagents/{index}"), message, help));
        }
    }
    for (index, hook) in spec.hooks.iter().flatten().enumerate() {
        if runtime.spec.hooks.is_none() && GUARD_EVENTS.contains(&hook.event.as_str()) {
            let message =
                format!("runtime `{}` cannot run this `{}` hook, which may be a guard", runtime.name, hook.event);
            diagnostics.push(FieldDiagnostic::error(
                format!("/hooks/{index}"),
                message,
                "give this actor `hooks: []`, or another runtime",
            ));
        }
    }
    let derived_secrets = LazyCell::new(|| variables::find_derived_secrets(&launch.env, launch.secret_env.keys()));
    let is_secret = |name: &str| launch.secret_env.contains_key(name) || derived_secrets.contains(name);
    for (server, definition) in &launch.mcp_servers {
        let argv_references =
            definition.command.iter().chain(&definition.args).flat_map(|text| template::find_references(text));
        for (secret, _) in argv_references.filter(|(name, _)| is_secret(name)) {
            let message = format!("secret `{secret}` would be in the server's arguments, which every user can see");
            let pointer = format!("/mcpServers{}/args", format_pointer_segment(server));
            diagnostics.push(FieldDiagnostic::error(pointer, message, "pass it in the server's `env`"));
        }
    }
    diagnostics
}
