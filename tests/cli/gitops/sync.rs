//! Syncing from a Git repository.

use std::fs;

use super::repository::{Repository, link_host_tool};
use super::{get_source, list_actors, wait_for_source};
use crate::status::resolve_state;
use crate::support::*;

/// Creates the repository `teams` with `team` in it, and adds it as a source.
#[track_caller]
fn add_git_source<'a>(sandbox: &'a Sandbox, team: &Team) -> Repository<'a> {
    let repository = Repository::new(sandbox, "teams");
    repository.publish(team);
    assert_contains(repository.sync("").assert_exit_code(0), "can run commands on this machine");
    repository
}

#[track_caller]
fn wait_for_revision(sandbox: &Sandbox, commit: &str) {
    wait_until(&format!("{commit} is applied"), || get_source(sandbox, "teams")["revision"] == commit);
    wait_for_source(sandbox, "teams", "Synced");
}

#[test]
fn a_pushed_commit_touches_only_the_actors_that_it_adds_changes_and_removes() {
    let sandbox = Sandbox::new();
    let repository = add_git_source(&sandbox, &Team::of_one("").actor("bob", "model: small").actor("cat", ""));
    let [ann, bob, cat, dan] = ["ann", "bob", "cat", "dan"].map(|name| sandbox.actor(name));
    assert_eq!(ann.read_last_start()["cwd"], json!(sandbox.work()));

    let commit = repository.publish(&Team::of_one("").actor("bob", "model: large").actor("dan", ""));
    wait_for_revision(&sandbox, &commit);
    bob.wait_for_launch(2);
    dan.wait_for_launch(1);
    wait_until("cat has stopped", || !is_alive(cat.get_pid()));
    ann.wait_for_launch(1);
    assert_eq!(bob.read_flag("model").unwrap(), "large");
    assert_eq!(sandbox.run_json("history crew 2")["changes"].collect_field("name"), ["bob", "dan", "cat"]);
    assert_contains(sandbox.run_json("history crew")["items"][1]["cause"].as_text(), &commit[..12]);
}

#[test]
fn an_invalid_commit_changes_nothing_and_is_reported_with_its_position_until_it_is_fixed() {
    let sandbox = Sandbox::new();
    let repository = add_git_source(&sandbox, &Team::of_one("model: small"));
    let valid_revision = get_source(&sandbox, "teams")["revision"].take();

    repository.write("more/bob.yaml", &format_document("Actor", "crew", "bob", "modle: large"));
    repository.publish(&Team::of_one("model: large"));
    let message = wait_for_source(&sandbox, "teams", "Invalid");
    assert_contains(&message, ": more/bob.yaml:5:");
    assert_contains(&message, "modle");
    wait_until("an event reports it", || sandbox.run_ok("events").contains("SourceInvalid"));
    assert_eq!(get_source(&sandbox, "teams")["revision"], valid_revision);
    assert_eq!(sandbox.run_json("history crew")["items"].as_list().len(), 1);
    sandbox.actor("ann").wait_for_launch(1);

    repository.write("more/bob.yaml", &format_document("Actor", "crew", "bob", "model: large"));
    wait_for_revision(&sandbox, &repository.push());
    sandbox.actor("ann").wait_for_launch(2);
    sandbox.actor("bob").wait_for_launch(1);
}

#[test]
fn an_empty_or_unreachable_source_leaves_the_last_good_revision_running() {
    let (sandbox, team) = (Sandbox::new(), Team::of_one(""));
    let repository = add_git_source(&sandbox, &team);

    fs::remove_file(repository.directory.join("team.yaml")).unwrap();
    repository.push();
    assert_contains(wait_for_source(&sandbox, "teams", "Empty"), "holds no manifests");
    repository.publish(&Team::named("crew"));
    assert_contains(wait_for_source(&sandbox, "teams", "Invalid"), "every actor");

    let (commit, moved_origin) = (repository.publish(&team), sandbox.work().join("away"));
    wait_for_revision(&sandbox, &commit);
    fs::rename(&repository.origin, &moved_origin).unwrap();
    assert_contains(wait_for_source(&sandbox, "teams", "Unreachable"), "cannot fetch");
    assert_eq!(get_source(&sandbox, "teams")["revision"], commit);
    fs::rename(&moved_origin, &repository.origin).unwrap();
    wait_for_revision(&sandbox, &commit);
    sandbox.actor("ann").wait_for_launch(1);
}

