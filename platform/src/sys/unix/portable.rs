//! Processes where there is no `/proc`, no pidfd and no subreaper. A variable marks an actor's processes, so one that
//! both detaches and clears its environment escapes.

use std::io;
use std::path::PathBuf;
use std::process::Command;

use castctl_api::holder::Process;
use rustix::process::Signal;
use sysinfo::{Pid, ProcessStatus, ProcessesToUpdate};

use super::{ProcessEntry, collect_process_trees, find_process, to_pid};
use crate::sys::process_table::load_processes;
pub use crate::sys::process_table::{list_command_lines, read_arguments};

const MARK: &str = "CASTCTL_TAG";

fn to_entry(process: &sysinfo::Process) -> Option<ProcessEntry> {
    let identity = Process { pid: process.pid().as_u32(), started: process.start_time(), boot: get_boot_id() };
    (process.status() != ProcessStatus::Zombie)
        .then(|| ProcessEntry { process: identity, parent: process.parent().map_or(0, Pid::as_u32) })
}

/// Start times are on the wall clock here, so they tell boots apart themselves.
pub fn get_boot_id() -> u64 {
    0
}

pub(super) fn find_entry(pid: u32) -> Option<ProcessEntry> {
    let pid = Pid::from_u32(pid);
    to_entry(load_processes(ProcessesToUpdate::Some(&[pid])).process(pid)?)
}

pub(super) fn send_signals(process: Process, signals: &[Signal]) {
    if let Some(pid) = to_pid(process.pid).filter(|_| find_process(process.pid) == Some(process)) {
        for signal in signals {
            let _ = rustix::process::kill_process(pid, *signal);
        }
    }
}

#[allow(clippy::unnecessary_wraps)]
pub(super) fn set_child_subreaper() -> io::Result<()> {
    Ok(())
}

pub fn list_own_descendants(tag: u64) -> Vec<Process> {
    let me = find_process(std::process::id());
    find_tagged_processes(tag, me).unwrap_or_default().into_iter().filter(|process| Some(*process) != me).collect()
}

pub(super) fn mark_self(_tag: u64) {}

pub(super) fn mark_command(command: &mut Command, tag: u64) {
    command.env(MARK, tag.to_string());
}

pub(super) fn set_parent_death_signal() {}

#[allow(clippy::unnecessary_wraps)]
pub fn find_tagged_processes(tag: u64, agent: Option<Process>) -> io::Result<Vec<Process>> {
    let (system, mark) = (load_processes(ProcessesToUpdate::All), format!("{MARK}={tag}"));
    let marked =
        |pid| system.process(Pid::from_u32(pid)).is_some_and(|it| it.environ().iter().any(|entry| *entry == *mark));
    Ok(collect_process_trees(system.processes().values().filter_map(to_entry).collect(), |process| {
        Some(*process) == agent || marked(process.pid)
    }))
}

pub fn get_own_executable() -> PathBuf {
    std::env::current_exe().unwrap_or_else(|_| "castctl".into())
}

/// Not implemented on this system, so a conversation's id comes from hooks alone.
pub fn list_writable_files(_pid: u32) -> Vec<PathBuf> {
    Vec::new()
}
