//! Runs the actors' jobs on this machine, and keeps a connection to each holder.

use std::collections::BTreeMap;
use std::num::NonZero;
use std::path::PathBuf;
use std::sync::Arc;
use std::task::{self, Poll, ready};

use async_trait::async_trait;
use castctl_api::environment::{EnvVars, Environment};
use castctl_api::holder::Request;
use castctl_platform::holder::{self, Connection};
use castctl_platform::{failpoint, sys};
use castctl_schema::Key;
use castctl_schema::status::StatusError;
use futures_util::future::{self, Abortable};
use tokio::sync::mpsc;
use tokio::task::{AbortHandle, JoinHandle, spawn_local};

use super::execute::{execute_operation, submit_prompt};
use super::executor::{ActorEvent, DeliveryResult, Executor, Job, JobResult, OperationClass};
use super::file_watcher::FileWatcher;
use super::observe::{observe_all_processes, observe_process, run_preflight};
use super::plan::{Operation, PlannerState};
use crate::host::config;
use crate::host::context::HostContext;
use crate::host::tasks::{join_bounded, run_blocking};
use crate::model::entry::EntryId;
use crate::model::preflight::PreflightReport;
use crate::model::process::ProcessState;

enum TaskEvent {
    /// With the connection that an observation of the actor's processes has opened.
    JobFinished(Key, JobResult, Option<Box<Connection>>),
    /// From the connection with this id. The state is none once it has closed.
    Reported(Key, u64, Option<ProcessState>),
    EditsRemoved(Result<(), StatusError>),
}

pub struct HostExecutor {
    host: Arc<HostContext>,
    sender: mpsc::UnboundedSender<TaskEvent>,
    receiver: mpsc::UnboundedReceiver<TaskEvent>,
    /// The id and the reader task of each current connection. Reports from an earlier one are stale.
    connections: BTreeMap<Key, (u64, AbortHandle)>,
    last_connection_id: u64,
    /// The latest `worktree.setup` of each actor.
    setups: BTreeMap<Key, future::AbortHandle>,
    file_watcher: FileWatcher,
    changed_paths: mpsc::UnboundedReceiver<Vec<PathBuf>>,
}

async fn run_job(host: Arc<HostContext>, key: &Key, job: Job) -> (JobResult, Option<Connection>) {
    let (home, class) = (&host.home, job.class());
    let (result, launch) = match job {
        Job::ObserveProcess(launch) => (None, launch),
        Job::RunPreflight(actor, environment, session_id) => {
            let preflight = run_preflight(host.clone(), actor, environment, session_id).await;
            return (JobResult::PreflightFinished(preflight.into()), None);
        }
        Job::Execute(operation, actor_state, environment) => {
            let step = <&str>::from(&operation);
            let result = execute_operation(&host, key, &actor_state, environment, operation).await;
            failpoint::after(home, step);
            if class == OperationClass::Setup {
                return (JobResult::SetupFinished(result), None);
            }
            (Some(result), actor_state.record.launch)
        }
        Job::Deliver { message, prompt } => {
            let submit_result = submit_prompt(home, key, prompt.text).await;
            failpoint::after(home, "deliver");
            return (
                JobResult::Delivered(DeliveryResult { message, has_full_text: prompt.has_full_text, submit_result }),
                None,
            );
        }
    };
    let (process_state, connection) = observe_process(home, key, launch.as_ref()).await;
    (JobResult::ProcessObserved(result, process_state), connection)
}

impl HostExecutor {
    pub fn new(host: Arc<HostContext>) -> Self {
        let ((sender, receiver), (path_sender, changed_paths)) = (mpsc::unbounded_channel(), mpsc::unbounded_channel());
        let (file_watcher, connections) = (FileWatcher::new(path_sender), BTreeMap::new());
        Self {
            host,
            sender,
            receiver,
            connections,
            last_connection_id: 0,
            setups: BTreeMap::new(),
            file_watcher,
            changed_paths,
        }
    }

    fn spawn_task(&self, task: impl Future<Output = TaskEvent> + 'static) {
        let sender = self.sender.clone();
        spawn_local(async move { drop(sender.send(task.await)) });
    }

    /// Closes the actor's connection, and reads the reports of `connection` instead.
    fn replace_connection(&mut self, key: &Key, connection: Option<Connection>) {
        let closed = self.connections.remove(key).inspect(|(_, reader_task)| reader_task.abort());
        if closed.is_some() && connection.is_none() && self.connections.is_empty() {
            self.host.holder_spawner.stop_server();
        }
        let Some((mut reader, writer)) = connection else { return };
        self.last_connection_id += 1;
        let (actor, id, sender) = (key.clone(), self.last_connection_id, self.sender.clone());
        let reader_task = spawn_local(async move {
            // Dropping the writer would close the connection.
            let _writer = writer;
            while let Ok(Some(response)) = reader.next().await {
                let _ =
                    sender.send(TaskEvent::Reported(actor.clone(), id, Some(ProcessState::from_response(response))));
            }
            let _ = sender.send(TaskEvent::Reported(actor, id, None));
        });
        self.connections.insert(key.clone(), (id, reader_task.abort_handle()));
    }