#[test]
fn a_force_push_is_followed_also_by_a_controller_that_was_killed() {
    let sandbox = Sandbox::new();
    let repository = add_git_source(&sandbox, &Team::of_one("").actor("bob", ""));
    kill(sandbox.get_controller_pid());
    wait_for_source(&sandbox, "teams", "ControllerUnavailable");
    sandbox.run_ok("controller start");

    repository.git("update-ref -d HEAD");
    wait_for_revision(&sandbox, &repository.publish(&Team::of_one("").actor("cat", "")));
    assert_eq!(repository.git("rev-list --count HEAD"), "1");
    sandbox.actor("cat").wait_for_launch(1);
    sandbox.actor("ann").wait_for_launch(1);
    wait_until("bob is gone", || list_actors(&sandbox) == ["ann", "cat"]);
}

#[test]
fn a_manual_apply_to_a_synced_group_requires_force_and_is_reverted_by_the_next_sync() {
    let sandbox = Sandbox::new();
    let repository = Repository::new(&sandbox, "teams");
    repository.publish(&Team::of_one("model: small"));
    repository.sync("--once").assert_success();
    assert_eq!(get_source(&sandbox, "teams")["intervalSeconds"], Value::Null);

    let (edited, ann) = (Team::of_one("model: large"), sandbox.actor("ann"));
    let output = sandbox.prepare_with_manifest(&edited, "apply").run().assert_exit_code(1);
    assert_contains(&output, "synced from source `teams`");
    assert_contains(&output, "--force");
    sandbox.prepare_with_manifest(&edited, "apply --force --wait").run().assert_success();
    assert_eq!(ann.read_flag("model").unwrap(), "large");
    repository.sync("--once").assert_success();
    ann.wait_for_launch(3);
    assert_eq!(ann.read_flag("model").unwrap(), "small");
}

#[test]
fn a_source_takes_over_a_group_applied_by_hand_only_with_force_and_restarts_nothing() {
    let team = Team::of_one("");
    let sandbox = Sandbox::with(&team);
    let repository = Repository::new(&sandbox, "teams");
    repository.publish(&team);
    assert_contains(repository.sync("").assert_exit_code(1), "was applied by hand");
    assert_eq!(sandbox.run_json("sources")["items"], json!([]));
    repository.sync("--force").assert_success();
    sandbox.actor("ann").wait_for_launch(1);
    assert_contains(
        sandbox.prepare_with_manifest(&team, "apply").run().assert_exit_code(1),
        "synced from source `teams`",
    );
}

#[test]
fn agents_never_work_in_the_checkout() {
    let sandbox = Sandbox::new();
    let repository = Repository::new(&sandbox, "teams");
    repository.publish(&Team::of_one(""));
    assert_contains(sandbox.run_failing("sync remotes/teams.git"), "--workspace");
    assert_eq!(list_actors(&sandbox), [""; 0]);

    repository.publish(&Team::of_one("").group(&format!("workspace: {}", sandbox.home("").display())));
    sandbox.run_ok("sync remotes/teams.git --wait");
    assert_eq!(sandbox.actor("ann").read_last_start()["cwd"], json!(sandbox.work().with_file_name("home")));
}

#[test]
fn only_the_given_ref_and_path_are_read() {
    let sandbox = Sandbox::new();
    let repository = Repository::new(&sandbox, "teams");
    repository.write("staging/team.yaml", "not: [valid");
    repository.write("roles/ann.md", "Review it.");
    repository.write("prod/team.yaml", &Team::of_one("roleFiles: [../roles/ann.md]"));
    let tagged = repository.push();
    repository.git("tag --annotate --message first v1");
    repository.git("push origin v1");
    repository.write("prod/team.yaml", &Team::of_one("").actor("bob", ""));
    repository.push();

    assert_contains(repository.sync("--path ../other").assert_exit_code(1), "inside the source");
    assert_contains(repository.sync("--ref v2 --path prod").assert_exit_code(1), "v2");
    repository.sync("--ref v1 --path prod").assert_success();
    assert_eq!(get_source(&sandbox, "teams")["revision"], tagged);
    assert_eq!(list_actors(&sandbox), ["ann"]);
    assert_contains(sandbox.actor("ann").read_last_start()["role"].as_text(), "Review it.");
}

