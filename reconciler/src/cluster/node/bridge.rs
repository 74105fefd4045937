//! Keeps the controller's store and one namespace of the cluster alike.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use castctl_api::spend::{Spend, to_utc_date};
use castctl_schema::status::Status;
use castctl_schema::{Key, Kind, Object, Objects};
use jiff::Timestamp;
use tokio::sync::{broadcast, mpsc, watch};
use tokio::task::spawn_local;

use super::Node;
use super::answers::AnswerForwarder;
use super::feasibility::{self, FeasibilityChecker};
use super::members::list_member_writes;
use super::writer::Writer;
use crate::cluster::api::{ObjectRef, Resource, WatchEvent};
use crate::cluster::cache::{Cache, Changes};
use crate::cluster::lease::MoveChecks;
use crate::cluster::mail::{self, MessageReplicator, Synced};
use crate::cluster::merges::MergeReplicator;
use crate::cluster::pacing::pause_after_work;
use crate::cluster::placement::NamespaceSnapshot;
use crate::cluster::tasks::TaskReplicator;
use crate::cluster::validation::ValidatedObjects;
use crate::cluster::{Error, Result, events};
use crate::controller::handle::{ClusterMemberChanges, ClusterUpdate};
use crate::kinds::reconciler::NamespaceUpdate;
use crate::model::commit::Commit;
use crate::model::peer::{Peer, Peers};
use crate::store::{Durability, Store};

/// Objects are applied one by one, and are debounced: after this pause between them, or this long after the
/// first. A Group or Runtime gets longer, since it may make sense only with the Actors that follow.
const ACTOR_DEBOUNCE: (Duration, Duration) = (Duration::from_millis(100), Duration::from_secs(2));
const TEAM_DEBOUNCE: (Duration, Duration) = (Duration::from_secs(1), Duration::from_mins(1));

pub(super) struct Bridge {
    node: Rc<Node>,
    namespace: String,
    store: Store,
    cache: Cache,
    team: ValidatedObjects,
    replicator: MessageReplicator,
    tasks: TaskReplicator,
    merges: MergeReplicator,
    member_changes: watch::Receiver<ClusterMemberChanges>,
    answers: AnswerForwarder,
    writer: Writer,
    /// What was last sent to the controller.
    copy: Objects,
    peers: Peers,
    spent: BTreeMap<String, Spend>,
    sync_error: Option<String>,
    is_chat_host: bool,
    /// The stored statuses, and whether all must be read again.
    local: (BTreeMap<Key, Status>, bool),
    /// When a manifest last changed.
    edited: Instant,
    /// When the first one did that `team` lacks, and its debounce intervals.
    debounce: Option<(Instant, (Duration, Duration))>,
    /// Since when the API server has not been followed.
    disconnected_since: Option<Instant>,
    is_synced: Rc<Cell<bool>>,
    feasibility: FeasibilityChecker,
    /// For the task that renews the Lease.
    move_checks: watch::Sender<MoveChecks>,
    last_event: i64,
}

fn build_snapshot<'a>(bridge: &'a Bridge, mail: &'a Synced) -> NamespaceSnapshot<'a> {
    NamespaceSnapshot {
        local_node: &bridge.node.options,
        holder: &bridge.node.holder,
        namespace: &bridge.namespace,
        cache: &bridge.cache,
        team: &bridge.team,
        edited: bridge.edited,
        local_objects: &bridge.copy,
        local: &bridge.local.0,
        fits: &bridge.feasibility.feasible,
        launch_errors: &bridge.feasibility.launch_errors,
        unshared: &mail.unshared,
        mailbox_is_full: mail::is_full(&bridge.cache),
        is_writer_saturated: bridge.writer.is_saturated(),
        clock: Instant::now(),
        now: Timestamp::now(),
    }
}

