//! Checks whether the machine has what one actor needs: its CLI, directory, secrets and configuration entries.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use castctl_api::environment::{EnvVars, Environment};
use castctl_conventions::canonicalize;
use castctl_schema::resolve::Actor;
use castctl_schema::status::{Reason, StatusError};
use castctl_schema::{Isolation, Runner, template};

use crate::host::actor_env::PORT_VARIABLES;
use crate::host::context::HostContext;
use crate::host::login::{check_actor_login, identify_login};
use crate::host::render::Renderer;
use crate::host::tasks::run_blocking;
use crate::host::{config, program, secrets};
use crate::model::entry::{Entry, Purpose};
use crate::model::preflight::PreflightReport;
use crate::model::program::{Program, is_direct};
use crate::model::worktree::Worktree;

/// `session` is the id of the conversation to look for.
pub async fn run_preflight(
    host: Arc<HostContext>,
    actor: Arc<Actor>,
    environment: Arc<Environment>,
    session: Option<String>,
) -> PreflightReport {
    let (own_host, own_actor) = (host.clone(), actor.clone());
    let (mut preflight, env) = run_blocking(move || {
        let env = environment.for_actor(&own_actor);
        (inspect_files(&own_host, &own_actor, &environment, &env, session.as_deref()), env)
    })
    .await;
    if is_direct(&actor.runtime.spec, &actor.launch.command) && !actor.suspend {
        preflight.program = program::identify_version(&host, preflight.program, &actor.runtime.spec, &env).await;
        // A worktree that has yet to be made may have settings with a credential.
        if let Program::Found { path, .. } = &preflight.program
            && let Some(login) = &actor.runtime.spec.login
            && host.is_caching
            && preflight.missing_worktree.is_none()
        {
            preflight.logged_in =
                check_actor_login(&host, path, &actor, &env, &preflight.workdir, &mut preflight.watch).await;
            preflight.login_id = identify_login(&host, login, &actor, &env, &preflight.workdir);
            if preflight.logged_in == Some(false) && login.logged_out.is_some() {
                let message = format!("its CLI is not logged in; {}", login.hint);
                preflight.status_error.get_or_insert(StatusError::new(Reason::NotLoggedIn, message));
            }
        }
    }
    preflight
}

/// The directory that the actor runs in, and its worktree if that has yet to be made.
fn find_workdir(
    host: &HostContext,
    actor: &Actor,
    watch: &mut Vec<PathBuf>,
) -> Result<(PathBuf, Option<Worktree>), StatusError> {
    let open = |directory: &PathBuf| {
        let missing = |error| {
            StatusError::new(Reason::WorkspaceMissing, format!("cannot work in {}: {error}", directory.display()))
        };
        directory.read_dir().and_then(|_| canonicalize(directory)).map_err(missing)
    };
    let shared = open(&actor.launch.workdir)?;
    if actor.launch.isolation == Isolation::Shared {
        return Ok((shared, None));
    }
    let outside = || {
        StatusError::new(
            Reason::WorktreeFailed,
            format!("{} is not in a Git repository, which `isolation: worktree` needs", shared.display()),
        )
    };
    let Some((worktree, inside)) = Worktree::from_workdir(&host.home, &actor.key, &shared) else {
        watch.extend(shared.ancestors().map(|directory| directory.join(".git")));
        return Err(outside());
    };
    let Some(checkout) = worktree.open() else { return Ok((inside, Some(worktree))) };
    watch.push(checkout.git_directory.join("gitdir"));
    Ok((open(&inside)?, None))
}

