"""Mixup (Zhang et al., 2018) and CutMix (Yun et al., 2019): each training image takes in a share of another."""

import math

import numpy as np

from .batches import Batch, BatchMaker, SampleBatches
from .images.erasing import random_boxes
from .images.settings import refusal, within
from .order import Order
from .source import Array, Indices

_MOST_ALPHA = 100


class MixedBatches(BatchMaker):
    """Mixes each sample with its partner. Positions 2k and 2k + 1 are partners, wherever batches begin and end.

    A sample keeps at least half of itself, and so its class. Rows of several targets are mixed like the images.
    """

    def __init__(self, batches: SampleBatches) -> None:
        self._batches, self._settings = batches, batches.node.transform_param.mix
        self.node, self.batch_size, self.shapes = batches.node, batches.batch_size, batches.shapes
        self.order, self.cheap = batches.order, batches.cheap
        self.piece_size = batches.piece_size + batches.piece_size % 2
        node, settings = self.node, self._settings
        within(node, "mix.prob", settings.prob, 0, 1)
        alphas = [within(node, f"mix.{x}", getattr(settings, x), 0, _MOST_ALPHA) for x in ("mixup", "cutmix")]
        if not any(alphas):
            raise refusal(node, "mix", "mix needs mixup or cutmix", fix="add mixup: 0.2, cutmix: 1, or both")
        is_row = len(node.top) == 2 and sum(extent > 1 for extent in self.shapes[1][1:]) <= 1
        if not is_row or node.type in ("AnnotatedData", "BoxData", "MaskData", "PairData"):
            expected = "two tops: images, and a class or a row of targets for each"
            raise refusal(node, "mix", "mix cannot mix this layer's labels", expected=expected)
        if self.batch_size < 2:  # The samples could then differ in shape.
            raise refusal(node, "mix", "mix needs a batch_size of 2 or more")
        self.gives_partners = math.prod(self.shapes[1][1:]) == 1

    def make(self, order: Order, positions: Indices) -> Batch:
        needed = np.union1d(positions, positions ^ 1)
        images, labels = self._batches.make(order, needed)[:2]
        assert images is not None
        assert labels is not None
        own, partners = np.searchsorted(needed, [positions, positions ^ 1])
        shares, cut = self._draw(order, positions)
        mixed, blended = images[own], np.flatnonzero((shares > 0) & ~cut)
        mixed[blended] = _blend(mixed[blended], images[partners[blended]], shares[blended])

        boxes = random_boxes(images.shape[-2:], shares[cut], images.shape[-2] / images.shape[-1], order, positions[cut])
        inside = boxes.reshape(len(boxes), *[1] * (images.ndim - 3), *boxes.shape[1:])
        mixed[cut] = np.where(inside, images[partners[cut]], mixed[cut])
        shares[cut] = boxes.mean(axis=(1, 2))  # Whole pixels.
        if self.gives_partners:
            return [mixed, labels[own], np.column_stack([labels[partners].ravel(), shares])]
        return [mixed, _blend(labels[own], labels[partners], shares)]

    def describe(self, index: int) -> str:
        return self._batches.describe(index)

    def _draw(self, order: Order, positions: Indices) -> tuple[Array, Array]:
        """The partner's share of each sample, and whether that is cut out rather than blended in."""
        from scipy.special import betaincinv  # It is slow to import.

        settings = self._settings
        chosen = order.uniform("mix", positions, 0, 1) < settings.prob
        cutting = 0.5 if settings.mixup and settings.cutmix else settings.cutmix > 0
        cut = chosen & (order.uniform("mix by cutting", positions, 0, 1) < cutting)
        alphas, shares = np.where(cut, settings.cutmix, settings.mixup)[chosen], np.zeros(len(positions), np.float32)
        shares[chosen] = betaincinv(alphas, alphas, order.uniform("mix share", positions[chosen], 0, 0.5))
        return shares, cut


def _blend(own: Array, other: Array, shares: Array) -> Array:
    return np.asarray(own + (other - own) * shares.reshape(-1, *[1] * (own.ndim - 1)))
