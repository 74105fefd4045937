//! What the API server was last seen to hold.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use castctl_api::merge::{Merge, MergeFilter};
use castctl_api::task::{Task, TaskFilter};
use castctl_schema::diagnostic::FieldDiagnostic;
use castctl_schema::input::Tilde;
use castctl_schema::status::{Claim, MergeStatus, Status};
use castctl_schema::{API_VERSION, Key, Kind, Object, input};
use kube::api::{DynamicObject, ObjectMeta};
use serde::Deserialize;
use serde_json::{Value, json};

use super::api::{ObjectRef, Resource, WatchEvent, Write, from_api_time};
use super::lease::{self, Lease};
use super::message_cache::MessageCache;

const FINALIZER: &str = "castctl.dev/processes";
/// The file from which `castctl apply` put an object in the cluster, or `-`.
pub(super) const ORIGIN: &str = "castctl.dev/origin";
/// Present on an object that `castctl suspend` has suspended.
pub(super) const SUSPENDED: &str = "castctl.dev/suspended";
/// With the name of a request, the annotation that carries its answer to the Actor's node.
pub(super) const ANSWER_PREFIX: &str = "castctl.dev/answer-";

/// Labels and annotations that tools add, which are no part of a manifest. kubectl's holds a copy with no masks.
pub(super) fn is_bookkeeping(name: &str) -> bool {
    [ORIGIN, SUSPENDED].contains(&name)
        || name.starts_with(ANSWER_PREFIX)
        || ["kubectl.kubernetes.io/", "fluxcd.io/", "argoproj.io/"].iter().any(|tool| name.contains(tool))
}

/// An object of one of the kinds in manifests.
pub(super) struct Entry {
    pub object: Arc<Object>,
    /// The errors that it has on its own.
    pub faults: Vec<FieldDiagnostic>,
    pub status: Status,
    pub meta: ObjectMeta,
    /// When it was first seen, or last claimed or released.
    pub since: Instant,
}

impl Entry {
    pub fn is_deleting(&self) -> bool {
        self.meta.deletion_timestamp.is_some()
    }

    pub fn node(&self) -> Option<&str> {
        self.status.claim.node.as_deref()
    }

    pub fn has_finalizer(&self) -> bool {
        self.meta.finalizers.iter().flatten().any(|it| it == FINALIZER)
    }

    fn version(&self) -> String {
        self.meta.resource_version.clone().unwrap_or_default()
    }

    /// The write that it needs in order to have our finalizer, or not to have it.
    pub fn with_finalizer(&self, requested: bool) -> Option<Write> {
        let others = self.meta.finalizers.iter().flatten().filter(|it| *it != FINALIZER).cloned();
        (self.has_finalizer() != requested).then(|| Write::Finalizers {
            version: self.version(),
            finalizers: others.chain(requested.then(|| FINALIZER.into())).collect(),
        })
    }

    /// Call it only for a Task.
    pub fn to_task(&self) -> Task {
        let task = Task::new(self.object.clone());
        self.status.task.as_deref().map_or(task.clone(), |status| task.with_status(status.clone()))
    }

    /// Call it only for a Merge.
    pub fn to_merge(&self) -> Merge {
        let created_at = self.object.metadata.creation_timestamp.unwrap_or_default();
        Merge {
            object: self.object.clone(),
            status: self.status.merge.as_deref().map_or(MergeStatus::new(created_at), Clone::clone),
        }
    }

    pub fn build_deletion(&self) -> Write {
        Write::Delete { uid: self.meta.uid.clone() }
    }

    /// The write that says that it has no node any more.
    pub fn build_release(&self) -> Option<Write> {
        let Claim { node, last_node, .. } = self.status.claim.clone();
        self.with_status(&Status {
            claim: Claim { last_node: last_node.or(node), ..Claim::default() },
            ..Status::default()
        })
    }

    pub fn with_status(&self, status: &Status) -> Option<Write> {
        (self.status != *status).then(|| Write::Status { version: self.version(), status: json!(status) })
    }
}

#[derive(Default)]
pub(super) struct Cache {
    /// Without the Tasks and Merges, which bear on no other object's validity.
    pub objects: BTreeMap<Key, Entry>,
    pub tasks: BTreeMap<Key, Entry>,
    pub merges: BTreeMap<Key, Entry>,
    /// By namespace and node.
    pub leases: BTreeMap<(String, String), Lease>,
    /// Those of one namespace.
    pub messages: MessageCache,
    /// The resources that are being followed, and since when.
    pub listed: BTreeMap<Resource, Instant>,
    /// Why a resource cannot be followed.
    pub failures: BTreeMap<Resource, String>,
    /// When any Actor was last claimed.
    pub claimed: Option<Instant>,
    /// A node takes `~` for its own home, and a command leaves it as it was written.
    pub tilde: Tilde,
}

