//! The planner's input.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZero;

use castctl_api::spend::{Spend, to_utc_date};
use castctl_schema::Key;
use castctl_schema::resolve::Actor;
use jiff::Timestamp;

use super::actor_state::ActorState;
use super::launches::Launches;
use crate::model::desired::Desired;
use crate::model::entry::EntryId;
use crate::model::peer::Peers;

/// The desired and the observed state of all actors.
#[derive(Clone, Debug, Default)]
pub struct PlannerState {
    pub actors: BTreeMap<Key, ActorState>,
    /// The entries that we have put in users' files.
    pub edits: Vec<EntryId>,
    /// What each Group has spent, and on which day.
    pub spent: BTreeMap<String, (jiff::civil::Date, Spend)>,
    /// By CLI.
    pub launches: BTreeMap<String, Launches>,
    /// How many actors of a CLI with `sharesLogin` this machine starts at a time. None for any number.
    pub max_starting: Option<NonZero<usize>>,
    /// The actors of a cluster that are not this machine's to run.
    pub remote_actors: Peers,
}

impl PlannerState {
    /// Notes that `key` is about to be launched.
    pub fn record_launch(&mut self, key: &Key, now: Timestamp) {
        let Some(spec) = self.actors[key].desired.actor().map(|actor| &actor.runtime.spec) else { return };
        if let Some(binary) = &spec.binary {
            self.launches.entry(binary.clone()).or_default().record_launch(
                key,
                spec,
                self.actors[key].get_login_id(),
                now,
            );
        }
    }

    /// Notes the end of the start-up of `key`, if its observation shows one.
    pub fn record_startup(&mut self, key: &Key, now: Timestamp) {
        let actor_state = &self.actors[key];
        let status = actor_state.process_state.alive().map(|run| &run.terminal_status);
        let is_started = status.is_some_and(|status| status.started);
        let has_ended = is_started
            || status.is_some_and(|status| status.blocker.is_some())
            || actor_state.record.launch.as_ref().is_none_or(|launched| launched.ended);
        let failed_at = actor_state.retry_state.as_ref().map(|retry_state| retry_state.at);
        for launches in self.launches.values_mut() {
            if has_ended || failed_at > launches.get_launch_time(key) {
                launches.record_startup_end(key, is_started, now);
            }
        }
    }

    /// If the actor's Group has used up its budget, when the next day begins.
    pub fn find_budget_reset(&self, actor: &Actor, now: Timestamp) -> Option<Timestamp> {
        let (budget, today) = (actor.budget.as_ref()?, to_utc_date(now));
        let spent = self
            .spent
            .get(&actor.key.namespace)
            .filter(|(day, _)| *day == today)
            .map(|(_, spent)| *spent)
            .unwrap_or_default();
        let over = budget.daily_tokens.is_some_and(|limit| spent.tokens >= limit)
            || budget.daily_usd.is_some_and(|limit| spent.usd >= limit);
        jiff::tz::Offset::UTC.to_timestamp(today.tomorrow().ok()?.into()).ok().filter(|_| over)
    }

    /// Replaces the totals with those of the stored rows.
    pub fn load_spend(&mut self, today: jiff::civil::Date, rows: Vec<(Key, Spend)>) {
        self.spent.clear();
        for (key, spend) in rows {
            self.add_spend(&key.namespace, today, spend);
        }
    }

    pub fn add_spend(&mut self, group: &str, today: jiff::civil::Date, spend: Spend) {
        let total = self.spent.entry(group.into()).or_default();
        if total.0 != today {
            *total = (today, Spend::default());
        }
        total.1 += spend;
    }
}

/// Our entries that no actor needs. With `once_stopped`, as it will be when the steps are done.
pub fn find_unused_edits(planner_state: &PlannerState, once_stopped: bool) -> Vec<EntryId> {
    let mut needed = BTreeSet::new();
    for actor_state in planner_state.actors.values().take_while(|_| !planner_state.edits.is_empty()) {
        if !matches!(actor_state.desired, Desired::Deleted) {
            let Some(entries) = actor_state.preflight.as_ref().and_then(|preflight| preflight.entries.as_ref()) else {
                return Vec::new();
            };
            needed.extend(entries.iter().map(|(entry, _)| &entry.id));
        }
        let will_stop = || {
            actor_state.desired.actor().is_none_or(|actor| actor.suspend) || actor_state.find_restart_cause().is_some()
        };
        let running =
            actor_state.record.launch.iter().filter(|launched| !(launched.ended || once_stopped && will_stop()));
        needed.extend(running.flat_map(|launched| &launched.entries));
    }
    planner_state.edits.iter().filter(|id| !needed.contains(id)).cloned().collect()
}
