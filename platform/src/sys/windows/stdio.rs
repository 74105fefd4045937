//! The standard streams of this process.

use std::fs::File;
use std::io;
use std::os::windows::io::{AsRawHandle, IntoRawHandle, OwnedHandle};
use std::ptr::null_mut;

use windows_sys::Win32::System::Console::{
    DISABLE_NEWLINE_AUTO_RETURN, ENABLE_VIRTUAL_TERMINAL_INPUT, ENABLE_VIRTUAL_TERMINAL_PROCESSING,
    FlushConsoleInputBuffer, GetConsoleMode, GetConsoleProcessList, GetStdHandle, STD_ERROR_HANDLE, STD_HANDLE,
    SetConsoleMode, SetStdHandle,
};
use windows_sys::Win32::System::Pipes::PeekNamedPipe;

use super::win32::{check_success, take_handle};

pub(super) fn open_null_device() -> io::Result<OwnedHandle> {
    File::options().read(true).write(true).open(r"\\.\NUL").map(Into::into)
}

/// Replaces a standard stream with the null device, and returns it.
pub(super) fn take_stream(id: STD_HANDLE) -> io::Result<OwnedHandle> {
    let null_device = open_null_device()?;
    // SAFETY: the standard library looks the stream up for each use, so the old handle has no other owner.
    unsafe {
        let stream = GetStdHandle(id);
        check_success(SetStdHandle(id, null_device.into_raw_handle()))?;
        take_handle(stream)
    }
}

/// Replaces standard error with the null device, so that its reader sees the end of the stream.
pub fn close_stderr() -> io::Result<()> {
    take_stream(STD_ERROR_HANDLE).map(drop)
}

/// Whether the writer of this process's standard input has closed it. It reads nothing.
pub fn is_input_closed() -> bool {
    // SAFETY: all results are optional.
    let result =
        unsafe { PeekNamedPipe(io::stdin().as_raw_handle(), null_mut(), 0, null_mut(), null_mut(), null_mut()) };
    check_success(result).is_err_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

pub(super) fn has_console() -> bool {
    // SAFETY: the list has the stated length.
    unsafe { GetConsoleProcessList(&mut 0, 1) > 0 }
}

fn set_console_flag(console: &impl AsRawHandle, flag: u32, is_set: bool) -> io::Result<()> {
    let mut mode = 0;
    // SAFETY: both calls fail on a handle that is no console.
    unsafe {
        check_success(GetConsoleMode(console.as_raw_handle(), &raw mut mode))?;
        check_success(SetConsoleMode(console.as_raw_handle(), if is_set { mode | flag } else { mode & !flag }))
    }
}

/// Makes the console send keys as escape sequences. It goes on interpreting those in the output, as a shell's does.
pub fn set_escape_sequences(is_enabled: bool) -> io::Result<()> {
    set_console_flag(&io::stdin(), ENABLE_VIRTUAL_TERMINAL_INPUT, is_enabled)?;
    set_console_flag(&io::stdout(), ENABLE_VIRTUAL_TERMINAL_PROCESSING, true)?;
    // A pseudoconsole's line feed keeps the column.
    set_console_flag(&io::stdout(), DISABLE_NEWLINE_AUTO_RETURN, is_enabled)
}

/// Discards the console's input that has not been read.
pub fn discard_input() {
    // SAFETY: the call fails on a handle that is no console.
    unsafe { FlushConsoleInputBuffer(io::stdin().as_raw_handle()) };
}
