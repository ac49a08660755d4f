"""Draw the loss, accuracy and rate of runs."""

import argparse
import io
import warnings
from pathlib import Path

from ...common.errors import DemitasseError, printable
from ...common.files import write_atomically
from ..arguments import Parser
from ..output_names import output_format


def define(parser: Parser) -> None:
    parser.description = "Draw how training went, for one run or several together. A run may still be going."
    parser.examples("demitasse plot runs/lenet-1", "demitasse plot runs/lenet-* --log --out lenet.svg")
    add = parser.add_argument
    add("runs", nargs="+", metavar="RUN", help="run folders")
    add("--out", "-o", metavar="FILE", help="a .png or .svg (default: plot.png, in the run's folder if there is one)")
    add("--log", action="store_true", help="draw the loss on a logarithmic scale")
    add("--epochs", action="store_true", help="count epochs, not iterations")


def run(args: argparse.Namespace) -> None:
    out = Path(args.out or Path(args.runs[0] if len(args.runs) == 1 else ".", "plot.png"))
    kind = output_format(out, (".png", ".svg"), guess=False)[1:]
    names = [Path(path).absolute().name for path in args.runs]
    labels = names if len(set(names)) == len(names) else args.runs
    try:
        import matplotlib
    except ImportError:
        raise DemitasseError("plotting needs matplotlib", fix='pip install "demitasse[plot]"') from None
    from ..runs.plots import curves_of, draw

    curves = {printable(label): curves_of(path, args.epochs) for label, path in zip(labels, args.runs, strict=True)}
    content = io.BytesIO()
    # Names are not formulas, and one that the font cannot show is no reason to complain.
    with matplotlib.rc_context({"text.parse_math": False, "svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        draw(curves, "epoch" if args.epochs else "iteration", args.log).savefig(content, format=kind, dpi=130)
    write_atomically(out, content.getvalue())
    print(f"Wrote {printable(str(out))}")
