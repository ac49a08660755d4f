"""MultiBoxLoss against its definition, written one number at a time."""

import math

import numpy as np
import pytest
from layer_checks import check_gradients, make

from demitasse import DemitasseError
from demitasse.proto import caffe_pb2 as pb

KINDS, IMAGES, PRIORS, CLASSES = pb.MultiBoxLossParameter, 3, 40, 3
VARIANCES = 0.1, 0.1, 0.2, 0.2
OBJECTS = [
    [0, 1, 0, 0.1, 0.1, 0.5, 0.6, 0],
    [0, 2, 0, 0.15, 0.1, 0.55, 0.6, 1],
    [0, 1, 1, 0.6, 0.5, 0.95, 1, 0],
    [2, 2, 0, 0.3, 0.2, 0.9, 0.7, 0],
]


def overlap(a, b):
    common = max(min(a[2], b[2]) - max(a[0], b[0]), 0) * max(min(a[3], b[3]) - max(a[1], b[1]), 0)
    return common and common / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - common)


def centred(box):
    return (box[0] + box[2]) / 2, (box[1] + box[3]) / 2, box[2] - box[0], box[3] - box[1]


def encoded(box, prior, s):
    (x, y, w, h), (px, py, pw, ph) = centred(box), centred(prior)
    if s.code_type == pb.PriorBoxParameter.CENTER_SIZE:
        return (x - px) / pw, (y - py) / ph, math.log(w / pw), math.log(h / ph)
    return np.subtract(box, prior) / ([pw, ph] * 2 if s.code_type == pb.PriorBoxParameter.CORNER_SIZE else 1)


def decoded(offsets, prior, s):
    """For CENTER_SIZE alone."""
    (x, y, w, h), (a, b, c, d) = centred(prior), offsets * (1 if s.encode_variance_in_target else np.array(VARIANCES))
    x, y, w, h = x + a * w, y + b * h, w * math.exp(c), h * math.exp(d)
    return x - w / 2, y - h / 2, x + w / 2, y + h / 2


def matches_of(boxes, objects, s):
    """The object of each matched box, and each box's largest overlap if it takes part."""
    taking = [i for i, box in enumerate(boxes) if not s.ignore_cross_boundary_bbox or 0 <= min(box) <= max(box) <= 1]
    pairs = sorted((-overlap(boxes[i], row[3:7]), i, k) for i in taking for k, row in enumerate(objects))
    matched, best = {}, {}
    for negated, i, k in pairs:
        best.setdefault(i, -negated)
        if negated and i not in matched and k not in matched.values():
            matched[i] = k
    for negated, i, k in pairs:
        if s.match_type == KINDS.PER_PREDICTION and -negated >= s.overlap_threshold:
            matched.setdefault(i, k)
    return {i: objects[k] for i, k in matched.items()}, best


def image_loss(s, objects, offsets, scores, priors, objectness):
    """The box loss, the class loss and the matches."""
    box_losses, labels, best = {}, [0] * PRIORS, {}
    for slot in [None] if s.share_location or s.use_prior_for_matching else range(1, CLASSES):
        boxes = (
            priors
            if s.use_prior_for_matching
            else [decoded(offsets[i, slot or 0], priors[i], s) for i in range(PRIORS)]
        )
        matched, best = matches_of(boxes, [row for row in objects if slot in (None, row[1])], s)
        for i, row in matched.items():
            own, labels[i] = 0 if s.share_location else row[1], 1 if s.num_classes == 2 else row[1]
            predicted = offsets[i, own] / (VARIANCES if s.encode_variance_in_target else 1)
            errors = predicted - np.divide(encoded(row[3:7], priors[i], s), VARIANCES)
            errors = [abs(d) for d, x in zip(errors, boxes[i], strict=True) if not s.bp_inside or 0 <= x <= 1]
            box_losses[i, own] = sum(d * d / 2 if d < 1 or s.loc_loss_type == KINDS.L2 else d - 0.5 for d in errors)

    def class_loss(i):
        if s.conf_loss_type == KINDS.SOFTMAX:
            return math.log(sum(map(math.exp, scores[i]))) - scores[i, labels[i]]
        marked = labels[i] if labels[i] or s.mining_type else None
        return sum(math.log1p(math.exp(-x if k == marked else x)) for k, x in enumerate(scores[i]))

    chosen, hard = range(PRIORS), s.mining_type == KINDS.HARD_EXAMPLE
    if s.mining_type:
        pool = [
            i
            for i in best
            if objectness[i] >= s.objectness_score and (hard or (not labels[i] and best[i] < s.neg_overlap))
        ]
        pool.sort(key=lambda i: -class_loss(i) - box_losses.get((i, 0), 0))
        if s.HasField("nms_param"):
            boxes, spread = (
                [box if s.use_prior_for_nms else decoded(offsets[i, 0], box, s) for i, box in enumerate(priors)],
                [],
            )
            for i in pool[: s.nms_param.top_k]:
                spread += [i] * all(overlap(boxes[i], boxes[k]) <= s.nms_param.nms_threshold for k in spread)
            pool = spread
        chosen = (
            pool[: s.sample_size]
            if hard
            else pool[: int(len(box_losses) * s.neg_pos_ratio)] + [i for i, _ in box_losses]
        )
    kept = [loss for (i, _), loss in box_losses.items() if i in chosen]
    return sum(kept), sum(map(class_loss, chosen)), len(kept)


