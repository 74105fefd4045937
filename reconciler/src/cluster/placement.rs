//! Decides what one node writes to the cluster: claims, finalizers and statuses. It is a function of values.
//!
//! An Actor runs where `status.node` says. A node sets that field only if nobody has changed the Actor since it was
//! seen empty, and clears it only once the processes are gone, so no Actor runs twice.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use castctl_schema::status::{Claim, Condition, ConditionType, Reason, Status, StatusError};
use castctl_schema::{Key, Kind, Objects, Placement};
use jiff::Timestamp;

use super::api::{Resource, Write};
use super::cache::{Cache, Entry};
use super::lease::{Lease, select_chat_host};
use super::node_options::NodeOptions;
use super::validation::ValidatedObjects;
use crate::model::health::{self, Health};

/// Objects are applied and deleted one by one. So a fault counts, and a Group's deletion cascades, only once the manifests
/// are unchanged for this long. `kubectl delete -f` fails on an object that is already gone.
const DEBOUNCE_INTERVAL: Duration = Duration::from_millis(1500);
/// An Actor is first left to the node that its name picks, which spreads a team evenly.
const PREFERRED_NODE_TIMEOUT: Duration = Duration::from_secs(2);
/// With no claim in the namespace for this long, an unclaimed Actor needs a person.
const UNSCHEDULABLE_TIMEOUT: Duration = Duration::from_secs(5);
const DELETION_BATCH_SIZE: usize = 64;

/// All that a node knows of one namespace.
pub(super) struct NamespaceSnapshot<'a> {
    pub local_node: &'a NodeOptions,
    pub holder: &'a str,
    pub namespace: &'a str,
    pub cache: &'a Cache,
    pub team: &'a ValidatedObjects,
    /// When a manifest last changed.
    pub edited: Instant,
    /// The controller's copy of the objects.
    pub local_objects: &'a Objects,
    /// The actors that may have processes here.
    pub local: &'a BTreeMap<Key, Status>,
    /// Whether this machine has an Actor's runtime and directory, where that has been checked.
    pub fits: &'a BTreeMap<Key, bool>,
    /// What would keep an Actor from starting on this machine, where that has been checked.
    pub launch_errors: &'a BTreeMap<Key, Option<StatusError>>,
    /// The actors whose deliveries the cluster does not have yet.
    pub unshared: &'a BTreeSet<String>,
    pub mailbox_is_full: bool,
    pub is_writer_saturated: bool,
    pub clock: Instant,
    pub now: Timestamp,
}

#[derive(Default)]
pub(super) struct PlacementDecision {
    pub writes: Vec<(Key, Write)>,
    /// Actors that this node would claim, or accept from another node, if they fit it.
    pub to_try: Vec<Key>,
    /// When time alone will change this.
    pub requeue_at: Option<Instant>,
}

impl PlacementDecision {
    fn check_deadline(&mut self, deadline: Instant, clock: Instant) -> bool {
        if clock < deadline {
            self.requeue_at = Some(self.requeue_at.map_or(deadline, |known| known.min(deadline)));
        }
        clock >= deadline
    }
}

fn is_starting(status: &Status) -> bool {
    status.condition(ConditionType::Ready).is_some_and(|ready| ready.reason == Reason::Starting)
}

