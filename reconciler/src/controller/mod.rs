//! The loop that runs the reconcilers. It has no code for any one kind.
//!
//! One task owns all state. Connections (`server`) and a node's bridge ([`handle`]) only send it commands. A pass has
//! every reconciler plan, stores all results in one transaction, and only then starts operations and sends responses.

mod commit;
pub mod daemon;
pub(crate) mod handle;
mod node;
mod purge;
mod requests;
mod server;
mod state_files;
#[cfg(test)]
mod tests;

use std::task::{self, Poll};
use std::time::Duration;

use castctl_api::Result;
use castctl_api::control::Response;
use castctl_api::event::Event;
use castctl_schema::Key;
use castctl_schema::text::truncate_line;
use tokio::sync::{broadcast, mpsc};
use tokio::task::{JoinHandle, spawn_local};

use self::handle::{BridgeChannels, Command, ControllerHandle, Responder};
use self::state_files::StateFiles;
use crate::kinds::context::Context;
use crate::kinds::reconciler::Reconciler;
use crate::store::{self, Durability};

/// Everything is observed again at this interval, in case an event was missed.
const RESYNC_INTERVAL: Duration = Duration::from_mins(5);
const STORE_RETRY_INTERVAL: Duration = Duration::from_secs(1);
/// Timers are on the wall clock, which may jump, so a longer wait is taken in parts.
const MAX_TIMER_SLEEP: Duration = Duration::from_mins(1);
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_COMMANDS_PER_PASS: usize = 256;

/// A response that waits for the next pass, so that what its request causes is stored when the caller reads.
struct DeferredResponse {
    responder: Responder,
    response: Result<Response>,
    /// It also waits for these.
    tasks: Vec<JoinHandle<()>>,
}

struct Controller {
    context: Context,
    reconcilers: Vec<Box<dyn Reconciler>>,
    commands: mpsc::UnboundedReceiver<Command>,
    changes: broadcast::Sender<Vec<Key>>,
    bridge: BridgeChannels,
    deferred: Vec<DeferredResponse>,
    /// The `WaitForSync` requests, with their Groups.
    sync_waiters: Vec<(Vec<String>, Responder)>,
}

impl Controller {
    fn new(context: Context, reconcilers: Vec<Box<dyn Reconciler>>) -> (Self, ControllerHandle) {
        let ((sender, commands), changes) = (mpsc::unbounded_channel(), broadcast::Sender::new(64));
        let (handle, bridge) = ControllerHandle::new(sender, changes.clone());
        (
            Self { context, reconcilers, commands, changes, bridge, deferred: Vec::new(), sync_waiters: Vec::new() },
            handle,
        )
    }

    async fn start(&mut self) -> store::Result<()> {
        self.resume_purge();
        // A watch cannot have followed the statuses while there was no controller.
        let _ = self.context.store.run_transaction(Durability::Written, store::Store::expire_cursors);
        for reconciler in &mut self.reconcilers {
            reconciler.start(&mut self.context).await?;
        }
        Ok(())
    }

    /// Runs passes until `shutdown` completes, or the state directory is lost.
    async fn run_until<T>(&mut self, state_files: &mut StateFiles, shutdown: impl Future<Output = T>) -> Result<T> {
        let mut resync = tokio::time::interval_at(tokio::time::Instant::now() + RESYNC_INTERVAL, RESYNC_INTERVAL);
        resync.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        let mut shutdown = std::pin::pin!(shutdown);
        loop {
            state_files.repair(&mut self.context)?;
            self.reconcile();
            let duration = self.compute_sleep_duration();
            // A timer would round the wait for the next pass up to a millisecond.
            let sleep = async {
                if duration.is_zero() { tokio::task::yield_now().await } else { tokio::time::sleep(duration).await }
            };
            tokio::select! {
                // Responses that are ready go out ahead of the pass.
                () = std::future::poll_fn(|waker| self.poll_inputs(waker)) => tokio::task::yield_now().await,
                () = sleep => {}
                _ = resync.tick() => state_files.repair_with_executables(&mut self.context).map(|()| self.resync())?,
                () = state_files.wait_for_removal() => state_files.repair_with_executables(&mut self.context)?,
                result = &mut shutdown => return state_files.repair(&mut self.context).map(|()| result),
            }
        }
    }

    /// Waits briefly for the operations whose interruption would leave a doubt, and stores their results.
    async fn shut_down(&mut self) {
        self.context.is_stopping = true;
        let drain = async {
            while self.reconcilers.iter().any(|reconciler| reconciler.has_critical_operations()) {
                std::future::poll_fn(|waker| self.poll_reconcilers(waker)).await;
            }
        };
        let _ = tokio::time::timeout(SHUTDOWN_TIMEOUT, drain).await;
        self.reconcile();
    }

