//! Processes, sockets and terminals. `unix` and `windows` each implement the same names, and all else is shared.

#[cfg(any(windows, test))]
mod batch;
mod command;
pub(crate) mod command_line;
mod detached;
#[cfg(not(target_os = "linux"))]
mod process_table;
pub mod stdio;
#[cfg(unix)]
pub(crate) mod unix;
#[cfg(windows)]
pub(crate) mod windows;

use std::io;
use std::time::Duration;

use castctl_api::holder::Process;
pub use command::{CommandOutput, MAX_OUTPUT_BYTES, run, run_with_input, spawn_helper};
pub use detached::{InheritedLock, OnCancel, run_detached};
pub use os::{
    ProcessTree, Pty, close_inherited, diagnose_resource_exhaustion, find_process, find_tagged_processes, get_boot_id,
    get_own_executable, list_own_descendants, list_writable_files, raise_file_limit, request_termination, socket,
    spawn_dependent, start_session, terminate_child,
};
#[cfg(unix)]
pub(crate) use unix as os;
#[cfg(windows)]
pub(crate) use windows as os;

#[derive(Clone, Copy)]
pub enum Signal {
    Terminate,
    Interrupt,
    Hangup,
    Quit,
    WindowChange,
}

/// The standard streams of the root of a [`ProcessTree`].
pub enum Streams<'a> {
    Terminal(&'a Pty),
    /// Standard input and output are pipes, and standard error is shown on the terminal.
    Piped(io::PipeReader, io::PipeWriter, &'a Pty),
    /// There is no input, and all output goes to one pipe.
    Output(io::PipeWriter),
}

/// Maps an error of kind `NotFound` to none.
pub fn ignore_not_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// Whether `process` runs, and not another that reuses its pid.
pub fn is_alive(process: Process) -> bool {
    find_process(process.pid) == Some(process)
}

/// Ends all that `list` finds: it requests their termination, and kills them after `grace`. `pause` returns when the
/// list may have changed. False if something outlives that, as a process of another user does.
pub async fn terminate_processes<F: Future>(
    list: impl Fn() -> Vec<Process>,
    grace: Duration,
    pause: impl Fn() -> F,
) -> bool {
    const AFTER_KILL: Duration = Duration::from_secs(10);
    let started_at = tokio::time::Instant::now();
    // What a process starts while it saves its work is not told to stop, but shares the deadline.
    let mut first = list();
    if first.is_empty() {
        return true;
    }
    first.sort();
    first.dedup();
    request_termination(&first);
    loop {
        pause().await;
        let left = list();
        if left.is_empty() || started_at.elapsed() > grace + AFTER_KILL {
            return left.is_empty();
        }
        if started_at.elapsed() >= grace {
            left.into_iter().for_each(os::kill_process);
        }
    }
}
