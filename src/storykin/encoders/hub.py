"""Find an encoder's or a model's files: in a folder, in the hub's cache, or on the hub, in that order."""

import hashlib
import re
from collections.abc import Callable
from pathlib import Path

from storykin.errors import ModelError, first_line
from storykin.progress import log
from storykin.recipe import EncoderSpec

# Never a pickled checkpoint, and never another runtime's copy of the same weights.
_WANTED = ["*.json", "*.safetensors", "*.txt", "*.model"]
_ANSWER_SECONDS = 30
_UNWANTED = ["onnx/*", "openvino/*", "lora/*"]
_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*")


def is_hub_id(name: str) -> bool:
    """Where there is a folder `runs`, `runs/mine` is a mistyped path, and no business of the hub's."""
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
        if not (spec.revision or is_hub_id(spec.id)):
            raise ModelError(
                f"There is no encoder folder '{spec.id}'. Check the path, or name a hub id such as "
                "intfloat/e5-small-v2, openai:MODEL or gemini:MODEL."
            )
        is_whole = _has_code if with_code else _is_whole_encoder
        folder = download(spec.id, spec.revision, is_whole, [*_WANTED, "*.py"] if with_code else _WANTED)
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


def download(repo: str, revision: str | None, is_whole: Callable[[Path], bool], wanted: list[str]) -> Path:
    """A hub repository's folder, with the `wanted` files. The network is used only if the cache lacks a whole copy."""
    from huggingface_hub import constants, repo_info, snapshot_download
    from huggingface_hub.errors import RepositoryNotFoundError

    constants.HF_HUB_DISABLE_TELEMETRY = True

    def snapshot(*, offline: bool) -> Path:
        return Path(
            snapshot_download(
                repo,
                revision=revision,
                allow_patterns=wanted,
                ignore_patterns=_UNWANTED,
                local_files_only=offline,
            )
        )

    try:
        if is_whole(folder := snapshot(offline=True)):
            return folder
    except FileNotFoundError:
        pass
    # A name with no revision is as the user typed it, and may have been meant as a path.
    if revision:
        log.info("Downloading %s from huggingface.co. This happens once.", repo)
    else:
        log.info("%s is not a folder here, so it is downloaded from huggingface.co, once.", repo)
    try:
        if revision:
            # With no network this fails at once, where the download of a pinned revision retries for long.
            repo_info(repo, revision=revision, timeout=_ANSWER_SECONDS)
        return snapshot(offline=False)
    except Exception as error:  # The hub's client passes on the errors of several libraries.
        if not revision and isinstance(error, RepositoryNotFoundError):
            raise ModelError(f"{repo} is neither a folder nor a public model on the hub. Check the name.") from error
        cause = first_line(error)
        if not revision:
            raise ModelError(
                f"There is no folder {repo}, and the hub gave no model of that name ({cause}). "
                "Check the path, or the name and the network."
            ) from error
        raise ModelError(
            f"Could not download {repo} ({cause}). Check the network, or give a local copy with --encoder FOLDER."
        ) from error


def _has_code(folder: Path) -> bool:
    return _is_whole_encoder(folder) and any(folder.glob("*.py"))


def _is_whole_encoder(folder: Path) -> bool:
    shards = [path.name for path in folder.glob("*.safetensors")]
    promised = re.search(r"-of-(\d+)\.", " ".join(shards))
    has_weights = len(shards) >= (int(promised[1]) if promised else 1)
    has_tokenizer = any((folder / name).exists() for name in ("tokenizer.json", "vocab.txt", "tokenizer.model"))
    return has_weights and has_tokenizer and (folder / "config.json").exists()
