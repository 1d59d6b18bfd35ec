"""Data augmentation that imitates drift, so that a network leans on what lasts."""

import torch
from torch import Tensor

from tapereader.identify.features.tokens import (
    NOT_IN_LOTS,
    QUEUES,
    QUEUES_PER_DOUBLING,
    SIZES,
    SIZES_PER_DOUBLING,
    Token,
)

# Standard deviations, in doublings, of a window's queues and of its sizes that are not whole lots.
QUEUE_DRIFT, SIZE_DRIFT = 0.4, 0.3
# Tokens that change together, and the probability that each such group is swapped.
TOKEN_GROUPS = (
    (Token.KIND, Token.FATE),
    (Token.VENUE,),
    (Token.TICK, Token.DEPTH, Token.SPREAD, Token.MOVE, Token.STEP),
    (Token.SIZE, Token.ROUNDNESS),
    (Token.QUEUE, Token.OTHER_QUEUE),
    (Token.LIKENESS,),
    (Token.AGE, Token.LIFE),
)
SWAP_PROBABILITY = 0.15
_GROUP_OF_TOKEN = torch.tensor(
    [[token in group for group in TOKEN_GROUPS].index(True) for token in Token]
)


def cropped(inputs: Tensor, drawn: Tensor, share: float, random: torch.Generator) -> Tensor:
    """A random stretch of each of the `drawn` windows."""
    length = inputs.shape[1]
    kept = max(1, round(share * length))
    starts = torch.randint(length - kept + 1, drawn.shape, generator=random)
    stretches = inputs.unfold(1, kept, 1).transpose(2, 3)
    return stretches[drawn.to(inputs.device), starts.to(inputs.device)].contiguous()


def drifted(tokens: Tensor, strength: float, random: torch.Generator) -> Tensor:
    return _swapped(_rescaled(tokens, strength, random), strength, random)


def _swapped(tokens: Tensor, strength: float, random: torch.Generator) -> Tensor:
    """Give some windows a group of another window's tokens, such as its venues."""
    uniform = torch.rand(len(tokens), 1, len(TOKEN_GROUPS), generator=random)
    swapped = uniform[..., _GROUP_OF_TOKEN] < strength * SWAP_PROBABILITY
    return torch.where(swapped.to(tokens.device), tokens.roll(1, 0), tokens)


def _rescaled(tokens: Tensor, strength: float, random: torch.Generator) -> Tensor:
    """Scale each window's queues, and its odd sizes, which follow the stock's price."""
    queue, size = strength * torch.randn(2, len(tokens), 1, generator=random).to(tokens.device)
    queue = (queue * QUEUE_DRIFT * QUEUES_PER_DOUBLING).round()
    size = (size * SIZE_DRIFT * SIZES_PER_DOUBLING).round()
    for token in (Token.QUEUE, Token.OTHER_QUEUE):
        tokens[..., token] = (tokens[..., token] + queue).clamp(0, QUEUES - 1)
    odd = tokens[..., Token.ROUNDNESS] >= NOT_IN_LOTS
    tokens[..., Token.SIZE] = (tokens[..., Token.SIZE] + size * odd).clamp(0, SIZES - 1)
    return tokens
