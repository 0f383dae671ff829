"""Finding published weights, by Hugging Face name or as a file."""

from contextlib import suppress
from pathlib import Path

from mosearch.errors import InputError


def is_file(name: str) -> bool:
    return Path(name).suffix == ".safetensors" or Path(name).expanduser().is_file()


def locate(name: str, file: str = "model.safetensors", revision: str | None = None) -> Path:
    """The weights' file, or another of the repository's: from the cache if it is there."""
    if Path(name).suffix in (".pt", ".pth", ".bin"):
        raise InputError(f"{name} is a pickle, which could run code: give a .safetensors file")
    if is_file(name):
        if not Path(name).expanduser().is_file():
            raise InputError(f"{name} doesn't exist: check the path")
        return Path(name).expanduser()
    from huggingface_hub import hf_hub_download

    with suppress(Exception):  # the hub's and its HTTP client's errors share no base
        return Path(hf_hub_download(name, file, revision=revision, local_files_only=True))
    try:
        return Path(hf_hub_download(name, file, revision=revision))
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"{name} is not a file, and can't be fetched from Hugging Face ({cause}). Check the "
            f"name and the connection. To work offline, get huggingface.co/{name}'s "
            f"model.safetensors elsewhere, and pass it as --weights {Path(name).name}.safetensors"
        ) from None
