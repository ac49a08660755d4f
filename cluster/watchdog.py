"""A small child process that reports what a rank cannot: that it hangs in joining, or that it has died.

Open MPI and Slurm name a dead rank themselves. MPICH's launcher gives only a process number, and kills the other ranks
before they can notice. It acts when the rank's connection to it closes, so the child keeps that open until it has
spoken. The child runs this file as a script, with only the standard library.
"""

import os
import select
import signal
import subprocess
import sys
import time
from contextlib import suppress


class Watchdog:
    """A child process that ends the job unless `joined` or `cancel` is called within `seconds`."""

    def __init__(self, seconds: int) -> None:
        self._child: subprocess.Popen[bytes] | None = None
        self._connections = [int(each) for each in [os.environ.get("PMI_FD", "")] if each.isdecimal()]
        command = [sys.executable, "-I", "-S", __file__, str(os.getpid()), str(seconds)]
        with suppress(OSError):  # Training does not depend on it.
            self._child = subprocess.Popen(command, bufsize=0, stdin=subprocess.PIPE, pass_fds=self._connections)

    def joined(self) -> None:
        if not self._connections:
            self.cancel()
        elif self._child and self._child.stdin:
            with suppress(OSError):
                self._child.stdin.write(b"joined")

    def cancel(self) -> None:
        if self._child:
            self._child.kill()
            self._child.communicate()
            self._child = None


def _watch(process: int, seconds: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # A signal to the whole job reaches us too, and is no rank's fault.
    if not select.select([sys.stdin], [], [], seconds)[0]:
        fix = "look for an earlier message from one of them, or raise DEMITASSE_JOIN_TIMEOUT"
        os.write(2, f"error: some ranks have not joined the others within {seconds} s\n  fix:      {fix}\n".encode())
        os.kill(process, signal.SIGKILL)
    elif sys.stdin.read():
        who, cause = f"rank {os.environ['PMI_RANK']} (process {process} on {os.uname().nodename})", _cause(process)
        time.sleep(0.1)  # If the launcher is killing every rank, it kills us too.
        os.write(2, f"error: {who} {cause}\n".encode())


def _cause(process: int) -> str:
    """Say how a process ended. Linux shows its exit status until its parent collects it."""
    with suppress(OSError, ValueError), open(f"/proc/{process}/stat") as file:
        status = os.waitstatus_to_exitcode(int(file.read().split()[-1]))
        if status > 0:
            return f"exited with status {status}"
        if status < 0:
            hint = ", perhaps for lack of memory" if -status == signal.SIGKILL else ""
            return f"was killed by {signal.Signals(-status).name}{hint}"
    return "died; the launcher's report follows"


if __name__ == "__main__":
    _watch(*map(int, sys.argv[1:]))
