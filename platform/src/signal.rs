//! The signals that castctl's processes handle, and their equivalents on Windows.

pub use crate::sys::Signal;
pub use crate::sys::os::signal::SignalListener;
