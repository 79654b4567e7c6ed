"""Typed, checked configs. Nothing here imports TensorFlow, so a mistake is reported at once."""

from tff_health.config.experiment import Config, Variant
from tff_health.config.loading import load_config
from tff_health.config.settings import ModelSettings, Privacy, Settings

__all__ = ["Config", "ModelSettings", "Privacy", "Settings", "Variant", "load_config"]