impl NamespaceSnapshot<'_> {
    fn list_live_nodes(&self) -> impl Iterator<Item = (&str, &Lease)> {
        self.cache.leases.iter().filter(|(_, it)| it.is_live(self.clock)).map(|((_, node), it)| (node.as_str(), it))
    }

    /// Whether this node's Lease is current, so that other nodes trust its statuses.
    fn is_live(&self) -> bool {
        self.list_live_nodes().any(|(node, lease)| node == self.local_node.name && lease.holder_identity == self.holder)
    }

    /// The live node with the first name. Two that disagree for a moment write the same things.
    pub fn is_leader(&self) -> bool {
        self.is_live() && self.list_live_nodes().next().is_some_and(|(node, _)| node == self.local_node.name)
    }

    /// Whether this node runs the Group's bridge to a chat.
    pub fn is_chat_host(&self) -> bool {
        let key = Key::group(self.namespace);
        let is_valid = self.team.errors.get(&key).is_none_or(|error| !error.blocks_launch);
        let telegram = self.team.objects.get(&key).and_then(|object| object.group()?.telegram.as_ref());
        let host = telegram.and_then(|telegram| select_chat_host(telegram, self.list_live_nodes()));
        is_valid && self.is_live() && host.is_some_and(|(node, _)| node == self.local_node.name)
    }

    pub fn compute_effective_status(&self, key: &Key, entry: &Entry) -> Status {
        let is_live = |node| self.cache.lease(self.namespace, node).is_some_and(|lease| lease.is_live(self.clock));
        self.team.compute_effective_status(key, entry, entry.node().is_some_and(|node| !is_live(node)), self.now)
    }

    fn is_leaving(&self, key: &Key) -> bool {
        let is_pinned_away = self.get_pinned_node(key).is_some_and(|node| node != self.local_node.name);
        !self.team.objects.contains_key(key) || (is_pinned_away && self.find_move_blocker(key).is_none())
    }

    pub fn is_claimed_here(&self, key: &Key) -> bool {
        self.cache.is_claimed_by(key, &self.local_node.name, self.holder)
    }

    pub fn runs_here(&self, key: &Key) -> bool {
        self.local_objects.get(key).is_some_and(|object| !object.is_remote())
    }

    /// The placement in the controller's copy of an object.
    pub fn compute_placement(&self, key: &Key) -> Placement {
        let admission_error = self.team.errors.get(key).filter(|it| it.blocks_launch).map(|it| it.cause.clone());
        let Some(entry) = self.cache.objects.get(key).filter(|_| key.kind == Kind::Actor) else {
            return Placement {
                admission_error: admission_error.filter(|_| matches!(key.kind, Kind::ActorSet | Kind::Schedule)),
                ..Placement::default()
            };
        };
        let is_own = self.is_claimed_here(key) && !self.is_leaving(key);
        let may_start = entry.node() == Some(&self.local_node.name) && entry.has_finalizer() && self.is_live();
        let here = is_own && (self.runs_here(key) || may_start);
        Placement {
            node: entry.status.claim.node.clone(),
            is_local: here,
            moved: here && entry.status.claim.last_node.as_ref().is_some_and(|last| *last != self.local_node.name),
            admission_error: admission_error.filter(|_| here),
        }
    }

    pub fn decide(&self) -> PlacementDecision {
        let mut decided = PlacementDecision::default();
        for (_, lease) in self.list_live_nodes() {
            decided.check_deadline(lease.observed_at + lease.duration, self.clock);
        }
        let is_debounced = decided.check_deadline(self.edited + DEBOUNCE_INTERVAL, self.clock);
        let (is_leader, group) = (self.is_leader(), self.cache.objects.get(&Key::group(self.namespace)));
        let actors: BTreeMap<_, _> = (self.cache.objects.iter())
            .filter(|(key, _)| is_leader && key.kind == Kind::Actor)
            .map(|(key, entry)| (key.clone(), self.compute_effective_status(key, entry)))
            .collect();
        for (key, entry) in self.cache.objects.iter().filter(|(key, entry)| self.team.covers(key, entry)) {
            let write = match (key.kind, entry.node()) {
                // Deleting needs no leader, since no Lease can be renewed in a namespace that is being deleted.
                (kind, _) if kind != Kind::Group && !entry.is_deleting() && group.is_some_and(Entry::is_deleting) => {
                    is_debounced.then(|| entry.build_deletion())
                }
                (Kind::Group, _) if entry.is_deleting() => {
                    let mut work = self.cache.tasks.iter().chain(&self.cache.merges).peekable();
                    let has_work = work.peek().is_some();
                    decided.writes.extend(
                        work.filter(|_| is_debounced)
                            .take(DELETION_BATCH_SIZE)
                            .map(|(key, entry)| (key.clone(), entry.build_deletion())),
                    );
                    let emptied = !has_work && self.cache.objects.keys().all(|other| other.kind == Kind::Group);
                    entry.with_finalizer(false).filter(|_| emptied)
                }
                _ if self.team.errors.contains_key(key) && !is_debounced => None,
                (Kind::Actor, Some(node)) if node == self.local_node.name => self.reconcile_own_actor(key, entry),
                (Kind::Actor, Some(node)) => {
                    is_leader.then(|| self.reconcile_remote_actor(key, entry, node, &mut decided)).flatten()
                }
                (Kind::Actor, None) if entry.is_deleting() => entry.with_finalizer(false),
                (Kind::Actor, None) => self.reconcile_unclaimed_actor(key, entry, &mut decided),
                _ if !is_leader => None,
                (Kind::Group, _) if key.name == self.namespace && !entry.has_finalizer() => entry.with_finalizer(true),
                _ => self.build_summary_write(key, entry, &actors, is_debounced),
            };
            decided.writes.extend(write.map(|write| (key.clone(), write)));
        }
        decided.to_try.extend(self.list_incoming_actors().filter(|key| !self.fits.contains_key(key)).cloned());
        decided
    }

    fn build_summary_write(
        &self,
        key: &Key,
        entry: &Entry,
        actors: &BTreeMap<Key, Status>,
        is_debounced: bool,
    ) -> Option<Write> {
        let mut status = self.team.aggregate_status(self.cache, key, actors, self.list_live_nodes(), self.now);
        if self.mailbox_is_full && key.kind == Kind::Group {
            let cause = "the namespace holds as much unread mail as it may, so new mail waits on its sender's node";
            status.conditions.push(Condition::new(ConditionType::MessagesHeld, true, Reason::MailboxFull, cause));
            status.set_transition_times(&entry.status, self.now);
        }
        // More of its Actors may be on their way.
        let is_early = key.kind == Kind::Group && !is_debounced && status.is(ConditionType::Ready);
        entry.with_status(&status).filter(|_| !is_early)
    }

    /// `status` as this node reports it of the manifests that it has checked.
    fn build_status_write(&self, key: &Key, entry: &Entry, status: &Status, claim: Claim) -> Option<Write> {
        let mut status = Status {
            observed_generation: entry.object.metadata.generation,
            claim: Claim { observed_team: Some(self.team.digest(key)), ..claim },
            ..status.clone()
        };
        if let Some(fault) = self.team.errors.get(key) {
            status = health::override_health(&status, Health::Stalled, Reason::InvalidSpec, &fault.cause, self.now);
        }
        status.set_transition_times(&entry.status, self.now);
        entry.with_status(&status)
    }

    fn reconcile_own_actor(&self, key: &Key, entry: &Entry) -> Option<Write> {
        let (leaving, local) = (self.is_leaving(key), self.local.get(key));
        let mut claim = entry.status.claim.clone();
        match local {
            None if leaving && entry.is_deleting() => entry.with_finalizer(false),
            None if leaving => entry.build_release().filter(|_| !self.unshared.contains(&key.name)),
            _ if !self.is_live() => None,
            _ if !leaving && !entry.has_finalizer() => entry.with_finalizer(true),
            Some(status) if leaving => {
                let cause = if entry.is_deleting() { "it is being stopped" } else { "it is being stopped, to move" };
                self.build_status_write(
                    key,
                    entry,
                    &health::override_health(status, Health::Reconciling, Reason::Stopping, cause, self.now),
                    claim,
                )
            }
            // It would be outdated before it is written, and a missing status also means not Ready.
            Some(status) if self.is_writer_saturated && entry.status.conditions.is_empty() && is_starting(status) => {
                None
            }
            Some(status) if self.runs_here(key) => {
                claim
                    .last_node
                    .take_if(|_| status.actor.as_ref().is_some_and(|it| it.pid.is_some() || it.last_exit.is_some()));
                self.build_status_write(key, entry, &self.add_move_blocker(key, status), claim)
            }
            _ if self.team.errors.contains_key(key) => self.build_status_write(key, entry, &Status::default(), claim),
            _ => None,
        }
    }

    /// The leader's part in another node's Actor: to say so if that node is silent, and to free it if it was removed.
    fn reconcile_remote_actor(
        &self,
        key: &Key,
        entry: &Entry,
        node: &str,
        decided: &mut PlacementDecision,
    ) -> Option<Write> {
        // A node that lives makes its Lease again within this time.
        let removed_by = match self.cache.lease(self.namespace, node) {
            Some(lease) if lease.is_live(self.clock) => return None,
            Some(lease) => lease.removed.then(|| lease.observed_at + lease.duration),
            None => self.cache.listed.get(&Resource::Lease).map(|since| *since + self.local_node.lease),
        };
        if removed_by.is_some_and(|deadline| decided.check_deadline(deadline, self.clock)) {
            return entry.build_release();
        }
        entry.with_status(&self.compute_effective_status(key, entry))
    }

    fn reconcile_unclaimed_actor(&self, key: &Key, entry: &Entry, decided: &mut PlacementDecision) -> Option<Write> {
        let kept = Claim { last_node: entry.status.claim.last_node.clone(), ..Claim::default() };
        let Some(constraints) = self.team.node_constraints.get(key).filter(|_| !self.team.errors.contains_key(key))
        else {
            return self.build_status_write(key, entry, &Status::default(), kept).filter(|_| self.is_leader());
        };
        let waited_from = entry.since.max(self.edited).max(self.cache.claimed.unwrap_or(entry.since));
        let candidates = || {
            self.list_live_nodes()
                .filter(|(node, it)| constraints.admits(node, &it.report.labels))
                .map(|(node, _)| node)
        };
        if self.is_live() && candidates().any(|node| node == self.local_node.name) && !self.local.contains_key(key) {
            let picked =
                candidates().max_by_key(|node| *blake3::hash(format!("{node}/{}", key.name).as_bytes()).as_bytes());
            let fits = if constraints.node.is_some() { Some(&true) } else { self.fits.get(key) };
            // While the other nodes are working through their share, it is left to them.
            let preference_deadline = waited_from + PREFERRED_NODE_TIMEOUT;
            match fits {
                _ if picked != Some(&self.local_node.name)
                    && !decided.check_deadline(preference_deadline, self.clock) => {}
                None => decided.to_try.push(key.clone()),
                Some(true) => {
                    let claim = Claim { node: Some(self.local_node.name.clone()), ..kept };
                    return entry.with_status(&Status { claim, ..Status::default() });
                }
                Some(false) => {}
            }
        }
        if !self.is_leader() || !decided.check_deadline(waited_from + UNSCHEDULABLE_TIMEOUT, self.clock) {
            return None;
        }
        let cause = match candidates().collect::<Vec<_>>().join(", ") {
            names if names.is_empty() || constraints.node.is_some() => constraints.describe_unmet(),
            names => format!("none of these nodes has both its runtime and its directory: {names}"),
        };
        let status = health::override_health(&Status::default(), Health::Stalled, Reason::Unplaced, &cause, self.now);
        entry.with_finalizer(false).or_else(|| self.build_status_write(key, entry, &status, kept))
    }
}
