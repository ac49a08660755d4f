"""MaskData: images with masks from a list, as people save them."""

from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from data_files import feed_for, write_image
from net_texts import ENGINES, build, layer
from PIL import Image

from demitasse.common.errors import DemitasseError

pytestmark = pytest.mark.usefixtures("in_tmp_path")

MASK = np.random.default_rng(0).integers(0, 5, (6, 8), dtype=np.uint8)
LIST = 'image_data_param { source: "list.txt" batch_size: 2 }'


def batch(mask=MASK, text="a.png m.png", settings=LIST, kind="MaskData"):
    write_image("a.png", 50 * MASK)
    write_image("m.png", mask)
    Path("list.txt").write_text(text)
    with closing(feed_for(kind, settings)) as feed:
        tops = feed.next()
        assert [top.shape for top in tops] == feed.shapes
        return tops


def with_palette(indices, colours):
    image = Image.fromarray(indices)
    image.putpalette(np.ravel(colours).tolist())
    return image


@pytest.mark.parametrize(
    ("mask", "expected"),
    [
        (MASK, MASK),
        (np.dstack([MASK] * 3), MASK),
        (Image.fromarray(MASK > 2), MASK > 2),
        (Image.fromarray(MASK * np.uint16(300)), MASK * 300.0),
        (with_palette(MASK, [(k, 200, 0) for k in range(5)]), MASK),
        (with_palette(MASK, [(2 * k,) * 3 for k in range(5)]), 2 * MASK),
    ],
    ids=["gray", "gray as colour", "one bit", "16 bits", "palette", "palette of grays"],
)
def test_class_numbers(mask, expected):
    images, masks = batch(mask)
    assert images.shape == (2, 3, 6, 8)
    np.testing.assert_array_equal(masks, [[expected]] * 2)


@pytest.mark.parametrize(
    "text",
    ["a.png\tm.png\r\n\r\n", "image,mask\na.png,m.png,,\n", '"a.png"; "m.png"', "A.PNG  m.png", "b c.png m n.png"],
)
def test_lists_as_people_save_them(text):
    write_image("b c.png", 50 * MASK)
    write_image("m n.png", MASK)
    np.testing.assert_array_equal(batch(text=text)[1][0, 0], MASK)


def test_segnets_layer_moves_masks_with_images_of_any_size():
    write_image("b.png", 50 * MASK.T)
    write_image("n.png", MASK.T)
    block = 'dense_image_data_param { source: "list.txt" batch_size: 16 mirror: true crop_height: 5 crop_width: 4 }'
    images, masks = batch(text="a.png m.png\nb.png n.png", settings=block, kind="DenseImageData")
    np.testing.assert_array_equal(images[:, :1], 50 * masks)
    assert masks.shape == (16, 1, 5, 4)
    assert len(np.unique(masks, axis=0)) > 4


def test_resized_and_shrunken_masks_mix_no_classes():
    block = 'source: "list.txt" batch_size: 1 new_height: 24 new_width: 32 label_divide_factor: 2'
    images, masks = batch(settings=f"dense_image_data_param {{ {block} }}", kind="DenseImageData")
    assert images.shape == (1, 3, 24, 32)
    np.testing.assert_array_equal(masks[0, 0], np.kron(MASK, np.ones((2, 2))))


@pytest.mark.parametrize(("values", "levels"), [("BINARY", [0, 0, 0, 1, 1]), ("FAINT", [0, 0.2, 127 / 255, 1, 1])])
def test_edges(values, levels):
    masks = batch(np.uint8([0, 51, 127, 128, 255])[MASK], settings=f"{LIST} mask_param {{ values: {values} }}")[1]
    np.testing.assert_allclose(masks[0, 0], np.float32(levels)[MASK])


def test_edges_may_be_gray_in_three_channels_but_not_coloured():
    edges = np.uint8(255) * (MASK > 2)
    np.testing.assert_array_equal(batch(np.dstack([edges] * 3), kind="ImageLabelmapData")[1][0, 0], MASK > 2)
    with pytest.raises(DemitasseError, match=r'mask "m.png" \(.*list.txt:1\) has colours'):
        batch(with_palette(edges // 255, [(0, 0, 0), (128, 0, 0)]), kind="ImageLabelmapData")


def test_edges_of_level_one_get_a_notice(caplog):
    batch(MASK > 2, kind="ImageLabelmapData")
    assert "edges must be 255" in caplog.text


@pytest.mark.parametrize(
    ("mask", "text", "message"),
    [
        (MASK[1:], "a.png m.png", r'(?s)mask "m.png" \(.*list.txt:1\) has another size.*8x5.*8x6, like "a.png"'),
        (np.dstack([MASK, MASK, 0 * MASK]), "a.png m.png", r'mask "m.png" \(.*list.txt:1\) has colours'),
        (MASK, "a.png m.png\na.png", "list.txt:2: this line has no mask"),
        (MASK, "a.png m.png\na.png lost.png", r'"lost.png" \(.*list.txt:2\)'),
        (MASK, "a.png list.txt", 'cannot decode "list.txt"'),
        (MASK, "a.png,m.png,checked", "list.txt:1: this line goes on after its mask"),
        (MASK, "", "no samples"),
    ],
)
def test_bad_annotations(mask, text, message):
    with pytest.raises(DemitasseError, match=message):
        batch(mask, text)


@pytest.mark.parametrize("engine", ENGINES)
def test_an_unknown_class_names_its_mask(engine):
    write_image("n.png", MASK + 1)
    batch(text="a.png m.png\na.png n.png")
    net = build(
        layer("MaskData", "in", "", LIST, tops="data label"),
        layer("Convolution", "y", "data", "convolution_param { num_output: 5 kernel_size: 1 }"),
        layer("SoftmaxWithLoss", "loss", "y label"),
        engine=engine,
    )
    with pytest.raises(DemitasseError, match=r'(?s)label 5 is not one of the 5 classes.*"n.png" \(.*list.txt:2\)'):
        net.forward()
