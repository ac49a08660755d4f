"""Naming a rank that dies without a word.

Open MPI and Slurm do that themselves. MPICH's launcher gives only a process number, and kills the other ranks before
they can notice. It acts when the rank's connection to it closes, so a small child process keeps that open until it
has spoken. The child runs this file as a script, with only the standard library.
"""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress


class Witness:
    def __init__(self, name: str) -> None:
        self._child: subprocess.Popen[bytes] | None = None
        with suppress(KeyError, ValueError, OSError):  # Another launcher, or no room for a process.
            command = [sys.executable, "-I", "-S", __file__, name, str(os.getpid())]
            self._child = subprocess.Popen(command, stdin=subprocess.PIPE, pass_fds=[int(os.environ["PMI_FD"])])

    def dismiss(self) -> None:
        if self._child:
            self._child.kill()
            self._child.communicate()


def _cause(process: str) -> str:
    """Linux shows the exit status of a process until its parent collects it."""
    with suppress(OSError, ValueError), open(f"/proc/{process}/stat") as file:
        status = os.waitstatus_to_exitcode(int(file.read().split()[-1]))
        if status > 0:
            return f"exited with status {status}"
        if status < 0:
            hint = ", perhaps for lack of memory" if -status == signal.SIGKILL else ""
            return f"was killed by {signal.Signals(-status).name}{hint}"
    return "died; the launcher's report follows"


def _watch(name: str, process: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # A signal to the whole job reaches us too, and is no rank's fault.
    sys.stdin.read()
    cause = _cause(process)
    time.sleep(0.1)  # If the launcher is killing every rank, it kills us too.
    os.write(2, f"error: {name} (process {process} on {os.uname().nodename}) {cause}\n".encode())


if __name__ == "__main__":
    _watch(*sys.argv[1:])
