"""VideoData: clips from folders of frames, as C3D and TSN cut them."""

from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from data_files import feed_for, write_image

from demitasse.common.errors import DemitasseError

pytestmark = pytest.mark.usefixtures("in_tmp_path")

RAMP = np.arange(8 * 12).reshape(8, 12)
NAMES = 'name_pattern: "%d.png"'


@pytest.fixture(autouse=True)
def _frames(in_tmp_path):
    """Frame k is the ramp plus k, so that a pixel tells its frame or its place."""
    for k in range(1, 13):
        for name in (f"v/{k}.png", f"v/x{k}.png", f"v/y{k}.png"):
            write_image(name, RAMP + k)


def batch(line, settings, transform="", names=NAMES, **options):
    Path("list.txt").write_text(line)
    text = f'video_data_param {{ source: "list.txt" batch_size: 40 {names} {settings} }}'
    with closing(feed_for("VideoData", f"{text} transform_param {{ {transform} }}", **options)) as feed:
        tops = feed.next()
        assert [top.shape for top in tops] == feed.shapes
        return tops


def test_c3ds_clips_start_where_the_list_says(caplog):
    for k in range(1, 8):
        write_image(f"w/{k:06}.jpg", RAMP + k)
    means = "mean_value: [0, 1, 2]"
    clips, labels = batch("w/ 3 7", "use_image: true new_length: 3 sampling_rate: 2", means, names="")
    assert clips.shape == (40, 3, 3, 8, 12)
    assert clips[0, :, :, 0, 0].tolist() == [[3, 5, 7], [2, 4, 6], [1, 3, 5]]
    assert set(labels) == {7}
    assert 'the dialect "c3d"' in caplog.text


def test_tsn_takes_a_run_from_each_segment():
    settings = "modality: RGB grayscale: true num_segments: 3 new_length: 2"
    assert batch("v 12 0", settings, train=False)[0][0, :, 0, 0].tolist() == [2, 3, 6, 7, 10, 11]
    frames = batch("v 12 0", settings)[0][:, :, 0, 0]
    assert [set(starts) for starts in frames.T[::2]] == [{1, 2, 3}, {5, 6, 7}, {9, 10, 11}]
    np.testing.assert_array_equal(frames[:, 1::2], frames[:, ::2] + 1)


def test_artnet_stacks_each_segment_with_its_channels_first():
    settings, means = "modality: RGB num_segments: 2 new_length: 2 length_first: true", [0, 0, 10, 10, 20, 20]
    clips = batch("v 12 0", settings, f"mean_value: {means}", train=False)[0]
    assert clips[0, :, 0, 0].tolist() == [3, 4, -7, -6, -17, -16, 9, 10, -1, 0, -11, -10]


def test_a_list_with_a_heading_and_every_field_quoted():
    clips, labels = batch('"folder","first","label"\n"v","3","7"', "")
    assert (clips[0, 0, 0, 0, 0], set(labels)) == (3, {7})


def test_a_crop_in_the_wrong_block_gets_a_notice(caplog):
    assert batch("v 1 0", "crop_size: 4")[0].shape[-2:] == (8, 12)
    assert "crop_size has no effect here" in caplog.text


def test_the_step_may_be_drawn():
    settings = "new_length: 4 use_temporal_jitter: true use_sampling_rate_jitter: true max_sampling_rate: 9"
    assert set(np.diff(batch("v 12 0", settings)[0][:, 0, :, 0, 0]).ravel()) == {1, 2, 3}


@pytest.mark.parametrize("transform", ["", "multi_scale: true", "multi_scale: true fix_crop: true more_fix_crop: true"])
def test_all_frames_get_one_crop_and_mirror(transform):
    clips = batch("v 1 0", "new_length: 3", f"crop_size: 4 mirror: true {transform}")[0]
    np.testing.assert_allclose(np.diff(clips, axis=2), 1, atol=1e-4)
    assert len(np.unique(clips, axis=0)) > 9


def test_fixed_crops_are_the_corners_and_the_centre():
    assert set(batch("v 1 0", "", "crop_size: 4 fix_crop: true")[0][:, 0, 0, 0, 0] - 1) == {0, 8, 48, 56, 28}


def test_a_mirror_reverses_the_flow_along_the_rows():
    flows = batch("v 2 0", "modality: FLOW new_length: 2", "mirror: true is_flow: true", 'name_pattern: "%c%d.png"')[0]
    assert np.unique(flows[:, :, 0, 0], axis=0).tolist() == [[1, 1, 2, 2], [255 - 12, 12, 255 - 13, 13]]


@pytest.mark.parametrize(("shape", "expected"), [((3, 8, 12), [1, 2]), ((1, 3, 2, 8, 12), [1, -3])])
def test_a_mean_of_one_frame_or_of_a_clip(shape, expected):
    np.save("mean.npy", np.broadcast_to([RAMP, RAMP + 5] if len(shape) == 5 else RAMP, shape))
    clips = batch("v 1 0", "new_length: 2", 'mean_file: "mean.npy" crop_size: 5')[0]
    assert [np.unique(clips[:, :, k]).item() for k in range(2)] == expected


@pytest.mark.parametrize(
    ("line", "settings", "message"),
    [
        ("v 12 0", "new_length: 2", r'the frame "13.png" of "v" \(.*list.txt:1\)'),
        ("v 1 0\nlost 1 0", "", r'"lost" \(.*list.txt:2\)'),
        ("v/1.png 1 0", "", "videos are not decoded"),
        ("v,1,0,checked", "", 'the label "checked" is not a number'),
        ("v 1.5 0", "", "list.txt:1: 1.5 is no number of a frame"),
        ("v 1 0\nv 0", "", "list.txt:2: this line ends in 1 labels, where 2"),
        ("v 3 0", "use_temporal_jitter: true new_length: 4", "has 3 frames, and a clip takes 4"),
        ("v 1 0", "new_length: 0", "new_length must be 1 or more"),
        ("v 1 0", "new_length: 5000", "4,096"),
        ("v 1 0", "modality: FLOW", "bad name_pattern"),
    ],
)
def test_refusals(line, settings, message):
    with pytest.raises(DemitasseError, match=message):
        batch(line, settings)


def test_frames_of_two_sizes_are_refused():
    write_image("v/2.png", RAMP.T)
    with pytest.raises(DemitasseError, match=r'"2.png" of "v".*another size'):
        batch("v 1 0", "new_length: 2")
