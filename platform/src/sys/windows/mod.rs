//! Windows. A job object has the part of the subreaper and of the tag, and a named pipe that of a socket.
#![allow(unsafe_code)]

pub mod files;
mod job;
mod process;
mod process_tree;
mod program;
mod pty;
mod security;
pub mod signal;
pub mod socket;
mod spawn;
pub mod stdio;
mod win32;

use std::io;
pub use std::os::windows::io::OwnedHandle as OwnedStream;
use std::path::{Path, PathBuf};

pub use job::{Group, JobMember, find_tagged_processes, list_own_descendants, replace_process, spawn_dependent};
pub use process::{find_process, kill_process, request_termination, terminate_child, terminate_detached};
pub use process_tree::ProcessTree;
pub use program::{build_command, detach};
pub use pty::Pty;
pub use security::get_user_id;
pub use spawn::spawn_daemon;

pub use super::process_table::{list_command_lines, read_arguments};

/// Start times are on the wall clock here, so they tell boots apart themselves.
pub fn get_boot_id() -> u64 {
    0
}

pub fn get_own_executable() -> PathBuf {
    std::env::current_exe().unwrap_or_else(|_| "castctl".into())
}

/// Not implemented on this system, so a conversation's id comes from hooks alone.
pub fn list_writable_files(_pid: u32) -> Vec<PathBuf> {
    Vec::new()
}

/// Windows has none. A node of a cluster uses its own.
pub fn get_umask() -> u32 {
    0o077
}

/// A process has only the name of its file.
pub fn set_program_name(_command: &mut std::process::Command, _name: &std::ffi::OsStr) {}

/// [`spawn_daemon`] has detached this process already.
pub fn start_session() -> io::Result<()> {
    Ok(())
}

/// [`spawn_daemon`] passes on no handle but the standard streams.
pub fn close_inherited() {}

/// Handles have no limit that matters.
pub fn raise_file_limit() -> io::Result<()> {
    Ok(())
}

pub fn diagnose_resource_exhaustion(_directory: &Path) -> Option<String> {
    None
}