    fn poll_reconcilers(&mut self, waker: &mut task::Context) -> Poll<()> {
        let mut has_progress = false;
        for reconciler in &mut self.reconcilers {
            has_progress |= reconciler.poll_events(&mut self.context, waker).is_ready();
        }
        if has_progress { Poll::Ready(()) } else { Poll::Pending }
    }

    /// Handles the events and commands that have arrived. Ready if there were any.
    fn poll_inputs(&mut self, waker: &mut task::Context) -> Poll<()> {
        // Commands are received first, because a busy reconciler can use up tokio's budget for this poll.
        let mut commands = Vec::new();
        let _ = self.commands.poll_recv_many(waker, &mut commands, MAX_COMMANDS_PER_PASS);
        let progress = self.poll_reconcilers(waker);
        if commands.is_empty() {
            return progress;
        }
        for command in commands {
            self.handle_command(command);
        }
        Poll::Ready(())
    }

    fn resync(&mut self) {
        self.resume_purge();
        self.reconcilers.iter_mut().for_each(|reconciler| reconciler.resync(&mut self.context));
    }

    fn compute_sleep_duration(&self) -> Duration {
        match self.reconcilers.iter().filter_map(|reconciler| reconciler.next_deadline()).min() {
            _ if self.context.store_error.is_some() => STORE_RETRY_INTERVAL,
            _ if self.context.signals.needs_pass() => Duration::ZERO,
            Some(deadline) => {
                let remaining = self.context.store.now().duration_until(deadline);
                remaining.try_into().unwrap_or(Duration::ZERO).min(MAX_TIMER_SLEEP)
            }
            None => RESYNC_INTERVAL,
        }
    }

    /// One pass.
    fn reconcile(&mut self) {
        let now = self.context.store.now();
        let durability =
            self.reconcilers.iter_mut().filter_map(|reconciler| reconciler.plan(&mut self.context, now)).max();
        let durability = durability.or((!self.context.events.is_empty()).then_some(Durability::Written));
        let stored = durability.map_or(Ok(()), |durability| self.write_results(durability));
        self.log_events();
        self.set_store_error(stored.err());
        self.reconcilers.iter_mut().for_each(|reconciler| reconciler.start_operations(&mut self.context));
        self.change_members();
        self.send_responses();
    }

    fn write_results(&mut self, durability: Durability) -> store::Result<()> {
        self.context.store.run_transaction(durability, |store| {
            self.context.events.iter().try_for_each(|event| store.add_event(event))?;
            self.reconcilers.iter_mut().try_for_each(|reconciler| reconciler.write_results(&self.context))
        })
    }

    /// The log has the events also if they could not be stored.
    fn log_events(&mut self) {
        for Event { involved_object: key, reason, message, .. } in self.context.events.drain(..) {
            tracing::info!(group = key.namespace, "{key} {reason}: {}", truncate_line(&message, 2000));
            self.context.changed.insert(key);
        }
    }

    fn set_store_error(&mut self, error: Option<store::Error>) {
        if error.is_some() != self.context.store_error.is_some() {
            error
                .as_ref()
                .inspect(|error| tracing::error!("{error}; nothing is launched or stopped until it works again"));
            // Every status becomes Unknown, or known again.
            let _ = self.changes.send(Vec::new());
        }
        self.context.store_error = error.map(|error| format!("the controller cannot record what it sees: {error}"));
    }

    fn send_responses(&mut self) {
        if !self.context.changed.is_empty() {
            let _ = self.changes.send(std::mem::take(&mut self.context.changed).into_iter().collect());
        }
        let sync_error = self.context.store.finish_sync().err().map(castctl_api::Error::from);
        for DeferredResponse { responder, mut response, tasks } in self.deferred.drain(..) {
            if let (Ok(Response::Mail(_)), Some(error)) = (&response, &sync_error) {
                response = Err(error.clone());
            }
            if tasks.is_empty() {
                let _ = responder.send(response);
                continue;
            }
            spawn_local(async move {
                futures_util::future::join_all(tasks).await;
                let _ = responder.send(response);
            });
        }
        let has_synced = |group: &String| self.reconcilers.iter().all(|reconciler| reconciler.has_synced(group));
        let is_finished =
            |(groups, responder): &mut (Vec<String>, Responder)| responder.is_closed() || groups.iter().all(has_synced);
        for (_, responder) in self.sync_waiters.extract_if(.., is_finished) {
            let _ = responder.send(Ok(Response::Done));
        }
    }
}
