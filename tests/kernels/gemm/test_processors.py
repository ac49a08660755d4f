"""Processors' descriptions, and what happens where AMX cannot be used."""

from dataclasses import replace

import numpy as np
import pytest
from kernel_checks import builder, computed, normal, stored

from demitasse.kernels.codegen import processors
from demitasse.kernels.codegen.kernel import Machine, Precision
from demitasse.kernels.codegen.target import TARGETS, for_host
from demitasse.kernels.gemm import amx, choice
from demitasse.kernels.gemm.bfloat16_pairs import Bfloat16Pairs
from demitasse.kernels.ir.tensor import bfloat


def test_hardware_threads_share_their_cores_caches(tmp_path):
    for index, size in ((0, "48K"), (2, "2048K")):
        (folder := tmp_path / f"cache/index{index}").mkdir(parents=True)
        (folder / "size").write_text(f"{size}\n")
        (folder / "shared_cpu_map").write_text("00000001,00000000,00000001\n")
    shared = processors.ZEN_3.with_caches_of(tmp_path)
    assert (shared.l1, shared.l2) == (24 << 10, 1 << 20)
    assert processors.ZEN_4.with_caches_of(tmp_path / "absent") == processors.ZEN_4


@pytest.mark.parametrize("micro", [amx.Amx(), Bfloat16Pairs.on(TARGETS["amx"])], ids=["amx", "pairs"])
def test_the_product_that_checks_amx_is_right(micro):
    target = replace(for_host("amx"), emulated=not (for_host("amx").has("amx-tile") and amx.permitted()))
    a, b = (np.random.default_rng(seed).integers(-9, 9, (64, 1, 32)) for seed in (0, 1))
    wanted = np.einsum("rwp,bwcp->brc", a.reshape(32, 32, 2), b.reshape(2, 32, 16, 2))
    np.testing.assert_array_equal(choice._small_product(micro, target).reshape(wanted.shape), wanted)


@pytest.mark.parametrize(("permitted", "reason"), [(False, "refuses it"), (True, "a wrong result")])
def test_amx_gives_way_with_a_notice(permitted, reason, monkeypatch, caplog):
    monkeypatch.setattr(choice, "for_host", TARGETS.get)
    monkeypatch.setattr(amx, "permitted", lambda: permitted)
    monkeypatch.setattr(choice, "_small_product", lambda micro, _: np.array(micro.run))
    monkeypatch.setattr(choice, "_amx_works", choice._amx_works.__wrapped__)
    assert isinstance(choice.available(Machine(TARGETS["amx"], 1, Precision.BF16))[0], Bfloat16Pairs)
    assert reason in caplog.text


@pytest.mark.parametrize("narrow", [False, True])
def test_results_written_past_the_caches(narrow):
    p, x = builder(), normal(3, 37, 9, 7).round()
    small = replace(processors.SAPPHIRE_RAPIDS, l3=1024)
    p.machine = p.machine._replace(target=replace(p.machine.target, processor=small))
    y = p.store(stored(x) + 1, bfloat() if narrow else None)
    np.testing.assert_array_equal(computed(p, stored(x) + 1)[0].read().astype(float), x + 1)
    assert "nontemporal" in str(p.ops[0].module("kernel", p.machine.target)[0])
    assert y.dtype.itemsize == 4 - 2 * narrow
