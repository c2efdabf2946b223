"""The convolutions that open wav2vec 2.0 and its kin, rearranged to run faster on a CPU.

Their own layout streams tens of megabytes through memory for each second of audio. With time as
the first axis each is a few matrix products, and a block of audio passes through all of them while
it is in the cache. The result differs by rounding alone.
"""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

_BLOCK_FRAMES = 64


def speed_up(model: nn.Module, probe: Tensor) -> None:
    """Replace the model's front end, if it has such a one and ours gives the same for `probe`."""
    base: Any = getattr(model, "base_model", None)
    try:
        ours, expected = Frontend(base.feature_extractor.conv_layers), base.feature_extractor(probe)
        if (ours(probe) - expected).norm() <= 1e-4 * expected.norm():
            base.feature_extractor = ours
    except (AttributeError, RuntimeError, TypeError):
        pass  # Another architecture, which runs as it is.


def detach(model: nn.Module) -> "ClipByClip | None":
    """Take any such front end out of the model, which then takes its output in place of audio."""
    base: Any = getattr(model, "base_model", None)
    if not hasattr(base, "feature_extractor"):
        return None
    layers, base.feature_extractor = base.feature_extractor, nn.Identity()
    return ClipByClip(layers)


class ClipByClip(nn.Module):
    """A front end may normalise over time and takes no mask, so it must not be given padding."""

    def __init__(self, layers: nn.Module) -> None:
        super().__init__()
        self.layers = layers

    def forward(self, batch: Tensor, lengths: Iterable[int]) -> Tensor:
        """From (clips, samples) to (clips, channels, frames)."""
        clips = [self.layers(row[None, :n])[0].T for row, n in zip(batch, lengths, strict=True)]
        return nn.utils.rnn.pad_sequence(clips, batch_first=True).transpose(1, 2)


class Frontend(nn.Module):
    def __init__(self, layers: Any) -> None:
        super().__init__()
        self._layers = list(layers)
        self._taps = [layer.conv.weight.permute(2, 1, 0).contiguous() for layer in layers]
        strides = [layer.conv.stride[0] for layer in layers]
        self._hop = math.prod(strides)
        self._reach = 1 + sum(
            (len(taps) - 1) * math.prod(strides[:depth]) for depth, taps in enumerate(self._taps)
        )

    def forward(self, batch: Tensor) -> Tensor:
        """From (1, samples) to (1, channels, frames)."""
        (waveform,) = batch
        weight, bias = self._first_layer(waveform)
        step = _BLOCK_FRAMES * self._hop
        blocks = [
            self._block(waveform[start : start + step - self._hop + self._reach], weight, bias)
            for start in range(0, len(waveform) - self._reach + 1, step)
        ]
        return torch.cat(blocks).T[None]

    def _windows(self, waveform: Tensor) -> Tensor:
        return waveform.unfold(0, len(self._taps[0]), self._layers[0].conv.stride[0])

    def _first_layer(self, waveform: Tensor) -> tuple[Tensor, Tensor | None]:
        """Its weight and bias, with any normalisation over the whole clip folded in.

        The layer is linear, so each channel's mean and variance follow from those of its input.
        """
        layer, weight = self._layers[0], self._taps[0][:, 0].T
        norm = getattr(layer, "layer_norm", None)
        if not isinstance(norm, nn.GroupNorm):
            return weight, layer.conv.bias
        windows, exact = self._windows(waveform).double(), weight.double()
        variance = (exact @ torch.cov(windows.T, correction=0) * exact).sum(dim=1)
        scaled = exact * (norm.weight / (variance + norm.eps).sqrt())[:, None]
        return scaled.float(), (norm.bias - scaled @ windows.mean(dim=0)).float()

    def _block(self, waveform: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        values = nn.functional.linear(self._windows(waveform), weight, bias)
        for layer, taps in zip(self._layers, self._taps, strict=True):
            if layer is not self._layers[0]:
                values = _convolve(values, taps, layer.conv.stride[0], layer.conv.bias)
            if isinstance(norm := getattr(layer, "layer_norm", None), nn.LayerNorm):
                values = norm(values)
            values = layer.activation(values)
        return values


def _convolve(values: Tensor, taps: Tensor, stride: int, bias: Tensor | None) -> Tensor:
    count = (len(values) - len(taps)) // stride + 1
    result = values[::stride][:count] @ taps[0]
    for offset in range(1, len(taps)):
        result.addmm_(values[offset::stride][:count], taps[offset])
    return result if bias is None else result.add_(bias)