/// What a watch event has changed.
#[derive(Default)]
pub(super) struct Changes {
    pub ids: Vec<ObjectRef>,
    /// By number.
    pub messages: Vec<i64>,
    /// The kinds of which a manifest has, and not only a status.
    pub manifests: BTreeSet<Kind>,
}

fn get_creation_time(meta: &ObjectMeta) -> Option<jiff::Timestamp> {
    Some(from_api_time(meta.creation_timestamp.as_ref()?.0))
}

fn admit(key: &Key, meta: &ObjectMeta, spec: &Value, tilde: Tilde) -> (Arc<Object>, Vec<FieldDiagnostic>) {
    let own = |map: &Option<BTreeMap<String, String>>| -> Value {
        map.iter()
            .flatten()
            .filter(|(name, _)| !is_bookkeeping(name))
            .map(|(name, it)| (name.clone(), json!(it)))
            .collect()
    };
    let metadata = json!({
        "name": key.name, "namespace": key.namespace, "labels": own(&meta.labels), "annotations": own(&meta.annotations),
    });
    let manifest = json!({"apiVersion": API_VERSION, "kind": key.kind, "metadata": metadata, "spec": spec});
    let (mut object, faults) = input::admit(key, manifest, tilde);
    object.metadata.generation = meta.generation.unwrap_or(0).cast_unsigned();
    object.metadata.creation_timestamp = get_creation_time(meta);
    object.suspended = meta.annotations.as_ref().is_some_and(|it| it.contains_key(SUSPENDED));
    // What another tool applied has an origin that no input has, and so is never pruned.
    let origin = meta.annotations.as_ref().and_then(|it| it.get(ORIGIN)).map_or("", String::as_str);
    object.origin = (origin != "-").then(|| PathBuf::from(origin));
    (Arc::new(object), faults)
}

impl Cache {
    pub fn has_synced(&self, resources: &[Resource]) -> bool {
        resources.iter().all(|resource| self.listed.contains_key(resource))
    }

    pub fn get_entry(&self, key: &Key) -> Option<&Entry> {
        match key.kind {
            Kind::Task => self.tasks.get(key),
            Kind::Merge => self.merges.get(key),
            _ => self.objects.get(key),
        }
    }

    fn get_entries_mut(&mut self, kind: Kind) -> &mut BTreeMap<Key, Entry> {
        match kind {
            Kind::Task => &mut self.tasks,
            Kind::Merge => &mut self.merges,
            _ => &mut self.objects,
        }
    }

    /// Oldest first.
    pub fn list_tasks(&self, namespace: Option<&str>, filter: TaskFilter) -> Vec<Task> {
        let entries = self.tasks.iter().filter(|(key, _)| namespace.is_none_or(|name| key.namespace == name));
        let named = entries.filter(|(key, _)| !matches!(filter, TaskFilter::Named(name) if name != key.name));
        let mut tasks: Vec<_> = named.map(|(_, entry)| entry.to_task()).filter(|task| filter.matches(task)).collect();
        tasks.sort_by_key(|task| task.object.metadata.creation_timestamp);
        tasks
    }

    /// Oldest first.
    pub fn list_merges(&self, namespace: Option<&str>, filter: MergeFilter) -> Vec<Merge> {
        let entries = self.merges.iter().filter(|(key, _)| namespace.is_none_or(|name| key.namespace == name));
        let mut merges: Vec<_> =
            entries.map(|(_, entry)| entry.to_merge()).filter(|merge| filter.matches(merge)).collect();
        merges.sort_by_key(|merge| merge.object.metadata.creation_timestamp);
        merges
    }

    pub fn last_error(&self) -> Option<String> {
        self.failures.values().next().cloned()
    }

    pub fn lease(&self, namespace: &str, node: &str) -> Option<&Lease> {
        self.leases.get(&(namespace.into(), node.into()))
    }

    pub fn apply_watch_event(&mut self, event: WatchEvent, changes: &mut Changes) {
        match event {
            WatchEvent::Applied(resource, object) => self.put(resource, *object, changes),
            WatchEvent::Deleted(id) => self.remove(id, changes),
            WatchEvent::Failed(resource, error) => {
                self.listed.remove(&resource);
                self.failures.insert(resource, error.to_string());
            }
            WatchEvent::Relisted(resource, mut objects) => {
                // Messages are put in the order of their numbers, as a watch has delivered them to other processes.
                objects.sort_by_key(|object| object.metadata.name.as_ref().map(String::len));
                let present: BTreeSet<_> =
                    objects.iter().map(|object| ObjectRef::from_object(resource, object)).collect();
                let namespace = present.first().map_or("", |id| &id.namespace);
                let known =
                    self.objects.keys().chain(self.tasks.keys()).chain(self.merges.keys()).map(ObjectRef::from_key);
                let known = known.chain(self.leases.keys().map(|(namespace, node)| lease::id(namespace, node)));
                let known = known.chain(
                    self.messages.objects.keys().map(|it| ObjectRef::new(Resource::Message, namespace, it.to_string())),
                );
                let gone: Vec<_> = known.filter(|id| id.resource == resource && !present.contains(id)).collect();
                for id in gone {
                    self.remove(id, changes);
                }
                for object in objects {
                    self.put(resource, object, changes);
                }
                if let Resource::Object(kind) = resource {
                    changes.manifests.insert(kind);
                }
                self.listed.insert(resource, Instant::now());
                self.failures.remove(&resource);
            }
        }
    }

