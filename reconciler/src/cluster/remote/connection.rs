//! A connection to the API server, with background tasks that keep a [`Snapshot`] current.

use std::sync::Arc;
use std::time::{Duration, Instant};

use castctl_api::watch::{ChangeBatch, ChangeStream, ResourceVersion};
use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;

use super::snapshot::Snapshot;
use crate::cluster::api::{Api, ObjectRef, Resource, Target, WatchEvent, Write};
use crate::cluster::pacing::{COMMAND_PAUSE_FACTOR, pause_after_work};
use crate::cluster::{Error, Result};
use crate::host::tasks::join_bounded;

/// How often a write that lost a race is computed again.
pub(super) const MAX_ATTEMPTS: usize = 200;

pub(super) fn build_retries_exhausted_error() -> Error {
    Error::Conflict("the cluster kept changing under this command; try again".into())
}

pub(super) struct Connection {
    pub api: Api,
    /// The one namespace that it watches, or empty for all.
    scope: String,
    pub snapshot: Arc<Mutex<Snapshot>>,
    /// It grows with each batch of watch events, those of mailboxes included.
    pub version: watch::Sender<ResourceVersion>,
    /// Dropping them ends the watches.
    watch_tasks: Mutex<JoinSet<()>>,
}

impl Connection {
    pub async fn open(target: &Target, namespace: Option<&str>) -> Result<Self> {
        let connection = Self {
            api: Api::connect(target).await?,
            scope: namespace.unwrap_or_default().into(),
            snapshot: Arc::new(Snapshot::new().into()),
            // A cursor from another connection is then not mistaken for one of this.
            version: watch::Sender::new(ResourceVersion(jiff::Timestamp::now().as_microsecond())),
            watch_tasks: Mutex::default(),
        };
        match connection.relist_objects().await {
            Err(Error::Refused(403, cause)) if namespace.is_none() => {
                Err(Error::Refused(403, format!("{cause}; try -n GROUP")))
            }
            listed => listed.map(|()| connection),
        }
    }

    /// Lists `resources`, and then passes each batch of their events to `apply` for as long as the returned tasks
    /// exist.
    pub async fn start_watches(
        &self,
        resources: &[Resource],
        namespace: &str,
        apply: impl Fn(Vec<WatchEvent>) + Send + 'static,
    ) -> Result<JoinSet<()>> {
        let ((sender, mut events), mut tasks) = (mpsc::unbounded_channel(), JoinSet::new());
        for resource in resources {
            tasks.spawn(self.api.clone().watch(*resource, namespace.into(), sender.clone()));
        }
        let (mut unlisted, mut batch) = (resources.to_vec(), Vec::new());
        while !unlisted.is_empty() {
            match events.recv().await.expect("this function holds a sender") {
                WatchEvent::Failed(resource, error) if unlisted.contains(&resource) => return Err(error),
                event => {
                    unlisted.retain(|it| !matches!(event, WatchEvent::Relisted(resource, _) if resource == *it));
                    batch.push(event);
                }
            }
        }
        let version = self.version.clone();
        let publish = move |batch: &mut Vec<WatchEvent>| {
            apply(std::mem::take(batch));
            version.send_modify(|version| version.0 += 1);
        };
        publish(&mut batch);
        tasks.spawn(async move {
            while events.recv_many(&mut batch, usize::MAX).await > 0 {
                let started_at = Instant::now();
                publish(&mut batch);
                pause_after_work(started_at, COMMAND_PAUSE_FACTOR).await;
            }
        });
        Ok(tasks)
    }

    /// Lists again, so that the snapshot has what this client has written.
    pub async fn relist_objects(&self) -> Result<()> {
        let snapshot = self.snapshot.clone();
        let tasks = self
            .start_watches(&Resource::TEAM, &self.scope, move |events| snapshot.lock().apply_events(events))
            .await?;
        *self.watch_tasks.lock() = tasks;
        Ok(())
    }

    /// Every batch tells the client to list again, which reads only the snapshot. One also comes whenever a Lease may
    /// have expired.
    pub fn open_watch(&self, after: Option<ResourceVersion>) -> ChangeStream {
        let mut versions = self.version.subscribe();
        if after.is_some() {
            versions.mark_changed();
        }
        stream::unfold(
            (versions, self.snapshot.clone(), Instant::now()),
            |(mut versions, snapshot, sent_at)| async move {
                pause_after_work(sent_at, COMMAND_PAUSE_FACTOR).await;
                let durations: Vec<_> = snapshot.lock().cache.leases.values().map(|lease| lease.duration).collect();
                let shortest = durations.into_iter().filter(|duration| !duration.is_zero()).min();
                if let Ok(Err(_)) = tokio::time::timeout(shortest.unwrap_or(Duration::MAX), versions.changed()).await {
                    return None;
                }
                let resource_version = *versions.borrow_and_update();
                Some((Ok(ChangeBatch { resource_version, changes: None }), (versions, snapshot, Instant::now())))
            },
        )
        .boxed()
    }

    /// A write that loses a race is no error, since the caller computes its writes again.
    pub async fn write_all(&self, writes: &[(ObjectRef, Write)]) -> Result<()> {
        let results = join_bounded(writes.iter().map(|(id, write)| self.api.write(id, write, false)));
        results.await.into_iter().filter_map(Result::err).find(|error| !error.is_conflict()).map_or(Ok(()), Err)
    }
}
