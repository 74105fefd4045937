//! Builds a launch and sends it to the actor's holder.

use std::path::Path;
use std::sync::Arc;

use castctl_api::environment::{EnvVars, Environment};
use castctl_api::holder::{HeadlessConfig, Launch, MonitorConfig, Request, SessionTracking};
use castctl_platform::files::create_private;
use castctl_platform::holder;
use castctl_platform::home::Home;
use castctl_schema::resolve::{Actor, find_unenforced_rule};
use castctl_schema::status::{Reason, StatusError};
use castctl_schema::{Approvals, Hook, Injection, McpServer, PermissionMode, approval, template, variables};

use super::default_model::find_default_model;
use super::{guard, hooks};
use crate::host::actor_env::EnvBuilder;
use crate::host::context::HostContext;
use crate::host::git_access::{self, GitPaths};
use crate::host::render::{self, Renderer};
use crate::host::tasks::run_blocking;
use crate::host::{secrets, skills};
use crate::kinds::actor::plan::ActorState;
use crate::model::preflight::PreflightReport;
use crate::model::process::ProcessState;
use crate::model::program::Program;
use crate::model::record::Session;
use crate::model::worktree::Worktree;

fn build_launch_error(cause: impl std::fmt::Display) -> StatusError {
    StatusError::new(Reason::LaunchFailed, cause)
}

pub(super) async fn launch(
    host: &Arc<HostContext>,
    actor_state: &ActorState,
    environment: Arc<Environment>,
) -> Result<(), StatusError> {
    let (Some(actor), Some(PreflightReport { program: Program::Found { path, version }, workdir, .. }), Some(launched)) =
        (actor_state.desired.actor(), &actor_state.preflight, &actor_state.record.launch)
    else {
        return Err(build_launch_error("it was not prepared"));
    };
    if let Some((rule, cause)) = find_unenforced_rule(&actor.runtime.spec, &actor.launch) {
        return Err(build_launch_error(format!("its Runtime cannot enforce the deny rule {rule}: {cause}")));
    }
    let env = environment.for_actor(actor);
    let secrets = secrets::run_secret_commands(actor, &environment, workdir).await?;
    let git_paths = prepare_git_access(&host.home, actor, workdir, &env).await?;
    let base = Launch {
        id: launched.id.clone(),
        program: path.clone(),
        workdir: workdir.clone(),
        env,
        // Stability ends a crash loop, and shows that an agent has missed its MCP entry.
        reports_stability: actor_state.record.failures > 0 || !launched.entries.is_empty(),
        ..Launch::default()
    };
    let session = actor_state
        .record
        .session
        .clone()
        .filter(|_| launched.resume_error.as_ref().is_none_or(StatusError::is_session_managed));
    let mut builder = LaunchBuilder {
        home: host.home.clone(),
        actor: actor.clone(),
        environment,
        secrets,
        git_paths,
        session,
        resumes: launched.resume_error.is_none(),
        default_model: None,
    };
    let hooks_error = hooks::build_status_error(actor, version.as_deref());
    let (mut launch, probe) = builder.clone().prepare(base.clone(), hooks_error.clone()).await?;
    if builder.resumes && builder.session.as_ref().is_some_and(|session| session.had_model_settings) {
        builder.default_model =
            find_default_model(&host.home, actor, &base.env, &launch).await.unwrap_or_else(|error| {
                tracing::warn!("{} may keep its earlier model, because the default is not known: {error}", actor.key);
                None
            });
        if builder.default_model.is_some() {
            launch = builder.clone().prepare(base.clone(), hooks_error).await?.0;
        }
    }
    if let Some((args, count)) = probe
        && let Err(status_error) = hooks::probe(&launch, &args, count).await
    {
        if guard::build_matcher(actor).is_some() {
            return Err(build_launch_error(format!("{status_error}; its `permissions.deny` needs a hook")));
        }
        if !actor.launch.hooks.is_empty() {
            return Err(build_launch_error(format!(
                "{status_error}; it is not launched without its `hooks`, which may guard it"
            )));
        }
        launch = builder.prepare(base, Some(status_error)).await?.0;
    }
    host.holder_spawner
        .ensure_current(&host.home, &actor.key, actor_state.process_state != ProcessState::Absent)
        .await
        .map_err(|error| build_launch_error(format!("cannot start a holder: {error}")))?;
    holder::send_request(&host.home, &actor.key, &Request::Launch(launch.into()))
        .await
        .map(drop)
        .map_err(build_launch_error)
}

