//! Who may change a Group. It belongs to one source, to a cluster, or to whoever applies it by hand from one directory.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use castctl_api::source::Source;
use castctl_api::{Result, error};
use castctl_schema::diagnostic::FieldDiagnostic;
use castctl_schema::{Key, Object, Objects};
use jiff::Timestamp;

use super::change_set::ChangeSet;

/// The finding if `applier`, a source or else a person, does not own the stored `group`.
pub(super) fn check_applier(group: &Object, applier: Option<&str>) -> Option<FieldDiagnostic> {
    let (owner, help) = match &group.source {
        _ if group.placement.is_some() => {
            ("is a node's copy of a cluster's".into(), "change it there, with --context or --kubeconfig")
        }
        owner if owner.as_deref() == applier => return None,
        Some(source) => (
            format!("is synced from source `{source}`"),
            "change it there, or pass --force; the next sync undoes a change by hand",
        ),
        None => ("was applied by hand".into(), "pass --force to let this source take it over"),
    };
    Some(FieldDiagnostic::error("/metadata/name", format!("Group `{}` {owner}", group.metadata.name), help))
}

/// Fails if the source that owns a Group would undo a rollback.
pub(super) fn check_rollback(owner: Option<Source>) -> Result<()> {
    let Some(Source { name, .. }) = owner.filter(|source| !source.suspend) else { return Ok(()) };
    Err(error!(
        Conflict,
        "source `{name}` would undo this; revert the change there, or run `castctl sources suspend {name}` first"
    ))
}

/// The workspace of a stored Group, if it is not `workspace`. Then the Group may be another checkout's.
fn find_other_workspace<'a>(stored: &'a Object, workspace: &Path) -> Option<&'a PathBuf> {
    stored.group()?.workspace.as_ref().filter(|current| *current != workspace)
}

/// Two checkouts that use one Group name must not take its agents from each other by accident.
pub(super) fn check_workspace_move(stored: &Object, written: &Object) -> Option<FieldDiagnostic> {
    let new = written.group()?.workspace.as_ref()?;
    let old = find_other_workspace(stored, new)?;
    let get_directory = |object: &Object| object.origin.as_deref().and_then(Path::parent).map(Path::to_owned);
    let message =
        format!("Group `{}` was applied from elsewhere, and works in {}", stored.metadata.name, old.display());
    let help = format!("give this Group another name, or pass --force to move it to {}", new.display());
    (get_directory(stored) != get_directory(written) || written.origin.is_none())
        .then(|| FieldDiagnostic::error("/spec/workspace", message, help))
}

/// Fails if a manifest that states `workspace` would delete another checkout's Group.
pub(super) fn check_deletion(stored: &Object, workspace: &Path) -> Result<()> {
    let Some(current) = find_other_workspace(stored, workspace) else { return Ok(()) };
    let (key, current) = (stored.key(), current.display());
    Err(error!(
        Conflict,
        "the stored {key} works in {current}, so it is not this file's; to delete it anyway, run `castctl delete {key}`"
    ))
}

/// `objects` with `source` as their owner.
pub(super) fn assign_source<'a>(
    objects: impl Iterator<Item = (&'a Key, &'a Arc<Object>)>,
    source: Option<&String>,
) -> Objects {
    objects
        .map(|(key, object)| (key.clone(), Object { source: source.cloned(), ..Object::clone(object) }.into()))
        .collect()
}

pub(super) fn release_source(stored: &Objects, name: &str, now: Timestamp) -> ChangeSet {
    let owned = stored.iter().filter(|(_, object)| object.source.as_deref() == Some(name));
    ChangeSet::from_replacement(stored, &assign_source(owned, None), [], now)
}
