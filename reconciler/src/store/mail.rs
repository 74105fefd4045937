//! Messages and their deliveries. Stored, delivered, read and answered are separate facts.

use castctl_api::mailbox::{Message, MessageQuery, SendRequest};
use castctl_schema::{Delivery, Key, MessageSpec, USER};
use jiff::{SignedDuration, Timestamp};
use rusqlite::Row;
use rusqlite::types::FromSqlError;

use super::task_mail::INTERRUPT_SUFFIX;
use super::{Result, Store, decode_time};
use crate::model::delivery::PendingDelivery;

/// Read mail is dropped after this long. Unread mail is never dropped.
pub const READ_MAIL_RETENTION: SignedDuration = SignedDuration::from_hours(90 * 24);

/// The most unread notices from castctl that the user has in one Group, and the longest text of one.
const MAX_UNREAD_NOTICES: u32 = 1000;
const MAX_NOTICE_BYTES: usize = 16 << 10;

macro_rules! select {
    ($rest:literal) => {
        select!("body", $rest)
    };
    ($text:literal, $rest:literal) => {
        concat!(
            "SELECT id, namespace, sender, recipient, ",
            $text,
            ", mail, reply_to, stored_at, state, detail, delivered_at, read_at, ",
            "answered_by, turn_failure, turn_text FROM deliveries JOIN messages ON id = message ",
            $rest
        )
    };
}

fn decode_message(row: &Row) -> rusqlite::Result<Message> {
    Ok(Message {
        id: row.get(0)?,
        namespace: row.get(1)?,
        from: row.get(2)?,
        to: row.get(3)?,
        text: row.get(4)?,
        mail: row.get(5)?,
        reply_to: row.get(6)?,
        stored_at: decode_time(row, 7)?.unwrap_or_default(),
        delivery: row.get_ref(8)?.as_str()?.parse().map_err(FromSqlError::other)?,
        detail: row.get(9)?,
        delivered_at: decode_time(row, 10)?,
        read_at: decode_time(row, 11)?,
        answered_by: row.get(12)?,
        turn_failure: row.get(13)?,
        turn_text: row.get(14)?,
    })
}

/// By sender and recipient: a count of recent messages, and the id of the newest message when it was taken.
pub(super) type RecentCounts = std::collections::BTreeMap<(Key, String), (u32, i64)>;

impl Store {
    pub fn find_message_by_token(&self, token: &str) -> Result<Option<i64>> {
        self.query_row("SELECT id FROM messages WHERE token = ?", [token], |row| row.get(0))
    }

    /// Stores a message for each recipient, under `id` or the next one. A reply also marks the original as read, and
    /// as answered if it goes to the original's sender.
    pub fn add_message(&self, id: Option<i64>, group: &str, message: &MessageSpec) -> Result<i64> {
        let MessageSpec { token, from, to, text, mail, reply_to, sent_at } = message;
        self.execute_sql("INSERT INTO messages VALUES (?, ?, ?, ?, NULL)", (id, token, reply_to, text))?;
        let (id, at) = (self.db.last_insert_rowid(), sent_at.unwrap_or(self.now()).as_microsecond());
        for recipient in to {
            let sql = "INSERT OR IGNORE INTO deliveries (message, recipient, namespace, sender, mail, state, stored_at) VALUES (?, ?, ?, ?, ?, 'queued', ?)";
            self.execute_sql(sql, (id, recipient, group, from, mail, at))?;
        }
        if let Some(original) = *reply_to {
            self.mark_read(&Key::actor(group, from), original)?;
            let sql = "UPDATE deliveries SET answered_by = coalesce(answered_by, ?1), in_turn = NULL WHERE (message, recipient) = (?2, ?3) \
                       AND sender IN (SELECT recipient FROM deliveries WHERE message = ?1)";
            self.execute_sql(sql, (id, original, from))?;
        }
        Ok(id)
    }

