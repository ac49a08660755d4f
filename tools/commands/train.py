"""Train a net."""

import argparse

from ..arguments import COUNT, NET_HELP, POSITIVE, SEED, Parser, add_exchange, add_machine, add_precision, add_state
from ..output_names import check_folder_name


def define(parser: Parser) -> None:
    parser.description = (
        "Train a net with default settings, or as a solver file says. Ctrl-C saves a snapshot and stops."
    )
    parser.examples(
        f"{parser.prog} --net lenet",
        f"{parser.prog} --net net.prototxt --epochs 30 --lr 0.05 --set weight_decay=1e-4",
        f"{parser.prog} --solver solver.prototxt --out run --resume",
        f"{parser.prog} --net net.prototxt --patience 5 --keep-best --monitor accuracy",
        f"mpirun -n 4 {parser.prog} --net net.prototxt --global-batch 256",
    )
    parser.set_defaults(as_caffe=False)
    add = parser.add_argument
    add("--net", "--model", metavar="FILE", help=f"{NET_HELP}; replaces the solver's net")
    add("--solver", metavar="FILE", help="a solver's .prototxt")
    start = parser.exclusive()
    start("--weights", metavar="FILE", help="start from this .caffemodel, or several, with commas between")
    start("--snapshot", metavar="FILE", help="resume from this .solverstate")
    add("--out", metavar="DIR", help="the folder for results and snapshots (default: a new runs/NAME-N)")
    add("--resume", action="store_true", help="go on from the newest whole snapshot in --out, or start if it has none")
    add("--overwrite", action="store_true", help="replace an earlier run's results, and delete its snapshots")
    add("--snapshot-minutes", type=POSITIVE, metavar="M", help="take a snapshot whenever the last is M minutes old")
    add("--keep-snapshots", type=COUNT, metavar="N", help="delete all snapshots but the newest N (default: keep all)")
    add("--tensorboard", action="store_true", help="also log the metrics as events for TensorBoard")
    length = parser.exclusive()
    length("--max-iter", type=COUNT, metavar="N", help="train until N updates are done")
    length("--epochs", type=POSITIVE, metavar="N", help="train until the data has been seen N times")
    batch = parser.exclusive()
    batch("--batch-size", type=COUNT, metavar="N", help="replace the batch size of the training data, on each rank")
    batch("--global-batch", type=COUNT, metavar="N", help="divide N samples for each update among the ranks")
    add("--lr", type=POSITIVE, metavar="RATE", help="the learning rate, base_lr")
    add("--seed", type=SEED, metavar="N", help="the seed of all that is random (default: a new one)")
    add("--set", action="append", default=[], metavar="FIELD=VALUE", help="set any solver field; may be repeated")
    add_state(parser)
    add_machine(parser)
    add_precision(parser)
    add = parser.section("early stopping and the best model")
    add("--patience", type=COUNT, metavar="N", help="stop after N tests without improvement")
    add("--keep-best", action="store_true", default=None, help="save the best test's weights as best.caffemodel")
    add("--monitor", metavar="BLOB", help="the test output that these go by, such as accuracy (default: the loss)")
    add = parser.section("signals")
    effects = "stop", "snapshot", "none"
    add("--sigint-effect", choices=effects, default="stop", help="what Ctrl-C does (default: stop, with a snapshot)")
    add("--sighup-effect", choices=effects, default="snapshot", help="what SIGHUP does (default: snapshot, and go on)")
    add_exchange(parser)


def run(args: argparse.Namespace) -> int:
    from ...cluster import join
    from ...solvers.distributed.agreement import check_agreement
    from ..runs.metrics import check_tensorboard
    from ..runs.settings import settings_from
    from ..runs.training import train_in_folder

    world = join()
    param = settings_from(args, world)
    check_agreement(world, {"--snapshot": "given" if args.snapshot else "absent"})
    if args.tensorboard:
        world.first(check_tensorboard)
    check_folder_name(args.out or "", "the results of a run")
    return train_in_folder(args, param, world)
