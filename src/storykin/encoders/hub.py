"""Find an encoder's or a model's files: in a folder, in the hub's cache, or on the hub, in that order."""

import hashlib
import re
from collections.abc import Callable
from pathlib import Path

from storykin.errors import ModelError
from storykin.progress import log
from storykin.recipe import EncoderSpec

# Never a pickled checkpoint, and never another runtime's copy of the same weights.
_WANTED = ["*.json", "*.safetensors", "*.txt", "*.model"]
_UNWANTED = ["onnx/*", "openvino/*", "lora/*"]
_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*")


def is_hub_id(name: str) -> bool:
    return _HUB_ID.fullmatch(name) is not None and not Path(name).parent.is_dir()


def pinned(spec: EncoderSpec) -> EncoderSpec:
    """The same encoder, named so that it can never come to mean other weights."""
    if spec.hosted or spec.sha256 or spec.revision:
        return spec
    folder = Path(spec.id).expanduser()
    if folder.is_dir():
        return spec.but(id=str(folder.resolve()), sha256=weights_hash(folder))
    return spec.but(revision=encoder_folder(spec).name)


def encoder_folder(spec: EncoderSpec, *, with_code: bool = False) -> Path:
    """The encoder's files. Its Python files are downloaded only `with_code`."""
    folder = Path(spec.id).expanduser()
    if not folder.is_dir():
        if not _HUB_ID.fullmatch(spec.id):
            raise ModelError(
                f"The encoder '{spec.id}' is not a folder, a hub id such as intfloat/e5-small-v2, "
                "openai:MODEL or gemini:MODEL."
            )
        is_whole = _has_code if with_code else _is_whole_encoder
        folder = download(spec.id, spec.revision, is_whole, with_code=with_code)
    if not _is_whole_encoder(folder):
        raise ModelError(f"The encoder {spec.id} needs config.json, a tokenizer and safetensors weights.")
    if spec.sha256 and weights_hash(folder) != spec.sha256:
        raise ModelError(
            f"The weights in {folder} are not those that this model was made with. "
            "Restore them, or remove a damaged download so that it is fetched again."
        )
    return folder


def weights_hash(folder: Path) -> str:
    """The SHA-256 of a folder's safetensors files, joined in order of name."""
    running = hashlib.sha256()
    files = sorted(folder.glob("*.safetensors"))
    if not files:
        raise ModelError(f"{folder} holds no safetensors weights, so it cannot be an encoder.")
    for path in files:
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: running)
    return running.hexdigest()


def download(repo: str, revision: str | None, is_whole: Callable[[Path], bool], *, with_code: bool = False) -> Path:
    """A hub repository's folder. The network is used only if the cache lacks a whole copy."""
    from huggingface_hub import constants, snapshot_download

    constants.HF_HUB_DISABLE_TELEMETRY = True

    def snapshot(*, offline: bool) -> Path:
        return Path(
            snapshot_download(
                repo,
                revision=revision,
                allow_patterns=[*_WANTED, "*.py"] if with_code else _WANTED,
                ignore_patterns=_UNWANTED,
                local_files_only=offline,
            )
        )

    try:
        if is_whole(folder := snapshot(offline=True)):
            return folder
    except FileNotFoundError:
        pass
    log.info("Downloading %s from huggingface.co. This happens once.", repo)
    try:
        return snapshot(offline=False)
    except Exception as error:  # The hub's client passes on the errors of several libraries.
        cause = str(error).strip().partition("\n")[0][:160] or type(error).__name__
        raise ModelError(
            f"Could not download {repo} ({cause}). Check its name and the network, "
            "or give a local copy with --encoder FOLDER."
        ) from error


def _has_code(folder: Path) -> bool:
    return _is_whole_encoder(folder) and any(folder.glob("*.py"))


def _is_whole_encoder(folder: Path) -> bool:
    shards = [path.name for path in folder.glob("*.safetensors")]
    promised = re.search(r"-of-(\d+)\.", " ".join(shards))
    has_weights = len(shards) >= (int(promised[1]) if promised else 1)
    has_tokenizer = any((folder / name).exists() for name in ("tokenizer.json", "vocab.txt", "tokenizer.model"))
    return has_weights and has_tokenizer and (folder / "config.json").exists()
