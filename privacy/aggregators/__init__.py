"""Small `tff.aggregators` factories, each of which does one thing and wraps an inner one."""

from privacy.aggregators.adaptive_clip import AdaptiveClipFactory, Clip
from privacy.aggregators.gaussian import GaussianFactory
from privacy.aggregators.part import Guarantee, Part, Role, Wrapper
from privacy.aggregators.secure_sum import SecureSumFactory
from privacy.aggregators.top_k import TopKFactory

__all__ = [
    "AdaptiveClipFactory",
    "Clip",
    "GaussianFactory",
    "Guarantee",
    "Part",
    "Role",
    "SecureSumFactory",
    "TopKFactory",
    "Wrapper",
]
