//! Removes a worktree only if none of its files and commits would be lost.

use std::path::Path;
use std::sync::LazyLock;
use std::{fs, io};

use castctl_api::environment::EnvVars;
use regex::Regex;

use super::git::Git;
use super::repository::Checkout;

/// Keys that a clone or a commit adds to a repository's configuration, and that make `git status` run no program.
static INERT_KEY: LazyLock<Regex> = LazyLock::new(|| {
    let core = "repositoryformatversion|filemode|bare|logallrefupdates|worktree|ignorecase|precomposeunicode|symlinks";
    let others = r"(remote|submodule)\..+\.(url|fetch|tagopt|active)|(branch|user|lfs)\..+|extensions\.(objectformat|refstorage)";
    Regex::new(&format!(r"^(core\.({core})|{others})$")).expect("valid pattern")
});

/// Whether the main checkout has its own `file` with the same content, or the same link target, as `worktree`.
fn is_copy(worktree: &Checkout, file: &str) -> bool {
    let (copy, original) = (worktree.root.join(file), worktree.main_root().join(file));
    if let Ok(target) = copy.read_link() {
        return original.read_link().is_ok_and(|original_target| original_target == target);
    }
    let hash_file =
        |path: &Path| Some(blake3::Hasher::new().update_reader(fs::File::open(path).ok()?).ok()?.finalize());
    let is_separate = original.is_file() && !castctl_platform::files::real_path(&original).starts_with(&worktree.root);
    is_separate && copy.is_file() && hash_file(&copy).is_some_and(|hash| Some(hash) == hash_file(&original))
}

/// Removes a worktree that holds nothing of its own. The error says what it holds. Its branch stays either way.
pub async fn remove_if_clean(path: &Path, env: EnvVars) -> io::Result<()> {
    let Some(checkout) = Checkout::open(path).filter(|checkout| !checkout.is_displaced()) else {
        return Err(io::Error::other("Git no longer knows it"));
    };
    let has_submodules = check_submodules(path, checkout.main_root(), &env).await?;
    let git = Git::new(path, env);
    let status = ["status", "--porcelain", "-z", "--untracked-files=all", "--ignored", "--ignore-submodules=dirty"];
    let listing = git.run(status).await?;
    for entry in listing.split_terminator('\0') {
        let (code, file) = entry.split_at_checked(3).unwrap_or_default();
        if !matches!(code, "?? " | "!! ") || !is_copy(&checkout, file) {
            return Err(io::Error::other(format!("it has uncommitted, untracked or ignored files, such as {file}")));
        }
    }
    let branch = git.run(["branch", "--show-current"]).await?;
    if !git
        .run(["rev-list", "-1", "HEAD", "--not", "--remotes", &format!("--exclude={branch}"), "--branches"])
        .await?
        .is_empty()
    {
        return Err(io::Error::other("it has commits that are neither pushed nor merged"));
    }
    // Git removes untracked files and submodules, with their repositories, only with `--force`.
    let is_forced = has_submodules || !(listing.is_empty() || checkout.git_directory.join("modules").exists());
    let args = ["worktree", "remove"].into_iter().chain(is_forced.then_some("--force"));
    git.run(args.chain([&*path.to_string_lossy()])).await.map(drop)
}

/// Fails if a submodule of `checkout` has a file or a commit that its counterpart in `user_checkout` lacks. Returns
/// whether any submodule is checked out.
async fn check_submodules(checkout: &Path, user_checkout: &Path, env: &EnvVars) -> io::Result<bool> {
    let index = Git::new(checkout, env.clone()).run(["ls-files", "-z", "--stage"]).await?;
    let gitlinks = index.split('\0').filter_map(|entry| Some(entry.strip_prefix("160000 ")?.split_once('\t')?.1));
    let mut has_submodules = false;
    for path in gitlinks.collect::<Vec<_>>() {
        let (own, original) = (checkout.join(path), user_checkout.join(path));
        if fs::read_dir(&own).map_or(true, |mut entries| entries.next().is_none()) {
            continue;
        }
        let refuse = |cause: &str| Err(io::Error::other(format!("it has a submodule, {path}, with {cause}")));
        if Checkout::open(&own).is_none() {
            return refuse("files and no repository");
        }
        // The agent can write this configuration, and Git runs here outside its sandbox.
        let git = Git::new(&own, env.clone());
        let keys = git.run(["config", "--local", "--list", "--name-only"]).await?;
        if let Some(key) = keys.lines().find(|key| !INERT_KEY.is_match(key)) {
            return refuse(&format!("the setting `{key}`"));
        }
        Box::pin(check_submodules(&own, &original, env)).await?;
        if !git.run(["status", "--porcelain", "--ignored", "--ignore-submodules=dirty"]).await?.is_empty() {
            return refuse("uncommitted, untracked or ignored files");
        }
        let unpushed = git.run(["rev-list", "--all", "--reflog", "--not", "--remotes"]).await?;
        for commits in unpushed.lines().collect::<Vec<_>>().chunks(1000) {
            let args = [&["rev-list", "--quiet", "--no-walk"], commits].concat();
            if Git::new(&original, env.clone()).run(args).await.is_err() {
                return refuse("commits that are neither pushed nor in your checkout");
            }
        }
        has_submodules = true;
    }
    Ok(has_submodules)
}
