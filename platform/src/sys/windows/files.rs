//! ACLs, links and locks. Nothing here needs the privilege to create symbolic links, other than copying one.

use std::fs::{self, File, Metadata, OpenOptions};
use std::io;
use std::os::windows::fs::{MetadataExt, OpenOptionsExt};
use std::os::windows::io::AsRawHandle;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use windows_sys::Win32::Foundation::{ERROR_ACCESS_DENIED, ERROR_SHARING_VIOLATION};
use windows_sys::Win32::Security::Authorization::SE_FILE_OBJECT;
use windows_sys::Win32::Storage::FileSystem::{
    BY_HANDLE_FILE_INFORMATION, CreateDirectoryW, FILE_FLAG_BACKUP_SEMANTICS, FILE_FLAG_DELETE_ON_CLOSE,
    FILE_READ_ATTRIBUTES, FILE_SHARE_DELETE, GetFileInformationByHandle, READ_CONTROL,
};

use super::security::Descriptor;
use super::win32::{check_success, has_code, to_wide};

const LOCK_FILE_NAME: &str = ".castctl-lock";
const POLL_INTERVAL: Duration = Duration::from_millis(10);
/// The extension of an executable that was replaced while it ran.
const REPLACED_EXTENSION: &str = "replaced";

/// `path` with the `\\?\` prefix, under which it may be long.
fn to_verbatim(path: &Path) -> io::Result<Vec<u16>> {
    let path = std::path::absolute(path)?;
    let text = path.to_str().ok_or(io::ErrorKind::InvalidFilename)?;
    Ok(to_wide(match text.strip_prefix(r"\\") {
        None => format!(r"\\?\{text}"),
        Some(rest) if rest.starts_with(['?', '.']) => text.into(),
        Some(share) => format!(r"\\?\UNC\{share}"),
    }))
}

fn open_entry(path: &Path, access: u32) -> io::Result<File> {
    File::options().access_mode(access).custom_flags(FILE_FLAG_BACKUP_SEMANTICS).open(path)
}

fn read_descriptor(path: &Path) -> io::Result<Descriptor> {
    Descriptor::read(&open_entry(path, READ_CONTROL)?, SE_FILE_OBJECT)
}

fn is_device_name(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let is_port = matches!(name.as_bytes(), [b'c', b'o', b'm', b'1'..=b'9'] | [b'l', b'p', b't', b'1'..=b'9']);
    is_port || ["con", "prn", "aux", "nul"].contains(&name.as_str())
}

/// Creates `directory` and its missing ancestors, for their owner alone.
pub fn create_private(directory: &Path) -> io::Result<()> {
    if directory.as_os_str().is_empty() || directory.is_dir() {
        return Ok(());
    }
    if let Some(name) = directory.file_name().and_then(|name| name.to_str()).filter(|name| is_device_name(name)) {
        return Err(io::Error::other(format!("Windows reserves the name `{name}` for a device; choose another")));
    }
    directory.parent().map_or(Ok(()), create_private)?;
    let (path, descriptor) = (to_verbatim(directory)?, Descriptor::build_private(true)?);
    // SAFETY: `path` ends with NUL, and `descriptor` outlives the call.
    let result = check_success(unsafe { CreateDirectoryW(path.as_ptr(), &descriptor.to_attributes()) });
    result.or_else(|error| if directory.is_dir() { Ok(()) } else { Err(error) })
}

/// A file inherits the ACL of its directory.
pub fn build_private_options(_is_executable: bool) -> OpenOptions {
    File::options()
}

/// Whether this process's user owns `directory`, and whether nobody else can enter it.
pub fn inspect_access(directory: &Path) -> io::Result<(bool, bool)> {
    let descriptor = read_descriptor(directory)?;
    Ok((descriptor.is_owned()?, descriptor.is_private()?))
}

/// Gives an existing file or directory to its owner alone.
pub fn restrict_to_owner(path: &Path) -> io::Result<()> {
    Descriptor::build_private(path.is_dir())?.apply_acl(&to_verbatim(path)?, SE_FILE_OBJECT)
}

/// Gives `file` the ACL of `original`.
pub fn copy_access_rights(file: &tempfile::NamedTempFile, original: &Path) -> io::Result<()> {
    read_descriptor(original)?.apply_acl(&to_verbatim(file.path())?, SE_FILE_OBJECT)
}

