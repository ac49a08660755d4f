"""Leading the second label of each mixed sample from its data layer to the losses."""

from collections.abc import Mapping

from ...data import Feed
from ...layers.losses.cross_entropy import SoftmaxWithLoss
from ...layers.sources import DataLayer
from .steps import Graph


def connect_mixed_labels(graph: Graph, feeds: Mapping[str, Feed]) -> None:
    """Give a feed that mixes classes to each loss that reads its labels. A layer that would miss a class is refused."""
    sources = [(step, feeds[step.node.feed_name]) for step in graph.steps if isinstance(step.node, DataLayer)]
    mixed = {step.tops[1]: feed for step, feed in sources if feed.gives_partners}
    for step in graph.steps:
        node = step.node
        for index, feed in [(index, mixed[x]) for index, x in enumerate(step.bottoms) if x in mixed]:
            if node.type == "Split":
                mixed |= dict.fromkeys(step.tops, feed)
            elif isinstance(node, SoftmaxWithLoss) and index == 1:
                node.mix_from(feed)
            elif node.type not in ("Accuracy", "HDF5Output", "Silence"):
                fix = "give them straight to a SoftmaxWithLoss, or remove mix from transform_param"
                raise node.error("this layer cannot take the labels of mixed samples", f"bottom[{index}]", fix=fix)
