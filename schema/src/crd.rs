//! The CustomResourceDefinitions and ClusterRoles that a Kubernetes cluster needs.

use serde_json::{Value, json};

use crate::kinds::DNS_LABEL;
use crate::status::Status;
use crate::{Kind, MessageSpec, MessageStatus, Note, json_schema};

pub const API_GROUP: &str = "castctl.dev";

/// Converts a JSON Schema to the dialect of an API server, which prunes unknown fields instead of rejecting them. With
/// `is_lenient`, the schema also accepts enum values and fields that a newer castctl may write.
fn adapt_schema(schema: &mut Value, is_lenient: bool) {
    let Some(fields) = schema.as_object_mut() else { return };
    fields.retain(|keyword, value| match keyword.as_str() {
        "additionalProperties" => value.is_object(),
        "enum" | "required" => !is_lenient,
        "default" => false,
        _ => true,
    });
    let is_open = !fields.contains_key("additionalProperties") && (is_lenient || !fields.contains_key("properties"));
    if fields.get("type").is_none_or(|it| it == "object" && is_open) {
        fields.insert("x-kubernetes-preserve-unknown-fields".into(), true.into());
    }
    for (keyword, value) in fields {
        match (keyword.as_str(), value) {
            ("properties", Value::Object(inner)) => inner.values_mut().for_each(|it| adapt_schema(it, is_lenient)),
            ("items" | "additionalProperties", inner) => {
                if inner.is_boolean() {
                    *inner = json!({});
                }
                adapt_schema(inner, is_lenient);
            }
            _ => {}
        }
    }
}

