//! Finds the processes of one test through `/proc`, independently of the code under test.

use std::fs;
use std::path::Path;

use rustix::process::{Pid, Signal};

/// False for a zombie too.
pub fn is_alive(pid: u32) -> bool {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
    stat.rsplit_once(") ").is_some_and(|(_, rest)| !rest.starts_with(['Z', 'X']))
}

/// The `cmdline` or `environ` of a process, with spaces between the entries.
pub fn read_proc_file(pid: u32, file: &str) -> String {
    String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/{file}")).unwrap_or_default()).replace('\0', " ")
}

/// The processes whose HOME or `--home` is under `root`, which is true of every process that a test starts.
pub fn find_by_sandbox(root: &Path) -> Vec<u32> {
    let (variable, flag) = (format!("HOME={}/", root.display()), format!("--home {}/", root.display()));
    let pids = fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    pids.filter(|pid| {
        read_proc_file(*pid, "cmdline").contains(&flag) || read_proc_file(*pid, "environ").contains(&variable)
    })
    .collect()
}

pub fn signal(pid: u32, signal: Signal) {
    let _ = rustix::process::kill_process(Pid::from_raw(pid.cast_signed()).expect("a pid is not 0"), signal);
}
