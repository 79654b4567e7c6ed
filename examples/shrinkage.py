"""A private aggregator: Gaussian noise in shares, then James-Stein shrinkage at the server.

After Balle and Wang, "Improving the Gaussian Mechanism for Differential Privacy".
"""

import dataclasses
from typing import Any

import dp_accounting
import tensorflow as tf

from privacy.aggregators import Guarantee, Wrapper, noise_share, noised, roster_size


@dataclasses.dataclass(frozen=True)
class Shrinkage(Wrapper):
    # The run supplies these three, because they have these names.
    inner: Any
    noise_multiplier: float
    colluders: int
    # This one comes from the config.
    strength: float = 1.0

    def declare(self) -> Guarantee:
        event = dp_accounting.GaussianDpEvent(self.noise_multiplier)
        return Guarantee(unit="patient", sensitivity=1, event=event, noise="shared", colluders=self.colluders)

    def at_site(self, vector: tf.Tensor) -> tf.Tensor:
        return noised(vector, tf.sqrt(self.variance_at_a_site()))

    def at_server(self, total: tf.Tensor) -> tf.Tensor:
        """Trusts a total less, the more of its length the noise explains. This costs no privacy."""
        from_noise = (total.shape[0] - 2) * roster_size() * self.variance_at_a_site()
        explained = tf.math.divide_no_nan(from_noise, tf.reduce_sum(tf.square(total)))
        return total * tf.maximum(1 - self.strength * explained, 0)

    def variance_at_a_site(self) -> tf.Tensor:
        return self.noise_multiplier**2 * noise_share(self.colluders)
