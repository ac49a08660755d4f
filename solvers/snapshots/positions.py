"""How far a net has come: in its random draws, in its data, and in what its layers carry from pass to pass."""

from collections.abc import Sequence

import numpy as np

from ...cluster import World
from ...common.errors import locate, notice
from ...kernels.ir.layout import Array
from ...nets.net import Net
from ...proto import array_to_blob, blob_to_array
from ...proto import caffe_pb2 as pb
from .state_files import Snapshot

_NOWHERE = np.zeros(0, int)


class RewindPoint:
    """A net's state before some passes, to undo them. `statistics` indexes the floats of its arena that they change."""

    def __init__(self, net: Net, statistics: Array = _NOWHERE) -> None:
        self._net, self._passes = net, net.clock.passes
        self._positions = {feed: feed.position for feed in net.feeds.values()}
        self._states = [(node, node.carried, node.save_state()) for node in net.graph.stateful]
        net.parameters.value_mirrors.pack()
        self._places, self._statistics = statistics, net.parameters.values[statistics]

    def rewind(self) -> None:
        net = self._net
        net.clock.passes = self._passes
        for feed, position in self._positions.items():
            feed.position = position
        with net.parameters.updating():
            net.parameters.values[self._places] = self._statistics
        for node, carried, state in self._states:
            if carried or node.carried:
                node.carried = carried
            if state is not None:
                node.load_state(state)


def progress_of(world: World, net: Net) -> pb.NetProgress:
    """Record how far a net has come, which with the seed fixes every later pass. Every rank must call this."""
    own = pb.NetProgress()
    for node in net.graph.nodes:
        if carried := node.carried:
            own.carried.add(layer=node.stream, rank=world.rank, blobs=map(array_to_blob, carried))
        if (state := node.save_state()) is not None:
            own.carried.add(layer=node.stream, rank=world.rank, data=state)
    progress = pb.NetProgress.FromString(b"".join(world.gather(own.SerializeToString())))
    progress.passes = net.clock.passes
    progress.positions.update({name: feed.position for name, feed in net.feeds.items()})
    return progress


def carried_in(world: World, snapshot: Snapshot) -> list[dict[str, list[Array]]]:
    """Read the arrays that this rank's layers carried between passes, such as recurrent state, for each net."""
    return [
        {
            entry.layer: [blob_to_array(blob, at=snapshot.path) for blob in entry.blobs]
            for entry in progress.carried
            if entry.rank == world.rank and not entry.HasField("data")
        }
        for progress in snapshot.state.nets
    ]


def resume_nets(
    world: World, nets: Sequence[Net], snapshot: Snapshot, carried: Sequence[dict[str, list[Array]]]
) -> None:
    """Put the training net and the test nets where they were. Those that the snapshot does not know start afresh."""
    state = snapshot.state
    seed = nets[0].clock.seed if snapshot.seed is None else snapshot.seed
    for index, net in enumerate(nets):
        progress, arrays = (state.nets[index], carried[index]) if index < len(state.nets) else (pb.NetProgress(), {})
        net.clock.seed, net.clock.passes = seed, progress.passes
        for name, feed in net.feeds.items():
            feed.seed, feed.position = seed, progress.positions.get(name, 0)
        states = {own.layer: own.data for own in progress.carried if own.rank == world.rank and own.HasField("data")}
        for node in net.graph.nodes:
            if node.carried or node.stream in arrays:
                node.carried = arrays.get(node.stream, [])
            node.load_state(states.get(node.stream))
    known = state.nets[0].positions if state.nets else ()
    if unknown := [f'"{name}"' for name in nets[0].feeds if name not in known]:
        text = f"the snapshot has no position for {', '.join(unknown)}; the data starts again"
        notice(locate(text, at=snapshot.path))


def check_global_batch(snapshot: Snapshot, samples: int) -> None:
    """Give notice if an update now takes other `samples` than before, as it does by default on fewer ranks."""
    if samples and (before := snapshot.state.global_batch) not in (0, samples):
        text = f"an update now takes {samples} samples, where this run had {before}; --global-batch {before} keeps that"
        notice(locate(text, at=snapshot.path))