/// The paths for the Runtime's `git` injection. Empty if the launch does not use that.
async fn prepare_git_access(
    home: &Home,
    actor: &Actor,
    workdir: &Path,
    env: &EnvVars,
) -> Result<GitPaths, StatusError> {
    if actor.runtime.spec.git.is_none() || actor.launch.permission_mode != PermissionMode::Auto {
        return Ok(GitPaths::new());
    }
    let branch = Worktree::find(home, actor).map(|worktree| worktree.read_branch());
    let git_paths = git_access::prepare(workdir, branch.as_deref(), env).await;
    git_paths.map_err(|error| build_launch_error(format!("cannot give its sandbox access to Git: {error}")))
}

/// The inputs of a launch.
#[derive(Clone)]
struct LaunchBuilder {
    home: Home,
    actor: Arc<Actor>,
    environment: Arc<Environment>,
    /// Those that came from commands.
    secrets: EnvVars,
    git_paths: GitPaths,
    /// None where the actor chooses its own conversation.
    session: Option<Session>,
    resumes: bool,
    /// Replaces the model that the resumed conversation would keep.
    default_model: Option<String>,
}

/// The arguments to probe the hooks with, and how many there are.
type Probe = Option<(Vec<String>, usize)>;

impl LaunchBuilder {
    async fn prepare(self, mut launch: Launch, no_hooks: Option<StatusError>) -> Result<(Launch, Probe), StatusError> {
        run_blocking(move || {
            let (runtime, mut hooks) = (&self.actor.runtime.spec, self.prepare_hooks(no_hooks.as_ref()));
            let guard_hook = guard::build_hook(&self.home, &self.actor, &launch);
            let guard_document = guard_hook.as_ref().and(runtime.permission_rules.probe_document.as_ref());
            hooks.extend(guard_hook);
            let (rules, id) =
                (runtime.session.clone().unwrap_or_default(), self.session.as_ref().and_then(|it| it.id.clone()));
            let naming = if self.resumes { &rules.resume } else { &rules.new };
            let (count, renderer) = (
                hooks.len(),
                Renderer::new(&self.home, &self.actor, &launch.env, &launch.workdir)
                    .with_git_paths(&self.git_paths)
                    .with_model(self.default_model.clone()),
            );
            let mut rendered =
                renderer.render_launch(naming.as_ref().zip(id.as_deref()), hooks).map_err(build_launch_error)?;
            let document = runtime.events.as_ref().and_then(|events| events.probe_document.as_ref()).or(guard_document);
            let probe = document.and_then(|name| rendered.document_args.remove(name)).map(|args| (args, count));
            launch.headless =
                self.build_headless_config(&renderer, &rendered, &launch.workdir).map_err(build_launch_error)?;
            launch.session_tracking = SessionTracking {
                session: id,
                screen: rules.screen,
                open_file: rules.open_file,
                metering: runtime.metering.clone(),
                hooks_unavailable: no_hooks,
            };
            Ok((complete_launch(&self.home, &self.actor, &self.environment, launch, self.secrets, rendered)?, probe))
        })
        .await
    }

    /// The actor's own hooks, then ours unless they are `unavailable`.
    fn prepare_hooks(&self, unavailable: Option<&StatusError>) -> Vec<Hook> {
        let command = render::format_hook_command(&self.home);
        let events =
            self.actor.runtime.spec.events.iter().flat_map(|events| &events.names).filter(|_| unavailable.is_none());
        (self.actor.launch.hooks.iter().cloned())
            .chain(events.map(|event| Hook { event: event.clone(), matcher: None, command: command.clone() }))
            .collect()
    }

