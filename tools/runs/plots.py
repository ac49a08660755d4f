"""Drawing the loss, accuracy and learning rate of runs, with matplotlib."""

import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, PercentFormatter

from ...common.errors import DemitasseError, printable
from ...nets.run_folder import read_run
from ...proto import read_net

_PANELS = ("loss", "accuracy", "learning rate")
_MARKERS = "os^Dv"
_MOST_MARKED, _MOST_UNSMOOTHED = 50, 100


class Curve(NamedTuple):
    panel: str
    name: str
    """Begins with "train" or "test"."""


def curves_of(path: str, epochs: bool) -> dict[Curve, list[tuple[float, float]]]:
    """Read the points of each curve from a run folder."""
    run = read_run(path)
    if epochs and not run.epoch:
        raise DemitasseError("the run's data has no epochs", at=path, fix="leave out --epochs")
    layers = [layer for file in {run.net, run.test_net} if file.is_file() for layer in read_net(file).layer]
    accuracies = {top for layer in layers if layer.type in ("Accuracy", "DetectionEvaluate") for top in layer.top}
    curves = defaultdict(list)
    for record in run.metrics():
        phase = str(record["phase"]) + (f" {record['test_net']}" if "test_net" in record else "")
        step = record["iter"] / run.epoch if epochs and run.epoch else record["iter"]
        for key, value in record.items():
            if isinstance(value, int | float) and (curve := _curve_of(phase, key, accuracies)):
                curves[curve].append((step, value))
    if not curves:
        raise DemitasseError("the run has reported nothing yet", at=path, fix="wait, or train with display above 0")
    return curves


def _curve_of(phase: str, key: str, accuracies: set[str]) -> Curve | None:
    if key == "lr":
        return Curve("learning rate", phase)
    if key == "average_loss":
        return Curve("loss", phase)
    name = phase if key in _PANELS else f"{phase} {printable(key)}"
    if key in accuracies or "accuracy" in key.lower():
        return Curve("accuracy", name)
    return Curve("loss", name) if "loss" in key.lower() and phase != "train" else None


def draw(runs: dict[str, dict[Curve, list[tuple[float, float]]]], unit: str, log: bool) -> Figure:
    """Draw a panel for each quantity. A colour stands for a run or, if there is only one, for a curve."""
    present = list(dict.fromkeys(curve for curves in runs.values() for curve in curves))
    panels = [panel for panel in _PANELS if any(curve.panel == panel for curve in present)]
    figure, several = Figure(figsize=(4.2 * len(panels), 3.9), layout="constrained"), len(runs) > 1
    names = sorted({curve.name for curve in present}, key=lambda name: (name != "train", name))
    for panel, axes in zip(panels, figure.subplots(1, len(panels), squeeze=False, sharex=True)[0], strict=True):
        keys = {}
        for index, curves in enumerate(runs.values()):
            for name in (name for name in names if Curve(panel, name) in curves):
                style = names.index(name)
                colour, marker = f"C{index if several else style}", _MARKERS[(style - 1) % len(_MARKERS)]
                marker = "" if name == "train" else marker
                _trace(axes, curves[Curve(panel, name)], colour, marker, smooth=panel != "learning rate")
                key_colour = "0.3" if several else colour
                keys[name] = Line2D([], [], color=key_colour, marker=marker, ls="--" if marker else "-")
        axes.set(title=panel, xlabel=unit)
        axes.xaxis.set_major_formatter(FuncFormatter(lambda x, _: f"{x:,.10g}"))
        axes.grid(alpha=0.3)
        axes.spines[["top", "right"]].set_visible(False)
        logarithmic = panel == "loss" and log and axes.dataLim.y1 > 0
        axes.autoscale_view()
        if panel == "accuracy" and _bound(axes.yaxis, 0, 1):  # Else it is a Python layer's, in a unit of its own.
            axes.yaxis.set_major_formatter(PercentFormatter(1))
        elif not logarithmic:
            _bound(axes.yaxis, 0, math.inf)
        if logarithmic:
            axes.set_yscale("log")
            axes.yaxis.set_major_formatter("{x:g}")
            low, high = axes.get_ylim()
            digits = "23456789" if high < 5 * low else "25" if high < 1000 * low else ""
            axes.yaxis.set_minor_formatter(lambda y, _, digits=digits: f"{y:g}" * (f"{y:.0e}"[0] in digits))
        if panel != "learning rate":
            axes.legend(keys.values(), keys, frameon=False)
    axes.locator_params("x", nbins=5, integer=unit == "iteration", min_n_ticks=1)  # The panels share this axis.
    _bound(axes.xaxis, 0, math.inf)
    if several:
        lines = [Line2D([], [], color=f"C{index}") for index in range(len(runs))]
        figure.legend(lines, runs, loc="outside upper center", ncols=min(len(runs), 2 * len(panels)), frameon=False)
    else:
        figure.suptitle(next(iter(runs)))
    return figure


def _bound(axis: Axis, least: float, most: float) -> bool:
    """Mark no value outside these bounds, if the data lies within them. Tells whether it does."""
    low, high = axis.get_data_interval()
    if within := bool(least <= low and high <= most):
        low, high = np.clip(axis.get_view_interval(), least, most)
        axis.set_ticks([tick for tick in axis.get_majorticklocs() if low <= round(tick, 12) <= high])
    return within


def _trace(axes: Axes, points: list[tuple[float, float]], colour: str, marker: str, smooth: bool) -> None:
    """Draw one curve. A long one of single batches is drawn faintly, under its moving average."""
    x, y = np.array(points).T
    if smooth and not marker and len(x) > _MOST_UNSMOOTHED:
        axes.plot(x, y, color=colour, alpha=0.2, linewidth=0.8)
        sums, index = np.append(0, y.cumsum()), np.arange(len(x))
        reach = np.minimum(np.minimum(index, index[::-1] + 3), len(x) // 50)
        first, last = index - reach, np.minimum(index + reach + 1, len(x))
        y = (sums[last] - sums[first]) / (last - first)
    style = f"--{marker}" if marker else "-" if len(x) > 1 else "."
    axes.plot(x, y, style, color=colour, markersize=4, markevery=len(x) // _MOST_MARKED + 1)
