//! The first part of a pass: records what was observed of each queued actor, and runs the planner for it.

use std::collections::{BTreeMap, BTreeSet};

use castctl_api::event::Event;
use castctl_api::holder::{ExitReason, TurnEvent, TurnEventKind};
use castctl_api::plan::{Action, Step};
use castctl_api::spend::{Spend, to_utc_date};
use castctl_schema::status::{ConditionType, Reason, Status};
use castctl_schema::{Key, USER};
use jiff::{SignedDuration, Timestamp};

use super::notices::UNREAD_FAILURE;
use super::{ActorReconciler, ReconcileResult};
use crate::kinds::actor::executor::{Job, OperationClass};
use crate::kinds::actor::plan::status::build_actor_status;
use crate::kinds::actor::plan::{
    self, ActorState, Decision, Interruption, ObservedChanges, Operation, PlannerState, Rollouts,
};
use crate::kinds::context::Context;
use crate::mailbox::format_failure_notice;
use crate::mailbox::prompt::DeliveryPrompt;
use crate::model::health::{Health, HealthStatus};
use crate::model::process::ProcessState;

/// After an observation has failed, it is repeated at this interval.
const OBSERVE_RETRY_INTERVAL: SignedDuration = SignedDuration::from_secs(2);

/// Whether a change to the actors `names` may let this one be launched or restarted.
fn is_waiting_for(actor_state: &ActorState, names: &BTreeSet<&String>) -> bool {
    let is_pending = actor_state.record.pending_since.is_some() && !actor_state.record.stopping;
    (is_pending || actor_state.process_state.alive().is_none())
        && actor_state.desired.actor().is_some_and(|actor| actor.depends_on.iter().any(|name| names.contains(name)))
}

/// The events that announce `operation`, one for each step that it executes.
fn build_operation_events(key: &Key, operation: &Operation, steps: &[Step], now: Timestamp) -> Vec<Event> {
    let (reason, actions): (_, &[_]) = match operation {
        Operation::Install(_) => ("Installing", &[Action::Install]),
        Operation::Repair(_) => ("Repairing", &[Action::RepairMcp, Action::Trust]),
        Operation::Worktree(_) => ("Preparing", &[Action::Worktree]),
        Operation::Setup(_) => ("Preparing", &[Action::Setup]),
        Operation::Launch => ("Launching", &[Action::Launch]),
        Operation::Stop { .. } | Operation::KillOrphans => ("Stopping", &[Action::Stop, Action::Restart]),
        Operation::Remind => return vec![Event::normal(now, key, "Reminded", "it is idle with unread messages")],
        Operation::FailUnread => return vec![Event::warning(now, key, "MessagesUnread", UNREAD_FAILURE)],
        _ => return Vec::new(),
    };
    let steps = steps.iter().filter(|step| actions.contains(&step.action));
    steps.map(|step| Event::normal(now, key, reason, &step.reason)).collect()
}

/// The event for a new reason of the `Ready` condition, unless that is transient.
fn build_health_event(key: &Key, before: &Status, health_status: &HealthStatus, now: Timestamp) -> Option<Event> {
    let HealthStatus { health, reason, message } = health_status;
    match health {
        _ if before.condition(ConditionType::Ready).is_some_and(|ready| ready.reason == *reason) => None,
        Health::Stalled | Health::Unknown => Some(Event::warning(now, key, reason, message)),
        Health::Reconciling if *reason != Reason::RestartPending => None,
        _ => Some(Event::normal(now, key, reason, message)),
    }
}

impl ActorReconciler {
    pub(super) fn decide_queued(&mut self, context: &mut Context, now: Timestamp) {
        if let Some(step) = self.step_detector.take_step(context.store.clock()) {
            for actor_state in self.planner_state.actors.values_mut() {
                actor_state.record.shift_intervals(step);
                actor_state.idle_since = actor_state.idle_since.and_then(|since| since.checked_add(step).ok());
            }
            self.queue.extend(self.entries.keys().cloned());
        }
        for key in std::mem::take(&mut context.signals.inboxes) {
            self.reload_mail(context, &key);
        }
        self.queue.extend(std::mem::take(&mut context.signals.observed_worktrees));
        for key in self.queue.expire_timers(now) {
            if let Some((actor_state, entry)) = self.get_actor_mut(&key) {
                entry.needs_observation |= matches!(actor_state.process_state, ProcessState::Unknown(_));
            }
        }
        let mut keys = self.queue.take_ready();
        keys.retain(|key| self.entries.contains_key(key));
        self.record_observations(context, &keys, now);
        keys.append(&mut self.queue.take_ready());
        let mut rollouts = Rollouts::default();
        self.results = keys.iter().map(|key| self.decide_actor(context, &mut rollouts, key.clone(), now)).collect();
        if !keys.is_empty() {
            self.decide_waiters(context, &mut rollouts, keys, now);
        }
    }