def expected_loss(s, offsets, scores, priors, objects, objectness=None, refinement=None):
    sums = np.zeros(3)
    for image in range(IMAGES):
        own = [row for row in OBJECTS if row[0] == image and (s.use_difficult_gt or not row[7])]
        boxes = priors[0, 0].reshape(-1, 4)
        if refinement is not None:
            boxes = [decoded(moves, box, s) for moves, box in zip(refinement[image].reshape(-1, 4), boxes, strict=True)]
        likely = np.ones(PRIORS) if objectness is None else objectness[image, 1::2]
        sums += image_loss(
            s, own, offsets[image].reshape(PRIORS, -1, 4), scores[image].reshape(PRIORS, -1), boxes, likely
        )
    assert sums[2] >= 3
    return sums * [s.loc_weight, 1, 1]


def bottoms_for(settings="", count=4):
    random = np.random.default_rng(0)
    centres, halves = random.uniform(0.15, 0.85, (PRIORS, 2)), random.uniform(0.15, 0.3, (PRIORS, 2))
    priors = np.stack([np.hstack([centres - halves, centres + halves]), np.tile(VARIANCES, (PRIORS, 1))])
    widths = 4 * (CLASSES if "share_location" in settings else 1), 2 if "num_classes" in settings else CLASSES
    offsets, scores = (random.normal(size=(IMAGES, PRIORS * width)) for width in widths)
    refining = random.random((IMAGES, PRIORS * 2)), random.normal(size=(IMAGES, PRIORS * 4))
    return [offsets, scores, priors.reshape(1, 2, -1), np.array(OBJECTS, ndmin=4), *refining][:count]


def text_for(settings):
    defaults = {"num_classes": CLASSES, "code_type": "CENTER_SIZE"}
    others = " ".join(f"{name}: {value}" for name, value in defaults.items() if name not in settings)
    return f"multibox_loss_param {{ {settings} {others} }}"


def loss_of(text, bottoms):
    node, _ = make("MultiBoxLoss", text, [x.shape for x in bottoms])
    return node.spec.multibox_loss_param, float(node.forward(bottoms)[0])


@pytest.mark.parametrize(
    ("settings", "count"),
    [
        ("", 4),
        ("code_type: CORNER loc_loss_type: L2 loc_weight: 0.5 neg_pos_ratio: 1.5 neg_overlap: 0.2", 4),
        ("code_type: CORNER_SIZE match_type: BIPARTITE use_difficult_gt: false", 4),
        ("conf_loss_type: LOGISTIC overlap_threshold: 0.3 encode_variance_in_target: true", 4),
        ("conf_loss_type: LOGISTIC mining_type: NONE do_neg_mining: false share_location: false", 4),
        ("mining_type: NONE share_location: false use_prior_for_matching: false bp_inside: true", 4),
        ("use_prior_for_matching: false ignore_cross_boundary_bbox: true", 4),
        ("bp_inside: true overlap_threshold: 0.25 nms_param { nms_threshold: 0.2 top_k: 20 }", 4),
        ("mining_type: HARD_EXAMPLE sample_size: 6 overlap_threshold: 0.25", 4),
        ("mining_type: HARD_EXAMPLE use_prior_for_nms: true nms_param { nms_threshold: 0.4 top_k: 30 }", 4),
        ("num_classes: 2 map_object_to_agnostic: true", 4),
        ("num_classes: 2 objectness_score: 0.01", 4),
        ("objectness_score: 0.6", 6),
    ],
)
def test_value_and_gradients(settings, count):
    bottoms = bottoms_for(settings, count)
    given, loss = loss_of(text_for(settings), bottoms)
    boxes, classes, matches = expected_loss(given, *bottoms)
    assert loss == pytest.approx((boxes + classes) / matches, rel=1e-9)
    check_gradients("MultiBoxLoss", text_for(settings), bottoms)


def test_divisors_and_parts():
    bottoms = bottoms_for()
    boxes, classes, matches = expected_loss(loss_of(text_for(""), bottoms)[0], *bottoms)
    for extra, expected in {
        "loss_param { normalization: FULL }": (boxes + classes) / (IMAGES * PRIORS),
        "loss_param { normalize: false }": (boxes + classes) / IMAGES,
        "propagate_down: [false, true, false, false]": classes / matches,
    }.items():
        assert loss_of(text_for("") + extra, bottoms)[1] == pytest.approx(expected)
    assert loss_of(text_for(""), [*bottoms[:3], np.full((1, 1, 1, 8), -1.0)])[1] == 0


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("num_classes: 2", "image 0 of the batch has an object of class 2\n"),
        ("background_label_id: 1", "class 1, which is the background"),
        ("do_neg_mining: false", "contradicts mining_type"),
        ("share_location: false", "unless mining_type is NONE"),
        ("background_label_id: 3", "one of the classes"),
        ("map_object_to_agnostic: true", "needs one class"),
    ],
)
def test_refusals(settings, message):
    with pytest.raises(DemitasseError, match=message):
        loss_of(text_for(settings), bottoms_for(settings))
