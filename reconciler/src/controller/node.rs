//! The controller's part in a cluster. For a namespace that it serves, the bridge is the only writer.

use castctl_api::{Result, error};
use castctl_schema::Key;

use super::Controller;
use super::handle::ClusterUpdate;
use crate::model::commit::Commit;
use crate::store::Durability;

impl Controller {
    /// Fails if a Group that was applied on this machine has the name of a served namespace.
    pub(super) fn check_served_namespaces(&self) -> Result<()> {
        let mut objects = self.context.objects.iter();
        let conflict = objects.find(|(key, object)| object.placement.is_none() && self.context.serves(&key.namespace));
        let Some((Key { namespace: group, .. }, _)) = conflict else { return Ok(()) };
        Err(error!(
            Conflict,
            "Group `{group}` was applied on this machine; `castctl delete group {group}` makes room for the cluster's, \
             and keeps its conversations"
        ))
    }

    pub(super) fn apply_cluster_update(
        &mut self,
        ClusterUpdate { commit, details, sync_error }: ClusterUpdate,
    ) -> Result<()> {
        if commit.put.iter().any(|object| object.group().is_some()) {
            self.context.store.run_transaction(Durability::Synced, |store| store.begin_sharing(&details.namespace))?;
        }
        if !commit.put.is_empty() || !commit.remove.is_empty() {
            self.commit_objects(&commit)?;
        }
        for reconciler in &mut self.reconcilers {
            reconciler.handle_namespace_update(&mut self.context, &details)?;
        }
        self.context.node.as_mut().map(|node| node.namespaces.insert(details.namespace, sync_error));
        self.remove_unserved_copies()
    }

    /// Drops the copies of namespaces that this node no longer serves. That waits until the cluster has shown a Group
    /// in each listed namespace, since one without may be a misspelling of the one that is missing.
    fn remove_unserved_copies(&mut self) -> Result<()> {
        let context = &self.context;
        let is_confirmed = |(namespace, error): (&String, &Option<String>)| {
            error.is_none() && context.objects.contains_key(&Key::group(namespace))
        };
        let unserved =
            context.objects.iter().filter(|(key, it)| it.placement.is_some() && !context.serves(&key.namespace));
        let remove: Vec<_> = unserved.map(|(key, _)| key.clone()).collect();
        if !remove.is_empty() && context.node.iter().flat_map(|node| &node.namespaces).all(is_confirmed) {
            self.commit_objects(&Commit { remove, ..Commit::default() })?;
        }
        Ok(())
    }
}
