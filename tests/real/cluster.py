"""A real kube-apiserver and etcd on loopback. Nodes and users have only the RBAC roles that `castctl crds` prints."""

import json
import os
import shutil
import signal
import subprocess

from harness import TOOLS, Machine, build_manifest, create_temp_directory
from polling import TIMEOUT, wait_until

BIN = TOOLS / "kube/bin"
PORT = 6443

# Logs each launch and message in the workspace. On "ask NAME WORD" it pings NAME and forwards the reply to the user.
AGENT_SCRIPT = """
echo "$CASTCTL_ACTOR" >> launches
while read -r prompt; do
  castctl inbox -o tsv | while read -r id from verb word more; do
    echo "$CASTCTL_ACTOR $verb $word" >> received
    case $verb in
      ask) castctl send "$word" "ping $more" ;;
      ping) castctl send "$from" --reply-to "$id" "pong $word" ;;
      pong) castctl send user "$from answered $word" ;;
    esac
  done
done
"""


class Cluster:
    def __init__(self):
        self.root, self.api = create_temp_directory(), None
        self.log = (self.root / "log").open("w")
        self.run_command("openssl", "genrsa", "-out", "accounts.key", "2048")
        users = {"admin": "system:masters", "node": "nodes", "user": "users"}
        (self.root / "tokens.csv").write_text(
            "".join(f"{user}-token,{user},{user},{user_group}\n" for user, user_group in users.items())
        )
        self.admin, self.node, self.user = map(self.write_kubeconfig, users)
        self.etcd = self.spawn("etcd", "--data-dir=etcd", "--logger=zap", "--log-level=error")
        self.start()
        self.kubectl("apply", "-f", "-", stdin=self.run_command(os.environ["CASTCTL_BIN"], "crds").stdout)
        wait_until(lambda: self.kubectl("get", "castctl,messages", code=None).returncode == 0, "the kinds to be served")

    def run_command(self, *argv, code=0, stdin=""):
        result = subprocess.run(argv, cwd=self.root, input=stdin, capture_output=True, text=True, timeout=4 * TIMEOUT)
        assert code in (None, result.returncode), f"{argv} exited {result.returncode}:\n{result.stdout}{result.stderr}"
        return result

    def spawn(self, program, *args):
        return subprocess.Popen([BIN / program, *args], cwd=self.root, stdout=self.log, stderr=self.log)

    def write_kubeconfig(self, user):
        server = {"server": f"https://127.0.0.1:{PORT}", "certificate-authority": "certs/apiserver.crt"}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": user, "user": {"token": f"{user}-token"}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": user}}],
        }
        path = self.root / f"{user}.json"
        path.write_text(json.dumps(config))
        return path

    def start(self):
        self.api = self.spawn(
            "kube-apiserver",
            "--etcd-servers=http://127.0.0.1:2379",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            f"--secure-port={PORT}",
            "--cert-dir=certs",
            "--shutdown-watch-termination-grace-period=1s",
            "--shutdown-send-retry-after",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-cluster-ip-range=10.0.0.0/24",
            "--service-account-issuer=https://localhost",
            "--service-account-key-file=accounts.key",
            "--service-account-signing-key-file=accounts.key",
        )
        wait_until(lambda: self.kubectl("get", "--raw=/readyz", code=None).returncode == 0, "the API server")

    def stop(self, signal_number=signal.SIGKILL):
        self.api.send_signal(signal_number)
        self.api.wait()

    def kubectl(self, *args, **options):
        return self.run_command(BIN / "kubectl", "--kubeconfig", self.admin, "--cache-dir=cache", *args, **options)

    def close(self):
        self.stop()
        self.etcd.kill()
        self.etcd.wait()
        self.log.close()
        shutil.rmtree(self.root)


