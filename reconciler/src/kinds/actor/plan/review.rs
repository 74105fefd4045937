//! What a change to the manifests means, with no host: as if the old ones were running, each in a conversation.

use castctl_api::holder::{MonitorConfig, Run, TerminalStatus};
use castctl_api::plan::Plan;
use castctl_schema::Objects;
use jiff::Timestamp;

use super::{ActorState, Operation, PlannerState};
use crate::model::desired::{Desired, resolve_all_actors};
use crate::model::preflight::PreflightReport;
use crate::model::process::ProcessState;
use crate::model::program::Program;
use crate::model::record::Record;

/// Sets `desired`, on a machine that has all it needs.
fn set_desired(actor_state: &mut ActorState, desired: Desired) {
    let mut preflight = PreflightReport::from_program(Program::Found { path: "".into(), version: None });
    if let Some(actor) = desired.actor() {
        // The directory of conversations differs if a variable that it is made from does.
        let directory =
            actor.runtime.spec.session.as_ref().and_then(|session| session.directory.as_deref()).unwrap_or_default();
        let uses = |name: &String| directory.contains(&format!("env.{name}"));
        preflight.saved.directory =
            format!("{directory}{:?}", actor.launch.env.iter().filter(|(name, _)| uses(name)).collect::<Vec<_>>());
    }
    (actor_state.desired, actor_state.preflight, actor_state.is_preflight_current) = (desired, Some(preflight), true);
}

/// The plan for going from `before` to `after`.
pub fn plan_transition(before: &Objects, after: &Objects) -> Plan {
    let (mut planner_state, now) = (PlannerState::default(), Timestamp::UNIX_EPOCH);
    let absent =
        || ActorState { process_state: ProcessState::Absent, ..ActorState::new(Desired::Deleted, Record::default()) };
    for (key, old) in resolve_all_actors(before) {
        let actor_state = planner_state.actors.entry(key).or_insert_with(absent);
        set_desired(actor_state, old);
        if let Some(actor) = actor_state.desired.actor().cloned().filter(|actor| !actor.suspend) {
            actor_state.record_intent(&Operation::Launch, String::new, now);
            let terminal_status = TerminalStatus { started: true, idle: true, ..TerminalStatus::default() };
            let mut run = Run { monitor_config: MonitorConfig::from_actor(&actor), terminal_status, ..Run::default() };
            (run.session_state.session, run.session_state.has_turn) = (Some("earlier".into()), true);
            actor_state.process_state = ProcessState::Supervised(Some(run.into()));
            actor_state.record_observation(now);
        }
        actor_state.desired = Desired::Deleted;
    }
    for (key, new) in resolve_all_actors(after) {
        set_desired(planner_state.actors.entry(key).or_insert_with(absent), new);
    }
    Plan { unchecked: Vec::new(), ..super::build_plan(&planner_state, now) }
}
