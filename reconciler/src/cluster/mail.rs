//! Keeps a store's mail and the Messages of one namespace alike.
//!
//! Mail is stored on the sender's node first, and published from there. Every node has a copy of every Message, so
//! replies, limits and moves work as on one machine. A recipient's node reports how its deliveries stand.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use castctl_api::mailbox::Message;
use castctl_schema::{Delivery, MessageSpec, MessageStatus, Progress, USER};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::api::{ObjectRef, Resource, Write};
use super::cache::{Cache, Changes};
use super::message_cache::{CachedMessage, encode_batch};
use crate::store::{Durability, Result, Store};

/// Read Messages leave the cluster after this long, or past this count or size. Each node keeps its copy.
const READ_RETENTION: (SignedDuration, usize, usize) = (SignedDuration::from_hours(7 * 24), 1000, 16 << 20);
/// A namespace takes no more messages once its objects with an unread one have this count or size.
const MAILBOX_LIMITS: (usize, usize) = (10_000, 64 << 20);
/// etcd takes 1.5 MiB. Only a text that is mostly control characters grows to this in JSON.
const MAX_OBJECT_BYTES: usize = 1 << 20;
/// The most deliveries and spec bytes in a batch. They leave room for each delivery's 16 KiB of `turnText`.
const BATCH_LIMITS: (usize, usize) = (40, 128 << 10);
/// A node collects the progress of a batch for this long, unless it is complete, since each write carries all of it.
const BATCH_STATUS_DELAY: Duration = Duration::from_secs(1);

pub(super) struct MessageReplicator {
    namespace: String,
    /// Give each message its number in the cluster as its id. That suits a store that holds nothing else.
    by_number: bool,
    /// The Messages that may differ from our copies.
    dirty: BTreeSet<i64>,
    /// No message up to this id is waiting to be published.
    published: i64,
    /// The statuses that the cluster lacks, by number.
    unwritten: BTreeMap<i64, MessageStatus>,
    /// When the status of each batch whose write is delayed is due.
    status_deadlines: BTreeMap<i64, Instant>,
}

#[derive(Default)]
pub(super) struct Synced {
    pub writes: BTreeMap<ObjectRef, Write>,
    /// The recipients whose mail has changed in the store.
    pub touched: BTreeSet<String>,
    /// The recipients that `writes` report on.
    pub unshared: BTreeSet<String>,
    /// When a delayed write is due.
    pub requeue_at: Option<Instant>,
}

pub(super) fn is_full(cache: &Cache) -> bool {
    // An object is kept until all its messages are read.
    let batches =
        cache.messages.objects.values().map(|it| it.numbers.iter().map(|number| &cache.messages.by_number[number]));
    let unread = batches.filter(|batch| batch.clone().any(|message| !message.is_read)).flatten();
    let (count, bytes) = unread.fold((0, 0), |(count, bytes), message| (count + 1, bytes + message.spec.text.len()));
    count >= MAILBOX_LIMITS.0 || bytes >= MAILBOX_LIMITS.1
}

fn to_progress(copy: Message) -> Progress {
    let Message { delivery: state, detail, delivered_at, read_at, turn_failure, turn_text, .. } = copy;
    Progress { state, detail, delivered_at, read_at, turn_failure, turn_text }
}

/// Whether our account of a delivery replaces the cluster's. None if neither should replace the other.
fn resolve_delivery_conflict(
    local: &Progress,
    remote: &Progress,
    mail: bool,
    owned: bool,
    recipient: &str,
) -> Option<bool> {
    match (local.read_at.is_some(), remote.read_at.is_some()) {
        _ if local == remote => None,
        (false, true) => Some(false),
        // Seeing a reply marks the original as read, which its recipient's node is about to say more exactly.
        (true, false) => (owned || recipient == USER).then_some(true),
        _ if !owned => Some(false),
        // What another node has typed is not typed again. A notice of mail is, after each launch.
        _ if local.state == Delivery::Queued && !mail => Some(false),
        _ => Some(true),
    }
}

/// Message `id` as the cluster gets it, and whether it answers one that has no number.
fn load_spec(store: &Store, id: i64) -> Result<Option<(MessageSpec, bool)>> {
    let to: Vec<_> = store.list_deliveries(id)?.into_iter().map(|copy| copy.to).collect();
    let first = to.first().map(|recipient| store.get_copy(id, recipient)).transpose()?.flatten();
    let Some((first, (token, _))) = first.zip(store.get_token_and_number(id)?) else { return Ok(None) };
    let original = first.reply_to.map(|id| store.get_token_and_number(id)).transpose()?.flatten();
    let (reply_to, sent_at) = (original.as_ref().and_then(|(_, number)| *number), Some(first.stored_at));
    let spec = MessageSpec { token, from: first.from, to, text: first.text, mail: first.mail, reply_to, sent_at };
    Ok(Some((spec, original.is_some() && reply_to.is_none())))
}

