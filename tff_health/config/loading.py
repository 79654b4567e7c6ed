"""From a YAML file, the files that it extends and `--set`, to a `Config`."""

import copy
import itertools
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import yaml

from tff_health.config.experiment import Config
from tff_health.errors import UserError
from tff_health.strict import merged, suggestion

_INSTALLED = Path(__file__).parents[2]  # a user's own `configs` would shadow an import
_BUNDLED = {path.stem: path for path in sorted(_INSTALLED.glob("configs/*.yaml"))}
_MOST_BYTES = 2**20
_MOST_CHARACTERS = 2 * _MOST_BYTES  # once every alias is written out
_MOST_LEVELS = 50
# Under these keys a number names something in a file, so 250.10 is not 250.1.
_CODES = {"categories", "classes", "missing", "recode", "where", "sites", "only_sites", "column", "columns"}
_TAG = "tag:yaml.org,2002:"


class _Loader(yaml.SafeLoader):
    """Reads yes, no, dates and 077 as words, since they are often codes. Refuses a repeated key."""

    def __init__(self, text: str | bytes, keys: Iterable[str]) -> None:
        super().__init__(text)
        self._keys = list(keys)  # above the node that is being composed
        self._extents: dict[yaml.Node, tuple[int, int]] = {}  # characters and levels

    def compose_node(self, parent: Any, index: Any) -> Any:
        mark, is_alias = self.peek_event().start_mark, self.check_event(yaml.AliasEvent)
        self._keys.append(index.value if isinstance(index, yaml.ScalarNode) else "")
        if len(self._keys) > _MOST_LEVELS:
            raise _mistake(f"it is nested over {_MOST_LEVELS} levels deep", mark)
        node = super().compose_node(parent, index)
        if not is_alias:
            self._extents[node] = self._extent(node)
            self._keep_spelling(node)
        elif node not in self._extents:
            raise _mistake("a value contains itself", mark)
        characters, levels = self._extents[node]
        if characters > _MOST_CHARACTERS or levels > _MOST_LEVELS:
            raise _mistake("its aliases make it too large or too deep", mark)
        self._keys.pop()
        return node

    def _extent(self, node: Any) -> tuple[int, int]:
        if isinstance(node, yaml.ScalarNode):
            return len(node.value) + 1, 0
        children = itertools.chain(*node.value) if isinstance(node, yaml.MappingNode) else node.value
        characters, levels = zip((1, 0), *(self._extents[child] for child in children), strict=True)
        return sum(characters), max(levels) + 1

    def _keep_spelling(self, node: Any) -> None:
        kind, text = node.tag.removeprefix(_TAG), node.value
        if not isinstance(text, str):
            return
        if kind in ("int", "float") and _CODES.intersection(self._keys):
            is_word = not re.fullmatch(r"0|-?[1-9]\d*|-?(0|[1-9]\d*)\.(0|\d*[1-9])", text)
        elif kind in ("int", "float"):
            is_word = bool(re.match(r"[+-]?0\w|.*:", text))  # not octal, hexadecimal or base 60
        else:
            is_word = kind == "timestamp" or (kind == "bool" and text.lower() not in ("true", "false"))
        if is_word:
            node.tag = f"{_TAG}str"

    def construct_mapping(self, node: Any, deep: bool = False) -> dict[Any, Any]:
        if isinstance(node, yaml.MappingNode):
            keys = set()
            for key, _ in node.value:
                if str(key.value) in keys:
                    raise _mistake(f"the key '{key.value}' is given twice", key.start_mark)
                keys.add(str(key.value))
        return super().construct_mapping(node, deep)


# YAML 1.1 takes 1e-5 for a word, which a researcher's own code would then get in place of a number.
_Loader.add_implicit_resolver(f"{_TAG}float", re.compile(r"[+-]?\d+(\.\d*)?e[+-]?\d+$"), "+-0123456789")


def _mistake(problem: str, mark: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(None, None, problem, mark)


def load_config(source: str | Path | Mapping[str, Any], changes: Iterable[str] = ()) -> Config:
    """A checked config.

    Args:
        source: A YAML file, the name of a bundled one, or what such a file would hold.
        changes: Each is `dotted.key=value`, as for `--set`.
    """
    if isinstance(source, Mapping):
        values = _extended(copy.deepcopy(dict(source)), Path(), ())
    else:
        values = _read(_find(str(source), Path()), ())
    for change in changes:
        values = merged(values, _nested(change))
    return Config.parse(values)


def parse_yaml(text: str | bytes, source: str, *, under: str = "") -> Any:
    """`under` is the dotted key whose value `text` is."""
    if len(text) > _MOST_BYTES:
        raise UserError(f"{source} is too large for a config: the limit is {_MOST_BYTES:,} bytes")
    try:
        return _Loader(text, under.split(".")).get_single_data()
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UserError(f"{source}{line}: {error.problem}") from None
    except ValueError as error:  # such as `!!int x`
        raise UserError(f"{source}: {error}") from None
    except yaml.YAMLError:
        raise UserError(f"{source} is not YAML text: save it as UTF-8") from None


def parse_change(change: str) -> tuple[str, Any]:
    """The key and the value of a `--set`."""
    key, equals, text = change.partition("=")
    if not key or not equals:
        raise UserError(f"--set takes KEY=VALUE, not '{change}'")
    return key.strip(), parse_yaml(text, f"--set={change}", under=key.strip())


def _find(name: str, beside: Path) -> Path:
    if name in _BUNDLED:
        return _BUNDLED[name]
    if (beside / name).is_file():
        return beside / name
    if Path(name).parent == Path("examples") and (_INSTALLED / name).is_file():
        return _INSTALLED / name
    raise UserError(f"'{name}' is neither a file nor a bundled config. {suggestion(name, _BUNDLED)}")


def _read(path: Path, children: tuple[Path, ...]) -> dict[str, Any]:
    if path.resolve() in children:
        raise UserError(f"{path} extends itself")
    if len(children) > _MOST_LEVELS:
        raise UserError(f"{path}: over {_MOST_LEVELS} configs extend each other")
    with path.open("rb") as file:
        values = parse_yaml(file.read(_MOST_BYTES + 1), str(path))
    if not isinstance(values, dict):
        raise UserError(f"{path} must hold keys and values, such as `extends: obesity`")
    if path == _BUNDLED["defaults"]:
        return values
    return _extended(values, path.parent, (*children, path.resolve()))


def _extended(values: dict[str, Any], beside: Path, children: tuple[Path, ...]) -> dict[str, Any]:
    inherited = _read(_find(str(values.pop("extends", "defaults")), beside), children)
    _keep_larger_plans(values.get("plans"), inherited.get("plans"))
    return merged(inherited, values)


def _keep_larger_plans(plans: Any, inherited: Any) -> None:
    """A list of plans that ends in `larger` replaces only the first of the inherited ones."""
    if not (isinstance(plans, dict) and isinstance(inherited, dict)):
        return
    for method, own in plans.items():
        if isinstance(own, list) and own[-1:] == ["larger"] and isinstance(inherited.get(method), list):
            plans[method] = own[:-1] + inherited[method][1:]


def _nested(change: str) -> dict[str, Any]:
    key, value = parse_change(change)
    for part in reversed(key.split(".")):
        value = {part: value}
    return value
