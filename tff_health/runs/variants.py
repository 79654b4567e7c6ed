"""From a config to its methods: one for each row of the results."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from tff_health.config import Config, load_config
from tff_health.data.cohort import Cohort, task_for
from tff_health.data.task import Task
from tff_health.errors import UserError
from tff_health.methods import registry
from tff_health.methods.method import Method, Roster


def checked_config(source: str | Path | Mapping[str, Any], changes: Iterable[str] = ()) -> Config:
    """A config whose methods exist and use every setting that `changes` or a variant gives them.

    Args:
        source: A YAML file, the name of a bundled one, or what such a file would hold.
        changes: Each is `dotted.key=value`, as for `--set`.
    """
    changes = list(changes)
    config = load_config(source, changes)
    registry.validate(config, changes)
    try:
        registry.validate(config, changes, has_visits=False)
    except UserError:  # only now is the task needed
        if not task_for(config).layout.visits:
            raise
    return registry.with_bases(config)


def as_config(config: Config | Mapping[str, Any] | str | Path) -> Config:
    return config if isinstance(config, Config) else checked_config(config)


def roster_of(config: Config, cohort: Cohort) -> Roster:
    is_public = bool(config.sites or cohort.public_roster) or cohort.source is None
    return Roster(cohort.patients.roster, is_public and not config.drafted_sites, cohort.public_sizes(config))


def methods_for(config: Config, task: Task, roster: Roster) -> dict[str, Method]:
    methods = {name: method_for(name, config, task, roster) for name in config.methods}
    for name, method in methods.items():
        method.base = methods.get(registry.base_of(config, name) or "")
    return methods


def method_for(name: str, config: Config, task: Task, roster: Roster) -> Method:
    kind, earlier = registry.class_of(config, name), None
    settings = kind.plans_in(config, name)[0]
    if settings.start_from and "start_from" in kind.uses(settings):
        from tff_health.release.starting import earlier_model

        earlier = earlier_model(Path(settings.start_from), config, task, settings)
    return kind(name, config, task, roster, earlier)
