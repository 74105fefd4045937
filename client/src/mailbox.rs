//! Sends and reads messages as the caller: the enclosing actor, or else the user.

use std::collections::BTreeSet;

use castctl_api::mailbox::{Message, MessageQuery, Op, Request, Response, SendRequest, TeamInfo};
use castctl_api::selector::find_only_group;
use castctl_api::task::{Task, TaskFilter};
use castctl_api::watch::{Change, ChangeBatch};
use castctl_api::{Error, Result, ensure, error};
use castctl_schema::status::{Condition, ConditionStatus, ConditionType, Reason};
use castctl_schema::{Key, Kind, USER};
use tokio::time::Instant;

use crate::Client;

pub struct SentMessage {
    pub id: i64,
    pub sender: Key,
    pub recipients: Vec<String>,
}

/// How a recipient has finished with a message.
pub enum Answer {
    Reply(Message),
    /// It has sent no reply, and no longer waits for a teammate. This is the last message that it handled.
    TurnEnded(Message),
}

#[derive(Clone, Copy)]
pub struct ReadOptions {
    /// For each inbox.
    pub max_count: u32,
    /// Messages are returned until their text exceeds this. The first is returned whatever its size.
    pub max_bytes: usize,
    /// Wait until there is a message.
    pub wait: bool,
}

#[derive(Default)]
pub struct Unread {
    /// Oldest first in each inbox.
    pub messages: Vec<Message>,
    /// With those that `messages` leaves out.
    pub total_count: usize,
}

impl Unread {
    pub fn omitted_count(&self) -> usize {
        self.total_count.saturating_sub(self.messages.len())
    }
}

fn build_response_error() -> Error {
    error!(Internal, "the mailbox sent a response of another type than the request")
}

fn has_mail_changes(batch: &ChangeBatch) -> bool {
    batch.may_contain(|change| matches!(change, Change::Inbox(_)))
}

/// Follows what the recipient of `request` has passed on to teammates, and they to others, in the `later` messages.
///
/// None while one of those is outstanding. Otherwise it is the last that the recipient has ended a turn with, or a later
/// one that has failed.
fn follow_delegation(request: Message, later: Vec<Message>) -> Option<Message> {
    let (sender, recipient) = (request.from.clone(), request.to.clone());
    let (mut involved, mut last_handled) = (BTreeSet::from([recipient.clone()]), request);
    for message in later {
        if !involved.contains(&message.from) || message.mail || message.to == USER || message.to == sender {
            continue;
        }
        if message.is_outstanding() {
            return None;
        }
        involved.insert(message.to.clone());
        if message.turn_failure.is_some() || (message.to == recipient && message.turn_text.is_some()) {
            last_handled = message;
        }
    }
    Some(last_handled)
}

impl Client {
    /// The enclosing actor, or else the user in the Group of the recipient `to`.
    pub async fn resolve_sender(&self, to: &str) -> Result<Key> {
        if let Some(caller) = self.identify_caller() {
            let is_own_group = self.namespace().is_none_or(|group| group == caller.actor.namespace);
            ensure!(is_own_group, Forbidden, "an actor can message only its own Group");
            return Ok(caller.actor);
        }
        let group = match self.namespace() {
            Some(group) => group.into(),
            None if ["@all", "@foreman", USER].contains(&to) => find_only_group(&self.list_keys().await?)?,
            None => {
                let name = to.trim_start_matches('@');
                match self.resolve_actor(name).await {
                    Ok(actor) => actor.namespace,
                    // The controller explains that an ActorSet takes no messages.
                    Err(error) => {
                        let mut keys = self.list_keys().await?.into_iter();
                        keys.find(|key| key.kind == Kind::ActorSet && key.name == name).ok_or(error)?.namespace
                    }
                }
            }
        };
        Ok(Key::actor(&group, USER))
    }

    /// Returns once the message is stored.
    pub async fn send_message(&self, sender: Key, request: SendRequest) -> Result<SentMessage> {
        match self.call_mailbox(Request { caller: sender.clone(), op: Op::Send(request) }).await? {
            Response::Sent { id, to } => Ok(SentMessage { id, sender, recipients: to }),
            _ => Err(build_response_error()),
        }
    }

