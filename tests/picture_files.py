"""Generated images of coloured shapes, with their masks, boxes and clean versions, as labelling tools save them."""

import json
from pathlib import Path

import numpy as np
from detection_files import voc
from PIL import Image, ImageDraw

NAMES = ["disc", "boîte"]
PALETTE = [0, 0, 0, 128, 0, 0, 0, 128, 0] + [224, 224, 192] * 253


def scene(random, size=(56, 40)):
    """An image, its mask, and its objects: a reddish disc on the left and a bluish box on the right, or the reverse."""
    image = Image.fromarray(random.integers(60, 110, (3, 4, 3), np.uint8)).resize(size, Image.Resampling.BICUBIC)
    mask, objects, half = Image.new("P", size), [], size[0] // 2
    mask.putpalette(PALETTE)
    for label, side in enumerate(random.permutation(2)):
        width, height = random.integers(half // 2, half - 1, 2).tolist()
        left, top = int(side * half + random.integers(half - width)), int(random.integers(size[1] - height))
        color = tuple((random.integers(0, 60, 3) + [(190, 40, 0), (0, 90, 190)][label]).tolist())
        for target, fill in (image, color), (mask, label + 1):
            shape = ImageDraw.Draw(target).rectangle if label else ImageDraw.Draw(target).ellipse
            shape((left, top, left + width - 1, top + height - 1), fill)
        objects.append((label, left, top, left + width, top + height))
    return image, mask, objects


def save(path, content):
    (path := Path(path)).parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str):
        path.write_text(content, encoding="utf-8")
    else:
        (content if isinstance(content, Image.Image) else Image.fromarray(np.uint8(content))).save(path)


def scenes(count, seed=0, **options):
    random = np.random.default_rng(seed)
    return [scene(random, **options) for _ in range(count)]


def write_masks(root, count, **options):
    for index, (image, mask, _) in enumerate(scenes(count, **options)):
        save(f"{root}/images/{index}.jpg", image)
        save(f"{root}/masks/{index}.png", mask)
    save(f"{root}/labels.txt", "\n".join(["background", *NAMES]))


def write_pairs(root, count, **options):
    random = np.random.default_rng(1)
    for index, (image, _, _) in enumerate(scenes(count, **options)):
        save(f"{root}/inputs/{index}.png", random.normal(image, 25).clip(0, 255))
        save(f"{root}/targets/{index}.png", image)


def write_boxes(root, kind, count, **options):
    categories = [{"id": 3 + 4 * number, "name": name} for number, name in enumerate(NAMES)]
    coco = {"images": [], "annotations": [], "categories": categories}
    for index, (image, _, objects) in enumerate(scenes(count, **options)):
        save(f"{root}/images/{index}.png", image)
        (width, height), lines = image.size, []
        coco["images"].append({"id": index, "file_name": f"{index}.png", "width": width, "height": height})
        for label, left, top, right, bottom in objects:
            sides = right - left, bottom - top
            entry = {"image_id": index, "category_id": 3 + 4 * label, "bbox": [left, top, *sides], "iscrowd": 0}
            coco["annotations"].append({"id": len(coco["annotations"]) + 1, "area": sides[0] * sides[1], **entry})
            box = np.divide([(left + right) / 2, (top + bottom) / 2, *sides], image.size * 2)
            lines.append(" ".join(map(str, [label, *box])))
        if kind == "VOC":
            size = f"<size><width>{width}</width><height>{height}</height></size>"
            save(f"{root}/annotations/{index}.xml", voc([(NAMES[x[0]], *x[1:]) for x in objects], size))
        elif kind == "YOLO":
            save(f"{root}/labels/{index}.txt", "\n".join(lines) + "\n")
    if kind == "COCO":
        save(f"{root}/annotations/instances.json", json.dumps(coco, indent=1))
    elif kind == "YOLO":
        save(f"{root}/data.yaml", f"nc: 2\nnames:\n  0: {NAMES[0]}\n  1: {NAMES[1]}\n")
    return coco