/// Each of `columns` is a name, a type and a JSONPath. A name that starts with `+` is shown only with `-o wide`.
fn build_crd(
    kind: &str,
    name_pattern: &str,
    mut spec: Value,
    mut status: Value,
    columns: &[(&str, &str, &str)],
) -> Value {
    adapt_schema(&mut spec, false);
    adapt_schema(&mut status, true);
    // Without this default, Flux would report an object that no node has observed as healthy.
    if status["properties"]["observedGeneration"].is_object() {
        status["default"] = json!({"observedGeneration": 0});
    }
    let (singular, age) = (kind.to_lowercase(), ("Age", "date", ".metadata.creationTimestamp"));
    let columns = columns.iter().chain([&age]).map(|(name, r#type, path)| {
        let priority = u8::from(name.starts_with('+'));
        json!({"name": name.trim_start_matches('+'), "type": r#type, "jsonPath": path, "priority": priority})
    });
    let metadata = json!({"type": "object", "properties": {"name": {"type": "string", "pattern": name_pattern}}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{singular}s.{API_GROUP}")},
        "spec": {
            "group": API_GROUP,
            "scope": "Namespaced",
            "names": {"kind": kind, "singular": singular, "plural": format!("{singular}s")},
            "versions": [{
                "name": "v1",
                "served": true,
                "storage": true,
                "subresources": {"status": {}},
                "additionalPrinterColumns": columns.collect::<Value>(),
                "schema": {"openAPIV3Schema": {
                    "description": spec["description"],
                    "type": "object",
                    "required": if spec["required"].is_array() { vec!["spec"] } else { Vec::new() },
                    "properties": {"metadata": metadata, "spec": spec, "status": status},
                }},
            }],
        },
    })
}

fn build_kind_crd(kind: Kind) -> Value {
    let ready = ("Ready", "string", r#".status.conditions[?(@.type=="Ready")].status"#);
    let reason = ("Status", "string", r#".status.conditions[?(@.type=="Ready")].reason"#);
    let message = ("+Message", "string", r#".status.conditions[?(@.type=="Ready")].message"#);
    let kind_columns: &[_] = match kind {
        Kind::Group => &[
            ("Running", "integer", ".status.readyActors"),
            ("Actors", "integer", ".status.actors"),
            ("+Workspace", "string", ".spec.workspace"),
        ],
        Kind::Runtime => &[("Extends", "string", ".spec.extends"), ("Version", "string", ".spec.version")],
        Kind::Actor => &[
            ("Node", "string", ".status.node"),
            ("Activity", "string", ".status.activity"),
            ("Restarts", "integer", ".status.restarts"),
            ("+Pid", "integer", ".status.pid"),
            ("+Task", "string", ".status.task"),
        ],
        Kind::ActorSet => &[("Replicas", "integer", ".status.replicas"), ("Busy", "integer", ".status.busyReplicas")],
        Kind::Schedule => &[("Schedule", "string", ".spec.schedule"), ("Last", "date", ".status.lastScheduleTime")],
        Kind::Merge => &[
            ("Phase", "string", ".status.phase"),
            ("Actor", "string", ".spec.actor"),
            ("Title", "string", ".spec.title"),
            ("+Message", "string", ".status.message"),
        ],
        Kind::Task => &[
            ("Phase", "string", ".status.phase"),
            ("Status", "string", ".status.reason"),
            ("Actor", "string", ".status.actor"),
            ("Attempts", "integer", ".status.attempts"),
            ("+Message", "string", ".status.message"),
        ],
    };
    let mut spec = json_schema::get_schema(kind)["properties"]["spec"].clone();
    if kind == Kind::Group {
        spec["required"] = json!(["workspace"]);
        spec["properties"]["workspace"]["description"] =
            "The directory that the actors work in, on their nodes.".into();
    }
    let name = json!(kind);
    let columns =
        if kind.is_work() { kind_columns.into() } else { [&[ready, reason], kind_columns, &[message]].concat() };
    let mut crd =
        build_crd(name.as_str().unwrap_or_default(), DNS_LABEL, spec, json_schema::generate::<Status>(), &columns);
    crd["spec"]["names"]["categories"] = json!(["castctl"]);
    let version = &mut crd["spec"]["versions"][0];
    match kind {
        Kind::Actor => version["selectableFields"] = json!([{"jsonPath": ".status.node"}]),
        Kind::ActorSet => {
            version["subresources"]["scale"] =
                json!({"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas"});
        }
        Kind::Task => {
            let is_unstarted = "!has(oldSelf.status) || !has(oldSelf.status.attempts) || oldSelf.status.attempts == 0";
            let rule = format!("{is_unstarted} || !has(self.spec) || !has(oldSelf.spec) || self.spec == oldSelf.spec");
            version["schema"]["openAPIV3Schema"]["x-kubernetes-validations"] =
                json!([{"rule": rule, "message": "a Task that has started cannot be changed"}]);
        }
        Kind::Merge => {
            version["schema"]["openAPIV3Schema"]["x-kubernetes-validations"] =
                json!([{"rule": "self.spec == oldSelf.spec", "message": "a Merge cannot be changed"}]);
        }
        Kind::Group | Kind::Runtime | Kind::Schedule => {}
    }
    crd
}

fn build_message_crd() -> Value {
    let columns = [("From", "string", ".spec.from"), ("To", "string", ".spec.to")];
    let schemas = [json_schema::generate::<MessageSpec>(), json_schema::generate::<MessageStatus>()];
    let [spec, status] = schemas.map(|mut schema| {
        let description = "A JSON list of the same for the messages that follow this one, and were written with it.";
        schema["properties"][crate::BATCH_FIELD] = json!({"description": description, "type": "string"});
        schema
    });
    build_crd("Message", "^[1-9][0-9]{0,14}$", spec, status, &columns)
}

fn build_policy_rule(group: &str, resources: &[&str], verbs: &[&str]) -> Value {
    json!({"apiGroups": [group], "resources": resources, "verbs": verbs})
}

/// The role is bound in each namespace separately, so it grants nothing outside those namespaces.
fn build_cluster_role(name: &str, rules: &[Value]) -> Value {
    json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": name}, "rules": rules})
}

fn build_note_crd() -> Value {
    let columns = [("Key", "string", ".spec.key"), ("Version", "integer", ".spec.version")];
    build_crd("Note", DNS_LABEL, json_schema::generate::<Note>(), json!({"type": "object"}), &columns)
}

/// The resources whose status a node writes.
const RESOURCES: [&str; 8] = ["groups", "runtimes", "actorsets", "actors", "schedules", "tasks", "merges", "messages"];
const EDIT_VERBS: [&str; 7] = ["get", "list", "watch", "create", "update", "patch", "delete"];

/// The permissions that a node needs.
fn build_node_role() -> Value {
    let statuses = RESOURCES.map(|resource| format!("{resource}/status"));
    let rules = [
        build_policy_rule(API_GROUP, &RESOURCES, &["list", "watch"]),
        build_policy_rule(API_GROUP, &statuses.each_ref().map(String::as_str), &["update"]),
        build_policy_rule(API_GROUP, &["groups", "actors"], &["patch"]),
        build_policy_rule(API_GROUP, &RESOURCES[1..], &["delete"]),
        build_policy_rule(API_GROUP, &["actors", "tasks", "merges", "messages"], &["create"]),
        build_policy_rule(API_GROUP, &["notes"], &["get", "list", "create", "update", "delete"]),
        build_policy_rule("coordination.k8s.io", &["leases"], &["get", "list", "watch", "create", "update"]),
        build_policy_rule("", &["events"], &["create"]),
    ];
    build_cluster_role("castctl-node", &rules)
}

/// The permissions that castctl's commands need, and that kubectl needs for these kinds.
fn build_user_role() -> Value {
    let rules = [
        build_policy_rule(API_GROUP, &[&RESOURCES[..], &["notes", "actorsets/scale"]].concat(), &EDIT_VERBS),
        build_policy_rule(
            API_GROUP,
            &["actors/status", "tasks/status", "merges/status", "messages/status"],
            &["update"],
        ),
        build_policy_rule("coordination.k8s.io", &["leases"], &["list", "watch", "delete"]),
        build_policy_rule("", &["events"], &["list"]),
    ];
    build_cluster_role("castctl-user", &rules)
}

/// The CRDs and the ClusterRoles.
pub fn build_manifests() -> Vec<Value> {
    Kind::ALL
        .iter()
        .map(|kind| build_kind_crd(*kind))
        .chain([build_message_crd(), build_note_crd(), build_node_role(), build_user_role()])
        .collect()
}