impl MessageReplicator {
    pub fn new(namespace: &str, by_number: bool) -> Self {
        Self {
            namespace: namespace.into(),
            by_number,
            dirty: BTreeSet::new(),
            published: 0,
            unwritten: BTreeMap::new(),
            status_deadlines: BTreeMap::new(),
        }
    }

    pub fn id(&self, number: i64) -> ObjectRef {
        ObjectRef::new(Resource::Message, &self.namespace, number.to_string())
    }

    pub fn mark_dirty(&mut self, changes: &Changes) {
        self.dirty.extend(&changes.messages);
    }

    /// Stores what is new in the cluster, and computes the writes that the cluster lacks. `owns` picks the recipients that run here.
    pub fn sync(&mut self, store: &Store, cache: &Cache, owns: impl Fn(&str) -> bool) -> Result<Synced> {
        let (mut synced, messages) = (Synced::default(), &cache.messages.by_number);
        if !self.dirty.is_empty() || !store.list_edited(&self.namespace)?.is_empty() {
            let merged = store.run_transaction(Durability::Written, |store| {
                let mut dirty = self.dirty.clone();
                dirty.extend(store.list_edited(&self.namespace)?);
                // Taking in a reply marks its original as read.
                let originals: BTreeSet<_> = dirty.iter().filter_map(|it| messages.get(it)?.spec.reply_to).collect();
                let mut merged = Vec::new();
                for (&number, cached) in dirty.iter().chain(&originals).filter_map(|it| messages.get_key_value(it)) {
                    merged.push((number, self.merge(store, cache, number, cached, &owns, &mut synced.touched)?));
                }
                store.clear_edited(&self.namespace)?;
                Result::Ok(merged)
            })?;
            self.dirty.clear();
            self.unwritten.extend(merged);
        }
        self.unwritten.retain(|number, status| messages.get(number).is_some_and(|cached| cached.status != *status));
        Ok(self.add_status_writes(cache, synced))
    }

    fn add_status_writes(&mut self, cache: &Cache, mut synced: Synced) -> Synced {
        let (messages, statuses) = (&cache.messages.by_number, &self.unwritten);
        for (number, status) in statuses {
            let changed =
                status.deliveries.iter().filter(|(to, it)| messages[number].status.deliveries.get(*to) != Some(it));
            synced.unshared.extend(changed.map(|(to, _)| to.clone()));
        }
        let (earlier_deadlines, now) = (std::mem::take(&mut self.status_deadlines), Instant::now());
        for name in statuses.keys().map(|number| messages[number].object).collect::<BTreeSet<_>>() {
            let object = &cache.messages.objects[&name];
            let batch: Vec<_> =
                object.numbers.iter().map(|it| statuses.get(it).unwrap_or(&messages[it].status)).collect();
            let is_read = |(number, status): (&i64, &&MessageStatus)| {
                messages[number].spec.to.iter().all(|to| status.is_read_by(to))
            };
            let deadline = earlier_deadlines.get(&name).copied().unwrap_or(now + BATCH_STATUS_DELAY);
            // A command waits for its writes.
            if !self.by_number && batch.len() > 1 && now < deadline && !object.numbers.iter().zip(&batch).all(is_read) {
                self.status_deadlines.insert(name, deadline);
                continue;
            }
            synced
                .writes
                .insert(self.id(name), Write::Status { version: object.version.clone(), status: encode_batch(&batch) });
        }
        Synced { requeue_at: self.status_deadlines.values().min().copied(), ..synced }
    }

    /// Returns the status that the cluster must have. `touched` gets the recipients whose mail changes in the store.
    fn merge(
        &self,
        store: &Store,
        cache: &Cache,
        number: i64,
        cached: &CachedMessage,
        owns: &impl Fn(&str) -> bool,
        touched: &mut BTreeSet<String>,
    ) -> Result<MessageStatus> {
        let spec = &cached.spec;
        let id = match store.find_message_by_token(&spec.token)? {
            _ if spec.to.is_empty() => return Ok(cached.status.clone()),
            Some(id) => id,
            None => {
                let original = spec.reply_to.and_then(|number| cache.messages.by_number.get(&number));
                let reply_to = original.map(|it| store.find_message_by_token(&it.spec.token)).transpose()?.flatten();
                touched.extend(spec.to.iter().chain([&spec.from]).cloned());
                let copy = MessageSpec { reply_to, ..spec.clone() };
                store.add_message(self.by_number.then_some(number), &self.namespace, &copy)?
            }
        };
        let mut status = cached.status.clone();
        for copy in store.list_deliveries(id)?.into_iter().filter(|copy| copy.namespace == self.namespace) {
            store.set_number(id, number)?;
            let (to, remote) = (copy.to.clone(), status.deliveries.get(&copy.to).cloned().unwrap_or_default());
            let local = to_progress(copy);
            match resolve_delivery_conflict(&local, &remote, spec.mail, owns(&to), &to) {
                Some(false) => {
                    store.set_progress(id, &to, &remote)?;
                    touched.insert(to);
                }
                // It is being typed, and the outcome follows in a moment.
                Some(true) if local.state == Delivery::Claimed => {}
                Some(true) => drop(status.deliveries.insert(to, local)),
                None => {}
            }
        }
        Ok(status)
    }

