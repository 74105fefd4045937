//! The actors that wait for other actors. Only the first of each queue is decided again, so that the cost of a pass
//! does not depend on the length of a queue.

use std::collections::{BTreeMap, BTreeSet};

use castctl_schema::Key;

use crate::kinds::actor::plan::WaitQueue;

#[derive(Default)]
pub(super) struct Waiters {
    queues: BTreeMap<WaitQueue, BTreeSet<Key>>,
    queue_by_actor: BTreeMap<Key, WaitQueue>,
}

impl Waiters {
    /// Moves `actor` to `queue`, or out of every queue. True if it is now the first of one.
    pub fn set_queue(&mut self, actor: &Key, queue: Option<WaitQueue>) -> bool {
        if let Some(earlier) = self.queue_by_actor.remove(actor)
            && self.queues.get_mut(&earlier).is_some_and(|actors| actors.remove(actor) && actors.is_empty())
        {
            self.queues.remove(&earlier);
        }
        let Some(queue) = queue else { return false };
        self.queue_by_actor.insert(actor.clone(), queue.clone());
        let actors = self.queues.entry(queue).or_default();
        actors.insert(actor.clone());
        actors.first() == Some(actor)
    }

    pub fn list_queues(&self) -> Vec<WaitQueue> {
        self.queues.keys().cloned().collect()
    }

    pub fn get_first(&self, queue: &WaitQueue) -> Option<&Key> {
        self.queues.get(queue)?.first()
    }
}