    pub async fn get_team(&self, caller: Key) -> Result<TeamInfo> {
        self.refresh_worktrees(Some(&caller.namespace)).await?;
        match self.call_mailbox(Request { caller, op: Op::Team }).await? {
            Response::Team(team) => Ok(team),
            _ => Err(build_response_error()),
        }
    }

    /// Marks messages to `recipient` as read.
    pub async fn acknowledge_messages(&self, recipient: Key, ids: Vec<i64>) -> Result<()> {
        self.call_mailbox(Request { caller: recipient, op: Op::Ack(ids) }).await.map(drop)
    }

    /// The caller's inboxes. The user has one in each Group, also in a deleted one.
    async fn list_inboxes(&self) -> Result<Vec<Key>> {
        if let Some(caller) = self.identify_caller() {
            return Ok(vec![caller.actor]);
        }
        Ok(self.list_groups_with_unread(self.namespace()).await?.iter().map(|group| Key::actor(group, USER)).collect())
    }

    async fn list_unread(&self, ReadOptions { max_count, max_bytes, .. }: ReadOptions) -> Result<Unread> {
        let (mut unread, mut byte_count) = (Unread::default(), 0);
        for caller in self.list_inboxes().await? {
            let request = Request { caller, op: Op::Unread { limit: max_count } };
            let Response::Unread { messages, total } = self.call_mailbox(request).await? else {
                return Err(build_response_error());
            };
            unread.total_count += total as usize;
            unread.messages.extend(messages);
        }
        unread.messages.retain(|message| {
            let is_first = byte_count == 0;
            byte_count += message.text.len();
            is_first || byte_count <= max_bytes
        });
        Ok(unread)
    }

    /// The caller's unread messages, which stay unread.
    pub async fn peek_inbox(&self, options: ReadOptions) -> Result<Unread> {
        if !options.wait {
            return self.list_unread(options).await;
        }
        let check = |batch| async move {
            let unread = if has_mail_changes(&batch) { self.list_unread(options).await? } else { Unread::default() };
            Ok(Some(unread).filter(|unread| !unread.messages.is_empty()))
        };
        Ok(self.wait_until(None, check).await?.unwrap_or_default())
    }

    /// Passes the caller's unread messages to `deliver`, and marks them as read only after that returns.
    pub async fn read_inbox<T>(&self, options: ReadOptions, deliver: impl FnOnce(&Unread) -> T) -> Result<T> {
        let unread = self.peek_inbox(options).await?;
        let result = deliver(&unread);
        let to_ids = |inbox: &[Message]| {
            (Key::actor(&inbox[0].namespace, &inbox[0].to), inbox.iter().map(|message| message.id).collect())
        };
        let inboxes: Vec<_> = unread.messages.chunk_by(|a, b| a.namespace == b.namespace).map(to_ids).collect();
        for (recipient, ids) in inboxes {
            self.acknowledge_messages(recipient, ids).await?;
        }
        Ok(result)
    }

    /// The last `limit` messages after the id `after`. Inside an actor they are only its own, whatever `party` is.
    pub async fn list_recent_messages(&self, party: Option<&str>, after: i64, limit: i64) -> Result<Vec<Message>> {
        let (namespace, party) = match self.identify_caller() {
            Some(caller) => (Some(caller.actor.namespace), Some(caller.actor.name)),
            None => (self.namespace.clone(), party.map(Into::into)),
        };
        self.list_messages(&MessageQuery::Recent { namespace, party, after, limit }).await
    }

    /// Waits until `recipient` has finished with `sent`, and marks its reply as read. None if `deadline` passes first.
    pub async fn wait_for_reply(
        &self,
        sent: &SentMessage,
        recipient: &str,
        deadline: Instant,
    ) -> Result<Option<Answer>> {
        let key = &Key::actor(&sent.sender.namespace, recipient);
        let check = |batch: ChangeBatch| async move {
            let is_deleted = recipient != USER
                && batch.may_contain(|change| matches!(change, Change::Object(changed) if changed == key))
                && self.get_statuses(std::slice::from_ref(key)).await?.is_empty()
                && !self.list_keys().await?.contains(key);
            let answer =
                if has_mail_changes(&batch) || is_deleted { self.find_answer(sent, recipient).await? } else { None };
            ensure!(answer.is_some() || !is_deleted, NotFound, "{key} was deleted before it answered");
            if let Some(Answer::Reply(reply)) = &answer {
                self.acknowledge_messages(sent.sender.clone(), vec![reply.id]).await?;
            }
            Ok(answer)
        };
        self.wait_until(Some(deadline), check).await
    }

