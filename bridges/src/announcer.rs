//! Follows one Group, and queues what its users should see. It compares the current state with what it has announced,
//! so a restart misses nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use castctl_api::Result;
use castctl_api::approval::ApprovalQuery;
use castctl_api::attention::{Attention, BRIDGE_KIND};
use castctl_api::mailbox::{Message, MessageQuery};
use castctl_api::task::TaskFilter;
use castctl_api::watch::{Change, ChangeBatch};
use castctl_client::{Answer, ReadOptions, SentMessage};
use castctl_schema::status::{ConditionType, Reason, StatusError};
use castctl_schema::text::truncate_line;
use castctl_schema::{CASTCTL, Key, Kind, NotificationEvent, USER};
use tokio::time::Instant;

use crate::bridge::{Bridge, Team};
use crate::post::Post;
use crate::routing::format_request_key;
use crate::state::{Announcements, Subject, Subscription, Topic};
use crate::{approvals, reports};

const MESSAGE_PREFIX: &str = "message/";
const STATE_PREFIX: &str = "state/";
/// The number of unread messages that are queued at a time. The others wait in the inbox.
const MESSAGE_WINDOW: u32 = 100;
/// A scan reads every actor's status, so a busy Group is scanned only at this interval.
const SCAN_INTERVAL: Duration = Duration::from_millis(500);
const RETRY_INTERVAL: Duration = Duration::from_secs(1);

struct Announcer<'a> {
    bridge: &'a Bridge,
    team: &'a Team,
    /// When each state that has a debounce delay was first seen.
    first_seen_at: BTreeMap<String, Instant>,
}

/// An id may be used again after a purge.
fn format_message_key(message: &Message) -> String {
    format!("{MESSAGE_PREFIX}{}/{}", message.id, message.stored_at.as_second())
}

/// Requests, messages and failed turns have posts of their own, and a bridge that fails cannot report that.
fn is_announced_state(item: &Attention) -> bool {
    let has_own_post = matches!(item.event, Some(NotificationEvent::Message | NotificationEvent::TurnFailed));
    item.approval.is_none() && !has_own_post && item.kind != BRIDGE_KIND
}

