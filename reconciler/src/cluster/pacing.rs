//! Bounds the CPU time of work that examines a whole namespace after each batch of changes.

use std::time::{Duration, Instant};

/// A shorter pause would last a whole tick of the timer.
const MIN_PAUSE: Duration = Duration::from_millis(1);
const MAX_PAUSE: Duration = Duration::from_millis(400);
/// For a command that watches. A node uses 1, since messages wait for its next step.
pub(super) const COMMAND_PAUSE_FACTOR: u32 = 4;

/// Pauses `factor` times as long as the work since `started_at` took, so that the next batch of a busy namespace is
/// larger.
pub(super) async fn pause_after_work(started_at: Instant, factor: u32) {
    let pause = (started_at.elapsed() * factor).min(MAX_PAUSE);
    if pause >= MIN_PAUSE {
        tokio::time::sleep(pause).await;
    }
}
