//! Merges Group defaults, the `extends` chain of Runtimes and stored files into one resolved actor.

mod files;
mod launch;
mod routes;
mod runtime;
mod skill;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use self::files::inline_object_files;
pub(crate) use self::files::{load_subagent, split_front_matter};
pub use self::launch::{InjectionContext, LaunchSpec, LoadedSubagent, RuntimeIdentity};
pub use self::routes::{find_route, find_unenforced_rule, is_direct};
pub use self::runtime::{Runtime, runtime};
pub use self::skill::LoadedSkill;
pub(crate) use self::skill::get_skill_name;
use crate::{
    ActorSpec, BrowserLaunch, BrowserMode, Budget, GroupSpec, Isolation, Key, Kind, MergePolicy, Object, Objects,
    OnRateLimit, PermissionMode, Protocol, RestartPolicy, Runner, UpdateStrategy, WorktreeSpec, approval,
};

/// The Runtime of an external actor that names none.
const EXTERNAL_RUNTIME: &str = "web_model";
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ResolveError {
    #[error("no runtime is named")]
    NoRuntime,
    #[error("there is no ActorSet `{0}`")]
    UnknownSet(String),
    #[error("there is no Runtime `{0}`")]
    UnknownRuntime(String),
    #[error("Runtime `{0}` extends itself")]
    RuntimeCycle(String),
    #[error("runtime `{0}` has no `{1}` runner")]
    NoRunner(String, Runner),
    #[error("runtime `{0}` cannot enforce permission mode `{1}`")]
    Unenforceable(String, PermissionMode),
}

/// An actor with every default filled in.
#[derive(Clone, Debug, PartialEq)]
pub struct Actor {
    pub key: Key,
    pub generation: u64,
    pub runtime: Arc<Runtime>,
    pub launch: Arc<LaunchSpec>,
    pub suspend: bool,
    /// The Group's setting. `launch.trust_workspace` is false for a Runtime that has no `trust` injection.
    pub trust_workspace: bool,
    pub depends_on: Vec<String>,
    pub restart_policy: RestartPolicy,
    pub stop_grace_seconds: u32,
    pub update_strategy: UpdateStrategy,
    pub update_deadline_seconds: u32,
    pub max_unavailable: Option<u32>,
    pub resume: bool,
    pub on_rate_limit: OnRateLimit,
    pub turn_deadline_seconds: u32,
    pub approval_timeout_seconds: u32,
    pub transcript: bool,
    /// None if it never hibernates.
    pub idle_timeout_seconds: Option<u32>,
    pub budget: Option<Budget>,
    pub worktree: WorktreeSpec,
    /// The Group's, if the actor has a worktree.
    pub merge: Option<MergePolicy>,
}

/// The spend data that an actor's CLI reports.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Metered {
    Nothing,
    Tokens,
    TokensAndCost,
}

impl Actor {
    /// The spend data that the CLI always reports. An ACP agent may report more.
    pub fn metered(&self) -> Metered {
        match self.runtime.spec.headless.as_ref().and_then(|headless| headless.protocol) {
            Some(Protocol::StreamJson) => Metered::TokensAndCost,
            Some(Protocol::AppServer) => Metered::Tokens,
            _ if self.runtime.spec.cost_report.is_some() => Metered::TokensAndCost,
            _ if self.runtime.spec.metering.is_some() => Metered::Tokens,
            _ => Metered::Nothing,
        }
    }
}

/// Whether the value `can_message` allows the Actor or ActorSet `recipient`.
pub fn is_recipient_allowed(can_message: Option<&[String]>, recipient: &Object) -> bool {
    let is_named = |name: &String| *name == recipient.metadata.name || Some(name.as_str()) == recipient.get_set_name();
    can_message.is_none_or(|names| names.iter().any(is_named))
}

pub const DEFAULT_STOP_GRACE_SECONDS: u32 = 10;

