//! The team mailbox: who may write to whom, and what each operation does to the store.
//!
//! The controller runs these operations. When there is none, the caller runs them on the store itself, so a message
//! is never refused because no controller is running. Every operation is idempotent, which makes that switch safe.

pub mod prompt;

use castctl_api::event::Event;
use castctl_api::mailbox::{ActorSetInfo, MAX_MESSAGE_BYTES, Member, Op, Request, Response, SendRequest, TeamInfo};
use castctl_api::selector::LabelSelector;
use castctl_api::task::TaskFilter;
use castctl_api::{Error, Result, ensure, error};
use castctl_schema::resolve::{GroupResolver, is_recipient_allowed};
use castctl_schema::text::{suggest, truncate_line};
use castctl_schema::{ActorSetSpec, Key, Kind, MessageSpec, Objects, USER};

use crate::model::peer::{Peer, Peers};
use crate::store::{Durability, Store};

const DEFAULT_MESSAGE_LIMIT: u32 = 200;
/// For messages from one actor to the user. `messageLimit` only raises it, so a strict Group's actors can still report.
const MIN_USER_MESSAGE_LIMIT: u32 = 1000;

/// A limit on the messages from one actor to one recipient in 24 hours.
struct Limit {
    to: String,
    max_count: u32,
}

impl Limit {
    fn to_error(&self) -> Error {
        let Self { to, max_count } = self;
        let advice = if to == USER { "wait for a message from the user" } else { "tell the user what is left" };
        error!(
            RateLimited,
            "you have sent {max_count} messages to {to} in 24 hours, which is this team's limit; stop, and {advice}"
        )
    }

    fn to_event(&self, store: &Store, sender: &Key) -> Event {
        let Self { to, max_count } = self;
        let recipient = if to == USER { "it" } else { "either of them" };
        let message = format!("it has sent {max_count} messages to {to}; message {recipient} to lift the limit");
        Event::warning(store.now(), sender, "MessageLimitReached", message)
    }
}

/// Runs one operation. `remote_peers` is none if no controller keeps the stored statuses current.
pub fn handle_request(
    store: &Store,
    objects: &Objects,
    request: &Request,
    remote_peers: Option<&Peers>,
) -> Result<Response> {
    let caller = &request.caller;
    match &request.op {
        Op::Send(message) => {
            let team = &find_team(objects, caller)?;
            // The outer error rolls the transaction back, and the inner one keeps its event.
            store.run_transaction(Durability::Synced, |store| store_message(store, team, caller, message))?
        }
        Op::Unread { limit } => {
            Ok(Response::Unread { messages: store.list_unread(caller, 0, *limit)?, total: store.count_unread(caller)? })
        }
        Op::Ack(ids) => store.run_transaction(Durability::Synced, |store| {
            for id in ids {
                ensure!(store.mark_read(caller, *id)?, NotFound, "you have no message {id}");
            }
            Ok(Response::Acked)
        }),
        Op::Team => build_team_info(store, &find_team(objects, caller)?, caller, remote_peers).map(Response::Team),
    }
}

fn find_team<'a>(objects: &'a Objects, caller: &'a Key) -> Result<GroupResolver<'a>> {
    let team = GroupResolver::new(objects, &caller.namespace);
    team.ok_or_else(|| error!(NotFound, "there is no Group `{}`", caller.namespace))
}

/// Whom `caller` may message besides the user. None means everyone.
fn list_allowed_recipients(team: &GroupResolver, caller: &Key) -> Result<Option<Vec<String>>> {
    match team.get_actor(&caller.name) {
        Some(actor) => Ok(team.merge_fields(actor).can_message),
        None if caller.name == USER => Ok(None),
        None => Err(error!(Forbidden, "`{}` is not in Group `{}` any more", caller.name, caller.namespace)),
    }
}

fn resolve_recipients(team: &GroupResolver, caller: &Key, message: &SendRequest) -> Result<Vec<String>> {
    let (allowed, group, to) = (list_allowed_recipients(team, caller)?, &caller.namespace, message.to.as_str());
    let is_allowed =
        |name: &str| team.get_actor(name).is_some_and(|actor| is_recipient_allowed(allowed.as_deref(), actor));
    let list_names = || team.list_members(Kind::Actor).map(|actor| actor.metadata.name.as_str());
    let name = match to {
        "@all" => {
            let selector = message.selector.as_deref().map_or(Ok(LabelSelector::default()), str::parse)?;
            let matching = team.list_members(Kind::Actor).filter(|actor| selector.matches(actor));
            let mut names = matching.map(|actor| actor.metadata.name.clone()).peekable();
            if let Some(text) = message.selector.as_ref().filter(|_| names.peek().is_none()) {
                return Err(error!(NotFound, "no actor of Group `{group}` matches `{}`", truncate_line(text, 200)));
            }
            let everyone: Vec<_> = names.filter(|name| *name != caller.name && is_allowed(name)).collect();
            ensure!(!everyone.is_empty(), Forbidden, "there is nobody whom you may message");
            return Ok(everyone);
        }
        "@foreman" => team.spec.foreman.as_deref().ok_or_else(|| error!(NotFound, "Group `{group}` has no foreman"))?,
        other => other.strip_prefix('@').unwrap_or(other),
    };
    match name {
        _ if name == caller.name => Err(error!(Invalid, "you cannot message yourself")),
        USER => Ok(vec![USER.into()]),
        _ if team.get_actor_set(name).is_some() => {
            Err(error!(Invalid, "`{name}` is an ActorSet; create a Task for it, or message a member, such as {name}-0"))
        }
        _ if team.get_actor(name).is_none() => {
            let known: Vec<_> = [USER, "@all", "@foreman"].into_iter().chain(list_names()).collect();
            let help = suggest(name, known.iter().copied());
            Err(error!(NotFound, "there is no `{}` in Group `{group}`; {help}", truncate_line(name, 70)))
        }
        _ if !is_allowed(name) => {
            let names = [vec![USER.into()], allowed.clone().unwrap_or_default()].concat().join(", ");
            Err(error!(Forbidden, "you may not message {name}; you may message: {names}"))
        }
        _ => Ok(vec![name.into()]),
    }
}

