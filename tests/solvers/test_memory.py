import gc
import resource
import sys
from pathlib import Path

from fuzzing import LONG
from training_files import write_solver

from demitasse import get_solver


def usage():
    """Python's own allocations, and the resident bytes."""
    gc.collect()
    return sys.getallocatedblocks(), int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()


def test_memory_is_flat():
    steps = 50_000 if LONG else 1000
    text = 'type: "Adam" display: 10 average_loss: 9 test_interval: 50 keep_best: true snapshot: 100 snapshot_keep: 1'
    solver = get_solver(write_solver(text, base_lr=0.001), keep=[])
    solver.step(steps // 5)
    before = usage()
    solver.step(steps)
    blocks, resident = (after - earlier for after, earlier in zip(usage(), before, strict=True))
    print(f"{blocks} blocks and {resident} bytes more after {steps} steps")
    assert blocks < 800  # Caches and batches in flight vary by hundreds; a leak would add one or more for each step.
    assert resident < 2**22
