//! Teams that are synced from a repository, and the commands for reviewing a change.

mod confinement;
mod directories;
mod history;
mod import;
mod permissions;
mod plans;
pub mod repository;
mod review;
mod service;
mod sync;
mod variables;
pub mod worktrees;

use crate::conversations::complete_turn;
use crate::support::*;

/// The names of the stored actors, in order.
fn list_actors(sandbox: &Sandbox) -> Vec<String> {
    sandbox.run_json("get actors")["items"]
        .as_list()
        .iter()
        .map(|actor| actor["metadata"]["name"].as_text().into())
        .collect()
}

#[track_caller]
fn get_source(sandbox: &Sandbox, name: &str) -> Value {
    let sources = sandbox.run_json("sources");
    sources["items"].as_list().iter().find(|source| source["name"] == name).expect("it is registered").clone()
}

/// Waits until the `Ready` condition of source `name` has `reason`, and returns its message.
#[track_caller]
fn wait_for_source(sandbox: &Sandbox, name: &str, reason: &str) -> String {
    wait_for_value(&format!("source {name} is {reason}"), || {
        let ready = get_source(sandbox, name)["conditions"][0].take();
        (ready["reason"] == reason).then(|| ready["message"].as_text().into())
    })
}