    /// Leaves a message from castctl itself, unless `to` is the user and has [`MAX_UNREAD_NOTICES`].
    pub fn add_notice(&self, to: &Key, mut text: String) -> Result<()> {
        if to.name == USER {
            let sql =
                "SELECT count(*) FROM deliveries WHERE (namespace, recipient, +sender) = (?, ?, ?) AND read_at IS NULL";
            let unread_count: Option<u32> =
                self.query_row(sql, (&to.namespace, USER, castctl_schema::CASTCTL), |row| row.get(0))?;
            text.truncate(text.floor_char_boundary(MAX_NOTICE_BYTES));
            match MAX_UNREAD_NOTICES.saturating_sub(unread_count.unwrap_or(0)) {
                0 => return Ok(()),
                1 => text.push_str("\nFurther notices are left out until you read these; `castctl events` has them."),
                _ => {}
            }
        }
        let send = SendRequest::new(to.name.clone(), text, false, None);
        self.add_message(None, &to.namespace, &send.to_spec(castctl_schema::CASTCTL, vec![to.name.clone()])).map(drop)
    }

    pub fn query_messages(&self, query: &MessageQuery) -> Result<Vec<Message>> {
        match query {
            MessageQuery::Recent { namespace, party, after, limit } => {
                self.list_messages(namespace.as_deref(), party.as_deref(), *after, *limit)
            }
            MessageQuery::SentSince { from, to, after } => self.list_sent_since(from, to, *after),
            MessageQuery::Copy { id, recipient } => Ok(Vec::from_iter(self.get_copy(*id, &recipient.name)?)),
        }
    }

    pub fn get_copy(&self, id: i64, recipient: &str) -> Result<Option<Message>> {
        self.query_row(select!("WHERE (message, recipient) = (?, ?)"), (id, recipient), decode_message)
    }

    /// Every recipient's copy of one message, with an empty `text`.
    pub fn list_deliveries(&self, id: i64) -> Result<Vec<Message>> {
        self.query_rows(select!("''", "WHERE id = ?"), [id], decode_message)
    }

    /// The copy of `caller`, or else any copy if `caller` is the sender or the user. Its `text` is empty.
    pub fn find_visible_copy(&self, id: i64, caller: &Key) -> Result<Option<Message>> {
        let own = select!("''", "WHERE (message, +namespace, recipient) = (?, ?, ?)");
        if let Some(copy) = self.query_row(own, (id, &caller.namespace, &caller.name), decode_message)? {
            return Ok(Some(copy));
        }
        let other = select!("''", "WHERE (message, +namespace) = (?1, ?2) AND ?3 IN (sender, ?4) LIMIT 1");
        self.query_row(other, (id, &caller.namespace, &caller.name, USER), decode_message)
    }

    /// The last `limit` messages after number `after`, oldest first, from or to `party` if one is given.
    pub fn list_messages(
        &self,
        group: Option<&str>,
        party: Option<&str>,
        after: i64,
        limit: i64,
    ) -> Result<Vec<Message>> {
        let sql = select!(
            "WHERE message > ?1 AND namespace = coalesce(?2, namespace) AND (?3 IS NULL OR ?3 IN (sender, recipient)) \
             ORDER BY message DESC, recipient DESC LIMIT ?4"
        );
        let mut messages: Vec<_> = self.query_rows(sql, (after, group, party, limit), decode_message)?;
        messages.reverse();
        Ok(messages)
    }

    /// What `from` has sent to `to` since message `after`.
    fn list_sent_since(&self, from: &Key, to: &str, after: i64) -> Result<Vec<Message>> {
        let sql = select!("WHERE (namespace, sender, recipient) = (?, ?, ?) AND message > ? ORDER BY message");
        self.query_rows(sql, (&from.namespace, &from.name, to, after), decode_message)
    }

    /// The oldest unread messages whose id exceeds `after`.
    pub fn list_unread(&self, owner: &Key, after: i64, limit: u32) -> Result<Vec<Message>> {
        let sql = select!(
            "WHERE (namespace, recipient) = (?, ?) AND read_at IS NULL AND message > ? ORDER BY message LIMIT ?"
        );
        self.query_rows(sql, (&owner.namespace, &owner.name, after, limit), decode_message)
    }

    pub fn get_last_message_id(&self) -> Result<i64> {
        Ok(self.query_row("SELECT coalesce(max(id), 0) FROM messages", (), |row| row.get(0))?.unwrap_or(0))
    }

    pub fn list_groups_with_unread(&self, recipient: &str) -> Result<Vec<String>> {
        self.query_rows(
            "SELECT DISTINCT namespace FROM deliveries WHERE recipient = ? AND read_at IS NULL",
            [recipient],
            |row| row.get(0),
        )
    }

