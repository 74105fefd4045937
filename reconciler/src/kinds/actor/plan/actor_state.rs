//! One actor as the planner sees it, and how observations and intents enter its record.

use castctl_api::activity::Span;
use castctl_api::holder::{Exit, ExitReason, MonitorConfig, Phase, Run, TurnEvent};
use castctl_api::spend::Spend;
use castctl_schema::RestartPolicy;
use castctl_schema::resolve::DEFAULT_STOP_GRACE_SECONDS;
use castctl_schema::status::StatusError;
use jiff::{SignedDuration, Timestamp};

use super::launches::find_interval_end;
use super::notice::{Interruption, Notice};
use super::operation::Operation;
use crate::model::delivery::{AnnouncedMessages, PendingDelivery};
use crate::model::desired::Desired;
use crate::model::entry::Purpose;
use crate::model::preflight::PreflightReport;
use crate::model::process::ProcessState;
use crate::model::record::{LaunchRecord, Record, RestartMode};
use crate::model::worker::Assignment;

/// This many early exits in a row are a crash loop.
pub(super) const CRASH_LOOP: u32 = 3;

/// What an observation held that the record did not.
#[derive(Default)]
pub struct ObservedChanges {
    pub exit: Option<Exit>,
    /// The id of a conversation that the CLI did not know.
    pub rejected: Option<String>,
    pub turn_events: Vec<TurnEvent>,
    pub spans: Vec<Span>,
    pub spend: Spend,
    /// The last text of a turn that has ended.
    pub turn_text: Option<String>,
    pub interruption: Option<Interruption>,
}

/// An operation that failed.
#[derive(Clone, Debug, PartialEq)]
pub struct RetryState {
    pub status_error: StatusError,
    pub at: Timestamp,
    pub failure_count: u32,
}

#[derive(Clone, Debug)]
pub struct ActorState {
    pub desired: Desired,
    pub record: Record,
    pub process_state: ProcessState,
    pub preflight: Option<PreflightReport>,
    /// No change has invalidated `preflight`. Only then may it justify a launch.
    pub is_preflight_current: bool,
    pub retry_state: Option<RetryState>,
    pub mail: Option<PendingDelivery>,
    pub announced_unread: Option<AnnouncedMessages>,
    pub has_messages_in_turn: bool,
    pub assignment: Option<Assignment>,
    /// It was told to stop working on a Task, and has not read that.
    pub has_stop_notice: bool,
    /// Since when it has had nothing to do, as far as this controller has seen.
    pub idle_since: Option<Timestamp>,
    /// The last message for which a turn was interrupted.
    pub interrupted_for: Option<i64>,
    /// What was last sent to the holder. An older one may not know every field, and so never report them all.
    pub sent_monitor_config: Option<MonitorConfig>,
}

/// When to try again after `count` failures: at once, then after 0.5 s, doubling up to a minute.
/// None once that time has come, or if the clock has been set back past the failure.
pub fn compute_retry_time(failed: Timestamp, count: u32, now: Timestamp) -> Option<Timestamp> {
    let delay =
        SignedDuration::from_millis(count.checked_sub(2).map_or(0, |doublings| (500 << doublings.min(7)).min(60_000)));
    find_interval_end(failed, delay, now)
}

impl ActorState {
    pub fn new(desired: Desired, record: Record) -> Self {
        Self {
            desired,
            record,
            process_state: ProcessState::Unobserved,
            preflight: None,
            is_preflight_current: false,
            retry_state: None,
            mail: None,
            announced_unread: None,
            has_messages_in_turn: false,
            assignment: None,
            has_stop_notice: false,
            idle_since: None,
            interrupted_for: None,
            sent_monitor_config: None,
        }
    }

    /// The holder's run, if it is the launch that we recorded.
    fn find_own_run(&self) -> Option<&Run> {
        self.process_state
            .run()
            .filter(|run| self.record.launch.as_ref().is_some_and(|launched| launched.id == run.launch))
    }