    fn build_headless_config(
        &self,
        renderer: &Renderer,
        rendered: &render::Rendered,
        workdir: &Path,
    ) -> Result<Option<HeadlessConfig>, render::Error> {
        let runtime = &self.actor.runtime.spec;
        let Some(headless) = &runtime.headless else { return Ok(None) };
        let resumed = self.session.as_ref().filter(|_| self.resumes);
        Ok(Some(HeadlessConfig {
            protocol: headless.protocol.unwrap_or_default(),
            workdir: workdir.into(),
            resume: resumed.and_then(|session| session.id.clone()),
            initial_cost_usd: resumed.map_or(0.0, |session| session.total_usd),
            params: rendered.protocol.clone(),
            servers: if runtime.mcp.server == Some(Injection::default()) {
                renderer.list_session_servers()
            } else {
                Vec::new()
            },
            preamble: runtime.role.is_none().then(|| render::format_instructions(&self.actor)),
            mailbox_tool: headless
                .mailbox_tool
                .as_ref()
                .map(|pattern| renderer.render_text(pattern, ""))
                .transpose()?,
            failure_text: headless.failure_text.clone(),
            settle_ms: headless.settle_ms.unwrap_or(0),
            tokens_pointer: headless.tokens.clone(),
            cumulative_tokens: headless.cumulative_tokens,
        }))
    }
}

/// Adds the environment, the secrets and the MCP servers.
fn complete_launch(
    home: &Home,
    actor: &Actor,
    environment: &Environment,
    mut launch: Launch,
    secrets: EnvVars,
    rendered: render::Rendered,
) -> Result<Launch, StatusError> {
    create_private(&home.actor(&actor.key).data()).map_err(build_launch_error)?;
    if actor.launch.permission_mode == PermissionMode::Plan {
        // A CLI ignores a readable directory that does not exist when it starts.
        create_private(&home.group_worktrees(&actor.key.namespace)).map_err(build_launch_error)?;
    }
    let builder = EnvBuilder { launch_id: &launch.id, ..EnvBuilder::new(home, actor, environment) };
    let actor_env = builder.build(secrets, |env, own| {
        env.extend(
            rendered.env.into_iter().filter(|(name, _)| !own.contains_key(name) || rendered.merged_env.contains(name)),
        );
    })?;
    let env = &actor_env.values;
    for (name, server) in &actor.launch.mcp_servers {
        let unset = |variable| {
            StatusError::new(Reason::SecretUnavailable, format!("MCP server `{name}` needs ${{{variable}}}"))
        };
        launch.servers.insert(name.clone(), expand_server(server.clone(), env).map_err(unset)?);
    }
    let server_values = launch.servers.values().flat_map(|server| server.env.iter().chain(&server.headers));
    launch.secrets = actor_env.list_secret_values(server_values);
    let runtime = &actor.runtime.spec;
    let command_route = runtime.permission_rules.allow.command.as_ref();
    let instructions =
        if runtime.role.is_some() { render::format_introduction(actor) } else { render::format_instructions(actor) };
    Ok(Launch {
        env: actor_env.values,
        args: rendered.args,
        files: rendered.files,
        links: rendered.links,
        hard_links: skills::store_skills(home, &actor.launch.skills).map_err(build_launch_error)?,
        monitor_config: MonitorConfig::from_actor(actor),
        permission_mode: actor.launch.permission_mode,
        approvals: select_approval_route(actor),
        permissions: command_route
            .filter(|it| it.pass == Injection::default())
            .map(|_| actor.launch.permissions.clone())
            .unwrap_or_default(),
        instructions,
        extra_tools: list_extra_tools(actor),
        umask: environment.umask,
        group_env: environment.private().clone(),
        ..launch
    })
}

/// A CLI that hides its dialog waits for every hook, so castctl's would delay the decision of the actor's own.
fn select_approval_route(actor: &Actor) -> Approvals {
    let route = actor.runtime.spec.approvals.clone();
    let has_own_hook = actor.launch.hooks.iter().any(|hook| hook.event == approval::HOOK_EVENT);
    Approvals { hook: route.hook && !(route.hides_dialog && has_own_hook), ..route }
}

/// An actor in `plan` may have no shell, so the mailbox server runs Git for it.
fn list_extra_tools(actor: &Actor) -> Vec<String> {
    let read_tool = (actor.launch.permission_mode == PermissionMode::Plan).then(|| "read_changes".into());
    read_tool.into_iter().chain(actor.launch.merge_tools.clone()).collect()
}

fn expand_server(mut server: McpServer, env: &EnvVars) -> Result<McpServer, String> {
    for (name, value) in &mut server.env {
        *value = variables::replace_tildes(name, value);
    }
    for text in server.list_texts_mut() {
        *text = template::expand(text, |name| env.get(name).map(String::as_str))?;
    }
    Ok(server)
}
