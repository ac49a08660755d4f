"""Run a Python script that says `import caffe`."""

import argparse
import importlib.util
import os
import runpy
import sys
import tempfile
import traceback
from pathlib import Path
from types import FrameType

from ... import install_as_caffe
from ...common.errors import DemitasseError
from ..arguments import Parser, add_dialect, add_machine, add_plugin
from ..stand_in import record_if_asked

_STAND_IN = "import demitasse.tools.stand_in\ndemitasse.tools.stand_in.take_over()\n"


def define(parser: Parser) -> None:
    parser.description = "Run a script as python would, with `import caffe` giving demitasse."
    parser.examples("demitasse run classify.py cat.jpg scores.npy", "demitasse run -m unittest discover")
    add = parser.add_argument
    add("-m", dest="module", action="store_true", help="SCRIPT is the name of a module, as for python -m")
    add("--runs", metavar="DIR", help="give each solver that trains a run folder in DIR, for plot and the like")
    add_plugin(parser)
    add_machine(parser)
    add_dialect(parser)
    add("script", metavar="SCRIPT", help="a Python file; flags of this command come before it")
    add("arguments", nargs=argparse.REMAINDER, metavar="...", help="the script's own arguments").required = False


def run(args: argparse.Namespace) -> int:
    install_as_caffe()
    if args.engine:
        os.environ["DEMITASSE_ENGINE"] = args.engine
    if args.runs:
        os.environ["DEMITASSE_RUNS"] = os.path.abspath(args.runs)
    record_if_asked()
    sys.argv = [args.script, *args.arguments]
    sys.path.insert(0, os.getcwd() if args.module else os.path.dirname(os.path.realpath(args.script)))
    if not (_is_module(args.script) if args.module else os.path.exists(args.script)):
        raise DemitasseError(f'there is no {"module" if args.module else "script"} "{args.script}"')
    with tempfile.TemporaryDirectory(prefix="demitasse-") as folder:
        # The script may start other interpreters, as multiprocessing does. They find this module.
        Path(folder, "caffe.py").write_text(_STAND_IN)
        sys.path.insert(1, folder)
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [folder, os.environ.get("PYTHONPATH")]))
        try:
            if args.module:
                runpy.run_module(args.script, run_name="__main__", alter_sys=True)
            else:
                runpy.run_path(args.script, run_name="__main__")
        except DemitasseError as error:  # It gets no traceback, but the user must know which line met it.
            calls = [call for call in traceback.walk_tb(error.__traceback__) if not _is_ours(call[0])]
            for call in traceback.StackSummary.extract(calls[-1:]):
                print(f"{call.filename}:{call.lineno}: {call.line}", file=sys.stderr)
            raise
        except Exception as error:  # The traceback starts at the script, as under python.
            while error.__traceback__ and _is_ours(error.__traceback__.tb_frame):
                error.__traceback__ = error.__traceback__.tb_next
            sys.excepthook(type(error), error, error.__traceback__)
            return 1
    return 0


def _is_module(name: str) -> bool:
    try:
        return importlib.util.find_spec(name.partition(".")[0]) is not None
    except ValueError:
        return False


def _is_ours(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).partition(".")[0] in ("demitasse", "runpy")
