"""One layer on both engines, against expected values."""

import numpy as np
from net_texts import build, layer
from typed_nets import typed


def one_layer(kind, settings, arrays, floats="float32", **options):
    """A net whose layer "y" reads inputs like these, and the inputs by name."""
    inputs, types = (
        {f"x{index}": np.asarray(x) for index, x in enumerate(arrays)},
        {"f": floats, "i": "int32", "b": "bool"},
    )
    lines = [typed(name, x.shape, types[x.dtype.kind]) for name, x in inputs.items()]
    return build("force_backward: true", *lines, layer(kind, "y", " ".join(inputs), settings), **options), inputs


def both_passes(kind, settings, arrays, **options):
    """The top, and the gradients of the bottoms and the parameters. No layer may run on NumPy among kernels."""
    net, inputs = one_layer(kind, settings, arrays, **options)
    net.always_compiles = True
    y = net.forward(**inputs)["y"].copy()
    assert options["engine"] == "reference" or not net.engine.lowering.fallbacks
    if y.dtype.kind in "ib":
        return [y]
    diffs = net.backward(y=np.random.default_rng(1).normal(size=y.shape))
    return [y.astype(np.float32), *diffs.values(), *(blob.diff for blob in net.parameters.blobs)]


def assert_engines_give(expected, kind, settings, arrays, tolerance=1e-5, floats="float32", **options):
    """Floats agree within a share of the largest, and other types exactly. With None, any top is expected."""
    wanted = both_passes(kind, settings, arrays, floats=floats, engine="reference")
    got = both_passes(kind, settings, arrays, floats=floats, engine="kernels", **options)
    for a, b in [*zip(got, wanted, strict=True), (wanted[0], wanted[0] if expected is None else np.asarray(expected))]:
        assert a.shape == b.shape
        if a.dtype == np.float32:
            np.testing.assert_allclose(a, b, rtol=0, atol=tolerance * np.abs(b[np.isfinite(b)]).max(initial=0))
        else:
            np.testing.assert_array_equal(a, b)
