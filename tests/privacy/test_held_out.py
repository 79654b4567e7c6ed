import pytest

from privacy import accounting
from privacy.held_out import releases


@pytest.mark.parametrize("count", [1, 5])
def test_the_releases_together_spend_the_budget(count):
    assert accounting.epsilon([releases("test", count, 2.0, 1e-5)], 1e-5) == pytest.approx(2, rel=2e-3)
