"""Inputs of any type, for nets written with `net_texts`."""

from net_texts import layer


def typed(name, shape, dtype):
    return layer("Input", name, settings=f'dtype: "{dtype}" input_param {{ shape {{ dim: {list(shape)} }} }}')