fn inspect_files(
    host: &HostContext,
    actor: &Actor,
    environment: &Environment,
    env: &EnvVars,
    session: Option<&str>,
) -> PreflightReport {
    let (launch, runtime) = (&actor.launch, &actor.runtime.spec);
    let (mut watch, mut status_errors) = (Vec::new(), Vec::new());
    let program = match launch.runner {
        Runner::External => Program::Found { path: host.home.executable(), version: None },
        Runner::Pty | Runner::Headless => program::locate(&host.home, runtime, &launch.command, env, &mut watch),
    };

    if !castctl_conventions::HAS_POSIX_SHELL && !launch.permissions.deny.is_empty() {
        let message = "`permissions.deny` cannot be enforced on this system, whose shells and paths are not POSIX ones";
        status_errors.push(StatusError::new(Reason::InvalidSpec, message));
    }
    if launch.browser.is_some() {
        let missing = castctl_platform::browser::find_browser(&runtime.browser.programs, env).err();
        status_errors.extend(missing.map(|cause| StatusError::new(Reason::RuntimeNotFound, cause)));
    }
    let lost = environment.list_lost(actor);
    if !lost.is_empty() {
        let message = format!(
            "the values of {} were held only in memory, and are gone; run `castctl apply` or `sync` again in a shell that has them, \
             or with --reset-env to go without",
            lost.join(", ")
        );
        status_errors.push(StatusError::new(Reason::EnvironmentLost, message));
    }
    let (workdir, missing_worktree) = find_workdir(host, actor, &mut watch).unwrap_or_else(|status_error| {
        status_errors.push(status_error);
        watch.push(launch.workdir.clone());
        (launch.workdir.clone(), None)
    });
    if let Some((file, message)) = super::untrusted::find_project_file(actor, env, &workdir) {
        status_errors.push(StatusError::new(Reason::UntrustedDirectory, message));
        watch.push(file);
    }
    let inspect_session =
        |rules| super::session::inspect_session(rules, &Renderer::new(&host.home, actor, env, &workdir), session);
    let saved = runtime
        .session
        .as_ref()
        .map(inspect_session)
        .transpose()
        .map_err(|error| status_errors.push(StatusError::new(Reason::InvalidSpec, error)));
    let mut saved = saved.ok().flatten().unwrap_or_default();
    saved.resume_disabled = env.get("CASTCTL_RESUME").is_some_and(|value| value == "0");

    let digests = inspect_secrets(host, actor, environment, env, &mut status_errors);
    watch.extend(launch.secret_env.values().filter_map(|source| source.from_file.clone()));

    let edits_files = launch.list_injections(runtime).iter().any(|(injection, _)| injection.config.is_some());
    let desired =
        if edits_files { Renderer::new(&host.home, actor, env, &workdir).render_entries() } else { Ok(Vec::new()) };
    // Where a file is may depend on a value that was lost.
    let desired = desired
        .map_err(|error| status_errors.push(StatusError::new(Reason::InvalidSpec, error)))
        .ok()
        .filter(|_| lost.is_empty());
    let inspect = |entry: Entry| {
        let found = config::inspect(&entry);
        // Trust matters only at a launch, which runs its own preflight, and its file may be written all the time.
        if entry.purpose == Purpose::Mcp || found.is_err() {
            watch.extend(
                entry
                    .shadowed_by
                    .iter()
                    .chain([&entry.id.file])
                    .flat_map(|file| [castctl_platform::files::real_path(file), file.clone()]),
            );
        }
        (entry, found.map_err(|status_error| status_errors.push(status_error)).ok().flatten())
    };
    let entries = desired.map(|entries| entries.into_iter().map(inspect).collect());
    let status_error = status_errors.into_iter().next();
    PreflightReport {
        workdir,
        secrets: digests,
        entries,
        saved,
        pending_setup: (actor.worktree.setup.as_ref())
            .and_then(|_| Worktree::find(&host.home, actor))
            .filter(|worktree| missing_worktree.is_some() || worktree.needs_setup()),
        missing_worktree,
        status_error,
        watch,
        ..PreflightReport::from_program(program)
    }
}

/// The digests of the secrets. One that is missing, or that an MCP server needs and nothing gives, is an error.
fn inspect_secrets(
    host: &HostContext,
    actor: &Actor,
    environment: &Environment,
    env: &EnvVars,
    status_errors: &mut Vec<StatusError>,
) -> BTreeMap<String, String> {
    let launch = &actor.launch;
    let mut digests = BTreeMap::new();
    for (name, source) in &launch.secret_env {
        match secrets::read_static_secret(name, source, environment) {
            Ok(value) => digests.extend(value.map(|value| (name.clone(), host.digester.digest(&value)))),
            Err(status_error) => {
                digests.extend(
                    source
                        .from_env
                        .as_ref()
                        .and_then(|from| Some((name.clone(), environment.digest(from, host.digester)?))),
                );
                status_errors.push(status_error);
            }
        }
    }
    if !launch.env.is_empty() {
        let set_at_launch = ["CASTCTL_HOME", "CASTCTL_LAUNCH", "TERM", "COLORTERM"];
        let ports = PORT_VARIABLES.into_iter().filter(|_| launch.isolation == Isolation::Worktree);
        let set_at_launch = set_at_launch.into_iter().chain(ports).map(String::from);
        let placeholders = launch.secret_env.keys().cloned().chain(set_at_launch).map(|name| (name, String::new()));
        status_errors.extend(environment.expand_own(actor, &placeholders.collect()).err());
    }
    for (server, definition) in &launch.mcp_servers {
        let texts = definition.command.iter().chain(&definition.url).chain(&definition.args);
        let references = texts
            .chain(definition.env.values())
            .chain(definition.headers.values())
            .flat_map(|text| template::find_references(text));
        let known = |name: &str| {
            env.contains_key(name)
                || launch.env.contains_key(name)
                || launch.secret_env.contains_key(name)
                || name.starts_with("CASTCTL_")
        };
        status_errors.extend(references.filter(|(name, has_default)| !has_default && !known(name)).map(|(name, _)| {
            StatusError::new(
                Reason::SecretUnavailable,
                format!("MCP server `{server}` needs ${{{name}}}; give it in `env` or `secretEnv`"),
            )
        }));
    }
    digests
}
