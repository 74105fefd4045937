//! Waits until objects reach a state.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use castctl_api::resource::{DetailLevel, ListOptions, Resource, Selection};
use castctl_api::selector::{LabelSelector, Target};
use castctl_api::watch::ChangeBatch;
use castctl_api::write::WaitTarget;
use castctl_api::{ErrorKind, Result, ensure, error};
use castctl_schema::status::{Activity, ConditionStatus, ConditionType, Reason, Status};
use castctl_schema::{Key, Kind};
use humantime::format_duration;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::Client;

/// Time for a service manager or an upgrade to start the controller again.
const CONTROLLER_RECONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_LISTED_ACTORS: usize = 20;

/// The actors that have not reached their target, each with a description of its state.
pub type PendingActors = BTreeMap<Key, (WaitTarget, String)>;

struct ActorWait {
    pending: PendingActors,
    /// Since when no controller has responded. The stored statuses are not used meanwhile.
    unavailable_since: Option<Instant>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum WaitCondition {
    Condition(ConditionType, ConditionStatus),
    Activity(Activity),
    Delete,
}

impl WaitCondition {
    fn is_met(self, status: &Status) -> bool {
        match self {
            Self::Condition(name, expected) => {
                status.condition(name).map_or(ConditionStatus::False, |condition| condition.status) == expected
            }
            Self::Activity(activity) => status.actor.as_ref().is_some_and(|actor| actor.activity == activity),
            Self::Delete => false,
        }
    }
}

fn describe_readiness(status: &Status) -> String {
    let ready = status.condition(ConditionType::Ready);
    ready.map_or("no status yet".into(), |ready| format!("{}: {}", ready.reason, ready.message))
}

/// Whether the processes of a deleted object may still be running.
fn is_terminating(status: &Status) -> bool {
    status.condition(ConditionType::Ready).is_some_and(|ready| {
        matches!(ready.reason, Reason::Deleting | Reason::Stopping) || ready.status == ConditionStatus::Unknown
    })
}

/// Whether `item` has replaced the object of its name that was created at `created_at`.
fn is_successor(item: &Resource, created_at: Option<Timestamp>) -> bool {
    item.object.metadata.creation_timestamp.is_some_and(|at| Some(at) != created_at) && !is_terminating(&item.status)
}

impl Client {
    /// Waits until every object has reached its target. `report` gets the pending ones after each change.
    pub async fn wait_for_actors(
        &self,
        targets: Vec<(Key, WaitTarget)>,
        timeout: Duration,
        report: &(dyn Fn(&PendingActors) + Sync),
    ) -> Result<()> {
        // Only an Actor, or an object of a cluster, outlasts its deletion.
        let others: Vec<_> =
            targets.iter().map(|(key, _)| key).filter(|key| key.kind != Kind::Actor).cloned().collect();
        let statuses = self.get_statuses(&others).await?;
        let targets = targets.into_iter().filter(|(key, _)| key.kind == Kind::Actor || statuses.contains_key(key));
        let pending: PendingActors =
            targets.map(|(key, target)| (key, (target, "the machine is still being checked".into()))).collect();
        if pending.is_empty() {
            return Ok(());
        }
        report(&pending);
        let wait = Mutex::new(ActorWait { pending, unavailable_since: None });
        let until_done = self.wait_until(None, |batch| self.check_actors(&wait, batch, report));
        tokio::time::timeout(timeout, until_done)
            .await
            .map_err(|_| {
                let pending = &wait.lock().pending;
                let lines =
                    pending.iter().take(MAX_LISTED_ACTORS).map(|(key, (_, state))| format!("\n  {key}: {state}"));
                let lines = lines.collect::<Vec<_>>().concat();
                error!(Timeout, "still pending after {}; the controller continues{lines}", format_duration(timeout))
            })?
            .map(drop)
    }

