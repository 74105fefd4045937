//! Fills a Runtime's templates for one actor: its arguments, variables, files and configuration entries.

mod cost;
mod functions;
mod permissions;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use castctl_api::environment::EnvVars;
use castctl_api::holder::HOOK_VERB;
use castctl_platform::home::Home;
use castctl_schema::approval::{HOOK_EVENT, HOOK_TIMEOUT_SECONDS};
use castctl_schema::check::is_contained_path;
use castctl_schema::resolve::{Actor, InjectionContext, LaunchSpec};
use castctl_schema::template::{self, Scope};
use castctl_schema::{CASTCTL, ConfigEntry, ConfigFormat, Document, FileContent, Hook, Injection, Isolation, Query};
use serde_json::{Value, json};

pub use self::permissions::resolve_paths;
use super::config;
use super::git_access::GitPaths;
use super::repository::Checkout;
use crate::model::entry::{Entry, EntryId, Purpose};

/// The names of the mailbox server's tools, for Runtimes that approve tools by name.
pub const MAILBOX_TOOLS: [&str; 11] = [
    "team",
    "send",
    "inbox_peek",
    "inbox_read",
    "inbox_ack",
    "read_changes",
    "task_create",
    "task_complete",
    "task_list",
    "task_cancel",
    "notes",
];

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("a template of the Runtime failed: {0}")]
    Template(template::Error),
    #[error("{0}")]
    Function(String),
    #[error("the JSON given with {0} cannot be merged with castctl's: {1}")]
    Base(String, String),
    #[error("the Runtime would write {0}, outside the launch's directory")]
    Escape(PathBuf),
}

impl From<template::Error> for Error {
    fn from(error: template::Error) -> Self {
        match std::error::Error::source(&error).and_then(|source| source.downcast_ref::<template::FunctionError>()) {
            Some(failure) => Self::Function(failure.0.clone()),
            None => Self::Template(error),
        }
    }
}

#[derive(Default)]
pub struct Rendered {
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// Documents that travel in a variable and already hold the actor's own value of it.
    pub merged_env: Vec<String>,
    pub files: BTreeMap<PathBuf, FileContent>,
    pub links: BTreeMap<PathBuf, PathBuf>,
    /// The arguments that each document became.
    pub document_args: BTreeMap<String, Vec<String>>,
    /// The parameters of a headless session.
    pub protocol: serde_json::Map<String, Value>,
    documents: BTreeMap<String, Value>,
}

/// What every actor is told about itself. It names no teammate, so that a change to the roster restarts nobody.
pub fn format_introduction(actor: &Actor) -> String {
    let worktree_note = match actor.launch.isolation {
        Isolation::Worktree => {
            " You have your own Git worktree and branch. Run servers on the ten ports from $CASTCTL_PORT."
        }
        Isolation::Shared => "",
    };
    format!(
        "You are \"{}\", an agent in the castctl team \"{}\". Use the castctl tools to work with it: `team` shows your \
         role and your teammates, and `send` messages one of them, or \"user\". A line that starts with \"[castctl\" \
         announces a message. Read it with `inbox_read`, and answer with `send` and `reply_to`: the sender sees nothing \
         else that you write. Do not answer a message that needs no answer.{worktree_note}",
        actor.key.name, actor.key.namespace
    )
}

/// The shell command of castctl's own hooks.
pub fn format_hook_command(home: &Home) -> String {
    castctl_platform::executable::format_shell_command(home, HOOK_VERB)
}

/// The introduction and the role.
pub fn format_instructions(actor: &Actor) -> String {
    format!("{}\n\n{}", format_introduction(actor), actor.launch.role).trim_end().into()
}

/// The root of the main checkout of the repository that `launch` works in.
fn find_repository(launch: &LaunchSpec, env: &EnvVars) -> Option<PathBuf> {
    let checkout = Checkout::find(&launch.workdir, env.get("HOME"))?;
    let is_linked = checkout.is_linked() || launch.isolation == Isolation::Worktree;
    Some(if is_linked { checkout.main_root().into() } else { checkout.root })
}

