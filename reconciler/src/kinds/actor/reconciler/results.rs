//! The second part of a pass: stores statuses, intents and delivery states, and then starts the operations.

use castctl_api::holder::SubmitResult;
use castctl_api::spend::to_utc_date;
use castctl_platform::failpoint;
use castctl_schema::{Delivery, Key, Runner};

use super::approvals::write_approvals;
use super::notices::write_notice;
use super::{ActorEntry, ActorReconciler, PendingWrites, ReconcileResult};
use crate::host::purge::purge_state;
use crate::kinds::actor::executor::{DeliveryResult, Job};
use crate::kinds::actor::plan::Operation;
use crate::kinds::context::Context;
use crate::mailbox::prompt::DeliveryPrompt;
use crate::model::record::Record;
use crate::store::{self, Durability, Store};

fn write_delivery(store: &Store, actor: &Key, delivery: &DeliveryResult) -> store::Result<()> {
    let (state, detail) = match &delivery.submit_result {
        SubmitResult::Accepted => (Delivery::Accepted, None),
        SubmitResult::Unconfirmed(cause) => (Delivery::Ambiguous, Some(cause.as_str())),
        SubmitResult::Failed(cause) => (Delivery::Failed, Some(cause.as_str())),
        SubmitResult::NotReady => (Delivery::Queued, None),
    };
    store.set_delivery(actor, delivery.message, state, detail)?;
    if delivery.has_full_text && state == Delivery::Accepted {
        store.mark_given(actor, delivery.message)?;
    }
    Ok(())
}

/// Marks a delivery as in progress, and builds its prompt.
fn claim_delivery(store: &Store, actor: &Key, id: i64, runner: Runner) -> store::Result<DeliveryPrompt> {
    store.set_delivery(actor, id, Delivery::Claimed, None)?;
    let queued_count = store.count_queued(actor)?;
    let copy = store.get_copy(id, &actor.name)?;
    Ok(copy.map(|copy| DeliveryPrompt::new(&copy, queued_count, runner)).unwrap_or_default())
}

/// Keeps only the conversations of an actor that is deleted and has no processes, or nothing if it is purged.
fn finalize_actor(context: &Context, key: &Key, record: &Record) -> store::Result<()> {
    let Record { session, previous_sessions, undecodable, purge, .. } = record.clone();
    context.store.put_actor(key, &Record { session, previous_sessions, undecodable, ..Record::default() }, None)?;
    if purge { purge_state(&context.host.home, &context.store, key) } else { Ok(()) }
}

impl PendingWrites {
    fn is_empty(&self) -> bool {
        self.spans.is_empty()
            && self.notices.is_empty()
            && self.spends.is_empty()
            && self.turn_results.is_empty()
            && self.deliveries.is_empty()
    }

    pub(super) fn write(&self, context: &Context) -> store::Result<()> {
        let store = &context.store;
        self.task_spends.iter().try_for_each(|(task, spend)| context.get_task_writer().add_spend(task, *spend))?;
        self.notices.iter().try_for_each(|(to, text)| store.add_notice(to, text.clone()))?;
        self.spends.iter().try_for_each(|(actor, spend)| store.add_spend(actor, to_utc_date(store.now()), *spend))?;
        self.spans.iter().try_for_each(|(actor, span)| store.add_activity(actor, span))?;
        self.deliveries.iter().try_for_each(|(actor, delivery)| write_delivery(store, actor, delivery))?;
        self.turn_results.iter().try_for_each(|(actor, result)| match result {
            Ok(text) => store.end_turn(actor, text),
            Err(cause) => store.fail_turn(actor, cause),
        })
    }
}

impl ReconcileResult {
    fn differs_from(&self, entry: &ActorEntry, record: &Record) -> bool {
        (record, &self.status) != (&entry.stored_record, &entry.stored_status)
    }
}

impl ActorReconciler {
    /// An intent that must not be repeated has to be on disk. The rest can be observed again.
    pub(super) fn get_required_durability(&self) -> Option<Durability> {
        use Operation::{Command, Deliver, Finalize, Launch};
        let mut operations = self.results.iter().flat_map(|result| &result.operations);
        if operations.any(|operation| matches!(operation, Launch | Command(_) | Deliver { .. } | Finalize)) {
            return Some(Durability::Synced);
        }
        let is_unstored = |result: &ReconcileResult| {
            result.differs_from(&self.entries[&result.key], &self.planner_state.actors[&result.key].record)
        };
        (!self.pending.is_empty() || self.results.iter().any(is_unstored)).then_some(Durability::Written)
    }