#[test]
fn a_url_with_a_password_is_refused_without_showing_it() {
    let sandbox = Sandbox::new();
    let output = sandbox.run_failing("sync file://pat:hunter2@/nowhere/teams.git");
    assert_contains(&output, "credential helper");
    assert_not_contains(&output, "hunter2");
}

#[test]
fn require_signed_accepts_only_a_trusted_key_and_stays_on() {
    let sandbox = Sandbox::new();
    let repository = Repository::new(&sandbox, "teams");
    link_host_tool(&sandbox, "ssh-keygen");
    for key in ["trusted", "stranger"] {
        let mut generate = sandbox.command("ssh-keygen");
        assert!(generate.args(["-q", "-t", "ed25519", "-N", "", "-f", key]).status().unwrap().success());
    }
    sandbox.write("signers", format!("pat@example.com {}", sandbox.read("trusted.pub")));
    repository.git(&format!("config --global gpg.ssh.allowedSignersFile {}/signers", sandbox.work().display()));
    repository.git("config gpg.format ssh");

    repository.publish(&Team::of_one(""));
    assert_contains(repository.sync("--require-signed").assert_exit_code(1), "no signature that your Git trusts");
    assert_eq!(list_actors(&sandbox), [""; 0]);

    repository.git("config commit.gpgSign true");
    repository.git("config user.signingKey ../trusted");
    repository.push();
    repository.sync("--require-signed").assert_success();

    repository.git("config user.signingKey ../stranger");
    repository.publish(&Team::of_one("").actor("bob", ""));
    wait_for_source(&sandbox, "teams", "Unsigned");
    assert_contains(repository.sync("").assert_exit_code(1), "no signature that your Git trusts");
    assert_contains(sandbox.run_failing("sync teams"), "no signature that your Git trusts");
    assert_contains(sandbox.run_failing("sync ./teams --force"), "requires signatures");
    assert_eq!(list_actors(&sandbox), ["ann"]);

    repository.git("config user.signingKey ../trusted");
    wait_for_revision(&sandbox, &repository.push());
    sandbox.actor("bob").wait_for_launch(1);
}

#[test]
fn settings_given_with_the_name_of_a_source_are_not_ignored() {
    let sandbox = Sandbox::new();
    let repository = Repository::new(&sandbox, "teams");
    repository.publish(&Team::of_one(""));
    repository.sync("--once --name prod").assert_success();
    repository.publish(&Team::of_one("").actor("bob", ""));
    for flags in ["--require-signed", "--ref other", "--path other"] {
        sandbox.run_failing(&format!("sync prod {flags}"));
        assert_eq!(list_actors(&sandbox), ["ann"]);
    }
    assert_contains(sandbox.run_ok("sync prod"), "actor/bob created");
}

#[test]
fn a_refused_commit_does_not_replace_the_scripts_that_agents_run() {
    let sandbox = Sandbox::new();
    let repository = Repository::new(&sandbox, "teams");
    repository.write("hook.sh", "reviewed");
    repository.publish(&Team::of_one("suspend: true"));
    repository.sync("--once").assert_success();
    repository.write("hook.sh", "refused");
    repository.publish(&Team::of_one("modle: large"));
    repository.sync("--once").assert_exit_code(1);
    let scripts: Vec<_> =
        sandbox.read_state_files().into_iter().filter(|(path, _)| path.ends_with("hook.sh")).collect();
    assert_eq!(scripts.iter().map(|(_, content)| &content[..]).collect::<Vec<_>>(), [b"reviewed"]);
}

#[test]
fn a_source_name_takes_precedence_over_a_directory_of_the_same_name() {
    let sandbox = Sandbox::new();
    let repository = Repository::new(&sandbox, "teams");
    repository.publish(&Team::of_one("suspend: true"));
    sandbox.run_ok("sync teams --ref main --workspace . --once");
    repository.write("uncommitted.yaml", &format_document("Actor", "crew", "bob", "suspend: true"));
    sandbox.run_ok("sync teams --once");
    assert_eq!(list_actors(&sandbox), ["ann"]);
    assert_eq!(get_source(&sandbox, "teams")["ref"], "main");
    assert_contains(sandbox.run_ok("sources"), "is not followed");
}

