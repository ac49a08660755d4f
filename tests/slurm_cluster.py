"""A Slurm cluster on this machine, with its own key, settings, folders and ports on 127.0.0.1. It needs root.

Each daemon has a namespace of processes to itself. Killing that kills all that runs there, as a power cut would.
"""

import os
import secrets
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

from mpi_jobs import unavailable

NODES = ("a", "b", "c", "d", "e")
# Times are as short as a busy machine allows. A requeued job waits until its last credential has expired.
SETTINGS = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={port}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket={folder}/munge.socket,cred_expire=5
StateSaveLocation={folder}/state
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdSpoolDir={folder}/%n
SlurmdPidFile={folder}/%n.pid
TmpFS={folder}/%n
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
SlurmdParameters=config_overrides
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdTimeout=12
KillWait=2
PartitionName=all Nodes=ALL Default=YES
"""
# The shell stays as the namespace's first process, to collect those that lose their parents.
ON_ITS_OWN_HOST = [
    *["unshare", "--pid", "--uts", "--mount-proc", "--kill-child", "sh", "-c"],
    'hostname localhost && mount -t tmpfs tmpfs /dev/shm && { "$@" & wait; }',
    "host",
]


def wait_until(condition, explain, seconds=240):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, explain()
        time.sleep(0.2)
    return result


class Cluster:
    def __init__(self, folder, stack):
        self._folder, self._stack, self._daemons = folder, stack, {}
        self.environment = {"SLURM_CONF": str(folder / "slurm.conf")}

    def start(self, name, *command):
        with open(self._folder / f"{name}.log", "w") as log:
            pipes = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            self._daemons[name] = subprocess.Popen(
                [*ON_ITS_OWN_HOST, *command], env=os.environ | self.environment, **pipes
            )
        self._stack.callback(self.kill, name)

    def kill(self, name):
        self._daemons[name].kill()
        self._daemons[name].wait()

    def call(self, *command, cwd=None, **environment):
        """Run one of Slurm's commands, and give what it prints."""
        environment = os.environ | self.environment | environment
        result = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, timeout=60)
        assert result.returncode == 0, result.stderr + self.logs()
        return result.stdout.strip()

    def job(self, number):
        """Slurm's record of a job, such as its JobState and Restarts."""
        return dict(word.partition("=")[::2] for word in self.call("scontrol", "show", "job", number).split())

    def logs(self):
        return "".join(f"\n{path.name}:\n{path.read_text()[-1500:]}" for path in sorted(self._folder.glob("*.log")))


@contextmanager
def slurm_cluster():
    if os.geteuid() or not all(map(shutil.which, ["munged", "slurmctld", "slurmd", "sbatch"])):
        unavailable("it takes root, and Debian's munge, slurmctld, slurmd and slurm-client")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))  # A socket's path must be short.
        folder.chmod(0o755)
        cluster, (port, *ports) = Cluster(folder, stack), _free_ports(1 + len(NODES))
        nodes = [
            f"NodeName={name} NodeHostname=localhost NodeAddr=127.0.0.1 Port={own} CPUs=8\n"
            for name, own in zip(NODES, ports, strict=True)
        ]
        (folder / "slurm.conf").write_text("".join(nodes) + SETTINGS.format(folder=folder, port=port))
        (folder / "munge.key").touch(0o600)
        (folder / "munge.key").write_bytes(secrets.token_bytes(128))
        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
        cluster.start("munged", "munged", "--foreground", f"--socket={folder}/munge.socket", *files)
        wait_until((folder / "munge.socket").exists, cluster.logs, 20)
        cluster.start("slurmctld", "slurmctld", "-D")
        for name in NODES:
            (folder / name).mkdir()
            cluster.start(name, "slurmd", "-D", "-N", name)
        wait_until(lambda: cluster.call("sinfo", "-h", "-o", "%t %D") == f"idle {len(NODES)}", cluster.logs, 30)
        yield cluster


def _free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]
