import pytest

from tff_health.config import load_config
from tff_health.config.grid import grid_points
from tff_health.errors import UserError

WIDE = "".join(f"  k{i + 1}: &k{i + 1} [{f'*k{i}, ' * 8}]\n" for i in range(12))
CHAINED = "".join(f"  k{i + 1}: &k{i + 1} [*k{i}]\n" for i in range(2000))


@pytest.mark.parametrize(
    "options",
    ["[" * 3000 + "]" * 3000, f"\n  k0: &k0 [x]\n{WIDE}", f"\n  k0: &k0 [x]\n{CHAINED}", "x" * 2**21],
    ids=["deep", "many aliases", "chained aliases", "long"],
)
def test_yaml_past_a_limit_is_refused(tmp_path, options):
    (tmp_path / "a.yaml").write_text(f"extends: table\noptions: {options}")
    with pytest.raises(UserError, match=r"a\.yaml.*(deep|too large)"):
        load_config(tmp_path / "a.yaml")


def test_a_dict_is_a_config_and_is_left_as_it_was():
    values = {"extends": "table", "privacy": {"epsilon": 2}}
    assert load_config(values) == load_config("table", ["privacy.epsilon=2"])
    assert values == {"extends": "table", "privacy": {"epsilon": 2}}


def test_a_code_keeps_its_spelling_under_set():
    assert load_config("table", ["sites=[010, 1.10]"]).sites == ["010", "1.10"]


def test_a_code_keeps_its_spelling_in_a_grid():
    [point] = grid_points("table", [], ["sites=[1.10, 1e5]"])
    assert point.config.sites == ["1.10", "1e5"]


def test_an_exponent_makes_a_number_where_no_type_is_declared():
    assert load_config("table", ["args={a: 1e-5, b: 2.5e3}"]).args == {"a": 1e-5, "b": 2500}
    points = grid_points("table", [], ["args.a=0.00001,1e-6"])
    assert [point.config.args["a"] for point in points] == [1e-5, 1e-6]
