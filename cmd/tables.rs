//! The table of each kind.

use castctl_api::resource::Resource;
use castctl_schema::Kind;
use castctl_schema::status::{ConditionType, WorktreeStatus};
use castctl_schema::text::truncate_line;

use crate::output::{self, format_or_dash};

fn format_actor_set_cells(Resource { object, status, .. }: &Resource) -> Vec<String> {
    let own = status.actor_set.clone().unwrap_or_default();
    let replicas = object.actor_set().map(|spec| match &spec.autoscale {
        Some(autoscale) => format!("{}-{}", autoscale.min_replicas, autoscale.max_replicas),
        None => spec.get_max_replicas().to_string(),
    });
    let ready = format!("{}/{}", own.ready_replicas, own.replicas);
    vec![ready, own.busy_replicas.to_string(), own.hibernated_replicas.to_string(), format_or_dash(replicas)]
}

fn format_task_row(Resource { object, status, .. }: &Resource, age: String) -> Vec<String> {
    let own = status.task.as_deref();
    vec![
        object.metadata.namespace.clone(),
        object.metadata.name.clone(),
        format_or_dash(own.map(|it| it.phase)),
        format_or_dash(own.map(|it| it.reason)),
        format_or_dash(own.and_then(|it| it.actor.as_ref())),
        format_or_dash(own.map(|it| it.attempts)),
        age,
        format_or_dash(object.task_fields().map(|spec| spec.priority)),
        format_or_dash(own.map(|it| truncate_line(&it.message, 200))),
        format_or_dash(own.and_then(|it| Some(truncate_line(it.result.as_ref()?, 80)))),
    ]
}

fn format_merge_row(Resource { object, status, .. }: &Resource, age: String) -> Vec<String> {
    let (spec, own) = (object.merge().cloned().unwrap_or_default(), status.merge.as_deref());
    vec![
        object.metadata.namespace.clone(),
        object.metadata.name.clone(),
        spec.actor,
        format!("{:.12}", spec.commit),
        format_or_dash(own.map(|it| it.phase)),
        age,
        truncate_line(&spec.title, 60),
        spec.into,
        format_or_dash(spec.task),
        format_or_dash(own.map(|it| truncate_line(&it.message, 200))),
    ]
}

/// The header of a kind's table, and how many of its last columns are for `-o wide`.
fn get_header(kind: Kind) -> (&'static [&'static str], usize) {
    match kind {
        Kind::Actor => (
            &[
                "GROUP", "NAME", "RUNTIME", "READY", "STATUS", "ACTIVITY", "RESTARTS", "AGE", "PID", "MODEL", "TASK",
                "BRANCH", "WORKTREE", "MESSAGE",
            ],
            6,
        ),
        Kind::Group => (&["NAME", "READY", "STATUS", "AGE", "WORKSPACE", "MESSAGE"], 2),
        Kind::Runtime => (&["GROUP", "NAME", "STATUS", "VERSION", "TESTED WITH", "MESSAGE"], 1),
        Kind::ActorSet => {
            (&["GROUP", "NAME", "READY", "BUSY", "HIBERNATED", "REPLICAS", "STATUS", "AGE", "MESSAGE"], 1)
        }
        Kind::Schedule => {
            (&["GROUP", "NAME", "SCHEDULE", "TIME ZONE", "STATUS", "ACTIVE", "LAST", "AGE", "MESSAGE"], 1)
        }
        Kind::Merge => (&["GROUP", "NAME", "ACTOR", "COMMIT", "PHASE", "AGE", "TITLE", "INTO", "TASK", "MESSAGE"], 3),
        Kind::Task => {
            (&["GROUP", "NAME", "PHASE", "STATUS", "ACTOR", "ATTEMPTS", "AGE", "PRIORITY", "MESSAGE", "RESULT"], 3)
        }
    }
}

fn format_row(item: &Resource) -> Vec<String> {
    let (object, status) = (&item.object, &item.status);
    let reason = format_or_dash(status.condition(ConditionType::Ready).map(|ready| ready.reason));
    let (group, name, age) = (
        object.metadata.namespace.clone(),
        object.metadata.name.clone(),
        format_or_dash(object.metadata.creation_timestamp.map(output::format_age)),
    );
    let first = status.conditions.first();
    let message = truncate_line(first.map_or("", |it| &it.message), 200);
    match object.kind() {
        Kind::Actor => {
            let (ready, own) = (
                format_or_dash(status.condition(ConditionType::Ready).map(|it| it.status)),
                status.actor.clone().unwrap_or_default(),
            );
            let (activity, restarts) = (own.activity.to_string(), own.restarts.to_string());
            vec![
                group,
                name,
                format_or_dash(item.details.runtime_name.as_ref()),
                ready,
                reason,
                activity,
                restarts,
                age,
                format_or_dash(own.pid),
                format_or_dash(item.details.model.as_ref().map(|model| truncate_line(model, 200))),
                format_or_dash(own.task),
                format_or_dash(own.worktree.as_ref().map(|it| &it.branch).filter(|branch| !branch.is_empty())),
                format_or_dash(own.worktree.as_ref().map(WorktreeStatus::summarize)),
                message,
            ]
        }
        Kind::Group => {
            let ready = format_or_dash(status.group.as_ref().map(|it| format!("{}/{}", it.ready_actors, it.actors)));
            vec![
                name,
                ready,
                reason,
                age,
                format_or_dash(object.group().and_then(|it| Some(it.workspace.as_ref()?.display()))),
                message,
            ]
        }
        Kind::ActorSet => [vec![group, name], format_actor_set_cells(item), vec![reason, age, message]].concat(),
        Kind::Schedule => {
            let (spec, own) =
                (object.schedule().cloned().unwrap_or_default(), status.schedule.clone().unwrap_or_default());
            let (time_zone, last_run) =
                (format_or_dash(spec.time_zone), format_or_dash(own.last_schedule_time.map(output::format_age)));
            vec![group, name, spec.schedule, time_zone, reason, own.active.len().to_string(), last_run, age, message]
        }
        Kind::Task => format_task_row(item, age),
        Kind::Merge => format_merge_row(item, age),
        Kind::Runtime => {
            let spec = item.details.runtime_spec.clone().unwrap_or_default();
            let state = format_or_dash(first.filter(|_| spec.binary.is_some()).map(|it| it.reason));
            let tested =
                spec.tested_with.or_else(|| (group.is_empty() && spec.binary.is_some()).then(|| "never run".into()));
            let group = if group.is_empty() { "(built-in)".into() } else { group };
            vec![
                group,
                name,
                state,
                format_or_dash(status.runtime.as_ref().and_then(|it| it.version.as_ref())),
                format_or_dash(tested),
                message,
            ]
        }
    }
}

/// Prints `items`, which are of one kind.
pub fn print_table(items: &[Resource], is_wide: bool) {
    let Some(first) = items.first() else { return };
    let (header, wide_count) = get_header(first.object.kind());
    let column_count = header.len() - if is_wide { 0 } else { wide_count };
    let has_nodes = items.iter().any(|item| item.status.claim.node.is_some());
    let format_cells = |item| {
        let mut cells = format_row(item)[..column_count].to_vec();
        cells.splice(2..2, has_nodes.then(|| format_or_dash(item.status.claim.node.as_ref())));
        cells
    };
    let mut header = header[..column_count].to_vec();
    header.splice(2..2, has_nodes.then_some("NODE"));
    output::print_table("", &header, items.iter().map(format_cells));
}
