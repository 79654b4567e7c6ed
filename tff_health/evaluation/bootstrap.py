"""A paired bootstrap over patients: every method is scored on the same resamples."""

import numpy as np
from scipy import sparse

from tff_health.evaluation import metrics

REPLICATES = 1000
_MOST_BLOCKS = 5000
_SCORE_BINS = 128


class Bootstrap:
    """A patient keeps one weight across all folds and seeds, which are not independent of each other.

    Past 5,000 patients, random blocks of them are resampled. That leaves the spread of a score as it is.
    """

    def __init__(self, tested: np.ndarray, patients: int) -> None:
        random = np.random.default_rng(0)
        blocks = min(len(tested), _MOST_BLOCKS)
        self._block = np.zeros(patients, np.int64)
        self._block[tested] = random.permutation(len(tested)) % blocks
        draws = random.integers(blocks, size=(REPLICATES, blocks))
        self._weights = np.stack([np.bincount(each, minlength=blocks) for each in draws], 1).astype(
            np.float32
        )

    def scores(self, rows: np.ndarray, labels: np.ndarray, probabilities: np.ndarray) -> metrics.Scores:
        """Each headline score in each replicate."""
        classes = probabilities.shape[1]
        counts = self._tally(rows, metrics.cells(labels, probabilities), classes**2)
        aucs = []
        for index, scores in enumerate(probabilities.T):
            # Bins that follow the members and the others alike stay fine where the two overlap.
            member, steps = labels == index, np.linspace(0, 1, _SCORE_BINS // 2)
            edges = np.unique(
                [np.quantile(each, steps) for each in (scores[member], scores[~member]) if len(each)]
            )
            tally = self._tally(rows, np.searchsorted(edges, scores) * 2 + member, 2 * len(edges) + 2)
            aucs.append(metrics.histogram_auc(tally[:, 1::2], tally[:, ::2]))
        return metrics.confusion_scores(counts.reshape(-1, classes, classes)) | {
            "macro_auc": metrics.mean(np.array(aucs))
        }

    def _tally(self, rows: np.ndarray, cells: np.ndarray, size: int) -> np.ndarray:
        ones = np.ones(len(rows), np.float32)
        by_block = sparse.csr_matrix((ones, (cells, self._block[rows])), (size, len(self._weights)))
        return (by_block @ self._weights).T.astype(np.float64)


def interval(replicates: np.ndarray) -> list[float]:
    """95%, by percentiles."""
    defined = replicates[~np.isnan(replicates)]
    return np.quantile(defined, [0.025, 0.975]).tolist() if len(defined) else [np.nan, np.nan]