    async fn check_actors(
        &self,
        wait: &Mutex<ActorWait>,
        batch: ChangeBatch,
        report: &(dyn Fn(&PendingActors) + Sync),
    ) -> Result<Option<()>> {
        let changed = batch.list_objects().filter(|_| wait.lock().unavailable_since.is_none());
        let keys = if let Some(mut keys) = changed {
            keys.retain(|key| wait.lock().pending.contains_key(key));
            keys
        } else {
            let keys: Vec<_> = wait.lock().pending.keys().cloned().collect();
            let mut groups: Vec<_> = keys.iter().map(|key| key.namespace.clone()).collect();
            groups.dedup();
            if !self.wait_for_sync(groups).await? {
                let wait = &mut *wait.lock();
                ensure!(
                    wait.unavailable_since.get_or_insert_with(Instant::now).elapsed() < CONTROLLER_RECONNECT_TIMEOUT,
                    Unavailable,
                    "the change is stored, but the controller has stopped; to finish it, run `castctl controller start`"
                );
                wait.pending.values_mut().for_each(|(_, state)| *state = "no controller is running".into());
                report(&wait.pending);
                return Ok(None);
            }
            wait.lock().unavailable_since = None;
            keys
        };
        let statuses = self.get_statuses(&keys).await?;
        let is_stopping =
            |key: &&Key| wait.lock().pending.get(key).is_some_and(|(target, _)| *target != WaitTarget::Reconciled);
        let candidates = statuses.iter().filter(|(_, status)| !is_terminating(status)).map(|(key, _)| key);
        let candidates: Vec<_> = candidates.filter(is_stopping).cloned().collect();
        let items = if candidates.is_empty() {
            Vec::new()
        } else {
            self.list_resources(None, Selection::Keys(candidates)).await?
        };
        let items: BTreeMap<_, _> = items.into_iter().map(|item| (item.object.key(), item)).collect();
        let (pending, mut stalled) = (&mut wait.lock().pending, Vec::new());
        for key in keys {
            let Some((target, state)) = pending.get_mut(&key) else { continue };
            match (statuses.get(&key), *target) {
                (None, WaitTarget::Deleted(_)) => drop(pending.remove(&key)),
                (_, WaitTarget::Deleted(created_at))
                    if items.get(&key).is_some_and(|it| is_successor(it, created_at)) =>
                {
                    pending.remove(&key);
                }
                (None, WaitTarget::Reconciled) => return Err(error!(NotFound, "{key} was deleted")),
                (Some(status), WaitTarget::Reconciled) if status.is_settled() => drop(pending.remove(&key)),
                (Some(status), WaitTarget::Reconciled) if status.is(ConditionType::Stalled) => {
                    let (cause, flags) = (describe_readiness(status), self.format_scope_flags(&key.namespace));
                    stalled.push(format!("{key} is stalled: {cause}\n  see `castctl describe {key} {flags}`"));
                }
                (Some(status), _) => *state = describe_readiness(status),
            }
        }
        ensure!(stalled.is_empty(), Conflict, "{}", stalled.join("\n"));
        report(pending);
        Ok(pending.is_empty().then_some(()))
    }

    /// Waits until each selected object has met `condition` once. `report` gets each key as it does.
    pub async fn wait_for_condition(
        &self,
        targets: Vec<Target>,
        selector: &LabelSelector,
        condition: WaitCondition,
        timeout: Duration,
        report: &(dyn Fn(&Key) + Sync),
    ) -> Result<()> {
        let items = match self.list_resources(self.namespace(), Selection::Targets(targets.clone())).await {
            Err(error) if error.kind == ErrorKind::NotFound && condition == WaitCondition::Delete => {
                self.list_existing_targets(&targets).await?
            }
            items => items?,
        };
        let objects = items.iter().map(|item| &item.object).filter(|object| selector.matches(object));
        let keys: Vec<_> = objects.map(|it| (it.key(), it.metadata.creation_timestamp, String::new())).collect();
        ensure!(!keys.is_empty() || condition == WaitCondition::Delete, NotFound, "nothing matches");
        let pending = Mutex::new(keys);
        let check = |batch| self.check_condition(&pending, batch, condition, report);
        self.wait_until(Some(Instant::now() + timeout), check).await?.ok_or_else(|| {
            let lines: Vec<_> = pending.lock().iter().map(|(key, _, state)| format!("{key}: {state}")).collect();
            error!(Timeout, "timed out after {}\n  {}", format_duration(timeout), lines.join("\n  "))
        })
    }

