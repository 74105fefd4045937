//! The manifest that `castctl init` writes.

pub mod templates;

use crate::{API_VERSION, PermissionMode, RuntimeSpec};

pub const SCHEMA_FILE: &str = "castctl.schema.json";

const PLACEHOLDER_ACTOR: &str = "  runtime: custom  # any program; `castctl doctor` says how to install an agent CLI
  command: [castctl, demo, --agent, echo]  # this one answers each message with its text
";

fn format_actor(name: &str, fields: &str) -> String {
    format!("---\napiVersion: {API_VERSION}\nkind: Actor\nmetadata: {{name: {name}}}\nspec:\n{fields}")
}

/// `fields` follow the workspace and its trust.
fn format_group(group: &str, workspace: &str, fields: &str) -> String {
    format!(
        "# yaml-language-server: $schema={SCHEMA_FILE}
# Preview with `castctl diff -f team.yaml`, and start with `castctl apply -f team.yaml --wait`.
# `castctl explain actor.spec` describes every field.
apiVersion: {API_VERSION}
kind: Group
metadata: {{name: \"{group}\"}}
spec:
  workspace: {workspace:<11} # where the agents work, relative to this file
  trustWorkspace: true   # answers each CLI's trust dialog, so the project's own hooks and MCP servers run
{fields}"
    )
}

/// The field that the user must choose before an actor of this Runtime can run.
fn find_missing_field(spec: &RuntimeSpec) -> Option<&'static str> {
    let headless_modes = spec.headless.as_ref().and_then(|headless| headless.permission_modes.as_ref());
    let mut modes = headless_modes.into_iter().chain([&spec.permission_modes]);
    match modes.find_map(|modes| modes.effective(PermissionMode::Auto)) {
        None => Some("permissionMode: bypassPermissions  # it has no guarded mode"),
        Some(_) => spec.requires_model.as_ref().map(|_| "model: PROVIDER/MODEL"),
    }
}

/// `can_branch` says that the workspace is in a Git repository that has a commit.
pub fn format_team(group: &str, workspace: &str, runtimes: &[(&str, RuntimeSpec)], can_branch: bool) -> String {
    let fields = "  foreman: lead          # who gets messages for @foreman\n  defaults: {}           # any Actor field, for all of them\n";
    let mut text = format_group(group, workspace, fields);
    let usable: Vec<_> = runtimes.iter().filter(|(_, spec)| find_missing_field(spec).is_none()).collect();
    let Some((lead, _)) = usable.first() else {
        text += &format_actor("lead", PLACEHOLDER_ACTOR);
        return runtimes
            .iter()
            .fold(text, |text, (name, spec)| text + &format_developer(name, name, find_missing_field(spec), false));
    };
    let role = "Hand each request to a developer, have the change reviewed, merge it, and report to the user.";
    text += &format_actor("lead", &format!("  runtime: {lead}\n  role: {role}\n"));
    if usable.len() == 1 {
        text += &format_developer("developer", lead, None, can_branch);
    }
    for (name, spec) in runtimes.iter().filter(|(name, _)| name != lead) {
        text += &format_developer(name, name, find_missing_field(spec), can_branch);
    }
    if let Some((runtime, _)) = usable.iter().find(|(_, spec)| spec.permission_modes.plan.is_some()) {
        let role = "Review the change that you are asked about with `read_changes`, and answer with your findings.";
        let fields =
            format!("  runtime: {runtime}\n  permissionMode: plan  # read-only\n  role: {role}\n  reportsTo: lead\n");
        text += &format_actor("reviewer", &fields);
    }
    text
}

/// An actor that needs `missing_field` is written as a comment.
fn format_developer(name: &str, runtime: &str, missing_field: Option<&str>, can_branch: bool) -> String {
    let isolation = if can_branch { "  isolation: worktree  # its own checkout and branch\n" } else { "" };
    let role = "Do what lead asks, test and commit it, and tell lead your branch when it is done.";
    let manifest = format_actor(name, &format!("  runtime: {runtime}\n{isolation}  role: {role}\n  reportsTo: lead\n"));
    let Some(field) = missing_field else { return manifest };
    format!("{manifest}  {field}").lines().flat_map(|line| ["# ", line, "\n"]).collect()
}