    /// How the latest launch ended, if it has.
    pub(super) fn exit(&self) -> Option<&Exit> {
        self.record
            .exit
            .as_ref()
            .filter(|_| self.record.launch.as_ref().is_some_and(|it| it.ended && it.agent.is_some()))
    }

    /// The fields in which the latest launch differs from the desired spec.
    pub(super) fn list_changes(&self) -> Vec<String> {
        let (Some(actor), Some(launched)) = (self.desired.actor(), &self.record.launch) else { return Vec::new() };
        let mut changes = launched.spec.changed_fields(&actor.launch);
        let digests = self.preflight.iter().flat_map(|preflight| &preflight.secrets);
        changes.extend(
            digests
                .filter(|(name, now)| launched.secrets.get(*name).is_some_and(|then| then != *now))
                .map(|(name, _)| format!("secret {name}")),
        );
        changes
    }

    /// Why the running agent must be replaced, if it must.
    pub(super) fn find_restart_cause(&self) -> Option<String> {
        let run = self.process_state.alive()?;
        let changes = self.list_changes();
        let lacks_tools = |it: &LaunchRecord| it.mcp_entry_missing && !it.is_retry && run.stable && !run.handshake;
        if self.find_own_run().is_none() {
            Some("there is no record of how it was launched".into())
        } else if !changes.is_empty() {
            Some(format!("{} changed", changes.join(", ")))
        } else if self.preflight.as_ref().is_some_and(|preflight| preflight.missing_worktree.is_some()) {
            Some("its worktree is gone".into())
        } else if self.record.restart_requested.is_some() {
            Some("a restart was asked for".into())
        } else {
            self.record.launch.as_ref().is_some_and(lacks_tools).then(|| "it started without its MCP entry".into())
        }
    }

    /// The exit after which its restart policy leaves it down.
    pub(super) fn find_final_exit(&self) -> Option<&Exit> {
        let exit = self.exit().filter(|exit| !exit.requested && self.record.restart_requested.is_none())?;
        let stays_down = match self.desired.actor()?.restart_policy {
            RestartPolicy::Always => false,
            RestartPolicy::OnFailure => exit.reason == ExitReason::Code(0),
            RestartPolicy::Never => true,
        };
        (stays_down && self.list_changes().is_empty()).then_some(exit)
    }

    /// Whether its dependants may start: it is Ready, or has completed.
    pub fn is_available(&self) -> bool {
        let ready = |run: &Run| {
            run.phase == Phase::Running
                && run.terminal_status.started
                && self.record.failures < CRASH_LOOP
                && self.find_restart_cause().is_none()
        };
        self.desired.actor().is_some_and(|actor| !actor.suspend)
            && (self.record.is_hibernated
                || self.process_state.alive().map_or_else(
                    || self.find_final_exit().is_some_and(|exit| exit.reason == ExitReason::Code(0)),
                    ready,
                ))
    }

    /// When `run` began, on a clock that has been corrected for steps.
    pub(super) fn get_start_time(&self, run: &Run) -> Timestamp {
        self.record.launch.as_ref().and_then(|launched| launched.first_seen_at).unwrap_or(run.started_at)
    }

    pub(super) fn get_login_id(&self) -> Option<&String> {
        self.preflight.as_ref()?.login_id.as_ref()
    }

    pub fn stop_grace_seconds(&self) -> u32 {
        let recorded = self.record.launch.as_ref().map(|launched| launched.stop_grace_seconds);
        self.desired.actor().map(|actor| actor.stop_grace_seconds).or(recorded).unwrap_or(DEFAULT_STOP_GRACE_SECONDS)
    }

    pub fn session_id(&self) -> Option<&str> {
        self.record.session.as_ref()?.id.as_deref()
    }

