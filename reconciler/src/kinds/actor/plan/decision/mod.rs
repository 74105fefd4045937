//! The decision for one actor.

mod delivery;
mod stop;

use castctl_api::holder::{ExitReason, MonitorConfig, Phase, Run};
use castctl_api::plan::{Action, Conversation, Step};
use castctl_schema::resolve::Actor;
use castctl_schema::status::Reason;
use castctl_schema::{Key, Kind, Runner};
use jiff::Timestamp;

use super::actor_state::{ActorState, CRASH_LOOP, compute_retry_time};
use super::operation::Operation;
use super::rollout::{Rollouts, STARTUP_TIMEOUT};
use super::state::{PlannerState, find_unused_edits};
use crate::model::desired::Desired;
use crate::model::entry::Purpose;
use crate::model::health::{Health, HealthStatus};
use crate::model::preflight::PreflightReport;
use crate::model::process::ProcessState;
use crate::model::program::Program;

#[derive(Clone, Debug, PartialEq)]
pub struct Decision {
    pub health_status: HealthStatus,
    pub steps: Vec<Step>,
    pub operations: Vec<Operation>,
    /// When time alone will change this decision.
    pub requeue_at: Option<Timestamp>,
    /// The queue that it waits in, and when time alone will end that wait.
    pub wait: Option<(WaitQueue, Option<Timestamp>)>,
}

/// Actors that wait for the same thing. While the decision for one of them stays the same, that for the others does too.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum WaitQueue {
    Launch {
        binary: String,
        group: String,
        runtime: String,
        login_id: Option<String>,
    },
    /// `message` is none for the actors that are busy, which only a failure of the rollout concerns.
    Rollout {
        group: String,
        since: Timestamp,
        max_unavailable: Option<u32>,
        message: Option<String>,
    },
}

fn build_health(health: Health, reason: Reason, message: impl Into<String>) -> HealthStatus {
    HealthStatus { health, reason, message: message.into() }
}

fn reconciling(reason: Reason, message: impl Into<String>) -> HealthStatus {
    build_health(Health::Reconciling, reason, message)
}

fn stalled(reason: Reason, message: impl Into<String>) -> HealthStatus {
    build_health(Health::Stalled, reason, message)
}

/// The steps, operations and health of `key`. Call [`ActorState::record_observation`] first.
pub fn decide(planner_state: &PlannerState, rollouts: &mut Rollouts, key: &Key, now: Timestamp) -> Decision {
    let actor_state = &planner_state.actors[key];
    let mut planner = Planner {
        state: planner_state,
        rollouts,
        key,
        actor_state,
        now,
        steps: Vec::new(),
        operations: Vec::new(),
        requeue_at: None,
        wait: None,
    };
    let mut health_status = planner.decide();
    if let Some(retry_state) = &actor_state.retry_state {
        if let Some(due) = compute_retry_time(retry_state.at, retry_state.failure_count + 1, now) {
            planner.operations.retain(|operation| matches!(operation, Operation::Deliver { .. }));
            planner.schedule_requeue(due);
        }
        if health_status.health == Health::Reconciling {
            health_status =
                stalled(retry_state.status_error.reason, format!("{}; trying again", retry_state.status_error.message));
        }
    }
    let Planner { steps, operations, requeue_at, wait, .. } = planner;
    Decision { health_status, steps, operations, requeue_at, wait }
}

struct Planner<'a> {
    state: &'a PlannerState,
    rollouts: &'a mut Rollouts,
    key: &'a Key,
    actor_state: &'a ActorState,
    now: Timestamp,
    steps: Vec<Step>,
    operations: Vec<Operation>,
    requeue_at: Option<Timestamp>,
    wait: Option<(WaitQueue, Option<Timestamp>)>,
}