impl Announcer<'_> {
    /// Ends the announcement `key`, and replaces its post by `replacement`. A message is still sent to each chat that
    /// takes posts, and any other post is withdrawn.
    fn end_announcement(&self, key: &str, chats: &BTreeMap<String, bool>, replacement: Option<&Post>) -> Result<()> {
        let (state, group) = (&self.bridge.state, &self.team.name);
        state.run_transaction(|| {
            for chat in chats.keys() {
                let is_paused = self.bridge.is_paused(chat);
                if is_paused || !key.starts_with(MESSAGE_PREFIX) {
                    state.withdraw_posts(group, key, chat, is_paused)?;
                }
                if let Some(post) = replacement.filter(|_| !is_paused) {
                    state.add_post(chat, &self.team.build_topic(Some(key.into()), None), post, true)?;
                    self.bridge.outbox_changed.notify_one();
                }
            }
            state.remove_announcements(group, key)
        })
    }

    fn list_announcements(&self, prefix: &str) -> Result<Announcements> {
        self.bridge.state.list_announcements(&self.team.name, prefix)
    }

    /// A reply goes to the chat of the message that it answers, and any other message to all.
    async fn announce_message(&self, message: &Message) -> Result<()> {
        let (Self { bridge, team, .. }, sender) = (self, message.from.as_str());
        let mut chats = team.chats.clone();
        if let Some(key) = message.reply_to.map(format_request_key)
            && let Some((chat, _)) = bridge.find_link(|state| Ok(state.list_links(&team.name, &key)?.pop())).await?
            && !bridge.is_paused(&chat)
        {
            chats = [chat].into();
        }
        let post = Post::new(bridge.format_name(team, sender), team.redact(sender, message.text.clone()).await?);
        let actor = Some(sender).filter(|name| *name != CASTCTL);
        let topic =
            Topic { reply_to: actor.map(|_| message.id), ..team.build_topic(Some(format_message_key(message)), actor) };
        bridge.state.run_transaction(|| bridge.announce(&chats, &topic, &post))
    }

    /// Whether a reply waits only for chats that refuse posts, while the Group has others.
    fn needs_other_chats(&self, chats: &BTreeMap<String, bool>) -> bool {
        chats.keys().all(|chat| self.bridge.is_paused(chat)) && !self.team.chats.iter().all(|it| chats.contains_key(it))
    }

    /// A message is marked as read once one chat has all of it.
    async fn sync_messages(&self) -> Result<()> {
        let options = ReadOptions { max_count: MESSAGE_WINDOW, max_bytes: 1 << 20, wait: false };
        let unread = self.team.client.peek_inbox(options).await?.messages;
        let (mut ended, mut delivered_ids) = (self.list_announcements(MESSAGE_PREFIX)?, Vec::new());
        for message in &unread {
            match ended.remove(&format_message_key(message)) {
                Some(chats) if chats.values().any(|is_delivered| *is_delivered) => delivered_ids.push(message.id),
                Some(chats) if !self.needs_other_chats(&chats) => {}
                _ => self.announce_message(message).await?,
            }
        }
        ended.iter().try_for_each(|(key, chats)| self.end_announcement(key, chats, None))?;
        if !delivered_ids.is_empty() {
            self.team.client.acknowledge_messages(self.team.build_key(USER), delivered_ids).await?;
        }
        Ok(())
    }

    async fn sync_approvals(&self) -> Result<()> {
        // An announcement that `/status` adds after this line may be newer than `pending`.
        let (Self { bridge, team, .. }, mut ended) = (self, self.list_announcements(approvals::KEY_PREFIX)?);
        let pending = team.client.list_all_approvals(ApprovalQuery::Pending).await?;
        let mut has_all_chats =
            |key| ended.remove(&key).is_some_and(|it| team.chats.iter().all(|chat| it.contains_key(chat)));
        let new: Vec<_> = pending.iter().filter(|it| !has_all_chats(approvals::format_key(&it.approval))).collect();
        approvals::announce_requests(bridge, team, &new, &team.chats)?;
        for (key, chats) in &ended {
            self.end_announcement(key, chats, Some(&approvals::build_resolved_post(bridge, team, key).await?))?;
        }
        Ok(())
    }

    /// Returns when a debounce delay ends.
    async fn sync_states(&mut self) -> Result<Option<Instant>> {
        let (bridge, team, now) = (self.bridge, self.team, Instant::now());
        let overview = team.client.get_overview().await?;
        let (mut ended, mut due_times) = (self.list_announcements(STATE_PREFIX)?, Vec::new());
        let seen_before = std::mem::take(&mut self.first_seen_at);
        for item in overview.attention.iter().filter(|item| is_announced_state(item)) {
            let subject = reports::format_subject(item);
            let key = format!("{STATE_PREFIX}{subject}/{}", item.format_state());
            if ended.remove(&key).is_some() {
                continue;
            }
            let seen_at = *self.first_seen_at.entry(key.clone()).or_insert(*seen_before.get(&key).unwrap_or(&now));
            let due_at = seen_at + item.get_debounce_delay().unwrap_or_default().unsigned_abs();
            if due_at > now {
                due_times.push(due_at);
                continue;
            }
            let title = format!("{} needs you: {}", bridge.format_name(team, &subject), item.reason);
            let body = team.redact(CASTCTL, format!("{}\n\n$ {}", item.message, item.command)).await?;
            let topic = team.build_topic(Some(key), Some(item.name.as_str()).filter(|_| item.kind == "Actor"));
            bridge.state.run_transaction(|| bridge.announce(&team.chats, &topic, &Post::new(title, body)))?;
        }
        // Each retry of a stalled actor passes through Reconciling.
        let retrying = overview.actors.iter().filter(|actor| actor.status.is(ConditionType::Reconciling));
        let kept: Vec<_> = retrying.map(|actor| format!("{STATE_PREFIX}{}/Stalled/", actor.object.key())).collect();
        ended.retain(|key, _| !kept.iter().any(|prefix| key.starts_with(prefix)));
        ended.iter().try_for_each(|(key, chats)| self.end_announcement(key, chats, None))?;
        Ok(due_times.into_iter().min())
    }

    async fn report_task(&self, subscription: &Subscription, name: &str) -> Result<()> {
        let (bridge, team) = (self.bridge, self.team);
        let title = bridge.format_name(team, name);
        let Some(task) = team.client.list_tasks(Some(&team.name), TaskFilter::Named(name)).await?.pop() else {
            return bridge.end_subscription(team, subscription, None, Some(&Post::new(title + " was deleted", "")));
        };
        let (status, actor) = (&task.status, task.status.actor.as_deref());
        if !status.phase.is_finished() {
            return Ok(());
        }
        let prompt = truncate_line(task.spec().prompt.as_deref().unwrap_or_default(), 100);
        let text = format!("> {prompt}\n{}", status.result.as_ref().unwrap_or(&status.message));
        let text = team.redact(actor.unwrap_or(CASTCTL), text).await?;
        bridge.end_subscription(team, subscription, actor, Some(&Post::new(format!("{title}: {}", status.phase), text)))
    }

    /// Posts the last text of a turn that has ended without a reply. A reply and a failure arrive as messages.
    /// One turn may have handled several messages, so it skips the posts in `reported`.
    async fn report_answer(
        &self,
        subscription: &Subscription,
        (actor, id): (&str, i64),
        reported: &mut BTreeSet<[String; 3]>,
    ) -> Result<()> {
        let (bridge, team) = (self.bridge, self.team);
        let copies = team.client.list_messages(&MessageQuery::Copy { id, recipient: team.build_key(actor) }).await?;
        let answer = match copies.first() {
            Some(copy) if copy.is_outstanding() => return Ok(()),
            Some(copy) if copy.answered_by.is_none() && copy.turn_failure.is_none() => {
                let sent = SentMessage { id, sender: team.build_key(USER), recipients: Vec::new() };
                let Some(answer) = team.client.find_answer(&sent, actor).await.transpose() else { return Ok(()) };
                answer.ok()
            }
            _ => None,
        };
        let mut post = None;
        if let Some(Answer::TurnEnded(Message { turn_text: Some(text), .. })) = answer
            && reported.insert([subscription.chat.clone(), actor.into(), text.clone()])
        {
            let title = format!("{} has ended its turn without a reply", bridge.format_name(team, actor));
            post = Some(Post::new(title, team.redact(actor, text).await?));
        }
        bridge.end_subscription(team, subscription, Some(actor), post.as_ref())
    }

    /// What must be prompt, for the part of the Group that `batch` may have changed.
    async fn sync_changes(&self, batch: &ChangeBatch) -> Result<()> {
        let (group, user) = (&self.team.name, self.team.build_key(USER));
        let changed = batch.list_objects().map(BTreeSet::from_iter);
        if batch.may_contain(|change| matches!(change, Change::Inbox(key) if *key == user)) {
            self.sync_messages().await?;
        }
        if changed.as_ref().is_none_or(|keys| keys.iter().any(|key| key.namespace == *group && key.kind != Kind::Task))
        {
            self.sync_approvals().await?;
        }
        for subscription in self.bridge.state.list_subscriptions(group)? {
            if let Subject::Task(name) = &subscription.subject
                && changed.as_ref().is_none_or(|keys| keys.contains(&Key::task(group, name)))
            {
                self.report_task(&subscription, name).await?;
            }
        }
        Ok(())
    }

    /// Returns when it must be called again, if nothing changes before.
    async fn scan_group(&mut self) -> Result<Option<Instant>> {
        let mut reported = BTreeSet::new();
        for subscription in self.bridge.state.list_subscriptions(&self.team.name)? {
            if let Subject::Answer { actor, message_id } = &subscription.subject {
                self.report_answer(&subscription, (actor, *message_id), &mut reported).await?;
            }
        }
        self.sync_states().await
    }

    fn set_error(&self, error: Option<StatusError>) {
        self.bridge.update_health(|_| drop(self.team.error.replace(error)));
    }

    /// Returns only an error.
    async fn follow_changes(&mut self) -> Result<()> {
        let (mut watch, mut batch) = (self.team.client.watch_changes(None).await?, Some(ChangeBatch::default()));
        let mut scan_at = None::<Instant>;
        loop {
            if let Some(batch) = batch.filter(|it| it.changes.as_ref().is_none_or(|changes| !changes.is_empty())) {
                self.sync_changes(&batch).await?;
                scan_at = scan_at.into_iter().chain([Instant::now() + SCAN_INTERVAL]).min();
            }
            if scan_at.is_some_and(|at| at <= Instant::now()) {
                scan_at = self.scan_group().await?;
                self.set_error(None);
            }
            batch = tokio::select! {
                batch = watch.next() => Some(batch?),
                () = self.team.wakeup.notified() => Some(ChangeBatch::default()),
                () = tokio::time::sleep_until(scan_at.unwrap_or_else(Instant::now)), if scan_at.is_some() => None,
            };
        }
    }
}

