"""What is shown of a model while it trains, in a simulation and at a coordinator."""

from pathlib import Path

from tff_health.evaluation.closing import qualified
from tff_health.methods.method import Method
from tff_health.report.board import Board
from tff_health.runtime.rounds import Record


def board_for(method: Method, folder: Path) -> Board:
    return Board(folder, scores=method.outcome.scores, nominal=bool(method.policy.no_guarantee))


def progress_text(method: Method, record: Record, rounds: int) -> str:
    text, policy = f"{record['round']} of {rounds}", method.policy
    if "epsilon" not in record:
        return text
    epsilon = qualified(f"{record['epsilon']:.2f}", nominal=bool(policy.no_guarantee), unit=policy.unit)
    return f"{text}, epsilon {epsilon}"
