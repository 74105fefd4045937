//! Replaces a file that another program also writes.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use castctl_platform::files::{self, WriteMode, copy_access_rights, create_private, ignore_not_found, real_path};
use castctl_platform::home::Home;

const ATTEMPTS: usize = 20;
/// Where new text waits. The name is fixed, so that the next update finds what a crash left.
const TEMP_FILE_NAME: &str = ".castctl-draft";
/// The `proper-lockfile` package, whose convention this is, takes over a lock that is ten seconds old.
const STALE_LOCK: Duration = Duration::from_secs(10);

pub(super) fn read(path: &Path) -> io::Result<Option<String>> {
    ignore_not_found(fs::read_to_string(path))
}

/// A CLI's own lock on a file: a directory beside it.
struct Lock(PathBuf);

impl Lock {
    fn take(file: &Path, suffix: &str) -> io::Result<Self> {
        let (mut path, started_at) = (file.as_os_str().to_owned(), Instant::now());
        path.push(suffix);
        loop {
            match fs::create_dir(&path) {
                Ok(()) => return Ok(Self(path.into())),
                Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
                Err(_) if started_at.elapsed() > 2 * STALE_LOCK => {
                    return Err(io::Error::other("its CLI keeps it locked"));
                }
                Err(_)
                    if fs::metadata(&path)
                        .and_then(|it| it.modified())
                        .is_ok_and(|at| at.elapsed().is_ok_and(|age| age > STALE_LOCK)) =>
                {
                    ignore_not_found(fs::remove_dir(&path))?;
                }
                Err(_) => std::thread::sleep(Duration::from_millis(20)),
            }
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        let _ = fs::remove_dir(&self.0);
    }
}

/// Replaces the text of `path` by what `change` makes of it, where none means no file. The new text goes in as a
/// whole, with the file's mode, behind any link, and only if the file is still as it was read.
pub(super) fn update(
    home: &Home,
    path: &Path,
    lock_suffix: Option<&str>,
    change: impl Fn(Option<&str>) -> Result<Option<String>, String>,
) -> Result<(), String> {
    let attempts = || {
        let target = real_path(path);
        if target.is_symlink() {
            return Err(io::Error::other("it is a link to nothing"));
        }
        let directory = target.parent().unwrap_or(&target);
        create_private(directory)?;
        // Another castctl may be at it too.
        let _ours = files::lock_directory(directory)?;
        ignore_not_found(fs::remove_file(directory.join(TEMP_FILE_NAME)))?;
        let _theirs = lock_suffix.map(|suffix| Lock::take(path, suffix)).transpose()?;
        for _ in 0..ATTEMPTS {
            let found = read(&target)?;
            let desired = change(found.as_deref()).map_err(io::Error::other)?;
            if desired == found || replace(home, &target, directory, found.as_deref(), desired.as_deref())? {
                return Ok(());
            }
        }
        Err(io::Error::other("another program keeps rewriting it"))
    };
    attempts().map_err(|error| error.to_string())
}

/// False if the file no longer holds `expected`.
fn replace(
    home: &Home,
    target: &Path,
    directory: &Path,
    expected: Option<&str>,
    desired: Option<&str>,
) -> io::Result<bool> {
    let mut new = files::create_temporary(
        tempfile::Builder::new().prefix(TEMP_FILE_NAME).rand_bytes(0),
        directory,
        WriteMode::Durable,
    )?;
    if let Some(old) = ignore_not_found(fs::metadata(target))? {
        if old.permissions().readonly() {
            return Err(io::Error::other("it is read-only"));
        }
        copy_access_rights(&new, target)?;
    }
    new.write_all(desired.unwrap_or_default().as_bytes())?;
    new.as_file().sync_all()?;
    castctl_platform::failpoint::after(home, "draft");
    if read(target)?.as_deref() != expected {
        return Ok(false);
    }
    if desired.is_some() {
        files::persist_file(new, target)?;
    } else {
        fs::remove_file(target)?;
    }
    Ok(true)
}