pub struct Renderer<'a> {
    home: &'a Home,
    actor: &'a Actor,
    env: &'a EnvVars,
    workdir: &'a Path,
    scope: Scope,
    /// The name of the mailbox server.
    mailbox: String,
    shared_file: bool,
    /// The actor's model, or the one that is passed in place of none.
    model: Option<String>,
}

impl<'a> Renderer<'a> {
    /// `env` is the actor's environment without its secrets, and `workdir` its directory without links.
    pub fn new(home: &'a Home, actor: &'a Actor, env: &'a EnvVars, workdir: &'a Path) -> Self {
        let (launch, directory) = (&actor.launch, home.actor(&actor.key));
        let shared_file = actor.runtime.spec.mcp.server.as_ref().is_some_and(|route| route.config.is_some());
        let mailbox = if shared_file { home.entry_name() } else { CASTCTL.into() };
        let scope = Scope::new(&json!({
            "actor": actor.key.name, "group": actor.key.namespace, "dir": directory.launch(), "data": directory.data(),
            "workdir": workdir.to_string_lossy(), "env": env, "mailbox": mailbox, "role": launch.role, "instructions": format_instructions(actor),
            "model": launch.model.as_ref().or(actor.runtime.spec.default_model.as_ref()), "effort": launch.effort,
            "mailbox_tools": MAILBOX_TOOLS, "launch_secret": uuid::Uuid::new_v4().simple().to_string(),
            "worktrees": home.group_worktrees(&actor.key.namespace),
            "repository": find_repository(launch, env).as_deref().unwrap_or(workdir).to_string_lossy(),
            "castctl": home.executable(), "trusted": actor.trust_workspace, "runner": launch.runner, "git_paths": {},
            "permissions": permissions::build_variable(&launch.permissions, env, workdir), "permission_mode": launch.permission_mode,
        }));
        Self { home, actor, env, workdir, scope, mailbox, shared_file, model: launch.model.clone() }
    }

    pub fn with_git_paths(self, git_paths: &GitPaths) -> Self {
        let by_text: BTreeMap<_, _> = git_paths.iter().map(|(path, access)| (path.to_string_lossy(), access)).collect();
        Self { scope: self.scope.with("git_paths", by_text), ..self }
    }

    /// Passes `model`, if there is one, as if the actor had it.
    pub fn with_model(self, model: Option<String>) -> Self {
        if model.is_some() { Self { scope: self.scope.with("model", &model), model, ..self } } else { self }
    }

    /// Fills `query`, and adds the actor's own documents to its arguments.
    pub fn render_model_query(&self, query: &Query) -> Result<Query, Error> {
        let (mut query, launch) = (render_query(query, &self.scope)?, &self.actor.launch);
        let mut own_args = [launch.command.as_slice(), &launch.args].concat();
        for flag in self.actor.runtime.spec.documents.values().filter_map(|document| document.base_flag.as_ref()) {
            query.args.extend(take_flag(&mut own_args, flag).map(|value| format!("{flag}={value}")));
        }
        Ok(query)
    }

    /// Fills a template that may read files and use the `answer` to a query.
    pub fn render_answer(&self, template: &str, answer: &Value) -> Result<String, Error> {
        Ok(functions::add_functions(&self.scope).with("answer", answer).text(template)?)
    }

    /// Every server is `castctl mcp`, which finds the actor by ancestry and then becomes the real server. No secret
    /// is written anywhere, and an entry in a shared file gives nothing to another actor.
    fn build_server(&self, name: Option<&str>) -> Value {
        let mut args = vec![json!("mcp"), json!("--home"), json!(self.home.path())];
        args.extend(name.iter().flat_map(|name| [json!("--server"), json!(name)]));
        let name_in_cli = match name {
            None => self.mailbox.clone(),
            Some(name) if self.shared_file => format!("{}-{name}", self.mailbox),
            Some(name) => name.into(),
        };
        json!({"name": name_in_cli, "command": self.home.executable(), "args": args, "mailbox": name.is_none()})
    }

