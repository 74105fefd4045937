//! The mailbox of a Group in a cluster, for a caller who is on no node.

use std::sync::Arc;

use castctl_api::mailbox::{Op, Request, Response};
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::task::JoinSet;

use super::connection::{Connection, MAX_ATTEMPTS, build_retries_exhausted_error};
use crate::cluster::api::{self, ObjectRef, Resource, WatchEvent, Write};
use crate::cluster::cache::{Cache, Changes};
use crate::cluster::mail::{self, MessageReplicator};
use crate::cluster::{Error, Result};
use crate::mailbox::{admit_message, handle_request};
use crate::store::Store;

/// The Messages of one Group.
pub(super) struct Replica {
    pub cache: Cache,
    replicator: MessageReplicator,
    /// In memory. Each message has its number in the cluster as its id.
    pub store: Store,
}

impl Replica {
    /// Brings the store up to date, and returns the writes that the cluster lacks.
    fn sync_store(&mut self) -> Result<Vec<(ObjectRef, Write)>> {
        Ok(self.replicator.sync(&self.store, &self.cache, |_| false)?.writes.into_iter().collect())
    }

    fn apply_events(&mut self, events: Vec<WatchEvent>) {
        let mut changes = Changes::default();
        for event in events {
            self.cache.apply_watch_event(event, &mut changes);
        }
        self.replicator.mark_dirty(&changes);
        if let Err(error) = self.sync_store() {
            self.cache.failures.insert(Resource::Message, error.to_string());
        }
    }
}

pub(super) struct ClusterMailbox {
    pub replica: Arc<Mutex<Replica>>,
    _watch_tasks: JoinSet<()>,
}

impl ClusterMailbox {
    pub async fn open(connection: &Connection, group: &str) -> Result<Self> {
        let replica = Replica {
            cache: Cache::default(),
            replicator: MessageReplicator::new(group, true),
            store: Store::in_memory()?,
        };
        let replica = Arc::new(Mutex::new(replica));
        let target = replica.clone();
        let tasks = connection
            .start_watches(&[Resource::Message], group, move |events| target.lock().apply_events(events))
            .await?;
        Ok(Self { replica, _watch_tasks: tasks })
    }

    /// Runs one operation, and returns once the cluster has it.
    pub async fn handle_request(&self, connection: &Connection, request: &Request) -> castctl_api::Result<Response> {
        let objects = connection.snapshot.lock().validated.objects.clone();
        let Op::Send(message) = &request.op else {
            let response = handle_request(&self.replica.lock().store, &objects, request, None)?;
            self.write_until_current(connection, Replica::sync_store).await?;
            return Ok(response);
        };
        let mut spec = admit_message(&self.replica.lock().store, &objects, &request.caller, message)?;
        spec.sent_at = Some(Timestamp::now());
        let create = |replica: &mut Replica| match replica.store.find_message_by_token(&message.token)? {
            Some(_) => Ok(Vec::new()),
            None if mail::is_full(&replica.cache) => {
                Err(Error::Conflict("the Group holds as much unread mail as it may".into()))
            }
            None => Ok(vec![replica.replicator.create(&replica.cache, std::slice::from_ref(&spec))]),
        };
        self.write_until_current(connection, create).await?;
        let id = self.replica.lock().store.find_message_by_token(&message.token)?.unwrap_or_default();
        Ok(Response::Sent { id, to: spec.to })
    }

    /// Makes the writes that `list_writes` returns, until the watch shows that none is needed.
    async fn write_until_current(
        &self,
        connection: &Connection,
        list_writes: impl Fn(&mut Replica) -> Result<Vec<(ObjectRef, Write)>>,
    ) -> Result<()> {
        for _ in 0..MAX_ATTEMPTS {
            let mut versions = connection.version.subscribe();
            let writes = list_writes(&mut self.replica.lock())?;
            if writes.is_empty() {
                return Ok(());
            }
            connection.write_all(&writes).await?;
            let _ = tokio::time::timeout(api::RESPONSE_TIMEOUT, versions.changed())
                .await
                .map_err(|_| api::build_timeout_error())?;
        }
        Err(build_retries_exhausted_error())
    }
}
