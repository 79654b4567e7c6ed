"""Each task wires a data set and its features to the processes."""
