"""The same manifests on Kubernetes."""

import contextlib
import json
import os
import re
import shutil
import signal
from collections import Counter
from pathlib import Path

import pytest

from agents import build_shell_step, wait_for_call_result
from cluster import BIN
from harness import build_manifest
from model import INPUT_TOKENS, OUTPUT_TOKENS, ErrorResponse
from polling import assert_consistently, wait_until

ROOT = Path(__file__).parents[2]
SHORT_LEASE = "--lease-seconds=4"


def build_actor(name, **spec):
    return build_manifest("Actor", name, **spec)


def list_inbox_texts(team):
    return sorted(message["text"] for message in team.json("inbox", "--peek")["items"])


@pytest.mark.parametrize("team", ["demo"], indirect=True)
def test_kubectl_applies_waits_for_and_deletes_a_rendered_example(cluster, team):
    nodes = [team.add_node("a"), team.add_node("b")]
    shutil.copy(ROOT / "examples/scripts/team.yaml", team.client.workspace)
    rendered = team.client.run("render", "-f", "team.yaml", "--with-namespace").stdout
    cluster.kubectl("apply", "-f", "-", stdin=rendered)
    team.kubectl("wait", "--for=condition=Ready", "actors", "--all", "--timeout=90s")
    team.kubectl("wait", "--for=condition=Ready", "group/demo", "--timeout=90s")

    header, lead, *_ = [line.split() for line in team.kubectl("get", "actors").stdout.splitlines()]
    assert header == ["NAME", "READY", "STATUS", "NODE", "ACTIVITY", "RESTARTS", "AGE"]
    assert lead[:4] == ["lead", "True", "Running", team.get_placements()["lead"][0]]
    selected = team.kubectl("get", "actors", "--field-selector=status.node=a", "-o", "name").stdout.split()
    assert {name.split("/")[1] for name in selected} == set(nodes[0].get_agent_pids())
    assert "Launching" in team.kubectl("describe", "actor", "lead").stdout
    assert team.run("send", "lead", "hello", "--wait", "--timeout=90s").stdout == "Done: HELLO (approved)\n"
    assert team.json("diff", "-f", "team.yaml")["changes"] == []

    # Without kube-controller-manager, the deletion of a Namespace never completes.
    cluster.kubectl("delete", "-f", "-", stdin=team.client.run("render", "-f", "team.yaml").stdout)
    assert [node.list_non_controller_processes() for node in nodes] == [{}, {}]
    assert team.get_objects("castctl") == {}
    assert "cannot" not in "".join((node.root / "log").read_text() for node in nodes)


def test_every_example_and_built_in_runtime_passes_the_api_servers_schema(team):
    for path in [*ROOT.glob("examples/*/team.yaml"), ROOT / "examples/gitops/teams"]:
        rendered = re.sub(r"(?m)^  namespace: .*$", "", team.client.run("render", "-f", path).stdout)
        team.kubectl("apply", "--dry-run=server", "--validate=strict", "-f", "-", stdin=rendered)

    runtimes = [
        build_manifest("Runtime", runtime["metadata"]["name"].replace("_", "-"), **runtime["spec"])
        for runtime in team.client.json("get", "runtimes")["items"]
    ]
    team.apply_with_kubectl(*runtimes)
    assert {name: runtime["spec"] for name, runtime in team.get_objects("runtimes").items()} == {
        runtime["metadata"]["name"]: runtime["spec"] for runtime in runtimes
    }


def test_actor_receives_reply_from_another_node(team):
    team.add_node("a"), team.add_node("b")
    team.apply(team.build_group(), build_actor("asker", node="a"), build_actor("helper", node="b"))
    assert team.run("send", "asker", "ask helper 42", "--wait", "--timeout=90s").stdout == "helper answered 42\n"

    def get_messages_if_all_read():
        messages = team.json("messages")["items"]
        return all(message["readAt"] for message in messages) and messages

    rows = [
        (message["id"], message["from"], message["to"], message["replyTo"], message["answeredBy"])
        for message in wait_until(get_messages_if_all_read, "every message to be read")
    ]
    assert rows == [
        (1, "user", "asker", None, None),
        (2, "asker", "helper", None, 3),
        (3, "helper", "asker", 2, None),
        (4, "asker", "user", None, None),
    ]
    # The delivery states, and the read status that the client set, are replicated to the nodes.
    wait_until(
        lambda: [message["delivery"] for message in team.nodes[0].messages()][:3] == ["accepted"] * 3,
        "node a's replica",
    )
    wait_until(lambda: not team.nodes[1].json("inbox", "--peek")["items"], "node b's replica")