impl Bridge {
    /// It keeps `is_synced` true while it follows the API server.
    pub fn new(
        node: Rc<Node>,
        namespace: &str,
        is_synced: Rc<Cell<bool>>,
        move_checks: watch::Sender<MoveChecks>,
    ) -> Result<Self> {
        let store = Store::open(&node.home)?;
        Ok(Self {
            namespace: namespace.into(),
            cache: Cache::default(),
            team: ValidatedObjects::default(),
            replicator: MessageReplicator::new(namespace, false),
            tasks: TaskReplicator::new(namespace, &node.options.name),
            merges: MergeReplicator::new(namespace),
            member_changes: node.controller.watch_member_changes(),
            answers: AnswerForwarder::default(),
            writer: Writer::new(node.api.clone()),
            copy: store.list_objects(Some(namespace))?,
            peers: Peers::new(),
            spent: BTreeMap::new(),
            sync_error: Some(String::new()),
            is_chat_host: false,
            local: (BTreeMap::new(), true),
            edited: Instant::now(),
            debounce: None,
            disconnected_since: Some(Instant::now()),
            is_synced,
            feasibility: FeasibilityChecker::new(),
            move_checks,
            last_event: store.get_last_event_id()?,
            store,
            node,
        })
    }

    pub async fn run(mut self) -> Error {
        let (sender, mut watch_events) = mpsc::unbounded_channel();
        for resource in Resource::TEAM.into_iter().chain([Resource::Message]) {
            spawn_local(self.node.api.clone().watch(resource, self.namespace.clone(), sender.clone()));
        }
        let (mut changes, mut batch, mut requeue_at) = (self.node.controller.subscribe(), Vec::new(), None::<Instant>);
        loop {
            let far = Instant::now() + feasibility::RECHECK_INTERVAL;
            tokio::select! {
                _ = watch_events.recv_many(&mut batch, usize::MAX) => {}
                changed = changes.recv() => self.read_statuses(changed.ok()),
                Some(()) = self.feasibility.next() => {}
                Ok(()) = self.member_changes.changed() => {}
                () = self.writer.retry() => {}
                () = tokio::time::sleep_until(requeue_at.unwrap_or(far).min(far).into()) => {}
            }
            let started_at = Instant::now();
            batch.extend(std::iter::from_fn(|| watch_events.try_recv().ok()));
            self.handle_event(&mut batch);
            requeue_at = match self.step(&mut changes).await {
                Ok(requeue_at) => requeue_at,
                Err(error @ Error::Conflict(_)) => return error,
                Err(error) => {
                    tracing::warn!(namespace = self.namespace, "{error}");
                    Some(Instant::now() + Duration::from_secs(5))
                }
            };
            pause_after_work(started_at, 1).await;
        }
    }

    fn handle_event(&mut self, watch_events: &mut Vec<WatchEvent>) {
        let mut changes = Changes::default();
        watch_events.drain(..).for_each(|event| self.cache.apply_watch_event(event, &mut changes));
        changes.ids.iter().for_each(|id| self.writer.mark_observed(id));
        self.replicator.mark_dirty(&changes);
        self.tasks.mark_dirty(&changes);
        self.merges.mark_dirty(&changes);
        if let Some(&widest) = changes.manifests.first().filter(|kind| !kind.is_work()) {
            self.edited = Instant::now();
            let (_, times) = self.debounce.get_or_insert((self.edited, ACTOR_DEBOUNCE));
            if widest != Kind::Actor {
                *times = TEAM_DEBOUNCE;
            }
        }
    }

    /// None means that any may have changed.
    fn read_statuses(&mut self, changed: Option<Vec<Key>>) {
        self.local.1 |= changed.as_ref().is_none_or(Vec::is_empty);
        for key in
            changed.into_iter().flatten().filter(|key| key.namespace == self.namespace && key.kind == Kind::Actor)
        {
            match self.store.get_status(&key) {
                Ok(Some(status)) => drop(self.local.0.insert(key, status)),
                Ok(None) => drop(self.local.0.remove(&key)),
                Err(_) => self.local.1 = true,
            }
        }
    }

    fn read_pending_changes(&mut self, changes: &mut broadcast::Receiver<Vec<Key>>) -> Result<()> {
        while !changes.is_empty() {
            self.read_statuses(changes.try_recv().ok());
        }
        if self.local.1 {
            let ours = self.store.list_statuses()?.into_iter().filter(|(key, _)| key.namespace == self.namespace);
            self.local = (ours.collect(), false);
        }
        Ok(())
    }

    async fn send_update(&self, commit: Commit, details: NamespaceUpdate) -> Result<()> {
        let details = NamespaceUpdate { namespace: self.namespace.clone(), ..details };
        let update = ClusterUpdate { commit, details, sync_error: self.cache.last_error() };
        self.node.controller.send_update(update).await.map_err(Error::Controller)
    }

