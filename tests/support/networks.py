"""Several hosts on this machine, in namespaces that reach nothing but each other."""

import shutil
import subprocess

from clusters import Logged

HUB = "10.7.0.1"
IPV6_PREFIX = "fd07::"
SPACES = ["--net", "--uts", "--mount"]


def can_make_networks():
    probe = ["unshare", "--map-root-user", *SPACES, "sh", "-ec"]
    script = "ip link add name hub type bridge; ip link add type veth; nft add table inet cut"
    return shutil.which("nft") and subprocess.run([*probe, script]).returncode == 0


class Network:
    """A hub, and machines around it. Each is the command that runs another there."""

    def __init__(self, gradwell, as_root=False, ipv6=False):
        """`as_root` is for programs that change their groups, as no user namespace allows."""
        self.gradwell = gradwell
        self.ipv6 = ipv6
        self.user = [] if as_root else ["--preserve-credentials", "--user"]
        self.hub, _ = self.hold("unshare", *([] if as_root else ["--map-root-user"]))
        self.shell(
            self.hub,
            "hostname hub; ip link set lo up; ip link add name hub type bridge;"
            f"{self.assignment(IPV6_PREFIX + '1' if ipv6 else HUB, 'hub')}; ip link set hub up",
        )
        self.machines = {}

    def hold(self, *unshare):
        script = "echo made; exec sleep 100000"
        holder = Logged(self.gradwell, *unshare, *SPACES, "sh", "-c", script)
        holder.says("made")
        enter = ["nsenter", *self.user, *SPACES, f"--target={holder.pid}"]
        return [*enter, "env", f"--chdir={self.gradwell.directory}"], holder.pid

    @staticmethod
    def shell(enter, script):
        subprocess.run([*enter, "sh", "-ec", script], check=True)

    def next_address(self):
        return f"{IPV6_PREFIX if self.ipv6 else '10.7.0.'}{len(self.machines) + 2}"

    def assignment(self, address, card):
        if self.ipv6:
            return f"ip address add {address}/64 dev {card} nodad"
        return f"ip address add {address}/24 dev {card}"

    def add_machine(self, name=None):
        address, card = self.next_address(), f"host{len(self.machines) + 2}"
        enter, pid = self.hold(*self.hub, "unshare")
        self.machines[address] = enter
        self.shell(
            self.hub,
            f"ip link add name {card} type veth peer name eth0 netns {pid};"
            f"ip link set {card} master hub up",
        )
        self.shell(
            enter,
            f"hostname {name or card}; ip link set lo up;"
            f"{self.assignment(address, 'eth0')}; ip link set eth0 up",
        )
        return enter

    def set_names(self, enter, addresses):
        """Gives one machine an /etc/hosts of its own, from names to addresses."""
        lines = [f"{address} {name}" for name, address in addresses.items()]
        path = self.gradwell.write(
            f"hosts-{id(enter)}", "\n".join(["127.0.0.1 localhost", *lines, ""])
        )
        self.shell(enter, f"mount --bind {path} /etc/hosts")

    def drop(self, machine, incoming=""):
        chain = "chain input { type filter hook input priority 0; " + incoming + " drop; }"
        self.shell(self.machines[machine], f"echo 'table inet cut {{ {chain}; }}' | nft -f -")

    def heal(self, machine):
        self.shell(self.machines[machine], "nft flush ruleset")

    def unplug(self, machine):
        self.shell(self.machines[machine], "ip link set eth0 down")