def test_agents_and_messages_survive_api_server_outage(cluster, team):
    a, b = team.add_node("a"), team.add_node("b")
    team.apply(
        team.build_group(),
        build_actor("one", node="a"),
        build_actor("two", node="a", dependsOn=["far"]),
        build_actor("far", node="b"),
    )
    before = [a.get_agent_pids(), b.get_agent_pids()]
    cluster.stop()

    a.send("one", "ask far 1")
    assert a.ask("one", "ask two 2") == "two answered 2"
    b.send("two", "ping 3")
    wait_until(lambda: "cannot reach" in a.run("controller", "status").stdout, "the node to report the disconnection")
    assert "cannot reach the API server" in team.run("get", "actors", code=1).stderr
    # A controller that starts during the outage has only its local store.
    a.kill()
    a.start()
    wait_until(lambda: a.get_agent_pids() == before[0], "the agents to be adopted")
    os.kill(before[0].pop("two"), signal.SIGKILL)
    wait_until(lambda: team.read_lines("launches").count("two") == 2, "the crashed agent to be relaunched")
    assert_consistently(
        lambda: a.get_agent_pids().items() >= before[0].items() and b.get_agent_pids() == before[1],
        "the agents run",
        seconds=60,
    )

    cluster.start()
    wait_until(lambda: list_inbox_texts(team) == ["far answered 1", "pong 3"], "the queued messages")
    wait_until(lambda: team.get_placements()["two"] == ("a", a.get_agent_pids()["two"]), "the status to be updated")
    assert Counter(team.read_lines("launches")) == {"one": 1, "two": 2, "far": 1}
    assert set(Counter(team.read_lines("received")).values()) == {1}
    assert "NodeUnreachable" not in team.kubectl("get", "actors").stdout


def test_node_relists_after_watch_expires(cluster, team):
    node = team.add_node("a")
    team.apply(team.build_group(), build_actor("stays"), build_actor("goes"))
    pid = node.get_agent_pids()["stays"]
    node.controller.send_signal(signal.SIGSTOP)
    # A restart empties the API server's watch cache.
    cluster.stop(signal.SIGTERM)
    cluster.start()
    team.kubectl("delete", "actor", "goes", "--wait=false")
    team.apply_with_kubectl(build_actor("comes"))
    team.run("send", "stays", "ping 1")
    node.controller.send_signal(signal.SIGCONT)

    wait_until(
        lambda: (
            set(team.get_placements()) == set(node.get_agent_pids()) == {"stays", "comes"}
            and list_inbox_texts(team) == ["pong 1"]
        ),
        "the relist and the reply",
    )
    assert node.get_agent_pids()["stays"] == pid
    assert "too old resource version" in (node.root / "log").read_text()


def test_killed_node_is_unreachable_and_recovers_agents_and_messages(team):
    a, b = team.add_node("a", SHORT_LEASE), team.add_node("b", SHORT_LEASE)
    team.apply(
        team.build_group(),
        build_actor("near", node="b"),
        build_actor("far"),
        build_actor("kept", node="a"),
        build_actor("dropped", node="a"),
    )
    before = team.get_placements()
    a.kill()

    assert team.wait_for_reason("kept", "NodeUnreachable")["status"] == "Unknown"
    assert team.wait_for_reason(team.name, "NodeUnreachable", "groups")["status"] == "Unknown"
    assert "cannot take it yet" in team.run("send", "kept", "ping 1").stderr
    b.send("near", "ask kept 2")
    a.send("near", "ping 3")
    team.kubectl("delete", "actor", "dropped", "--wait=false")
    assert_consistently(
        lambda: (
            {name: node for name, (node, _) in team.get_placements().items()}
            == {name: node for name, (node, _) in before.items()}
        ),
        "no actor is rescheduled",
        seconds=9,
    )

    a.start()
    del before["dropped"]
    wait_until(lambda: team.get_placements() == before, "the same pids")
    wait_until(lambda: list_inbox_texts(team) == ["kept answered 2", "pong 1", "pong 3"], "every reply")
    assert set(Counter(team.read_lines("launches")).values()) == {1}
    assert "dropped" not in "".join(a.list_non_controller_processes().values())


