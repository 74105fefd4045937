//! The boundary between the actors' reconciler and the machine. A test puts a simulated machine behind it.

use std::collections::BTreeMap;
use std::num::NonZero;
use std::sync::Arc;
use std::task::{self, Poll};

use async_trait::async_trait;
use castctl_api::environment::{EnvVars, Environment};
use castctl_api::holder::SubmitResult;
use castctl_schema::Key;
use castctl_schema::resolve::Actor;
use castctl_schema::status::StatusError;
use tokio::task::JoinHandle;

use super::plan::{ActorState, Operation, PlannerState};
use crate::mailbox::prompt::DeliveryPrompt;
use crate::model::entry::EntryId;
use crate::model::preflight::PreflightReport;
use crate::model::process::ProcessState;
use crate::model::record::LaunchRecord;

/// An actor has at most one job of each class in progress.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum OperationClass {
    Process,
    Setup,
    Preflight,
    Mail,
}

impl OperationClass {
    pub fn from_operation(operation: &Operation) -> Self {
        match operation {
            Operation::Install(_) | Operation::Worktree(_) | Operation::Setup(_) | Operation::Repair(_) => Self::Setup,
            Operation::Deliver { .. } | Operation::Remind | Operation::FailUnread => Self::Mail,
            Operation::Launch
            | Operation::Stop { .. }
            | Operation::Hibernate
            | Operation::Interrupt
            | Operation::KillOrphans
            | Operation::ReleaseHolder
            | Operation::Configure
            | Operation::Command(_)
            | Operation::Finalize => Self::Process,
        }
    }
}

/// Work for one actor that runs outside the controller's loop.
pub enum Job {
    ObserveProcess(Option<LaunchRecord>),
    /// With the id of the conversation to look for.
    RunPreflight(Arc<Actor>, Arc<Environment>, Option<String>),
    Execute(Operation, Box<ActorState>, Arc<Environment>),
    Deliver {
        message: i64,
        prompt: DeliveryPrompt,
    },
}

impl Job {
    pub fn class(&self) -> OperationClass {
        match self {
            Self::ObserveProcess(_) => OperationClass::Process,
            Self::RunPreflight(..) => OperationClass::Preflight,
            Self::Execute(operation, ..) => OperationClass::from_operation(operation),
            Self::Deliver { .. } => OperationClass::Mail,
        }
    }
}

pub enum JobResult {
    /// The result of an operation, if there was one, and the state that was observed after it.
    ProcessObserved(Option<Result<(), StatusError>>, ProcessState),
    SetupFinished(Result<(), StatusError>),
    PreflightFinished(Box<PreflightReport>),
    Delivered(DeliveryResult),
}

impl JobResult {
    pub fn class(&self) -> OperationClass {
        match self {
            Self::ProcessObserved(..) => OperationClass::Process,
            Self::SetupFinished(_) => OperationClass::Setup,
            Self::PreflightFinished(_) => OperationClass::Preflight,
            Self::Delivered(_) => OperationClass::Mail,
        }
    }
}

pub struct DeliveryResult {
    pub message: i64,
    /// The agent was given the whole message, so it need not read it.
    pub has_full_text: bool,
    pub submit_result: SubmitResult,
}

pub enum ActorEvent {
    JobFinished(Key, JobResult),
    /// The actor's holder has reported a change.
    Reported(Key, ProcessState),
    Disconnected(Key),
    /// A file that the preflights of these actors read has changed.
    FilesChanged(Vec<Key>),
    /// The result of [`Executor::remove_edits`].
    EditsRemoved(Result<(), StatusError>),
}

#[async_trait(?Send)]
pub trait Executor {
    /// How many agents of one CLI the machine can start at a time without slowing all of them. None for any number.
    fn get_max_starting(&self) -> Option<NonZero<usize>> {
        None
    }
    /// The actors that have a holder process. One that has lost its socket is asked to exit, since nothing can reach it.
    fn find_holders(&mut self) -> Vec<Key>;
    /// Observes the agents that an earlier controller left running, and restores the values that their holders kept.
    async fn adopt_actors(
        &mut self,
        planner_state: &mut PlannerState,
        environments: &mut BTreeMap<String, Arc<Environment>>,
    );
    /// An [`ActorEvent::JobFinished`] follows.
    fn start_job(&mut self, key: &Key, job: Job);
    /// Ends the actor's `worktree.setup`, if that is running. Its job finishes without an error.
    fn cancel_setup(&mut self, _key: &Key) {}
    fn poll_event(&mut self, waker: &mut task::Context) -> Poll<ActorEvent>;
    /// Watches the files that `preflight` read. False if it must run again, since one may have changed unnoticed.
    fn watch_files(&mut self, key: &Key, preflight: &PreflightReport) -> bool;
    fn remove_launch_files(&mut self, key: &Key);
    /// Closes the connection and the file watches of an actor that is finalised.
    fn forget_actor(&mut self, key: &Key);
    /// The entries that castctl has put in users' files.
    fn list_edits(&self) -> Vec<EntryId>;
    fn remove_edits(&mut self, unused: Vec<EntryId>);
    /// Gives holders their Group's private values, to keep for a later controller.
    fn distribute_env(&mut self, values: Vec<(Key, EnvVars)>) -> Option<JoinHandle<()>>;
}
