"""ImageNet weights from the Hugging Face hub. They are fetched on first use, and only for what asks for them."""

from navmatch.core.errors import InputError, MissingExtraError
from navmatch.core.types import Array

IMAGENET_MEAN, IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def pretrained_weights(model: str, purpose: str) -> dict[str, Array]:
    try:
        from huggingface_hub import hf_hub_download, try_to_load_from_cache
        from safetensors.numpy import load_file
    except ModuleNotFoundError as error:
        raise MissingExtraError(purpose, "train") from error
    try:
        cached = try_to_load_from_cache(model, "model.safetensors")
        return load_file(cached if isinstance(cached, str) else hf_hub_download(model, "model.safetensors"))
    except Exception as error:  # the hub's and its HTTP client's errors share no base class
        raise InputError(f"{purpose}: {model} cannot be downloaded ({type(error).__name__})") from error
