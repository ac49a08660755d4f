"""Which steps lie on branches, and so run only when SelectOutput layers pick them."""

from ...layers.branches import TRUNK, Branch, SelectInput, SelectOutput
from .steps import Graph, Step, Value


class Branches(dict[Step | Value, Branch]):
    """The branch of each step and value. Only those off the trunk are stored."""

    def __missing__(self, key: Step | Value) -> Branch:
        return self[key.origin] if isinstance(key, Step) and key.origin else TRUNK

    def runs(self, key: Step | Value) -> bool:
        """Whether a step ran, or a value was computed, in the last forward pass."""
        return not self or self[key].taken()


def find_branches(graph: Graph) -> Branches:
    """Put each step on the branches of all its bottoms, but a SelectInput only on those its choices share."""
    branches = Branches()
    for step in graph.steps:
        node, needed = step.node, [branches[bottom] for bottom in step.bottoms]
        if isinstance(node, SelectInput):
            node.branches = needed[:-1]
            needed = [Branch(frozenset.intersection(*node.branches)), needed[-1]]
        branch = Branch(TRUNK.union(*needed))
        if step.tops:
            _check_reachable(step, branch)
        if branch:
            branches |= dict.fromkeys([step, *step.tops], branch)
        if isinstance(node, SelectOutput):
            branches |= {top: Branch(branch | {(node, index)}) for index, top in enumerate(step.tops)}
    return branches


def _check_reachable(step: Step, branch: Branch) -> None:
    picked: dict[SelectOutput, int] = {}
    for node, index in branch:
        if picked.setdefault(node, index) != index:
            cause = f'the layer would never run: its bottoms lie on different branches of "{node.name}"'
            raise step.node.error(cause, "bottom", fix="join the branches with a SelectInput layer first")
