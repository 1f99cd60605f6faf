"""The perceptual loss: the distance between two pictures in the early layers of a pretrained classifier."""

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor
from torch.nn import functional

from neon_hpc.errors import InputError
from neon_hpc.networks.precision import mixed_precision

HUB_MODELS = {"vgg16": "timm/vgg16.tv_in1k", "resnet18": "timm/resnet18.a1_in1k"}
IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_SPREAD = (0.229, 0.224, 0.225)
VGG_BLOCKS = ((0, 2), (5, 7), (10, 12, 14))  # the numbers of the convolutions up to relu1_2, relu2_2 and relu3_3
VGG_LAYERS = tuple(f"features.{number}." for block in VGG_BLOCKS for number in block)
RESNET_LAYERS = ("conv1.", "bn1.", "layer1.", "layer2.")


class Perceptual:
    """The early layers of a classifier, as a loss.

    Args:
        path: The safetensors file of a VGG16, or of a ResNet with basic blocks, under torchvision's names.
        device: Where its weights are kept.

    Raises:
        InputError: If the file holds neither.
    """

    def __init__(self, path: str, device: torch.device | str = "cpu") -> None:
        try:
            with safe_open(path, "pt") as file:
                names = file.keys()
                early = [name for name in names if name.startswith(VGG_LAYERS + RESNET_LAYERS)]
                self._weights = {name: file.get_tensor(name).to(device) for name in early}
        except (SafetensorError, OSError) as error:
            raise InputError(f"{path}: cannot be read as safetensors ({error}).") from None
        is_vgg = "features.14.weight" in names
        is_basic_resnet = "layer2.1.conv2.weight" in names and "layer1.0.conv3.weight" not in names
        if not (is_vgg or is_basic_resnet):
            raise InputError(f"{path} holds neither a VGG16 nor a ResNet-18 or -34.")
        self._features = self._vgg_features if is_vgg else self._resnet_features
        self._mean = torch.tensor(IMAGENET_MEAN, device=device)[:, None, None]
        self._spread = torch.tensor(IMAGENET_SPREAD, device=device)[:, None, None]

    def __call__(self, pictures: Tensor, targets: Tensor) -> Tensor:
        """Give the features' mean squared difference over the targets' mean square, averaged over three layers."""
        with mixed_precision(pictures.device):
            layers = zip(self._features(self._coloured(pictures)), self._features(self._coloured(targets)), strict=True)
            ratios = [_mean_square(seen - wanted) / (_mean_square(wanted) + 1e-6) for seen, wanted in layers]
        return torch.stack(ratios).mean()

    def _coloured(self, pictures: Tensor) -> Tensor:
        """Take channels for red, green and blue, three at a time. The first ones fill up the last three."""
        count = pictures.shape[1]
        if lacking := -count % 3:
            pictures = pictures[:, [channel % count for channel in range(count + lacking)]]
        scaled = (pictures.reshape(-1, 3, *pictures.shape[2:]) - self._mean) / self._spread
        return scaled.contiguous(memory_format=torch.channels_last)

    def _vgg_features(self, values: Tensor) -> list[Tensor]:
        features: list[Tensor] = []
        for block in VGG_BLOCKS:
            if features:
                values = functional.max_pool2d(values, 2, ceil_mode=True)
            for number in block:
                values = self._convolve(values, f"features.{number}").relu_()
            features.append(values)
        return features

    def _resnet_features(self, values: Tensor) -> list[Tensor]:
        stem = self._normalise(self._convolve(values, "conv1", stride=2), "bn1").relu_()
        pooled = functional.max_pool2d(stem, 3, stride=2, padding=1)
        first = self._basic_block(self._basic_block(pooled, "layer1.0"), "layer1.1")
        second = self._basic_block(self._basic_block(first, "layer2.0", stride=2), "layer2.1")
        return [stem, first, second]

    def _basic_block(self, values: Tensor, name: str, stride: int = 1) -> Tensor:
        inner = self._normalise(self._convolve(values, f"{name}.conv1", stride), f"{name}.bn1").relu_()
        inner = self._normalise(self._convolve(inner, f"{name}.conv2"), f"{name}.bn2")
        if stride > 1:
            values = self._normalise(self._convolve(values, f"{name}.downsample.0", stride), f"{name}.downsample.1")
        return (inner + values).relu_()

    def _convolve(self, values: Tensor, name: str, stride: int = 1) -> Tensor:
        weight = self._weights[f"{name}.weight"]
        bias = self._weights.get(f"{name}.bias")
        return functional.conv2d(values, weight, bias, stride, padding=weight.shape[-1] // 2)

    def _normalise(self, values: Tensor, name: str) -> Tensor:
        mean, variance, weight, bias = (
            self._weights[f"{name}.{key}"] for key in ("running_mean", "running_var", "weight", "bias")
        )
        return functional.batch_norm(values, mean, variance, weight, bias)


def _mean_square(features: Tensor) -> Tensor:
    return features.square().mean((1, 2, 3), dtype=torch.float32)
