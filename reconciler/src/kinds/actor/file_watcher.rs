//! Notifies the controller when a file that a preflight read changes.
//!
//! It watches directories, since a watch on a file reports nothing more after an editor saves by renaming. Where the
//! system has no watch to give, the resync still finds the change.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use castctl_schema::Key;
use notify::{Config, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher as _};
use tokio::sync::mpsc;

use crate::model::preflight::PreflightReport;

pub(super) struct FileWatcher {
    /// Gets the paths that changed. An empty list means that events were lost.
    sender: mpsc::UnboundedSender<Vec<PathBuf>>,
    /// Started when it is first needed: it costs a thread.
    system: Option<RecommendedWatcher>,
    /// For each actor, the entries that it cares about: its files, or the first missing directory on the way to each.
    interests: BTreeMap<Key, BTreeSet<PathBuf>>,
    /// How many interests lie in each watched directory.
    directories: BTreeMap<PathBuf, usize>,
}

impl FileWatcher {
    pub fn new(sender: mpsc::UnboundedSender<Vec<PathBuf>>) -> Self {
        Self { sender, system: None, interests: BTreeMap::new(), directories: BTreeMap::new() }
    }

    fn start_system_watcher(&mut self) -> notify::Result<&mut RecommendedWatcher> {
        let sender = self.sender.clone();
        let report = move |event: notify::Result<notify::Event>| {
            drop(sender.send(event.map(|it| it.paths).unwrap_or_default()));
        };
        let system = self.system.take().map_or_else(
            || RecommendedWatcher::new(report, Config::default().with_event_kinds(EventKindMask::CORE)),
            Ok,
        )?;
        Ok(self.system.insert(system))
    }

    fn get_interests(&self, actor: &Key) -> Option<&BTreeSet<PathBuf>> {
        self.interests.get(actor)
    }

    /// Watches the files that `preflight` read. False if one may have changed before its watch began: in a directory
    /// that is newly watched, or after a blocking error, also in one that was watched for another actor.
    pub fn watch_preflight(&mut self, actor: &Key, preflight: &PreflightReport) -> bool {
        let before_error = preflight.blocking_error().map(|_| self.get_interests(actor).cloned());
        !self.set_files(actor, &preflight.watch)
            && before_error.is_none_or(|before| before.as_ref() == self.get_interests(actor))
    }

    /// Replaces an actor's files. True if a directory is newly watched.
    pub fn set_files(&mut self, actor: &Key, files: &[PathBuf]) -> bool {
        let entry =
            |file: &PathBuf| file.ancestors().find(|path| path.parent().is_some_and(Path::is_dir)).map(Path::to_owned);
        let desired: BTreeSet<_> = files.iter().filter_map(entry).collect();
        let old = self.interests.remove(actor).unwrap_or_default();
        let mut is_newly_watched = false;
        for directory in desired.difference(&old).filter_map(|path| path.parent()) {
            *self.directories.entry(directory.into()).or_default() += 1;
            if self.directories[directory] == 1 {
                match self
                    .start_system_watcher()
                    .and_then(|system| system.watch(directory, RecursiveMode::NonRecursive))
                {
                    Ok(()) => is_newly_watched = true,
                    Err(error) => tracing::warn!("cannot watch {}: {error}", directory.display()),
                }
            }
        }
        for directory in old.difference(&desired).filter_map(|path| path.parent()) {
            if *self.directories.entry(directory.into()).and_modify(|count| *count -= 1).or_default() == 0 {
                self.directories.remove(directory);
                let _ = self.start_system_watcher().and_then(|system| system.unwatch(directory));
            }
        }
        if !desired.is_empty() {
            self.interests.insert(actor.clone(), desired);
        }
        is_newly_watched
    }

    /// The actors that care about `changed`. No paths means that events were lost.
    pub fn list_affected(&mut self, changed: &[PathBuf]) -> Vec<Key> {
        let cares = |interest: &PathBuf| changed.is_empty() || changed.iter().any(|path| interest.starts_with(path));
        let actors: Vec<_> = self
            .interests
            .iter()
            .filter(|(_, interests)| interests.iter().any(cares))
            .map(|(key, _)| key.clone())
            .collect();
        // A watched directory that was itself removed or replaced must be watched again.
        if changed.iter().any(|path| self.directories.contains_key(path)) {
            for actor in &actors {
                self.set_files(actor, &[]);
            }
        }
        actors
    }
}
