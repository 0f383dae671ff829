"""Published ImageNet weights, by Hugging Face name or from a file."""

from pathlib import Path

from mosearch.errors import InputError
from mosearch.learn.weights import Weights, load_weights

MEAN = tuple(255 * value for value in (0.485, 0.456, 0.406))
STD = tuple(255 * value for value in (0.229, 0.224, 0.225))
SIDE = 224


def fetch(name: str) -> Weights:
    path = Path(name).expanduser()
    if path.suffix in (".pt", ".pth", ".bin"):
        raise InputError(f"{name} is a pickle, which could run code: give a .safetensors file")
    if not path.is_file() and path.suffix != ".safetensors":
        from huggingface_hub import hf_hub_download

        try:
            path = Path(hf_hub_download(name, "model.safetensors"))
        except Exception as error:  # the hub's and its HTTP client's errors share no base
            cause = str(error).strip().partition("\n")[0]
            raise InputError(
                f"{name} is not a file, and can't be fetched from Hugging Face ({cause}): check "
                "the name and the connection, or give a .safetensors file"
            ) from None
    return load_weights(path)
