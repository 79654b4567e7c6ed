"""Matrix products, for which TensorFlow's default kernel is not its quickest."""

import os

import tensorflow as tf

from privacy.graphs import nodes_of


def use_onednn_for_products(graph: tf.compat.v1.GraphDef) -> None:
    """Eigen copies each matrix before it multiplies, which is slow for a transposed one. oneDNN does not.

    `TF_ENABLE_ONEDNN_OPTS=1` renames them in the same way, but also other operations, which lose by it.
    """
    if os.environ.get("TF_ENABLE_ONEDNN_OPTS") == "0":
        return
    for node in nodes_of(graph):
        if node.op in ("MatMul", "BatchMatMulV2") and node.attr["T"].type == tf.float32:
            node.op = f"_Mkl{node.op}"
            node.attr["_kernel"].s = b"MklNameChangeOp"