    /// Returns when it must be called again, if nothing happens before.
    async fn step(&mut self, changes: &mut broadcast::Receiver<Vec<Key>>) -> Result<Option<Instant>> {
        if !self.cache.has_synced(&Resource::TEAM) || !self.cache.has_synced(&[Resource::Message]) {
            return self.handle_disconnect().await.map(|()| None);
        }
        let returned = self.disconnected_since.take().inspect(|then| {
            self.cache.extend_leases(*then);
            self.writer.clear_pending();
        });
        let debounce_deadline = self.debounce.map(|(first, (pause, most))| (self.edited + pause).min(first + most));
        if returned.is_some() || debounce_deadline.is_some_and(|at| at <= Instant::now()) {
            (self.team, self.debounce, self.feasibility) =
                (ValidatedObjects::from_cache(&self.cache), None, FeasibilityChecker::new());
        }
        self.handle_name_conflict(changes).await?;
        self.is_synced.set(true);

        let (cache, me) = (&self.cache, self.node.options.name.as_str());
        let owns = |name: &str| cache.is_claimed_by(&Key::actor(&self.namespace, name), me, &self.node.holder);
        let mail = self.replicator.sync(&self.store, cache, owns)?;
        if returned.is_some() {
            self.replicator.drop_stale_copies(&self.store, cache, owns)?;
        }
        let has_task_writes = self.tasks.sync(&self.store, cache, &self.copy)?;
        let has_merge_writes = self.merges.sync(&self.store, cache, &self.copy)?;
        let has_task_writes = has_task_writes || has_merge_writes;
        self.update_controller(
            &mail,
            NamespaceUpdate { has_task_writes, has_merge_writes, ..NamespaceUpdate::default() },
        )
        .await?;
        self.read_pending_changes(changes)?;
        self.answers.forward_answers(&self.node.home, &self.cache, &self.local.0);

        let snapshot = build_snapshot(self, &mail);
        let (decided, mut writes) = (snapshot.decide(), Vec::new());
        let move_checks = snapshot.collect_move_checks();
        if *self.move_checks.borrow() != move_checks {
            self.move_checks.send_replace(move_checks);
        }
        if snapshot.is_leader() {
            let exists = |name: &str| self.team.objects.contains_key(&Key::actor(&self.namespace, name));
            writes.extend(self.replicator.list_expired(&self.cache, exists, snapshot.now));
        }
        if self.copy.contains_key(&Key::group(&self.namespace)) {
            writes.extend(self.replicator.publish(&self.store, &self.cache, &|id| self.writer.is_pending(id))?);
        }
        writes.extend(self.tasks.list_writes(&self.store, &self.cache)?);
        writes.extend(self.merges.list_writes(&self.store, &self.cache)?);
        if let Some(changes) = self.member_changes.borrow().get(&self.namespace).filter(|_| self.debounce.is_none()) {
            writes.extend(list_member_writes(&self.cache, changes));
        }
        writes.extend(mail.writes);
        writes.extend(decided.writes.into_iter().map(|(key, write)| (ObjectRef::from_key(&key), write)));
        for (number, event) in self.store.list_events(self.last_event, Some(&self.namespace), None)? {
            self.last_event = number;
            writes.extend(events::build_write(&self.cache, &self.node.options.name, number, &event));
        }
        for (id, write) in writes {
            self.writer.write(id, write);
        }
        self.feasibility.start_checks(&self.node, &self.team.objects, &decided.to_try);
        Ok([decided.requeue_at, mail.requeue_at, debounce_deadline.filter(|_| self.debounce.is_some())]
            .into_iter()
            .flatten()
            .min())
    }

    /// Nothing is changed while the API server cannot be followed, but nothing is known of the other nodes either.
    async fn handle_disconnect(&mut self) -> Result<()> {
        self.disconnected_since.get_or_insert_with(Instant::now);
        self.is_synced.set(false);
        let sync_error = self.cache.last_error();
        if let Some(cause) = sync_error.as_ref().filter(|_| sync_error != self.sync_error) {
            tracing::warn!(namespace = self.namespace, "{cause}; the agents run on from this node's copy");
            let peers = self.peers.keys().map(|key| (key.clone(), Peer::default())).collect();
            self.send_update(Commit::default(), NamespaceUpdate { peers, ..NamespaceUpdate::default() }).await?;
            (self.peers, self.sync_error) = (Peers::new(), sync_error);
        }
        Ok(())
    }

