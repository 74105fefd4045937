//! Whether a CLI is logged in.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use castctl_api::environment::EnvVars;
use castctl_platform::files::compute_fingerprint;
use castctl_schema::Login;
use castctl_schema::resolve::Actor;
use castctl_schema::template::Scope;
use regex::Regex;
use serde_json::json;

use super::config::read_bounded;
use super::context::{CachedLogin, HostContext};
use super::program;
use super::query::run_query;
use super::render::{Renderer, render_query};

const CACHE_DURATION: Duration = Duration::from_mins(1);

/// What the CLI says with the variables `env`. None if the check did not finish, or the CLI needs no login.
pub async fn check_login(path: &Path, login: &Login, env: &EnvVars) -> Option<bool> {
    let output = program::run(path, &login.args, env).await.ok()?;
    if output.status.success() {
        return Some(true);
    }
    if let Some(query) = &login.required {
        let query = render_query(query, &Scope::new(&json!({"env": env}))).ok()?;
        if run_query(path, &query, env, Path::new("/")).await.is_ok_and(|answer| answer == false) {
            return None;
        }
    }
    let text = output.stdout + &output.stderr;
    login.logged_out.as_ref().is_none_or(|it| Regex::new(it).is_ok_and(|it| it.is_match(&text))).then_some(false)
}

/// [`check_login`], run once for all the actors that share a CLI and its variables, and again after a minute or once
/// `file` has changed. A result that prevents a launch is not reused.
async fn check_login_cached(
    host: &HostContext,
    path: &Path,
    login: &Login,
    env: &EnvVars,
    file: Option<&Path>,
) -> Option<bool> {
    let mut cached_entry = host.logins.lock(&host.digester.digest(&json!([path, login, env]).to_string())).await;
    let fingerprint = file.and_then(|file| file.metadata().ok()).as_ref().map(compute_fingerprint);
    if let Some(known) =
        cached_entry.as_ref().filter(|it| it.at.elapsed() < CACHE_DURATION && it.fingerprint == fingerprint)
        && (known.result != Some(false) || login.logged_out.is_none())
    {
        return known.result;
    }
    let result = check_login(path, login, env).await;
    cached_entry.insert(CachedLogin { result, fingerprint, at: Instant::now() }).result
}

/// The names of the variables and secrets of `actor`.
fn list_variable_names<'a>(actor: &'a Actor, env: &'a EnvVars) -> impl Iterator<Item = &'a String> {
    let (launch, variables) = (&actor.launch, env.iter().filter(|(_, value)| !value.is_empty()).map(|(name, _)| name));
    // An entry of the actor's `env` that refers to a secret is not in `env`.
    variables.chain(launch.env.keys().filter(|name| !env.contains_key(*name))).chain(launch.secret_env.keys())
}

/// The credentials file of `actor`, which is empty if it is not known. None if a variable replaces the login.
pub fn identify_login(
    host: &HostContext,
    login: &Login,
    actor: &Actor,
    env: &EnvVars,
    workdir: &Path,
) -> Option<String> {
    let pattern = login.replaced_by.as_ref().and_then(|pattern| Regex::new(pattern).ok());
    let is_replaced = pattern.is_some_and(|it| list_variable_names(actor, env).any(|name| it.is_match(name)));
    let render_path = |template: &String| Renderer::new(&host.home, actor, env, workdir).render_text(template, "").ok();
    (!is_replaced).then(|| login.credentials_file.as_ref().and_then(render_path).unwrap_or_default())
}

/// Whether `actor` is logged in. None also if it may have a credential that the check cannot see. `watch` gets the
/// files whose change would alter the result.
pub async fn check_actor_login(
    host: &HostContext,
    path: &Path,
    actor: &Actor,
    env: &EnvVars,
    workdir: &Path,
    watch: &mut Vec<PathBuf>,
) -> Option<bool> {
    let (login, launch) = (actor.runtime.spec.login.as_ref()?, &actor.launch);
    if login.other_credentials.is_none() && !launch.secret_env.is_empty() {
        return None;
    }
    let renderer = Renderer::new(&host.home, actor, env, workdir);
    let render_path = |template: &String| renderer.render_text(template, "").ok().map(PathBuf::from);
    let credentials_file = login.credentials_file.as_ref().and_then(render_path);
    watch.extend(credentials_file.clone());
    if check_login_cached(host, path, login, env, credentials_file.as_deref()).await? {
        return Some(true);
    }
    let settings_files: Vec<_> = login.settings_files.iter().filter_map(render_path).collect();
    if let Some(pattern) = &login.other_credentials {
        let pattern = Regex::new(pattern).ok()?;
        if list_variable_names(actor, env).chain(launch.list_user_args()).any(|text| pattern.is_match(text))
            || settings_files.iter().any(|file| read_bounded(file).is_ok_and(|text| pattern.is_match(&text)))
        {
            return None;
        }
    }
    watch.extend(settings_files.into_iter().chain(login.state_files.iter().filter_map(render_path)));
    Some(false)
}