    pub(super) fn write_decisions(&mut self, context: &Context) -> store::Result<()> {
        let store = &context.store;
        for result in &mut self.results {
            let (key, record) = (&result.key, &self.planner_state.actors[&result.key].record);
            result.notices.iter().try_for_each(|notice| write_notice(store, key, notice))?;
            let actor_state = &self.planner_state.actors[key];
            // A browser returns to the page that has the notice.
            let has_browser = actor_state.desired.actor().is_some_and(|actor| actor.launch.browser.is_some());
            let has_lost_notice = result.operations.contains(&Operation::Launch) && !has_browser;
            result.has_new_mail = (has_lost_notice && store.renew_mail_notice(key)?) || !result.notices.is_empty();
            // A CLI that reports its turns is told to continue the one that was interrupted.
            if result.operations.contains(&Operation::Launch) && !actor_state.reports_turns() {
                result.has_new_mail |= store.close_stop_notices(key)? > 0;
                if actor_state.assignment.as_ref().is_some_and(|it| !it.has_timed_out) {
                    context.get_task_writer().redeliver_task(key)?;
                }
            }
            let before = self.entries[key].stored_status.list_approvals();
            result.has_new_mail |= write_approvals(store, key, before, result.status.list_approvals())?;
            if result.operations.contains(&Operation::Finalize) {
                finalize_actor(context, key, record)?;
            } else if result.differs_from(&self.entries[key], record) {
                store.put_actor(key, record, Some(&result.status))?;
            }
            for operation in &result.operations {
                if let Operation::Deliver { message, .. } = operation {
                    let runner = record.launch.as_ref().map(|launch| launch.spec.runner).unwrap_or_default();
                    result.prompt = claim_delivery(store, key, *message, runner)?;
                }
            }
        }
        Ok(())
    }

    /// Withdraws the intents that could not be stored.
    pub(super) fn discard_results(&mut self) {
        for ReconcileResult { key, previous_record, .. } in self.results.drain(..) {
            self.queue.enqueue(&key);
            self.planner_state.actors.entry(key).and_modify(|actor_state| actor_state.record = previous_record);
        }
    }

    pub(super) fn act_on_results(&mut self, context: &mut Context) {
        let PendingWrites { deliveries, turn_results, .. } = std::mem::take(&mut self.pending);
        for (actor, _) in turn_results {
            self.reload_mail(context, &actor);
            context.changed.insert(actor);
        }
        for (actor, _) in deliveries {
            failpoint::after(&context.host.home, "receipt");
            self.reload_mail(context, &actor);
            context.changed.insert(actor);
        }
        for ReconcileResult { key, status, operations, prompt, has_new_mail, .. } in std::mem::take(&mut self.results) {
            if has_new_mail {
                self.reload_mail(context, &key);
            }
            let Some((actor_state, entry)) = self.get_actor_mut(&key) else { continue };
            if entry.stored_status != status || operations.contains(&Operation::Finalize) {
                context.changed.insert(key.clone());
            }
            (entry.stored_record, entry.stored_status) = (actor_state.record.clone(), status);
            if operations.contains(&Operation::Finalize) {
                context.set_worker(&key, None);
            }
            for operation in operations {
                self.start_operation(context, &key, operation, &prompt);
            }
        }
    }

    fn start_operation(&mut self, context: &Context, key: &Key, operation: Operation, prompt: &DeliveryPrompt) {
        failpoint::before(&context.host.home, (&operation).into());
        match operation {
            Operation::Deliver { message } => {
                self.start_job(key, Job::Deliver { message, prompt: prompt.clone() });
            }
            // Its notice is already stored.
            Operation::Remind | Operation::FailUnread => {}
            Operation::Finalize => {
                self.executor.forget_actor(key);
                self.entries.remove(key);
                self.planner_state.actors.remove(key);
            }
            operation => {
                let actor_state = Box::new(self.planner_state.actors[key].clone());
                self.start_job(key, Job::Execute(operation, actor_state, context.get_environment(&key.namespace)));
            }
        }
    }
}
