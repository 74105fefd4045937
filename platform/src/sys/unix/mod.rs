//! Linux and macOS.

pub mod files;
#[cfg(target_os = "linux")]
pub mod fork_server;
#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(not(target_os = "linux"), path = "portable.rs")]
mod platform;
mod process_tree;
mod pty;
#[allow(unsafe_code)]
mod raw;
pub mod signal;
pub mod socket;
pub mod stdio;

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io;
pub use std::os::fd::OwnedFd as OwnedStream;
use std::os::unix::process::CommandExt;
use std::process::Stdio;

use castctl_api::environment::EnvVars;
use castctl_api::holder::Process;
pub use platform::{
    find_tagged_processes, get_boot_id, get_own_executable, list_command_lines, list_own_descendants,
    list_writable_files, read_arguments,
};
pub use process_tree::ProcessTree;
pub use pty::Pty;
pub use raw::{close_inherited, detach, spawn_dependent};
use rustix::process::{Pid, Resource, Signal};
use tokio::process::{Child, Command};

/// A living process and the pid of its parent.
struct ProcessEntry {
    process: Process,
    parent: u32,
}

fn to_pid(pid: u32) -> Option<Pid> {
    Pid::from_raw(pid.try_into().ok()?)
}

/// None once the process has exited, whether or not it was reaped.
pub fn find_process(pid: u32) -> Option<Process> {
    platform::find_entry(pid).map(|entry| entry.process)
}

/// `pid` and its ancestors, nearest first.
pub fn list_ancestry(pid: u32) -> impl Iterator<Item = u32> {
    std::iter::successors(Some(pid), |pid| Some(platform::find_entry(*pid)?.parent)).take_while(|pid| *pid > 1)
}

/// Asks a child that has not been reaped to exit.
pub fn terminate_child(pid: u32) {
    to_pid(pid).map(|pid| rustix::process::kill_process(pid, Signal::TERM));
}

/// Asks a child of [`detach`] that has not been reaped to exit, with its process group.
pub fn terminate_detached(pid: u32) {
    to_pid(pid).map(|group| rustix::process::kill_process_group(group, Signal::TERM));
}

/// Asks `processes` to exit, also those that are suspended.
pub fn request_termination(processes: &[Process]) {
    for process in processes {
        platform::send_signals(*process, &[Signal::TERM, Signal::CONT]);
    }
}

pub fn kill_process(process: Process) {
    platform::send_signals(process, &[Signal::KILL]);
}

/// Detaches this process from its terminal and process group.
pub fn start_session() -> io::Result<()> {
    Ok(rustix::process::setsid().map(drop)?)
}

/// Kills a helper's process group when it is dropped.
pub struct Group(Option<Pid>);

impl Group {
    /// Starts a helper with no terminal, as the leader of a new group.
    pub fn spawn(mut command: Command) -> io::Result<(Child, Self)> {
        raw::confine(&mut command);
        let child = command.spawn()?;
        let group = Self(child.id().and_then(to_pid));
        Ok((child, group))
    }

    /// Call it once the helper is reaped, since its number may soon be another group's.
    pub fn release(mut self) {
        self.0 = None;
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        if let Some(group) = self.0 {
            let _ = rustix::process::kill_process_group(group, Signal::KILL);
        }
    }
}

/// A command that runs `program` with the variables of `env` and no others.
pub fn build_command(env: &EnvVars, program: &OsStr) -> Command {
    let mut command = Command::new(program);
    command.env_clear().envs(env.iter());
    command
}

/// Sets the name that `ps` shows.
pub fn set_program_name(command: &mut std::process::Command, name: &OsStr) {
    command.arg0(name);
}

/// Replaces this process with `command`. It returns only an error.
pub fn replace_process(mut command: std::process::Command) -> io::Error {
    command.exec()
}

/// Starts a process that outlives this one. A stream that is not given is the null device.
pub fn spawn_daemon(mut command: Command, stdin: Option<OwnedStream>, stderr: Option<OwnedStream>) -> io::Result<()> {
    let [stdin, stderr] = [stdin, stderr].map(|stream| stream.map_or_else(Stdio::null, Stdio::from));
    let mut child = command.stdin(stdin).stdout(Stdio::null()).stderr(stderr).spawn()?;
    tokio::spawn(async move { child.wait().await });
    Ok(())
}

pub fn get_user_id() -> String {
    rustix::process::geteuid().as_raw().to_string()
}

/// The processes of `table` that are roots, or descend from one.
fn collect_process_trees(table: Vec<ProcessEntry>, is_root: impl Fn(&Process) -> bool) -> Vec<Process> {
    let mut children: BTreeMap<u32, Vec<Process>> = BTreeMap::new();
    let mut members = Vec::new();
    for ProcessEntry { process, parent } in table {
        if is_root(&process) { members.push(process) } else { children.entry(parent).or_default().push(process) }
    }
    let mut next = 0;
    while let Some(member) = members.get(next) {
        members.extend(children.remove(&member.pid).unwrap_or_default());
        next += 1;
    }
    members
}

/// This process's umask. It is briefly 0o077 during the call, since no portable call only reads it.
pub fn get_umask() -> u32 {
    let umask = rustix::process::umask(rustix::fs::Mode::from_raw_mode(0o077));
    rustix::process::umask(umask);
    #[allow(clippy::useless_conversion, reason = "the raw mode is a u16 on macOS")]
    umask.as_raw_mode().into()
}

const MIN_OPEN_FILES: u64 = 64;

#[derive(Debug, thiserror::Error)]
#[error("the limit on open files is {0}, and it needs {MIN_OPEN_FILES} or more; raise it with `ulimit -n`")]
pub struct TooFewFiles(u64);

/// Allows as many open files as the system does, within reason: the controller holds two for each actor.
/// With too few it would start, and then answer nobody, so that is an error.
pub fn raise_file_limit() -> Result<(), TooFewFiles> {
    let mut limit = rustix::process::getrlimit(Resource::Nofile);
    limit.current = limit.current.map(|current| current.max(limit.maximum.unwrap_or(u64::MAX).min(10_240)));
    let _ = rustix::process::setrlimit(Resource::Nofile, limit);
    limit.current.filter(|current| *current < MIN_OPEN_FILES).map_or(Ok(()), |current| Err(TooFewFiles(current)))
}

/// What is short, if a few files cannot be opened or grow in `directory`.
pub fn diagnose_resource_exhaustion(directory: &std::path::Path) -> Option<String> {
    let opened: std::io::Result<Vec<_>> = (0..4).map(|_| std::fs::File::open(directory)).collect();
    match opened {
        Err(error) => Some(error.to_string()),
        Ok(_) => rustix::fs::statvfs(directory).is_ok_and(|disk| disk.f_bavail == 0).then(|| "the disk is full".into()),
    }
}
