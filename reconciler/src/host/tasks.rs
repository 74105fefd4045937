//! Runs work concurrently with the event loop.

use futures_util::{StreamExt, stream};

const MAX_CONCURRENCY: usize = 64;

/// Runs file I/O off the event loop, so that a slow disk delays one actor only.
pub async fn run_blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    tokio::task::spawn_blocking(work).await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}

/// The results of `futures`, in order. Only some run at a time, so that a large team does not run out of descriptors.
pub fn join_bounded<F: Future>(futures: impl IntoIterator<Item = F>) -> impl Future<Output = Vec<F::Output>> {
    collect_bounded(Vec::from_iter(futures))
}

/// Its future holds no closure of the caller's, which the compiler could not prove to be `Send`.
async fn collect_bounded<F: Future>(futures: Vec<F>) -> Vec<F::Output> {
    stream::iter(futures).buffered(MAX_CONCURRENCY).collect().await
}
