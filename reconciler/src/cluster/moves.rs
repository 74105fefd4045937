//! Holds the move of an Actor until the node that it is pinned to can start it. It is a function of values.
//!
//! The target node checks each Actor that another node has claimed and that is pinned to it, and reports the result in
//! its Lease. The owner runs the Actor as it was until it sees a check of the current manifests with no error.

use castctl_schema::Key;
use castctl_schema::status::{Reason, Status};

use super::lease::{MoveCheck, MoveChecks};
use super::placement::NamespaceSnapshot;
use crate::model::health::{self, Health};

/// Errors are this short, and only this many are reported in full, since a Lease's annotations hold 256 KiB.
const MAX_ERROR_BYTES: usize = 300;
const MAX_DETAILED_ERRORS: usize = 100;

impl NamespaceSnapshot<'_> {
    /// The node that an Actor is pinned to. No node would take one that has a fault.
    pub fn get_pinned_node(&self, key: &Key) -> Option<&str> {
        self.team.node_constraints.get(key).filter(|_| !self.team.errors.contains_key(key))?.node.as_deref()
    }

    fn compute_revision(&self, key: &Key) -> String {
        format!("{}/{}", self.team.objects.get(key).map_or(0, |it| it.metadata.generation), self.team.digest(key))
    }

    /// The Actors that are to move to this node.
    pub fn list_incoming_actors(&self) -> impl Iterator<Item = &Key> {
        let claimed =
            self.cache.objects.iter().filter(|(_, it)| it.node().is_some_and(|node| node != self.local_node.name));
        claimed.map(|(key, _)| key).filter(|key| self.get_pinned_node(key) == Some(&self.local_node.name))
    }

    /// What this node is to report in its Lease.
    pub fn collect_move_checks(&self) -> MoveChecks {
        let checked = self.list_incoming_actors().filter_map(|key| Some((key, self.launch_errors.get(key)?)));
        let checks = checked.enumerate().map(|(index, (key, error))| {
            let error = error.as_ref().map(|error| match index {
                ..MAX_DETAILED_ERRORS => {
                    format!(
                        "{}: {}",
                        error.reason,
                        castctl_schema::text::truncate_line(&error.message, MAX_ERROR_BYTES)
                    )
                }
                _ => error.reason.to_string(),
            });
            (key.name.clone(), MoveCheck { revision: self.compute_revision(key), error })
        });
        checks.collect()
    }

    /// Why an Actor that runs here, and is pinned to another node, stays here for now.
    pub fn find_move_blocker(&self, key: &Key) -> Option<(Health, String)> {
        let target = self.get_pinned_node(key).filter(|node| *node != self.local_node.name)?;
        let constraints = &self.team.node_constraints[key];
        if constraints.is_suspended || !self.runs_here(key) || !self.is_claimed_here(key) {
            return None;
        }
        let Some(lease) = self.cache.lease(self.namespace, target).filter(|lease| lease.is_live(self.clock)) else {
            return Some((Health::Stalled, constraints.describe_unmet()));
        };
        match lease.report.moves.get(&key.name).filter(|check| check.revision == self.compute_revision(key)) {
            Some(check) => Some((Health::Stalled, format!("node {target} reports {}", check.error.as_ref()?))),
            None => Some((Health::Reconciling, format!("node {target} has yet to check that it can start it"))),
        }
    }

    /// `local_status`, with the reason why the Actor has not moved if its move is held.
    pub fn add_move_blocker(&self, key: &Key, local_status: &Status) -> Status {
        let Some((health, cause)) = self.find_move_blocker(key) else { return local_status.clone() };
        let has_process = local_status.actor.as_ref().is_some_and(|actor| actor.pid.is_some());
        let state = if has_process { "keeps running" } else { "stays" };
        let message = format!("it {state} on node {} until it can move: {cause}", self.local_node.name);
        health::override_health(local_status, health, Reason::Unplaced, &message, self.now)
    }
}
