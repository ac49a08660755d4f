"""COCO's average precision."""

import numpy as np
import pytest

from demitasse.data.boxes.precision import CROWD, CocoPrecision


def test_known_values():
    """Of class 0, one is found exactly, one by an overlap of 0.72 after a false detection, and two are in a crowd."""
    precision = CocoPrecision(3)
    objects = [[0, 0, 0, 10, 10, 0], [0, 20, 0, 30, 10, 0], [0, 50, 0, 90, 40, CROWD], [1, 0, 0, 5, 5, 0]]
    found = [[0, 0, 10, 10], [50, 0, 55, 5], [60, 0, 65, 5], [0, 0, 10, 10], [20, 0, 30, 7.2]]
    precision.add(np.array([[0, 1 - k / 10, *box] for k, box in enumerate(found)]), np.array(objects, float))
    expected = [[(51 + 50 * 2 / 3) / 101] * 5 + [51 / 101] * 5, [0] * 10, [np.nan] * 10]
    np.testing.assert_allclose(precision.table(), expected)


def test_it_equals_pycocotools():
    coco, cocoeval = (pytest.importorskip(f"pycocotools.{name}") for name in ("coco", "cocoeval"))
    random, ours, truth, results = np.random.default_rng(0), CocoPrecision(4), [], []
    for image in range(30):
        boxes = random.integers(5, 40, (count := random.integers(8), 4)).astype(float)
        labels, crowds = random.integers(3, size=count), random.random(count) < 0.15
        chosen = random.integers(count, size=450 if image == 1 else 12) if count else []
        moved = np.abs(boxes[chosen] + random.integers(-3, 4, (len(chosen), 4)))
        guesses = np.where(random.random(len(chosen)) < 0.8, labels[chosen], random.integers(4, size=len(chosen)))
        scores = random.random(len(chosen)).round(2)
        for label, box, crowd in zip(labels, boxes, crowds, strict=True):
            entry = {"image_id": image, "category_id": label, "bbox": list(box), "iscrowd": int(crowd)}
            truth.append({"id": len(truth) + 1, "area": box[2] * box[3], **entry})
        for label, box, score in zip(guesses, moved, scores, strict=True):
            results.append({"image_id": image, "category_id": label, "bbox": list(box), "score": score})
        for each in boxes, moved:
            each[:, 2:] += each[:, :2]
        ours.add(np.column_stack([guesses, scores, moved]), np.column_stack([labels, boxes, CROWD * crowds]))
    theirs, numbered = coco.COCO(), [{"id": k} for k in range(30)]
    theirs.dataset = {"info": {}, "images": numbered, "categories": numbered[:4], "annotations": truth}
    theirs.createIndex()
    judge = cocoeval.COCOeval(theirs, theirs.loadRes(results), "bbox")
    judge.evaluate()
    judge.accumulate()
    expected = judge.eval["precision"][..., 0, -1].mean(1).T
    np.testing.assert_allclose(np.nan_to_num(ours.table(), nan=-1), expected, atol=1e-12)
    assert expected[:3, 0].min() > 0.1
