"""The scripts of docs/clusters.md, read from that page, under a real Slurm and real launchers."""

import os
import re
import select
import shlex
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from fuzzing import LONG
from mpi_jobs import LOOPBACK, OPEN_MPI_LIBRARY, TRAIN, finish, mpich, open_mpi, started, succeed
from slurm_cluster import slurm_cluster, wait_until
from training_files import NET, write_project, write_solver

from demitasse.nets.run_folder import read_run
from demitasse.proto import read_weights
from demitasse.tools.main import train

pytestmark = pytest.mark.cluster

PAGE = Path(__file__).resolve().parents[2] / "docs/clusters.md"
LIBRARIES = {"mpich": ("pmi2", {}), "open-mpi": ("pmix", OPEN_MPI_LIBRARY)}
"""For each, the --mpi of srun, and the environment."""
BATCH, ITERATIONS = 8, 100
BRAKE = """
import os, signal, time, caffe

class Brake(caffe.Layer):
    "While the file `slow` exists, a run lasts for minutes and needs no processor. The file `kill-N` kills rank N."

    def reshape(self, bottom, top):
        pass

    def forward(self, bottom, top):
        if os.path.exists(order := f"kill-{caffe.solver_rank()}"):
            os.remove(order)
            os.kill(os.getpid(), signal.SIGKILL)
        if os.path.exists("slow"):
            time.sleep(1)
"""
BRAKE_LAYER = """layer { name: "brake" type: "Python" bottom: "label" include { phase: TRAIN }
  python_param { module: "brake" layer: "Brake" } }"""

SSH = """#!/bin/sh
while [ "${1#-}" != "$1" ]; do shift; done
[ -e "FOLDER/dead-$1" ] && exit 255
export TMPDIR=$(mktemp -d)
shift
sh -c "$*"
status=$?
rm -r "$TMPDIR"
exit $status
"""
"""Stands in for ssh: it runs the command here, unless the host is marked as dead."""


@pytest.fixture(autouse=True)
def _environment(monkeypatch):
    mpich(), open_mpi()
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONPATH", ".", prepend=os.pathsep)
    # MPICH's UCX cannot use TCP on the loopback device, but its libfabric can.
    for name, value in (LOOPBACK | {"MPIR_CVAR_CH4_NETMOD": "ofi", "FI_PROVIDER": "tcp"}).items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def slurm():
    with slurm_cluster() as cluster:
        yield cluster


def from_manual(heading, changes=()):
    """The first script after a heading, with some words replaced."""
    script = re.search(rf"^#+ {heading}\n.*?^```\w+\n(.*?)^```", PAGE.read_text(), re.DOTALL | re.MULTILINE)[1]
    for old, new in dict(changes).items():
        assert script.count(old) == 1, old
        script = script.replace(old, new)
    return script


class Project:
    """A folder with the files that the manual's scripts name. Its runs are slow until `hurry`."""

    def __init__(self, name, settings="", **changes):
        self.folder = folder = Path(name)
        write_project(folder)
        (folder / "brake.py").write_text(BRAKE)
        (folder / "net.prototxt").write_text(NET + BRAKE_LAYER)
        settings += f" max_iter: {ITERATIONS} display: 20 test_interval: 50 sync_bn: true"
        write_solver(settings, folder / "solver.prototxt", **{"base_lr": 1e-4} | changes)
        (folder / "slow").touch()

    def hurry(self):
        (self.folder / "slow").unlink()

    def log(self):
        return "".join(path.read_text() for path in self.folder.glob("*.out"))

    def wait_for(self, pattern):
        wait_until(lambda: self.has_ended() or re.search(pattern, self.log()), self.log)
        found = re.search(pattern, self.log())
        assert found, self.log()
        return found

    def starts(self):
        """The number of ranks, at each start of training."""
        return [int(count) for count in re.findall(r"in batches of (\d+) x", self.log())]

    def check_result(self, undisturbed):
        """It went on from a snapshot that the clock asked for, and ended as one process does."""
        assert int(self.wait_for(r"Resuming at iteration (\d+)")[1]) >= int(self.wait_for(r"saved .*_iter_(\d+)")[1])
        resumed = read_weights(self.folder / "run/final.caffemodel")
        for name, blobs in undisturbed.items():
            for ours, theirs in zip(resumed[name], blobs, strict=True):
                np.testing.assert_allclose(ours.data, theirs.data, rtol=1e-4, atol=1e-5)  # The order of sums differs.
        reports = [record["iter"] for record in read_run(self.folder / "run").metrics() if record["phase"] == "train"]
        assert reports == [*range(20, ITERATIONS + 1, 20)]


