"""Scoring a detector by its mean average precision over a whole test."""

import numpy as np

from ...cluster import World
from ...common.errors import locate, notice
from ...data.boxes.precision import average_precision
from ...kernels.ir.layout import Array
from ...nets.net import Net
from ...proto import caffe_pb2 as pb


def judged_outputs(net: Net, settings: pb.SolverParameter) -> list[str]:
    """The outputs that DetectionEvaluate makes and, if `eval_type` is "detection", any others with rows of five."""
    made = {top for node in net.graph.nodes if node.type == "DetectionEvaluate" for top in node.spec.top}
    detects = settings.eval_type == "detection"
    names = [name for name in net.outputs if name in made or (detects and net.blobs[name].shape[3:] == (5,))]
    if detects and not names:
        notice(locate("eval_type has no effect: the test net has no DetectionEvaluate", at=settings, field="eval_type"))
    return names


class MeanPrecision:
    """Collects the rows of a DetectionEvaluate's top, batch by batch."""

    def __init__(self, name: str, settings: pb.SolverParameter) -> None:
        self._name, self._settings, self._batches = name, settings, dict[int, Array]()

    def add(self, rows: Array, batch: int) -> None:
        """`batch` counts the batches of all ranks, so that equal scores are ranked as by one."""
        self._batches[batch] = rows.reshape(-1, 5)[:, 1:].astype(np.float32)

    def over(self, world: World) -> dict[str, Array]:
        """The mean over the classes and, with `show_per_class_result`, each one's average precision as NAME/classK."""
        batches = {number: rows for part in world.gather(self._batches) for number, rows in part.items()}
        rows, precisions, empty = np.concatenate([batches[number] for number in sorted(batches)]), {}, []
        totals, detections = rows[rows[:, 2] < 0], rows[rows[:, 2] + rows[:, 3] > 0]
        for label in np.unique(totals[:, 0]):
            _, scores, true, _ = detections[detections[:, 0] == label].T
            objects = int(totals[totals[:, 0] == label, 1].sum(dtype=float))
            precision = average_precision(scores, true, objects, self._settings.ap_version)
            precisions[f"{self._name}/class{label:.0f}"] = np.array(precision)
            empty += [] if objects else [label]
        if empty:
            others = f" or of {len(empty) - 1} more" * (len(empty) > 1)
            notice(f"the test has no objects of class {empty[0]:.0f}{others}; as in SSD, such a class scores 0")
        mean = {self._name: np.array(sum(precisions.values()) / max(len(precisions), 1))}
        return mean | precisions if self._settings.show_per_class_result else mean