def test_two_nodes_racing_for_100_actors_launch_each_once(team):
    names = [f"n{number}" for number in range(100)]
    team.apply(team.build_group(), *map(build_actor, names), flags=())
    # Each node initially observes no other node, so it tries to claim every actor.
    nodes = [team.add_node(name, start=False) for name in "ab"]
    for node in nodes:
        node.start()
    team.run("wait", "--for=condition=Ready", "actors", "--timeout=180s")

    first, second = (node.get_agent_pids() for node in nodes)
    assert first and second
    assert sorted([*first, *second]) == sorted(names)
    wait_until(lambda: len(team.read_lines("launches")) >= 100, "every agent to start")
    assert sorted(team.read_lines("launches")) == sorted(names)
    team.run("delete", "group", team.name)
    assert [node.list_non_controller_processes() for node in nodes] == [{}, {}]


def test_node_ignores_unlisted_namespace(team):
    other = f"{team.name}-other"
    team.create_namespace(other)
    other_manifests = [team.build_group() | {"metadata": {"name": other}}, build_actor("stranger", node="a")]
    object_list = json.dumps({"apiVersion": "v1", "kind": "List", "items": other_manifests})
    team.cluster.kubectl("-n", other, "apply", "-f", "-", stdin=object_list)
    node = team.add_node("a")
    team.apply(team.build_group(), build_actor("member"))
    assert_consistently(lambda: team.read_lines("launches") == ["member"], "only the listed namespace runs", seconds=4)

    node.kill()
    node.flags[node.flags.index(team.name)] = other
    node.start()
    wait_until(
        lambda: (
            list(node.get_agent_pids()) == ["stranger"]
            and "member" not in "".join(node.list_non_controller_processes().values())
        ),
        "the node to switch namespaces",
    )


def test_placement_uses_labels_and_runtimes_and_move_starts_new_conversation(team, model):
    a, b = team.add_node("a", "--label=disk=slow", start=False), team.add_node("b", "--label=disk=fast")
    a.start()
    (b.bin / "only-on-b").symlink_to(shutil.which("cat"))
    group = team.build_group(trustWorkspace=True, defaults={"runtime": "custom"})
    others = [build_actor("fast", command=["cat"], nodeSelector={"disk": "fast"})]
    others += [build_actor(f"rare{number}", command=["only-on-b"]) for number in range(4)]

    def build_team_on(node):
        return group, *others, build_actor("mover", runtime="claude", runner="headless", node=node)

    team.apply(*build_team_on("a"))
    assert {name for name, (node, _) in team.get_placements().items() if node == "a"} == {"mover"}
    for verb in ["logs", "attach", "restart"]:
        assert "runs on node a" in team.run(verb, "mover", code=1).stderr
        assert "runs on node a" in b.run(verb, "mover", code=1).stderr
    team.run("send", "mover", "FIRST-HOME")
    model.wait("FIRST-HOME")

    team.client.write_manifests(*build_team_on("b"))
    plan = team.json("diff", "-f", "team.yaml", code=1)
    assert [(step["name"], step["conversation"]) for step in plan["steps"]] == [("mover", "new")]
    assert "on the nodes (b)" in plan["unchecked"][0]
    team.apply(*build_team_on("b"))
    assert a.list_non_controller_processes() == {}
    team.apply(*build_team_on("a"))
    team.run("send", "mover", "BACK-AGAIN")
    assert not model.wait("BACK-AGAIN").has_user_text("FIRST-HOME")

    result = team.apply(
        *build_team_on("a"), build_actor("nowhere", command=["only-on-b"], nodeSelector={"disk": "slow"}), code=1
    )
    assert "Unplaced: none of these nodes has both its runtime and its directory: a" in result.stderr
    command = team.client.wait_for_command("Unplaced", "--kubeconfig", team.cluster.user, "-n", team.name)
    team.client.write_manifests(*build_team_on("a"), build_actor("nowhere", command=["sleep", "600"]))
    team.client.run(*command)
    team.wait_for_reason("nowhere", "Running")


def test_actors_of_unreachable_node_move_only_after_its_removal(team):
    b = team.add_node("b", SHORT_LEASE)
    team.apply(team.build_group(), build_actor("worker"), build_actor("doomed"))
    a = team.add_node("a", SHORT_LEASE)
    assert "still reporting" in team.run("nodes", "remove", "b", code=1).stderr
    b.kill()
    team.wait_for_reason("worker", "NodeUnreachable")
    assert "NodeUnreachable" in team.run("delete", "actor", "doomed", "--timeout=3s", code=1).stderr

    command = team.client.wait_for_command("NodeUnreachable", "--kubeconfig", team.cluster.user, "-n", team.name)
    assert "frees 2 actors" in team.client.run(*command).stdout
    wait_until(lambda: team.get_placements() == {"worker": ("a", a.get_agent_pids().get("worker", 0))}, "the move")
    # A removed node that reconnects stops the agents that were rescheduled.
    b.start()
    wait_until(lambda: b.list_non_controller_processes() == {}, "the old agents to be stopped")

    a.kill()
    team.kubectl("delete", "lease", "castctl-node-a")
    wait_until(lambda: team.get_placements() == {"worker": ("b", b.get_agent_pids().get("worker", 0))}, "the move back")


