"""Training across hospitals."""

from tff_health.strict import Strict


class NetworkSettings(Strict):
    address: str = "127.0.0.1:8470"
