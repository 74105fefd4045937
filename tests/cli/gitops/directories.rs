//! Syncing from local directories, and from several sources at once.

use std::fs;

use super::{list_actors, wait_for_source};
use crate::support::*;

/// Syncs from the directory `name` with an interval so long that only a file notification can trigger a change.
#[track_caller]
fn add_directory_source(sandbox: &Sandbox, name: &str, team: &Team) {
    sandbox.write(format!("{name}/team.yaml"), team.to_string());
    sandbox.run_ok(&format!("sync ./{name} --interval 1h --wait"));
}

#[test]
fn a_followed_directory_is_applied_as_its_files_change_also_after_a_controller_restart() {
    let sandbox = Sandbox::new();
    sandbox.write("teams/roles/ann.md", "Plan.");
    add_directory_source(&sandbox, "teams", &Team::of_one("roleFiles: [roles/ann.md]"));
    let (ann, bob) = (sandbox.actor("ann"), sandbox.actor("bob"));
    sandbox.write("teams/roles/ann.md", "Review.");
    ann.wait_for_launch(2);
    assert_contains(ann.read_last_start()["role"].as_text(), "Review.");

    sandbox.run_ok("controller stop");
    sandbox.write("teams/new/bob.yaml", format_document("Actor", "crew", "bob", ""));
    sandbox.run_ok("controller start");
    bob.wait_for_launch(1);
    sandbox.write("teams/new/bob.yaml", "kind: [Actor\n");
    assert_contains(wait_for_source(&sandbox, "teams", "Invalid"), "new/bob.yaml:");
    bob.wait_for_launch(1);
    fs::remove_file(sandbox.work().join("teams/new/bob.yaml")).unwrap();
    wait_until("bob has stopped", || !is_alive(bob.get_pid()));
    wait_for_source(&sandbox, "teams", "Synced");
    ann.wait_for_launch(2);
}

#[test]
fn a_deleted_source_directory_prunes_nothing() {
    let sandbox = Sandbox::new();
    add_directory_source(&sandbox, "teams", &Team::of_one(""));
    fs::remove_dir_all(sandbox.work().join("teams")).unwrap();
    assert_contains(sandbox.run_failing("sync teams"), "nothing was changed");
    sandbox.actor("ann").wait_for_launch(1);
}

#[test]
fn each_source_prunes_only_what_it_applied() {
    let sandbox = Sandbox::with(&Team::named("manual").actor("eve", ""));
    add_directory_source(&sandbox, "one", &Team::of_one("").actor("bob", ""));
    add_directory_source(&sandbox, "two", &Team::named("other").actor("cat", "").actor("dan", ""));

    sandbox.write("one/team.yaml", Team::of_one("").to_string());
    wait_until("only bob is gone", || list_actors(&sandbox) == ["ann", "eve", "cat", "dan"]);
    sandbox.write("two/taken.yaml", Team::of_one("model: large").to_string());
    assert_contains(wait_for_source(&sandbox, "two", "Invalid"), "synced from source `one`");
    for name in ["ann", "manual/eve", "other/cat", "other/dan"] {
        sandbox.actor(name).wait_for_launch(1);
    }
}

#[test]
fn a_suspended_source_is_not_synced_and_a_removed_one_leaves_its_group_running() {
    let sandbox = Sandbox::new();
    add_directory_source(&sandbox, "one", &Team::of_one(""));
    add_directory_source(&sandbox, "two", &Team::named("other").actor("cat", ""));
    sandbox.run_ok("sources suspend one");
    wait_for_source(&sandbox, "one", "Suspended");
    let team = Team::of_one("").actor("bob", "");
    sandbox.write("one/team.yaml", team.to_string());
    // Once the other source has synced, the suspended one has had time to sync too.
    sandbox.write("two/dan.yaml", format_document("Actor", "other", "dan", ""));
    sandbox.actor("other/dan").wait_for_launch(1);
    assert_eq!(list_actors(&sandbox), ["ann", "cat", "dan"]);

    sandbox.run_ok("sources resume one");
    sandbox.actor("bob").wait_for_launch(1);
    assert_contains(sandbox.run_failing("sources remove onw"), "one");
    sandbox.run_ok("sources remove one");
    assert_eq!(sandbox.run_json("sources")["items"].collect_field("name"), ["two"]);
    assert_not_contains(sandbox.run_ok("apply -f one --wait"), "configured");
    sandbox.actor("ann").wait_for_launch(1);
}