/// Merges the fields `own` of the actor `name` over its Group's `defaults`.
pub fn merge_defaults(name: &str, own: &ActorSpec, defaults: &ActorSpec) -> ActorSpec {
    fn merge_by_key<T: Clone>(own: &BTreeMap<String, T>, defaults: &BTreeMap<String, T>) -> BTreeMap<String, T> {
        defaults.iter().chain(own).map(|(key, value)| (key.clone(), value.clone())).collect()
    }
    macro_rules! merge_fields {
        ($($replaced:ident)*; $($map:ident)*) => {
            ActorSpec {
                $($replaced: own.$replaced.as_ref().or(defaults.$replaced.as_ref()).cloned(),)*
                $($map: merge_by_key(&own.$map, &defaults.$map),)*
                permissions: crate::Permissions::merge(&own.permissions, &defaults.permissions),
                worktree: WorktreeSpec::merge(&own.worktree, &defaults.worktree),
            }
        };
    }
    let mut spec = merge_fields!(
        runtime command args workdir model effort permission_mode role role_files reports_to can_message can_manage
        depends_on hooks subagents skills suspend restart_policy stop_grace_seconds update runner listen browser resume
        on_rate_limit turn_deadline_seconds approval_timeout_seconds transcript isolation node idle_timeout_seconds;
        env secret_env mcp_servers node_selector
    );
    // An inherited default such as `dependsOn: [lead]` does not apply to `lead` itself.
    if let (None, Some(inherited)) = (&own.depends_on, &mut spec.depends_on) {
        inherited.retain(|other| other != name);
    }
    spec.reports_to.take_if(|manager| own.reports_to.is_none() && manager == name);
    spec.env.retain(|name, _| own.env.contains_key(name) || own.secret_env.get(name).is_none_or(|it| it.disabled));
    spec.secret_env
        .retain(|name, secret| !secret.disabled && (own.secret_env.contains_key(name) || !own.env.contains_key(name)));
    spec.mcp_servers.retain(|_, server| !server.disabled);
    // It adds no information, so writing it out must not restart the actor.
    spec.mcp_servers.values_mut().for_each(|server| server.r#type = None);
    spec
}

type ResolvedRuntime = Result<(Arc<Runtime>, Runner), ResolveError>;

/// One Group of a set of objects. It resolves each Runtime, and loads each skill, once.
pub struct GroupResolver<'a> {
    objects: &'a Objects,
    pub object: &'a Object,
    pub spec: &'a GroupSpec,
    runtimes: BTreeMap<(String, Option<Runner>), ResolvedRuntime>,
    /// By the object that sets them.
    skills: BTreeMap<Key, BTreeMap<String, LoadedSkill>>,
}

/// If the actor has a browser, it also replaces `runtime` by the view for that.
fn resolve_browser(spec: &ActorSpec, runner: Runner, runtime: &mut Arc<Runtime>) -> Option<BrowserLaunch> {
    let browser = spec.browser.as_ref().filter(|_| runner == Runner::External).map(|browser| BrowserLaunch {
        url: browser.conversation_url.clone(),
        attaches_image: browser.mode == Some(BrowserMode::Pro),
        own_rules: runtime.own.browser.clone(),
    });
    if browser.is_some() {
        Arc::make_mut(runtime).spec = runtime.spec.for_browser();
    }
    browser
}

impl<'a> GroupResolver<'a> {
    pub fn new(objects: &'a Objects, group: &str) -> Option<Self> {
        let object = objects.get(&Key::group(group))?;
        Some(Self { objects, object, spec: object.group()?, runtimes: BTreeMap::new(), skills: BTreeMap::new() })
    }

    pub fn list_members(&self, kind: Kind) -> impl Iterator<Item = &'a Object> + use<'a> {
        Key::range_in_namespace(self.objects, &self.object.metadata.name)
            .filter(move |(key, _)| key.kind == kind)
            .map(|(_, it)| &**it)
    }

