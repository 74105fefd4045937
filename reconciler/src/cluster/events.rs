//! Our events as Kubernetes Events, and back.

use castctl_api::event::Event;
use castctl_schema::text::truncate_line;
use castctl_schema::{API_VERSION, CASTCTL, Key};
use k8s_openapi::api::core::v1::{self as core, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::api::ObjectMeta;

use super::Result;
use super::api::{Api, ObjectRef, Resource, Write, from_api_time, from_dynamic, to_api_time, to_dynamic};
use super::cache::Cache;

/// The write of event `number` of a node's store, if it is about an Actor that the node has claimed.
pub(super) fn build_write(cache: &Cache, node: &str, number: i64, event: &Event) -> Option<(ObjectRef, Write)> {
    let Event { involved_object: key, at, reason, message, .. } = event;
    let entry = cache.objects.get(key).filter(|entry| entry.node() == Some(node))?;
    let id =
        ObjectRef::new(Resource::Event, &key.namespace, format!("{}.{:x}.{number}", key.name, at.as_microsecond()));
    let body = core::Event {
        metadata: ObjectMeta { name: Some(id.name.clone()), ..ObjectMeta::default() },
        involved_object: ObjectReference {
            api_version: Some(API_VERSION.into()),
            kind: Some(format!("{:?}", key.kind)),
            namespace: Some(key.namespace.clone()),
            name: Some(key.name.clone()),
            uid: entry.meta.uid.clone(),
            ..ObjectReference::default()
        },
        type_: Some(event.severity().into()),
        reason: Some(reason.clone()),
        message: Some(truncate_line(message, 1000)),
        source: Some(EventSource { component: Some(CASTCTL.into()), host: Some(node.into()) }),
        first_timestamp: Some(Time(to_api_time(*at))),
        last_timestamp: Some(Time(to_api_time(*at))),
        count: Some(1),
        ..core::Event::default()
    };
    Some((id, Write::Create(to_dynamic(&body))))
}

/// The Events of one object, oldest first.
pub(super) async fn list_events(api: &Api, key: &Key) -> Result<Vec<Event>> {
    let fields = format!("involvedObject.kind={:?},involvedObject.name={}", key.kind, key.name);
    let mut listed = api.list(Resource::Event, &key.namespace, &fields).await?;
    // An Event's time has whole seconds, and its name has the rest.
    listed.sort_by(|a, b| a.metadata.name.cmp(&b.metadata.name));
    let convert_event = |event: core::Event| {
        let at = event.last_timestamp.map(|time| from_api_time(time.0)).unwrap_or_default();
        let normal = Event::normal(at, key, event.reason.unwrap_or_default(), event.message.unwrap_or_default());
        Event { warning: event.type_.as_deref() == Some("Warning"), ..normal }
    };
    Ok(listed.iter().filter_map(from_dynamic).map(convert_event).collect())
}
