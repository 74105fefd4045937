//! The entries of `castctl events` and `describe`.

use std::fmt::Display;

use castctl_schema::{Key, mask};
use jiff::Timestamp;

#[derive(Clone, Debug)]
pub struct Event {
    pub involved_object: Key,
    pub at: Timestamp,
    pub warning: bool,
    pub reason: String,
    pub message: String,
}

impl Event {
    pub fn normal(at: Timestamp, key: &Key, reason: impl Display, message: impl AsRef<str>) -> Self {
        let (reason, message) = (reason.to_string(), mask::mask_text(message.as_ref()));
        Self { involved_object: key.clone(), at, warning: false, reason, message }
    }

    pub fn warning(at: Timestamp, key: &Key, reason: impl Display, message: impl AsRef<str>) -> Self {
        Self { warning: true, ..Self::normal(at, key, reason, message) }
    }

    /// The event's `type`, as Kubernetes spells it.
    pub fn severity(&self) -> &'static str {
        if self.warning { "Warning" } else { "Normal" }
    }
}
