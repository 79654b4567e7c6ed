"""The methods, by what sets each apart."""

from typing import Literal, NamedTuple


class Method(NamedTuple):
    plans: str  # whose plans it follows, unless the config gives it its own
    noise: Literal["shared", "local", "site"] | None = None
    proximal: bool = False
    sites: Literal["federated", "pooled", "alone"] = "federated"


METHODS = {
    "distributed-dp": Method("distributed-dp", noise="shared"),
    "fedavg-dp": Method("fedavg-dp", noise="local"),
    "fedprox-dp": Method("fedavg-dp", noise="local", proximal=True),
    "site-dp": Method("site-dp", noise="site"),
    "fedavg": Method("fedavg"),
    "fedprox": Method("fedavg", proximal=True),
    "centralized": Method("centralized", sites="pooled"),
    "local": Method("local", sites="alone"),
    "logistic": Method("logistic", sites="pooled"),
}