def test_removed_node_launches_no_stale_actor_after_restart(team):
    b = team.add_node("b", SHORT_LEASE)
    team.apply(team.build_group(), build_actor("worker"))
    team.add_node("a", SHORT_LEASE)
    b.kill()
    for pid in b.list_non_controller_processes():
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    team.run("nodes", "remove", "b")
    wait_until(lambda: team.read_lines("launches") == ["worker"] * 2, "the move")
    b.start()
    wait_until(lambda: b.json("get", "actors")["items"] == [], "node b to delete its local Actor")
    assert [event["reason"] for event in b.json("events")["items"]].count("Launching") == 1


def test_failed_move_preserves_conversation(team, model):
    a, b = team.add_node("a"), team.add_node("b", start=False)
    b.env["PATH"] = "/usr/bin:/bin"
    b.start()

    def build_mover(node, **spec):
        return build_actor("mover", runtime="claude", runner="headless", node=node, **spec)

    group = team.build_group(trustWorkspace=True, defaults={})
    team.apply(group, build_mover("a"))
    team.run("send", "mover", "FIRST-TURN")
    model.wait("FIRST-TURN")
    wait_until(lambda: a.status("mover")["activity"] == "idle", "the turn to end")
    before = team.get_placements()
    team.apply_with_kubectl(build_mover("b", reportsTo="nobody"))
    team.wait_for_reason("mover", "InvalidSpec")
    assert team.get_placements() == before

    assert "RuntimeNotFound" in team.apply(group, build_mover("b"), code=1).stderr
    team.apply(group, build_mover("a"))
    team.run("send", "mover", "BACK-AGAIN")
    assert model.wait("BACK-AGAIN").has_user_text("FIRST-TURN")


def test_actor_keeps_running_until_target_node_is_feasible(team):
    a = team.add_node("a")
    team.apply(team.build_group(), build_actor("mover", node="a"))
    before = team.get_placements()
    workdir = team.client.workspace / "later"
    moved = build_actor("mover", node="b", workdir=str(workdir))

    result = team.apply(team.build_group(), moved, code=1)
    assert "keeps running on node a" in result.stderr and "node b does not serve" in result.stderr
    team.run("send", "mover", "note first")
    wait_until(lambda: team.read_lines("received") == ["mover note first"], "the delivery")
    team.add_node("b")
    wait_until(lambda: "WorkspaceMissing" in team.wait_for_reason("mover", "Unplaced")["message"], "node b's check")
    assert team.get_placements() == before

    workdir.mkdir()
    team.apply(team.build_group(), build_actor("mover", node="b", workdir=str(workdir), role="Go."))
    assert team.get_placements()["mover"][0] == "b"
    assert a.list_non_controller_processes() == {}


def test_a_node_with_a_misspelt_namespace_or_name_keeps_its_agents(team):
    node = team.add_node("a", SHORT_LEASE)
    team.apply(team.build_group(), build_actor("one"))
    before, flags = team.get_placements(), node.flags

    def restart_node(replacements):
        node.kill()
        node.flags = [replacements.get(flag, flag) for flag in flags]
        node.start()

    restart_node({team.name: "misspelt"})
    wait_until(lambda: "--namespace" in node.run("describe", "actor", "one", code=None).stdout, "the status")
    assert node.get_agent_pids() == {"one": before["one"][1]}
    restart_node({"a": "misspelt"})
    team.wait_for_reason("one", "NodeUnreachable")
    assert node.get_agent_pids() == {"one": before["one"][1]}
    restart_node({})
    team.wait_for_reason("one", "Running")
    assert team.get_placements() == before


def test_messages_from_node_to_user_are_limited(team):
    team.add_node("a")
    script = "n=0; while castctl send user hello 2> refusal; do n=$((n + 1)); done; echo $n > count; exec cat"
    team.apply(team.build_group(), build_actor("loop", command=["sh", "-c", script]))
    assert wait_until(lambda: team.read_lines("count"), "the send limit") == ["1000"]
    assert "1000 messages to user" in team.read_lines("refusal")[0]


