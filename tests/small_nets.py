"""Small versions of the zoo's nets that have attention or its norms. Each function takes further arguments."""

from functools import partial

import numpy as np

from demitasse.nets.zoo import models

_TEXT = {"batch_size": 2, "words": 11, "length": 6, "width": 8, "heads": 2, "depth": 1}
SMALL_NETS = {
    "vit": partial(models.vit, classes=3, batch_size=2, width=8, heads=2, depth=1),
    "convnext": partial(models.convnext, classes=3, batch_size=1, widths=(4, 6), depths=(1, 1)),
    "unet": partial(models.unet, classes=3, batch_size=2, size=8, widths=(8, 16)),
    "encoder": partial(models.encoder, **_TEXT),
    "gpt": partial(models.gpt, **_TEXT),
}


def small_gpt(batch_size, dropout=0.2):
    """The text of a GPT whose words go round in a cycle. Its data is written to the current folder."""
    text = (np.arange(40)[:, None] + 3 * np.arange(7)) % 11
    for part in ("train", "test"):
        np.savez(part, data=text[:, :-1], label=text[:, 1:])
    return str(SMALL_NETS["gpt"](batch_size=batch_size, data=".", dropout=dropout))
