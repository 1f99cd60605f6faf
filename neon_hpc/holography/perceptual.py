"""The perceptual loss: the distance between two pictures in the early layers of a pretrained classifier."""

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor
from torch.nn import functional

from neon_hpc.errors import InputError
from neon_hpc.networks.precision import mixed_precision

HUB_MODELS = {"vgg16": "timm/vgg16.tv_in1k", "resnet18": "timm/resnet18.a1_in1k"}
IMAGENET_MEAN, IMAGENET_SPREAD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
VGG_BLOCKS = ((0, 2), (5, 7), (10, 12, 14))  # the numbers of the convolutions up to relu1_2, relu2_2 and relu3_3
EARLY = ("conv1.", "bn1.", "layer1.", "layer2.", *(f"features.{n}." for block in VGG_BLOCKS for n in block))


class Perceptual:
    """From the safetensors file of a VGG16, or of a ResNet with basic blocks, under torchvision's names."""

    def __init__(self, path: str, device: torch.device | str = "cpu") -> None:
        try:
            with safe_open(path, "pt") as file:
                names = file.keys()
                self._weights = {name: file.get_tensor(name).to(device) for name in names if name.startswith(EARLY)}
        except (SafetensorError, OSError) as error:
            raise InputError(f"{path}: cannot be read as safetensors ({error}).") from None
        is_vgg = "features.14.weight" in names
        if not is_vgg and ("layer2.1.conv2.weight" not in names or "layer1.0.conv3.weight" in names):
            raise InputError(f"{path} holds neither a VGG16 nor a ResNet-18 or -34.")
        self._features = self._vgg if is_vgg else self._resnet
        self._mean, self._spread = torch.tensor([IMAGENET_MEAN, IMAGENET_SPREAD], device=device)[..., None, None]

    def __call__(self, pictures: Tensor, targets: Tensor) -> Tensor:
        """The mean squared difference, relative to the targets' mean square, averaged over the layers."""
        with mixed_precision(pictures.device):
            seen, wanted = self._features(self._coloured(pictures)), self._features(self._coloured(targets))
            ratios = [
                (own - other).square().mean((1, 2, 3), dtype=torch.float32)
                / (other.square().mean((1, 2, 3), dtype=torch.float32) + 1e-6)
                for own, other in zip(seen, wanted, strict=True)
            ]
        return torch.stack(ratios).mean()

    def _coloured(self, pictures: Tensor) -> Tensor:
        """Channels count as red, green and blue, three at a time."""
        count = pictures.shape[1]
        filled = pictures[:, [channel % count for channel in range(count + -count % 3)]] if count % 3 else pictures
        scaled = (filled.reshape(-1, 3, *pictures.shape[2:]) - self._mean) / self._spread
        return scaled.contiguous(memory_format=torch.channels_last)

    def _convolve(self, values: Tensor, name: str, stride: int = 1) -> Tensor:
        weight = self._weights[f"{name}.weight"]
        return functional.conv2d(values, weight, self._weights.get(f"{name}.bias"), stride, weight.shape[-1] // 2)

    def _normalise(self, values: Tensor, name: str) -> Tensor:
        mean, variance, weight, bias = (
            self._weights[f"{name}.{key}"] for key in ("running_mean", "running_var", "weight", "bias")
        )
        return functional.batch_norm(values, mean, variance, weight, bias)

    def _vgg(self, values: Tensor) -> list[Tensor]:
        found: list[Tensor] = []
        for block in VGG_BLOCKS:
            values = functional.max_pool2d(values, 2, ceil_mode=True) if found else values
            for number in block:
                values = self._convolve(values, f"features.{number}").relu_()
            found.append(values)
        return found

    def _resnet(self, values: Tensor) -> list[Tensor]:
        found = [self._normalise(self._convolve(values, "conv1", 2), "bn1").relu_()]
        values = functional.max_pool2d(found[0], 3, 2, 1)
        for block, stride in (("layer1.0", 1), ("layer1.1", 1), ("layer2.0", 2), ("layer2.1", 1)):
            inner = self._normalise(self._convolve(values, f"{block}.conv1", stride), f"{block}.bn1").relu_()
            inner = self._normalise(self._convolve(inner, f"{block}.conv2"), f"{block}.bn2")
            if stride > 1:
                values = self._normalise(self._convolve(values, f"{block}.downsample.0", 2), f"{block}.downsample.1")
            values = (inner + values).relu_()
            found += [values] * block.endswith("1")
        return found
