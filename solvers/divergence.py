"""Noticing that a run has left the finite numbers, and saying where."""

import numpy as np

from ..kernels.layout import Array
from ..nets.net import Net
from ..proto import DemitasseError


class Diverged(DemitasseError):
    """Training met an infinity or a NaN. The solver's state is then not worth saving."""


def diverged(net: Net, what: str, iteration: int) -> Diverged:
    """An error that names the first layer with a weight or a readable top that is not finite."""
    cause = f"training diverged at iteration {iteration}: {what}"
    fix = "lower base_lr, set clip_gradients, or scale the input; earlier snapshots are sound"
    for step in net.graph.steps:
        mirrors = {top.name: net.blobs[top.name].data_mirror for top in step.tops}
        mirrors |= {blob.name: blob.data_mirror for blob in step.parameters}
        if bad := [name for name, mirror in mirrors.items() if not mirror.refusal and not _finite(mirror.read())]:
            return Diverged(cause, at=step.node.spec, found=f'an infinity or NaN in "{bad[0]}"', fix=fix)
    return Diverged(cause, fix=fix)


def check_weights(net: Net, iteration: int) -> None:
    """Refuse weights that are not finite. An update may make them so although the loss before it was finite."""
    net.parameters.value_mirrors.pack()
    if not _finite(net.parameters.values):
        raise diverged(net, "the weights are not finite", iteration)


def _finite(array: Array) -> bool:
    return bool(np.isfinite(array).all())
