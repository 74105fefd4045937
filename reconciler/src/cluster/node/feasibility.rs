//! Whether this machine has the runtime and the directory of an Actor that it might claim.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use castctl_api::environment::Environment;
use castctl_schema::resolve::GroupResolver;
use castctl_schema::status::{Reason, StatusError};
use castctl_schema::{Key, Objects};
use tokio::task::JoinSet;

use super::Node;
use crate::host::context::HostContext;
use crate::host::tasks::join_bounded;
use crate::kinds::actor::observe::run_preflight;
use crate::model::program::Program;

/// An Actor that did not fit is tried again after this long, in case its CLI has been installed.
pub(super) const RECHECK_INTERVAL: Duration = Duration::from_secs(10);

pub(super) struct FeasibilityChecker {
    pub feasible: BTreeMap<Key, bool>,
    /// The last result for each Actor, which stays while it is tried again.
    pub launch_errors: BTreeMap<Key, Option<StatusError>>,
    pending_checks: JoinSet<Vec<(Key, bool, Option<StatusError>)>>,
    since: Instant,
}

impl FeasibilityChecker {
    pub fn new() -> Self {
        Self {
            feasible: BTreeMap::new(),
            launch_errors: BTreeMap::new(),
            pending_checks: JoinSet::new(),
            since: Instant::now(),
        }
    }

    /// Starts to check these Actors of one Group, unless a check is in progress.
    pub fn start_checks(&mut self, node: &Node, objects: &Objects, actors: &[Key]) {
        if self.since.elapsed() > RECHECK_INTERVAL {
            self.feasible.retain(|key, fits| *fits && matches!(self.launch_errors.get(key), Some(None)));
            self.since = Instant::now();
        }
        let first = actors.first().filter(|_| self.pending_checks.is_empty());
        let Some(mut team) = first.and_then(|actor| GroupResolver::new(objects, &actor.namespace)) else { return };
        let host = HostContext::new(node.home.clone(), node.digester, false);
        let environment = Arc::new(Environment::supplied_by(castctl_platform::env::read_process_env().into()));
        let resolved: Vec<_> = actors.iter().map(|key| (key.clone(), team.resolve(&objects[key]))).collect();
        self.pending_checks.spawn_local(join_bounded(resolved.into_iter().map(move |(key, actor)| {
            let preflight = actor.map(|actor| run_preflight(host.clone(), actor.into(), environment.clone(), None));
            async move {
                let preflight = match preflight {
                    Ok(preflight) => preflight.await,
                    Err(error) => return (key, false, Some(StatusError::new(Reason::InvalidSpec, error))),
                };
                let error = preflight.blocking_error();
                let has_program = matches!(preflight.program, Program::Found { .. } | Program::Installable(_));
                (
                    key,
                    has_program && preflight.status_error.is_none_or(|it| it.reason != Reason::WorkspaceMissing),
                    error,
                )
            }
        })));
    }

    /// Records the results of the check in progress. None if there is none.
    pub async fn next(&mut self) -> Option<()> {
        for (key, fits, error) in self.pending_checks.join_next().await?.ok()? {
            self.feasible.insert(key.clone(), fits);
            self.launch_errors.insert(key, error);
        }
        Some(())
    }
}
