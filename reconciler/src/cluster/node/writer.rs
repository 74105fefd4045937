//! Makes a node's writes, a few at a time, and never two that rest on the same version of an object.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::{Semaphore, mpsc};

use crate::cluster::Error;
use crate::cluster::api::{Api, ObjectRef, Resource, Write};

const RETRY_INTERVAL: Duration = Duration::from_secs(1);
const EVENT_DELAY: Duration = Duration::from_millis(200);

pub(super) struct Writer {
    api: Api,
    /// Objects that we have written, and whose next version the watch has yet to bring.
    pending: BTreeSet<ObjectRef>,
    /// For objects, Messages and Events, so that a flood of one does not hold up the others.
    semaphores: [Rc<Semaphore>; 3],
    /// Writes of which the watch will say nothing, and why they failed, if they did.
    retry_queue: (mpsc::UnboundedSender<FailedWrite>, mpsc::UnboundedReceiver<FailedWrite>),
    last_error: String,
}

type FailedWrite = (ObjectRef, Option<Error>);

impl Writer {
    pub fn new(api: Api) -> Self {
        let semaphores = [8, 8, 2].map(|width| Rc::new(Semaphore::new(width)));
        Self {
            api,
            pending: BTreeSet::new(),
            semaphores,
            retry_queue: mpsc::unbounded_channel(),
            last_error: String::new(),
        }
    }

    /// The watch has delivered an event for `id`.
    pub fn mark_observed(&mut self, id: &ObjectRef) {
        self.pending.remove(id);
    }

    pub fn is_pending(&self, id: &ObjectRef) -> bool {
        self.pending.contains(id)
    }

    /// The watch has restarted, and may have missed anything.
    pub fn clear_pending(&mut self) {
        self.pending.clear();
    }

    /// Whether writes of objects are waiting for others.
    pub fn is_saturated(&self) -> bool {
        self.semaphores[0].available_permits() == 0
    }

    /// Events are written once, and are lost if that fails.
    pub fn write(&mut self, id: ObjectRef, write: Write) {
        if id.resource != Resource::Event && !self.pending.insert(id.clone()) {
            return;
        }
        let semaphore_index = match id.resource {
            Resource::Message if !matches!(write, Write::Delete { .. }) => 1,
            Resource::Message | Resource::Event => 2,
            _ => 0,
        };
        let (api, semaphore, retry_sender) =
            (self.api.clone(), self.semaphores[semaphore_index].clone(), self.retry_queue.0.clone());
        let object_semaphore = self.semaphores[0].clone();
        tokio::task::spawn_local(async move {
            let permit = semaphore.acquire().await;
            // Writes of objects have priority, since nothing waits for an Event.
            while id.resource == Resource::Event && object_semaphore.available_permits() == 0 {
                tokio::time::sleep(EVENT_DELAY).await;
            }
            let written = api.write(&id, &write, false).await;
            drop(permit);
            let failure = match (written, &write) {
                (Ok(Some(after)), Write::Status { version, .. }) if after == *version => None,
                (Err(error), _) => Some(error).filter(|error| !error.is_conflict()),
                (Ok(_), _) => return,
            };
            tokio::time::sleep(RETRY_INTERVAL).await;
            let _ = retry_sender.send((id, failure));
        });
    }

    /// Waits until a write is to be tried again.
    pub async fn retry(&mut self) {
        let Some((id, failure)) = self.retry_queue.1.recv().await else { return };
        self.pending.remove(&id);
        if let Some(Error::Refused(code, cause)) = failure
            && self.last_error != format!("{code}{:?}", id.resource)
        {
            self.last_error = format!("{code}{:?}", id.resource);
            tracing::warn!(namespace = id.namespace, "cannot write {}: {cause}", id.name);
        }
    }
}