class Loop(Project):
    """The manual's loop around mpirun, with other counts. Its hosts are addresses of the loopback device."""

    HOSTS = ("127.0.0.2", "127.0.0.3", "127.0.0.4", "127.0.0.5")

    @contextmanager
    def running(self, library, hosts):
        folder = self.folder.absolute()
        changes = {"batch=1920 per_host=2": f"batch={BATCH} per_host=1", "-minutes 15": "-minutes 0.02"}
        (folder / "loop.sh").write_text(from_manual("Restarting without a scheduler", changes))
        (folder / "hosts.txt").write_text("\n".join(self.HOSTS[:hosts]))
        (folder / "bin").mkdir()
        (ssh := folder / "bin/ssh").write_text(SSH.replace("FOLDER", str(folder)))
        ssh.chmod(0o755)
        environment = {"HYDRA_LAUNCHER": "ssh", "HYDRA_LAUNCHER_EXEC": str(ssh), "HYDRA_IFACE": "lo"}
        if library == "open-mpi":
            (folder / "bin/mpirun").symlink_to(shutil.which("mpirun.openmpi"))
            environment = OPEN_MPI_LIBRARY | {"OMPI_MCA_plm_rsh_agent": str(ssh), "OMPI_MCA_plm_rsh_no_tree_spawn": "1"}
            environment |= {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
            environment |= {"OMPI_MCA_hwloc_base_binding_policy": "none"}  # Else all would take the same core.
        environment["PATH"] = f"{folder / 'bin'}:{os.environ['PATH']}"
        with open(folder / "loop.out", "w") as log:
            options = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log, "start_new_session": True}
            self.shell = subprocess.Popen(["bash", "loop.sh"], cwd=folder, env=os.environ | environment, **options)
        try:
            yield self
        finally:
            if not self.has_ended():
                os.killpg(self.shell.pid, signal.SIGTERM)
                self.shell.wait(30)

    def has_ended(self):
        return self.shell.poll() is not None