#[test]
fn a_commit_that_cannot_be_checked_out_is_reported() {
    let sandbox = Sandbox::new();
    let repository = add_git_source(&sandbox, &Team::of_one(""));
    let blob = repository.git("rev-parse HEAD:team.yaml");
    repository.git(&format!("update-index --add --cacheinfo 100644,{blob},{}", "x".repeat(300)));
    repository.git("commit --message long");
    repository.git("push origin HEAD");
    assert_contains(wait_for_source(&sandbox, "teams", "Invalid"), "cannot check out commit");
    wait_for_revision(&sandbox, &{
        repository.git("reset --hard HEAD~");
        repository.push()
    });
    sandbox.actor("ann").wait_for_launch(1);
}

#[test]
fn manifests_in_a_submodule_are_fetched_or_the_sync_fails() {
    let sandbox = Sandbox::new();
    let (repository, module) =
        (add_git_source(&sandbox, &Team::of_one("").actor("bob", "")), Repository::new(&sandbox, "more"));
    for tool in ["basename", "sed", "uname"] {
        link_host_tool(&sandbox, tool);
    }
    module.write("bob.yaml", &format_document("Actor", "crew", "bob", ""));
    module.push();
    repository.git("-c protocol.file.allow=always submodule add ../more.git more");
    let commit = repository.publish(&Team::of_one(""));
    assert_contains(wait_for_source(&sandbox, "teams", "Invalid"), "cannot fetch the submodule more");

    repository.git("config --global protocol.file.allow always");
    wait_for_revision(&sandbox, &commit);
    sandbox.actor("bob").wait_for_launch(1);

    repository.git("rm more");
    wait_for_revision(&sandbox, &repository.push());
    wait_until("bob is deleted", || list_actors(&sandbox) == ["ann"]);
}

#[test]
fn a_linked_submodule_is_fetched_and_a_hidden_one_may_be_unreachable() {
    let sandbox = Sandbox::new();
    let repository = add_git_source(&sandbox, &Team::of_one(""));
    for tool in ["basename", "sed", "uname"] {
        link_host_tool(&sandbox, tool);
    }
    for name in ["shared", "lost"] {
        let module = Repository::new(&sandbox, name);
        module.write("bob.yaml", &format_document("Actor", "crew", "bob", ""));
        module.push();
        repository.git("config --global protocol.file.allow always");
        repository.git(&format!("submodule add ../{name}.git .vendor/{name}"));
    }
    std::fs::remove_dir_all(sandbox.work().join("remotes/lost.git")).unwrap();
    std::os::unix::fs::symlink(".vendor/shared", repository.directory.join("more")).unwrap();
    wait_for_revision(&sandbox, &repository.push());
    sandbox.actor("bob").wait_for_launch(1);
}

#[test]
fn the_command_of_status_resolves_a_failed_source() {
    let (sandbox, team) = (Sandbox::new(), Team::of_one(""));
    let repository = add_git_source(&sandbox, &team);
    repository.publish(&Team::of_one("modle: large"));
    resolve_state(&sandbox, "Invalid", || drop(repository.publish(&team)));
}

#[test]
fn a_round_without_a_new_commit_downloads_no_object() {
    let sandbox = Sandbox::new();
    let repository = Repository::new(&sandbox, "teams");
    repository.publish(&Team::of_one("suspend: true"));
    let count_downloaded_bytes = || {
        sandbox.write("pack", "");
        let line =
            format!("GIT_TRACE_PACKFILE=$PWD/pack castctl sync --once --workspace . {}", repository.origin.display());
        sandbox.shell(&line).run().assert_success();
        fs::metadata(sandbox.work().join("pack")).unwrap().len()
    };
    let empty_pack_bytes = 32;
    assert!(count_downloaded_bytes() > empty_pack_bytes);
    assert!(count_downloaded_bytes() <= empty_pack_bytes);
}
