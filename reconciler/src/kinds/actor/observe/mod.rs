//! Reads the state of actors from the machine, and changes nothing. If an observation fails, the state is Unknown, and
//! never Absent.

mod preflight;
mod process;
mod session;
mod untrusted;

use std::collections::BTreeMap;
use std::sync::Arc;

use castctl_api::environment::Environment;
use castctl_api::holder::{Request, Response};
use castctl_platform::holder::{self, Connection};
use castctl_schema::Key;

pub use self::preflight::run_preflight;
pub use self::process::observe_process;
use super::plan::{ActorState, PlannerState};
use crate::host::context::HostContext;
use crate::host::tasks::join_bounded;
use crate::model::process::ProcessState;

/// Observes the processes of every actor, and restores the private values that `environments` lack from the holders.
/// With `keep_open`, it returns the connections to the holders.
pub async fn observe_all_processes(
    host: &HostContext,
    planner_state: &mut PlannerState,
    environments: &mut BTreeMap<String, Arc<Environment>>,
    keep_open: bool,
) -> Vec<(Key, Connection)> {
    let observations = planner_state.actors.iter_mut().map(|(key, actor_state)| async move {
        let (process_state, connection) = observe_process(&host.home, key, actor_state.record.launch.as_ref()).await;
        actor_state.process_state = process_state;
        Some((key.clone(), connection.filter(|_| keep_open)?))
    });
    let observations = join_bounded(observations);
    let connections = observations.await.into_iter().flatten().collect();
    for (group, environment) in environments {
        let members = Key::range_in_namespace(&planner_state.actors, group);
        let supervised: Vec<_> =
            members.filter(|(_, it)| matches!(it.process_state, ProcessState::Supervised(_))).collect();
        for (key, _) in supervised {
            if environment.is_complete() {
                break;
            }
            if let Ok(Response::PrivateEnv(held)) = holder::send_request(&host.home, key, &Request::GetPrivateEnv).await
            {
                Arc::make_mut(environment).restore_private_env(&held, host.digester);
            }
        }
    }
    connections
}

/// Runs the preflight of every desired actor.
pub async fn run_all_preflights(
    host: &Arc<HostContext>,
    planner_state: &mut PlannerState,
    environments: &BTreeMap<String, Arc<Environment>>,
) {
    let preflights = planner_state.actors.values_mut().filter_map(|actor_state: &mut ActorState| {
        let actor = actor_state.desired.actor()?.clone();
        let environment = environments.get(&actor.key.namespace).cloned().unwrap_or_default();
        let preflight = run_preflight(host.clone(), actor, environment, actor_state.session_id().map(Into::into));
        Some(async move { (actor_state.preflight, actor_state.is_preflight_current) = (Some(preflight.await), true) })
    });
    let preflights = join_bounded(preflights);
    preflights.await;
}
