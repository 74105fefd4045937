//! CCCC's `group.yaml`, which mixes settings with state. Its secrets are in other files, which are not read.

use std::path::Path;

use serde_json::{Map, json};

use super::{Fields, Imported, convert_name};
use crate::{Kind, PermissionMode, resolve};

const INTERNAL_FIELDS: [&str; 12] = [
    "v",
    "generation",
    "created_at",
    "updated_at",
    "running",
    "state",
    "group_id",
    "runtime_state_source",
    "profile_scope",
    "profile_owner",
    "profile_revision_applied",
    "internal_kind",
];

pub fn cccc(path: &Path) -> Result<Imported, String> {
    let (mut file, mut imported) = (Fields::read(path)?, Imported::default());
    let (actors, scopes) = (file.take_list("actors"), file.take_list("scopes"));
    if !file.remaining.contains_key("group_id") {
        return Err(format!("{} is not a CCCC group.yaml: it has no `group_id`", path.display()));
    }
    let find_scope_directory = |key: Option<String>| {
        scopes
            .iter()
            .find(|scope| key.as_deref().is_some_and(|key| scope["scope_key"] == key))
            .map(|scope| scope["url"].clone())
    };
    let group = convert_name(&file.take_string("title").or_else(|| file.take_string("group_id")).unwrap_or_default());
    let workspace =
        find_scope_directory(file.take_string("active_scope_key")).or_else(|| Some(scopes.first()?["url"].clone()));
    let foreman = actors.first().and_then(|actor| actor["id"].as_str()).map(convert_name);
    imported.add_manifest(Kind::Group, "", &group, json!({"workspace": workspace, "foreman": foreman}));
    for actor in actors {
        let id = actor["id"].as_str().ok_or("an actor has no `id`")?.to_string();
        let (mut actor, mut secrets) = (Fields::new(&id, actor), Map::new());
        let runtime = actor.take_string("runtime").unwrap_or("codex".into());
        let runtime_spec = resolve::runtime(&[].into(), "", &runtime).map_err(|error| format!("{id}: {error}"))?.spec;
        let mut env = imported.import_variables(&id, actor.take_map("env"), &mut secrets);
        env.retain(|name, _| !secrets.contains_key(name));
        let command = imported.import_arguments(&id, &actor.take_list("command"));
        let runner =
            actor.take_string("runner").filter(|runner| runner == "headless" && runtime_spec.headless.is_some());
        let mut spec = json!({
            "runtime": runtime, "runner": runner, "command": command, "workdir": find_scope_directory(actor.take_string("default_scope_key")),
            "env": env, "secretEnv": secrets, "suspend": actor.take("enabled") == false,
        });
        // Only an explicit switch selects `bypassPermissions`. CCCC's implicit default, which approves everything, is
        // not imported.
        let actor_spec: crate::ActorSpec =
            serde_json::from_value(json!({"command": command, "env": env})).unwrap_or_default();
        let is_unrestricted =
            runtime_spec.unrestricted.iter().any(|switch| crate::check::find_switch(switch, &actor_spec).is_some());
        if !is_unrestricted && runtime_spec.binary.is_some() {
            imported
                .notes
                .push(format!("{id}: CCCC runs {runtime} with everything approved; here it has the guarded default"));
        }
        imported.set_permission_mode(
            &id,
            &mut spec,
            if is_unrestricted { PermissionMode::BypassPermissions } else { PermissionMode::Auto },
        );
        imported.add_manifest(Kind::Actor, &group, &convert_name(&id), spec);
        actor.remaining.retain(|field, value| field != "id" && !(field == "submit" && *value == "enter"));
        imported.report_unused_fields(actor, &INTERNAL_FIELDS);
    }
    imported.notes.push("CCCC's private variables are not read; give them as `secretEnv`".into());
    imported.report_unused_fields(file, &INTERNAL_FIELDS);
    Ok(imported)
}
