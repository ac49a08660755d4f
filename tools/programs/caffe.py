"""The program `caffe`: our commands, with Caffe's defaults and the words of its log."""

import argparse
from contextlib import redirect_stdout

from ...common.errors import notice
from ..arguments import Parser
from ..commands import doctor, test, time, train
from ..glog import LOG, LoggedOutput

_ITERATIONS = 50


def define(parser: Parser) -> None:
    parser.description = "Stands for Caffe's program of this name. The log goes to standard error."
    train.define(command := parser.add_command("train", train.__doc__, command="train", program=_train))
    command.set_defaults(as_caffe=True)
    command.epilog = None
    test.define(command := parser.add_command("test", test.__doc__, command="test", program=_test))
    command.set_defaults(iterations=_ITERATIONS)
    command.description = f"Average the outputs of a net's TEST phase. Here --iterations is {_ITERATIONS} by default."
    time.define(command := parser.add_command("time", time.__doc__, command="time", program=_time))
    command.add_argument("--weights", metavar="FILE", help="has no effect, as in Caffe")
    doctor.define(command := parser.add_command("device_query", doctor.__doc__, command="doctor", program=_query))
    command.add_argument("--gpu", metavar="ID", help="has no effect")


def _train(args: argparse.Namespace) -> int:
    if args.gpu == "all" or "," in (args.gpu or ""):
        notice(
            f"with -gpu {args.gpu}, Caffe gives each GPU a batch of its own, and here an update sees one batch; "
            "to match it, multiply iter_size by the number of GPUs, or start that many ranks with mpirun"
        )
    return train.run(args)


def _test(args: argparse.Namespace) -> None:
    from ...cluster import join
    from ...nets.net import Net
    from ...solvers.evaluation.scoring import read_outputs
    from ...solvers.listeners import output_lines

    world, done = join(), 0

    def log_batch(net: Net) -> None:
        nonlocal done
        for line in output_lines(read_outputs(net), {}):
            LOG.info("Batch %d, %s", done * world.ranks + world.rank, line)
        done += 1

    if not world.rank:
        LOG.info("Running for %d iterations.", args.iterations)
    result = test.score(args, log_batch)
    if args.json or args.per_class:
        print(result.text)
    if not world.rank:
        for line in [f"Loss: {result.loss:g}", *output_lines(result.outputs, result.loss_weights)]:
            LOG.info("%s", line)


def _time(args: argparse.Namespace) -> None:
    if args.json:
        time.run(args)
        return
    result, runs = time.measure(args)
    LOG.info("*** Benchmark begins ***\nTesting for %d iterations. Each figure is the best of them.", runs)
    LOG.info("Average time per layer: ")
    for layer in result["layers"]:
        for side in ("forward", "backward"):
            LOG.info("%10s\t%s: %g ms.", layer["name"], side, layer[f"{side}_ms"])
    forward, backward = result["forward_ms"], result["backward_ms"]
    LOG.info("Average Forward pass: %g ms.\nAverage Backward pass: %g ms.", forward, backward)
    LOG.info("Average Forward-Backward: %g ms.\n*** Benchmark ends ***", forward + backward)


def _query(args: argparse.Namespace) -> None:
    LOG.info("There is no GPU: every layer runs on the CPU")
    with redirect_stdout(LoggedOutput()):
        doctor.run(args)
