//! The permissions that a change to the manifests gives each actor, for a reviewer.

use std::collections::BTreeMap;

use castctl_schema::mask::mask_text;
use castctl_schema::resolve::{self, Actor, GroupResolver};
use castctl_schema::{
    ActorSpec, Key, Kind, MergePolicy, Notification, Objects, PermissionMode, Permissions, Runner, RuntimeSpec,
    Telegram,
};
use serde_json::{Value, json};

use super::rule_gains::list_rule_gains;

/// The fields of a Runtime that run nothing, pass nothing to the CLI and lift no restriction. Every other field is
/// reviewed, so a new one is too.
const DESCRIPTIVE_FIELDS: [&str; 11] = [
    "extends",
    "installHint",
    "testedWith",
    "defaultModel",
    "requiresModel",
    "unrestricted",
    "terminal",
    "blockers",
    "sharesLogin",
    "launchSpacingMs",
    "metering",
];

/// What each actor may do afterwards that it could not before.
pub fn find_permission_escalations(before: &Objects, after: &Objects) -> Vec<(Key, String)> {
    let fields = |objects: &Objects, key: &Key| {
        GroupResolver::new(objects, &key.namespace)
            .and_then(|team| Some((team.merge_fields(objects.get(key)?), team.spec.trust_workspace)))
    };
    let (mut gains, mut runtime_gains) = (Vec::new(), list_runtime_gains(before, after));
    let actors = after
        .iter()
        .filter(|(key, object)| matches!(key.kind, Kind::Actor | Kind::ActorSet) && object.get_set_name().is_none());
    for (key, _) in actors {
        let (Some((new, trusts)), (old, trusted)) = (fields(after, key), fields(before, key).unwrap_or_default())
        else {
            continue;
        };
        let mode = |spec: &ActorSpec| spec.permission_mode.unwrap_or(PermissionMode::Auto);
        let reach = match (&old.can_message, &new.can_message) {
            (Some(_), None) => vec!["everyone"],
            (Some(old), Some(new)) => new.iter().filter(|name| !old.contains(name)).map(String::as_str).collect(),
            (None, _) => Vec::new(),
        };
        let simple = [
            (mode(&new) as u8 > mode(&old) as u8, format!("permission mode {}", mode(&new))),
            (new.can_manage == Some(true) && old.can_manage != Some(true), "may manage the team".into()),
            (trusts && !trusted, "trusts its directory".into()),
            (!reach.is_empty(), format!("may message {}", reach.join(", "))),
            (new.command.is_some() && new.command != old.command, "runs a new command".into()),
            (new.args.is_some() && new.args != old.args, "has new arguments".into()),
            (
                new.hooks.iter().flatten().any(|hook| !old.hooks.iter().flatten().any(|known| known == hook)),
                "runs a new hook".into(),
            ),
            (
                new.worktree.setup.is_some() && new.worktree.setup != old.worktree.setup,
                "runs a new setup command".into(),
            ),
            (
                new.worktree
                    .copy
                    .iter()
                    .flatten()
                    .any(|path| !old.worktree.copy.iter().flatten().any(|known| known == path)),
                "gets more of your untracked files".into(),
            ),
            (new.listen.is_some() && new.listen != old.listen, "listens on a new address".into()),
        ];
        let secrets = new
            .secret_env
            .iter()
            .filter(|(name, it)| old.secret_env.get(*name) != Some(it))
            .map(|(name, _)| format!("secret {name}"));
        let servers = new
            .mcp_servers
            .iter()
            .filter(|(name, it)| old.mcp_servers.get(*name) != Some(it))
            .map(|(name, _)| format!("MCP server {name}"));
        let all = simple.into_iter().filter_map(|(gained, what)| gained.then_some(what)).chain(secrets).chain(servers);
        let has_rules = [&old, &new].iter().any(|spec| spec.permissions != Permissions::default());
        let rules = if has_rules { list_rule_gains(before, after, key) } else { Vec::new() };
        gains.extend(all.chain(rules).chain(runtime_gains.remove(key)).map(|what| (key.clone(), what)));
    }
    for (key, group) in after.iter().filter_map(|(key, object)| Some((key, object.group()?))) {
        let old = before.get(key).and_then(|object| object.group()).map_or(&[][..], |old| &old.notifications);
        let is_known =
            |new: &Notification| old.iter().any(|it| (&it.command, &it.webhook) == (&new.command, &new.webhook));
        let added = group.notifications.iter().filter(|new| !is_known(new));
        let describe =
            |new: &Notification| if new.command.is_some() { "runs a new command" } else { "calls a new webhook" };
        gains.extend(added.map(|new| (key.clone(), format!("{} for notifications", describe(new)))));
        let old_policy = before.get(key).and_then(|object| object.group()?.merge.as_ref());
        let merge_gains = group.merge.iter().flat_map(|policy| list_merge_gains(old_policy, policy));
        let old_bot = before.get(key).and_then(|object| object.group()?.telegram.as_ref());
        let telegram_gains = group.telegram.iter().flat_map(|bot| list_telegram_gains(old_bot, bot));
        gains.extend(merge_gains.chain(telegram_gains).map(|what| (key.clone(), what)));
    }
    gains
}

