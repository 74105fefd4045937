//! The launch specification of an actor's process.

use std::collections::BTreeMap;
use std::path::PathBuf;

use castctl_conventions::normalize_variable_name;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::LoadedSkill;
use crate::{Hook, Injection, Isolation, McpServer, PermissionMode, Runner, RuntimeSpec, SecretSource};

/// Every input of a launch. An actor restarts if and only if this changes.
///
/// It refers to a built-in Runtime by name and omits its flags, so that an upgrade of castctl restarts no actor.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct LaunchSpec {
    pub runtime: RuntimeIdentity,
    pub runner: Runner,
    pub command: Vec<String>,
    pub args: Vec<String>,
    pub workdir: PathBuf,
    pub isolation: Isolation,
    pub trust_workspace: bool,
    pub model: Option<String>,
    pub effort: Option<String>,
    pub permission_mode: PermissionMode,
    #[serde(skip_serializing_if = "crate::kinds::is_default")]
    pub permissions: crate::Permissions,
    /// The mailbox tools for the merge queue. A CLI reads the list of tools only when it starts.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub merge_tools: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub browser: Option<crate::BrowserLaunch>,
    pub role: String,
    pub env: BTreeMap<String, String>,
    pub secret_env: BTreeMap<String, SecretSource>,
    pub mcp_servers: BTreeMap<String, McpServer>,
    pub hooks: Vec<Hook>,
    pub subagents: Vec<LoadedSubagent>,
    pub skills: BTreeMap<String, LoadedSkill>,
}

/// The user-defined part of a Runtime that one launch uses.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RuntimeIdentity {
    pub builtin: Option<String>,
    pub binary: Option<String>,
    pub managed_version: Option<String>,
    pub injections: Vec<Injection>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LoadedSubagent {
    pub name: String,
    pub description: String,
    pub prompt: String,
    pub content: String,
}

/// The template values of an injection, in addition to those of the launch.
pub enum InjectionContext<'a> {
    Launch,
    Mailbox,
    Server(&'a str),
    /// With its index among the hooks of its event.
    Hook(&'a Hook, usize),
    Subagent(&'a LoadedSubagent),
}

impl LaunchSpec {
    /// The injections of `runtime` that this launch uses, in the order of their arguments.
    pub fn list_injections<'a>(&'a self, runtime: &RuntimeSpec) -> Vec<(Injection, InjectionContext<'a>)> {
        let (args, env, files) = (runtime.args.clone(), runtime.env.clone(), runtime.files.clone());
        let base_injection = Injection { args, env, files, ..Injection::default() };
        let mut used = Vec::new();
        let mut add = |is_used: bool, injection: Option<&Injection>, context| {
            used.extend(injection.filter(|it| is_used && **it != Injection::default()).map(|it| (it.clone(), context)));
        };
        add(true, Some(&base_injection), InjectionContext::Launch);
        add(self.model.is_some() || runtime.default_model.is_some(), runtime.model.as_ref(), InjectionContext::Launch);
        add(self.effort.is_some(), runtime.effort.as_ref(), InjectionContext::Launch);
        add(true, runtime.permission_modes.get(self.permission_mode), InjectionContext::Launch);
        add(self.permission_mode == PermissionMode::Auto, runtime.git.as_ref(), InjectionContext::Launch);
        for injection in self.permissions.list_injections(runtime) {
            add(true, Some(injection), InjectionContext::Launch);
        }
        add(self.trust_workspace, runtime.trust.as_ref(), InjectionContext::Launch);
        add(
            !self.trust_workspace,
            runtime.headless.as_ref().and_then(|it| it.untrusted.as_ref()),
            InjectionContext::Launch,
        );
        add(true, runtime.role.as_ref(), InjectionContext::Launch);
        add(true, runtime.mcp.server.as_ref(), InjectionContext::Mailbox);
        add(true, runtime.mcp.approve.as_ref(), InjectionContext::Mailbox);
        self.mcp_servers.keys().for_each(|name| add(true, runtime.mcp.server.as_ref(), InjectionContext::Server(name)));
        for (position, hook) in self.hooks.iter().enumerate() {
            let index = self.hooks[..position].iter().filter(|preceding| preceding.event == hook.event).count();
            add(true, runtime.hooks.as_ref(), InjectionContext::Hook(hook, index));
        }
        self.subagents
            .iter()
            .for_each(|agent| add(true, runtime.subagents.as_ref(), InjectionContext::Subagent(agent)));
        add(!self.skills.is_empty(), runtime.skills.as_ref(), InjectionContext::Launch);
        used
    }

    /// Spells each name of a variable in one way, for a system that ignores their case.
    pub(super) fn normalize_variable_names(&mut self) {
        fn normalize_keys<T>(map: &mut BTreeMap<String, T>) {
            *map =
                std::mem::take(map).into_iter().map(|(name, it)| (normalize_variable_name(&name).into(), it)).collect();
        }
        normalize_keys(&mut self.env);
        normalize_keys(&mut self.secret_env);
        for text in self.env.values_mut().chain(self.mcp_servers.values_mut().flat_map(McpServer::list_texts_mut)) {
            *text = crate::template::normalize_references(text);
        }
    }

    /// The arguments that manifests give: those of user-defined Runtimes, as templates, and the actor's own.
    pub fn list_user_args(&self) -> impl Iterator<Item = &String> {
        let from_runtimes = self.runtime.injections.iter().flat_map(|injection| &injection.args);
        from_runtimes.chain(self.command.iter().skip(1)).chain(&self.args)
    }

    /// The names of the fields in which `other` differs.
    pub fn changed_fields(&self, other: &Self) -> Vec<String> {
        if std::ptr::eq(self, other) || self == other {
            return Vec::new();
        }
        let (Value::Object(mut own_fields), other_fields) = (json!(self), json!(other)) else { return Vec::new() };
        // A field that is omitted when it is empty may be only in `other`.
        for (name, _) in other_fields.as_object().into_iter().flatten() {
            own_fields.entry(name).or_insert(Value::Null);
        }
        // Equal skills may be stored in different forms.
        own_fields.retain(|name, _| name != "skills" || self.skills != other.skills);
        own_fields.into_iter().filter(|(name, value)| other_fields[name] != *value).map(|(name, _)| name).collect()
    }
}
