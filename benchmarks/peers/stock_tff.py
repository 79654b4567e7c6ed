"""TFF's own FedAvg on its own runtime, with the paper's MLP. Takes [sites, patients at each] as JSON."""

import json
import sys
import time

import numpy as np
import tensorflow as tf
import tensorflow_federated as tff


def keras_model() -> tf.keras.Model:
    layers = tf.keras.layers
    hidden = [
        (layers.Dense(n, "relu"), layers.LayerNormalization(), layers.Dropout(0.3)) for n in (256, 128, 64)
    ]
    return tf.keras.Sequential([tf.keras.Input([48]), *sum(hidden, ()), layers.Dense(4)])


def main(sites: int, patients: int) -> None:
    random = np.random.default_rng(0)
    batches = (
        random.normal(size=(patients // 32, 32, 48)).astype("f"),
        random.integers(4, size=(patients // 32, 32)),
    )
    data = [tf.data.Dataset.from_tensor_slices(batches)] * sites  # batched beforehand, and never shuffled

    def model() -> tff.learning.models.VariableModel:
        loss = tf.keras.losses.SparseCategoricalCrossentropy(from_logits=True)
        return tff.learning.models.from_keras_model(keras_model(), loss, data[0].element_spec)

    speeds = {}
    for loop in tff.learning.LoopImplementation:
        optimizer = tff.learning.optimizers.build_sgdm(0.01)
        process = tff.learning.algorithms.build_weighted_fed_avg(model, optimizer, loop_implementation=loop)
        state = process.next(process.initialize(), data).state
        started = time.perf_counter()
        for _ in range(2):
            state = process.next(state, data).state
        speeds[loop.name.lower()] = 2 * sites * (patients // 32 * 32) / (time.perf_counter() - started)
    mode = max(speeds, key=lambda each: speeds[each])
    print(json.dumps({"per_second": speeds[mode], "mode": mode}), flush=True)


if __name__ == "__main__":
    main(*json.loads(sys.argv[1]))
