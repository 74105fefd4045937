//! The variables that later syncs of a source keep from the shell that ran `sync`.

use super::repository::Repository;
use super::{get_source, wait_for_source};
use crate::support::*;

const TOKEN: &str = "token-marker";

#[track_caller]
fn assert_not_stored(sandbox: &Sandbox) {
    for (path, content) in sandbox.read_state_files() {
        assert!(!String::from_utf8_lossy(&content).contains(TOKEN), "{} holds the token", path.display());
    }
}

#[test]
fn later_syncs_keep_the_variables_that_git_needs_and_report_lost_ones() {
    let (sandbox, team) = (Sandbox::new(), Team::of_one("suspend: true"));
    let repository = Repository::new(&sandbox, "teams");
    repository.publish(&team);
    // Git runs a remote helper with the same environment as a credential helper, and this one needs no server.
    let helper = format!("[ \"$GH_TOKEN\" = {TOKEN} ] || exit 1\nread -r _; printf 'connect\\n\\n'; read -r _; echo");
    sandbox.install_script("git-remote-guarded", &format!("{helper}\nexec git upload-pack \"$2\""));
    let location = format!("guarded::{}", repository.origin.display());
    let sync = |name: &str| sandbox.castctl(&format!("sync {location} --name {name} --interval 1s --workspace ."));
    let publish_and_wait = || {
        let commit = repository.push();
        wait_until("the commit is applied", || get_source(&sandbox, "teams")["revision"] == commit);
    };
    sync("teams").env("GH_TOKEN", TOKEN).run().assert_success();
    publish_and_wait();
    assert_contains(sync("other").run().assert_exit_code(1), "cannot fetch");

    sandbox.run_ok("controller stop");
    sandbox.run_ok("controller start");
    let message = wait_for_source(&sandbox, "teams", "Unreachable");
    assert_contains(&message, "GH_TOKEN");
    assert_contains(&message, "castctl sync teams");
    sandbox.castctl("sync teams").env("GH_TOKEN", TOKEN).run().assert_success();
    publish_and_wait();
    assert_not_stored(&sandbox);
}

#[test]
fn a_group_that_a_sync_recreates_gets_its_keys_or_waits_for_them() {
    let (sandbox, team) = (Sandbox::new(), Team::of_one(""));
    let (repository, ann) = (Repository::new(&sandbox, "teams"), sandbox.actor("ann"));
    repository.publish(&team);
    let sync = sandbox.castctl("sync --interval 1s --workspace . --wait").arg(&repository.origin);
    sync.env("FAKE_API_KEY", TOKEN).run().assert_success();
    let delete_group = || {
        sandbox.run_ok("sources suspend teams");
        sandbox.run_ok("delete group crew");
    };

    delete_group();
    sandbox.run_ok("sources resume teams");
    wait_until("it is launched again", || ann.count_launches() == 2);
    assert_eq!(ann.read_last_start()["env"]["FAKE_API_KEY"], TOKEN);

    // A Group of the same name that is applied by hand is another Group.
    delete_group();
    sandbox.apply_and_wait(&team);
    assert_eq!(ann.read_last_start()["env"]["FAKE_API_KEY"], Value::Null);
    sandbox.run_ok("delete group crew");

    sandbox.run_ok("controller stop");
    sandbox.run_ok("sources resume teams");
    wait_until("it waits for the key", || sandbox.run_ok("get actors").contains("EnvironmentLost"));
    sandbox.castctl("sync teams --wait").env("FAKE_API_KEY", TOKEN).run().assert_success();
    assert_eq!(ann.read_last_start()["env"]["FAKE_API_KEY"], TOKEN);
    assert_not_stored(&sandbox);
}