    /// The write that gives `specs` the next numbers. Of two nodes that want one number, the API server refuses one.
    pub fn create(&self, cache: &Cache, specs: &[MessageSpec]) -> (ObjectRef, Write) {
        let id = self.id(cache.messages.get_next_number());
        let write = Write::Create(id.object(json!({"spec": encode_batch(specs)})).into());
        (id, write)
    }

    /// Publishes the oldest messages that the cluster lacks. Call [`Self::sync`] first, which finds those that it has.
    /// `is_pending` says whether a write of an object is still in progress.
    pub fn publish(
        &mut self,
        store: &Store,
        cache: &Cache,
        is_pending: &dyn Fn(&ObjectRef) -> bool,
    ) -> Result<Option<(ObjectRef, Write)>> {
        if is_pending(&self.id(cache.messages.get_next_number())) {
            return Ok(None);
        }
        // A node of another version may not know batches.
        let may_batch =
            cache.leases.values().all(|lease| lease.removed || lease.report.version == castctl_api::VERSION);
        let (mut specs, mut after, mut size) = (Vec::new(), self.published, (0, 0));
        while specs.is_empty() || may_batch {
            let id = match store.find_next_unpublished(&self.namespace, after)? {
                Ok(id) => id,
                Err(last) => {
                    self.published = if specs.is_empty() { last } else { self.published };
                    break;
                }
            };
            // The original of a reply may be in this batch, and so have no number yet.
            let Some((spec, lacks_original)) = load_spec(store, id)? else { break };
            let byte_count = json!(spec).to_string().len();
            size = (size.0 + spec.to.len(), size.1 + byte_count);
            if !specs.is_empty() && (lacks_original || size.0 > BATCH_LIMITS.0 || size.1 > BATCH_LIMITS.1) {
                break;
            }
            if byte_count > MAX_OBJECT_BYTES {
                self.reject_oversized(store, id)?;
                return self.publish(store, cache, is_pending);
            }
            self.published = if specs.is_empty() { id - 1 } else { self.published };
            specs.push(spec);
            after = id;
        }
        Ok((!specs.is_empty() && !is_full(cache)).then(|| self.create(cache, &specs)))
    }

    fn reject_oversized(&self, store: &Store, id: i64) -> Result<()> {
        store.run_transaction(Durability::Synced, |store| {
            let cause = format!("message {id} has not left this node: as JSON it is too large for the API server");
            store.add_notice(&castctl_schema::Key::actor(&self.namespace, USER), cause)?;
            store.set_number(id, 0)
        })
    }

    /// The objects to delete. The newest stays, so that no number is used twice.
    pub fn list_expired(
        &self,
        cache: &Cache,
        exists: impl Fn(&str) -> bool,
        now: Timestamp,
    ) -> Vec<(ObjectRef, Write)> {
        let (mut count, mut bytes) = (0, 0);
        let mut is_expired = |number: &i64| {
            let CachedMessage { spec, status, is_read, .. } = &cache.messages.by_number[number];
            let is_old = spec.sent_at.is_none_or(|at| now.duration_since(at) > READ_RETENTION.0);
            if !(*is_read || (is_old && spec.to.iter().all(|to| status.is_read_by(to) || (to != USER && !exists(to)))))
            {
                return false;
            }
            (count, bytes) = (count + 1, bytes + spec.text.len());
            is_old || count > READ_RETENTION.1 || bytes > READ_RETENTION.2
        };
        let objects = cache.messages.objects.iter().rev().skip(1);
        // `all` would skip the later messages of a batch, and `is_expired` must count each one.
        let expired = objects.filter(|(_, object)| object.numbers.iter().filter(|it| !is_expired(it)).count() == 0);
        expired.map(|(name, _)| (self.id(*name), Write::Delete { uid: None })).collect()
    }

    /// Drops our unread copies of Messages that left the cluster while we were away, and so were read elsewhere.
    pub fn drop_stale_copies(&self, store: &Store, cache: &Cache, owns: impl Fn(&str) -> bool) -> Result<()> {
        let stale = |number, to: &str| !cache.messages.by_number.contains_key(&number) && to != USER && !owns(to);
        store.run_transaction(Durability::Written, |store| store.drop_copies(&self.namespace, stale))
    }
}
