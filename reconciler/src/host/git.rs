//! The system's Git, run so that it never prompts.

use std::ffi::OsStr;
use std::io;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use castctl_api::environment::EnvVars;
use castctl_api::source::{Failure, Source};
use castctl_platform::env::GIT_NO_HOOKS;
use castctl_platform::files::create_private;
use castctl_platform::sys::{self, InheritedLock, OnCancel};
use castctl_schema::text::truncate_line;

/// Git tells a server only of the commits that a ref names, and would otherwise download all files in each round.
const FETCHED_REF: &str = "refs/castctl/fetched";
const TIMEOUT: Duration = Duration::from_mins(10);

/// Whether one of the paths contains the other.
fn overlaps(first: &Path, second: &Path) -> bool {
    first.starts_with(second) || second.starts_with(first)
}

#[derive(Clone)]
pub struct Git {
    pub directory: PathBuf,
    env: EnvVars,
    /// Settings as `NAME=VALUE`.
    config: Vec<&'static str>,
    /// With one, a command is not killed with this process.
    lock: Option<Arc<InheritedLock>>,
}

impl Git {
    pub fn new(directory: impl Into<PathBuf>, mut env: EnvVars) -> Self {
        // Run from a Git hook, these would point every command at the hook's repository.
        env.retain(|name, _| {
            !["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_ASKPASS", "SSH_ASKPASS"].contains(&name.as_str())
        });
        let quiet = [
            ("GIT_TERMINAL_PROMPT", "0"),
            ("GCM_INTERACTIVE", "never"),
            ("SSH_ASKPASS_REQUIRE", "never"),
            ("GIT_OPTIONAL_LOCKS", "0"),
        ];
        env.extend(quiet.map(|(name, value)| (name.into(), value.into())));
        Self { directory: directory.into(), env, config: Vec::new(), lock: None }
    }

    /// For commands that update a checkout. One that was killed would leave it locked and half updated.
    pub fn with_lock(self, lock: Arc<InheritedLock>) -> Self {
        Self { lock: Some(lock), ..self }
    }

    pub fn with_directory(&self, directory: impl Into<PathBuf>) -> Self {
        Self { directory: directory.into(), ..self.clone() }
    }

    /// For a checkout whose files an agent controls. Git would otherwise run its hooks, or the configuration of a nested
    /// repository. The other settings would change more than the current branch.
    pub fn without_hooks(self) -> Self {
        let config = vec![
            GIT_NO_HOOKS,
            "core.fsmonitor=false",
            "diff.ignoreSubmodules=dirty",
            "submodule.recurse=false",
            "merge.autoStash=false",
            "rebase.autoStash=false",
            "rebase.autoSquash=false",
            "rebase.updateRefs=false",
            "rebase.rebaseMerges=false",
            "rerere.enabled=false",
        ];
        Self { config, ..self }
    }

    /// Lets it commit where the user has configured no name or address.
    pub async fn ensure_identity(mut self) -> Self {
        if self.run(["var", "GIT_COMMITTER_IDENT"]).await.is_err() {
            self.config.extend(["user.name=castctl", "user.email=castctl@localhost"]);
        }
        self
    }

    /// False also if either commit is missing.
    pub async fn is_ancestor(&self, ancestor: &str, descendant: &str) -> bool {
        ancestor == descendant
            || self.run(["merge-base", "--is-ancestor", "--end-of-options", ancestor, descendant]).await.is_ok()
    }

    pub async fn has_object(&self, name: &str) -> bool {
        self.run(["cat-file", "-e", "--end-of-options", name]).await.is_ok()
    }

    /// The files with unresolved conflicts, one on each line.
    pub async fn list_conflicts(&self) -> io::Result<String> {
        self.run(["-c", "core.quotePath=false", "diff", "--name-only", "--diff-filter=U"]).await
    }

    pub async fn run<S: AsRef<OsStr>>(&self, args: impl IntoIterator<Item = S>) -> io::Result<String> {
        let mut command = castctl_platform::env::build_command(&self.env, "git");
        // Only Git for Windows has the first setting.
        command
            .args(["core.longpaths=true"].iter().chain(&self.config).flat_map(|setting| ["-c", setting]))
            .arg("-C")
            .arg(&self.directory)
            .args(args);
        let finished = match &self.lock {
            Some(lock) => sys::run_detached(command, lock, TIMEOUT, OnCancel::Finish).await,
            None => sys::run(command, TIMEOUT).await,
        };
        let finished = finished.map_err(|error| io::Error::other(format!("cannot run git: {error}")))?;
        if !finished.status.success() {
            return Err(io::Error::other(truncate_line(&self.env.redact_private(finished.stderr), 400)));
        }
        if finished.stdout.len() as u64 >= sys::MAX_OUTPUT_BYTES {
            return Err(io::Error::other(format!("the output of git exceeds {} MiB", sys::MAX_OUTPUT_BYTES >> 20)));
        }
        Ok(finished.stdout.trim_end().into())
    }

