"""The loss of SSD (Liu et al., 2016), with the two stages of RefineDet (Zhang et al., 2018)."""

from itertools import islice
from typing import NamedTuple

import numpy as np

from ...data.boxes.geometry import areas, encode, overlaps, survivors
from ...data.boxes.matching import match_priors
from ...kernels.ir.layout import Array, Shape
from ...proto import caffe_pb2 as pb
from ..losses.bases import NormalizedLoss
from ..node import Arrays, Attribute, Gradients, Parameter, Port, Shapes, register
from .objects import ObjectReader
from .ssd import REFINING, Predictions, PriorReader

_KINDS = pb.MultiBoxLossParameter


class _Pairs(NamedTuple):
    """The matches in one image: for each, a prior box, which of its sets of offsets, and an object."""

    priors: Array
    slots: Array
    objects: Array


@register("MultiBoxLoss")
class MultiBoxLoss(NormalizedLoss, PriorReader, ObjectReader):
    """loss = (loc_weight * box loss + class loss) / matches, for prior boxes that are matched with true objects.

    Each object takes its best prior and, with PER_PREDICTION, each other prior an object that it overlaps by
    `overlap_threshold`. The box loss compares their offsets. The class loss covers them and, as background:

    - MAX_NEGATIVE: the worst `neg_pos_ratio` priors for each match in the image, of those below `neg_overlap`.
    - HARD_EXAMPLE: those among the image's `sample_size` worst priors. Matches count only if they are among them too.
    - NONE: all others.

    `normalization` chooses another divisor. A bottom without `propagate_down` has no part in the loss.

    As in RefineDet, priors whose `objectness` is below `objectness_score` are not mined, and `refinement` first moves
    them. With that score given and two classes, all objects are of one class.
    """

    bottoms = (
        *(Port("offsets"), Port("scores")),
        *(Port("priors", differentiable=False), Port("objects", differentiable=False)),
        *REFINING,
    )
    tops = (Port("loss"),)
    num_classes = Attribute[int]("multibox_loss_param.num_classes", required=True, at_least=1)
    background_label_id = Attribute[int]("multibox_loss_param.background_label_id", at_least=-1)
    map_object_to_agnostic = Attribute[bool]("multibox_loss_param.map_object_to_agnostic")
    use_difficult_gt = Attribute[bool]("multibox_loss_param.use_difficult_gt")
    conf_loss_type = Attribute[int]("multibox_loss_param.conf_loss_type")
    loc_loss_type = Attribute[int]("multibox_loss_param.loc_loss_type")
    loc_weight = Attribute[float]("multibox_loss_param.loc_weight")
    share_location = Attribute[bool]("multibox_loss_param.share_location")
    code_type = Attribute[int]("multibox_loss_param.code_type")
    variance_encoded_in_target = Attribute[bool]("multibox_loss_param.encode_variance_in_target")
    bp_inside = Attribute[bool]("multibox_loss_param.bp_inside")
    match_type = Attribute[int]("multibox_loss_param.match_type")
    overlap_threshold = Attribute[float]("multibox_loss_param.overlap_threshold", at_least=0, at_most=1)
    use_prior_for_matching = Attribute[bool]("multibox_loss_param.use_prior_for_matching")
    ignore_cross_boundary_bbox = Attribute[bool]("multibox_loss_param.ignore_cross_boundary_bbox")
    mining_type = Attribute[int]("multibox_loss_param.mining_type")
    do_neg_mining = Attribute[bool | None]("multibox_loss_param.do_neg_mining", optional=True)
    neg_pos_ratio = Attribute[float]("multibox_loss_param.neg_pos_ratio", at_least=0)
    neg_overlap = Attribute[float]("multibox_loss_param.neg_overlap")
    sample_size = Attribute[int]("multibox_loss_param.sample_size", at_least=1)
    nms_param = Attribute[pb.NonMaximumSuppressionParameter]("multibox_loss_param.nms_param")
    use_prior_for_nms = Attribute[bool]("multibox_loss_param.use_prior_for_nms")
    objectness_score = Attribute[float]("multibox_loss_param.objectness_score")

    def setup(self, bottoms: Shapes) -> list[Parameter]:
        mines, background = self.mining_type != _KINDS.NONE, self.background_label_id
        conflicts = {
            "do_neg_mining": (self.do_neg_mining not in (None, mines), "contradicts mining_type"),
            "share_location": (mines and not self.share_location, "must be true, unless mining_type is NONE"),
            "background_label_id": (
                self.conf_loss_type == _KINDS.SOFTMAX and not 0 <= background < self.num_classes,
                "must be one of the classes for SOFTMAX",
            ),
            "map_object_to_agnostic": (
                self.map_object_to_agnostic and (background > 0 or self.num_classes != background + 2),
                "needs one class, beside any background as class 0",
            ),
        }
        for field, (broken, cause) in conflicts.items():
            if broken:
                raise self.error(f"{field} {cause}", f"multibox_loss_param.{field}")
        return super().setup(bottoms)

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        self.check_predictions(bottoms)
        self.check_objects(bottoms, 3)
        return [()]

    def forward(self, inputs: Arrays) -> list[Array]:
        return [np.asarray(self._loss(inputs)[0], inputs[0].dtype)]

    def backward(self, inputs: Arrays, tops: Arrays, top_diffs: Arrays) -> Gradients:
        return [*(slopes * top_diffs[0] for slopes in self._loss(inputs)[1]), *[None] * len(inputs[2:])]

    def _loss(self, inputs: Arrays) -> tuple[float, list[Array]]:
        """The loss, and its derivatives by the offsets and by the scores."""
        refines = self.num_classes == 2 and self.spec.multibox_loss_param.HasField("objectness_score")
        truth = self.read_objects(inputs[3], merged=self.map_object_to_agnostic or refines)
        usable = (areas(truth.boxes) > 0) & (self.use_difficult_gt | ~truth.difficult)
        self.indices(truth.images, images := len(inputs[0]), 3, "image", "in the batch")
        sums, slopes, matches = np.zeros(2), [np.zeros(x.shape, x.dtype) for x in inputs[:2]], 0
        for image in range(images):
            given, own = self.predictions(inputs, image, self.objectness_score), usable & (truth.images == image)
            boxes, classes = truth.boxes[own], truth.classes[own]
            pairs, best = self._match(given, boxes, classes)
            labels = np.full(len(best), self.background_label_id)
            labels[pairs.priors] = classes[pairs.objects]
            box_losses, box_slopes = self._box_losses(given, pairs, boxes)
            rows = self._mine(given, pairs.priors, best, labels, box_losses)
            class_losses, class_slopes = self._class_losses(given.scores[rows], labels[rows])
            kept = np.isin(pairs.priors, rows) if self.mining_type == _KINDS.HARD_EXAMPLE else np.s_[:]
            slopes[0][image].reshape(given.offsets.shape)[pairs.priors[kept], pairs.slots[kept]] = box_slopes[kept]
            slopes[1][image].reshape(given.scores.shape)[rows] = class_slopes
            sums += box_losses[kept].sum(dtype=float), class_losses.sum(dtype=float)
            matches += len(box_losses[kept])
        divisor = self.fixed_divisor(images, inputs[1].size // self.num_classes) or matches or 1
        factors = np.multiply([self.loc_weight, 1], self.spec.propagate_down[:2] or 1) / divisor
        return float(sums @ factors), [x * float(factor) for x, factor in zip(slopes, factors, strict=True)]

    def _matched_boxes(self, given: Predictions, slot: int) -> Array:
        return given.priors if self.use_prior_for_matching else given.boxes(slot)

    def _match(self, given: Predictions, boxes: Array, classes: Array) -> tuple[_Pairs, Array]:
        """The matches, and each prior's largest overlap, which is NaN if it is to take no part."""
        slots = np.zeros_like(classes) if self.share_location else classes
        rounds = np.zeros_like(slots) if self.use_prior_for_matching else slots
        threshold = self.overlap_threshold if self.match_type == _KINDS.PER_PREDICTION else np.inf
        priors, objects, best = np.zeros(0, int), np.zeros(0, int), np.full(len(given.priors), np.nan)
        for slot in np.unique(rounds):
            members, candidates = np.flatnonzero(rounds == slot), self._matched_boxes(given, slot)
            table = np.nan_to_num(overlaps(boxes[members], candidates), copy=False)
            best = table.max(0)
            if self.ignore_cross_boundary_bbox:
                crossing = _outside(candidates).any(1)
                table[:, crossing], best[crossing] = 0, np.nan
            chosen = match_priors(table, threshold)
            matched = np.flatnonzero(chosen >= 0)
            priors, objects = np.append(priors, matched), np.append(objects, members[chosen[matched]])
        return _Pairs(priors, slots[objects], objects), best

    def _box_losses(self, given: Predictions, pairs: _Pairs, boxes: Array) -> tuple[Array, Array]:
        """The loss of each match, and its derivatives by the offsets."""
        rows, variances = pairs.priors, given.variances[pairs.priors]
        factors = given.units[rows] / variances
        targets = encode(boxes[pairs.objects], given.priors[rows], self.coding) / variances
        errors = given.offsets[rows, pairs.slots] * factors - targets
        for slot in np.unique(pairs.slots) if self.bp_inside else ():
            errors[_outside(self._matched_boxes(given, slot)[rows]) & (pairs.slots == slot)[:, None]] = 0
        slopes = errors if self.loc_loss_type == _KINDS.L2 else errors.clip(-1, 1)
        return (slopes * (errors - slopes / 2)).sum(1), slopes * factors

    def _class_losses(self, scores: Array, labels: Array) -> tuple[Array, Array]:
        """The loss of each row of scores, and its derivatives."""
        scores, targets = scores.T.copy(), np.arange(self.num_classes)[:, None] == labels  # NumPy likes long rows.
        if self.conf_loss_type == _KINDS.LOGISTIC:
            if self.mining_type == _KINDS.NONE:  # SSD then marks no prior as background.
                targets &= labels != self.background_label_id
            softplus = np.logaddexp(0, scores)
            return (softplus - scores * targets).sum(0), (np.exp(scores - softplus) - targets).T
        scores -= scores.max(0)
        totals = (powers := np.exp(scores)).sum(0)
        return np.log(totals) - scores[labels, np.arange(len(labels))], (powers / totals - targets).T

    def _mine(self, given: Predictions, matched: Array, best: Array, labels: Array, box_losses: Array) -> Array:
        """The priors that have a class loss."""
        if self.mining_type == _KINDS.NONE:
            return np.arange(len(best))
        losses, eligible = self._class_losses(given.scores, labels)[0], given.likely & ~np.isnan(best)
        if hard := self.mining_type == _KINDS.HARD_EXAMPLE:
            losses[matched] += box_losses
        else:
            eligible &= (best < self.neg_overlap) & (labels == self.background_label_id)
        count = self.sample_size if hard else int(min(len(matched) * self.neg_pos_ratio, len(best)))
        ranked = np.flatnonzero(eligible)
        if self.spec.multibox_loss_param.HasField("nms_param") and self.nms_param.nms_threshold:
            ranked = ranked[np.argsort(-losses[ranked], kind="stable")][: self.top_k]
            boxes = given.priors[ranked] if self.use_prior_for_nms else given.boxes(0, ranked)
            ranked = ranked[list(islice(survivors(boxes, self.nms_param.nms_threshold), count))]
        else:
            ranked = ranked[np.argsort(-losses[ranked], kind="stable")][:count]
        return ranked if hard else np.append(matched, ranked)


def _outside(boxes: Array) -> Array:
    return np.asarray((boxes < 0) | (boxes > 1))
