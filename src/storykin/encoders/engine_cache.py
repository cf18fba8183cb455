"""Engines on disk: built once from a checkpoint, checked on each use, and rebuilt if damaged."""

import json
import shutil
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from storykin.arrays import digest, prefixed
from storykin.encoders import Tuning
from storykin.errors import ModelError
from storykin.files import home, staged
from storykin.progress import log
from storykin.recipe import EncoderSpec

if TYPE_CHECKING:
    from storykin.encoders.checkpoint import BertCheckpoint

GRAPH_FILE, WEIGHTS_FILE, TOKENIZER_FILE = "graph.onnx", "weights.bin", "tokenizer.json"
_MANIFEST_FILE = "engine.json"

# Raise this with any change to the graph, so that older engines are not used.
_ENGINE_VERSION = 2


@dataclass(frozen=True)
class Engine:
    """A folder that holds all that is needed to run an encoder, with no hub and no checkpoint."""

    folder: Path
    window: int
    prefix: str


def cached_engine(spec: EncoderSpec, tuning: Tuning) -> Engine | None:
    return _checked(_folder_for(spec, tuning))


def build_engine(checkpoint: "BertCheckpoint", spec: EncoderSpec, tuning: Tuning) -> Engine:
    """Build an engine, or wait for the process that is building it."""
    from filelock import FileLock

    from storykin.encoders.graph import write_graph

    folder = _folder_for(spec, tuning)
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            if engine := _checked(folder):
                return engine
            log.info("Preparing %s for this CPU. This happens once.", spec.id)
            for leftover in (folder, *folder.parent.glob(f".{folder.name}.*")):
                shutil.rmtree(leftover, ignore_errors=True)
            with staged(folder) as stage:
                stage.mkdir()
                write_graph(stage, checkpoint, tuning, spec.precision)
                shutil.copyfile(checkpoint.folder / TOKENIZER_FILE, stage / TOKENIZER_FILE)
                settings = [checkpoint.window, checkpoint.prefix]
                manifest = {"settings": settings, "checksum": _checksum(stage, settings)}
                (stage / _MANIFEST_FILE).write_text(json.dumps(manifest))
    except OSError as error:
        raise ModelError(
            f"Could not write to the cache in {folder.parent} ({error.strerror}). "
            "Set STORYKIN_HOME to a writable folder with free space."
        ) from error
    return Engine(folder, checkpoint.window, checkpoint.prefix)


def _folder_for(spec: EncoderSpec, tuning: Tuning) -> Path:
    head = tuning.head and (tuning.head.layers, tuning.head.light_layers)
    settings = (_ENGINE_VERSION, spec.id, spec.revision, spec.sha256, spec.precision, head)
    return home() / "engines" / digest(repr(settings), {**tuning.adapter, **prefixed(tuning.head_arrays, "head")})


def _checked(folder: Path) -> Engine | None:
    try:
        manifest = json.loads((folder / _MANIFEST_FILE).read_bytes())
        if manifest["checksum"] == _checksum(folder, manifest["settings"]):
            return Engine(folder, *manifest["settings"])
    except (OSError, ValueError, KeyError, TypeError):
        pass
    return None


def _checksum(folder: Path, settings: object) -> int:
    checksum = zlib.crc32(json.dumps(settings).encode())
    for name in (GRAPH_FILE, WEIGHTS_FILE, TOKENIZER_FILE):
        with (folder / name).open("rb") as file:
            while piece := file.read(1 << 20):
                checksum = zlib.crc32(piece, checksum)
    return checksum
