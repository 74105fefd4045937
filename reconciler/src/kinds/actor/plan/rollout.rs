//! How far a change has spread through a Group. It goes to one actor first, then to `maxUnavailable` at a time, and no
//! further once one has failed.

use std::collections::BTreeMap;

use castctl_schema::Key;
use jiff::{SignedDuration, Timestamp};

use super::actor_state::ActorState;
use super::state::PlannerState;

/// An agent that has shown no prompt for this long is probably at a screen that its Runtime does not list.
pub(super) const STARTUP_TIMEOUT: SignedDuration = SignedDuration::from_mins(2);
/// The first actor of a rollout must live this long before the rest follow.
const MIN_READY_DURATION: SignedDuration = SignedDuration::from_secs(3);

pub(super) enum RolloutBlocker {
    Failed(String),
    /// With the rollout's first actor if it waits for that, and the time at which it ends by itself, if there is one.
    Waiting(Option<String>, Option<Timestamp>),
}

/// Actors by the time at which they were stopped for a change, in ascending order.
#[derive(Default)]
struct Timeline(Vec<(Timestamp, String)>);

impl Timeline {
    fn list_since(&self, since: Timestamp) -> &[(Timestamp, String)] {
        &self.0[self.0.partition_point(|(started_at, _)| *started_at < since)..]
    }
}

#[derive(Default)]
pub(super) struct Rollout {
    /// The actors that wait to be stopped.
    pending_count: usize,
    unavailable: Timeline,
    /// For each actor that is stopping or starting for any change, the time at which it no longer counts.
    restarting: Vec<Option<Timestamp>>,
    failed: Timeline,
    /// Ready for less than [`MIN_READY_DURATION`].
    unproven: Timeline,
    next_proven_at: Option<Timestamp>,
    proven: Timeline,
}

impl Rollout {
    fn add_actor(&mut self, key: &Key, actor_state: &ActorState, now: Timestamp) {
        let (record, run) = (&actor_state.record, actor_state.process_state.alive());
        if run.is_some() && record.pending_since.is_some() && !record.stopping {
            return self.pending_count += 1;
        }
        // A time in the future is from before the clock was set back while no controller ran.
        let Some(started_at) = record.update_started_at.filter(|started_at| *started_at <= now) else { return };
        if record.is_hibernated {
            return self.proven.0.push((started_at, key.name.clone()));
        }
        let proven_at = run.map(|run| actor_state.get_start_time(run) + MIN_READY_DURATION).filter(|at| *at > now);
        let is_blocked = run.is_some_and(|run| run.terminal_status.blocker.is_some());
        let starting = run.filter(|run| !run.terminal_status.started && !is_blocked && record.failures == 0);
        let deadline = starting.map(|run| actor_state.get_start_time(run) + STARTUP_TIMEOUT).filter(|at| *at > now);
        let is_stopping = record.stopping && (run.is_some() || !actor_state.is_preflight_current);
        self.restarting.extend((is_stopping || deadline.is_some()).then_some(deadline));
        // One that has yet to be launched with the desired spec has not failed at it.
        let timeline =
            if record.stopping || (actor_state.retry_state.is_none() && !actor_state.list_changes().is_empty()) {
                &mut self.unavailable
            } else if actor_state.is_available() && (record.failures == 0 || run.is_none()) {
                self.next_proven_at = self.next_proven_at.into_iter().chain(proven_at).min();
                if proven_at.is_some() { &mut self.unproven } else { &mut self.proven }
            } else if is_blocked || record.failures > 0 || actor_state.retry_state.is_some() {
                &mut self.failed
            } else {
                &mut self.unavailable
            };
        timeline.0.push((started_at, key.name.clone()));
    }

    /// What an actor whose restart has been due `since` waits for.
    pub fn find_blocker(&self, since: Timestamp, max_unavailable: Option<u32>) -> Option<RolloutBlocker> {
        let [failed, unavailable, unproven, proven] =
            [&self.failed, &self.unavailable, &self.unproven, &self.proven].map(|it| it.list_since(since));
        if let Some((_, name)) = failed.first() {
            return Some(RolloutBlocker::Failed(name.clone()));
        }
        let actor_count = self.pending_count + unavailable.len() + unproven.len() + proven.len();
        let limit = max_unavailable.map_or(actor_count / 4, |limit| limit as usize);
        if let Some((_, name)) = unproven.first().or(unavailable.first()).filter(|_| proven.is_empty()) {
            return Some(RolloutBlocker::Waiting(Some(name.clone()), self.next_proven_at));
        }
        if self.restarting.len() >= limit.max(1) {
            return Some(RolloutBlocker::Waiting(None, self.restarting.iter().flatten().min().copied()));
        }
        (unavailable.len() >= limit.max(1)).then_some(RolloutBlocker::Waiting(None, None))
    }
}

/// The rollout of each Group, built once in a pass, when an actor first needs it.
#[derive(Default)]
pub struct Rollouts(BTreeMap<String, Rollout>);

impl Rollouts {
    pub(super) fn get_or_build(&mut self, planner_state: &PlannerState, group: &str, now: Timestamp) -> &Rollout {
        self.0.entry(group.into()).or_insert_with(|| {
            let mut rollout = Rollout::default();
            let members = Key::range_in_namespace(&planner_state.actors, group);
            for (key, actor_state) in members.filter(|(_, it)| it.desired.actor().is_some_and(|actor| !actor.suspend)) {
                rollout.add_actor(key, actor_state, now);
            }
            for timeline in [&mut rollout.unavailable, &mut rollout.failed, &mut rollout.unproven, &mut rollout.proven]
            {
                timeline.0.sort();
            }
            rollout
        })
    }

    /// Call it when `actor` is first asked to stop for a change.
    pub fn record_stop(&mut self, actor: &Key, now: Timestamp) {
        if let Some(rollout) = self.0.get_mut(&actor.namespace) {
            rollout.pending_count = rollout.pending_count.saturating_sub(1);
            rollout.unavailable.0.push((now, actor.name.clone()));
            rollout.restarting.push(None);
        }
    }
}