/// Fails if `path` is a read-only file. It does not open the file.
pub fn check_writable(path: &Path) -> io::Result<()> {
    let metadata = path.metadata()?;
    if metadata.is_file() && metadata.permissions().readonly() {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    Ok(())
}

pub fn is_socket(_path: &Path) -> bool {
    false
}

/// Changes whenever the file is written or replaced.
pub fn compute_fingerprint(metadata: &Metadata) -> String {
    format!("{}, {}, {}", metadata.creation_time(), metadata.len(), metadata.last_write_time())
}

/// The volume and the file's index in it. None if `path` does not exist.
pub fn read_file_id(path: impl AsRef<Path>) -> Option<(u64, u64)> {
    let (file, mut info) =
        (open_entry(path.as_ref(), FILE_READ_ATTRIBUTES).ok()?, BY_HANDLE_FILE_INFORMATION::default());
    // SAFETY: the handle is open.
    check_success(unsafe { GetFileInformationByHandle(file.as_raw_handle(), &raw mut info) }).ok()?;
    Some((info.dwVolumeSerialNumber.into(), u64::from(info.nFileIndexHigh) << 32 | u64::from(info.nFileIndexLow)))
}

pub fn create_symlink(target: impl AsRef<Path>, link: impl AsRef<Path>) -> io::Result<()> {
    use std::os::windows::fs::{symlink_dir, symlink_file};
    if link.as_ref().with_file_name(target.as_ref()).is_dir() {
        symlink_dir(target, link)
    } else {
        symlink_file(target, link)
    }
}

/// Makes `link` a junction to the directory `target`. A hard link to a file would be no substitute for a symbolic one:
/// what a program writes by a rename, or creates, would not reach `target`.
pub fn replace_link(target: &Path, link: &Path) -> io::Result<()> {
    if !target.is_dir() {
        let message = format!("Windows needs a symbolic link for {}, which is no existing directory", target.display());
        return Err(io::Error::other(message));
    }
    create_private(link.parent().unwrap_or(link))?;
    let _ = fs::remove_dir(link);
    junction::create(target, link)
}

/// Makes `link` another name of the executable `target`.
pub fn alias_executable(target: &Path, link: &Path) -> io::Result<()> {
    if read_file_id(target) == read_file_id(link) {
        return Ok(());
    }
    let temporary =
        tempfile::Builder::new().make_in(link.parent().unwrap_or(link), |path| fs::hard_link(target, path))?;
    replace_executable(temporary.path(), link)
}

/// Repeats `operation` for up to a second while another process, such as a virus scanner, has its file open.
pub fn retry_while_busy<T>(mut operation: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    let deadline = Instant::now() + Duration::from_secs(1);
    let is_busy = |error: &io::Error| has_code(error, ERROR_SHARING_VIOLATION) || has_code(error, ERROR_ACCESS_DENIED);
    loop {
        match operation() {
            Err(error) if is_busy(&error) && Instant::now() < deadline => std::thread::sleep(POLL_INTERVAL),
            result => return result,
        }
    }
}

/// Writes the path `target` to the file `reference`.
pub fn replace_reference(target: &Path, reference: &Path) -> io::Result<()> {
    let mut file =
        tempfile::Builder::new().make_in(reference.parent().unwrap_or(reference), |it| File::create_new(it))?;
    io::Write::write_all(&mut file, target.to_string_lossy().as_bytes())?;
    let temporary = file.into_temp_path();
    retry_while_busy(|| fs::rename(&temporary, reference))
}

/// A path of the target of `reference`.
pub fn follow_reference(reference: &Path) -> PathBuf {
    fs::read_to_string(reference).map_or_else(|_| reference.into(), PathBuf::from)
}

/// None while another handle has `path` open. Unlike a lock on a range of bytes, this passes to a child.
fn try_open_exclusive(path: &Path, flags: u32) -> io::Result<Option<File>> {
    let mut options = File::options();
    match options.read(true).append(true).create(true).share_mode(FILE_SHARE_DELETE).custom_flags(flags).open(path) {
        Err(error) if has_code(&error, ERROR_SHARING_VIOLATION) => Ok(None),
        result => result.map(Some),
    }
}

/// Waits for a lock on `directory`, which lasts until the file is dropped. Windows then deletes that file.
pub fn lock_directory(directory: &Path) -> io::Result<File> {
    loop {
        // Access is denied while the last holder's file is being deleted.
        match retry_while_busy(|| try_open_exclusive(&directory.join(LOCK_FILE_NAME), FILE_FLAG_DELETE_ON_CLOSE))? {
            Some(file) => return Ok(file),
            None => std::thread::sleep(POLL_INTERVAL),
        }
    }
}

/// A lock that lasts until every process has closed the file. None if another has it.
pub fn try_lock_inheritable(path: &Path) -> io::Result<Option<File>> {
    try_open_exclusive(path, 0)
}

/// Always fails: while a hard link runs, an upgrade could not overwrite the installed file.
pub fn link_executable(_source: &Path, _target: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

/// Renames `source` over `target`. A running executable can be renamed, and not replaced, so a later call deletes it.
pub fn replace_executable(source: &Path, target: &Path) -> io::Result<()> {
    let siblings = target.with_file_name("").read_dir()?.flatten().map(|entry| entry.path());
    for replaced in siblings.filter(|path| path.extension() == Some(REPLACED_EXTENSION.as_ref())) {
        let _ = fs::remove_file(replaced);
    }
    fs::rename(source, target).or_else(|_| {
        let replaced = target.with_extension(format!("{}.{REPLACED_EXTENSION}", uuid::Uuid::new_v4().simple()));
        fs::rename(target, replaced).and_then(|()| fs::rename(source, target))
    })
}
