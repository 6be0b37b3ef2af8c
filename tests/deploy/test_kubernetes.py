"""The manifests go through a real API server, and what it stored then runs as processes."""

import json
import signal
import subprocess

from clusters import Cluster, Etcd, Logged, until
from networks import HUB
from pods import copy_manifests, pods_of


def admitted_objects(gradwell, network):
    copy_manifests(gradwell)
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


def test_the_manifests_are_admitted_and_train_a_model(gradwell, network, shop):
    objects = admitted_objects(gradwell, network)
    pods = pods_of(network, objects, extra_servers=1)  # For a rolling update.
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