impl Planner<'_> {
    fn add_step(&mut self, action: Action, key: Key, reason: impl Into<String>, conversation: Conversation) {
        self.steps.push(Step { action, key, reason: reason.into(), conversation });
    }

    fn schedule_requeue(&mut self, instant: Timestamp) {
        self.requeue_at = Some(self.requeue_at.map_or(instant, |known| known.min(instant)));
    }

    fn format_attach_hint(&self) -> String {
        let headless = self.actor_state.desired.actor().is_some_and(|actor| actor.launch.runner == Runner::Headless);
        let advice = if headless { "fix that, and run `castctl restart" } else { "run `castctl attach" };
        format!("{advice} {} -n {}`", self.key.name, self.key.namespace)
    }

    fn decide(&mut self) -> HealthStatus {
        let actor_state = self.actor_state;
        match (&actor_state.process_state, &actor_state.desired) {
            (ProcessState::Unobserved, _) => reconciling(Reason::Starting, "looking for its processes"),
            (ProcessState::Unknown(cause), _) => build_health(Health::Unknown, Reason::ObservationFailed, cause),
            (_, Desired::Actor(actor)) if actor_state.record.undecodable.is_some() && !actor.suspend => {
                let message = format!(
                    "this version cannot decode its stored record; upgrade castctl, or run `castctl restart {} -n {}` \
                     to discard the record and start a new conversation",
                    self.key.name, self.key.namespace
                );
                build_health(Health::Unknown, Reason::ObservationFailed, message)
            }
            (ProcessState::Orphaned, desired) => {
                self.add_step(
                    Action::Stop,
                    self.key.clone(),
                    "its holder died and left processes behind",
                    Conversation::None,
                );
                if desired
                    .actor()
                    .is_some_and(|actor| !actor.suspend && actor.restart_policy != castctl_schema::RestartPolicy::Never)
                {
                    self.add_launch_step(Action::Launch, "once they are gone", None);
                }
                self.operations.push(Operation::KillOrphans);
                reconciling(Reason::Stopping, "ending what its dead holder left behind")
            }
            (_, desired) if actor_state.record.is_deleted && *desired != Desired::Deleted => {
                self.plan_shutdown("it was deleted before it was applied again", false);
                reconciling(Reason::Deleting, "it is being stopped, and is then launched again")
            }
            (_, Desired::Invalid { cause, .. }) => stalled(Reason::InvalidSpec, cause),
            (_, Desired::Deleted) => {
                // Its entries go first, so that `delete` returns to a clean machine.
                let moves = self.state.remote_actors.contains_key(self.key);
                if self.plan_shutdown(if moves { "it is no longer this node's" } else { "it is deleted" }, false)
                    && find_unused_edits(self.state, false).is_empty()
                {
                    self.operations.push(Operation::Finalize);
                }
                reconciling(Reason::Deleting, "it is being stopped")
            }
            (_, Desired::Actor(actor)) if actor.suspend => self.plan_suspension(actor),
            (process_state, Desired::Actor(actor)) => match process_state.alive() {
                Some(run) if actor_state.record.is_hibernated => {
                    self.operations.extend((run.phase == Phase::Running).then_some(Operation::Hibernate));
                    build_health(Health::Ready, Reason::Running, "it is idle, and is being stopped to hibernate")
                }
                None if actor_state.record.is_hibernated => build_health(
                    Health::Ready,
                    Reason::Hibernated,
                    "it was idle; a message, a Task or `attach` wakes it",
                ),
                Some(run) => self.plan_running(actor, run),
                None => self.plan_stopped(actor),
            },
        }
    }

    /// Plans the repair of the entries that have drifted. True if there are any.
    fn plan_repair(&mut self, actor: &Actor, is_selected: impl Fn(Purpose) -> bool) -> bool {
        let drifted: Vec<_> = self
            .actor_state
            .preflight
            .iter()
            .flat_map(PreflightReport::list_drifted)
            .filter(|(entry, _)| is_selected(entry.purpose))
            .collect();
        for (entry, drift) in &drifted {
            let action = if entry.purpose == Purpose::Mcp { Action::RepairMcp } else { Action::Trust };
            self.add_step(
                action,
                Key::new(Kind::Runtime, &self.key.namespace, &actor.runtime.name),
                *drift,
                Conversation::None,
            );
        }
        if !drifted.is_empty() && self.actor_state.is_preflight_current {
            self.operations.push(Operation::Repair(drifted.iter().map(|(entry, _)| (*entry).clone()).collect()));
        }
        !drifted.is_empty()
    }

    /// Plans what must come before a launch. The error says what the launch waits for.
    fn plan_prerequisites(&mut self, actor: &Actor) -> Result<(), HealthStatus> {
        let checking = || reconciling(Reason::Starting, "checking the machine");
        let preflight = self.actor_state.preflight.as_ref().ok_or_else(checking)?;
        if let Some(status_error) = preflight.blocking_error() {
            return Err(stalled(status_error.reason, status_error.message));
        }
        let installing = match &preflight.program {
            Program::Installable(installation) => {
                self.add_step(
                    Action::Install,
                    Key::new(Kind::Runtime, &self.key.namespace, &actor.runtime.name),
                    preflight.program.condition().message,
                    Conversation::None,
                );
                self.operations
                    .extend(self.actor_state.is_preflight_current.then(|| Operation::Install(installation.clone())));
                Some(reconciling(Reason::Installing, format!("installing {installation}")))
            }
            _ => None,
        };
        let repairing = self
            .plan_repair(actor, |_| true)
            .then(|| reconciling(Reason::Starting, "updating the CLI's configuration"));
        let branching = preflight.missing_worktree.as_ref().map(|worktree| {
            self.add_step(
                Action::Worktree,
                self.key.clone(),
                format!("it has no usable worktree of {}", worktree.repository.display()),
                Conversation::None,
            );
            self.operations
                .extend(self.actor_state.is_preflight_current.then(|| Operation::Worktree(worktree.clone())));
            reconciling(Reason::Starting, "making its worktree")
        });
        let setting_up = preflight.pending_setup.as_ref().map(|worktree| {
            self.add_step(Action::Setup, self.key.clone(), "`worktree.setup` has yet to succeed", Conversation::None);
            let is_startable = self.actor_state.is_preflight_current && branching.is_none();
            self.operations.extend(is_startable.then(|| Operation::Setup(worktree.clone())));
            reconciling(Reason::Installing, "running `worktree.setup`")
        });
        if let Some(waiting) = installing.or(repairing).or(branching).or(setting_up) {
            return Err(waiting);
        }
        // A restart that a person asked for waits for nobody. After a crash, a dependency need only be running.
        let recovering = self.actor_state.exit().is_some_and(|exit| !exit.requested);
        let is_satisfied = |other: &ActorState| {
            other.is_available()
                || (recovering && other.process_state.alive().is_some_and(|run| run.terminal_status.started))
        };
        for name in actor.depends_on.iter().filter(|_| self.actor_state.record.restart_requested.is_none()) {
            let key = Key::actor(&self.key.namespace, name);
            let met = match (self.state.remote_actors.get(&key), self.state.actors.get(&key)) {
                // A crashed actor is relaunched also while the other node cannot be seen.
                (Some(peer), _) => peer.is_up() || recovering,
                (None, None | Some(ActorState { desired: Desired::Deleted, .. })) => {
                    return Err(stalled(
                        Reason::DependencyMissing,
                        format!("it depends on `{name}`, which was deleted"),
                    ));
                }
                (None, Some(other)) => is_satisfied(other),
            };
            if !met {
                let other = self.state.actors.get(&key).and_then(|other| other.desired.actor());
                let state = if other.is_some_and(|other| other.suspend) { ", which is suspended" } else { "" };
                return Err(reconciling(Reason::WaitingForDependency, format!("waiting for {name}{state}")));
            }
        }
        if self.actor_state.is_preflight_current { Ok(()) } else { Err(checking()) }
    }

    /// Adds a launch or restart, and says so if it cannot happen.
    fn add_launch_step(&mut self, action: Action, reason: &str, waiting: Option<&HealthStatus>) {
        let reason = match waiting {
            Some(HealthStatus { health: Health::Stalled, message, .. }) => format!("{reason}; blocked: {message}"),
            _ => reason.into(),
        };
        let conversation = self
            .actor_state
            .desired
            .actor()
            .map_or(Conversation::None, |actor| self.actor_state.predict_conversation(actor));
        self.add_step(action, self.key.clone(), reason, conversation);
    }

    /// Launches the actor, or has it wait for other launches of its CLI.
    fn plan_launch(&mut self, actor: &Actor) {
        let (spec, runtime, group) = (&actor.runtime.spec, actor.runtime.name.clone(), self.key.namespace.clone());
        let login_id = self.actor_state.get_login_id();
        self.wait = spec.binary.clone().and_then(|binary| {
            let until =
                self.state.launches.get(&binary)?.find_next_time(spec, login_id, self.state.max_starting, self.now)?;
            Some((WaitQueue::Launch { binary, group, runtime, login_id: login_id.cloned() }, Some(until)))
        });
        self.operations.extend(self.wait.is_none().then_some(Operation::Launch));
    }

    fn detect_crash_loop(&self) -> Option<HealthStatus> {
        let (record, exit) = (&self.actor_state.record, self.actor_state.record.exit.as_ref()?);
        let message =
            format!("it {}, and has exited {} times in a row soon after starting", exit.reason, record.failures);
        (record.failures >= CRASH_LOOP).then(|| stalled(Reason::CrashLoopBackOff, message))
    }

    fn plan_stopped(&mut self, actor: &Actor) -> HealthStatus {
        let actor_state = self.actor_state;
        if let Some(exit) = actor_state.find_final_exit() {
            let message = format!("it {}, and its restart policy is {}", exit.reason, actor.restart_policy);
            return if exit.reason == ExitReason::Code(0) {
                build_health(Health::Inactive, Reason::Completed, message)
            } else {
                stalled(Reason::Failed, message)
            };
        }
        let reset_backoff = !actor_state.list_changes().is_empty() || actor_state.record.restart_requested.is_some();
        let crash = actor_state.exit().filter(|exit| !exit.requested);
        let waiting = self.plan_prerequisites(actor).err();
        self.add_launch_step(
            Action::Launch,
            &crash.map_or("not running".into(), |exit| format!("not running: it {}", exit.reason)),
            waiting.as_ref(),
        );

        let due = crash
            .filter(|_| !reset_backoff)
            .and_then(|exit| compute_retry_time(exit.finished_at, actor_state.record.failures, self.now));
        match (due, &waiting) {
            (Some(due), _) => self.schedule_requeue(due),
            (None, None) => self.plan_launch(actor),
            (None, Some(_)) => {}
        }
        match (waiting, self.detect_crash_loop().filter(|_| !reset_backoff)) {
            (Some(waiting), _) if waiting.health == Health::Stalled => waiting,
            (_, Some(crash_loop)) => crash_loop,
            (Some(waiting), None) => waiting,
            (None, None) if due.is_some() => {
                reconciling(Reason::BackOff, "it exited again, and is about to be launched")
            }
            (None, None) if self.wait.is_some() => {
                reconciling(Reason::Starting, "waiting for other launches of its CLI, or for `launchSpacingMs`")
            }
            (None, None) => reconciling(Reason::Starting, "launching"),
        }
    }

    fn plan_running(&mut self, actor: &Actor, run: &Run) -> HealthStatus {
        let cause = self.actor_state.find_restart_cause();
        if run.phase == Phase::Stopping {
            self.add_launch_step(Action::Restart, cause.as_deref().unwrap_or("it is ending"), None);
            return self
                .detect_crash_loop()
                .filter(|_| cause.is_none())
                .unwrap_or(reconciling(Reason::Stopping, "waiting for its processes to end"));
        }
        let health_status = if let Some(cause) = cause {
            self.plan_restart(actor, run, &cause)
        } else {
            self.plan_repair(actor, |purpose| purpose == Purpose::Mcp);
            let rules = MonitorConfig::from_actor(actor);
            self.operations.extend(
                (*self.actor_state.sent_monitor_config.as_ref().unwrap_or(&run.monitor_config) != rules)
                    .then_some(Operation::Configure),
            );
            self.assess_readiness(run)
        };
        if !self.operations.iter().any(|operation| matches!(operation, Operation::Stop { .. })) {
            self.plan_delivery(actor, run);
        }
        match self.actor_state.find_hibernation_time(actor).filter(|_| health_status.health == Health::Ready) {
            Some(due) if due > self.now => self.schedule_requeue(due),
            Some(_) if self.operations.is_empty() => self.operations.push(Operation::Hibernate),
            _ => {}
        }
        health_status
    }

    /// A screen that matches no pattern may be one that a new version has added.
    fn describe_untested_version(&self) -> Option<String> {
        let spec = &self.actor_state.desired.actor()?.runtime.spec;
        let Program::Found { version: Some(version), .. } = &self.actor_state.preflight.as_ref()?.program else {
            return None;
        };
        let tested = spec.tested_with.as_deref().unwrap_or("no version");
        (spec.tested_with.as_ref() != Some(version)).then(|| {
            format!(", and its screen matches no pattern; it has version {version}, and its Runtime was tested with {tested}")
        })
    }

    fn assess_readiness(&mut self, run: &Run) -> HealthStatus {
        if let Some(blocker) = &run.terminal_status.blocker {
            return stalled(Reason::WaitingForInput, format!("{blocker}; {}", self.format_attach_hint()));
        }
        if let Some(crash_loop) = self.detect_crash_loop() {
            return crash_loop;
        }
        // A running agent may still have a credential that the check lacks, so it must have been refused too.
        let status_error = self.actor_state.preflight.as_ref().and_then(|it| it.status_error.as_ref());
        if let Some(logged_out) = status_error.filter(|it| it.reason == Reason::NotLoggedIn)
            && run.session_state.failure.as_ref().is_some_and(|it| it.reason == Reason::AuthenticationFailed)
        {
            return stalled(logged_out.reason, &logged_out.message);
        }
        if run.terminal_status.started {
            return build_health(Health::Ready, Reason::Running, "it runs the current spec");
        }
        let deadline = self.actor_state.get_start_time(run) + STARTUP_TIMEOUT;
        if self.now >= deadline {
            let (note, hint) = (self.describe_untested_version().unwrap_or_default(), self.format_attach_hint());
            return stalled(Reason::WaitingForInput, format!("it has shown no prompt{note}; {hint}"));
        }
        self.schedule_requeue(deadline);
        let logs = format!("castctl logs {} -n {}", self.key.name, self.key.namespace);
        reconciling(Reason::Starting, format!("waiting for its prompt; `{logs}` shows its screen"))
    }
}