    /// Brings the record up to date with what was observed, and returns what it did not know of.
    pub fn record_observation(&mut self, now: Timestamp) -> ObservedChanges {
        let (mut changes, was_in_turn) = (ObservedChanges::default(), self.is_in_turn());
        if self.record.launch.as_ref().is_some_and(|launched| !launched.ended) {
            if let Some(run) = self.find_own_run().cloned() {
                changes = self.record_run(run, now);
            } else if self.process_state == ProcessState::Absent
                && self.record.launch.as_ref().is_some_and(|it| it.agent.is_some())
            {
                changes.exit = Some(Exit {
                    finished_at: now,
                    reason: ExitReason::Lost,
                    requested: self.record.stopping,
                    output: String::new(),
                });
            }
        }
        if let (Some(exit), Some(launched)) = (&mut changes.exit, &mut self.record.launch) {
            // An exit over a rejected conversation is no fault of the agent's, and must not keep it down.
            exit.requested |= changes.rejected.is_some();
            launched.ended = true;
            launched.has_hibernated &= exit.requested;
            self.record.failures = if exit.requested { 0 } else { self.record.failures.saturating_add(1) };
            (self.record.exit, self.is_preflight_current) = (Some(exit.clone()), false);
            changes.interruption = self.record_interruption(exit, now);
        }
        changes.interruption = changes.interruption.or_else(|| self.cancel_continuation(now));
        self.record_assignment(!was_in_turn && self.is_in_turn());
        self.record_idleness(changes.turn_text.is_some(), now);
        let is_stopped = matches!(self.process_state, ProcessState::Absent | ProcessState::Supervised(_))
            && self.process_state.alive().is_none();
        self.record.is_deleted = self.desired == Desired::Deleted || (self.record.is_deleted && !is_stopped);
        let is_suspended = self.desired.actor().is_some_and(|actor| actor.suspend);
        self.record.suspended_since = is_suspended.then(|| self.record.suspended_since.unwrap_or(now).min(now));
        if let Some(run) = self.process_state.alive() {
            let pending = self.find_restart_cause().is_some();
            self.record.stopping &= pending
                || run.phase != Phase::Running
                || self.record.is_deleted
                || self.desired.actor().is_none_or(|actor| actor.suspend);
            self.record.pending_since = pending.then(|| self.record.pending_since.unwrap_or(now).min(now));
        }
        changes
    }

    fn record_run(&mut self, run: Run, now: Timestamp) -> ObservedChanges {
        let (rejected, grace) = (self.record_session(&run), self.stop_grace_seconds());
        let drifted = self
            .preflight
            .iter()
            .flat_map(PreflightReport::list_drifted)
            .any(|(entry, _)| entry.purpose == Purpose::Mcp);
        if run.session_state.has_turn {
            self.record.limited_until = run.session_state.limited_until;
        }
        if run.stable {
            self.record.failures = 0;
        }
        let launched = self.record.launch.get_or_insert_default();
        (launched.agent, launched.stop_grace_seconds) = (Some(run.agent), grace);
        launched.first_seen_at = Some(launched.first_seen_at.unwrap_or(now).min(now));
        launched.mcp_entry_missing |= drifted && !run.handshake;
        let recorded = std::mem::replace(
            &mut launched.recorded_spend,
            Spend { tokens: run.session_state.tokens, usd: run.session_state.usd },
        );
        let new_events = run.session_state.turn_events.iter().filter(|it| it.sequence > launched.last_event_sequence);
        let mut turn_events: Vec<_> = new_events.cloned().collect();
        launched.last_event_sequence = turn_events.last().map_or(launched.last_event_sequence, |last| last.sequence);
        let new_spans = run.timeline.ended.iter().filter(|span| Some(span.sequence) > launched.last_span_sequence);
        let spans: Vec<_> = new_spans.cloned().collect();
        launched.last_span_sequence = spans.last().map(|last| last.sequence).or(launched.last_span_sequence);
        let spend = Spend {
            tokens: run.session_state.tokens.saturating_sub(recorded.tokens),
            usd: run.session_state.usd - recorded.usd,
        };
        ObservedChanges {
            turn_text: self.record_turn_state(&run, &mut turn_events, now),
            interruption: None,
            exit: if let Phase::Exited(exit) = run.phase { Some(exit) } else { None },
            rejected,
            turn_events,
            spans,
            spend,
        }
    }

