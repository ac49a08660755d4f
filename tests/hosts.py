"""Hosts on one machine: network namespaces that are joined to each other and to nothing else. It needs root.

As a script, it runs a command on one rank of each of two hosts, over a link of some speed:

    python tests/hosts.py 1gbit demitasse scale --net resnet50 --threads 1
"""

import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

DEVICE = "wire"
# UCX would otherwise notice that the hosts share a kernel, and use its memory.
OVER_TCP = {"UCX_TLS": "tcp,self", "UCX_NET_DEVICES": DEVICE, "FI_TCP_IFACE": DEVICE}
_SUBNET = "10.213.0"


class Hosts:
    """Hosts that are named by their addresses. `stack` removes them, and ends whatever still runs on them."""

    def __init__(self, count, stack):
        self._stack, self._prefix = stack, f"demitasse-{os.getpid()}-"
        self.names = [f"{_SUBNET}.{index + 1}" for index in range(count)]
        for name in self.names:
            self._add_namespace(name)
        self._shell = Path(stack.enter_context(tempfile.TemporaryDirectory()), "enter")
        """Stands in for ssh."""
        enter = f'host=$1; shift; exec ip netns exec {self._prefix}$host unshare --uts sh -c "hostname $host; exec $*"'
        self._shell.write_text(f'#!/bin/sh\nwhile [ "${{1#-}}" != "$1" ]; do shift; done\n{enter}\n')
        self._shell.chmod(0o755)

    def mpirun(self, launcher, ranks):
        """The start of a command line for MPICH's launcher on the first host, with so many ranks on each host."""
        first = self.names[0]
        hosts = ",".join(f"{name}:{count}" for name, count in zip(self.names, ranks, strict=True))
        options = ["-launcher", "ssh", "-launcher-exec", self._shell, "-localhost", first, "-hosts", hosts]
        named = ["unshare", "--uts", "sh", "-c", f'hostname {first}; exec "$@"', "sh"]
        return ["ip", "netns", "exec", self._prefix + first, *named, launcher, *options, "-n", str(sum(ranks))]

    def bytes_sent(self, name):
        return int(self._run(name, f"cat /sys/class/net/{DEVICE}/statistics/tx_bytes"))

    def retransmissions(self, name):
        fields, values = (line.split() for line in self._run(name, "grep ^Tcp: /proc/net/snmp").splitlines())
        return int(values[fields.index("RetransSegs")])

    def round_trips(self, name):
        """The seconds that TCP remembers for each other host, from connections that have closed."""
        others = (line for line in self._run(name, "ip tcp_metrics").splitlines() if line.split()[0] in self.names)
        return [
            int(found[1]) / 1e6
            for line in others
            if line.split()[0] != name and (found := re.search(r" rtt (\d+)us", line))
        ]

    def processes(self, name):
        return list(map(int, _call(f"ip netns pids {self._prefix}{name}").split()))

    def commands(self, name):
        """The names of the programs that run on a host."""
        names = []
        for process in self.processes(name):
            with suppress(OSError):  # It has just ended.
                names.append(Path(f"/proc/{process}/comm").read_text().strip())
        return names

    def cut(self, name):
        """Disconnect a host at the switch. Nobody is told: its packets just vanish."""
        self._run("switch", f"ip link set dev port{self.names.index(name)} nomaster")

    def join_directly(self, rate):
        first, second = self.names
        self._run(first, f"ip link add name {DEVICE} type veth peer name {DEVICE} netns {self._prefix}{second}")
        self._bring_up()
        for name in self.names if rate else []:
            self._run(name, f"tc qdisc add dev {DEVICE} root tbf rate {rate} burst 128kb latency 50ms")

    def join_by_switch(self, delay, loss):
        self._add_namespace("switch")
        self._run("switch", "ip link add name switch up type bridge")
        wires = [sys.executable, Path(__file__).with_name("bad_wires.py"), *map(str, (len(self.names), delay, loss))]
        relay = subprocess.Popen(["ip", "netns", "exec", f"{self._prefix}switch", *wires], stdout=subprocess.PIPE)
        self._stack.enter_context(relay)
        self._stack.callback(relay.kill)
        if not relay.stdout.readline():
            raise OSError("cannot make tap devices")
        for index, name in enumerate(self.names):
            self._run("switch", f"ip link set dev port{index} master switch up")
            self._run("switch", f"ip link set dev plug{index} netns {self._prefix}{name} name {DEVICE}")
        self._bring_up()
        for name in self.names:  # A lost packet would otherwise cost 200 ms.
            self._run(name, f"ip route replace {_SUBNET}.0/24 dev {DEVICE} rto_min 20ms")

    def _bring_up(self):
        for name in self.names:
            self._run(name, f"ip address add {name}/24 dev {DEVICE}")
            self._run(name, "ip link set dev lo up")
            self._run(name, f"ip link set dev {DEVICE} up")
        for _ in range(100):  # UCX ignores a device until the kernel has noticed its carrier.
            if not any("state DOWN" in self._run(name, f"ip link show dev {DEVICE}") for name in self.names):
                break
            time.sleep(0.05)

    def _add_namespace(self, name):
        _call(f"ip netns add {self._prefix}{name}")
        self._stack.callback(self._remove_namespace, name)

    def _remove_namespace(self, name):
        for process in self.processes(name):
            with suppress(ProcessLookupError):
                os.kill(process, signal.SIGKILL)
        _call(f"ip netns delete {self._prefix}{name}")

    def _run(self, name, line):
        return _call(f"ip netns exec {self._prefix}{name} {line}")


@contextmanager
def two_hosts(rate=None):
    """Two hosts on one cable. `rate` limits each direction, in the words of tc, such as "100mbit"."""
    with ExitStack() as stack:
        hosts = Hosts(2, stack)
        hosts.join_directly(rate)
        yield hosts


@contextmanager
def switched_hosts(count, *, delay, loss):
    """Hosts on a switch. Each cable delays packets by `delay` seconds and loses the share `loss`, either way."""
    with ExitStack() as stack:
        hosts = Hosts(count, stack)
        hosts.join_by_switch(delay, loss)
        yield hosts


@contextmanager
def if_possible(hosts):
    """Enter one of the contexts above, or skip the test where that is not allowed."""
    from mpi_jobs import unavailable  # The script needs no pytest.

    with ExitStack() as stack:
        try:
            made = stack.enter_context(hosts)
        except (OSError, subprocess.CalledProcessError) as error:
            unavailable(f"cannot make network namespaces: {error}")
        yield made


def _call(line):
    return subprocess.run(line.split(), check=True, capture_output=True, text=True, timeout=20).stdout


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # The namespaces would outlive the process.
    with two_hosts(sys.argv[1]) as made:
        mpirun = made.mpirun(Path(sys.executable).with_name("mpirun"), (1, 1))
        sys.exit(subprocess.run([*mpirun, *sys.argv[2:]], env=os.environ | OVER_TCP).returncode)
