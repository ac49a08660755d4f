"""Two hosts on one machine: network namespaces that are joined to each other and to nothing else. It needs root.

As a script, it runs a command on one rank of each, over a link of some speed:

    python tests/two_hosts.py 1gbit demitasse scale --net resnet50 --threads 1
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

ADDRESSES = ("10.213.0.1", "10.213.0.2")
DEVICE = "wire"
# UCX would otherwise notice that the hosts share a kernel, and use its memory.
OVER_TCP = {"UCX_TLS": "tcp,self", "UCX_NET_DEVICES": DEVICE, "FI_TCP_IFACE": DEVICE}


class Hosts:
    def __init__(self, folder):
        self.names = [f"demitasse-{os.getpid()}-{address}" for address in ADDRESSES]
        self.shell = Path(folder, "enter")
        """Stands in for ssh."""
        enter = f'host=$1; shift; exec ip netns exec demitasse-{os.getpid()}-$host sh -c "$*"'
        self.shell.write_text(f'#!/bin/sh\nwhile [ "${{1#-}}" != "$1" ]; do shift; done\n{enter}\n')
        self.shell.chmod(0o755)

    def mpirun(self, launcher, ranks):
        """The start of a command line for MPICH's launcher, with so many ranks on each host."""
        hosts = ",".join(f"{address}:{count}" for address, count in zip(ADDRESSES, ranks, strict=True))
        options = ["-launcher", "ssh", "-launcher-exec", self.shell, "-localhost", ADDRESSES[0], "-hosts", hosts]
        return ["ip", "netns", "exec", self.names[0], launcher, *options, "-n", str(sum(ranks))]

    def bytes_sent(self):
        return int(_call(f"ip netns exec {self.names[0]} cat /sys/class/net/{DEVICE}/statistics/tx_bytes"))


@contextmanager
def two_hosts(rate=None):
    """`rate` limits each direction, in the words of tc, such as "100mbit"."""
    with ExitStack() as stack:
        hosts = Hosts(stack.enter_context(tempfile.TemporaryDirectory()))
        for name in hosts.names:
            _call(f"ip netns add {name}")
            stack.callback(_call, f"ip netns delete {name}")
        _call(f"ip -n {hosts.names[0]} link add name {DEVICE} type veth peer name {DEVICE} netns {hosts.names[1]}")
        for name, address in zip(hosts.names, ADDRESSES, strict=True):
            _call(f"ip -n {name} address add {address}/30 dev {DEVICE}")
            _call(f"ip -n {name} link set dev lo up")
            _call(f"ip -n {name} link set dev {DEVICE} up")
            if rate:
                _call(f"tc -n {name} qdisc add dev {DEVICE} root tbf rate {rate} burst 128kb latency 50ms")
        for _ in range(100):  # UCX ignores a device until the kernel has noticed its carrier.
            if all(b"state UP" in _call(f"ip -n {name} link show dev {DEVICE}") for name in hosts.names):
                break
            time.sleep(0.05)
        yield hosts


def _call(line):
    return subprocess.run(line.split(), check=True, capture_output=True, timeout=20).stdout


if __name__ == "__main__":
    with two_hosts(sys.argv[1]) as made:
        mpirun = made.mpirun(Path(sys.executable).with_name("mpirun"), (1, 1))
        sys.exit(subprocess.run([*mpirun, *sys.argv[2:]], env=os.environ | OVER_TCP).returncode)