class Node(Machine):
    def __init__(self, team, name, *flags):
        super().__init__(create_temp_directory(), team.model)
        self.name, self.controller = name, None
        self.flags = ["--kubeconfig", team.cluster.node, "--node", name, "--namespace", team.name, *flags]

    def start(self):
        with (self.root / "log").open("a") as log:
            argv = [self.castctl, "controller", "run", *self.flags]
            self.controller = subprocess.Popen(argv, env=self.env, cwd="/", stdout=log, stderr=log)

    def kill(self):
        self.controller.send_signal(signal.SIGKILL)
        self.controller.wait()

    def get_agent_pids(self):
        """Maps actor name to pid for each running agent in the node's local store."""
        actors = self.json("get", "actors")["items"]
        return {actor["metadata"]["name"]: actor["status"]["pid"] for actor in actors if "pid" in actor["status"]}

    def list_non_controller_processes(self):
        """Maps pid to command line for each process of this node except the controller."""
        return {pid: command_line for pid, command_line in self.list_processes().items() if pid != self.controller.pid}


class Team:
    """One namespace, its nodes, and a client machine that is not a node."""

    def __init__(self, cluster, model, name):
        self.cluster, self.model, self.name, self.nodes = cluster, model, name, []
        self.client = Machine(create_temp_directory(), model)
        self.create_namespace(name)

    def create_namespace(self, namespace):
        self.cluster.kubectl("create", "namespace", namespace)
        for role in ["node", "user"]:
            binding = ["rolebinding", role, f"--clusterrole=castctl-{role}", f"--group={role}s"]
            self.cluster.kubectl("-n", namespace, "create", *binding)

    def add_node(self, name, *flags, start=True):
        self.nodes.append(Node(self, name, *flags))
        if start:
            self.nodes[-1].start()
            wait_until(lambda: name in [node["name"] for node in self.json("nodes")["items"]], f"node {name} to report")
        return self.nodes[-1]

    def kubectl(self, *args, **options):
        return self.cluster.kubectl("-n", self.name, *args, **options)

    def run(self, *args, **options):
        return self.client.run("--kubeconfig", self.cluster.user, "-n", self.name, *args, **options)

    def json(self, *args, **options):
        return json.loads(self.run(*args, "-o", "json", **options).stdout)

    def build_group(self, **spec):
        defaults = {"runtime": "custom", "command": ["sh", "-c", AGENT_SCRIPT]}
        return build_manifest(
            "Group", self.name, **{"workspace": str(self.client.workspace), "defaults": defaults, **spec}
        )

    def apply(self, *manifests, flags=("--wait",), code=0):
        self.client.write_manifests(*manifests)
        return self.run("apply", "-f", "team.yaml", f"--timeout={4 * TIMEOUT}s", *flags, code=code)

    def apply_with_kubectl(self, *manifests):
        """Applies with kubectl, which skips castctl's client-side validation."""
        self.kubectl("apply", "-f", "-", stdin=json.dumps({"apiVersion": "v1", "kind": "List", "items": manifests}))

    def get_objects(self, kind):
        """Returns the API server's objects of `kind`, by name."""
        return {
            item["metadata"]["name"]: item
            for item in json.loads(self.kubectl("get", kind, "-o", "json").stdout)["items"]
        }

    def get_placements(self):
        """Maps each Actor's name to its node and pid."""
        return {
            name: (actor["status"].get("node"), actor["status"].get("pid"))
            for name, actor in self.get_objects("actors").items()
        }

    def wait_for_reason(self, name, reason, kind="actors", condition="Ready"):
        def find_condition():
            conditions = self.get_objects(kind).get(name, {}).get("status", {}).get("conditions", [])
            return next(
                (entry for entry in conditions if (entry["type"], entry["reason"]) == (condition, reason)), None
            )

        return wait_until(find_condition, f"{name} to be {reason}")

    def read_lines(self, file):
        path = self.client.workspace / file
        return path.read_text().splitlines() if path.exists() else []

    def format_report(self):
        commands = [("get", "castctl", "-o", "wide"), ("get", "messages,leases,events")]
        parts = [self.kubectl(*command, code=None).stdout[-4000:] for command in commands]
        logs = [(node.name, node.root / "log") for node in self.nodes]
        return "\n".join(parts + [f"Node {name}:\n{log.read_text()[-4000:]}" for name, log in logs if log.exists()])

    def close(self):
        for machine in [*self.nodes, self.client]:
            machine.close()
        for node in self.nodes:
            if node.controller:
                node.controller.wait()