    /// Decides for the actors at the front of each wait queue, until one has to stay.
    fn decide_waiters(
        &mut self,
        context: &mut Context,
        rollouts: &mut Rollouts,
        mut decided: BTreeSet<Key>,
        now: Timestamp,
    ) {
        for queue in self.waiters.list_queues() {
            while let Some(key) = self.waiters.get_first(&queue).filter(|key| decided.insert(Key::clone(key))).cloned()
            {
                let result = self.decide_actor(context, rollouts, key, now);
                self.results.push(result);
            }
        }
    }

    /// Updates the records of `keys`, and queues the actors that depend on what changed.
    fn record_observations(&mut self, context: &mut Context, keys: &BTreeSet<Key>, now: Timestamp) {
        let (mut changed_actors, mut over_budget_changes) = (BTreeMap::<_, BTreeSet<_>>::new(), BTreeSet::new());
        for key in keys {
            let Some((actor_state, entry)) = self.get_actor_mut(key) else { continue };
            let changes = actor_state.record_observation(now);
            entry.is_preflight_outdated |= changes.exit.is_some();
            let (is_available, record) = (actor_state.is_available(), &actor_state.record);
            let was_available = std::mem::replace(&mut entry.was_available, is_available);
            let is_recovering =
                !is_available && actor_state.process_state.alive().is_some_and(|run| run.terminal_status.started);
            if was_available != is_available || is_recovering || actor_state.desired.actor().is_none() {
                changed_actors.entry(&key.namespace).or_default().insert(&key.name);
            }
            let charged_task = record.charged_task.as_ref().filter(|_| changes.spend != Spend::default());
            let charged_task = charged_task.map(|name| Key::task(&key.namespace, name));
            // A holder that was killed could not remove them.
            if actor_state.process_state == ProcessState::Absent && record.launch.as_ref().is_some_and(|it| it.ended) {
                self.executor.remove_launch_files(key);
            }
            if changes.spend != Spend::default() {
                self.pending.task_spends.extend(charged_task.map(|task| (task, changes.spend)));
                let is_over_budget = |state: &PlannerState| {
                    state.actors[key].desired.actor().map(|actor| state.find_budget_reset(actor, now).is_some())
                };
                let was_over_budget = is_over_budget(&self.planner_state);
                self.planner_state.add_spend(&key.namespace, to_utc_date(now), changes.spend);
                // An actor that is deleted or invalid does not know its Group's budget.
                if was_over_budget.is_none() || was_over_budget != is_over_budget(&self.planner_state) {
                    over_budget_changes.insert(&key.namespace);
                }
                self.pending.spends.push((key.clone(), changes.spend));
            }
            self.planner_state.record_startup(key, now);
            self.emit_events(context, key, changes, now);
        }
        for group in over_budget_changes {
            self.enqueue_members(group, |member| member.desired.actor().is_some_and(|actor| actor.budget.is_some()));
        }
        for (group, names) in changed_actors {
            self.enqueue_members(group, |member| is_waiting_for(member, &names));
        }
    }

    /// Converts `changes` into events, and into notices for the user.
    fn emit_events(&mut self, context: &mut Context, key: &Key, changes: ObservedChanges, now: Timestamp) {
        if let Some(id) = &changes.rejected {
            let message = format!("the CLI did not know conversation {id}, so a new one begins");
            context.events.push(Event::warning(now, key, Reason::SessionRejected, message));
        }
        for TurnEvent { kind, text, .. } in changes.turn_events {
            let notice = match kind {
                TurnEventKind::TurnStarted | TurnEventKind::TurnCompleted => None,
                TurnEventKind::TurnFailed => {
                    self.pending.turn_results.push((key.clone(), Err(text.clone())));
                    Some(format_failure_notice(&key.name, &text))
                }
                TurnEventKind::ApprovalRefused => {
                    Some(format!("{} made a request that was refused without asking you: {text}", key.name))
                }
            };
            context.events.push(Event { warning: notice.is_some(), ..Event::normal(now, key, kind, text) });
            self.pending.notices.extend(notice.map(|text| (Key::actor(&key.namespace, USER), text)));
        }
        self.pending.spans.extend(changes.spans.into_iter().map(|span| (key.clone(), span)));
        self.pending.turn_results.extend(changes.turn_text.map(|text| (key.clone(), Ok(text))));
        context.events.extend(changes.exit.map(|exit| match exit.reason {
            _ if exit.requested && changes.rejected.is_none() => {
                Event::normal(now, key, "Stopped", "all its processes have ended")
            }
            reason => Event {
                warning: reason != ExitReason::Code(0),
                ..Event::normal(now, key, "Exited", format!("it {reason}"))
            },
        }));
        match changes.interruption {
            None => {}
            Some(Interruption::Continued) => {
                let message = "its process ended during a turn; its next launch is told to continue";
                context.events.push(Event::warning(now, key, "TurnInterrupted", message));
            }
            Some(Interruption::Abandoned { cause, is_requested }) => {
                context.events.push(Event::warning(now, key, TurnEventKind::TurnFailed, &cause));
                let notice = (Key::actor(&key.namespace, USER), format_failure_notice(&key.name, &cause));
                self.pending.notices.extend((!is_requested).then_some(notice));
                self.pending.turn_results.push((key.clone(), Err(cause)));
            }
        }
    }

