//! Keeps the controller's lock, socket and store in place. Without them, commands would start a second controller.
//!
//! A file that was removed is created again. If the lock and the store are both gone, the state directory is being
//! removed, and the controller exits.

use std::fs::{File, TryLockError};
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use castctl_api::event::Event;
use castctl_api::{Result, ensure, error};
use castctl_platform::files::{FileId, build_append_options, read_file_id};
use castctl_platform::home::Home;
use castctl_platform::sys::socket;
use castctl_schema::Kind;
use notify::{Config, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::mpsc;
use tokio::task::{JoinHandle, spawn_local};

use super::handle::ControllerHandle;
use super::server;
use crate::kinds::context::Context;

/// Lets `rm -r` finish, which a file that is created again would make fail.
const DEBOUNCE_INTERVAL: Duration = Duration::from_millis(100);

/// None if another controller holds it.
pub(super) fn acquire_lock(home: &Home) -> io::Result<Option<File>> {
    let lock = build_append_options().open(home.lock())?;
    match lock.try_lock() {
        Err(TryLockError::WouldBlock) => Ok(None),
        result => Ok(result.map(|()| Some(lock))?),
    }
}

pub(super) struct StateFiles {
    home: Home,
    lock: File,
    handle: ControllerHandle,
    server: JoinHandle<()>,
    /// The lock, the socket and the store's files. This process has them open, so no other file can get their ids.
    ids: Vec<(PathBuf, Option<FileId>)>,
    removals: mpsc::Receiver<()>,
    _watcher: Option<RecommendedWatcher>,
}

fn read_ids(home: &Home) -> Vec<(PathBuf, Option<FileId>)> {
    let paths = [home.lock(), home.socket()].into_iter().chain(home.list_store_files());
    paths.map(|path| (path.clone(), read_file_id(path))).collect()
}

impl StateFiles {
    /// Also serves `listener`.
    pub fn new(home: &Home, lock: File, listener: socket::Listener, handle: ControllerHandle) -> Self {
        let (sender, removals) = mpsc::channel(1);
        let watch = || {
            let config = Config::default().with_event_kinds(EventKindMask::REMOVE | EventKindMask::MODIFY_NAME);
            let mut watcher = RecommendedWatcher::new(move |_| _ = sender.try_send(()), config)?;
            watcher.watch(home.executable().parent().unwrap_or(home.path()), RecursiveMode::NonRecursive)?;
            watcher.watch(home.path(), RecursiveMode::NonRecursive).map(|()| watcher)
        };
        let watcher = watch().inspect_err(|error| tracing::warn!("cannot watch the state directory: {error}")).ok();
        let server = spawn_local(server::accept_connections(listener, home.clone(), handle.clone()));
        Self { home: home.clone(), lock, handle, server, ids: read_ids(home), removals, _watcher: watcher }
    }

    /// Returns once files have been removed from the state directory. Safe to cancel, since each pass checks them too.
    pub async fn wait_for_removal(&mut self) {
        if self.removals.recv().await.is_none() {
            std::future::pending::<()>().await;
        }
        while let Ok(Some(())) = tokio::time::timeout(DEBOUNCE_INTERVAL, self.removals.recv()).await {}
    }

    /// As [`Self::repair`], and also for the executables. A pass does not check those, since it may run during `rm -r`.
    pub fn repair_with_executables(&mut self, context: &mut Context) -> Result<()> {
        self.repair(context)?;
        if let Err(error) = castctl_platform::executable::restore(&self.home) {
            tracing::warn!("cannot restore {}: {error}", self.home.executable().display());
        }
        Ok(())
    }

    /// Creates the missing files again. After an error the controller must exit, and touch no further file.
    pub fn repair(&mut self, context: &mut Context) -> Result<()> {
        let changed = self.ids.iter().filter(|(path, id)| read_file_id(path) != *id);
        let changed: Vec<_> = changed.map(|(path, _)| path.clone()).collect();
        let Some(first) = changed.first() else { return Ok(()) };
        let (home, problem) = (&self.home, format!("{} was removed or replaced", first.display()));
        let is_store_usable =
            !changed.contains(&home.store()) || !(home.store().exists() || changed.contains(&home.lock()));
        if !is_store_usable {
            // SQLite would apply the old database's write-ahead log to the file that has replaced it.
            for path in home.list_store_files()[1..].iter().filter(|path| !changed.contains(path)) {
                let _ = std::fs::remove_file(path);
            }
            let message = format!("{problem}, so the controller exits; the agents keep running");
            tracing::error!("{message}");
            return Err(error!(Unavailable, "{message}"));
        }
        if changed.contains(&home.lock()) {
            self.lock =
                acquire_lock(home)?.ok_or_else(|| error!(Conflict, "{problem}, and another controller has it"))?;
        }
        if home.list_store_files().iter().any(|path| changed.contains(path)) {
            context.store.restore_files(home)?;
            // The bridge has a connection of its own to the old file.
            ensure!(context.node.is_none(), Unavailable, "{problem}, and is restored; start this node again");
        }
        if changed.contains(&home.socket()) {
            let server = server::accept_connections(socket::bind(&home.socket())?, home.clone(), self.handle.clone());
            std::mem::replace(&mut self.server, spawn_local(server)).abort();
        }
        let (now, message) = (context.store.now(), format!("{problem}, and the controller has restored it"));
        tracing::warn!("{message}");
        let groups = context.objects.keys().filter(|key| key.kind == Kind::Group);
        context.events.extend(groups.map(|group| Event::warning(now, group, "StateRestored", &message)));
        self.ids = read_ids(home);
        Ok(())
    }
}
