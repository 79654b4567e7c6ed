"""The Gaussian mechanism."""

import dataclasses
from typing import Any

import dp_accounting
import tensorflow as tf

from privacy import randomness
from privacy.aggregators.part import Guarantee, Wrapper
from privacy.policy import Noise


@dataclasses.dataclass(frozen=True, kw_only=True)
class GaussianFactory(Wrapper):
    """Noises a sum that one patient moves by at most 1.

    Args:
      noise_multiplier: The noise's standard deviation. With shares, it is that of what is left after the
        colluders take theirs back out.
      inner: The factory that sums. Shared noise needs the secure sum.
      noise: Who adds it: the sites in shares ("shared"), each site in full ("local"), or the "server".
      colluders: How many sites may take their shares back out.
    """

    noise_multiplier: float
    inner: Any
    noise: Noise = "shared"
    colluders: int = 1

    def declare(self) -> Guarantee:
        event = dp_accounting.GaussianDpEvent(self.noise_multiplier)
        colluders = self.colluders if self.noise == "shared" else 0
        return Guarantee(unit="patient", sensitivity=1.0, event=event, noise=self.noise, colluders=colluders)

    def at_site(self, vector: tf.Tensor) -> tf.Tensor:
        if self.noise == "server":
            return vector
        share = randomness.noise_share(self.colluders) if self.noise == "shared" else 1.0
        return noised(vector, self.noise_multiplier * share**0.5)

    def at_server(self, total: tf.Tensor) -> tf.Tensor:
        return noised(total, self.noise_multiplier) if self.noise == "server" else total


def noised(vector: tf.Tensor, stddev: tf.Tensor | float) -> tf.Tensor:
    """Adds Gaussian noise in float64, so that a large sum does not swallow the noise's low bits.

    Args:
      vector: What gets the noise.
      stddev: The noise's standard deviation in each entry. A tensor must be float64.
    """
    return tf.cast(vector, tf.float64) + stddev * randomness.gaussian_like(vector)