    /// Records what `operation` is about to do. `id` names a launch. Returns the messages to leave for the actor.
    pub fn record_intent(&mut self, operation: &Operation, id: impl FnOnce() -> String, now: Timestamp) -> Vec<Notice> {
        match operation {
            Operation::Stop { for_update, .. } => {
                self.record.launch.iter_mut().for_each(|launched| launched.has_hibernated = false);
                self.record.stopping = true;
                self.record.update_started_at = for_update.then_some(now).or(self.record.update_started_at);
            }
            Operation::Hibernate => {
                (self.record.stopping, self.record.is_hibernated) = (true, true);
                self.record.launch.iter_mut().for_each(|launched| launched.has_hibernated = true);
            }
            Operation::Interrupt => self.interrupted_for = self.mail.as_ref().map(|due| due.message),
            Operation::Configure => {
                self.sent_monitor_config = self.desired.actor().map(|actor| MonitorConfig::from_actor(actor));
            }
            Operation::Command(_) => {
                if let Some((launched, run)) = self.record.launch.as_mut().zip(self.process_state.run()) {
                    launched.compacted_for = run.session_state.limited_until;
                }
                let is_clear = std::mem::take(&mut self.record.new_session);
                if let Some(session) = self.record.session.as_mut().filter(|_| is_clear) {
                    session.cleared_id = session.id.take().or(session.cleared_id.take());
                    (session.has_turn, session.started_at) = (false, now);
                }
            }
            // The agent would stay in the directory that was removed, even once there is another at its path.
            Operation::Worktree(_) if self.process_state.alive().is_some() && self.list_changes().is_empty() => {
                self.record.restart_requested.get_or_insert(RestartMode::AsConfigured);
            }
            Operation::Launch => {
                return self.record_launch_intent(id(), now).into_iter().chain(self.take_continuation()).collect();
            }
            Operation::Deliver { .. } => {
                self.has_messages_in_turn = true;
                // If the CLI has missed its `clear` command, this message continues the old conversation.
                self.record.session.iter_mut().for_each(|session| session.cleared_id = None);
            }
            Operation::Remind | Operation::FailUnread => return self.record_reminder(now).into_iter().collect(),
            _ => {}
        }
        Vec::new()
    }

    fn record_launch_intent(&mut self, id: String, now: Timestamp) -> Option<Notice> {
        let (actor, preflight) = (self.desired.actor()?.clone(), self.preflight.clone()?);
        let reset_backoff = !self.list_changes().is_empty() || self.record.restart_requested.is_some();
        let (resume_error, has_new_role) = self.begin_session(&actor, &id, now);
        self.sent_monitor_config = None;
        let record = &mut self.record;
        record.limited_until.take_if(|_| reset_backoff);
        let before = record.launch.take().unwrap_or_default();
        record.restarts += u32::from(before.agent.is_some() && !before.has_hibernated);
        record.failures = if reset_backoff { 0 } else { record.failures };
        (record.restart_requested, record.pending_since, record.stopping) = (None, None, false);
        record.launch = Some(LaunchRecord {
            id,
            resume_error,
            spec: actor.launch.clone(),
            secrets: preflight.secrets,
            entries: preflight.entries.into_iter().flatten().map(|(entry, _)| entry.id).collect(),
            stop_grace_seconds: actor.stop_grace_seconds,
            is_retry: before.mcp_entry_missing,
            ..LaunchRecord::default()
        });
        has_new_role.then(|| Notice::RoleChanged(actor.launch.role.clone()))
    }
}