    /// Fetches the source's commit into this directory, which is ours alone, and returns it.
    pub async fn fetch(&self, source: &Source) -> Result<String, (Failure, String)> {
        let fetch = async {
            create_private(&self.directory)?;
            if !self.directory.join(".git/HEAD").exists() {
                self.run(["init", "--quiet"]).await?;
            }
            // A round that was killed leaves these, and the caller holds the source's lock.
            for stale in ["index.lock", "shallow.lock", "HEAD.lock", &format!("{FETCHED_REF}.lock")] {
                let _ = std::fs::remove_file(self.directory.join(".git").join(stale));
            }
            let requested = source.r#ref.as_deref().unwrap_or("HEAD");
            self.run([
                "-c",
                "gc.autoDetach=false",
                "fetch",
                "--quiet",
                "--no-tags",
                "--depth=1",
                "--",
                &source.location,
                requested,
            ])
            .await?;
            self.run(["update-ref", FETCHED_REF, "FETCH_HEAD"]).await?;
            self.run(["rev-parse", "--verify", "FETCH_HEAD^{commit}"]).await
        };
        let commit = fetch
            .await
            .map_err(|error| (Failure::Unreachable, format!("cannot fetch {}: {error}", source.location)))?;
        if source.require_signed {
            let unsigned = |error| {
                (Failure::Unsigned, format!("commit {commit:.12} has no signature that your Git trusts. {error}"))
            };
            self.run(["-c", "gpg.minTrustLevel=marginal", "verify-commit", &commit]).await.map_err(unsigned)?;
        }
        Ok(commit)
    }

    /// Checks out `commit`, with the submodules that hold the source's path, are inside it or are linked from it.
    pub async fn check_out(&self, source: &Source, commit: &str) -> io::Result<()> {
        let origin = format!("remote.origin.url={}", source.location);
        let run = async |args: &[&str]| {
            self.run([&["--literal-pathspecs", "-c", GIT_NO_HOOKS, "-c", &origin], args].concat()).await
        };
        run(&["checkout", "--quiet", "--force", "--detach", commit]).await?;
        // Some versions of Git report a file that they could not create, and exit with 0.
        if let Some(path) = run(&["ls-files", "--deleted"]).await?.lines().next() {
            return Err(io::Error::other(format!("cannot create {}", truncate_line(path, 100))));
        }
        // A submodule that was removed leaves its files behind.
        let manifests: PathBuf = source.path.components().filter(|part| *part != Component::CurDir).collect();
        run(&["clean", "-ffdq", "--", &format!("./{}", manifests.display())]).await?;
        let entries = run(&["ls-files", "--stage", "-z"]).await?;
        let list_entries =
            |mode| entries.split('\0').filter_map(move |it| Some(it.strip_prefix(mode)?.split_once('\t')?.1));
        let roots = self.follow_links(manifests, list_entries("120000 ").map(Path::new).collect());
        for path in list_entries("160000 ").filter(|path| roots.iter().any(|root| overlaps(root, Path::new(path)))) {
            let update = [
                "submodule",
                "--quiet",
                "update",
                "--init",
                "--recursive",
                "--checkout",
                "--force",
                "--depth=1",
                "--",
                path,
            ];
            let synced = async {
                run(&["submodule", "--quiet", "sync", "--recursive", "--", path]).await.and(run(&update).await)
            };
            // No manifest is read from a hidden directory, but one may name a file there.
            let is_hidden = |root| {
                let below = Path::new(path).strip_prefix(root).into_iter().flatten();
                below.into_iter().any(|name| name.as_encoded_bytes().starts_with(b"."))
                    || !overlaps(root, Path::new(path))
            };
            if let Err(error) = synced.await
                && !roots.iter().map(PathBuf::as_path).all(is_hidden)
            {
                return Err(io::Error::other(format!("cannot fetch the submodule {path}: {error}")));
            }
        }
        Ok(())
    }

    /// `root`, and the targets of those `links` that a walk of it follows. All are relative to this directory.
    fn follow_links(&self, root: PathBuf, mut links: Vec<&Path>) -> Vec<PathBuf> {
        let mut roots = vec![root];
        while let Some(index) = links.iter().position(|link| roots.iter().any(|root| overlaps(root, link))) {
            let link = links.swap_remove(index);
            let target =
                std::fs::read_link(self.directory.join(link)).map(|target| link.with_file_name("").join(target));
            let target = target.map(path_clean::clean).map(|it| it.strip_prefix(".").unwrap_or(&it).into());
            roots.extend(target);
        }
        roots
    }

    /// Writes the files of `revision` into `target`, and touches neither the index nor the work tree.
    pub async fn export(mut self, revision: &str, target: &Path) -> io::Result<()> {
        let scratch = tempfile::tempdir()?;
        self.env.insert("GIT_INDEX_FILE".into(), scratch.path().join("index").to_string_lossy().into_owned());
        self.run(["read-tree", "--end-of-options", revision]).await?;
        self.run(["checkout-index", "--all", &format!("--prefix={}/", target.display())]).await.map(drop)
    }
}
