//! The only unsafe code for Unix.

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

use tokio::io::unix::AsyncFd;

use super::platform;

/// Starts an agent in a session of its own, with default signal handling and the mark `tag`. With `on_terminal`, its
/// standard input becomes its controlling terminal.
pub(super) fn spawn_agent(mut command: Command, tag: u64, on_terminal: bool, umask: Option<u32>) -> io::Result<Child> {
    let umask = umask.and_then(|bits| u16::try_from(bits).ok());
    platform::mark_command(&mut command, tag);
    // SAFETY: the closure makes system calls only; it allocates nothing and takes no lock.
    unsafe {
        command.pre_exec(move || {
            for signal in
                [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM, libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU]
            {
                libc::signal(signal, libc::SIG_DFL);
            }
            rustix::process::setsid()?;
            if on_terminal {
                rustix::process::ioctl_tiocsctty(rustix::stdio::stdin())?;
            }
            if let Some(bits) = umask {
                #[allow(clippy::useless_conversion, reason = "the raw mode is a u16 on macOS")]
                libc::umask(bits.into());
            }
            platform::mark_self(tag);
            Ok(())
        });
    }
    command.spawn()
}

/// Makes a helper lead its own session, with no terminal to prompt on, and end when we do.
pub(super) fn confine(command: &mut tokio::process::Command) {
    // SAFETY: as in `spawn_agent`.
    unsafe {
        command.pre_exec(|| {
            platform::set_parent_death_signal();
            Ok(rustix::process::setsid().map(drop)?)
        });
    }
}

/// Makes a helper lead its own session, with no terminal to prompt on. It outlives this process.
pub fn detach(command: &mut tokio::process::Command) {
    // SAFETY: as in `spawn_agent`.
    unsafe {
        command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?));
    }
}

/// Starts a child in this process's own group, which ends when this process does.
pub fn spawn_dependent(command: &mut tokio::process::Command) -> io::Result<tokio::process::Child> {
    // SAFETY: as in `spawn_agent`.
    unsafe {
        command.pre_exec(|| {
            platform::set_parent_death_signal();
            Ok(())
        });
    }
    command.spawn()
}

/// Closes what the calling shell left open, so that a daemon keeps nobody's pipe alive. Call it before opening
/// anything.
pub fn close_inherited() {
    let listed = std::fs::read_dir("/dev/fd").into_iter().flatten().flatten();
    let open: Vec<RawFd> = listed.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    for fd in open.into_iter().filter(|fd| *fd > 2) {
        // SAFETY: Rust opens everything close-on-exec, so no value in this process owns a descriptor without that flag.
        unsafe {
            if libc::fcntl(fd, libc::F_GETFD) == 0 {
                libc::close(fd);
            }
        }
    }
}

/// A non-blocking copy of a terminal's master side, registered with tokio.
pub(super) fn register(master: &dyn portable_pty::MasterPty) -> io::Result<AsyncFd<OwnedFd>> {
    let fd = master.as_raw_fd().ok_or(io::ErrorKind::Unsupported)?;
    // SAFETY: `master` keeps the descriptor open for this call.
    let copy = unsafe { BorrowedFd::borrow_raw(fd) }.try_clone_to_owned()?;
    rustix::io::ioctl_fionbio(&copy, true)?;
    // SAFETY: the `AsyncFd` owns the copy, and nothing replaces it.
    Ok(unsafe { AsyncFd::register(copy) }?)
}

/// The soft limit on file locks of another process.
#[cfg(target_os = "linux")]
pub(super) fn read_lock_limit(pid: u32) -> Option<u64> {
    let mut limit = libc::rlimit64 { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: with a null new limit, the call only writes to `limit`.
    let status = unsafe { libc::prlimit64(pid.try_into().ok()?, libc::RLIMIT_LOCKS, std::ptr::null(), &raw mut limit) };
    (status == 0).then_some(limit.rlim_cur)
}

/// True in the child. This process must have one thread.
#[cfg(target_os = "linux")]
pub(super) fn fork() -> io::Result<bool> {
    // SAFETY: with one thread, no lock is held by a thread that the child lacks.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()),
        pid => Ok(pid == 0),
    }
}

/// Whether the kernel reaps the children of this process.
#[cfg(target_os = "linux")]
pub(super) fn set_automatic_reaping(is_enabled: bool) {
    // SAFETY: neither disposition runs a handler.
    unsafe { libc::signal(libc::SIGCHLD, if is_enabled { libc::SIG_IGN } else { libc::SIG_DFL }) };
}

/// Overwrites the command line that other processes see with `line`, whose arguments are separated by NUL. It is
/// truncated to the length of the original. This process must have one thread.
#[cfg(target_os = "linux")]
pub(super) fn set_command_line(line: &str) {
    unsafe extern "C" {
        static program_invocation_name: *mut u8;
    }
    let length = std::env::args_os().map(|argument| argument.len() + 1).sum::<usize>() - 1;
    // SAFETY: libc points this at the first argument, which the kernel has put on the stack with the others directly
    // behind it. Nothing holds a reference to them, and the last NUL stays.
    let original = unsafe { std::slice::from_raw_parts_mut(program_invocation_name, length) };
    for (target, byte) in original.iter_mut().zip(line.bytes().chain(std::iter::repeat(0))) {
        *target = byte;
    }
}