    fn build_scope(&self, context: &InjectionContext) -> Scope {
        match context {
            InjectionContext::Launch => self.scope.clone(),
            InjectionContext::Mailbox => self.scope.with("server", self.build_server(None)),
            InjectionContext::Server(name) => self.scope.with("server", self.build_server(Some(name))),
            InjectionContext::Hook(Hook { event, matcher, command }, index) => {
                let waits = event == HOOK_EVENT && *command == format_hook_command(self.home);
                let timeout = waits.then_some(HOOK_TIMEOUT_SECONDS);
                let hook =
                    json!({"event": event, "matcher": matcher, "command": command, "index": index, "timeout": timeout});
                self.scope.with("hook", hook)
            }
            InjectionContext::Subagent(subagent) => self.scope.with("subagent", subagent),
        }
    }

    /// Fills one template of the Runtime, in which `session` may be used.
    pub fn render_text(&self, template: &str, session: &str) -> Result<String, Error> {
        Ok(self.scope.with("session", session).text(template)?)
    }

    /// The servers as an ACP session names them.
    pub fn list_session_servers(&self) -> Vec<Value> {
        let names = [None].into_iter().chain(self.actor.launch.mcp_servers.keys().map(|name| Some(name.as_str())));
        names
            .map(|name| self.build_server(name))
            .map(|it| json!({"name": it["name"], "command": it["command"], "args": it["args"], "env": []}))
            .collect()
    }

    pub fn render_entries(&self) -> Result<Vec<Entry>, Error> {
        let mut entries = Vec::new();
        for (injection, context) in self.actor.launch.list_injections(&self.actor.runtime.spec) {
            if let Some(config) = &injection.config {
                let purpose = if matches!(context, InjectionContext::Launch) { Purpose::Trust } else { Purpose::Mcp };
                entries.extend(self.render_config(config, &self.build_scope(&context), purpose)?);
            }
        }
        Ok(entries)
    }

    fn render_config(&self, config: &ConfigEntry, scope: &Scope, purpose: Purpose) -> Result<Vec<Entry>, Error> {
        let file = self.workdir.join(scope.text(&config.file)?);
        let under = config.under.iter().map(|key| scope.text(key)).collect::<Result<Vec<_>, _>>()?;
        let entry = |(key, value): (&String, &Value)| {
            let value = scope.json(value)?;
            Ok(Entry {
                id: EntryId {
                    file: file.clone(),
                    parent_keys: under.clone(),
                    key: scope.text(key)?,
                    item: value[0].as_str().map(Into::into),
                },
                value,
                purpose,
                format: config.format.unwrap_or_default(),
                lock_suffix: config.lock_suffix.clone(),
                shadowed_by: config
                    .shadowed_by
                    .iter()
                    .map(|path| self.workdir.join(path))
                    .filter(|path| *path != file)
                    .collect(),
            })
        };
        config.set.iter().map(entry).collect()
    }

    /// All but the entries. The actor's own `args` come last, less those that were merged into a document.
    /// `session` is the injection that names a conversation, with its id, and `hooks` are all the launch's hooks.
    pub fn render_launch(&self, session: Option<(&Injection, &str)>, hooks: Vec<Hook>) -> Result<Rendered, Error> {
        let (launch, runtime) = (
            &LaunchSpec { hooks, model: self.model.clone(), ..LaunchSpec::clone(&self.actor.launch) },
            &self.actor.runtime.spec,
        );
        let mut rendered = Rendered::default();
        if let Some((injection, id)) = session {
            rendered.add(injection, &self.scope.with("session", id))?;
        }
        // A subcommand must come first. Flags go behind the Runtime's own arguments, which may begin with one.
        let leads = rendered.args.first().is_some_and(|first| !first.starts_with('-'));
        let session_flags = if leads { Vec::new() } else { std::mem::take(&mut rendered.args) };
        for (injection, context) in launch.list_injections(runtime) {
            rendered.add(&injection, &self.build_scope(&context))?;
        }
        for flag in launch.permissions.list_routes(runtime).into_iter().flat_map(|route| &route.replaces_flags) {
            take_flag(&mut rendered.args, flag);
        }
        rendered.args.extend(session_flags);
        if let Some(Value::Object(params)) = rendered.documents.remove("protocol") {
            rendered.protocol = params;
        }
        let mut command_args = launch.command.get(1..).unwrap_or_default().to_vec();
        let mut own_args = launch.args.clone();
        if let Some(report) = &runtime.cost_report {
            rendered.documents.entry(report.document.clone()).or_insert_with(|| json!({}));
        }
        for (name, fragment) in std::mem::take(&mut rendered.documents) {
            let Some(document) = runtime.documents.get(&name) else { continue };
            let mut merged = self.read_base_document(document, [&mut command_args, &mut own_args])?;
            merge(&mut merged, fragment);
            self.add_cost_report(&name, &mut merged)?;
            let before = rendered.args.len();
            rendered.add(&document.pass, &self.scope.with("document", merged))?;
            rendered.document_args.insert(name, rendered.args[before..].into());
            rendered.merged_env.extend(document.base_env.clone());
        }
        rendered.args = [command_args, rendered.args, own_args].concat();
        Ok(rendered)
    }