    /// Whether `node` has claimed an Actor, or its state directory `holder` did under another name, as before a restart
    /// with a misspelt `--node`.
    pub fn is_claimed_by(&self, actor: &Key, node: &str, holder: &str) -> bool {
        let has_holder =
            |owner| self.lease(&actor.namespace, owner).is_some_and(|it| !it.removed && it.holder_identity == holder);
        self.objects.get(actor).and_then(Entry::node).is_some_and(|owner| owner == node || has_holder(owner))
    }

    /// Nobody could renew a Lease while the API server was away, so those that were live `then` get their time again.
    pub fn extend_leases(&mut self, then: Instant) {
        self.leases
            .values_mut()
            .filter(|it| it.is_live(then) || it.removed)
            .for_each(|it| it.observed_at = Instant::now());
    }

    fn remove(&mut self, id: ObjectRef, changes: &mut Changes) {
        match id.resource {
            Resource::Object(kind) => {
                changes
                    .manifests
                    .extend(self.get_entries_mut(kind).remove(&Key::new(kind, &id.namespace, &id.name)).map(|_| kind));
            }
            Resource::Message => drop(id.name.parse().map(|name| self.messages.remove_object(name))),
            _ => {
                let key = (id.namespace.clone(), lease::parse_node_name(&id).into());
                if let Some(lease) = self.leases.get_mut(&key).filter(|lease| !lease.removed) {
                    (lease.removed, lease.observed_at) = (true, Instant::now());
                }
            }
        }
        changes.ids.push(id);
    }

    fn put(&mut self, resource: Resource, mut object: DynamicObject, changes: &mut Changes) {
        let id = ObjectRef::from_object(resource, &object);
        object.metadata.managed_fields = None;
        match resource {
            Resource::Object(kind) => {
                changes
                    .manifests
                    .extend(self.put_entry(Key::new(kind, &id.namespace, &id.name), object).then_some(kind));
            }
            Resource::Message => {
                let (created_at, version) = (get_creation_time(&object.metadata), object.metadata.resource_version);
                if let Ok(name) = id.name.parse() {
                    let changed = self.messages.put_object(name, version.unwrap_or_default(), created_at, &object.data);
                    changes.messages.extend(changed);
                }
            }
            _ => {
                let (key, mut lease) =
                    ((id.namespace.clone(), lease::parse_node_name(&id).into()), Lease::read(&object));
                if let Some(old) = self.leases.get(&key).filter(|old| old.renewed == lease.renewed && !old.removed) {
                    lease.observed_at = old.observed_at;
                }
                self.leases.insert(key, lease);
            }
        }
        changes.ids.push(id);
    }

    /// True if its manifest is new.
    fn put_entry(&mut self, key: Key, DynamicObject { metadata: meta, data, .. }: DynamicObject) -> bool {
        // A newer node may write a status that we cannot read. Its claim counts all the same.
        let status = Status::deserialize(&data["status"]).unwrap_or_else(|_| Status {
            claim: Claim::deserialize(&data["status"]).unwrap_or_default(),
            ..Status::default()
        });
        let old = self.get_entries_mut(key.kind).remove(&key).filter(|old| old.meta.uid == meta.uid);
        let stayed = old.as_ref().filter(|old| old.status.claim.node == status.claim.node);
        let since = stayed.map_or_else(Instant::now, |old| old.since);
        if stayed.is_none() && status.claim.node.is_some() {
            self.claimed = Some(since);
        }
        let same = old.filter(|old| {
            let (was, is) = (&old.meta, &meta);
            (was.generation, &was.labels, &was.annotations, &was.deletion_timestamp)
                == (is.generation, &is.labels, &is.annotations, &is.deletion_timestamp)
        });
        let is_new = same.is_none();
        let (object, faults) =
            same.map_or_else(|| admit(&key, &meta, &data["spec"], self.tilde), |old| (old.object, old.faults));
        self.get_entries_mut(key.kind).insert(key, Entry { object, faults, status, meta, since });
        is_new
    }
}
