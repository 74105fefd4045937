//! Runs a helper that must not be killed with its parent, such as a Git command that updates a checkout.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::Path;
use std::time::Duration;

use tokio::process::{Child, Command};

use super::command::{CommandOutput, MAX_OUTPUT_BYTES, build_timeout_error};
use super::os;

const LOCK_POLL_INTERVAL: Duration = Duration::from_millis(20);
const LOCK_TIMEOUT: Duration = Duration::from_secs(30);

/// An exclusive file lock that helpers inherit. So the successor of a process that was killed waits for its helpers.
pub struct InheritedLock(File);

impl InheritedLock {
    /// Creates the file if it is missing. Safe to cancel.
    pub async fn acquire(path: &Path) -> io::Result<Self> {
        let deadline = tokio::time::Instant::now() + LOCK_TIMEOUT;
        while tokio::time::Instant::now() <= deadline {
            if let Some(file) = os::files::try_lock_inheritable(path)? {
                return Ok(Self(file));
            }
            tokio::time::sleep(LOCK_POLL_INTERVAL).await;
        }
        let message = format!("an earlier command, or its hook, still has {} open; end that process", path.display());
        Err(io::Error::new(io::ErrorKind::TimedOut, message))
    }
}

/// What happens to a helper whose future is dropped.
#[derive(Clone, Copy, PartialEq)]
pub enum OnCancel {
    Finish,
    Terminate,
}

struct Helper(Child, OnCancel);

impl Drop for Helper {
    fn drop(&mut self) {
        if let Some(pid) = self.0.id().filter(|_| self.1 == OnCancel::Terminate) {
            os::terminate_detached(pid);
        }
    }
}

fn read_output(mut file: File) -> io::Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.take(MAX_OUTPUT_BYTES).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// Runs `command` with `lock` as its standard input. It writes to files, since a closed pipe would kill it. At the
/// deadline it gets SIGTERM, on which Git removes its lock files.
pub async fn run_detached(
    mut command: Command,
    lock: &InheritedLock,
    timeout: Duration,
    on_cancel: OnCancel,
) -> io::Result<CommandOutput> {
    let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
    command.stdin(lock.0.try_clone()?).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
    os::detach(&mut command);
    let mut helper = Helper(command.spawn()?, on_cancel);
    let Ok(status) = tokio::time::timeout(timeout, helper.0.wait()).await else {
        helper.1 = OnCancel::Terminate;
        return Err(build_timeout_error(timeout));
    };
    Ok(CommandOutput { status: status?, stdout: read_output(stdout)?, stderr: read_output(stderr)? })
}
