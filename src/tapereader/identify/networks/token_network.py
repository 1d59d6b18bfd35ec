"""The default network on PyTorch's layers. `token_pass.py` has its forward pass."""

import torch
from torch import Tensor, nn

from tapereader.identify.features.tokens import TABLE_ROWS, TABLE_STARTS, blurring
from tapereader.identify.networks import token_pass
from tapereader.identify.networks.base import Network
from tapereader.identify.networks.config import NetworkConfig
from tapereader.identify.networks.lookup import summed_embeddings


class TokenNetwork(Network):
    """Reads (window, event, token) values, for windows of any length."""

    starts: Tensor
    blur: Tensor

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        width = config.width
        self.register_buffer("starts", torch.tensor(TABLE_STARTS).int(), persistent=False)
        self.register_buffer("blur", torch.from_numpy(blurring()), persistent=False)
        self.table = nn.Parameter(0.1 * torch.randn(TABLE_ROWS, width))
        self.convolutions = nn.ModuleList(
            nn.Conv2d(width, width, (1, 3)) for _ in range(config.layers)
        )
        self.widen = nn.Conv2d(width, 2 * width, 1)
        self.summary = nn.Sequential(
            nn.BatchNorm1d(2 * width, token_pass.NORM_EPSILON),
            nn.Linear(2 * width, token_pass.EMBEDDING),
        )
        self.head = nn.Linear(token_pass.EMBEDDING, config.stocks)

    def forward(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        weights = dict(self.named_parameters())
        sums = token_pass.pooled(tokens, weights, self, len(self.convolutions))
        with torch.autocast(tokens.device.type, enabled=False):
            return token_pass.outputs(sums.float() / tokens.shape[1], weights, self)

    def embedded(self, tokens: Tensor) -> Tensor:
        device = tokens.device.type
        with torch.autocast(device, enabled=False):
            events = summed_embeddings(tokens.flatten(0, 1) + self.starts, self.blur @ self.table)
        if torch.is_autocast_enabled(device):
            events = events.to(torch.get_autocast_dtype(device))
        return events.view(*tokens.shape[:2], -1)

    def rectified(self, events: Tensor, weight: Tensor, bias: Tensor, dilation: int) -> Tensor:
        # Two-dimensional convolutions with channels last run on the data as it lies.
        images = events.unsqueeze(1).permute(0, 3, 1, 2)
        images = nn.functional.conv2d(images, weight, bias, padding="same", dilation=dilation)
        return images.relu_().permute(0, 2, 3, 1).squeeze(1)

    def normalised(self, features: Tensor) -> Tensor:
        return self.summary[0](features)

    def gelu(self, values: Tensor) -> Tensor:
        return nn.functional.gelu(values)