    pub(super) fn start_job(&mut self, key: &Key, job: Job) {
        self.entries.get_mut(key).map(|entry| entry.in_flight.insert(job.class()));
        self.executor.start_job(key, job);
    }

    /// Starts the observations that are due for an actor.
    fn start_observations(&mut self, context: &Context, key: &Key) {
        let Some((actor_state, entry)) = self.get_actor_mut(key) else { return };
        let mut jobs = Vec::new();
        if let Some(actor) = actor_state.desired.actor()
            && (!actor_state.is_preflight_current || entry.files_changed)
            && !entry.in_flight.contains(&OperationClass::Preflight)
        {
            (entry.is_preflight_outdated, entry.files_changed) = (false, false);
            let session_id = actor_state.session_id().map(Into::into);
            jobs.push(Job::RunPreflight(actor.clone(), context.get_environment(&key.namespace), session_id));
        }
        if (entry.needs_observation || actor_state.process_state == ProcessState::Unobserved)
            && !entry.in_flight.contains(&OperationClass::Process)
        {
            jobs.push(Job::ObserveProcess(actor_state.record.launch.clone()));
        }
        for job in jobs {
            self.start_job(key, job);
        }
    }

    /// Drops the operations that cannot start yet.
    fn retain_startable(&self, key: &Key, operations: &mut Vec<Operation>) {
        if self.unsynced_namespaces.contains(&key.namespace) {
            operations.retain(|operation| !matches!(operation, Operation::Launch | Operation::Deliver { .. }));
        }
        let in_flight = &self.entries[key].in_flight;
        let mut busy_classes = in_flight.clone();
        // A delivery whose result is not stored yet would be chosen again. Until the agent is observed after a delivery,
        // the next one could be mistaken for a part of its turn.
        // An operation on its processes may be a stop, or may start a new conversation.
        let is_unsettled = self.entries[key].needs_observation
            || in_flight.contains(&OperationClass::Process)
            || self.pending.deliveries.iter().any(|(actor, _)| actor == key);
        busy_classes.extend(is_unsettled.then_some(OperationClass::Mail));
        operations.retain(|operation| {
            busy_classes.insert(OperationClass::from_operation(operation))
                && (*operation != Operation::Finalize || in_flight.is_empty())
        });
    }

    fn decide_actor(
        &mut self,
        context: &mut Context,
        rollouts: &mut Rollouts,
        key: Key,
        now: Timestamp,
    ) -> ReconcileResult {
        self.start_observations(context, &key);
        let Decision { health_status, steps, mut operations, requeue_at, wait } =
            plan::decide(&self.planner_state, rollouts, &key, now);
        let observe_at = (health_status.health == Health::Unknown).then(|| now + OBSERVE_RETRY_INTERVAL);
        let (wait_queue, wait_until) = wait.unzip();
        let is_first = self.waiters.set_queue(&key, wait_queue);
        let wait_until = wait_until.flatten().filter(|_| is_first);
        self.queue.set_timer(&key, requeue_at.into_iter().chain(wait_until).min().or(observe_at));
        self.retain_startable(&key, &mut operations);

        let actor_state = self.planner_state.actors.get_mut(&key).expect("a queued actor has a state");
        let (previous_record, mut notices) = (actor_state.record.clone(), Vec::new());
        for operation in &operations {
            notices.extend(actor_state.record_intent(operation, || uuid::Uuid::new_v4().to_string(), now));
            if matches!(operation, Operation::Stop { for_update: true, .. }) && !previous_record.stopping {
                rollouts.record_stop(&key, now);
            }
            context.events.extend(build_operation_events(&key, operation, &steps, now));
        }
        if operations.contains(&Operation::Launch) {
            self.planner_state.record_launch(&key, now);
        }
        let before = &self.entries[&key].stored_status;
        context.events.extend(build_health_event(&key, before, &health_status, now));
        let mut status =
            build_actor_status(&self.planner_state, &self.planner_state.actors[&key], &health_status, before, now);
        if let Some((actor, observed)) = status.actor.as_mut().zip(context.worktrees.get(&key)) {
            actor.worktree.clone_from(observed);
        }
        context.set_worker(&key, Some(self.planner_state.actors[&key].build_worker(&status)));
        ReconcileResult {
            key,
            previous_record,
            status,
            operations,
            prompt: DeliveryPrompt::default(),
            notices,
            has_new_mail: false,
        }
    }
}
