"""`python -m demitasse.tools.programs NAME ARGUMENTS` runs the program of Caffe that has this name."""

import argparse
import sys
from functools import partial

from ...common.errors import DemitasseError
from .. import glog
from ..arguments import LEVEL, Parser
from ..main import execute
from . import caffe, converters

_WITHOUT_EFFECT = "alsologtostderr", "colorlogtostderr"


def main(name: str, *words: str) -> int:
    parser = Parser(prog=name)
    if name == "caffe":
        caffe.define(parser)
        # As under gflags, flags may come before the command.
        first = next((index for index, word in enumerate(words) if word in parser.commands.choices), 0)
        words = (*words[first : first + 1], *words[:first], *words[first + 1 :])
    else:
        parser.set_defaults(command=name)
        converters.PROGRAMS[name](parser)
    for command in parser.commands.choices.values() if parser.commands else [parser]:
        _add_log_flags(command)
        command.set_defaults(run=partial(_run_logged, name))
    return execute(parser, list(words))


def _add_log_flags(parser: Parser) -> None:
    add = parser.add_argument
    add("--log-dir", metavar="DIR", help="also write the log to a file in this folder")
    add("--minloglevel", type=LEVEL, metavar="N", help="1 logs only warnings and errors, and 2 only errors")
    parser.add_switch("--logtostderr", "write no file, even with --log-dir")
    parser.set_defaults(logtostderr=None)
    for flag in _WITHOUT_EFFECT:
        parser.add_switch(f"--{flag}", "has no effect")
    add("--stderrthreshold", "--logbuflevel", "--logbufsecs", "--v", metavar="N", help="have no effect")


def _run_logged(name: str, args: argparse.Namespace) -> int | None:
    from ...cluster import join

    world = join()
    log_dir = "" if world.rank else args.log_dir
    glog.start(name, log_dir=log_dir, minloglevel=args.minloglevel, logtostderr=args.logtostderr)
    try:
        status: int | None = args.program(args)
    except DemitasseError as error:
        if world.ranks > 1:  # The caller ends the other ranks.
            raise
        glog.LOG.critical("%s", error)
        return 1
    return status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
