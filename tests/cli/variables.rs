//! What an actor inherits from the shell that applies it, and how its own `env` is expanded.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};

use crate::support::*;

#[test]
fn env_values_expand_variables_secrets_and_the_home_directory() {
    let sandbox = Sandbox::new();
    sandbox.install_script("tool", "exec fake-agent");
    sandbox.shell("mkdir ~/bin; cp ../bin/tool ~/bin/own-tool").run().assert_success();
    let team = Team::of_one(
        "command: [own-tool], secretEnv: {KEY: {fromEnv: SOURCE}}, \
         env: {PATH: '~/bin:${PATH}', CACHE: '~/cache/${CASTCTL_ACTOR}', URL: 'db://${KEY}@${HOST:-local}', RAW: '$${A}'}",
    );
    sandbox.prepare_with_manifest(&team, "apply --wait").env("SOURCE", "s3cret-value").run().assert_success();
    let env = &sandbox.actor("ann").read_last_start()["env"];
    let search_path = [sandbox.state().join("bin"), sandbox.home("bin"), sandbox.bin("").components().collect()];
    assert_eq!(env["PATH"], json!(std::env::join_paths(search_path).unwrap().to_str()));
    assert_eq!(env["CACHE"], json!(sandbox.home("cache/ann")));
    assert_eq!([&env["URL"], &env["RAW"]], ["db://s3cret-value@local", "${A}"]);
    sandbox.assert_converged();

    assert_contains(
        sandbox.apply_expecting_stall(&team.actor("bob", "env: {A: '${UNSET}'}")),
        "`env.A` needs ${UNSET}",
    );
}

#[test]
fn a_secret_cannot_reach_a_servers_arguments_through_env() {
    let team = Team::of_one(
        "secretEnv: {KEY: {fromEnv: SOURCE}}, env: {URL: 'db://${KEY}'}, mcpServers: {db: {command: db, args: ['${URL}']}}",
    );
    assert_contains(
        Sandbox::new().prepare_with_manifest(&team, "validate").run().assert_exit_code(1),
        "secret `URL` would be in the server's arguments",
    );
}

#[test]
fn an_apply_with_a_shorter_search_path_keeps_the_stored_directories() {
    let (sandbox, team) = (Sandbox::new(), Team::of_one(""));
    sandbox.apply_and_wait(&team);
    sandbox.prepare_with_manifest(&team, "apply --wait").env("PATH", "/nonexistent").run().assert_success();
    sandbox.run_ok("restart ann --wait");
    sandbox.actor("ann").wait_for_launch(2);
    assert_contains(sandbox.actor("ann").read_last_start()["env"]["PATH"].as_text(), ":/nonexistent");

    sandbox.prepare_with_manifest(&team, "apply --reset-env").env("PATH", "/nonexistent").run().assert_success();
    sandbox.actor("ann").wait_for_condition("RuntimeAvailable", "RuntimeNotFound");
}

#[test]
fn a_running_actor_reaches_the_ssh_agent_of_a_new_login() {
    let (sandbox, team) = (Sandbox::new(), Team::of_one(""));
    sandbox.write("team.yaml", team.to_string());
    let mut listener = None;
    for (index, line) in ["apply -f team.yaml --wait", "apply -f team.yaml --wait", "send ann hello"].iter().enumerate()
    {
        if let Some((_, ended_socket)) = listener.take() {
            std::fs::remove_file(ended_socket).unwrap();
        }
        let socket = sandbox.home(&format!("ssh-{index}"));
        listener = Some((UnixListener::bind(&socket).unwrap(), socket.clone()));
        sandbox.castctl(line).env("SSH_AUTH_SOCK", socket.to_str().unwrap()).run().assert_success();
        let connection =
            UnixStream::connect(sandbox.actor("ann").read_last_start()["env"]["SSH_AUTH_SOCK"].as_text()).unwrap();
        assert_eq!(connection.peer_addr().unwrap().as_pathname(), Some(socket.as_path()));
    }
    assert_eq!(sandbox.actor("ann").count_launches(), 1);

    let link = sandbox.actor("ann").read_last_start()["env"]["SSH_AUTH_SOCK"].as_text().to_owned();
    for disabled in ["", "/dev/null"] {
        sandbox.castctl("apply -f team.yaml").env("SSH_AUTH_SOCK", disabled).run().assert_success();
        assert!(UnixStream::connect(&link).is_err());
        sandbox.run_ok("restart ann --wait");
        assert_eq!(sandbox.actor("ann").read_last_start()["env"]["SSH_AUTH_SOCK"], disabled);
    }
}

#[test]
fn an_external_actor_does_not_remove_the_variables_of_its_runtime() {
    let (sandbox, team) = (Sandbox::new(), Team::of_one("").actor("zed", "runner: external"));
    sandbox.prepare_with_manifest(&team, "apply --wait").env("FAKE_API_KEY", "passed").run().assert_success();
    assert_eq!(sandbox.actor("ann").read_last_start()["env"]["FAKE_API_KEY"], "passed");
}

#[test]
fn an_agent_has_the_umask_of_the_shell_that_applied_it() {
    let sandbox = Sandbox::new();
    sandbox.write("team.yaml", Team::of_one("").to_string());
    sandbox
        .shell("umask 000; castctl controller start; umask 027; castctl apply -f team.yaml --wait")
        .run()
        .assert_success();
    sandbox.actor("ann").send_command("open write created");
    assert_eq!(sandbox.work().join("created").metadata().unwrap().permissions().mode() & 0o777, 0o640);
}

#[test]
fn provider_and_tls_variables_reach_claude_code_and_codex() {
    let sandbox = Sandbox::new();
    let aws = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "GOOGLE_APPLICATION_CREDENTIALS"];
    let claude =
        ["CLAUDE_CODE_SKIP_FOUNDRY_AUTH", "CLAUDE_CODE_CLIENT_CERT", "VERTEX_REGION_CLAUDE_4", "API_TIMEOUT_MS"];
    let codex = ["CODEX_CA_CERTIFICATE", "CODEX_ACCESS_TOKEN", "CODEX_OSS_BASE_URL", "CODEX_SQLITE_HOME"];
    let team = ["claude", "codex"].iter().fold(Team::named("crew"), |team, runtime| {
        team.actor(runtime, &format!("runtime: {runtime}, command: [fake-agent]"))
    });
    let names = aws.iter().chain(&claude).chain(&codex);
    names
        .fold(sandbox.prepare_with_manifest(&team, "apply --wait"), |command, name| command.env(name, "passed"))
        .run()
        .assert_success();
    for (runtime, own, others) in [("claude", claude, codex), ("codex", codex, claude)] {
        let env = &sandbox.actor(runtime).read_last_start()["env"];
        assert!(aws.iter().chain(&own).all(|name| env[name] == "passed"), "{env}");
        assert!(others.iter().all(|name| env[name].is_null()), "{env}");
    }
}