    async fn list_resources(&self, namespace: Option<&str>, selection: Selection) -> Result<Vec<Resource>> {
        let options = ListOptions { namespace: namespace.map(Into::into), selection, detail_level: DetailLevel::None };
        Ok(self.list_objects(&options).await?.items)
    }

    /// The stored objects that `targets` name. A name that does not exist is no error.
    async fn list_existing_targets(&self, targets: &[Target]) -> Result<Vec<Resource>> {
        let kinds = Kind::ALL.iter().copied().filter(|kind| targets.iter().any(|target| target.kind == *kind));
        let selection = Selection::Targets(kinds.map(|kind| Target::new(kind, None)).collect());
        let mut items = self.list_resources(self.namespace(), selection).await?;
        items.retain(|item| {
            let key = item.object.key();
            targets.iter().any(|target| target.matches(&key))
        });
        Ok(items)
    }

    /// Whether a deleted Group still has actors that are stopping.
    async fn has_actors(&self, key: &Key) -> Result<bool> {
        let actors = Selection::Targets(vec![Target::new(Kind::Actor, None)]);
        Ok(key.kind == Kind::Group && !self.list_resources(Some(&key.name), actors).await?.is_empty())
    }

    async fn check_condition(
        &self,
        pending: &Mutex<Vec<(Key, Option<Timestamp>, String)>>,
        batch: ChangeBatch,
        condition: WaitCondition,
        report: &(dyn Fn(&Key) + Sync),
    ) -> Result<Option<()>> {
        // The status of an Actor, a Task or a Merge depends on no other object, so only changed ones are read again.
        let changed: Option<BTreeSet<_>> = batch.list_objects().map(BTreeSet::from_iter);
        let may_differ = |key: &Key| {
            !(key.kind == Kind::Actor || key.kind.is_work()) || changed.as_ref().is_none_or(|keys| keys.contains(key))
        };
        let keys: Vec<_> = pending.lock().iter().map(|(key, ..)| key).filter(|key| may_differ(key)).cloned().collect();
        // The change log has no rows for a Runtime's status.
        let has_runtimes = keys.iter().any(|key| key.kind == Kind::Runtime);
        if (!has_runtimes && changed.as_ref().is_some_and(BTreeSet::is_empty)) || (keys.is_empty() && changed.is_some())
        {
            return Ok(None);
        }
        let items = self.list_resources(self.namespace(), Selection::Keys(keys)).await?;
        let items: BTreeMap<_, _> = items.into_iter().map(|item| (item.object.key(), item)).collect();
        let (waiting, mut unmet): (Vec<_>, Vec<_>) =
            std::mem::take(&mut *pending.lock()).into_iter().partition(|(key, ..)| may_differ(key));
        for (key, created_at, _) in waiting {
            let status = items.get(&key).map(|item| &item.status);
            ensure!(status.is_some() || condition == WaitCondition::Delete, NotFound, "{key} was deleted");
            let is_met = match items.get(&key) {
                Some(item) if condition == WaitCondition::Delete => is_successor(item, created_at),
                Some(item) => condition.is_met(&item.status),
                None => !self.has_actors(&key).await?,
            };
            if let Some(merge) =
                status.and_then(|status| status.merge.as_ref()).filter(|merge| merge.phase.is_finished())
            {
                ensure!(
                    is_met || condition == WaitCondition::Delete,
                    Conflict,
                    "{key} has ended as {}: {}",
                    merge.phase,
                    merge.message
                );
            }
            if is_met {
                report(&key);
            } else {
                let state =
                    status.and_then(Status::get_summary).map(|(reason, message)| format!("{reason}: {message}"));
                unmet.push((key, created_at, state.unwrap_or_default()));
            }
        }
        let is_done = unmet.is_empty();
        *pending.lock() = unmet;
        Ok(is_done.then_some(()))
    }
}
