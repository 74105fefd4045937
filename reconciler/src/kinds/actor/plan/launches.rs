//! When the next actor of a CLI may be launched.

use std::collections::BTreeMap;
use std::num::NonZero;

use castctl_schema::{Key, RuntimeSpec};
use jiff::{SignedDuration, Timestamp};

/// A launch that has not reached its prompt after this long delays no other.
const STARTUP_WAIT_TIMEOUT: SignedDuration = SignedDuration::from_secs(10);
/// A login counts as refreshed for this long after a launch has reached its prompt.
const LOGIN_REFRESH_TTL: SignedDuration = SignedDuration::from_mins(1);

/// The recent launches of one CLI.
#[derive(Clone, Debug, Default)]
pub struct Launches {
    last_launched_at: Option<Timestamp>,
    /// The actors that have not reached their prompt, with when each was launched and the id of its login.
    starting: BTreeMap<Key, (Timestamp, Option<String>)>,
    /// By the id of the login.
    refresh_times: BTreeMap<String, Timestamp>,
}

/// The end of the interval of `duration` from `start`, if `now` is in it. A clock that is set back ends it.
pub(super) fn find_interval_end(start: Timestamp, duration: SignedDuration, now: Timestamp) -> Option<Timestamp> {
    Some(start + duration).filter(|end| (start..*end).contains(&now))
}

impl Launches {
    pub fn record_launch(&mut self, actor: &Key, spec: &RuntimeSpec, login_id: Option<&String>, now: Timestamp) {
        self.last_launched_at = Some(now);
        self.starting
            .retain(|_, (launched_at, _)| find_interval_end(*launched_at, STARTUP_WAIT_TIMEOUT, now).is_some());
        self.starting.extend((spec.shares_login == Some(true)).then(|| (actor.clone(), (now, login_id.cloned()))));
    }

    pub fn get_launch_time(&self, actor: &Key) -> Option<Timestamp> {
        self.starting.get(actor).map(|(launched_at, _)| *launched_at)
    }

    /// Call it when the start-up of `actor` has ended. `is_started` says that it has reached its prompt.
    pub fn record_startup_end(&mut self, actor: &Key, is_started: bool, now: Timestamp) {
        if let Some((_, Some(login_id))) = self.starting.remove(actor).filter(|_| is_started) {
            self.refresh_times.insert(login_id, now);
        }
    }

    /// Until when the next launch waits at most. None if it does not wait.
    ///
    /// Of the launches that use one login, one refreshes it before the others begin.
    pub fn find_next_time(
        &self,
        spec: &RuntimeSpec,
        login_id: Option<&String>,
        max_starting: Option<NonZero<usize>>,
        now: Timestamp,
    ) -> Option<Timestamp> {
        let spacing = SignedDuration::from_millis(spec.launch_spacing_ms.unwrap_or(0).into());
        let spaced_until = self.last_launched_at.and_then(|at| find_interval_end(at, spacing, now));
        let starting = self.starting.values().filter(|_| spec.shares_login == Some(true));
        let starting = starting.filter_map(|(at, id)| Some((find_interval_end(*at, STARTUP_WAIT_TIMEOUT, now)?, id)));
        let is_full = max_starting.is_some_and(|limit| starting.clone().count() >= limit.get());
        let is_fresh = |id: &&String| {
            self.refresh_times.get(*id).is_some_and(|at| find_interval_end(*at, LOGIN_REFRESH_TTL, now).is_some())
        };
        let stale_id = login_id.filter(|id| !is_fresh(id));
        let awaited = starting.filter(|(_, id)| is_full || (stale_id.is_some() && id.as_ref() == stale_id));
        spaced_until.max(awaited.map(|(deadline, _)| deadline).min())
    }
}
