//! The controller's state for all actors.
//!
//! An event or a request queues an actor. A pass then decides for it (`decide`), stores its status and intents
//! (`results`), and only after that starts its jobs. No job runs inside the loop, so a slow actor delays no other.

mod approvals;
mod commit;
mod decide;
mod events;
mod notices;
mod requests;
mod results;
mod waiters;

use std::collections::{BTreeMap, BTreeSet};
use std::task::{self, Poll};

use async_trait::async_trait;
use castctl_api::activity::Span;
use castctl_api::control::{Request, Response};
use castctl_api::event::Event;
use castctl_api::spend::Spend;
use castctl_schema::Key;
use castctl_schema::status::Status;
use jiff::Timestamp;
use tokio::task::JoinHandle;

use self::waiters::Waiters;
use super::executor::{DeliveryResult, Executor, OperationClass};
use super::load::{load_inbox, load_planner_state, reload_spend};
use super::plan::{ActorState, Notice, Operation, PlannerState};
use crate::clock::StepDetector;
use crate::kinds::context::{Context, StagedCommit};
use crate::kinds::queue::WorkQueue;
use crate::kinds::reconciler::{NamespaceUpdate, Reconciler};
use crate::mailbox::prompt::DeliveryPrompt;
use crate::model::desired::Desired;
use crate::model::process::ProcessState;
use crate::model::record::{LaunchRecord, Record};
use crate::store::{self, Durability};

/// A pass runs after this many events at the latest.
const MAX_EVENTS_PER_PASS: usize = 256;

/// What the controller tracks for one actor besides the planner's input.
#[derive(Default)]
struct ActorEntry {
    stored_record: Record,
    stored_status: Status,
    in_flight: BTreeSet<OperationClass>,
    /// Its processes must be observed again.
    needs_observation: bool,
    /// The running preflight started before a change that invalidates it.
    is_preflight_outdated: bool,
    /// A watched file has changed. It requires another preflight, but must not delay a launch: a CLI may keep writing.
    files_changed: bool,
    was_available: bool,
}

/// What a pass decided for one actor.
struct ReconcileResult {
    key: Key,
    /// The record before the intents, in case they cannot be stored.
    previous_record: Record,
    status: Status,
    operations: Vec<Operation>,
    /// The text of a delivery.
    prompt: DeliveryPrompt,
    /// The messages to leave for the actor.
    notices: Vec<Notice>,
    /// Storing the result has changed its mail.
    has_new_mail: bool,
}

/// What has happened and is not stored yet. It is kept until a pass has stored it.
#[derive(Default)]
struct PendingWrites {
    notices: Vec<(Key, String)>,
    spends: Vec<(Key, Spend)>,
    task_spends: Vec<(Key, Spend)>,
    spans: Vec<(Key, Span)>,
    /// The last text of each turn that has ended, or why it failed.
    turn_results: Vec<(Key, Result<String, String>)>,
    deliveries: Vec<(Key, DeliveryResult)>,
}

pub struct ActorReconciler {
    executor: Box<dyn Executor>,
    planner_state: PlannerState,
    /// It has the same keys as `planner_state.actors`.
    entries: BTreeMap<Key, ActorEntry>,
    queue: WorkQueue,
    waiters: Waiters,
    step_detector: StepDetector,
    results: Vec<ReconcileResult>,
    pending: PendingWrites,
    /// The actors that the staged commit adds.
    added_actors: BTreeMap<Key, ActorState>,
    is_removing_edits: bool,
    /// How many removals of entries have failed in a row, and when the next is due.
    removal_failure_count: u32,
    removal_retry_at: Option<Timestamp>,
    /// The namespaces that the bridge has not reported yet. Their actors may have been given to another node.
    unsynced_namespaces: BTreeSet<String>,
}

