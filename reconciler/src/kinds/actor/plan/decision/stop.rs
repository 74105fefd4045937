//! When a running agent is stopped: for a restart, a suspension or a deletion.

use castctl_api::holder::{Phase, Run};
use castctl_api::plan::{Action, Conversation};
use castctl_schema::UpdateStrategy;
use castctl_schema::resolve::Actor;
use castctl_schema::status::{Activity, Reason};
use jiff::{SignedDuration, Timestamp};

use super::{Planner, WaitQueue, build_health, reconciling, stalled};
use crate::kinds::actor::plan::actor_state::ActorState;
use crate::kinds::actor::plan::operation::Operation;
use crate::kinds::actor::plan::rollout::RolloutBlocker;
use crate::model::health::{Health, HealthStatus};
use crate::model::process::ProcessState;
use crate::model::record::RestartMode;

/// When `run` can be stopped without interrupting anything. None if that is now.
fn describe_busy_state(actor_state: &ActorState, run: &Run) -> Option<&'static str> {
    match run.terminal_status.activity {
        _ if actor_state.has_unobservable_task() => Some("after its current Task"),
        _ if run.terminal_status.idle => None,
        _ if run.terminal_status.draft => Some("once the draft in its input box is sent or cleared"),
        Activity::Waiting => Some("once its dialog is answered and its turn has ended"),
        _ => Some("after its current turn"),
    }
}

impl Planner<'_> {
    fn get_pending_since(&self) -> Timestamp {
        let record = &self.actor_state.record;
        record.suspended_since.or(record.pending_since).unwrap_or(self.now).min(self.now)
    }

    /// Until when a restart or a suspension waits for the agent to be idle. None if it does not wait.
    fn find_stop_deadline(&self, actor: &Actor) -> Option<Timestamp> {
        let deadline = self.get_pending_since() + SignedDuration::from_secs(actor.update_deadline_seconds.into());
        let waits_for_idle = actor.update_strategy == UpdateStrategy::WhenIdle
            && self.actor_state.record.restart_requested != Some(RestartMode::Now);
        (waits_for_idle && self.now < deadline).then_some(deadline)
    }

    /// Requeues the actor at `deadline`, and returns the message of its condition.
    fn requeue_at_deadline(&mut self, reason: &str, deadline: Timestamp) -> String {
        self.schedule_requeue(deadline);
        format!("{reason}, or at {} at the latest", deadline.strftime("%F %T UTC"))
    }

    pub(super) fn plan_suspension(&mut self, actor: &Actor) -> HealthStatus {
        let deadline = self.find_stop_deadline(actor);
        let running = self.actor_state.process_state.alive().filter(|run| run.phase == Phase::Running);
        if let Some((when, deadline)) = running.and_then(|run| describe_busy_state(self.actor_state, run)).zip(deadline)
        {
            let reason = format!("it is suspended {when}");
            self.add_step(Action::Stop, self.key.clone(), &reason, Conversation::None);
            reconciling(Reason::Stopping, self.requeue_at_deadline(&reason, deadline))
        } else if self.plan_shutdown("it is suspended", deadline.is_some()) {
            build_health(Health::Inactive, Reason::Suspended, "it is suspended")
        } else {
            reconciling(Reason::Stopping, "it is being suspended")
        }
    }

    /// Works towards having no process. True once there is none.
    pub(super) fn plan_shutdown(&mut self, cause: &str, only_if_idle: bool) -> bool {
        match (self.actor_state.process_state.alive(), &self.actor_state.process_state) {
            (Some(run), _) => {
                self.add_step(Action::Stop, self.key.clone(), cause, Conversation::None);
                self.operations.extend(
                    (run.phase == Phase::Running).then_some(Operation::Stop { only_if_idle, for_update: false }),
                );
            }
            (None, ProcessState::Supervised(_)) => self.operations.push(Operation::ReleaseHolder),
            (None, _) => return true,
        }
        false
    }

    /// A working agent is stopped only once its replacement is known to be able to start.
    pub(super) fn plan_restart(&mut self, actor: &Actor, run: &Run, cause: &str) -> HealthStatus {
        let (record, since) = (&self.actor_state.record, self.get_pending_since());
        let deadline = self.find_stop_deadline(actor);
        let busy_with = deadline.and(describe_busy_state(self.actor_state, run));
        let for_update = record.restart_requested.is_none();
        // One that was already asked to stop counts as unavailable, and must not wait for itself.
        let is_throttled = for_update && run.terminal_status.started && !record.stopping;
        let waiting = self
            .plan_prerequisites(actor)
            .and_then(|()| if is_throttled { self.check_rollout(actor, since, busy_with.is_some()) } else { Ok(()) })
            .err();
        let reason = busy_with.map_or(cause.into(), |when| format!("{cause}; {when}"));
        self.add_launch_step(Action::Restart, &reason, waiting.as_ref());
        match waiting {
            Some(waiting) if waiting.health == Health::Stalled => {
                stalled(waiting.reason, format!("{}; it keeps running as it was", waiting.message))
            }
            Some(waiting) => reconciling(Reason::RestartPending, format!("{cause}; {}", waiting.message)),
            None if let Some(deadline) = deadline.filter(|_| busy_with.is_some()) => {
                reconciling(Reason::RestartPending, self.requeue_at_deadline(&reason, deadline))
            }
            None => {
                self.operations.push(Operation::Stop { only_if_idle: deadline.is_some(), for_update });
                reconciling(Reason::Stopping, cause)
            }
        }
    }

    /// An actor that `is_busy` waits until it is idle, so only a failed rollout changes its status.
    fn check_rollout(&mut self, actor: &Actor, since: Timestamp, is_busy: bool) -> Result<(), HealthStatus> {
        let (group, max_unavailable) = (self.key.namespace.clone(), actor.max_unavailable);
        let (result, until) = match self
            .rollouts
            .get_or_build(self.state, &group, self.now)
            .find_blocker(since, max_unavailable)
        {
            Some(RolloutBlocker::Failed(name)) => {
                let message = format!(
                    "{name} did not become Ready after this change; fix it, roll back, or continue with `castctl restart`"
                );
                (Err(stalled(Reason::RolloutHalted, message)), None)
            }
            _ if is_busy => (Ok(()), None),
            Some(RolloutBlocker::Waiting(name, until)) => {
                let message = format!("waiting for {} to become Ready", name.as_deref().unwrap_or("other actors"));
                (Err(reconciling(Reason::RestartPending, message)), until)
            }
            None => return Ok(()),
        };
        let message = result.as_ref().err().map(|waiting| waiting.message.clone());
        self.wait = Some((WaitQueue::Rollout { group, since, max_unavailable, message }, until));
        result
    }
}
