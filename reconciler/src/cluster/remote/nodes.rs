//! Lists and removes the nodes of a cluster.

use std::collections::{BTreeMap, BTreeSet};

use castctl_api::node::{Node, NodeRemovalProgress};
use castctl_api::{Result, ensure, error};
use castctl_schema::Key;
use castctl_schema::text::suggest;
use jiff::Timestamp;

use super::connection::{Connection, MAX_ATTEMPTS, build_retries_exhausted_error};
use super::snapshot::Snapshot;
use crate::cluster::api::{ObjectRef, Write};
use crate::cluster::cache::Entry;
use crate::cluster::lease::{self, Lease};

impl Snapshot {
    /// How many Actors each node has claimed, by namespace and node.
    fn count_claims(&self) -> BTreeMap<(String, String), usize> {
        let mut counts = BTreeMap::new();
        for (key, node) in self.cache.objects.iter().filter_map(|(key, entry)| Some((key, entry.node()?))) {
            *counts.entry((key.namespace.clone(), node.into())).or_default() += 1;
        }
        counts
    }

    pub fn list_nodes(&self) -> Vec<Node> {
        let (claim_counts, now) = (self.count_claims(), Timestamp::now());
        let describe_node = |(key @ (namespace, name), lease): (&(String, String), &Lease)| Node {
            namespace: namespace.clone(),
            name: name.clone(),
            is_live: !lease.has_expired(now),
            renewed_at: lease.renewed,
            actor_count: claim_counts.get(key).copied().unwrap_or(0),
            version: lease.report.version.clone(),
            labels: lease.report.labels.clone(),
        };
        self.list_leases().map(describe_node).collect()
    }

    fn is_served(&self, namespace: &str) -> bool {
        self.list_leases().any(|((served, _), _)| served == namespace)
    }

    /// The namespaces from which `node` can be removed.
    fn list_namespaces(&self, node: &str) -> Result<Vec<String>> {
        let leases = self.list_leases().map(|(key, _)| key.clone());
        let mut known: BTreeSet<_> = leases.chain(self.count_claims().into_keys()).collect();
        // A namespace that is being deleted has lost its Leases, and its Group may be all that is left.
        let unserved =
            self.cache.objects.iter().filter(|(key, it)| it.is_deleting() && !self.is_served(&key.namespace));
        known.extend(unserved.map(|(key, _)| (key.namespace.clone(), node.into())));
        let namespaces: Vec<_> = known.iter().filter(|(_, name)| name == node).map(|(it, _)| it.clone()).collect();
        let names = known.iter().map(|(_, name)| name.as_str());
        ensure!(!namespaces.is_empty(), NotFound, "there is no node `{node}`; {}", suggest(node, names));
        Ok(namespaces)
    }

    /// The writes that release what `node` holds. Without any other node, they release every object.
    fn list_releases(&self, namespace: &str, node: &str) -> Vec<(ObjectRef, Write)> {
        let is_last = !self.is_served(namespace);
        let build_release = |(key, entry): (&Key, &Entry)| {
            let write = match entry.node() {
                Some(owner) if owner == node => entry.with_finalizer(false).or_else(|| entry.build_release()),
                None if is_last => entry.with_finalizer(false),
                _ => None,
            };
            Some((ObjectRef::from_key(key), write?))
        };
        Key::range_in_namespace(&self.cache.objects, namespace).filter_map(build_release).collect()
    }
}

impl Connection {
    fn list_node_leases(&self, node: &str) -> Vec<Lease> {
        self.snapshot
            .lock()
            .list_leases()
            .filter(|((_, name), _)| name == node)
            .map(|(_, lease)| lease.clone())
            .collect()
    }

    /// Watches for as long as a live node takes to renew its Lease. Its clock may differ from this machine's.
    async fn is_reporting(&self, node: &str) -> Result<bool> {
        let (mut versions, leases) = (self.version.subscribe(), self.list_node_leases(node));
        let timeout = leases.iter().map(|lease| lease.duration * 2 / 3).max().unwrap_or_default();
        let renewals: Vec<_> = leases.into_iter().map(|lease| lease.renewed).collect();
        let is_renewed = |_: &_| self.list_node_leases(node).iter().any(|lease| !renewals.contains(&lease.renewed));
        let is_reporting = tokio::time::timeout(timeout, versions.wait_for(is_renewed)).await.is_ok();
        self.snapshot.lock().cache.last_error().map_or(Ok(is_reporting), |cause| Err(error!(Unavailable, "{cause}")))
    }

    async fn release_node(&self, namespace: &str, node: &str) -> Result<()> {
        self.api.write(&lease::id(namespace, node), &Write::Delete { uid: None }, false).await?;
        for _ in 0..MAX_ATTEMPTS {
            self.relist_objects().await?;
            let writes = self.snapshot.lock().list_releases(namespace, node);
            if writes.is_empty() {
                return Ok(());
            }
            self.write_all(&writes).await?;
        }
        Err(build_retries_exhausted_error().into())
    }

    pub async fn remove_node(&self, node: &str, report: &(dyn Fn(NodeRemovalProgress) + Sync)) -> Result<()> {
        let namespaces = self.snapshot.lock().list_namespaces(node)?;
        report(NodeRemovalProgress::Checking);
        ensure!(
            !self.is_reporting(node).await?,
            Conflict,
            "node {node} is still reporting; move its actors with `node`, and stop its controller"
        );
        let claim_counts = self.snapshot.lock().count_claims();
        for namespace in &namespaces {
            self.release_node(namespace, node).await?;
            let released_actor_count = claim_counts.get(&(namespace.clone(), node.into())).copied().unwrap_or(0);
            report(NodeRemovalProgress::Removed { namespace, released_actor_count });
        }
        Ok(())
    }
}