    pub fn count_unread(&self, owner: &Key) -> Result<u32> {
        let sql = "SELECT count(*) FROM deliveries WHERE (namespace, recipient) = (?, ?) AND read_at IS NULL";
        Ok(self.query_row(sql, (&owner.namespace, &owner.name), |row| row.get(0))?.unwrap_or(0))
    }

    /// False if `owner` has no such message.
    pub fn mark_read(&self, owner: &Key, id: i64) -> Result<bool> {
        let sql = "UPDATE deliveries SET read_at = coalesce(read_at, ?), \
                   in_turn = iif(read_at IS NULL AND recipient != 'user' AND turn_failure IS NULL, 1, in_turn), \
                   state = iif(state = 'queued', 'fetched', state) \
                   WHERE (message, namespace, recipient) = (?, ?, ?)";
        Ok(self.execute_sql(sql, (self.now().as_microsecond(), id, &owner.namespace, &owner.name))? > 0)
    }

    /// Marks a message as read because its whole text was the prompt of a turn, which may have ended since.
    pub fn mark_given(&self, owner: &Key, id: i64) -> Result<()> {
        let sql = "UPDATE deliveries SET read_at = coalesce(read_at, ?) WHERE (message, recipient) = (?, ?)";
        self.execute_sql(sql, (self.now().as_microsecond(), id, &owner.name)).map(drop)
    }

    /// Whether [`Self::count_recent`] has reached `limit`. A large count is taken again only when enough messages have
    /// been stored since then to reach it, so a high limit does not make each message slower than the last.
    pub fn has_reached_limit(&self, from: &Key, to: &str, limit: u32) -> Result<bool> {
        const MIN_CACHED_COUNT: u32 = 500;
        let newest_id: i64 =
            self.query_row("SELECT coalesce(max(id), 0) FROM messages", (), |row| row.get(0))?.unwrap_or(0);
        let (pair, mut counts) = ((from.clone(), to.to_owned()), self.recent_counts.borrow_mut());
        if counts
            .get(&pair)
            .is_some_and(|(count, id)| (0..i64::from(limit) - i64::from(*count)).contains(&(newest_id - id)))
        {
            return Ok(false);
        }
        let count = self.count_recent(from, to)?;
        counts.remove(&pair);
        counts.extend((count >= MIN_CACHED_COUNT).then_some((pair, (count, newest_id))));
        Ok(count >= limit)
    }

    /// How many messages `from` has sent to `to` in 24 hours, since the user last wrote to either.
    fn count_recent(&self, from: &Key, to: &str) -> Result<u32> {
        let sql = "SELECT count(*) FROM deliveries WHERE (namespace, sender, recipient) = (?1, ?2, ?3) AND stored_at > ?4 AND message > \
                   max((SELECT coalesce(max(message), 0) FROM deliveries WHERE (namespace, sender, recipient) = (?1, ?5, ?2)), \
                       (SELECT coalesce(max(message), 0) FROM deliveries WHERE (namespace, sender, recipient) = (?1, ?5, ?3)))";
        let day_ago = (self.now() - SignedDuration::from_hours(24)).as_microsecond();
        Ok(self.query_row(sql, (&from.namespace, &from.name, to, day_ago, USER), |row| row.get(0))?.unwrap_or(0))
    }

