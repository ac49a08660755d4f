"""The cache, the team and the choice of target."""

import functools
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from kernel_checks import builder, computed, normal, stored
from net_texts import build, layer, source
from random_graphs import FILLERS

from demitasse import DemitasseError
from demitasse.kernels.codegen import cache, jit, target
from demitasse.kernels.codegen.bands import Bands
from demitasse.kernels.codegen.kernel import Call
from demitasse.kernels.ir.layout import Dims
from demitasse.kernels.plan.elementwise import ElementwiseKernel
from demitasse.kernels.plan.program import Program
from demitasse.kernels.runtime import cores, team
from demitasse.nets.engine import pool
from demitasse.tools.benchmark.peak import peak_bandwidth, peak_gflops


def tripled(threads=2):
    x = normal(5, 40, 30, 30)
    return np.array_equal(computed(builder(threads=threads), stored(x) * 3)[0].read(), x * 3)


@pytest.fixture
def compilations(tmp_path, monkeypatch):
    """An empty cache on disk. Calling the fixture runs a kernel as a new process would, and counts what it compiles."""
    assert tripled()
    monkeypatch.setenv("DEMITASSE_CACHE", str(tmp_path / "cache"))
    written, module = [], Call.module
    monkeypatch.setattr(Call, "module", lambda *args: written.append(1) or module(*args))

    def run():
        written.clear()
        monkeypatch.setattr(jit, "_loaded", {})
        assert tripled()
        return len(written)

    return run


def test_a_cached_kernel_is_not_compiled_again(compilations, tmp_path):
    assert [compilations(), compilations()] == [1, 0]
    assert (tmp_path / "cache").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("damage", [lambda data: data[:200], lambda data: b"", lambda data: data[:-1] + b"?"])
def test_a_damaged_entry_is_compiled_again(compilations, tmp_path, damage):
    compilations()
    (entry,) = (tmp_path / "cache").iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert [compilations(), compilations()] == [1, 0]


def test_an_entry_that_others_may_write_is_not_run(compilations, tmp_path):
    compilations()
    (entry,) = (tmp_path / "cache").iterdir()
    assert entry.stat().st_mode & 0o077 == 0
    entry.chmod(0o666)
    assert [compilations(), compilations()] == [1, 0]


def test_a_full_cache_drops_what_was_read_longest_ago(tmp_path, monkeypatch):
    monkeypatch.setenv("DEMITASSE_CACHE", str(tmp_path))
    monkeypatch.setattr(cache, "MOST_BYTES", 2500)
    (tmp_path / "notes.txt").write_bytes(bytes(9000))
    for age, key in enumerate(["recent", "old"]):
        cache.write(key, bytes(1000))
        os.utime(tmp_path / f"{key}.kernel", (1000 - age, 0))
    cache.write("00", bytes(1000))
    assert {path.stem for path in tmp_path.iterdir()} == {"notes", "recent", "00"}


def test_a_kernel_from_elsewhere_is_compiled_again_when_its_code_changes():
    for value in (1.0, 2.0):

        class Fill(ElementwiseKernel):
            def emit(self, k, task, out, value=value):
                with out.block(0, 0) as put:
                    put(0, 0, k.constant(value))

        p = builder()
        assert computed(p, p.run(Fill(Dims(), Bands(1, 1, 1, 1))))[0].read().item() == value


@pytest.mark.parametrize("cache_works", [True, False])
def test_other_processes_share_the_compiling(compilations, tmp_path, monkeypatch, cache_works):
    if not cache_works:
        (tmp_path / "cache").write_text("a file is in the way")
    monkeypatch.setattr(jit, "_loaded", {})
    monkeypatch.setattr(team, "available_cores", lambda: 2)
    here, module = [], Call.module
    monkeypatch.setattr(Call, "module", lambda *args: here.append(1) or module(*args))
    arrays = [normal(1, 3, 2, width) for width in range(1, 13)]
    for got, x in zip(computed(builder(), *(stored(x) * 3 for x in arrays)), arrays, strict=True):
        np.testing.assert_array_equal(got.read(), x * 3)
    assert len(here) == (6 if cache_works else 12)


def test_no_cache_is_needed(compilations, tmp_path):
    (tmp_path / "cache").write_text("a file is in the way")
    assert [compilations(), compilations()] == [1, 1]


def test_python_threads_take_turns_with_the_team():
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(tripled, [1, 2, 3, 8] * 5))


