//! Processes on Linux, through `/proc` and pidfds.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::{fs, io};

use castctl_api::holder::Process;
use rustix::io::Errno;
use rustix::process::{PidfdFlags, Resource, Rlimit, Signal, WaitId, WaitIdOptions};

use super::{ProcessEntry, collect_process_trees, find_process, raw, to_pid};

/// `fs::read` would query the size, which `/proc` reports as zero, and then read 32 bytes at first.
fn read_proc_file(path: impl AsRef<Path>) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(1024);
    fs::File::open(path)?.take(u64::MAX).read_to_end(&mut bytes).map(|_| bytes)
}

pub fn get_boot_id() -> u64 {
    static BOOT: LazyLock<u64> = LazyLock::new(|| {
        let id = read_proc_file("/proc/sys/kernel/random/boot_id").unwrap_or_default();
        id.get(..8).and_then(|start| u64::from_str_radix(str::from_utf8(start).ok()?, 16).ok()).unwrap_or(0)
    });
    *BOOT
}

pub(super) fn find_entry(pid: u32) -> Option<ProcessEntry> {
    read_process(pid).ok()?
}

/// Fails if this process lacks descriptors or memory. That does not mean that `pid` has exited.
fn read_process(pid: u32) -> io::Result<Option<ProcessEntry>> {
    match read_proc_file(format!("/proc/{pid}/stat")) {
        Err(error) if matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE | libc::ENOMEM)) => Err(error),
        stat => Ok(stat.ok().and_then(|stat| Some(parse_stat(pid, &stat)?.0))),
    }
}

/// The process, and the number of its threads.
fn parse_stat(pid: u32, stat: &[u8]) -> Option<(ProcessEntry, u32)> {
    // The name comes before the last bracket, and may hold anything.
    let mut fields = str::from_utf8(stat.rsplit(|byte| *byte == b')').next()?).ok()?.split_ascii_whitespace();
    let (state, parent) = (fields.next()?, fields.next()?.parse().ok()?);
    let (thread_count, started) = (fields.nth(15)?.parse().ok()?, fields.nth(1)?.parse().ok()?);
    let entry = ProcessEntry { process: Process { pid, started, boot: get_boot_id() }, parent };
    (!matches!(state, "Z" | "X") || thread_count != 1).then_some((entry, thread_count))
}

pub fn read_arguments(pid: u32) -> Vec<String> {
    String::from_utf8_lossy(&read_proc_file(format!("/proc/{pid}/cmdline")).unwrap_or_default())
        .split('\0')
        .map(Into::into)
        .collect()
}

fn read_pids() -> io::Result<impl Iterator<Item = u32>> {
    Ok(fs::read_dir("/proc")?.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()))
}

/// The pid and the arguments of each process.
pub fn list_command_lines() -> Vec<(u32, Vec<String>)> {
    read_pids().into_iter().flatten().map(|pid| (pid, read_arguments(pid))).collect()
}

fn list_processes() -> io::Result<Vec<ProcessEntry>> {
    read_pids()?.filter_map(|pid| read_process(pid).transpose()).collect()
}

/// Signals `process`, and nothing that has its pid since.
pub(super) fn send_signals(process: Process, signals: &[Signal]) {
    let Some(Ok(handle)) = to_pid(process.pid).map(|pid| rustix::process::pidfd_open(pid, PidfdFlags::empty())) else {
        return;
    };
    if find_process(process.pid) == Some(process) {
        for signal in signals {
            let _ = rustix::process::pidfd_send_signal(&handle, *signal);
        }
    }
}

/// Makes this process the parent of any descendant whose own parent exits.
pub(super) fn set_child_subreaper() -> io::Result<()> {
    Ok(rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?)
}

/// The pids of the children of `pid`. None if it has exited, or if the kernel has no `children` files.
fn list_children(pid: u32, is_single_threaded: bool) -> Option<Vec<u32>> {
    let read_children = |thread: &str| {
        let bytes = read_proc_file(format!("/proc/{pid}/task/{thread}/children")).ok()?;
        str::from_utf8(&bytes).ok()?.split_ascii_whitespace().map(|child| child.parse().ok()).collect()
    };
    if is_single_threaded {
        return read_children(&pid.to_string());
    }
    let threads = fs::read_dir(format!("/proc/{pid}/task")).ok()?.flatten();
    threads.filter_map(|thread| read_children(thread.file_name().to_str()?)).reduce(|a: Vec<u32>, b| [a, b].concat())
}

/// Every process below this one. After [`set_child_subreaper`] that is all that it ever started, so the tag is not
/// needed.
pub fn list_own_descendants(_tag: u64) -> Vec<Process> {
    let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    if matches!(rustix::process::waitid(WaitId::All, options), Err(Errno::CHILD)) {
        return Vec::new();
    }
    let own_pid = std::process::id();
    let Some(mut pending) = list_children(own_pid, false) else {
        let tree = collect_process_trees(list_processes().unwrap_or_default(), |it| it.pid == own_pid);
        return tree.into_iter().filter(|it| it.pid != own_pid).collect();
    };
    let mut found = Vec::new();
    while let Some(pid) = pending.pop() {
        let stat = read_proc_file(format!("/proc/{pid}/stat")).unwrap_or_default();
        if let Some((entry, thread_count)) = parse_stat(pid, &stat) {
            found.push(entry.process);
            pending.extend(list_children(pid, thread_count == 1).unwrap_or_default());
        }
    }
    found
}

/// Runs between fork and exec. The limit on file locks has had no effect since Linux 2.4, yet every descendant
/// inherits it, through `setsid` and `env -i` alike. That makes it a mark which outlasts the holder.
pub(super) fn mark_self(tag: u64) {
    let maximum = rustix::process::getrlimit(Resource::Locks).maximum;
    let _ = rustix::process::setrlimit(Resource::Locks, Rlimit { current: Some(tag), maximum });
}

pub(super) fn mark_command(_command: &mut Command, _tag: u64) {}

/// Runs between fork and exec.
pub(super) fn set_parent_death_signal() {
    let _ = rustix::process::set_parent_process_death_signal(Some(Signal::KILL));
}

/// The processes that carry `tag`, `agent` if it still lives, and all below them.
pub fn find_tagged_processes(tag: u64, agent: Option<Process>) -> io::Result<Vec<Process>> {
    Ok(collect_process_trees(list_processes()?, |process| {
        Some(*process) == agent || raw::read_lock_limit(process.pid) == Some(tag)
    }))
}

/// The running binary, even if its file has been replaced or removed.
pub fn get_own_executable() -> PathBuf {
    "/proc/self/exe".into()
}

/// The files that `pid` has open for writing.
pub fn list_writable_files(pid: u32) -> Vec<PathBuf> {
    let descriptors = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
    // The mode of the link itself is the descriptor's access mode.
    let writable = descriptors.filter(|entry| entry.metadata().is_ok_and(|link| !link.permissions().readonly()));
    writable.filter_map(|entry| fs::read_link(entry.path()).ok()).collect()
}
