//! File modes, links and locks.

use std::fs::{self, DirBuilder, File, Metadata, OpenOptions, Permissions, TryLockError};
use std::io;
pub use std::os::unix::fs::symlink as create_symlink;
use std::os::unix::fs::{DirBuilderExt, FileTypeExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

const PRIVATE_MODE: u32 = 0o600;
const PRIVATE_EXECUTABLE_MODE: u32 = 0o700;

/// Creates `directory` and its missing ancestors, for their owner alone.
pub fn create_private(directory: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(PRIVATE_EXECUTABLE_MODE).create(directory)
}

/// Options that create a file for its owner alone.
pub fn build_private_options(is_executable: bool) -> OpenOptions {
    let mut options = File::options();
    options.mode(if is_executable { PRIVATE_EXECUTABLE_MODE } else { PRIVATE_MODE });
    options
}

/// Whether this process's user owns `directory`, and whether nobody else can enter it.
pub fn inspect_access(directory: &Path) -> io::Result<(bool, bool)> {
    let metadata = directory.metadata()?;
    Ok((metadata.uid() == rustix::process::geteuid().as_raw(), metadata.mode() & 0o777 == PRIVATE_EXECUTABLE_MODE))
}

/// Gives an existing file or directory to its owner alone.
pub fn restrict_to_owner(path: &Path) -> io::Result<()> {
    fs::set_permissions(
        path,
        Permissions::from_mode(if path.is_dir() { PRIVATE_EXECUTABLE_MODE } else { PRIVATE_MODE }),
    )
}

/// Gives `file` the owner and permissions of `original`.
pub fn copy_access_rights(file: &tempfile::NamedTempFile, original: &Path) -> io::Result<()> {
    let original = original.metadata()?;
    std::os::unix::fs::fchown(file, Some(original.uid()), Some(original.gid()))?;
    file.as_file().set_permissions(original.permissions())
}

/// Fails unless this process may write `path`. It does not open the file.
pub fn check_writable(path: &Path) -> io::Result<()> {
    Ok(rustix::fs::access(path, rustix::fs::Access::WRITE_OK)?)
}

pub fn is_socket(path: &Path) -> bool {
    path.metadata().is_ok_and(|metadata| metadata.file_type().is_socket())
}

/// Changes whenever the file is written or replaced.
pub fn compute_fingerprint(metadata: &Metadata) -> String {
    format!("{}, {}, {}, {}", metadata.ino(), metadata.len(), metadata.ctime(), metadata.ctime_nsec())
}

/// The device and the inode. None if `path` does not exist.
pub fn read_file_id(path: impl AsRef<Path>) -> Option<(u64, u64)> {
    fs::metadata(path).ok().map(|metadata| (metadata.dev(), metadata.ino()))
}

/// Points `link` at `target` atomically.
pub fn replace_link(target: &Path, link: &Path) -> io::Result<()> {
    let directory = link.parent().unwrap_or(link);
    create_private(directory)?;
    Ok(tempfile::Builder::new().make_in(directory, |path| create_symlink(target, path))?.persist(link)?)
}

/// As [`replace_link`], for a link that only castctl follows, with [`follow_reference`].
pub fn replace_reference(target: &Path, reference: &Path) -> io::Result<()> {
    replace_link(target, reference)
}

/// A path of the target of `reference`.
pub fn follow_reference(reference: &Path) -> PathBuf {
    reference.into()
}

/// Waits for a lock on `directory`, which lasts until the file is dropped.
pub fn lock_directory(directory: &Path) -> io::Result<File> {
    let file = File::open(directory)?;
    file.lock().map(|()| file)
}

/// A lock that lasts until every process has closed the file. None if another has it.
pub fn try_lock_inheritable(path: &Path) -> io::Result<Option<File>> {
    let file = build_private_options(false).read(true).create(true).append(true).open(path)?;
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => Ok(None),
        result => Ok(result.map(|()| Some(file))?),
    }
}

/// Makes `target` a hard link to the executable `source`, which may be a symbolic link.
pub fn link_executable(source: &Path, target: &Path) -> io::Result<()> {
    use rustix::fs::{AtFlags, CWD, linkat};
    Ok(linkat(CWD, source, CWD, target, AtFlags::SYMLINK_FOLLOW)?)
}

/// Renames `source` over `target`, which may be running.
pub fn replace_executable(source: &Path, target: &Path) -> io::Result<()> {
    fs::rename(source, target)
}

/// Makes `link` another name of the executable `target`.
pub fn alias_executable(target: &Path, link: &Path) -> io::Result<()> {
    replace_link(target.strip_prefix(link.with_file_name("")).unwrap_or(target), link)
}

/// Runs `operation` once, since a file that is open can be renamed and removed.
pub fn retry_while_busy<T>(mut operation: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    operation()
}
