//! Converts between Rust's types and those of the Win32 API.

use std::ffi::OsStr;
use std::io;
use std::os::windows::ffi::OsStrExt;
use std::os::windows::io::{FromRawHandle, OwnedHandle};

use windows_sys::Win32::Foundation::{HANDLE, INVALID_HANDLE_VALUE, LocalFree};
use windows_sys::core::BOOL;

pub fn check_success(result: BOOL) -> io::Result<()> {
    if result == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

pub fn has_code(error: &io::Error, code: u32) -> bool {
    error.raw_os_error() == Some(code.cast_signed())
}

/// The size of `T`, as structures state it.
pub fn get_size<T>() -> u32 {
    size_of::<T>().try_into().expect("a Win32 structure is small")
}

/// With a terminating NUL.
pub fn to_wide(text: impl AsRef<OsStr>) -> Vec<u16> {
    text.as_ref().encode_wide().chain([0]).collect()
}

/// # Safety
///
/// `handle` must be the result of a call that opens one.
pub unsafe fn take_handle(handle: HANDLE) -> io::Result<OwnedHandle> {
    if handle.is_null() || handle == INVALID_HANDLE_VALUE {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: nothing else owns a handle that was just opened.
    Ok(unsafe { OwnedHandle::from_raw_handle(handle) })
}

/// # Safety
///
/// `text` must end with NUL, and come from `LocalAlloc`. It is freed.
pub unsafe fn take_string(text: *mut u16) -> String {
    // SAFETY: no unit after the NUL is read, and none after the free.
    unsafe {
        let units: Vec<_> = (0..isize::MAX).map(|index| *text.offset(index)).take_while(|unit| *unit != 0).collect();
        LocalFree(text.cast());
        String::from_utf16_lossy(&units)
    }
}
