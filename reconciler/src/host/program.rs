//! Where a CLI is, and which version it is.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::{Duration, Instant};
use std::{fs, io};

use castctl_api::environment::EnvVars;
use castctl_platform::files::{compute_fingerprint, write_private};
use castctl_platform::home::Home;
use castctl_platform::sys;
use castctl_schema::RuntimeSpec;
use castctl_schema::check::VersionRule;
use castctl_schema::text::truncate_line;
use regex::Regex;

use super::context::{CachedVersion, HostContext};
use crate::model::program::{Installation, Program, is_direct};

/// Some CLIs take six seconds to print their version on a busy machine.
pub(super) const PROBE_TIMEOUT: Duration = Duration::from_secs(20);
/// The actors that wait for one probe share its failure too.
const FAILURE_CACHE_DURATION: Duration = Duration::from_secs(5);

/// Finds the program without running it. `watch` gets the directories where a change would alter the answer.
pub fn locate(
    home: &Home,
    runtime: &RuntimeSpec,
    command: &[String],
    env: &EnvVars,
    watch: &mut Vec<PathBuf>,
) -> Program {
    let Some(name) = command.first().or(runtime.binary.as_ref()) else {
        return Program::Missing("it runs each actor's own `command`".into());
    };
    // It is first on the PATH of every actor.
    if name == castctl_schema::CASTCTL {
        return Program::Found { path: home.executable(), version: None };
    }
    if let Some(installation) = Installation::from_runtime(home, runtime).filter(|_| command.is_empty()) {
        return installation
            .find_program()
            .map_or(Program::Installable(installation), |path| Program::Found { path, version: None });
    }
    let search = env.get("PATH").cloned().unwrap_or_default();
    let directories: Vec<_> = std::env::split_paths(&search).filter(|directory| directory.is_absolute()).collect();
    let found = which::which_in(name, std::env::join_paths(&directories).ok(), "/");
    let hint = runtime.install_hint.as_ref().filter(|_| is_direct(runtime, command));
    let hint = hint.map(|hint| format!("; install it with `{hint}`")).unwrap_or_default();
    match found {
        Ok(path) => {
            if runtime.version_args.is_some() {
                watch.extend([castctl_platform::files::real_path(&path), path.clone()]);
            }
            Program::Found { path, version: None }
        }
        Err(_) if castctl_conventions::is_path(name) => {
            watch.push(name.into());
            Program::Missing(format!(
                "{name} {}{hint}",
                if Path::new(name).exists() { "is not an executable file" } else { "does not exist" }
            ))
        }
        Err(_) => {
            watch.extend(directories.iter().map(|directory| directory.join(name)));
            Program::Missing(format!("`{name}` is not on PATH ({search}){hint}"))
        }
    }
}

/// Adds the version to a program that was found, and checks it against the Runtime's.
pub async fn identify_version(host: &HostContext, program: Program, runtime: &RuntimeSpec, env: &EnvVars) -> Program {
    let (Program::Found { path, .. }, Some(args)) = (&program, &runtime.version_args) else { return program };
    let (path, required) = (path.clone(), runtime.version.as_deref());
    // An installed package is the version that was asked for, whatever its CLI prints.
    if path.starts_with(host.home.installs()) {
        return Program::Found { path, version: runtime.version.clone() };
    }
    let accepts = |found: &str| {
        required.is_none_or(|required| VersionRule::parse(required).is_ok_and(|rule| rule.accepts(found)))
    };
    match (read_version(host, &path, args, env, accepts).await, required) {
        (Ok(found), Some(required)) if !accepts(&found) => Program::Mismatch(format!(
            "{} is version {found}, and the Runtime requires {required}; change one, or set `managed: true`",
            path.display()
        )),
        (Err(cause), Some(_)) => Program::Unknown(format!("cannot tell the version of {}: {cause}", path.display())),
        (found, _) => Program::Found { path, version: found.ok() },
    }
}

/// The result is cached by the file's identity, so an update is noticed and nothing else runs the probe again.
/// A version that is not accepted is asked for again, since a shim stays the same file through an upgrade.
async fn read_version(
    host: &HostContext,
    path: &Path,
    args: &[String],
    env: &EnvVars,
    accepts: impl Fn(&str) -> bool,
) -> Result<String, String> {
    let file = fs::metadata(path).map_err(|error| error.to_string())?;
    let identity = format!("{}({args:?}, {})", path.display(), compute_fingerprint(&file));
    let mut cached_entry = host.versions.lock(&identity).await;
    if let Some(known) = cached_entry
        .as_ref()
        .filter(|known| known.result.as_deref().is_ok_and(&accepts) || known.at.elapsed() < FAILURE_CACHE_DURATION)
    {
        return known.result.clone();
    }
    let cache = host.home.versions().join(&blake3::hash(path.as_os_str().as_encoded_bytes()).to_hex()[..24]);
    let cached = fs::read_to_string(&cache).ok().and_then(|text| text.strip_prefix(&identity).map(String::from));
    let result = match cached.filter(|version| accepts(version)) {
        Some(version) => Ok(version),
        None => probe_version(path, args, env).await.inspect(|version| {
            if host.is_caching {
                let _ = write_private(&cache, format!("{identity}{version}").as_bytes());
            }
        }),
    };
    cached_entry.insert(CachedVersion { result, at: Instant::now() }).result.clone()
}

pub(super) async fn run(path: &Path, args: &[String], env: &EnvVars) -> io::Result<sys::CommandOutput> {
    let mut command = castctl_platform::env::build_command(env, path);
    command.args(args).current_dir("/");
    sys::run(command, PROBE_TIMEOUT).await
}

async fn probe_version(path: &Path, args: &[String], env: &EnvVars) -> Result<String, String> {
    static VERSION: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"[0-9]+(\.[0-9]+)+(-[0-9A-Za-z]+(\.[0-9A-Za-z]+)*)?").expect("valid pattern"));
    let finished = run(path, args, env).await.map_err(|error| error.to_string())?;
    let version =
        VERSION.find(&finished.stdout).or_else(|| VERSION.find(&finished.stderr)).filter(|_| finished.status.success());
    version.map(|found| found.as_str().into()).ok_or_else(|| {
        format!("`{}` ended with {}: {}", args.join(" "), finished.status, truncate_line(&finished.stderr, 200))
    })
}
