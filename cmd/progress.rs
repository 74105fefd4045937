//! The `--wait` flag, and its progress display.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Result, ensure};
use castctl_api::write::WaitTarget;
use castctl_client::{Client, PendingActors};
use castctl_schema::Key;
use castctl_schema::text::truncate_line;
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

use crate::output;

pub const SPINNER_INTERVAL: Duration = Duration::from_millis(120);
const MAX_LINES: usize = 20;
/// A much longer duration overflows when it is added to the current time.
const MAX_YEARS: u64 = 1000;

pub fn parse_duration(text: &str) -> Result<Duration> {
    let duration = text.parse().map(Duration::from_secs).or_else(|_| humantime::parse_duration(text))?;
    ensure!(duration.as_secs() <= MAX_YEARS * 366 * 86_400, "the maximum is {MAX_YEARS} years");
    Ok(duration)
}

#[derive(Clone, Copy, clap::Args)]
pub struct WaitFlags {
    /// Wait until the actors are Ready, suspended or completed; fail at once if one needs a person
    #[arg(long)]
    pub wait: bool,
    /// How long --wait waits
    #[arg(long, default_value = "60s", value_parser = parse_duration, value_name = "DURATION")]
    pub timeout: Duration,
}

/// A live line for each of the first pending actors. It shows only on a terminal.
#[derive(Default)]
struct Progress {
    display: MultiProgress,
    lines: BTreeMap<Key, ProgressBar>,
}

impl Progress {
    fn show_pending(&mut self, pending: &PendingActors) {
        self.lines.retain(|key, _| pending.contains_key(key));
        for (key, (_, state)) in pending.iter().take(MAX_LINES).filter(|_| !self.display.is_hidden()) {
            let line = self.lines.entry(key.clone()).or_insert_with(|| {
                let style = ProgressStyle::with_template("{spinner} {prefix} {wide_msg:.dim}").expect("valid template");
                let line = self.display.add(ProgressBar::new_spinner().with_style(style).with_prefix(key.to_string()));
                line.enable_steady_tick(SPINNER_INTERVAL);
                line
            });
            line.set_message(truncate_line(state, 200));
        }
    }
}

pub async fn wait_for_actors(client: &Client, targets: Vec<(Key, WaitTarget)>, timeout: Duration) -> Result<()> {
    output::flush();
    let progress = Mutex::new(Progress::default());
    let report = |pending: &PendingActors| progress.lock().expect("no holder of the lock panics").show_pending(pending);
    Ok(client.wait_for_actors(targets, timeout, &report).await?)
}