class Job(Project):
    """The manual's Slurm script, submitted with other counts."""

    def submit(self, slurm, library, nodes, *flags, per_node=1, minutes=15):
        interface, environment = LIBRARIES[library]
        changes = {
            "--nodes=12-16 --mincpus=64": f"--nodes={nodes} --mincpus={2 * per_node}",
            "batch=1920 per_node=2 cores=32": f"batch={BATCH} per_node={per_node} cores=2",
            "--snapshot-minutes 15": f"--snapshot-minutes {minutes}",
            "--mpi=pmix": f"--mpi={interface}",
        }
        (self.folder / "job.sh").write_text(from_manual("Slurm", changes))
        self.slurm = slurm
        self.number = slurm.call("sbatch", "--parsable", *flags, "job.sh", cwd=self.folder, **environment)
        return self

    def limit(self, time):
        self.slurm.call("scontrol", "update", f"JobId={self.number}", f"TimeLimit={time}")

    def outcome(self):
        """The state in which the job has left the queue, and how often it was requeued."""
        wait_until(self.has_ended, lambda: self.log() + self.slurm.logs())
        job = self.slurm.job(self.number)
        return job["JobState"], int(job["Restarts"])

    def has_ended(self):
        """A job that goes on passes through many states, such as SIGNALING at its time limit's warning."""
        return self.slurm.job(self.number)["JobState"] in ("COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "NODE_FAIL")


@pytest.fixture
def undisturbed(monkeypatch):
    """The weights that one process reaches."""
    Project("whole").hurry()
    with monkeypatch.context() as patch:
        patch.chdir("whole")
        patch.syspath_prepend(os.getcwd())
        assert train(["--solver", "solver.prototxt", "--global-batch", str(BATCH), "--out", "run"]) == 0
    return read_weights("whole/run/final.caffemodel")


def test_the_time_limit_leaves_a_snapshot_and_the_requeued_job_ends_as_an_undisturbed_one(slurm):
    jobs = [Job(library).submit(slurm, library, 2) for library in LIBRARIES]
    for job in jobs:
        job.wait_for("accuracy")
        job.limit("2:00")  # Slurm looks at the limits twice a minute.
    whole = Job("whole")
    whole.hurry()
    whole.submit(slurm, "mpich", 2)
    for job in jobs:
        job.wait_for("Stopped at iteration")
        job.limit("12:00:00")
        job.hurry()
    assert whole.outcome() == ("COMPLETED", 0), whole.log()
    for job in jobs:
        assert job.outcome() == ("COMPLETED", 1), job.log()
        assert job.starts() == [2, 2]
        assert job.wait_for(r"Stopped at iteration (\d+)")[1] == job.wait_for(r"Resuming at iteration (\d+)")[1]
        assert (job.folder / "run/final.caffemodel").read_bytes() == Path("whole/run/final.caffemodel").read_bytes()


@pytest.mark.parametrize("spare", ["ea", "ae"] if LONG else ["ea"])
def test_a_job_goes_on_without_a_node_that_has_died(slurm, undisturbed, spare):
    """One job has its script and rank 0 there. Each has three nodes left, which do not divide the batch."""
    jobs = [
        Job(library).submit(slurm, library, "2-4", f"--exclude={node}", minutes=0.02)
        for library, node in zip(LIBRARIES, spare, strict=True)
    ]
    for job in jobs:
        job.wait_for("saved")
    assert {slurm.job(job.number)["BatchHost"] for job in jobs} == {"a", "b"}
    slurm.kill("b")
    for job in jobs:
        wait_until(lambda job=job: slurm.job(job.number)["Restarts"] != "0", job.log)
        job.hurry()
    for job in jobs:
        assert job.outcome() == ("COMPLETED", 1), job.log()
        assert job.starts() == [4, 2]
        job.check_result(undisturbed)


def test_a_job_requeues_itself_when_a_rank_is_killed(slurm, undisturbed):
    jobs = [Job(library).submit(slurm, library, 2, minutes=0.02) for library in LIBRARIES]
    for job in jobs:
        job.wait_for("saved")
        (job.folder / "kill-1").touch()
    for job in jobs:
        job.wait_for("Resuming")
        job.hurry()
    for job in jobs:
        assert job.outcome() == ("COMPLETED", 1), job.log()
        job.check_result(undisturbed)


def test_a_job_that_fails_or_is_cancelled_is_not_requeued(slurm):
    failing = [Job(library, base_lr=1e38).submit(slurm, library, 2, per_node=2) for library in LIBRARIES]
    cancelled = Job("cancelled").submit(slurm, "mpich", 2)
    cancelled.wait_for("accuracy")
    slurm.call("scancel", cancelled.number)
    assert cancelled.outcome() == ("CANCELLED", 0)
    for job in failing:
        assert job.outcome() == ("FAILED", 0)
        assert (job.log().count("on 4 ranks on 2 hosts"), job.log().count("training diverged")) == (1, 1), job.log()


@pytest.mark.parametrize("library", LIBRARIES)
def test_srun_trains_lenet(slurm, library):
    interface, environment = LIBRARIES[library]
    command = [
        "srun",
        "-N2",
        f"--mpi={interface}",
        *TRAIN,
        "--net",
        "lenet",
        "--max-iter",
        60,
        "--seed",
        1,
        "--out",
        "a",
    ]
    assert "on 2 ranks on 2 hosts" in succeed(command, **slurm.environment | environment).out
    assert read_run("a").metrics()[-1]["accuracy"] > 0.5


@pytest.mark.parametrize("library", LIBRARIES)
def test_the_loop_goes_on_without_a_host_that_has_died(library, undisturbed):
    with Loop("loop").running(library, hosts=4) as loop:
        loop.wait_for("saved")
        Path(f"loop/dead-{loop.HOSTS[1]}").touch()
        Path("loop/kill-1").touch()
        loop.wait_for("Resuming")
        loop.hurry()
        assert loop.shell.wait(120) == 0, loop.log()
        assert loop.starts() == [4, 2]
        loop.check_result(undisturbed)


@pytest.mark.parametrize("library", LIBRARIES)
def test_the_loop_ends_after_an_error(library):
    with Loop("loop", base_lr=1e38).running(library, hosts=2) as loop:
        assert loop.shell.wait(120) != 0
        assert (loop.starts(), loop.log().count("training diverged")) == ([2], 1), loop.log()


def test_ctrl_c_ends_the_loop_with_a_snapshot():
    with Loop("loop").running("mpich", hosts=2) as loop:
        loop.wait_for("saved")
        os.killpg(loop.shell.pid, signal.SIGINT)
        loop.shell.wait(60)
        assert loop.starts() == [2]
        stopped = loop.wait_for(r"Stopped at iteration (\d+)")[1]
        assert Path(f"loop/run/tiny_iter_{stopped}.solverstate").exists()


def test_the_first_commands():
    """The installation that they begin with is that of these tests."""
    shorter = {"--net lenet": "--net lenet --max-iter 20", "--sync-bn": "--sync-bn --max-iter 20"}
    install, *commands = from_manual("Training on many ranks and cores", shorter).splitlines()
    assert install.startswith("pip install '.[mpi]'")
    write_solver("max_iter: 3")
    Path("script.py").write_text(from_manual("From Python"))
    out = succeed(["bash", "-ec", "\n".join(commands)]).out
    assert re.findall(r"in batches of (\d+ x \d+)", out) == ["2 x 64", "4 x 64"]
    assert out.count("Done in") == 2
    assert out.endswith("2 ranks made 3 updates\n")


def test_the_python_script_stops_with_a_snapshot():
    write_solver("max_iter: 1000000 display: 10")
    with started([*mpich(), "-n", 2, sys.executable, "-c", from_manual("From Python")]) as job:
        assert any("Iteration 10," in line for line in job.stderr)
        job.terminate()
        updates = re.search(r"2 ranks made (\d+) updates", finish(job).out)[1]
    assert Path(f"solver_iter_{updates}.solverstate").exists()


def test_a_command_in_the_shell_of_srun_is_one_process(slurm):
    command = [*TRAIN, "--net", "net.prototxt", "--max-iter", "2"]
    shell = ["srun", "-N2", "--mpi=pmi2", "--pty", "sh"]
    keyboard, terminal = os.openpty()
    with open(keyboard, "wb", buffering=0) as keys, open(terminal) as file:
        streams = {"stdin": file, "stdout": file, "stderr": file}
        with subprocess.Popen(shell, env=os.environ | slurm.environment, **streams) as srun:
            try:
                assert select.select([keys], [], [], 30)[0]  # The prompt.
                keys.write(f"{shlex.join(command)} >alone.out; exit\n".encode())
                assert srun.wait(40) == 0
            finally:
                srun.kill()
    assert "in batches of 4)" in Path("alone.out").read_text()
