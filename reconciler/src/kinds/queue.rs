//! The objects that a reconciler must decide for, now or at a later time.

use std::collections::{BTreeMap, BTreeSet};

use castctl_schema::Key;
use jiff::Timestamp;

/// A key that is queued several times is decided for once. Timers follow the wall clock, so they must be
/// set again after it has stepped.
#[derive(Default)]
pub struct WorkQueue {
    ready: BTreeSet<Key>,
    timers: BTreeSet<(Timestamp, Key)>,
    deadlines: BTreeMap<Key, Timestamp>,
}

impl Extend<Key> for WorkQueue {
    fn extend<I: IntoIterator<Item = Key>>(&mut self, keys: I) {
        self.ready.extend(keys);
    }
}

impl WorkQueue {
    pub fn enqueue(&mut self, key: &Key) {
        self.ready.insert(key.clone());
    }

    /// Replaces the timer of `key`.
    pub fn set_timer(&mut self, key: &Key, deadline: Option<Timestamp>) {
        if let Some(earlier) = self.deadlines.remove(key) {
            self.timers.remove(&(earlier, key.clone()));
        }
        if let Some(deadline) = deadline {
            self.deadlines.insert(key.clone(), deadline);
            self.timers.insert((deadline, key.clone()));
        }
    }

    /// Sets the timer of `key`, unless it has an earlier one.
    pub fn advance_timer(&mut self, key: &Key, deadline: Timestamp) {
        self.set_timer(key, Some(self.deadlines.get(key).map_or(deadline, |earlier| deadline.min(*earlier))));
    }

    /// Queues and returns the keys whose timers have expired.
    pub fn expire_timers(&mut self, now: Timestamp) -> Vec<Key> {
        let mut expired = Vec::new();
        while let Some((_, key)) = self.timers.first().filter(|(deadline, _)| *deadline <= now).cloned() {
            self.set_timer(&key, None);
            self.enqueue(&key);
            expired.push(key);
        }
        expired
    }

    pub fn take_ready(&mut self) -> BTreeSet<Key> {
        std::mem::take(&mut self.ready)
    }

    /// [`Timestamp::MIN`] if a key is ready.
    pub fn next_deadline(&self) -> Option<Timestamp> {
        if self.ready.is_empty() { self.timers.first().map(|(deadline, _)| *deadline) } else { Some(Timestamp::MIN) }
    }
}
