//! Inspects a directory and this machine's CLIs for `init`.

use std::path::Path;

use castctl_api::Result;
use castctl_api::environment::EnvVars;
use castctl_api::runtime::ProjectInfo;
use castctl_conventions::canonicalize;
use castctl_platform::env::read_process_env;
use castctl_platform::home::Home;
use castctl_schema::scaffold::templates::RepositoryInfo;
use castctl_schema::{Objects, builtin, resolve};
use regex::Regex;

use crate::host::git::Git;
use crate::host::program;
use crate::host::repository::Checkout;
use crate::model::program::Program;

/// The workspace, relative to `directory`. An empty directory in a repository will hold only the manifest, so its
/// team works at the repository's root.
fn select_workspace(directory: &Path, shell: &EnvVars) -> std::io::Result<String> {
    let (directory, is_empty) = (canonicalize(directory)?, directory.read_dir()?.next().is_none());
    let checkout = Checkout::find(&directory, shell.get("HOME")).filter(|_| is_empty);
    let depth = checkout.and_then(|checkout| directory.ancestors().position(|ancestor| ancestor == checkout.root));
    Ok(depth.map_or(".".into(), |depth| vec![".."; depth].join("/")))
}

type Argv = &'static [&'static str];

/// For each build tool: a file that it needs, a pattern that the file matches, its setup command and its test command.
const BUILD_TOOLS: [(&str, &str, Argv, Argv); 8] = [
    ("Makefile", r"(?m)^test\s*:($|[^=])", &[], &["make", "test"]),
    ("Makefile", r"(?m)^check\s*:($|[^=])", &[], &["make", "check"]),
    ("Cargo.toml", "", &[], &["cargo", "test"]),
    ("go.mod", "", &[], &["go", "test", "./..."]),
    ("package-lock.json", "", &["npm", "ci"], &[]),
    ("pnpm-lock.yaml", "", &["pnpm", "install", "--frozen-lockfile"], &[]),
    // The script that `npm init` writes starts with `echo`, and always fails.
    ("package.json", r#""test"\s*:\s*"([^e]|e[^c])"#, &[], &["npm", "test"]),
    ("uv.lock", r#"name = "pytest""#, &[], &["uv", "run", "pytest"]),
];

/// The setup and test commands of the project, as far as its committed files and the installed programs show them.
async fn detect_commands(git: &Git, shell: &EnvVars) -> (Argv, Argv) {
    let (mut setup, mut check): (Argv, Argv) = (&[], &[]);
    for (file, pattern, tool_setup, tool_check) in BUILD_TOOLS.into_iter().rev() {
        let is_installed =
            |argv: Argv| argv.first().is_some_and(|program| which::which_in(program, shell.get("PATH"), "/").is_ok());
        let matches = |text: String| Regex::new(pattern).expect("valid pattern").is_match(&text);
        if git.directory.join(file).exists() && git.run(["show", &format!("HEAD:./{file}")]).await.is_ok_and(matches) {
            setup = if is_installed(tool_setup) { tool_setup } else { setup };
            check = if is_installed(tool_check) { tool_check } else { check };
        }
    }
    (setup, check)
}

/// `directory` must exist.
pub(super) async fn inspect_project(home: &Home, directory: &Path) -> Result<ProjectInfo> {
    let shell = read_process_env();
    let resolve_spec = |name| Some((name, resolve::runtime(&Objects::new(), "", name).ok()?.spec));
    let mut runtimes: Vec<_> = builtin::names().filter_map(resolve_spec).collect();
    runtimes
        .retain(|(_, spec)| matches!(program::locate(home, spec, &[], &shell, &mut Vec::new()), Program::Found { .. }));
    // The lead should be a CLI that reports when it is idle.
    runtimes.sort_by_key(|(_, spec)| (spec.terminal.reports_status.is_none(), spec.tested_with.is_none()));
    let workspace = select_workspace(directory, &shell)?;
    // A worktree has only directories that are committed.
    let git = Git::new(directory.join(&workspace), shell.clone());
    let can_branch = git.run(["rev-parse", "--verify", "HEAD:./"]).await.is_ok();
    let branch = git.run(["branch", "--show-current"]).await.ok().filter(|name| can_branch && !name.is_empty());
    let (setup, check) = detect_commands(&git, &shell).await;
    Ok(ProjectInfo {
        runtimes,
        workspace,
        can_branch,
        repository: branch.map(|branch| RepositoryInfo { branch, setup, check }),
    })
}
