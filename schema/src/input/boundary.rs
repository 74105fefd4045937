//! The directories that untrusted manifests may read: those of a pull request or of a Git source.

use std::io;
use std::path::{Path, PathBuf};

use castctl_conventions::canonicalize;

/// The default allows every path.
#[derive(Clone, Default)]
pub struct Boundary {
    /// Canonical paths.
    directories: Option<Vec<PathBuf>>,
}

impl Boundary {
    /// Allows the Git work tree that contains each of `paths`, or the path's own directory if it is in no work tree.
    pub fn enclosing(paths: &[PathBuf]) -> Self {
        Self { directories: Some(paths.iter().filter_map(|path| find_root(path).ok()).collect()) }
    }

    /// Adds `directory`, which must be canonical. On the default boundary, it becomes the only one allowed.
    pub fn with_directory(mut self, directory: PathBuf) -> Self {
        self.directories.get_or_insert_default().push(directory);
        self
    }

    /// Fails if `path` is outside the boundary after its symlinks are resolved. `.git` counts as outside, because CI
    /// stores its token there.
    pub(super) fn check_path(&self, path: &Path) -> io::Result<()> {
        let Some(directories) = &self.directories else { return Ok(()) };
        let real_path = canonicalize(path).or_else(|_| std::path::absolute(path).map(path_clean::clean))?;
        let mut relative_paths = directories.iter().filter_map(|directory| real_path.strip_prefix(directory).ok());
        if relative_paths.any(|relative| !relative.iter().any(|name| name.eq_ignore_ascii_case(".git"))) {
            return Ok(());
        }
        Err(io::Error::other(format!(
            "{} is outside the repository's files, which are all that `diff --base` and a Git source read",
            path.file_name().unwrap_or(path.as_os_str()).display()
        )))
    }
}

/// A symlink inside a work tree may come from a commit, so the search for a nested work tree stops at the first one.
fn find_root(path: &Path) -> io::Result<PathBuf> {
    let (path, mut prefix, mut work_tree) = (path_clean::clean(std::path::absolute(path)?), PathBuf::new(), None);
    for component in path.components() {
        prefix.push(component);
        if work_tree.is_some() && prefix.is_symlink() {
            break;
        }
        if prefix.join(".git").exists() {
            work_tree = Some(prefix.clone());
        }
    }
    let directory = if path.is_dir() { &path } else { path.parent().unwrap_or(&path) };
    canonicalize(work_tree.as_deref().unwrap_or(directory))
}
