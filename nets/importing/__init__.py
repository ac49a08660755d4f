"""Turning another framework's graph into layers and weights. Every importer shares this.

An importer makes its inputs with `symbols.source`, and its learned tensors with `Weight.of`. It translates each
operator by the functions of `moves`, `arithmetic` and `operations`, or by `symbols.apply` for a layer as it is, and
names what that added with `symbols.name_layers`. `description.describe` then puts together what an exporter took apart,
frees the batch axis, and gives the net.
"""