fn store_message(store: &Store, team: &GroupResolver, caller: &Key, message: &SendRequest) -> Result<Result<Response>> {
    if let Some(id) = store.find_message_by_token(&message.token)? {
        return Ok(Ok(Response::Sent { id, to: store.list_deliveries(id)?.into_iter().map(|copy| copy.to).collect() }));
    }
    match check_message(store, team, caller, message)? {
        Ok(spec) => Ok(Ok(Response::Sent { id: store.add_message(None, &caller.namespace, &spec)?, to: spec.to })),
        Err(limit) => {
            store.add_event(&limit.to_event(store, caller))?;
            Ok(Err(limit.to_error()))
        }
    }
}

/// Checks that `caller` may send `message`, and resolves its recipients. It stores nothing.
pub(crate) fn admit_message(
    store: &Store,
    objects: &Objects,
    caller: &Key,
    message: &SendRequest,
) -> Result<MessageSpec> {
    check_message(store, &find_team(objects, caller)?, caller, message)?.map_err(|limit| limit.to_error())
}

/// The inner error is the limit that `message` would exceed.
fn check_message(
    store: &Store,
    team: &GroupResolver,
    caller: &Key,
    message: &SendRequest,
) -> Result<Result<MessageSpec, Limit>> {
    ensure!(!message.text.trim().is_empty(), Invalid, "the message is empty");
    ensure!(
        message.text.len() <= MAX_MESSAGE_BYTES,
        Invalid,
        "a message holds at most {} KiB; put it in a file, and send the path",
        MAX_MESSAGE_BYTES >> 10
    );
    let mut answers_user = false;
    if let Some(id) = message.reply_to {
        let copy = store.find_visible_copy(id, caller)?.ok_or_else(|| error!(NotFound, "you have no message {id}"))?;
        answers_user = copy.from == USER && copy.to == caller.name && copy.answered_by.is_none();
    }
    let to = resolve_recipients(team, caller, message)?;
    let limit = team.spec.message_limit.unwrap_or(DEFAULT_MESSAGE_LIMIT);
    // The first reply to each of the user's messages always passes, since the user bounds their number.
    for name in to.iter().filter(|name| caller.name != USER && !(*name == USER && answers_user)) {
        let max_count = if name == USER { limit.max(MIN_USER_MESSAGE_LIMIT) } else { limit };
        if store.has_reached_limit(caller, name, max_count)? {
            return Ok(Err(Limit { to: name.clone(), max_count }));
        }
    }
    Ok(Ok(message.to_spec(&caller.name, to)))
}

fn build_team_info(
    store: &Store,
    team: &GroupResolver,
    caller: &Key,
    remote_peers: Option<&Peers>,
) -> Result<TeamInfo> {
    let allowed = list_allowed_recipients(team, caller)?;
    let mut roster = TeamInfo {
        you: caller.name.clone(),
        group: caller.namespace.clone(),
        role: String::new(),
        foreman: team.spec.foreman.clone(),
        members: Vec::new(),
        actor_sets: Vec::new(),
    };
    for set in team.list_members(Kind::ActorSet) {
        roster.actor_sets.push(ActorSetInfo {
            name: set.metadata.name.clone(),
            role: truncate_line(&team.build_role(set, &team.merge_fields(set)), 160),
            max_replicas: set.actor_set().map_or(0, ActorSetSpec::get_max_replicas),
            may_message: is_recipient_allowed(allowed.as_deref(), set),
        });
    }
    for actor in team.list_members(Kind::Actor) {
        let (name, spec) = (actor.metadata.name.clone(), team.merge_fields(actor));
        let (role, key) = (team.build_role(actor, &spec), actor.key());
        let Peer { reason, activity, worktree } = match remote_peers.map(|peers| peers.get(&key)) {
            Some(Some(peer)) => peer.clone(),
            Some(None) => Peer::from_status(&store.get_status(&key)?.unwrap_or_default()),
            None => Peer::default(),
        };
        let state = reason.map_or("Unknown".into(), |reason| reason.to_string());
        let may_message = name != caller.name && is_recipient_allowed(allowed.as_deref(), actor);
        let task =
            store.list_tasks(Some(&key.namespace), TaskFilter::RunningOn(&name))?.pop().map(|task| task.name().into());
        if name == caller.name {
            roster.role.clone_from(&role);
        }
        roster.members.push(Member {
            name,
            role: truncate_line(&role, 160),
            runtime: spec.runtime,
            reports_to: spec.reports_to,
            state,
            activity,
            task,
            worktree,
            may_message,
        });
    }
    Ok(roster)
}

/// castctl's message to the user about a turn of `actor`.
pub fn format_failure_notice(actor: &str, cause: &str) -> String {
    format!("A turn of {actor} failed, and is not retried: {cause}")
}

/// The arguments of [`format_failure_notice`].
pub fn parse_failure_notice(text: &str) -> Option<(&str, &str)> {
    text.strip_prefix("A turn of ")?.split_once(" failed, and is not retried: ")
}