def test_a_forked_child_has_a_team_of_its_own():
    script = """
import os, numpy as np
from kernel_checks import builder, computed, normal, stored
x = normal(5, 40, 30, 30)
right = lambda: np.array_equal(computed(builder(), stored(x) * 3)[0].read(), x * 3)
assert right()
if os.fork() == 0:
    os._exit(not right() or len(os.listdir("/proc/self/task")) < 2 if os.path.isdir("/proc") else not right())
assert os.wait()[1] == 0
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=60, cwd=Path(__file__).parents[2])


@pytest.mark.skipif(target.HOST not in (target.X86, target.ARM), reason="other processors keep denormal numbers")
def test_denormals_are_flushed_in_kernels_alone():
    x = np.full((1, 16, 1, 1), 1e-30, np.float32)
    assert not computed(builder(), stored(x) * 1e-10)[0].read().any()
    assert (x * np.float32(1e-10)).all()


@pytest.mark.parametrize(
    ("files", "quotas"),
    [
        ({"cpu.max": "max 100000", "job/cpu.max": "250000 100000", "job/step/cpu.max": "max 100000"}, [3]),
        ({"cpu/job/cpu.cfs_quota_us": "100000", "cpu/job/cpu.cfs_period_us": "100000"}, [1]),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, []),
    ],
)
def test_cgroup_quotas(files, quotas, tmp_path):
    for name, text in {**files, "membership": "0::/job/step"}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert cores.cpu_quotas(tmp_path / "membership", tmp_path) == quotas


@pytest.mark.parametrize(
    ("threads", "allowed", "homes"),
    [
        (8, range(8), [{0, 4}, {0, 4}, {2, 6}, {2, 6}, {1, 5}, {1, 5}, {3, 7}, {3, 7}]),
        (4, range(8), [{0, 4}, {2, 6}, {1, 5}, {3, 7}]),
        (3, [0, 1, 2], [{0}, {2}, {1}]),
        (3, range(8), []),
        (2, [0, 2], []),
    ],
)
def test_a_team_that_fills_a_machine_is_placed_by_its_nodes_and_physical_cores(threads, allowed, homes, tmp_path):
    """Two nodes take turns at the cores, and core i + 4 is the second hardware thread of core i."""
    for core in range(8):
        (tmp_path / f"node/node{core % 2}/cpu{core}").mkdir(parents=True)
        (topology := tmp_path / f"cpu/cpu{core}/topology").mkdir(parents=True)
        (topology / "thread_siblings").write_text(f"00000000,{17 << core % 4:08x}\n")
    assert cores.thread_homes(threads, frozenset(allowed), tmp_path) == homes


@pytest.mark.skipif(sys.platform != "linux" or len(cores.allowed_cores()) < 2, reason="it takes two cores of Linux")
def test_workers_are_bound_to_their_homes_and_the_leader_is_not(monkeypatch):
    allowed, before = cores.allowed_cores(), set(os.listdir("/proc/self/task"))
    monkeypatch.setattr(team, "thread_homes", lambda *_: [{min(allowed)}, {max(allowed)}])
    monkeypatch.setattr(team, "_team", functools.cache(team._Team))
    assert tripled()
    started = set(os.listdir("/proc/self/task")) - before
    assert [os.sched_getaffinity(int(thread)) for thread in (0, *started)] == [allowed, {max(allowed)}]


def test_weights_are_the_same_where_the_team_is_the_first_to_touch_them(monkeypatch):
    lines = source("x", 2, 70), layer("InnerProduct", "y", "x", f"inner_product_param {{ num_output: 90 {FILLERS} }}")
    plain, touched, first_touch = build(*lines, engine="kernels"), [], pool.first_touch
    monkeypatch.setattr(pool, "spans_nodes", lambda: True)
    monkeypatch.setattr(pool, "first_touch", lambda *args: touched.append(first_touch(*args)))
    np.testing.assert_array_equal(build(*lines, engine="kernels").parameters.values, plain.parameters.values)
    assert touched


def test_a_run_that_was_cut_short_leaves_no_trace_in_the_counters(monkeypatch):
    x, p = normal(5, 40, 30, 30), builder()
    total = stored(x)
    p.write({total.data: total + 1})
    add_one = Program(p).forward
    add_one()
    lead = team._team().lead
    with monkeypatch.context() as patch:
        patch.setattr(team._team(), "lead", lambda shared: lead(shared) or 1 / 0)
        with pytest.raises(ZeroDivisionError):
            add_one()
    add_one()
    np.testing.assert_array_equal(total.data.read(), x + 1 + 1 + 1)


@pytest.mark.parametrize(("name", "value"), [("THREADS", "0"), ("THREADS", "many"), ("TARGET", "sse9")])
def test_bad_settings_are_refused(name, value, monkeypatch):
    monkeypatch.setattr(team, "_chosen", None)
    monkeypatch.setenv(f"DEMITASSE_{name}", value)
    with pytest.raises(DemitasseError, match=f"DEMITASSE_{name}.*{value}"):
        (team.thread_count if name == "THREADS" else target.current)()


def test_the_peaks_are_rates():
    assert 0 < peak_gflops(1) < 1e4
    assert 0 < peak_bandwidth(1) < 1e4
