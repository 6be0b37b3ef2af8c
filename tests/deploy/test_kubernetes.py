"""The manifests go through a real API server, and what it stored then runs as processes."""

import base64
import json
import re
import shutil
import signal
import subprocess
from pathlib import Path

from clusters import Cluster, Etcd, Logged, until
from networks import HUB

DEPLOY = Path(__file__).resolve().parents[2] / "deploy"


def admitted_objects(gradwell, network):
    shutil.copytree(
        DEPLOY / "kubernetes", gradwell.directory / "manifests", ignore=lambda *_: ["secrets"]
    )
    subprocess.run([DEPLOY / "make-secrets", gradwell.directory / "manifests/secrets"], check=True)
    etcd = Etcd(gradwell, enter=network.hub).start()
    key = gradwell.directory / "accounts.key"
    subprocess.run(["openssl", "genrsa", "-out", key], check=True)
    Logged(
        gradwell,
        *network.hub,
        "kube-apiserver",
        f"--etcd-servers=http://{etcd.endpoint}",
        "--bind-address=127.0.0.1",
        f"--advertise-address={HUB}",
        "--cert-dir=api",
        "--token-auth-file=" + gradwell.write("users.csv", "test,test,1,system:masters\n"),
        "--service-account-issuer=test",
        f"--service-account-key-file={key}",
        f"--service-account-signing-key-file={key}",
        "--service-cluster-ip-range=10.96.0.0/24",
    )

    def kubectl(*arguments):
        server = ["--server=https://127.0.0.1:6443", "--insecure-skip-tls-verify", "--token=test"]
        own = ["--kubeconfig=" + gradwell.write("kubeconfig", ""), "--cache-dir=cache"]
        command = [*network.hub, "kubectl", *server, *own, *arguments]
        return subprocess.run(command, capture_output=True, text=True)

    until(lambda: kubectl("get", "--raw=/readyz").returncode == 0)
    # A pod that the restricted security standard would refuse gives a warning here.
    strictly = ["--server-side", "--validate=strict", "--warnings-as-errors"]
    applied = kubectl("apply", "--kustomize=manifests", *strictly, "--output=json")
    assert applied.returncode == 0, applied.stderr
    resized = kubectl(
        "patch",
        "--namespace=gradwell",
        "job/trainer",
        '--patch={"spec": {"parallelism": 5, "suspend": false}}',
    )
    assert resized.returncode == 0, resized.stderr
    return {
        (each["kind"], each["metadata"]["name"]): each
        for each in json.loads(applied.stdout)["items"]
    }


class Pod:
    """As much of a kubelet's work as the manifests call for, with no container."""

    def __init__(self, network, objects, name, spec):
        self.network, self.gradwell = network, network.gradwell
        self.name, self.address = name, network.next_address()
        self.enter = network.add_machine(name)
        [self.container] = spec["containers"]
        fields = {
            "metadata.name": name,
            "status.podIP": self.address,
            "spec.nodeName": f"node-{name}",
        }
        self.variables = {}
        for source in self.container.get("envFrom", []):
            self.variables |= objects["ConfigMap", source["configMapRef"]["name"]]["data"]
        for each in self.container.get("env", []):
            self.variables[each["name"]] = fields[each["valueFrom"]["fieldRef"]["fieldPath"]]

        network.shell(self.enter, "mount -t tmpfs none /mnt")
        volumes = {volume["name"]: volume for volume in spec["volumes"]}
        for mount in self.container["volumeMounts"]:
            volume = volumes.get(mount["name"], {})
            claim = volume.get("persistentVolumeClaim", {}).get("claimName")
            assert not claim or ("PersistentVolumeClaim", claim) in objects
            source = self.gradwell.directory / (claim or f"{name}-{mount['name']}")
            source.mkdir(exist_ok=True)
            if "secret" in volume:
                for file, data in objects["Secret", volume["secret"]["secretName"]]["data"].items():
                    (source / file).write_bytes(base64.b64decode(data))
            network.shell(self.enter, f"mount --mkdir --bind {source} {mount['mountPath']}")

    def inside(self):
        return [*self.enter, *(f"{name}={value}" for name, value in self.variables.items())]

    def start(self):
        words = self.container["command"]
        command = [
            re.sub(r"\$\((\w+)\)", lambda name: self.variables[name[1]], each) for each in words
        ]
        self.process = Logged(self.gradwell, *self.inside(), *command)

    def passes(self, probe):
        assert self.process.process.poll() is None, self.process.log
        ports = {port["name"]: port["containerPort"] for port in self.container["ports"]}
        get = self.container[probe]["httpGet"]
        url = f"http://{self.address}:{ports[get['port']]}{get['path']}"
        curl = ["curl", "--fail", "--silent", "--noproxy", "*", "--max-time", "5", url]
        return subprocess.run([*self.network.hub, *curl], capture_output=True).returncode == 0


def test_the_manifests_are_admitted_and_train_a_model(gradwell, network, shop):
    objects = admitted_objects(gradwell, network)
    pods = {}
    for (kind, name), each in objects.items():
        if kind in ["StatefulSet", "Deployment", "Job"]:
            count = each["spec"].get("replicas") or each["spec"]["parallelism"]
            spec = each["spec"]["template"]["spec"]
            count += name == "server"  # For a rolling update.
            pods[name] = [Pod(network, objects, f"{name}-{i}", spec) for i in range(count)]
    names = {f"{pod.name}.etcd.gradwell.svc.cluster.local": pod.address for pod in pods["etcd"]}
    for enter in network.machines.values():
        network.set_names(enter, names)
    gradwell.write("shared/train.csv", shop)

    surge = pods["server"].pop()
    daemons = pods["master"] + pods["server"]
    for pod in daemons:
        pod.start()
    until(lambda: all(pod.passes("livenessProbe") for pod in daemons))
    assert not any(pod.passes("readinessProbe") for pod in daemons)
    for pod in pods["etcd"]:
        pod.start()
    until(lambda: all(pod.passes("readinessProbe") for pod in daemons + pods["etcd"]))
    for pod in pods["trainer"]:
        pod.start()

    cluster = Cluster(gradwell, surge.variables["GRADWELL_CLUSTER"], surge.inside())
    cluster.until(lambda status: status["trainers"])
    surge.start()
    until(lambda: surge.passes("readinessProbe"))
    pods["server"][0].process.send(signal.SIGTERM)
    pods["server"][0].process.ends(143)
    for pod in pods["trainer"]:
        pod.process.ends()

    status = cluster.until(lambda status: status["healthy"])
    assert {server["host"] for server in status["servers"]} == {f"node-server-{i}" for i in "123"}
    assert status["checkpoints"]["generation"] == 0
    assert list(gradwell.directory.glob("shared/checkpoints/checkpoint-*"))
    scores = gradwell.run("predict", "shared/model.safetensors", "shared/train.csv").stdout.split()
    right = sum(
        (float(p) > 0.5) == (row[-1] == "yes") for p, row in zip(scores, shop[1:], strict=True)
    )
    assert right > 0.85 * len(scores)
