"""Serialised TensorFlow graphs."""

from collections.abc import Iterator

import tensorflow as tf


def nodes_of(graph: tf.compat.v1.GraphDef) -> Iterator[tf.compat.v1.NodeDef]:
    """With those in the bodies of its loops and functions."""
    yield from graph.node
    for function in graph.library.function:
        yield from function.node_def
