"""The two papers' networks in PyTorch, and one DP-SGD step on them with Opacus."""

from collections.abc import Callable

import torch
from opacus import PrivacyEngine
from opacus.layers import DPLSTM
from torch import nn


def _hidden(widths: list[int]) -> list[nn.Module]:
    pairs = zip(widths, widths[1:], strict=False)  # noqa: RUF007
    return [
        layer for a, b in pairs for layer in (nn.Linear(a, b), nn.ReLU(), nn.LayerNorm(b), nn.Dropout(0.3))
    ]


class DualBranch(nn.Module):
    def __init__(self, static: int, per_visit: int) -> None:
        super().__init__()
        self.static = nn.Sequential(nn.Linear(static, 64), nn.ReLU(), nn.LayerNorm(64))
        self.dropout, self.lstm = nn.Dropout(0.2), DPLSTM(per_visit, 128, batch_first=True)
        self.head = nn.Sequential(*_hidden([192, 96, 48]), nn.Linear(48, 4))

    def forward(self, static: torch.Tensor, visits: torch.Tensor) -> torch.Tensor:
        return self.head(torch.cat([self.static(static), self.lstm(self.dropout(visits))[0][:, -1]], 1))


def network(shapes: list[list[int]]) -> nn.Module:
    if len(shapes) == 2:
        return DualBranch(shapes[0][0], shapes[1][1])
    return nn.Sequential(*_hidden([shapes[0][0], 256, 128, 64]), nn.Linear(64, 4))


def patients(count: int, shapes: list[list[int]]) -> list[torch.Tensor]:
    """Random inputs, then labels. The time of a step does not depend on the values."""
    return [*(torch.randn(count, *shape) for shape in shapes), torch.randint(4, [count])]


def private_step(model: nn.Module, data: list[torch.Tensor], mode: str, batch: int) -> Callable[[], int]:
    """Samples by indexing the tensors, which is faster than Opacus's own loader."""
    loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(*data), batch_size=batch)
    loss = nn.CrossEntropyLoss()
    wrapped, optimizer, *rest = PrivacyEngine(accountant="rdp").make_private(
        module=model,
        optimizer=torch.optim.Adam(model.parameters()),
        criterion=loss,
        data_loader=loader,
        noise_multiplier=1.0,
        max_grad_norm=1.0,
        grad_sample_mode=mode,
        poisson_sampling=mode != "ew",
    )
    loss = rest[0] if mode == "ghost" else loss

    def step() -> int:
        rows = torch.randint(len(data[0]), [int(torch.poisson(torch.tensor(float(batch))))])
        *inputs, labels = (each[rows] for each in data)
        optimizer.zero_grad()
        loss(wrapped(*inputs), labels).backward()
        optimizer.step()
        return len(rows)

    return step