impl ActorReconciler {
    pub fn load(context: &Context, executor: impl Executor + 'static) -> store::Result<Self> {
        let store = &context.store;
        store.run_transaction(Durability::Synced, |store| {
            store.mark_claims_ambiguous().and_then(|()| store.expire_mail(store.now()))
        })?;
        let mut planner_state = load_planner_state(store, context.desired.clone(), executor.list_edits(), None)?;
        planner_state.max_starting = executor.get_max_starting();
        let mut statuses = store.list_statuses()?;
        let build_entry = |(key, actor_state): (&Key, &ActorState)| {
            let (stored_record, stored_status) = (actor_state.record.clone(), statuses.remove(key).unwrap_or_default());
            (key.clone(), ActorEntry { stored_record, stored_status, ..ActorEntry::default() })
        };
        let mut reconciler = Self {
            executor: Box::new(executor),
            entries: planner_state.actors.iter().map(build_entry).collect(),
            planner_state,
            queue: WorkQueue::default(),
            waiters: Waiters::default(),
            step_detector: StepDetector::default(),
            results: Vec::new(),
            pending: PendingWrites::default(),
            added_actors: BTreeMap::new(),
            is_removing_edits: false,
            removal_failure_count: 0,
            removal_retry_at: None,
            unsynced_namespaces: context.node.iter().flat_map(|node| node.namespaces.keys().cloned()).collect(),
        };
        reconciler.queue.extend(reconciler.entries.keys().cloned());
        reconciler.update_remote_actors(context);
        Ok(reconciler)
    }

    fn get_actor_mut(&mut self, key: &Key) -> Option<(&mut ActorState, &mut ActorEntry)> {
        self.planner_state.actors.get_mut(key).zip(self.entries.get_mut(key))
    }

    /// Requires a new preflight before the actor is launched.
    fn invalidate_preflight(&mut self, key: &Key) {
        if let Some((actor_state, entry)) = self.get_actor_mut(key) {
            (actor_state.is_preflight_current, entry.is_preflight_outdated) = (false, true);
            self.queue.enqueue(key);
        }
    }

    /// Reads the actor's next delivery again.
    fn reload_mail(&mut self, context: &Context, key: &Key) {
        if let Some(actor_state) = self.planner_state.actors.get_mut(key)
            && context.store.read_snapshot(|store| load_inbox(store, key, actor_state)).is_ok()
        {
            self.queue.enqueue(key);
        }
    }

    /// Queues the actors of `group` that `is_selected` accepts.
    fn enqueue_members(&mut self, group: &str, is_selected: impl Fn(&ActorState) -> bool) {
        let members = Key::range_in_namespace(&self.planner_state.actors, group);
        self.queue.extend(members.filter(|(_, actor_state)| is_selected(actor_state)).map(|(key, _)| key.clone()));
    }

    fn enqueue_dependents(&mut self, key: &Key) {
        self.enqueue_members(&key.namespace, |other| {
            other.desired.actor().is_some_and(|it| it.depends_on.contains(&key.name))
        });
    }
}

#[async_trait(?Send)]
impl Reconciler for ActorReconciler {
    async fn start(&mut self, context: &mut Context) -> store::Result<()> {
        for key in
            self.executor.find_holders().into_iter().filter(|key| !self.entries.contains_key(key)).collect::<Vec<_>>()
        {
            let message =
                "its holder runs, and state.db has no record of it, because that file was removed; it is stopped";
            context.events.push(Event::warning(context.store.now(), &key, "Unrecorded", message));
            let record = context.store.get_record(&key)?.unwrap_or_default();
            let record = Record { launch: Some(LaunchRecord::default()), ..record };
            self.planner_state.actors.insert(key.clone(), ActorState::new(Desired::Deleted, record));
            self.queue.enqueue(&key);
            self.entries.insert(key, ActorEntry::default());
        }
        self.executor.adopt_actors(&mut self.planner_state, &mut context.environments).await;
        Ok(())
    }

    fn poll_events(&mut self, context: &mut Context, waker: &mut task::Context) -> Poll<()> {
        let mut progress = Poll::Pending;
        for _ in 0..MAX_EVENTS_PER_PASS {
            let Poll::Ready(event) = self.executor.poll_event(waker) else { break };
            self.handle_event(context, event);
            progress = Poll::Ready(());
        }
        progress
    }

