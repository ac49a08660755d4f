"""A small set of images with boxes, and a detector for it, in the working directory."""

from pathlib import Path

import numpy as np
from data_files import write_image

from demitasse.tools.main import main

LABEL_MAP = """item { name: "none" label: 0 display_name: "background" }
item { name: "red" label: 1 } item { name: "green" label: 2 display_name: "grün" }"""
_DATA = """layer { name: "data" type: "AnnotatedData" top: "data" top: "label" include { phase: %s }
  data_param { source: "db" batch_size: 5 } annotated_data_param { label_map_file: "map.prototxt" %s }
  transform_param { scale: 0.01 mean_value: 20 resize_param { height: 16 width: 16 } %s } }"""
_BOXES = 'bottom: "priors" %s { num_classes: 3 code_type: CENTER_SIZE %s }'
NET = f"""name: "boxes"
{_DATA % ("TRAIN", "batch_sampler { sampler { min_scale: 0.9 } }", "mirror: true")}
{_DATA % ("TEST", "", "")}
layer {{ name: "conv" type: "Convolution" bottom: "data" top: "conv"
  convolution_param {{ num_output: 7 kernel_size: 12 stride: 4 pad: 4 weight_filler {{ type: "xavier" }} }} }}
layer {{ name: "last" type: "Permute" bottom: "conv" top: "last" permute_param {{ order: [0, 2, 3] }} }}
layer {{ name: "cut" type: "Slice" bottom: "last" top: "loc" top: "conf" slice_param {{ axis: 3 slice_point: 4 }} }}
layer {{ name: "priors" type: "PriorBox" bottom: "conv" bottom: "data" top: "priors"
  prior_box_param {{ min_size: 7 variance: 0.5 }} }}
layer {{ name: "loss" type: "MultiBoxLoss" bottom: "loc" bottom: "conf" top: "loss"
  {_BOXES % ('bottom: "label" multibox_loss_param', "")} }}
layer {{ name: "prob" type: "Softmax" bottom: "conf" top: "prob" include {{ phase: TEST }}
  softmax_param {{ axis: 3 }} }}
layer {{ name: "found" type: "DetectionOutput" bottom: "loc" bottom: "prob" top: "found" include {{ phase: TEST }}
  {_BOXES % ("detection_output_param", "confidence_threshold: 0.1")} }}
layer {{ name: "map" type: "DetectionEvaluate" bottom: "found" bottom: "label" top: "map" include {{ phase: TEST }}
  detection_evaluate_param {{ num_classes: 3 name_size_file: "sizes.txt" }} }}
"""


def voc(objects, size=""):
    """The XML for objects that are given as (name, xmin, ymin, xmax, ymax)."""
    corners = "".join(f"<{tag}>{{}}</{tag}>" for tag in ("xmin", "ymin", "xmax", "ymax"))
    box = f"<object><name>{{}}</name><bndbox>{corners}</bndbox></object>"
    return f"<annotation>{size}{''.join(box.format(*each) for each in objects)}</annotation>"


def write_detection_set(count=23):
    """Black images of several sizes, each with a red box on the left and perhaps a green one on the right, as "db"."""
    random = np.random.default_rng(0)
    for index in range(count):
        image, objects = np.zeros((40 + 4 * (index % 3), 48, 3)), []
        for channel, name in enumerate(["red", "green"][: 1 + index % 2]):
            left, top = 24 * channel + random.integers(5), random.integers(18)
            image[top : top + 20, left : left + 19, channel] = 255
            objects.append((name, left, top, left + 19, top + 20))
        write_image(f"set/my {index}.png", image)
        Path(f"set/my {index}.xml").write_text(voc(objects))
    Path("list.txt").write_text("".join(f"my {index}.png my {index}.xml\n" for index in range(count)))
    Path("map.prototxt").write_text(LABEL_MAP, encoding="utf-8")
    Path("net.prototxt").write_text(NET)
    assert main(["convert", "annoset", "--encoded", "set", "list.txt", "db", "--label_map_file=map.prototxt"]) == 0
    assert main(["convert", "sizes", "set", "list.txt", "sizes.txt"]) == 0
