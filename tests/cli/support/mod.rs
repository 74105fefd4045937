//! Shared test fixtures: a sandbox, a team to apply in it, and handles on its actors.

mod actor;
#[path = "../../fake_agent/client.rs"]
pub mod client;
#[path = "../../fake_agent/processes.rs"]
pub mod processes;
mod sandbox;
mod team;
mod terminal;

use std::time::{Duration, Instant};

pub use rustix::process::Signal;
pub use serde_json::{Value, json};

pub use self::actor::Actor;
pub use self::processes::{is_alive, signal};
pub use self::sandbox::{CommandOutput, Sandbox, get_fake_agent_path};
pub use self::team::{Team, format_document, format_script};
pub use self::terminal::Terminal;

/// Only a failing test waits this long.
pub const TIMEOUT: Duration = Duration::from_mins(1);

/// Reads a number from the environment variable `name`. Tests use it to scale their iteration count.
pub fn read_env_number(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

/// Calls `poll` until it returns a value. Panics with `description` after [`TIMEOUT`].
#[track_caller]
pub fn wait_for_value<T>(description: &str, mut poll: impl FnMut() -> Option<T>) -> T {
    let started_at = Instant::now();
    loop {
        if let Some(value) = poll() {
            return value;
        }
        assert!(started_at.elapsed() < TIMEOUT, "timed out waiting until {description}");
        std::thread::sleep((started_at.elapsed() / 8).clamp(Duration::from_millis(20), Duration::from_millis(400)));
    }
}

#[track_caller]
pub fn wait_until(description: &str, mut condition: impl FnMut() -> bool) {
    wait_for_value(description, || condition().then_some(()));
}

/// Sends SIGKILL, and waits until the process has exited.
#[track_caller]
pub fn kill(pid: u32) {
    signal(pid, Signal::KILL);
    wait_until("the killed process is gone", || !is_alive(pid));
}

#[track_caller]
pub fn assert_contains(text: impl AsRef<str>, part: impl AsRef<str>) {
    let (text, part) = (text.as_ref(), part.as_ref());
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}

#[track_caller]
pub fn assert_not_contains(text: impl AsRef<str>, part: impl AsRef<str>) {
    let (text, part) = (text.as_ref(), part.as_ref());
    assert!(!text.contains(part), "{part:?} is in:\n{text}");
}

/// Accessors that panic if the JSON value has another type.
pub trait JsonExt {
    fn as_text(&self) -> &str;
    fn as_list(&self) -> &[Value];
    fn as_u32(&self) -> u32;
    /// One field of each item of a list.
    fn collect_field(&self, field: &str) -> Vec<Value> {
        self.as_list().iter().map(|item| item[field].clone()).collect()
    }
}

impl JsonExt for Value {
    #[track_caller]
    fn as_text(&self) -> &str {
        self.as_str().unwrap_or_else(|| panic!("{self} is not text"))
    }

    #[track_caller]
    fn as_list(&self) -> &[Value] {
        self.as_array().unwrap_or_else(|| panic!("{self} is not a list"))
    }

    #[track_caller]
    fn as_u32(&self) -> u32 {
        self.as_u64().and_then(|it| it.try_into().ok()).unwrap_or_else(|| panic!("{self} is not a number"))
    }
}

/// The steps of `diff -o json`, each as `ACTION NAME`.
pub fn list_steps(diff: &Value) -> Vec<String> {
    diff["steps"]
        .as_list()
        .iter()
        .map(|step| format!("{} {}", step["action"].as_text(), step["name"].as_text()))
        .collect()
}
