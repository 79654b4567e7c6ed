"""One plain TensorFlow computation, as a function of arrays."""

import contextlib
import ctypes
import threading
from collections.abc import Callable
from typing import Any

import tensorflow as tf
import tensorflow_federated as tff
from tensorflow.core.protobuf import config_pb2

from privacy import denormals, randomness
from privacy.graphs import nodes_of
from tff_health.runtime.kernels import use_onednn_for_products
from tff_health.runtime.values import Leaves

# On the calling thread: callbacks then see its `Party`, and no time goes on handing work over.
_INLINE = tf.compat.v1.ConfigProto(inter_op_parallelism_threads=-1, intra_op_parallelism_threads=1)
# This executor takes less time for each operation, but runs no datasets and no old-style control flow.
_LEAN = tf.compat.v1.ConfigProto(experimental={"executor_type": "SINGLE_THREADED_EXECUTOR"})
_LEAN.MergeFrom(_INLINE)

# A graph frees all its buffers after each call. These make glibc keep them, instead of mapping new pages.
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
ctypes.CDLL(None).mallopt(_M_TRIM_THRESHOLD, 128 * 2**20)
ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)


class GraphFunction:
    """Safe to call from several threads."""

    def __init__(self, computation: tff.Computation, *, keep_seeds: bool = True) -> None:
        self.type = computation.type_signature
        proto = tff.framework.serialize_computation(computation).tensorflow
        definition = tf.compat.v1.GraphDef()
        proto.graph_def.Unpack(definition)
        if not keep_seeds:
            randomness.remove_seeds(definition)
        use_onednn_for_products(definition)

        graph = tf.Graph()
        with graph.as_default():
            feeds, replaced = [], {}
            for binding in _bindings(proto.parameter):
                if binding.HasField("tensor"):
                    feeds.append(binding.tensor.tensor_name)
                else:
                    serialised = tf.compat.v1.placeholder(tf.string, [], f"dataset_{len(feeds)}")
                    replaced[binding.sequence.variant_tensor_name] = tf.raw_ops.DatasetFromGraph(
                        graph_def=serialised
                    )
                    feeds.append(serialised.name)
            tf.graph_util.import_graph_def(definition, input_map=replaced, name="")
            # A tensor that is fed cannot also be fetched.
            results = [graph.get_tensor_by_name(each.tensor.tensor_name) for each in _bindings(proto.result)]
            fetches = [tf.identity(result).name for result in results]

        is_lean = not any("Switch" in node.op or "Dataset" in node.op for node in nodes_of(definition))
        self._session = tf.compat.v1.Session(
            graph=graph, config=_LEAN if is_lean and not replaced else _INLINE
        )
        self._initialise = proto.initialize_op
        self._run = (
            self._session._make_callable_from_options(config_pb2.CallableOptions(feed=feeds, fetch=fetches))
            if fetches
            else None
        )
        has_variables = any(node.op == "VarHandleOp" for node in definition.node)
        self._turn: Any = threading.Lock() if has_variables else contextlib.nullcontext()

    def __call__(self, *leaves: Any) -> Leaves:
        if self._run is None:
            return []
        with self._turn, denormals.flushed():
            if self._initialise:
                self._session.run(self._initialise)
            return list(self._run(*leaves))


def compiled(function: Callable[..., Any], *specs: Any) -> Callable[..., Leaves]:
    """`function` of nested arrays that match the `tf.TensorSpec`s in `specs`, computed as a round would."""
    kinds = [
        tff.TensorType(each.dtype.as_numpy_dtype, each.shape.as_list()) for each in tf.nest.flatten(specs)
    ]
    computation = tff.tensorflow.computation(
        lambda leaves: function(*tf.nest.pack_sequence_as(specs, leaves)), tff.to_type(kinds)
    )
    graph = GraphFunction(computation, keep_seeds=False)
    return lambda *arguments: graph(*tf.nest.flatten(arguments))


def _bindings(binding: Any) -> list[Any]:
    kind = binding.WhichOneof("binding")
    if kind == "struct":
        return [leaf for element in binding.struct.element for leaf in _bindings(element)]
    return [binding] if kind else []
