"""Builds `distributed-dp` from its parts, and calls `initialize` and `next`: `python -m examples.by_hand`."""

import tensorflow_federated as tff

from examples import toy
from privacy.aggregators import AdaptiveClipFactory, Clip, GaussianFactory, SecureSumFactory
from tff_health import api

SITES, ROUNDS, SAMPLING_RATE, NOISE_MULTIPLIER = 5, 30, 0.2, 3.0


def main() -> None:
    network = api.network_for(toy.model)
    secure_sum = SecureSumFactory(bound=1000, sites=SITES, resolution=0.001)
    process = api.build_distributed_dp(
        network,
        sampling_rate=SAMPLING_RATE,
        aggregator=AdaptiveClipFactory(
            clip=Clip(),
            inner=GaussianFactory(noise_multiplier=NOISE_MULTIPLIER, inner=secure_sum),
            expected_patients=SAMPLING_RATE * SITES * toy.PATIENTS,  # public: never count the data for it
        ),
        server=api.Server(optimizer=tff.learning.optimizers.build_sgdm(1.0)),
    )

    sites = [toy.site(seed) for seed in range(SITES)]
    state = process.initialize()
    for _ in range(ROUNDS):
        output = process.next(state, sites)
        state = output.state

    # No ledger counts these rounds, so the accounting is the caller's.
    spent = api.epsilon([api.Event("training", NOISE_MULTIPLIER, SAMPLING_RATE, ROUNDS)], delta=1e-5)
    print(f"epsilon: {spent:.2f}")
    print(f"clip: {output.measurements['clip']:.3f}")
    print(f"accuracy: {toy.accuracy(network.to_keras(state.model.weights, state.model.moments)):.3f}")


if __name__ == "__main__":
    main()