fn list_telegram_gains(old: Option<&Telegram>, new: &Telegram) -> Vec<String> {
    let old = old.cloned().unwrap_or_default();
    let users = new.allowed_users.iter().filter(|id| !old.allowed_users.contains(id));
    let chats = new.group_chats.iter().filter(|id| !old.group_chats.contains(id));
    let mut gains: Vec<_> = users.map(|id| format!("Telegram user {id} can command it and approve")).collect();
    gains.extend(chats.map(|id| format!("Telegram chat {id} gets its messages")));
    if (&old.token, old.get_api_url()) != (&new.token, new.get_api_url()) {
        gains.push(format!("uses another Telegram bot, at {}", mask_text(new.get_api_url())));
    }
    gains
}

/// A new queue is compared with the default one.
fn list_merge_gains(old: Option<&MergePolicy>, new: &MergePolicy) -> Vec<String> {
    let default = MergePolicy { into: new.into.clone(), ..MergePolicy::default() };
    let (old, approvers) = (old.unwrap_or(&default), new.list_approvers());
    let dropped = old.list_approvers().into_iter().filter(|name| !approvers.contains(name));
    let changes = [
        (new.check.is_some() && new.check != old.check, "runs a new command to check merges".into()),
        (new.check.is_none() && old.check.is_some(), "merges without a check".into()),
        (new.get_target() != old.get_target(), format!("merges into {}", new.get_target())),
        (
            new.push && new.get_remote() != old.get_remote(),
            format!("pushes merges to {}", new.get_remote().unwrap_or_default()),
        ),
    ];
    let changes = changes.into_iter().filter_map(|(is_gained, what)| is_gained.then_some(what));
    dropped.map(|name| format!("merges without the approval of {name}")).chain(changes).collect()
}

/// The fields of `runtime` that a review covers, for a launch in `mode`.
fn select_fields(runtime: &RuntimeSpec, mode: PermissionMode) -> Value {
    let mut fields = json!(runtime);
    fields["permissionModes"] = json!(runtime.permission_modes.get(mode));
    if runtime.managed != Some(true) {
        fields["version"] = Value::Null;
    }
    // These have replaced the Runtime's own fields already.
    for name in ["args", "env", "model", "effort", "role", "permissionModes", "trust", "mcp", "projectFiles"] {
        fields.get_mut("headless").and_then(Value::as_object_mut).map(|headless| headless.remove(name));
    }
    fields
}

/// What users' Runtimes set for `new` that neither the built-in Runtime nor the launch of `old` has.
fn describe_runtime_gain(old: Option<&Actor>, new: &Actor) -> Option<String> {
    let select = |actor: &Actor| select_fields(&actor.runtime.spec, actor.launch.permission_mode);
    let built_in = new.runtime.builtin.as_ref().and_then(|name| resolve::runtime(&Objects::new(), "", name).ok());
    let built_in = built_in.map(|runtime| runtime.spec.for_runner(new.launch.runner)).unwrap_or_default();
    let built_in = if new.launch.browser.is_some() { built_in.for_browser() } else { built_in };
    let built_in = select_fields(&built_in, new.launch.permission_mode);
    // Going back to the built-in definition of a mode may lift a restriction too.
    let has_same_mode = old.is_some_and(|old| {
        (&old.runtime.builtin, old.launch.runner, old.launch.permission_mode)
            == (&new.runtime.builtin, new.launch.runner, new.launch.permission_mode)
    });
    let (old, fields) = (old.map(select), select(new));
    let is_gained = |name: &&str| {
        !DESCRIPTIVE_FIELDS.contains(name)
            && (fields[*name] != built_in[*name] || (has_same_mode && *name == "permissionModes"))
            && old.as_ref().is_none_or(|old| fields[*name] != old[*name])
    };
    let names: Vec<_> = fields.as_object()?.keys().map(String::as_str).filter(is_gained).collect();
    (!names.is_empty()).then(|| format!("Runtime {} sets new {}", new.runtime.name, names.join(", ")))
}

fn list_runtime_gains(before: &Objects, after: &Objects) -> BTreeMap<Key, String> {
    let mut gains = BTreeMap::new();
    for group in after.keys().filter(|key| key.kind == Kind::Group) {
        let has_runtimes =
            |objects| Key::range_in_namespace(objects, &group.name).any(|(key, _)| key.kind == Kind::Runtime);
        let team = GroupResolver::new(after, &group.name).filter(|_| has_runtimes(after) || has_runtimes(before));
        let (Some(mut team), mut old_team) = (team, GroupResolver::new(before, &group.name)) else { continue };
        // Most actors of a Group share their Runtime and mode, and so their result.
        let mut results = BTreeMap::new();
        for actor in team.list_definitions() {
            let Some(new) = team
                .resolve(actor)
                .ok()
                .filter(|it| it.launch.runner != Runner::External || it.launch.browser.is_some())
            else {
                continue;
            };
            let old = old_team.as_mut().and_then(|team| team.resolve(before.get(&new.key)?).ok());
            let identify = |it: &Actor| (it.runtime.name.clone(), it.launch.runner, it.launch.permission_mode as u8);
            let result = results.entry((old.as_ref().map(identify), identify(&new)));
            let gain = result.or_insert_with(|| describe_runtime_gain(old.as_ref(), &new));
            gains.extend(gain.clone().map(|gain| (new.key.clone(), gain)));
        }
    }
    gains
}
