//! The events of `castctl events` and `describe`.

use castctl_api::event::Event;
use castctl_schema::Key;
use jiff::SignedDuration;

use super::{Result, Store, decode_key, decode_time};

/// Older events are dropped.
pub const MAX_EVENTS: i64 = 20_000;

/// How many of the latest events are searched for one that a warning repeats.
const REPEAT_WINDOW: i64 = 200;
/// After a longer pause a repeat is a new event, because watches and clusters get only new ones.
const MAX_REPEAT_INTERVAL: SignedDuration = SignedDuration::from_mins(1);

/// How often `message` has occurred, if `stored` is that message with or without a count.
fn parse_repeat_count(stored: &str, message: &str) -> Option<u64> {
    match stored.strip_prefix(message)? {
        "" => Some(1),
        suffix => suffix.strip_prefix(" (")?.strip_suffix(" times)")?.parse().ok(),
    }
}

impl Store {
    /// Counts `event` on an equal one, unless its object has had an event with another reason since.
    fn count_repeat(&self, event: &Event) -> Result<bool> {
        let after = self.get_last_event_id()? - REPEAT_WINDOW;
        let recent = self.list_events(after, None, Some(&event.involved_object))?;
        let same_reason = recent.iter().rev().take_while(|(_, stored)| stored.reason == event.reason);
        let mut same_reason = same_reason.filter(|(_, stored)| stored.at + MAX_REPEAT_INTERVAL >= event.at);
        let repeated = same_reason.find_map(|(id, it)| Some((id, parse_repeat_count(&it.message, &event.message)?)));
        let Some((id, count)) = repeated else { return Ok(false) };
        let message = format!("{} ({} times)", event.message, count + 1);
        let sql = "UPDATE events SET at = ?, message = ? WHERE id = ?";
        self.execute_sql(sql, (event.at.as_microsecond(), message, id)).map(|_| true)
    }

    /// A repeated warning is counted on one event, so that it cannot evict the others.
    pub fn add_event(&self, event: &Event) -> Result<()> {
        if event.warning && self.count_repeat(event)? {
            return Ok(());
        }
        let Event { involved_object: key, at, warning, reason, message } = event;
        let values = (&key.namespace, key.kind.to_string(), &key.name, at.as_microsecond(), warning, reason, message);
        self.execute_sql("INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", values)?;
        self.execute_sql("DELETE FROM events WHERE id <= ?", [self.db.last_insert_rowid() - MAX_EVENTS]).map(drop)
    }

    pub fn get_last_event_id(&self) -> Result<i64> {
        Ok(self.query_row("SELECT coalesce(max(id), 0) FROM events", (), |row| row.get(0))?.unwrap_or(0))
    }

    /// The events after the one numbered `after`, oldest first, with their numbers.
    pub fn list_events(&self, after: i64, group: Option<&str>, key: Option<&Key>) -> Result<Vec<(i64, Event)>> {
        let sql = "SELECT namespace, name, kind, at, warning, reason, message, id FROM events WHERE id > ? \
                   AND namespace = coalesce(?, namespace) AND kind = coalesce(?, kind) AND name = coalesce(?, name) ORDER BY id";
        let group = key.map(|key| key.namespace.as_str()).or(group);
        self.query_rows(sql, (after, group, key.map(|key| key.kind.to_string()), key.map(|key| &key.name)), |row| {
            let key = decode_key(row)?;
            let at = decode_time(row, 3)?.unwrap_or_default();
            Ok((
                row.get(7)?,
                Event { involved_object: key, at, warning: row.get(4)?, reason: row.get(5)?, message: row.get(6)? },
            ))
        })
    }
}
