//! The asynchronous runtime of a process.

use std::io;

/// On Windows, each read of a child's pipe occupies one of these threads, and one that waits for a thread loses output.
const MAX_BLOCKING_THREADS: usize = if cfg!(windows) { 4096 } else { 16 };

/// Runs `work` on this thread in a `LocalSet`, and does not wait for what it leaves behind, such as a read of the
/// keyboard.
pub fn block_on<T>(work: impl Future<Output = T>) -> io::Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(MAX_BLOCKING_THREADS)
        .build()?;
    let result = tokio::task::LocalSet::new().block_on(&runtime, work);
    runtime.shutdown_background();
    Ok(result)
}