def test_moving_a_default_into_actor_specs_restarts_nothing(team):
    team.add_node("a")
    group = team.build_group()
    group["spec"]["defaults"]["env"] = {"LEVEL": "1"}
    team.apply(group, *[build_actor(f"n{number}") for number in range(10)])
    before = team.get_placements()
    team.apply_with_kubectl(team.build_group(), *[build_actor(name, env={"LEVEL": "1"}) for name in before])
    team.run("wait", "--for=condition=Ready", "actors")
    assert team.get_placements() == before


def test_apply_rejects_group_with_pending_deletion(team):
    node = team.add_node("a", SHORT_LEASE)
    team.apply(team.build_group())
    team.wait_for_reason(team.name, "AllReady", "groups")
    node.kill()
    team.kubectl("delete", "group", team.name, "--wait=false")
    assert "still being deleted" in team.apply(team.build_group(), code=1).stderr
    team.kubectl("delete", "leases", "--all")
    team.run("nodes", "remove", "a")
    assert team.get_objects("castctl") == {}


def test_node_retries_credential_plugin_and_never_logs_its_output(team):
    node = team.add_node("a", start=False)
    token = {
        "apiVersion": "client.authentication.k8s.io/v1",
        "kind": "ExecCredential",
        "status": {"token": "node-token"},
    }
    config = json.loads(team.cluster.node.read_text())
    config["clusters"][0]["cluster"]["certificate-authority"] = str(team.cluster.root / "certs/apiserver.crt")
    script = f"cat {node.workspace}/token 2>/dev/null || {{ echo half-a-secret; exit 1; }}"
    plugin = {"apiVersion": token["apiVersion"], "command": "sh", "args": ["-c", script], "interactiveMode": "Never"}
    config["users"][0]["user"] = {"exec": plugin}
    node.flags[1] = node.write_file("kubeconfig", json.dumps(config))
    node.start()
    wait_until(
        lambda: "gives no credentials" in node.run("controller", "status").stdout,
        "the node to report the credential error",
    )
    node.write_file("token", json.dumps(token))
    team.apply(team.build_group(), build_actor("only"))
    assert "half-a-secret" not in (node.root / "log").read_text()


def test_duplicate_node_name_is_rejected(team):
    team.add_node("a")
    team.apply(team.build_group(), build_actor("only"))
    duplicate_node = team.add_node("a", start=False)
    duplicate_node.start()
    assert duplicate_node.controller.wait(timeout=90) == 1
    assert "node `a` is another machine" in (duplicate_node.root / "log").read_text()
    assert team.read_lines("launches") == ["only"]


def test_invalid_spec_stalls_actor_and_keeps_running_agent(team):
    node = team.add_node("a")
    team.apply(team.build_group(), build_actor("good"))
    pid = node.get_agent_pids()["good"]
    invalid_specs = {
        "good": ({"env": {"CASTCTL_HOME": "/"}}, "castctl sets `CASTCTL_HOME` itself"),
        "reckless": ({"runtime": "claude", "args": ["--dangerously-skip-permissions"]}, "approves everything"),
        "relative": ({"workdir": "src"}, "relative"),
        "files": ({"roleFiles": ["/etc/hostname"]}, "which no node reads"),
        "masked": ({"env": {"API_KEY": "********"}}, "this is a mask"),
        "lonely": ({"dependsOn": ["nobody"]}, "there is no actor `nobody`"),
        "unknown": ({"runtime": "clawed"}, "there is no Runtime `clawed`"),
    }
    team.apply_with_kubectl(*[build_actor(name, **spec) for name, (spec, _) in invalid_specs.items()])
    for name, (_, expected_message) in invalid_specs.items():
        stalled = team.wait_for_reason(name, "InvalidSpec", condition="Stalled")
        assert stalled["status"] == "True" and expected_message in stalled["message"]
    assert (node.get_agent_pids(), team.read_lines("launches")) == ({"good": pid}, ["good"])

    team.apply_with_kubectl(build_actor("good"), build_actor("nobody"))
    team.wait_for_reason("lonely", "Running")
    team.wait_for_reason("good", "Running")
    assert node.get_agent_pids()["good"] == pid
    team.kubectl("delete", "group", team.name)
    assert (team.get_objects("castctl"), node.list_non_controller_processes()) == ({}, {})