    fn handle_request(&mut self, context: &mut Context, request: &Request) -> Option<castctl_api::Result<Response>> {
        match request {
            Request::Mail(request) => Some(self.handle_mail(context, request).map(Response::Mail)),
            Request::Restart { actor, now, new_session } => {
                Some(self.request_restart(context, actor, *now, *new_session).map(|()| Response::Done))
            }
            Request::Wake(actor) => {
                self.planner_state.actors.entry(actor.clone()).and_modify(|it| it.record.is_hibernated = false);
                self.queue.enqueue(actor);
                Some(Ok(Response::Done))
            }
            _ => None,
        }
    }

    fn handle_namespace_update(&mut self, context: &mut Context, update: &NamespaceUpdate) -> store::Result<()> {
        for (key, peer) in &update.peers {
            let known = self.planner_state.remote_actors.get_mut(key);
            if known.is_some_and(|known| std::mem::replace(known, peer.clone()).is_up() != peer.is_up()) {
                self.enqueue_dependents(key);
            }
        }
        for key in &update.changed_inboxes {
            self.reload_mail(context, key);
            context.changed.insert(key.clone());
        }
        if self.unsynced_namespaces.remove(&update.namespace) || update.has_new_spend {
            self.enqueue_members(&update.namespace, |_| true);
        }
        if update.has_new_spend { reload_spend(&context.store, &mut self.planner_state) } else { Ok(()) }
    }

    fn resync(&mut self, context: &mut Context) {
        self.planner_state.edits = self.executor.list_edits();
        // A holder that hangs keeps its connection open.
        self.entries.values_mut().for_each(|entry| entry.needs_observation = true);
        for key in self.entries.keys().cloned().collect::<Vec<_>>() {
            self.invalidate_preflight(&key);
            self.reload_mail(context, &key);
        }
        let expire = |store: &store::Store| store.expire_mail(store.now()).and_then(|()| store.expire_activity());
        if let Err(error) = context.store.run_transaction(Durability::Written, expire) {
            tracing::warn!("{error}");
        }
    }

    fn stage_commit(&mut self, context: &Context, staged: &mut StagedCommit) -> castctl_api::Result<()> {
        Ok(self.load_added_actors(context, staged)?)
    }

    fn write_commit(&self, context: &Context, staged: &StagedCommit) -> store::Result<()> {
        self.mark_purged_actors(context, staged.commit)
    }

    fn apply_commit(&mut self, context: &mut Context, staged: &StagedCommit) -> Option<JoinHandle<()>> {
        self.update_desired_actors(context, staged);
        self.distribute_secrets(context, staged)
    }

    fn plan(&mut self, context: &mut Context, now: Timestamp) -> Option<Durability> {
        if !context.is_stopping {
            self.decide_queued(context, now);
        }
        self.get_required_durability()
    }

    fn write_results(&mut self, context: &Context) -> store::Result<()> {
        self.pending.write(context)?;
        self.write_decisions(context)
    }

    fn start_operations(&mut self, context: &mut Context) {
        if context.store_error.is_some() {
            self.discard_results();
        } else {
            self.act_on_results(context);
        }
        self.remove_unused_edits(context.store.now());
    }

    fn next_deadline(&self) -> Option<Timestamp> {
        self.queue.next_deadline().into_iter().chain(self.removal_retry_at).min()
    }

    fn has_synced(&self, group: &str) -> bool {
        Key::range_in_namespace(&self.planner_state.actors, group).all(|(_, actor_state)| {
            actor_state.process_state != ProcessState::Unobserved
                && (actor_state.is_preflight_current || actor_state.desired.actor().is_none())
        })
    }

    fn is_tracking(&self, key: &Key) -> bool {
        self.entries.contains_key(key)
    }

    /// A delivery that is interrupted becomes ambiguous.
    fn has_critical_operations(&self) -> bool {
        self.entries.values().any(|entry| entry.in_flight.contains(&OperationClass::Mail))
    }
}
