//! Finds the actor that a process runs in. This is a guardrail: a process of the same user can evade it.

use std::cell::RefCell;
use std::collections::BTreeMap;

use castctl_api::caller::CallerIdentity;
use castctl_api::holder::Process;
use castctl_api::{Result, ensure};
use castctl_schema::Key;

use crate::home::Home;
use crate::sys;

/// The actor of `home` whose holder has the pid `pid`, or is an ancestor of that process.
#[cfg(unix)]
pub fn find_enclosing_actor(home: &Home, pid: u32) -> Option<Key> {
    sys::os::list_ancestry(pid).find_map(|pid| crate::holder::identify_holder(home, &sys::os::read_arguments(pid)))
}

/// The actor of `home` whose job object has the process `pid`. On Windows, an orphan has no ancestors.
#[cfg(windows)]
pub fn find_enclosing_actor(home: &Home, pid: u32) -> Option<Key> {
    let member = sys::os::JobMember::open(pid)?;
    home.list_actors_on_disk().find(|actor| member.is_in_job(home.tag(actor)))
}

/// The actor that the peer of a socket runs in.
pub fn identify_peer(home: &Home, peer_pid: Option<u32>) -> Result<Option<Key>> {
    let Some(pid) = peer_pid else { return Ok(None) };
    let actor = find_enclosing_actor(home, pid);
    // A peer that has exited has no ancestry, and must not count as the user.
    let is_identified = actor.is_some() || sys::find_process(pid).is_some();
    ensure!(is_identified, Unavailable, "cannot read the state of process {pid}, which sent the request");
    Ok(actor)
}

/// The actors of recent peers. An MCP server makes many requests, and a process never leaves its actor.
pub struct PeerCache {
    home: Home,
    actors: RefCell<BTreeMap<Process, Key>>,
}

impl PeerCache {
    const MAX_ENTRIES: usize = 1024;

    pub fn new(home: Home) -> Self {
        Self { home, actors: RefCell::default() }
    }

    /// As [`identify_peer`].
    pub fn identify_peer(&self, peer_pid: Option<u32>) -> Result<Option<Key>> {
        let (process, mut actors) = (peer_pid.and_then(sys::find_process), self.actors.borrow_mut());
        if let Some(actor) = process.and_then(|process| actors.get(&process)) {
            return Ok(Some(actor.clone()));
        }
        let actor = identify_peer(&self.home, peer_pid)?;
        if actors.len() >= Self::MAX_ENTRIES {
            actors.clear();
        }
        actors.extend(process.zip(actor.clone()));
        Ok(actor)
    }
}

/// The state directory and the actor that this process's environment names.
pub fn read_env_identity() -> Option<(Home, CallerIdentity)> {
    let read_variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    let actor = Key::actor(&read_variable("CASTCTL_GROUP")?, &read_variable("CASTCTL_ACTOR")?);
    let launch = Some(read_variable("CASTCTL_LAUNCH").unwrap_or_default());
    Some((Home::locate(None).ok()?, CallerIdentity { actor, launch }))
}

/// The actor of `home` that this process runs in: by ancestry, or if a sandbox hides that, by its environment.
pub fn identify_caller(home: &Home) -> Option<CallerIdentity> {
    let by_ancestry = find_enclosing_actor(home, std::process::id());
    by_ancestry.map(|actor| CallerIdentity { actor, launch: None }).or_else(|| {
        let (named_home, caller) = read_env_identity()?;
        (named_home == *home && home.actor(&caller.actor).0.exists()).then_some(caller)
    })
}