    /// The oldest message that is yet to be typed. Mail is due only while no earlier notice stands unread.
    pub fn get_pending_delivery(&self, actor: &Key) -> Result<Option<PendingDelivery>> {
        let sql = "SELECT stored_at FROM deliveries WHERE (namespace, recipient) = (?, ?) AND read_at IS NULL ORDER BY message DESC";
        let Some(newest) = self.query_row(sql, (&actor.namespace, &actor.name), |row| decode_time(row, 0))?.flatten()
        else {
            return Ok(None);
        };
        let first = |mail: bool, state: Delivery| {
            let sql = "SELECT message FROM deliveries WHERE (namespace, recipient, mail, state) = (?, ?, ?, ?) \
                       AND read_at IS NULL ORDER BY message LIMIT 1";
            self.query_row(sql, (&actor.namespace, &actor.name, mail, state.to_string()), |row| {
                Ok(PendingDelivery { message: row.get(0)?, newest, interrupts: false })
            })
        };
        // A changed role goes ahead of the work that is waiting.
        let sql = "SELECT message, (SELECT token FROM messages WHERE id = message) FROM deliveries \
                   WHERE (namespace, sender, recipient) = (?, ?, ?) AND state = 'queued' ORDER BY message";
        let notice = self.query_row(sql, (&actor.namespace, castctl_schema::CASTCTL, &actor.name), |row| {
            let interrupts = row.get_ref(1)?.as_str()?.ends_with(INTERRUPT_SUFFIX);
            Ok(PendingDelivery { message: row.get(0)?, newest, interrupts })
        })?;
        if let Some(delivery) = notice.or(first(false, Delivery::Queued)?) {
            return Ok(Some(delivery));
        }
        let Some(mail) = first(true, Delivery::Queued)? else { return Ok(None) };
        Ok(first(true, Delivery::Accepted)?.or(first(true, Delivery::Ambiguous)?).is_none().then_some(mail))
    }

    /// The messages that `actor` was given or has read in its current turn, and has not answered, without notices.
    pub fn list_unanswered(&self, actor: &Key) -> Result<Vec<Message>> {
        let sql =
            select!("WHERE (namespace, recipient) = (?, ?) AND in_turn AND +sender != ? ORDER BY message LIMIT 1000");
        self.query_rows(sql, (&actor.namespace, &actor.name, castctl_schema::CASTCTL), decode_message)
    }

    /// How many unread messages have not been announced, counting no further than 99.
    pub fn count_queued(&self, actor: &Key) -> Result<u32> {
        let sql = "SELECT count(*) FROM (SELECT 1 FROM deliveries WHERE (namespace, recipient) = (?, ?) AND mail IN (0, 1) \
                   AND state = 'queued' AND read_at IS NULL LIMIT 99)";
        Ok(self.query_row(sql, (&actor.namespace, &actor.name), |row| row.get(0))?.unwrap_or(0))
    }

    /// Records the state of a delivery. One that was read meanwhile cannot go back into the queue.
    pub fn set_delivery(&self, actor: &Key, id: i64, state: Delivery, detail: Option<&str>) -> Result<()> {
        let sql = "UPDATE deliveries SET state = CASE WHEN ?1 = 'queued' AND read_at NOT NULL THEN 'fetched' ELSE ?1 END, detail = ?2, \
                   in_turn = CASE WHEN read_at NOT NULL THEN in_turn WHEN ?1 = 'claimed' THEN 1 WHEN ?1 != 'queued' THEN in_turn END, \
                   turn_text = iif(?1 = 'queued' AND read_at IS NULL, NULL, turn_text), \
                   delivered_at = CASE WHEN ?1 = 'accepted' THEN ?3 END WHERE (message, recipient) = (?4, ?5)";
        self.execute_sql(sql, (state.to_string(), detail, self.now().as_microsecond(), id, &actor.name)).map(drop)
    }

    /// A new process has not seen the notice that there is mail.
    pub fn renew_mail_notice(&self, actor: &Key) -> Result<bool> {
        let sql = "UPDATE deliveries SET state = 'queued' WHERE (namespace, recipient, mail) = (?, ?, 1) \
                   AND state IN ('accepted', 'ambiguous') AND read_at IS NULL";
        Ok(self.execute_sql(sql, (&actor.namespace, &actor.name))? > 0)
    }

    /// A claim that outlived its controller may or may not have been typed.
    pub fn mark_claims_ambiguous(&self) -> Result<()> {
        let sql = "UPDATE deliveries SET state = 'ambiguous', detail = 'the controller stopped while it was being typed' WHERE state = 'claimed'";
        self.execute_sql(sql, ()).map(drop)
    }

    pub fn expire_mail(&self, now: Timestamp) -> Result<()> {
        if self
            .execute_sql("DELETE FROM deliveries WHERE read_at < ?", [(now - READ_MAIL_RETENTION).as_microsecond()])?
            > 0
        {
            self.drop_orphaned_messages()?;
        }
        Ok(())
    }

    pub(super) fn drop_orphaned_messages(&self) -> Result<()> {
        self.execute_sql("DELETE FROM messages WHERE NOT EXISTS (SELECT 1 FROM deliveries WHERE message = id)", ())
            .map(drop)
    }
}
