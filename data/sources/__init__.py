"""The stores of samples that data layers read: databases, arrays, lists and folders."""
