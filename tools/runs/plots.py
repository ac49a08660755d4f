"""Drawing the loss, accuracy, other outputs and learning rate of runs, with matplotlib."""

import math
from collections import defaultdict
from functools import partial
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
_NOT_DRAWN = ("iter", "test_net", "wait_ms")
_COLUMNS = 3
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
    kinds = {top: layer.type for layer in layers for top in layer.top}
    curves = defaultdict(list)
    for record in run.metrics():
        phase = str(record["phase"]) + (f" {record['test_net']}" if "test_net" in record else "")
        step = record["iter"] / run.epoch if epochs and run.epoch else record["iter"]
        numbers = {key: x for key, x in record.items() if isinstance(x, int | float) and key not in _NOT_DRAWN}
        own_losses = [key for key in numbers if key != "average_loss" and _curve_of(phase, key, kinds).panel == "loss"]
        if "average_loss" in numbers and len(own_losses) == 1:  # The average shows it, with less noise.
            del numbers[own_losses[0]]
        for key, value in numbers.items():
            curves[_curve_of(phase, key, kinds)].append((step, value))
    if not curves:
        raise DemitasseError("the run has reported nothing yet", at=path, fix="wait, or train with display above 0")
    return curves


def _curve_of(phase: str, key: str, kinds: dict[str, str]) -> Curve:
    """Where a number belongs. `kinds` has the type of the layer that makes each blob."""
    kind, name = kinds.get(key, ""), f"{phase} {printable(key)}"
    if key == "lr":
        return Curve("learning rate", phase)
    if kind in ("Accuracy", "DetectionEvaluate") or "accuracy" in key.lower():
        return Curve("accuracy", phase if key == "accuracy" else name)
    if "loss" in f"{kind} {key}".lower():
        return Curve("loss", phase if key == ("average_loss" if phase == "train" else "loss") else name)
    return Curve(printable(key), phase)


def draw(runs: dict[str, dict[Curve, list[tuple[float, float]]]], unit: str, log: bool) -> Figure:
    """Draw a panel for each quantity. A colour stands for a run or, if there is only one, for a curve."""
    present = list(dict.fromkeys(curve for curves in runs.values() for curve in curves))
    shown = [curve.panel for curve in present]
    panels = list(dict.fromkeys([*(panel for panel in _PANELS if panel in shown), *shown]))
    columns = 2 if len(panels) == _COLUMNS + 1 else min(len(panels), _COLUMNS)
    rows, several = math.ceil(len(panels) / columns), len(runs) > 1
    figure = Figure(figsize=(4.2 * columns, 0.3 + 3.6 * rows), layout="constrained")
    names = sorted({curve.name for curve in present}, key=lambda name: (name != "train", name))
    for number, panel in enumerate(panels, 1):
        axes, keys = figure.add_subplot(rows, columns, number, sharex=next(iter(figure.axes), None)), {}
        for index, curves in enumerate(runs.values()):
            for name in (name for name in names if Curve(panel, name) in curves):
                style = names.index(name)
                colour, marker = f"C{index if several else style}", _MARKERS[(style - 1) % len(_MARKERS)]
                # Among several runs, only its marker tells one training curve of a panel from another.
                marker = "" if name == "train" or (name.startswith("train") and not several) else marker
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
            axes.yaxis.set_minor_formatter(FuncFormatter(partial(_minor_label, digits)))
        if panel != "learning rate":
            axes.legend(keys.values(), keys, frameon=False)
    axes.locator_params("x", nbins=5, integer=unit == "iteration", min_n_ticks=1)  # The panels share this axis.
    _bound(axes.xaxis, 0, math.inf)
    if several:
        lines = [Line2D([], [], color=f"C{index}") for index in range(len(runs))]
        figure.legend(lines, runs, loc="outside upper center", ncols=min(len(runs), 2 * columns), frameon=False)
    else:
        figure.suptitle(next(iter(runs)))
    return figure


def _minor_label(digits: str, value: float, _: int) -> str:
    """The label of a minor tick, if its first digit is one of these."""
    return f"{value:g}" * (f"{value:.0e}"[0] in digits)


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
