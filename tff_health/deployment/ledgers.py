"""Where a site's ledger lies, and which other ledgers it counts."""

import contextlib
import os
import urllib.parse
from collections.abc import Iterator, Mapping
from pathlib import Path

from privacy.account import PrivacyFilter, Spend, count_runs, runs_in, unfinished_runs
from privacy.ledger import BudgetSpent
from tff_health.deployment import say
from tff_health.deployment.certificates import Identity
from tff_health.runs.run_folder import lock_of
from tff_health.spelling import code_of


class SiteLedger:
    """It follows the site's name, so another export, working folder or key finds the same one.

    Args:
        site: Its name in the config.
        identity: Its key, by which a site is still known under another name.
        data: Its table. Earlier versions kept a ledger beside that.
        given: In place of the site's usual ledger.
    """

    def __init__(self, site: str, identity: Identity, data: Path, given: Path | None = None) -> None:
        key = f"{identity.key.public_key().public_numbers().x:x}"
        self._owner = {"site": code_of(site), "key": key}
        self._data, self._is_given = data, given is not None
        self.path = given or _usual_folder() / f"{urllib.parse.quote(code_of(site), safe='')}.ledger"

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        """By this process alone, since two runs at once could each find room in the budget."""
        if not self._is_given:
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with lock_of(self.path, Path(f"{self.path.resolve()}.lock")):
            self._count_others()
            yield

    def filter_for(self, run: str, *, terms: Mapping[str, str], cost: Spend, limit: Spend) -> PrivacyFilter:
        try:
            return PrivacyFilter(self.path, run, terms=terms, cost=cost, limit=limit, owner=self._owner)
        except BudgetSpent as refusal:
            if unfinished := unfinished_runs(self.path):
                advice = (
                    f"Run {unfinished[-1]} is paid for and unfinished. Ask the coordinator to continue it "
                    "with `serve --resume`, which spends nothing more, and then join it with --resume."
                )
            else:
                advice = (
                    "Runs on the same patients add up, and --budget states the total that a site accepts."
                )
            raise BudgetSpent(f"{refusal}. {advice}") from None

    def _count_others(self) -> None:
        """A renamed table leaves its ledger behind under the old name, so all in its folder are read."""
        others = {Path(f"{self._data}.ledger")}
        if not self._is_given:
            others |= {*self._data.parent.glob("*.ledger"), *self.path.parent.glob("*.ledger")}
        for other in sorted(each for each in others if each.is_file()):
            runs = [run for run in runs_in(other) if self._may_own(run.get("owner"))]
            if counted := count_runs(self.path, runs, source=other):
                say(f"Earlier runs in {other} that {self.path} now counts too: {counted}.")

    def _may_own(self, owner: Mapping[str, str] | None) -> bool:
        return owner is None or bool(owner.items() & self._owner.items())


def _usual_folder() -> Path:
    # The XDG Base Directory Specification has a relative path ignored.
    state = Path(os.environ.get("XDG_STATE_HOME", ""))
    return (state if state.is_absolute() else Path.home() / ".local/state") / "tff-health" / "ledgers"