    /// None until `recipient` has finished with the message. A later message that replies to nothing counts as the
    /// reply too. A failed turn is an error of kind `Unavailable`.
    pub async fn find_answer(
        &self,
        SentMessage { id, sender, .. }: &SentMessage,
        recipient: &str,
    ) -> Result<Option<Answer>> {
        let namespace = &sender.namespace;
        // A Task ends together with the message that has its result, so the Tasks must be read before the messages.
        let tasks = self.list_tasks(Some(namespace), TaskFilter::CreatedBy(recipient)).await?;
        // A reply is stored before its turn ends, so the end must be read first.
        let copies =
            self.list_messages(&MessageQuery::Copy { id: *id, recipient: Key::actor(namespace, recipient) }).await?;
        let mut last_handled = copies.into_iter().find(|copy| !copy.is_outstanding());
        if let Some(copy) = last_handled.take_if(|copy| copy.turn_failure.is_none()) {
            let query =
                MessageQuery::Recent { namespace: Some(namespace.clone()), party: None, after: *id, limit: i64::MAX };
            let is_delegated = |task: &Task| {
                task.object.metadata.creation_timestamp.is_some_and(|at| at.as_second() >= copy.stored_at.as_second())
                    && !task.status.is_stalled()
            };
            if !tasks.iter().any(is_delegated) {
                last_handled = follow_delegation(copy, self.list_messages(&query).await?);
            }
        }
        let query =
            MessageQuery::SentSince { from: Key::actor(namespace, recipient), to: sender.name.clone(), after: *id };
        let later = self.list_messages(&query).await?;
        if let Some(reply) = later.into_iter().find(|message| message.reply_to.is_none_or(|original| original == *id)) {
            return Ok(Some(Answer::Reply(reply)));
        }
        match last_handled {
            Some(Message { to, turn_failure: Some(cause), .. }) if to == recipient => {
                Err(error!(Unavailable, "actor/{recipient} did not answer, because its turn failed: {cause}"))
            }
            Some(Message { to, turn_failure: Some(cause), .. }) => Err(error!(
                Unavailable,
                "actor/{recipient} did not answer, because a turn of actor/{to} failed: {cause}"
            )),
            message => Ok(message.filter(|message| message.turn_text.is_some()).map(Answer::TurnEnded)),
        }
    }

    /// Why `sent` will not reach its first recipient soon, if it will not.
    pub async fn explain_delay(&self, sent: &SentMessage) -> Result<Option<String>> {
        use ConditionType::{BudgetExceeded, MessagesHeld, RateLimited, Ready, Stalled};
        let Some(name) = sent.recipients.first().filter(|name| *name != USER) else { return Ok(None) };
        if let Some(cause) = self.get_unavailable_reason().await? {
            return Ok(Some(format!("it is stored, and not announced yet: {cause}")));
        }
        let recipient = Key::actor(&sent.sender.namespace, name);
        let statuses = self.get_statuses(std::slice::from_ref(&recipient)).await?;
        let Some(status) = statuses.get(&recipient) else { return Ok(None) };
        let holds_messages = |condition: &&Condition| {
            condition.status == ConditionStatus::True
                && matches!(condition.r#type, MessagesHeld | RateLimited | BudgetExceeded)
        };
        let is_down = |ready: &&Condition| {
            (status.is_settled() && !status.is(Ready)) || ready.reason == Reason::NodeUnreachable || status.is(Stalled)
        };
        let cause = status.conditions.iter().find(holds_messages).or(status.conditions.first().filter(is_down));
        Ok(cause.map(|cause| format!("it is stored, and {recipient} cannot take it yet: {}", cause.message)))
    }
}
