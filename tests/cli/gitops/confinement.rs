//! `diff --base` and a Git source read no file outside their repository.

use std::fs;
use std::os::unix::fs::symlink;

use super::repository::Repository;
use crate::support::*;

const MARKER: &str = "outside-marker";

fn build_manifests(actor: &str) -> String {
    format_document("Group", "", "crew", "defaults: {runtime: claude, suspend: true}")
        + &format_document("Actor", "crew", "ann", actor)
}

/// The repository `app`, and beside it the directory `outside`, whose files hold [`MARKER`].
fn create_repository(sandbox: &Sandbox) -> Repository<'_> {
    sandbox.write("outside/SKILL.md", MARKER);
    sandbox.write("outside/more.yaml", format_document("Actor", "crew", "bob", &format!("role: {MARKER}")));
    let repository = Repository::new(sandbox, "app");
    repository.write("teams/team.yaml", &build_manifests(""));
    repository.push();
    repository
}

#[test]
fn diff_with_a_base_refuses_a_file_outside_the_repository() {
    let sandbox = Sandbox::new();
    let repository = create_repository(&sandbox);
    let create_link = |target: &str, path: &str| symlink(sandbox.work().join(target), repository.directory.join(path));
    let assert_refused = || {
        for base in ["HEAD", "empty"] {
            let output = sandbox.castctl(&format!("diff -f app/teams --base {base}")).run().assert_exit_code(2);
            assert_contains(&output, "outside");
            assert_not_contains(&output, MARKER);
        }
    };
    fs::create_dir(sandbox.work().join("empty")).unwrap();
    repository.write("skill/SKILL.md", "Inside.");
    repository.write(".git/credentials", MARKER);
    create_link("outside/SKILL.md", "skill/link.md").unwrap();
    create_link("outside", "linked").unwrap();
    for actor in [
        "roleFiles: [../../outside/SKILL.md]",
        "roleFiles: [../skill/link.md]",
        "roleFiles: [../linked/SKILL.md]",
        "roleFiles: [../.git/credentials]",
        "subagents: [{file: ../../outside/SKILL.md}]",
        "skills: [{path: ../linked}]",
        "skills: [{path: ../skill}]",
    ] {
        repository.write("teams/team.yaml", &build_manifests(actor));
        assert_refused();
        sandbox.run_ok("validate -f app/teams");
    }

    repository.write("teams/team.yaml", &build_manifests(""));
    for (target, path) in [("outside/more.yaml", "teams/more.yaml"), ("outside", "teams/more")] {
        create_link(target, path).unwrap();
        assert_refused();
        fs::remove_file(repository.directory.join(path)).unwrap();
    }
    fs::remove_dir_all(repository.directory.join("teams")).unwrap();
    create_link("outside", "teams").unwrap();
    assert_refused();
}

#[test]
fn diff_reads_no_file_outside_the_base_and_follows_links_inside_it() {
    let sandbox = Sandbox::new();
    let repository = create_repository(&sandbox);
    symlink(sandbox.work().join("outside/SKILL.md"), repository.directory.join("teams/role.md")).unwrap();
    repository.write("teams/team.yaml", &build_manifests("roleFiles: [role.md]"));
    repository.push();

    fs::remove_file(repository.directory.join("teams/role.md")).unwrap();
    repository.write("shared.md", "Inside.");
    symlink("../shared.md", repository.directory.join("teams/role.md")).unwrap();
    let output = sandbox.castctl("diff -f app/teams --base HEAD").run().assert_exit_code(1);
    assert_contains(&output, "Inside.");
    assert_not_contains(&output, MARKER);
}

#[test]
fn a_git_source_refuses_a_file_outside_its_checkout_and_apply_reads_it() {
    let sandbox = Sandbox::new();
    let repository = create_repository(&sandbox);
    let role = sandbox.work().join("outside/SKILL.md");
    repository.write("teams/team.yaml", &build_manifests(&format!("roleFiles: [{}]", role.display())));
    repository.push();
    assert_contains(repository.sync("--once").assert_exit_code(1), "is outside");
    sandbox.run_ok("apply -f app/teams");
    assert_contains(sandbox.run_ok("history crew 1"), MARKER);
}