    /// None for a stale event.
    fn convert_event(&mut self, event: TaskEvent) -> Option<ActorEvent> {
        Some(match event {
            TaskEvent::JobFinished(key, result, connection) => {
                if result.class() == OperationClass::Process {
                    self.replace_connection(&key, connection.map(|connection| *connection));
                }
                ActorEvent::JobFinished(key, result)
            }
            TaskEvent::Reported(key, id, _) if self.connections.get(&key)?.0 != id => return None,
            TaskEvent::Reported(key, _, Some(process_state)) => ActorEvent::Reported(key, process_state),
            TaskEvent::Reported(key, _, None) => ActorEvent::Disconnected(key),
            TaskEvent::EditsRemoved(result) => ActorEvent::EditsRemoved(result),
        })
    }
}

#[async_trait(?Send)]
impl Executor for HostExecutor {
    fn get_max_starting(&self) -> Option<NonZero<usize>> {
        const STARTS_PER_CORE: usize = 4;
        NonZero::new(std::thread::available_parallelism().ok()?.get() * STARTS_PER_CORE)
    }

    fn find_holders(&mut self) -> Vec<Key> {
        let holders = holder::list_holders(&self.host.home);
        for (key, process) in &holders {
            if !self.host.home.actor(key).socket().try_exists().unwrap_or(true) {
                sys::request_termination(&[*process]);
            }
        }
        holders.into_iter().map(|(key, _)| key).collect()
    }

    async fn adopt_actors(
        &mut self,
        planner_state: &mut PlannerState,
        environments: &mut BTreeMap<String, Arc<Environment>>,
    ) {
        for (key, connection) in observe_all_processes(&self.host, planner_state, environments, true).await {
            self.replace_connection(&key, Some(connection));
        }
    }

    fn start_job(&mut self, key: &Key, job: Job) {
        let (host, key, (handle, registration)) = (self.host.clone(), key.clone(), future::AbortHandle::new_pair());
        if matches!(job, Job::Execute(Operation::Setup(_), ..)) {
            self.setups.insert(key.clone(), handle);
        }
        self.spawn_task(async move {
            let finished = Abortable::new(Box::pin(run_job(host, &key, job)), registration).await;
            let (result, connection) = finished.unwrap_or((JobResult::SetupFinished(Ok(())), None));
            TaskEvent::JobFinished(key, result, connection.map(Box::new))
        });
    }

    fn cancel_setup(&mut self, key: &Key) {
        self.setups.remove(key).inspect(future::AbortHandle::abort);
    }

    fn poll_event(&mut self, waker: &mut task::Context) -> Poll<ActorEvent> {
        while let Poll::Ready(Some(event)) = self.receiver.poll_recv(waker) {
            if let Some(event) = self.convert_event(event) {
                return Poll::Ready(event);
            }
        }
        let paths = ready!(self.changed_paths.poll_recv(waker)).expect("the file watcher holds a sender");
        Poll::Ready(ActorEvent::FilesChanged(self.file_watcher.list_affected(&paths)))
    }

    fn watch_files(&mut self, key: &Key, preflight: &PreflightReport) -> bool {
        self.file_watcher.watch_preflight(key, preflight)
    }

    fn remove_launch_files(&mut self, key: &Key) {
        let _ = std::fs::remove_dir_all(self.host.home.actor(key).launch());
    }

    fn forget_actor(&mut self, key: &Key) {
        self.replace_connection(key, None);
        self.file_watcher.set_files(key, &[]);
    }

    fn list_edits(&self) -> Vec<EntryId> {
        config::list_edits(&self.host.home)
    }

    fn remove_edits(&mut self, unused: Vec<EntryId>) {
        let host = self.host.clone();
        self.spawn_task(async move {
            let (_guard, home) = (host.locks.lock("config").await, host.home.clone());
            TaskEvent::EditsRemoved(run_blocking(move || config::remove(&home, &unused)).await)
        });
    }

    fn distribute_env(&mut self, values: Vec<(Key, EnvVars)>) -> Option<JoinHandle<()>> {
        let home = self.host.home.clone();
        let requests: Vec<_> = values.into_iter().map(|(key, env)| (key, Request::SetPrivateEnv(env))).collect();
        (!requests.is_empty()).then(|| {
            spawn_local(async move {
                join_bounded(requests.iter().map(|(key, request)| holder::send_request(&home, key, request))).await;
            })
        })
    }
}
