//! Finds a Git checkout and its directories from the files that Git keeps, without running Git.

use std::fs;
use std::path::{Path, PathBuf};

use castctl_conventions::canonicalize;

#[derive(Debug)]
pub struct Checkout {
    /// The top of the working tree.
    pub root: PathBuf,
    /// Holds this checkout's `HEAD` and index.
    pub git_directory: PathBuf,
    /// Holds the objects, refs, configuration and hooks that all checkouts of the repository share.
    pub common_directory: PathBuf,
}

/// The existing path that the one-line `file` names after `prefix`, relative to the directory of `file`.
fn read_path(file: &Path, prefix: &str) -> Option<PathBuf> {
    let text = fs::read_to_string(file).ok()?;
    canonicalize(file.parent()?.join(text.strip_prefix(prefix)?.trim_end_matches(['\r', '\n']))).ok()
}

impl Checkout {
    /// The checkout whose top is `root`.
    pub fn open(root: &Path) -> Option<Self> {
        let dot_git = root.join(".git");
        let git_directory =
            if dot_git.is_dir() { canonicalize(&dot_git).ok()? } else { read_path(&dot_git, "gitdir: ")? };
        // Git too ignores a directory without one, such as the empty `.git` that a killed sandbox leaves.
        git_directory.join("HEAD").symlink_metadata().ok()?;
        let common_directory = read_path(&git_directory.join("commondir"), "").unwrap_or(git_directory.clone());
        Some(Self { root: root.into(), git_directory, common_directory })
    }

    /// The checkout that contains `directory`. One at `user_home`, as for dotfiles, is no project of its
    /// subdirectories.
    pub fn find(directory: &Path, user_home: Option<&String>) -> Option<Self> {
        let directory = canonicalize(directory).ok()?;
        let checkout = directory.ancestors().find_map(Self::open)?;
        let is_home =
            user_home.is_some_and(|home| castctl_platform::files::real_path(Path::new(home)) == checkout.root);
        (!is_home || checkout.root == directory).then_some(checkout)
    }

    pub fn is_linked(&self) -> bool {
        self.git_directory != self.common_directory
    }

    /// Whether `git_directory` records another checkout as its own, as when a new clone has reused its name.
    pub fn is_displaced(&self) -> bool {
        read_path(&self.git_directory.join("gitdir"), "").is_some_and(|dot_git| dot_git != self.root.join(".git"))
    }

    /// The main checkout's root as a linked worktree sees it. That of a bare repository or a submodule is not
    /// recorded, so the common directory stands for it.
    pub fn main_root(&self) -> &Path {
        let common = self.common_directory.as_path();
        common.parent().filter(|_| common.ends_with(".git")).unwrap_or(common)
    }
}