    /// If another machine has this node's name, stops the actors here, since they run there, and fails.
    async fn handle_name_conflict(&mut self, changes: &mut broadcast::Receiver<Vec<Key>>) -> Result<()> {
        let name = self.node.options.name.clone();
        if self
            .cache
            .lease(&self.namespace, &name)
            .is_none_or(|it| it.removed || it.holder_identity == self.node.holder)
        {
            return Ok(());
        }
        let commit = Commit { remove: self.copy.keys().cloned().collect(), ..Commit::default() };
        self.send_update(commit, NamespaceUpdate::default()).await?;
        while self.read_pending_changes(changes).map(|()| !self.local.0.is_empty())? {
            self.read_statuses(changes.recv().await.ok());
        }
        Err(Error::Conflict(format!(
            "in namespace {}, node `{name}` is another machine or state directory; choose another name, or if that one is gone, run `castctl nodes remove {name}`",
            self.namespace
        )))
    }

    async fn update_controller(&mut self, mail: &Synced, mut update: NamespaceUpdate) -> Result<()> {
        let (snapshot, mut commit) = (build_snapshot(self, mail), Commit::default());
        for (key, object) in &self.team.objects {
            let placement = Some(snapshot.compute_placement(key));
            let is_same = |old: &Arc<Object>| {
                (&old.metadata, &old.placement, &old.spec, old.suspended)
                    == (&object.metadata, &placement, &object.spec, object.suspended)
            };
            // While its move is held, an Actor keeps its old spec, since the new one may suit only the other node.
            if !self.copy.get(key).is_some_and(is_same) && snapshot.find_move_blocker(key).is_none() {
                commit.put.push(Arc::new(Object {
                    placement: placement.clone(),
                    origin: None,
                    ..Object::clone(object)
                }));
            }
            if let Some(entry) = self
                .cache
                .objects
                .get(key)
                .filter(|_| key.kind == Kind::Actor && placement.is_some_and(|it| !it.is_local))
            {
                let peer = Peer::from_status(&snapshot.compute_effective_status(key, entry));
                update.peers.extend((self.peers.get(key) != Some(&peer)).then(|| (key.clone(), peer)));
            }
        }
        commit.remove = self.copy.keys().filter(|key| !self.team.objects.contains_key(key)).cloned().collect();
        update.changed_inboxes = mail.touched.iter().map(|name| Key::actor(&self.namespace, name)).collect();
        let others = self.cache.leases.iter().filter(|((_, node), _)| *node != self.node.options.name);
        for ((_, node), (today, spend)) in others.filter_map(|(key, lease)| Some((key, lease.report.daily_spend?))) {
            if today == to_utc_date(snapshot.now) && self.spent.get(node) != Some(&spend) {
                self.store.run_transaction(Durability::Written, |store| {
                    store.set_node_spend(&self.namespace, node, today, spend)
                })?;
                update.has_new_spend = true;
            }
        }
        let (put, remove, peers) = (commit.put.clone(), commit.remove.clone(), update.peers.clone());
        let is_chat_host = snapshot.is_chat_host();
        update.is_chat_host = is_chat_host;
        let unchanged = put.is_empty()
            && is_chat_host == self.is_chat_host
            && remove.is_empty()
            && peers.is_empty()
            && update.changed_inboxes.is_empty()
            && !update.has_task_writes
            && !update.has_new_spend;
        if unchanged && self.sync_error.is_none() {
            return Ok(());
        }
        self.send_update(commit, update).await?;
        self.is_chat_host = is_chat_host;
        if self.sync_error.take().is_some() {
            tracing::info!(namespace = self.namespace, "synced with the API server");
        }
        self.spent = self
            .cache
            .leases
            .iter()
            .filter_map(|((_, node), it)| Some((node.clone(), it.report.daily_spend?.1)))
            .collect();
        self.copy.extend(put.into_iter().map(|object| (object.key(), object)));
        self.copy.retain(|key, _| remove.binary_search(key).is_err());
        self.peers.extend(peers);
        self.peers.retain(|key, _| self.copy.get(key).is_some_and(|object| object.is_remote()));
        Ok(())
    }
}