/// Drops the messages of a cluster that no chat has yet, since another node may have sent them meanwhile. Those that
/// are still unread are announced again.
pub fn withdraw_stale_messages(bridge: &Bridge) -> Result<()> {
    let state = &bridge.state;
    for team in bridge.teams.iter().filter(|team| team.client.cluster().is_ok()) {
        let announcements = state.list_announcements(&team.name, MESSAGE_PREFIX)?;
        for (key, chats) in announcements.iter().filter(|(_, chats)| !chats.values().any(|is_delivered| *is_delivered))
        {
            state.run_transaction(|| {
                chats.keys().try_for_each(|chat| state.withdraw_posts(&team.name, key, chat, true))?;
                state.remove_announcements(&team.name, key)
            })?;
        }
    }
    Ok(())
}

/// Never returns. A failure becomes the Group's condition, and is retried.
pub async fn follow_team(bridge: &Bridge, team: &Team) {
    let mut announcer = Announcer { bridge, team, first_seen_at: BTreeMap::new() };
    loop {
        let error = announcer.follow_changes().await.err();
        announcer.set_error(error.map(|cause| {
            StatusError::new(Reason::ObservationFailed, format!("the bridge cannot follow the Group: {cause}"))
        }));
        tokio::time::sleep(RETRY_INTERVAL).await;
    }
}