    /// The actor's own JSON for a document. As for the CLI, only the last of several flags counts.
    fn read_base_document(&self, document: &Document, args: [&mut Vec<String>; 2]) -> Result<Value, Error> {
        let mut given = document.base_env.as_ref().and_then(|name| Some((name, self.env.get(name)?.clone())));
        if let Some(flag) = &document.base_flag {
            given =
                args.into_iter().filter_map(|args| take_flag(args, flag)).fold(given, |_, value| Some((flag, value)));
        }
        let Some((source, given)) = given else { return Ok(json!({})) };
        let failed = |cause: String| Error::Base(source.clone(), cause);
        let text = if given.trim_start().starts_with('{') {
            given
        } else {
            std::fs::read_to_string(self.workdir.join(&given)).map_err(|error| failed(format!("{given}: {error}")))?
        };
        config::parse(ConfigFormat::Json, &text).map_err(failed)
    }
}

pub(super) fn render_query(query: &Query, scope: &Scope) -> Result<Query, Error> {
    Ok(Query { args: query.args.iter().map(|arg| scope.text(arg)).collect::<Result<_, _>>()?, ..query.clone() })
}

/// Removes every `flag VALUE` and `flag=VALUE`, and returns the last value.
fn take_flag(args: &mut Vec<String>, flag: &str) -> Option<String> {
    let (mut value, mut given) = (None, std::mem::take(args).into_iter());
    while let Some(arg) = given.next() {
        match arg.strip_prefix(flag) {
            Some("") => value = given.next(),
            Some(rest) if rest.starts_with('=') => value = Some(rest[1..].into()),
            _ => args.push(arg),
        }
    }
    value
}

impl Rendered {
    fn add(&mut self, injection: &Injection, scope: &Scope) -> Result<(), Error> {
        let scope = &functions::add_functions(scope);
        for arg in &injection.args {
            self.args.push(scope.text(arg)?);
        }
        for (name, value) in &injection.env {
            self.env.insert(name.clone(), scope.text(value)?);
        }
        let inside = |path: &str| {
            let path = scope.text(path)?;
            if is_contained_path(&path) { Ok(PathBuf::from(path)) } else { Err(Error::Escape(path.into())) }
        };
        for (path, content) in &injection.files {
            self.files.insert(inside(path)?, scope.text(content)?.into());
        }
        for (path, target) in &injection.links {
            self.links.insert(inside(path)?, scope.text(target)?.into());
        }
        for (name, fragment) in &injection.merge {
            merge(self.documents.entry(name.clone()).or_default(), scope.json(fragment)?);
        }
        Ok(())
    }
}

/// Objects merge, lists add up, and anything else is replaced.
fn merge(into: &mut Value, added: Value) {
    match (into, added) {
        (Value::Object(into), Value::Object(added)) => {
            added.into_iter().for_each(|(key, value)| merge(into.entry(key).or_insert(Value::Null), value));
        }
        (Value::Array(into), Value::Array(added)) => into.extend(added),
        (into, added) => *into = added,
    }
}