    pub fn get_actor(&self, name: &str) -> Option<&'a Object> {
        self.objects.get(&Key::actor(&self.object.metadata.name, name)).map(|actor| &**actor)
    }

    pub fn get_actor_set(&self, name: &str) -> Option<&'a Object> {
        self.objects.get(&Key::new(Kind::ActorSet, &self.object.metadata.name, name)).map(|set| &**set)
    }

    /// The objects that define actors: the ActorSets, and the Actors that are no members of one.
    pub fn list_definitions(&self) -> impl Iterator<Item = &'a Object> + use<'a> {
        let actors = self.list_members(Kind::Actor).filter(|actor| actor.get_set_name().is_none());
        actors.chain(self.list_members(Kind::ActorSet))
    }

    /// The ActorSet of a member, and otherwise `actor` itself.
    pub fn get_definition<'b>(&self, actor: &'b Object) -> &'b Object
    where
        'a: 'b,
    {
        actor.get_set_name().and_then(|name| self.get_actor_set(name)).unwrap_or(actor)
    }

    /// The ActorSet that can have a member with this name.
    pub fn find_set_of_name(&self, name: &str) -> Option<&'a Object> {
        let (set_name, index) = crate::parse_member_name(name)?;
        self.get_actor_set(set_name).filter(|set| set.actor_set().is_some_and(|spec| index < spec.get_max_replicas()))
    }

    /// The fields of an Actor or of an ActorSet's template, merged over the Group's defaults.
    pub fn merge_fields(&self, actor: &Object) -> ActorSpec {
        let own = self.get_definition(actor).actor_fields();
        merge_defaults(&actor.metadata.name, own.unwrap_or(&self.spec.defaults), &self.spec.defaults)
    }

    /// The Group, the ActorSet of `actor` or else `actor`, if `castctl suspend` has suspended it.
    pub fn find_suspended_object(&self, actor: &Object) -> Option<Key> {
        [self.object, self.get_definition(actor), actor].into_iter().find(|object| object.suspended).map(Object::key)
    }

    pub fn is_suspended(&self, actor: &Object) -> bool {
        let own = self.get_definition(actor).actor_fields().and_then(|spec| spec.suspend);
        self.spec.suspend
            || own.or(self.spec.defaults.suspend) == Some(true)
            || self.find_suspended_object(actor).is_some()
    }

    /// The Group's merge policy, if `actor` has a worktree and so can request a merge.
    pub fn find_merge_policy(&self, actor: &Object) -> Option<&'a MergePolicy> {
        let own = self.get_definition(actor).actor_fields().and_then(|spec| spec.isolation);
        self.spec.merge.as_ref().filter(|_| own.or(self.spec.defaults.isolation) == Some(Isolation::Worktree))
    }

    fn list_merge_tools(&self, actor: &Object) -> Vec<String> {
        let is_approver = self.spec.merge.iter().any(|it| it.list_approvers().contains(&actor.metadata.name.as_str()));
        let tools = [("merge_request", self.find_merge_policy(actor).is_some()), ("merge_review", is_approver)];
        tools.into_iter().filter(|(_, is_offered)| *is_offered).map(|(name, _)| name.into()).collect()
    }

    /// Resolves the Runtime `name` for `runner`, or for its default runner, and caches the result.
    fn resolve_for_runner(&mut self, name: &str, runner: Option<Runner>) -> ResolvedRuntime {
        let resolve = || {
            let resolved = runtime(self.objects, &self.object.metadata.name, name)?;
            let runner = runner.or(resolved.spec.runner).unwrap_or_default();
            let is_unsupported = resolved.spec.runner.is_some_and(|only_runner| only_runner != runner)
                || (runner == Runner::Headless && resolved.spec.headless.is_none());
            if is_unsupported && runner != Runner::External {
                return Err(ResolveError::NoRunner(name.into(), runner));
            }
            Ok((
                Arc::new(Runtime {
                    spec: resolved.spec.for_runner(runner),
                    own: resolved.own.for_runner(runner),
                    ..resolved
                }),
                runner,
            ))
        };
        self.runtimes.entry((name.into(), runner)).or_insert_with(resolve).clone()
    }

    /// Selects `spec.runner`, or else the default runner. The default is `headless` if only that runner enforces the
    /// permission mode.
    fn select_runner(&mut self, name: &str, spec: &ActorSpec) -> ResolvedRuntime {
        let mode = spec.permission_mode.unwrap_or_default();
        let enforces = |(runtime, _): &(Arc<Runtime>, Runner)| runtime.spec.permission_modes.effective(mode).is_some();
        let selected = self.resolve_for_runner(name, spec.runner)?;
        if spec.runner.is_some() || enforces(&selected) {
            return Ok(selected);
        }
        Ok(self.resolve_for_runner(name, Some(Runner::Headless)).ok().filter(enforces).unwrap_or(selected))
    }

    /// Resolves the Runtime `name` of this Group, with its `extends` chain merged.
    pub fn resolve_runtime(&self, name: &str) -> Result<Runtime, ResolveError> {
        runtime(self.objects, &self.object.metadata.name, name)
    }

    /// The object from which `actor` has a field: its own definition if that sets the field, else the Group.
    fn select_owner<'b>(&self, actor: &'b Object, sets_field: impl Fn(&ActorSpec) -> bool) -> &'b Object
    where
        'a: 'b,
    {
        let definition = self.get_definition(actor);
        if definition.actor_fields().is_some_and(sets_field) { definition } else { self.object }
    }

    fn load_skills(&mut self, actor: &Object) -> BTreeMap<String, LoadedSkill> {
        let owner = self.select_owner(actor, |own| own.skills.is_some());
        let skills = owner.actor_fields().into_iter().flat_map(|spec| spec.skills.iter().flatten());
        let load = || skills.map(|it| skill::load_skill(it, &owner.files)).collect();
        self.skills.entry(owner.key()).or_insert_with(load).clone()
    }

    /// The whole role of `actor`: `role`, then each role file.
    pub fn build_role(&self, actor: &Object, spec: &ActorSpec) -> String {
        let files = &self.select_owner(actor, |own| own.role_files.is_some()).files;
        files::join_role(spec.role.as_ref(), spec.role_files.as_deref(), files)
    }

    pub fn resolve(&mut self, actor: &Object) -> Result<Actor, ResolveError> {
        if let Some(name) = actor.get_set_name().filter(|name| self.get_actor_set(name).is_none()) {
            return Err(ResolveError::UnknownSet(name.into()));
        }
        let spec = self.merge_fields(actor);
        let external_runtime = (spec.runner == Some(Runner::External)).then(|| EXTERNAL_RUNTIME.to_string());
        let (mut runtime, runner) = self.select_runner(
            spec.runtime.as_ref().or(external_runtime.as_ref()).ok_or(ResolveError::NoRuntime)?,
            &spec,
        )?;
        let browser = resolve_browser(&spec, runner, &mut runtime);
        let build_connector_command =
            || ["castctl", "connector", "--serve"].map(String::from).into_iter().chain(spec.listen.clone()).collect();
        let runtime_spec = &runtime.spec;
        let requested = spec.permission_mode.unwrap_or_default();
        let build_unenforceable_error = || ResolveError::Unenforceable(runtime.name.clone(), requested);
        let skills = if runtime_spec.skills.is_some() { self.load_skills(actor) } else { BTreeMap::new() };
        let subagent_files = &self.select_owner(actor, |own| own.subagents.is_some()).files;
        // Fields that the runtime does not support are omitted, so that changing them causes no restart.
        let mut launch = LaunchSpec {
            runtime: RuntimeIdentity::default(),
            role: self.build_role(actor, &spec),
            runner,
            command: if runner == Runner::External {
                build_connector_command()
            } else {
                spec.command.unwrap_or_default()
            },
            args: spec.args.filter(|_| runner != Runner::External).unwrap_or_default(),
            workdir: spec.workdir.or_else(|| self.spec.workspace.clone()).unwrap_or_default(),
            isolation: spec.isolation.unwrap_or_default(),
            trust_workspace: self.spec.trust_workspace && runtime_spec.trust.is_some(),
            model: spec.model.or_else(|| runtime.own.default_model.clone()).filter(|_| runtime_spec.model.is_some()),
            effort: spec.effort.filter(|_| runtime_spec.effort.is_some()),
            permission_mode: runtime_spec
                .permission_modes
                .effective(requested)
                .ok_or_else(build_unenforceable_error)?,
            permissions: crate::Permissions::default(),
            browser,
            merge_tools: self.list_merge_tools(actor),
            env: spec.env,
            secret_env: spec.secret_env,
            mcp_servers: runtime_spec.mcp.server.as_ref().map(|_| spec.mcp_servers).unwrap_or_default(),
            hooks: runtime_spec.hooks.as_ref().and(spec.hooks).unwrap_or_default(),
            subagents: runtime_spec
                .subagents
                .as_ref()
                .and(spec.subagents)
                .iter()
                .flatten()
                .map(|it| load_subagent(it, subagent_files))
                .collect(),
            skills,
        };
        if castctl_conventions::VARIABLES_IGNORE_CASE {
            launch.normalize_variable_names();
        }
        launch.permissions = routes::select_rules(runtime_spec, &launch, &spec.permissions);
        let mut injections: Vec<_> = launch.list_injections(&runtime.own).into_iter().map(|(it, _)| it).collect();
        injections.extend(runtime.own.documents.values().map(|document| document.pass.clone()));
        let cost_merge = runtime.own.cost_report.as_ref().map(|report| report.merge.clone());
        injections.extend(cost_merge.map(|merge| crate::Injection { merge, ..Default::default() }));
        launch.runtime = RuntimeIdentity {
            builtin: runtime.builtin.clone(),
            binary: runtime.own.binary.clone().filter(|_| launch.command.is_empty()),
            managed_version: runtime_spec.version.clone().filter(|_| runtime_spec.managed == Some(true)),
            injections,
        };
        let update = spec.update.unwrap_or_default();
        Ok(Actor {
            key: actor.key(),
            generation: actor.metadata.generation,
            launch: Arc::new(launch),
            runtime,
            suspend: self.is_suspended(actor),
            trust_workspace: self.spec.trust_workspace,
            depends_on: spec.depends_on.unwrap_or_default(),
            restart_policy: spec.restart_policy.unwrap_or_default(),
            stop_grace_seconds: spec.stop_grace_seconds.unwrap_or(DEFAULT_STOP_GRACE_SECONDS),
            update_strategy: update.strategy.unwrap_or_default(),
            update_deadline_seconds: update.deadline_seconds.unwrap_or(1800),
            max_unavailable: update.max_unavailable,
            resume: spec.resume.unwrap_or(true),
            on_rate_limit: spec.on_rate_limit.unwrap_or_default(),
            turn_deadline_seconds: spec.turn_deadline_seconds.unwrap_or(3600),
            approval_timeout_seconds: spec.approval_timeout_seconds.unwrap_or(approval::DEFAULT_TIMEOUT_SECONDS),
            transcript: spec.transcript.unwrap_or(false),
            idle_timeout_seconds: spec
                .idle_timeout_seconds
                .filter(|seconds| *seconds > 0 && runner != Runner::External),
            budget: self.spec.budget.clone(),
            worktree: spec.worktree,
            merge: self.find_merge_policy(actor).cloned(),
        })
    }
}
