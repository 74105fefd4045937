//! Command lines, on a system without `/proc`.

use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

pub fn load_processes(which: ProcessesToUpdate) -> System {
    let mut system = System::new();
    // On Windows, a job object identifies an actor's processes, and not a variable.
    let environ = if cfg!(unix) { UpdateKind::Always } else { UpdateKind::Never };
    let detail = ProcessRefreshKind::nothing().with_cmd(UpdateKind::Always).with_environ(environ);
    system.refresh_processes_specifics(which, true, detail);
    system
}

fn list_arguments(process: &sysinfo::Process) -> Vec<String> {
    process.cmd().iter().map(|argument| argument.to_string_lossy().into_owned()).collect()
}

pub fn read_arguments(pid: u32) -> Vec<String> {
    let pid = Pid::from_u32(pid);
    load_processes(ProcessesToUpdate::Some(&[pid])).process(pid).map(list_arguments).unwrap_or_default()
}

/// The pid and the arguments of each process.
pub fn list_command_lines() -> Vec<(u32, Vec<String>)> {
    let system = load_processes(ProcessesToUpdate::All);
    system.processes().iter().map(|(pid, process)| (pid.as_u32(), list_arguments(process))).collect()
}
