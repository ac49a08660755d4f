"""From a list of layers to a net that runs: the graph, its parameters and the engines."""
