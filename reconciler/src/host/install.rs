//! Installs a managed Runtime under the state directory.
//!
//! Each attempt fills a directory of its own, and a link named `current` is made only when it has succeeded. So nothing
//! half-installed is ever used, and an attempt that is killed costs nothing.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use castctl_api::environment::{EnvVars, Environment};
use castctl_conventions::{PYTHON, VENV_PROGRAM_DIRECTORY};
use castctl_platform::files::{create_private, follow_reference, lock_directory, replace_reference};
use castctl_platform::home::Home;
use castctl_platform::sys;
use castctl_schema::RuntimeSpec;
use castctl_schema::status::{Reason, StatusError};
use castctl_schema::text::truncate_line;

use super::context::HostContext;
use super::tasks::run_blocking;
use crate::model::program::{Installation, Registry};

const TIMEOUT: Duration = Duration::from_mins(10);

impl Installation {
    /// What a managed Runtime needs installed.
    pub fn from_runtime(home: &Home, runtime: &RuntimeSpec) -> Option<Self> {
        let package = runtime.package.as_ref().filter(|_| runtime.managed == Some(true))?;
        let (registry, package) = package
            .npm
            .clone()
            .map(|name| (Registry::Npm, name))
            .or_else(|| Some((Registry::Pypi, package.pypi.clone()?)))?;
        let version = runtime.version.clone()?;
        let directory = home.installs().join(
            format!("{registry}-{package}-{version}")
                .replace(|c: char| !c.is_ascii_alphanumeric() && !".-".contains(c), "_"),
        );
        Some(Self { registry, package, version, binary: runtime.binary.clone()?, directory })
    }

    fn find_program_in(&self, root: &Path) -> Option<PathBuf> {
        let directory = if self.registry == Registry::Npm { "node_modules/.bin" } else { VENV_PROGRAM_DIRECTORY };
        which::which(root.join(directory).join(&self.binary)).ok()
    }

    /// The program, if it is installed.
    pub fn find_program(&self) -> Option<PathBuf> {
        self.find_program_in(&follow_reference(&self.directory.join("current")))
    }

    pub async fn install(&self, host: &HostContext, environment: &Environment) -> Result<(), StatusError> {
        let _guard = host.locks.lock(&self.directory.to_string_lossy()).await;
        let result = self.try_install(&environment.for_installer()).await;
        result.map_err(|error| StatusError::new(Reason::InstallFailed, format!("cannot install {self}: {error}")))
    }

    async fn try_install(&self, env: &EnvVars) -> io::Result<()> {
        create_private(&self.directory)?;
        // `castctl setup` may be installing it too.
        let directory = self.directory.clone();
        let _lock = run_blocking(move || lock_directory(&directory)).await?;
        if self.find_program().is_some() {
            return Ok(());
        }
        let directory = self.directory.clone();
        run_blocking(move || {
            fs::read_dir(directory)
                .into_iter()
                .flatten()
                .flatten()
                .for_each(|old| drop(fs::remove_dir_all(old.path())));
        })
        .await;
        let attempt = tempfile::Builder::new().prefix("install-").tempdir_in(&self.directory)?;
        let (root, cache) = (attempt.path(), tempfile::tempdir_in(&self.directory)?);
        let run = async |program: &Path, args: &[&str]| {
            let mut command = castctl_platform::env::build_command(env, program);
            command.args(args).current_dir(root).env("npm_config_cache", cache.path());
            let finished = sys::run(command, TIMEOUT)
                .await
                .map_err(|error| io::Error::other(format!("{}: {error}", program.display())))?;
            let stderr = env.redact_private(finished.stderr);
            finished.status.success().then_some(()).ok_or_else(|| io::Error::other(truncate_line(&stderr, 600)))
        };
        if self.registry == Registry::Npm {
            let package = format!("{}@{}", self.package, self.version);
            let args = [
                "install",
                "--prefix=.",
                "--global=false",
                "--no-audit",
                "--no-fund",
                "--no-update-notifier",
                "--loglevel=error",
                "--",
                &package,
            ];
            run(Path::new("npm"), &args).await?;
        } else {
            let package = format!("{}=={}", self.package, self.version);
            run(Path::new(PYTHON), &["-m", "venv", "."]).await?;
            run(
                &root.join(VENV_PROGRAM_DIRECTORY).join("pip"),
                &["install", "--quiet", "--no-cache-dir", "--no-input", "--disable-pip-version-check", "--", &package],
            )
            .await?;
        }
        if self.find_program_in(root).is_none() {
            return Err(io::Error::other(format!("the package has no program named `{}`", self.binary)));
        }
        replace_reference(&attempt.keep(), &self.directory.join("current"))
    }
}
