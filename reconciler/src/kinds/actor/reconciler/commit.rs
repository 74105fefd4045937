//! Applies a change to the desired state to the actors.

use castctl_schema::Key;
use castctl_schema::status::ConditionType;
use jiff::SignedDuration;
use tokio::task::JoinHandle;

use super::{ActorEntry, ActorReconciler};
use crate::host::skills::remove_unused_skills;
use crate::kinds::actor::load::load_actor_state;
use crate::kinds::context::{Context, StagedCommit};
use crate::model::commit::Commit;
use crate::model::desired::Desired;
use crate::model::process::ProcessState;
use crate::model::record::Record;
use crate::store;

/// An apply checks the machine for its Ready actors this much later, so that those which it changes go first.
const RECHECK_DELAY: SignedDuration = SignedDuration::from_millis(15);

/// A running `worktree.setup` is cancelled when these change.
fn select_setup_inputs(desired: &Desired) -> Option<impl PartialEq> {
    let actor = desired.actor().filter(|actor| !actor.suspend)?;
    Some((&actor.worktree, actor.launch.isolation, &actor.launch.workdir, &actor.launch.env))
}

impl ActorReconciler {
    /// An actor that was deleted earlier gets its record back, and so its conversation.
    pub(super) fn load_added_actors(&mut self, context: &Context, staged: &StagedCommit) -> store::Result<()> {
        self.added_actors.clear();
        for (key, desired) in staged.desired.iter().filter(|(key, _)| !self.entries.contains_key(key)) {
            let mut record = context.store.get_record(key)?.unwrap_or_default();
            let has_moved = staged.objects[key].placement.as_ref().is_some_and(|placement| placement.moved);
            record.new_session |= record.session.is_some() && has_moved;
            self.added_actors.insert(key.clone(), load_actor_state(&context.store, key, desired.clone(), record)?);
        }
        Ok(())
    }

    /// An actor's records are purged only when it is finalised.
    pub(super) fn mark_purged_actors(&self, context: &Context, commit: &Commit) -> store::Result<()> {
        for (key, entry) in
            commit.remove.iter().filter(|_| commit.purge).filter_map(|key| self.entries.get_key_value(key))
        {
            let record = Record { purge: true, ..entry.stored_record.clone() };
            context.store.put_actor(key, &record, Some(&entry.stored_status))?;
        }
        Ok(())
    }

    pub(super) fn update_desired_actors(&mut self, context: &Context, staged: &StagedCommit) {
        let commit = staged.commit;
        self.update_remote_actors(context);
        let edited =
            self.planner_state.actors.iter_mut().filter(|(key, _)| staged.edited_groups.contains(&key.namespace));
        for (key, actor_state) in edited {
            let desired = context.desired.get(key).cloned().unwrap_or(Desired::Deleted);
            actor_state.record.purge = desired == Desired::Deleted
                && (actor_state.record.purge || (commit.purge && commit.remove.contains(key)));
            actor_state.record.is_deleted |= desired == Desired::Deleted;
            if select_setup_inputs(&actor_state.desired) != select_setup_inputs(&desired) {
                self.executor.cancel_setup(key);
            }
            if actor_state.desired != desired {
                (actor_state.desired, actor_state.retry_state) = (desired, None);
                (actor_state.preflight, actor_state.is_preflight_current) = (None, false);
                self.entries.entry(key.clone()).or_default().is_preflight_outdated = true;
                self.queue.enqueue(key);
            }
        }
        for key in self.added_actors.keys() {
            self.entries.insert(key.clone(), ActorEntry::default());
            self.queue.enqueue(key);
        }
        self.planner_state.actors.append(&mut self.added_actors);
        if !staged.edited_groups.is_empty() {
            // A launch in progress may still link the skills of its record.
            let specs =
                self.planner_state.actors.values().filter_map(|it| Some((it.desired.actor()?, &it.record.launch)));
            let specs = specs.flat_map(|(actor, launched)| launched.iter().map(|it| &it.spec).chain([&actor.launch]));
            let digests = specs.flat_map(|spec| spec.skills.values()).map(|skill| skill.digest.as_str());
            remove_unused_skills(&context.host.home, &digests.collect());
        }
        // An apply retries at once, whatever failed before and whatever has changed on the machine.
        let applied = commit.applied_groups.iter().flat_map(|group| Key::range_in_namespace(&self.entries, group));
        for key in applied.map(|(key, _)| key.clone()).collect::<Vec<_>>() {
            let Some((actor_state, entry)) = self.get_actor_mut(&key) else { continue };
            (actor_state.retry_state, actor_state.is_preflight_current) = (None, false);
            entry.is_preflight_outdated = true;
            if entry.stored_status.is(ConditionType::Ready) {
                self.queue.advance_timer(&key, context.store.now() + RECHECK_DELAY);
            } else {
                self.queue.enqueue(&key);
            }
        }
    }

    /// Keeps an entry for each actor that runs on another node.
    pub(super) fn update_remote_actors(&mut self, context: &Context) {
        let mut known = std::mem::take(&mut self.planner_state.remote_actors);
        let remote = context.objects.iter().filter(|(_, object)| object.is_remote());
        self.planner_state.remote_actors =
            remote.map(|(key, _)| (key.clone(), known.remove(key).unwrap_or_default())).collect();
        for key in known.keys() {
            self.enqueue_dependents(key);
        }
    }

    pub(super) fn distribute_secrets(&mut self, context: &Context, staged: &StagedCommit) -> Option<JoinHandle<()>> {
        let groups = staged.groups_with_new_secrets.iter();
        let members = groups.flat_map(|group| Key::range_in_namespace(&self.planner_state.actors, group));
        let supervised = members.filter(|(_, it)| matches!(it.process_state, ProcessState::Supervised(_)));
        let values =
            supervised.map(|(key, _)| (key.clone(), context.get_environment(&key.namespace).private().clone()));
        self.executor.distribute_env(values.collect())
    }
}