def test_depends_on_and_secrets_work_across_nodes(team):
    team.add_node("a")
    b = team.add_node("b", start=False)
    b.env["NODES_OWN"], team.client.env["NODES_OWN"] = "nodes-value", "persons-value"
    b.start()
    script = ["sh", "-c", 'echo "$SECRET" > secret; exec cat']
    second = build_actor(
        "second", node="b", dependsOn=["first"], command=script, secretEnv={"SECRET": {"fromEnv": "NODES_OWN"}}
    )
    team.apply(team.build_group(), build_actor("first", node="a", suspend=True), second, flags=())
    team.wait_for_reason("second", "WaitingForDependency")
    assert_consistently(lambda: not b.get_agent_pids(), "the dependent actor is not launched")

    team.apply(team.build_group(), build_actor("first", node="a"), second)
    wait_until(lambda: team.read_lines("secret") == ["nodes-value"], "the node's value")
    assert "-value" not in team.kubectl("get", "castctl,events,leases", "-o", "json").stdout


def test_tilde_expands_to_home_directory_of_node(team):
    node = team.add_node("a")
    node.write_file(node.home / "src/token", "nodes-value")
    script = ["sh", "-c", 'echo "$SECRET" > secret; exec cat']
    team.apply(
        team.build_group(workspace="~/src"),
        build_actor("one", command=script, secretEnv={"SECRET": {"fromFile": "~/src/token"}}),
    )
    secret = node.home / "src/secret"
    wait_until(
        lambda: secret.exists() and secret.read_text() == "nodes-value\n", "the node's file, in the node's directory"
    )
    assert team.json("diff", "-f", "team.yaml")["changes"] == []
    assert "workspace: ~/src" in team.client.run("render", "-f", "team.yaml").stdout.replace('"', "")
    team.run("delete", "-f", "team.yaml")
    assert team.json("get", "actors")["items"] == []


def test_one_client_reads_mail_in_two_groups(cluster, team):
    names = [team.name, f"{team.name}-other"]
    team.create_namespace(names[1])
    for name in names:
        message = build_manifest("Message", "1", token=name, to=["user"], text=f"from {name}", **{"from": "one"})
        items = [team.build_group() | {"metadata": {"name": name}}, message]
        object_list = json.dumps({"apiVersion": "v1", "kind": "List", "items": items})
        cluster.kubectl("-n", name, "apply", "-f", "-", stdin=object_list)

    def list_groups_with_mail():
        items = team.client.json("--kubeconfig", cluster.admin, "status", code=1)["attention"]
        return [it["namespace"] for it in items if it["reason"] == "UnreadMessages" and it["namespace"] in names]

    assert list_groups_with_mail() == names
    [message] = team.client.json("--kubeconfig", cluster.admin, "inbox", "-n", names[0])["items"]
    assert message["text"] == f"from {names[0]}"
    assert list_groups_with_mail() == names[1:]


def test_diff_reports_schedulable_and_unschedulable_actors(team):
    def plan_steps(*actors):
        team.client.write_manifests(team.build_group(), *actors)
        return [(step["action"], step["reason"]) for step in team.json("diff", "-f", "team.yaml", code=1)["steps"]]

    assert "blocked: no live node serves this namespace" in plan_steps(build_actor("one"))[0][1]
    team.apply(team.build_group(), build_actor("one", node="typo"), flags=())
    assert "no live node serves this namespace" in team.run("describe", "actor", "one").stdout
    team.add_node("a")
    team.wait_for_reason("one", "Unplaced")
    assert plan_steps(build_actor("one", node="a")) == [("launch", "not running")]
    team.apply(team.build_group(), build_actor("one", node="a"))
    assert "blocked: node typo does not serve" in plan_steps(build_actor("one", node="typo"))[0][1]


def test_stopped_node_starts_local_controller_only_for_deletion(team):
    node = team.add_node("a")
    team.apply(team.build_group(), build_actor("one"))
    node.kill()
    for command in [("controller", "start"), ("restart", "one")]:
        assert "controller run --node" in node.run(*command, code=1).stderr
    assert not node.json("controller", "status")["running"]
    node.run("delete", "group", team.name)
    node.run("controller", "stop")
    wait_until(lambda: node.list_processes() == {}, "the node's agents to exit")


def test_a_suggested_command_quotes_the_kubeconfig(team):
    team.add_node("a")
    team.apply(team.build_group(), build_actor("one"))
    config = team.cluster.user.with_name("my config")
    config.write_text(team.cluster.user.read_text())
    output = team.client.run("--kubeconfig", config, "-n", team.name, "describe", "actor", "one").stdout
    assert f"castctl send one -n {team.name} --kubeconfig '{config}'" in " ".join(output.split())


