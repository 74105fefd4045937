//! Finds processes, and ends them.

use std::collections::BTreeSet;
use std::io;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::process::Stdio;
use std::time::Duration;

use castctl_api::holder::Process;
use parking_lot::{Condvar, Mutex};
use windows_sys::Win32::Foundation::{FILETIME, WAIT_TIMEOUT};
use windows_sys::Win32::System::Console::{
    AttachConsole, CTRL_C_EVENT, FreeConsole, GenerateConsoleCtrlEvent, GetConsoleProcessList, SetConsoleCtrlHandler,
};
use windows_sys::Win32::System::Threading::{
    EVENT_MODIFY_STATE, GetProcessTimes, OpenEventW, OpenProcess, PROCESS_QUERY_LIMITED_INFORMATION,
    PROCESS_SYNCHRONIZE, PROCESS_TERMINATE, SetEvent, TerminateProcess, WaitForSingleObject,
};
use windows_sys::core::BOOL;

use super::win32::{check_success, take_handle, to_wide};

/// The exit code of a process that is killed.
const KILLED_EXIT_CODE: u32 = 1;
const CTRL_C_TIMEOUT: Duration = Duration::from_secs(1);

/// It can also be queried and waited for.
pub(super) fn open_process(pid: u32, access: u32) -> io::Result<OwnedHandle> {
    // SAFETY: the call opens a handle.
    unsafe { take_handle(OpenProcess(access | PROCESS_QUERY_LIMITED_INFORMATION | PROCESS_SYNCHRONIZE, 0, pid)) }
}

/// None once it has exited.
fn identify_process(pid: u32, handle: &OwnedHandle) -> Option<Process> {
    let ([created, exited, kernel, user], handle) = (&mut [FILETIME::default(); 4], handle.as_raw_handle());
    // SAFETY: the handle is open.
    let is_alive = unsafe {
        WaitForSingleObject(handle, 0) == WAIT_TIMEOUT && GetProcessTimes(handle, created, exited, kernel, user) != 0
    };
    let started = u64::from(created.dwHighDateTime) << 32 | u64::from(created.dwLowDateTime);
    is_alive.then_some(Process { pid, started, boot: 0 })
}

/// None once the process has exited.
pub fn find_process(pid: u32) -> Option<Process> {
    identify_process(pid, &open_process(pid, 0).ok()?)
}

/// Opens `process`, and nothing that has its pid since. The handle keeps the pid from being reused.
fn open_exact(process: Process, access: u32) -> Option<OwnedHandle> {
    open_process(process.pid, access).ok().filter(|handle| identify_process(process.pid, handle) == Some(process))
}

pub fn kill_process(process: Process) {
    if let Some(handle) = open_exact(process, PROCESS_TERMINATE) {
        // SAFETY: the handle is open.
        unsafe { TerminateProcess(handle.as_raw_handle(), KILLED_EXIT_CODE) };
    }
}

/// The event that asks one of castctl's own processes to exit.
pub(super) fn format_exit_event_name(process: Process) -> Vec<u16> {
    to_wide(format!(r"Global\castctl-exit-{}-{}", process.pid, process.started))
}

fn set_exit_event(process: Process) -> io::Result<()> {
    // SAFETY: the name ends with NUL, and the first call opens a handle.
    unsafe {
        let event = take_handle(OpenEventW(EVENT_MODIFY_STATE, 0, format_exit_event_name(process).as_ptr()))?;
        check_success(SetEvent(event.as_raw_handle()))
    }
}

/// Sends Ctrl-C to the console of `pid`, and returns the pids that share it. Windows allows that only from inside a
/// console, so it fails if this process has one of its own.
fn interrupt_console(pid: u32) -> io::Result<Vec<u32>> {
    const MAX_PROCESS_COUNT: u32 = 4096;
    // A handler gets no argument, so it needs a static.
    static IS_RECEIVED: (Mutex<bool>, Condvar) = (Mutex::new(false), Condvar::new());
    extern "system" fn handle_event(_event: u32) -> BOOL {
        *IS_RECEIVED.0.lock() = true;
        IS_RECEIVED.1.notify_all();
        1
    }
    let (mut pids, mut is_received) = (vec![0; MAX_PROCESS_COUNT as usize], IS_RECEIVED.0.lock());
    *is_received = false;
    // SAFETY: `pids` has the stated length, and the handler is valid for the life of the process.
    unsafe {
        check_success(AttachConsole(pid))?;
        let count = GetConsoleProcessList(pids.as_mut_ptr(), MAX_PROCESS_COUNT);
        pids.truncate(count as usize);
        SetConsoleCtrlHandler(Some(handle_event), 1);
        SetConsoleCtrlHandler(None, 0);
        // This process gets the event too, and leaving the console removes its handler.
        if GenerateConsoleCtrlEvent(CTRL_C_EVENT, 0) != 0
            && IS_RECEIVED.1.wait_while_for(&mut is_received, |it| !*it, CTRL_C_TIMEOUT).timed_out()
        {
            SetConsoleCtrlHandler(None, 1);
        }
        FreeConsole();
    }
    Ok(pids)
}

/// Asks `processes` to exit: castctl's own through their events, and the others with one Ctrl-C for each console.
pub fn request_termination(processes: &[Process]) {
    let mut notified_pids = BTreeSet::new();
    for process in processes {
        if !notified_pids.contains(&process.pid) {
            notified_pids.extend(notify_process(*process).unwrap_or_default());
        }
    }
}

/// Returns the pids of the processes that have got the request to exit.
fn notify_process(process: Process) -> io::Result<Vec<u32>> {
    let _handle = open_exact(process, 0).ok_or(io::ErrorKind::NotFound)?;
    set_exit_event(process).map(|()| vec![process.pid]).or_else(|_| interrupt_console(process.pid))
}

fn run_taskkill(pid: u32, flags: &[&str]) {
    let mut command = std::process::Command::new(super::program::get_system_program("taskkill.exe"));
    let _ = command.args(flags).args(["/PID", &pid.to_string()]).stdout(Stdio::null()).stderr(Stdio::null()).status();
}

/// Asks a child of [`super::detach`] that has not been reaped to exit. If it cannot be asked, it is killed with its tree.
pub fn terminate_detached(pid: u32) {
    if find_process(pid).is_some_and(|process| notify_process(process).is_err()) {
        run_taskkill(pid, &["/F", "/T"]);
    }
}

/// Asks a child that has not been reaped to close its windows. One on this console has got the same Ctrl-C.
pub fn terminate_child(pid: u32) {
    run_taskkill(pid, &[]);
}
