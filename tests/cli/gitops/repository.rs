//! Git repositories inside a sandbox.

use std::fmt::Display;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{env, fs};

use crate::support::*;

/// Links the host's `tool` into the sandbox's PATH.
pub fn link_host_tool(sandbox: &Sandbox, tool: &str) {
    let search_path = env::var_os("PATH").unwrap();
    let tool_path = env::split_paths(&search_path).map(|directory| directory.join(tool)).find(|path| path.is_file());
    if !sandbox.bin(tool).exists() {
        symlink(tool_path.unwrap_or_else(|| panic!("the tests need `{tool}`")), sandbox.bin(tool)).unwrap();
    }
}

/// A checkout, whose `origin` is a bare repository.
pub struct Repository<'a> {
    sandbox: &'a Sandbox,
    pub directory: PathBuf,
    pub origin: PathBuf,
}

impl<'a> Repository<'a> {
    /// The checkout `NAME`, and its origin `remotes/NAME.git`.
    pub fn new(sandbox: &'a Sandbox, name: &str) -> Self {
        link_host_tool(sandbox, "git");
        sandbox.write(sandbox.home(".gitconfig"), "[user]\nname = Pat\nemail = pat@example.com\n");
        let (directory, origin) = (sandbox.work().join(name), sandbox.work().join(format!("remotes/{name}.git")));
        for path in [&directory, &origin] {
            fs::create_dir_all(path).unwrap();
        }
        let repository = Self { sandbox, directory, origin };
        repository.git_in(&repository.origin, "init --bare --initial-branch main");
        repository.git("init --initial-branch main");
        repository.git(&format!("remote add origin {}", repository.origin.display()));
        repository
    }

    #[track_caller]
    pub fn git_in(&self, directory: &Path, line: &str) -> String {
        let output = self.sandbox.command("git").current_dir(directory).args(line.split(' ')).output().unwrap();
        assert!(output.status.success(), "git {line}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap().trim_end().into()
    }

    #[track_caller]
    pub fn git(&self, line: &str) -> String {
        self.git_in(&self.directory, line)
    }

    pub fn write(&self, path: &str, content: &(impl Display + ?Sized)) {
        self.sandbox.write(self.directory.join(path), content.to_string());
    }

    /// Commits every file, pushes even if that rewrites history, and returns the commit.
    #[track_caller]
    pub fn push(&self) -> String {
        self.git("add --all");
        self.git("commit --allow-empty --message change");
        self.git("push --force origin HEAD");
        self.git("rev-parse HEAD")
    }

    /// Pushes `team` as `team.yaml`.
    #[track_caller]
    pub fn publish(&self, team: &impl Display) -> String {
        self.write("team.yaml", team);
        self.push()
    }

    /// Runs `castctl sync` on the origin, with the minimum interval.
    pub fn sync(&self, flags: &str) -> CommandOutput {
        self.sandbox.castctl(&format!("sync --interval 1s --workspace . --wait {flags}")).arg(&self.origin).run()
    }
}