def test_prune_reports_and_keeps_objects_from_another_source(team):
    team.add_node("a")
    team.apply(team.build_group(), build_actor("one"), build_actor("two"))
    team.client.write_manifests(team.build_group(), build_actor("one"))
    team.client.write_file("other/team.yaml", (team.client.workspace / "team.yaml").read_text())
    assert "actor/two" in team.run("apply", "-f", "other", "--prune").stderr
    assert set(team.get_placements()) == {"one", "two"}


def test_budget_and_turn_failure_propagate_across_nodes(team, model):
    team.add_node("a"), team.add_node("b")
    budget = {"dailyTokens": 2 * (INPUT_TOKENS + OUTPUT_TOKENS) - 1}
    group = team.build_group(trustWorkspace=True, budget=budget, defaults={"runtime": "claude", "runner": "headless"})
    team.apply(group, build_actor("one", node="a"), build_actor("two", node="b"), build_actor("unlucky"))
    model.on("REFUSED", ErrorResponse(400))
    assert "its turn failed" in team.run("send", "unlucky", "REFUSED", "--wait", "--timeout=90s", code=1).stderr

    team.run("send", "one", "TURN-1")
    team.run("send", "two", "TURN-2")
    for node, name in zip(team.nodes, ["one", "two"], strict=True):
        node.wait_condition(name, "BudgetExceeded")
    team.run("send", "two", "OVER-BUDGET")
    assert_consistently(lambda: team.json("messages")["items"][-1]["delivery"] == "queued", "the message is queued")


def test_commands_have_same_semantics_on_cluster(team):
    node = team.add_node("a")
    team.client.write_file("role.md", "Be brief.\n")
    members = [build_actor("lead", roleFiles=["role.md"]), build_actor("extra")]
    assert "actor/lead created" in team.apply(team.build_group(), *members).stdout
    assert team.get_objects("actors")["lead"]["spec"] == {"role": "Be brief."}
    assert "actor/lead unchanged" in team.apply(team.build_group(), *members).stdout
    assert team.json("diff", "-f", "team.yaml")["steps"] == []
    description = team.run("describe", "actor", "lead").stdout
    assert all(text in description for text in ["Node:", "Launching", "on node a"])
    assert team.run("get", "actors").stdout.split()[:3] == ["GROUP", "NAME", "NODE"]

    # --wait is not satisfied by a status from before the Group changed.
    pid, changed = node.get_agent_pids()["lead"], team.build_group()
    changed["spec"]["defaults"]["env"] = {"LEVEL": "2"}
    team.apply_with_kubectl(build_actor("foreign"))
    assert "actor/extra deleted" in team.apply(changed, members[0], flags=("--wait", "--prune")).stdout
    assert node.get_agent_pids()["lead"] != pid
    assert set(team.get_placements()) == {"lead", "foreign"}

    assert "must not go to a cluster" in team.apply(changed, build_actor("leaky", env={"API_KEY": "x"}), code=1).stderr
    del changed["spec"]["workspace"]
    assert "must state its workspace" in team.apply(changed, code=1).stderr
    assert "must state its workspace" in team.client.run("render", "-f", ".", "--with-namespace", code=1).stderr
    assert "change it there" in node.apply(team.build_group(), code=1).stderr
    assert "change it there" in node.run("delete", "actor", "lead", code=1).stderr
    assert "works on one machine" in team.run("history", team.name, code=1).stderr

    team.client.env["KUBECONFIG"] = str(team.cluster.admin)
    assert team.client.json("get", "actors")["items"] == []
    assert len(team.client.json("get", "actors", "--context=test", "-n", team.name)["items"]) == 2
    assert not team.client.state.exists()


def test_read_messages_are_garbage_collected_and_unread_messages_kept(team):
    def create_message(number, is_read):
        spec = {"token": f"t{number}", "from": "lead", "to": ["user"], "text": "old", "sentAt": "2020-01-01T00:00:00Z"}
        team.apply_with_kubectl(build_manifest("Message", str(number), **spec))
        status = {"status": {"deliveries": {"user": {"state": "fetched", "readAt": spec["sentAt"]}}}}
        if is_read:
            team.kubectl(
                "patch", "message", str(number), "--subresource=status", "--type=merge", "-p", json.dumps(status)
            )

    for number, is_read in [(1, True), (2, False), (3, True), (4, True)]:
        create_message(number, is_read)
    team.add_node("a")
    wait_until(lambda: set(team.get_objects("messages")) == {"2", "4"}, "read messages except the newest to be deleted")
    team.apply(team.build_group(), build_actor("lead"))
    assert team.json("send", "lead", "next", "--reply-to=2")["id"] == 5
    wait_until(lambda: set(team.get_objects("messages")) == {"5"}, "the reply to mark message 2 as read")


