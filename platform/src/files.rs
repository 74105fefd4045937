//! Files and directories that only their owner can read, and the file operations that differ between systems.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

pub use crate::sys::ignore_not_found;
use crate::sys::os::files::{build_private_options, retry_while_busy};
pub use crate::sys::os::files::{
    check_writable, compute_fingerprint, copy_access_rights, create_private, create_symlink, follow_reference,
    is_socket, lock_directory, read_file_id, replace_link, replace_reference, restrict_to_owner,
};

/// `path` without symbolic links. It need not exist.
pub fn real_path(path: &Path) -> PathBuf {
    castctl_conventions::canonicalize(path).unwrap_or_else(|_| match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) => real_path(parent).join(name),
        _ => path.into(),
    })
}

#[derive(Clone, Copy, PartialEq)]
pub enum WriteMode {
    /// On disk before the call returns.
    Durable,
    /// It may be lost in a power failure.
    Transient,
    /// As `Transient`, and its owner can execute it.
    Executable,
}

/// A new file in `directory`, for its owner alone. `builder` gives its name.
pub fn create_temporary(builder: &tempfile::Builder, directory: &Path, mode: WriteMode) -> io::Result<NamedTempFile> {
    let mut options = build_private_options(mode == WriteMode::Executable);
    builder.make_in(directory, |path| options.write(true).create_new(true).open(path))
}

/// Renames `file` over `path`. On Windows, `NamedTempFile::persist` would fail if `path` is long, or is open.
pub fn persist_file(mut file: NamedTempFile, path: &Path) -> io::Result<()> {
    retry_while_busy(|| fs::rename(file.path(), path)).map(|()| file.disable_cleanup(true))
}

/// Atomically replaces `path` with a file that only its owner can read. Its directory must exist.
pub fn replace_private(path: &Path, content: &[u8], mode: WriteMode) -> io::Result<()> {
    let mut file = create_temporary(&tempfile::Builder::new(), path.parent().unwrap_or(path), mode)?;
    file.write_all(content)?;
    if mode == WriteMode::Durable {
        file.as_file().sync_all()?;
    }
    persist_file(file, path)
}

/// Removes `directory` with its content, if it exists.
pub fn remove_directory(directory: &Path) -> io::Result<()> {
    ignore_not_found(retry_while_busy(|| fs::remove_dir_all(directory))).map(drop)
}

/// Creates the directory of `path`, and writes a durable private file there.
pub fn write_private(path: &Path, content: &[u8]) -> io::Result<()> {
    create_private(path.parent().unwrap_or(path))?;
    replace_private(path, content, WriteMode::Durable)
}

/// Options that append to a file, and create it for its owner alone.
pub fn build_append_options() -> OpenOptions {
    let mut options = build_private_options(false);
    options.read(true).create(true).append(true);
    options
}

/// The root of the innermost Git work tree that contains `path`.
pub fn find_work_tree_root(path: &Path) -> Option<&Path> {
    path.ancestors().find(|directory| directory.join(".git").exists())
}

/// A device and an inode. They identify a file for as long as a process has it open.
pub type FileId = (u64, u64);
