//! Decides what to do. It is a function of values: no clock, file, process or random number.
//!
//! [`decide`] makes every decision. The controller executes its operations, and `diff` prints its steps.

mod actor_state;
mod decision;
mod launches;
mod notice;
mod operation;
pub mod review;
mod rollout;
mod session;
mod state;
pub mod status;
mod turns;
mod work;

use std::collections::BTreeSet;

use castctl_api::plan::{Action, Conversation, Plan, Step};
use castctl_schema::status::Status;
use castctl_schema::{Key, Kind};
use jiff::Timestamp;

pub use self::actor_state::{ActorState, ObservedChanges, RetryState, compute_retry_time};
pub use self::decision::{Decision, WaitQueue, decide};
pub use self::notice::{Interruption, Notice};
pub use self::operation::Operation;
pub use self::rollout::Rollouts;
pub use self::state::{PlannerState, find_unused_edits};
use crate::model::health::Health;
use crate::model::worker::Workers;

/// The actors of `group` as the Task scheduler would see them.
pub fn list_workers(planner_state: &PlannerState, group: &str, now: Timestamp) -> Workers {
    let mut rollouts = Rollouts::default();
    let build_worker = |(key, actor_state): (&Key, &ActorState)| {
        let health_status = decide(planner_state, &mut rollouts, key, now).health_status;
        let status = status::build_actor_status(planner_state, actor_state, &health_status, &Status::default(), now);
        (key.clone(), actor_state.build_worker(&status))
    };
    Key::range_in_namespace(&planner_state.actors, group).map(build_worker).collect()
}

/// Every remaining step, in the order in which they happen.
pub fn build_plan(planner_state: &PlannerState, now: Timestamp) -> Plan {
    let (mut plan, mut steps, mut rollouts) = (Plan::default(), BTreeSet::new(), Rollouts::default());
    for (key, actor_state) in &planner_state.actors {
        let Decision { health_status, steps: own, .. } = decide(planner_state, &mut rollouts, key, now);
        match health_status.health {
            Health::Unknown => plan.unchecked.push(format!("{key} ({}): {}", key.namespace, health_status.message)),
            Health::Stalled if own.is_empty() => {
                plan.stalled.push(format!("{key} ({}): {}", key.namespace, health_status.message));
            }
            _ => {}
        }
        let secrets = actor_state.desired.actor().into_iter().flat_map(|actor| &actor.launch.secret_env);
        let by_command = secrets.filter(|(_, source)| source.from_command.is_some());
        plan.unchecked
            .extend(by_command.map(|(name, _)| format!("secret {name} of {key}, which comes from a command")));
        steps.extend(own);
    }
    plan.steps = steps.into_iter().collect();
    plan.steps.extend(find_unused_edits(planner_state, true).into_iter().map(|id| Step {
        action: Action::RemoveEntry,
        key: Key::new(Kind::Runtime, "", &id.key),
        reason: format!("no actor needs it in {} any more", id.file.display()),
        conversation: Conversation::None,
    }));
    plan
}