def to_lua(value):
    if isinstance(value, dict):
        return "{" + ",".join(f"[{to_lua(key)}]={to_lua(element)}" for key, element in value.items()) + "}"
    return "{" + ",".join(map(to_lua, value)) + "}" if isinstance(value, list) else json.dumps(value)


def test_the_health_check_for_argo_cd_reads_real_statuses(cluster, team):
    team.kubectl("create", "configmap", "argocd-cm")
    team.kubectl("patch", "configmap", "argocd-cm", "--patch-file", ROOT / "integrations/argocd-cm.yaml")
    scripts = team.get_objects("configmaps")["argocd-cm"]["data"]

    def get_health_statuses():
        def run_health_script(resource):
            script = scripts[f"resource.customizations.health.castctl.dev_{resource['kind']}"]
            lua_object = to_lua(
                {"metadata": {"generation": resource["metadata"]["generation"]}, "status": resource["status"]}
            )
            return cluster.run_command(
                BIN / "lua", "-", stdin=f"obj = {lua_object}\nio.write((function() {script} end)().status)"
            ).stdout

        return {name: run_health_script(resource) for name, resource in team.get_objects("castctl").items()}

    members = [
        build_actor("well"),
        build_actor("resting", suspend=True),
        build_actor("broken", command=["missing"], node="a"),
    ]
    team.apply_with_kubectl(team.build_group(), build_manifest("Runtime", "own", extends="claude"), *members)
    assert set(get_health_statuses().values()) == {"Progressing"}
    team.add_node("a")
    expected = {
        "well": "Healthy",
        "resting": "Suspended",
        "broken": "Degraded",
        "own": "Healthy",
        team.name: "Degraded",
    }
    wait_until(lambda: get_health_statuses() == expected, "each kind's health")


def test_request_is_answered_and_actor_is_suspended_from_another_machine(team, model):
    node = team.add_node("a")
    notifications = [{"command": ["sh", "-c", "cat >> notified"], "events": ["InputRequired"]}]
    manifests = [
        team.build_group(defaults={}, notifications=notifications),
        build_actor("agent", runtime="claude", runner="headless", permissionMode="attended"),
    ]
    team.apply(*manifests)
    model.on("RUN", build_shell_step("touch approved"))
    team.run("send", "agent", "RUN")
    [request] = wait_until(lambda: team.json("get", "approvals")["items"], "a pending request")
    request_id = request["metadata"]["name"]
    [item] = team.json("status", code=1)["attention"]
    team.client.run(*item["command"].split()[1:])
    wait_for_call_result(model, "RUN")
    assert (team.client.workspace / "approved").exists()
    assert "was approved by" in team.run("deny", request_id, code=1).stderr
    assert [json.loads(line)["approval"] for line in team.read_lines("notified")] == [request_id]

    team.run("suspend", "group/" + team.name, "--wait")
    assert node.get_agent_pids() == {}
    team.run("suspend", "agent")
    team.run("resume", "group/" + team.name, "--wait")
    manifests[1]["spec"]["role"] = "A new role."
    team.apply(*manifests)
    team.wait_for_reason("agent", "Suspended")
    team.run("resume", "agent", "--wait")
    assert list(node.get_agent_pids()) == ["agent"]


def test_messages_that_queue_up_travel_in_batches_in_order(cluster, team):
    a, _ = team.add_node("a"), team.add_node("b")
    team.apply(team.build_group(), build_manifest("Actor", "far", node="b"))
    wait_until(lambda: a.run("send", "far", "note first", code=None).returncode == 0, "node a to cache the Actor")
    numbers = [str(number) for number in range(60)]
    cluster.api.send_signal(signal.SIGSTOP)
    try:
        for number in numbers:
            a.send("far", f"note {number}")
    finally:
        cluster.api.send_signal(signal.SIGCONT)

    assert a.ask("far", "ping last") == "pong last"
    assert [line.split()[2] for line in team.read_lines("received")] == ["first", *numbers, "last"]
    assert len(team.get_objects("messages")) < 10

    def list_if_all_read():
        messages = team.json("messages", "--limit=100")["items"]
        return all(message["readAt"] for message in messages) and len(messages) == 63 and messages

    messages = wait_until(list_if_all_read, "every message to be read")
    assert [message["id"] for message in messages] == list(range(1, 64))
    assert (messages[-2]["answeredBy"], messages[-1]["replyTo"]) == (63, 62)
