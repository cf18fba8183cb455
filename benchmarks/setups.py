"""The set-ups that `speed.py` compares. Run as a script, this embeds one file of texts with one of them.

It imports only what the chosen set-up needs, so the peers may live in an environment of their own.
"""

import json
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

Embed = Callable[[list[str]], Any]

SMALL, LARGE = "intfloat/e5-small-v2", "intfloat/e5-large-v2"


def storykin_api(model: str, exports: Path, device: str = "cpu") -> Embed:
    import storykin

    loaded = storykin.load(model, device=device)
    loaded.embed(["A king dies."])
    return loaded.embed


def sentence_transformers(encoder: str, exports: Path, batch_size: int = 32, **options: Any) -> Embed:
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(encoder, **{"device": "cpu", **options})
    return partial(model.encode, prompt="query: ", batch_size=batch_size, normalize_embeddings=True)


def exported(encoder: str, exports: Path, backend: str) -> Path:
    """The encoder as sentence-transformers exports it, with its documented int8 recipe for ONNX."""
    folder = exports / f"{Path(encoder).name}-{backend}"
    if not folder.exists():
        from sentence_transformers import SentenceTransformer, export_dynamic_quantized_onnx_model

        model = SentenceTransformer(encoder, backend=backend, device="cpu")
        model.save(str(folder))
        if backend == "onnx":
            flags = Path("/proc/cpuinfo").read_text()
            kind = next((kind for kind in ("avx512_vnni", "avx512", "avx2") if kind in flags), "arm64")
            export_dynamic_quantized_onnx_model(model, kind, str(folder), file_suffix="int8")
    return folder


def other_backend(encoder: str, exports: Path, backend: str, batch_size: int = 32, **settings: Any) -> Embed:
    folder = str(exported(encoder, exports, backend))
    return sentence_transformers(folder, exports, batch_size, backend=backend, model_kwargs=settings)


def openvino_int8(encoder: str, exports: Path, batch_size: int = 32) -> Embed:
    """sentence-transformers' static int8 recipe, with its scales set on our example stories."""
    folder, file_name = exported(encoder, exports, "openvino"), "openvino/openvino_model_int8.xml"
    if not (folder / file_name).exists():
        from sentence_transformers import SentenceTransformer, export_static_quantized_openvino_model

        model = SentenceTransformer(str(folder), backend="openvino", device="cpu")
        with tempfile.TemporaryDirectory() as data:
            shutil.copy(Path(__file__).parents[1] / "examples" / "stories.csv", Path(data, "train.csv"))
            export_static_quantized_openvino_model(
                model, None, str(folder), data, "default", "train", "text", file_suffix="int8"
            )
    return other_backend(encoder, exports, "openvino", batch_size, file_name=file_name)


def fastembed(encoder: str, exports: Path) -> Embed:
    import numpy as np
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    TextEmbedding.add_custom_model(encoder, PoolingType.MEAN, True, ModelSource(hf=encoder), dim=384)
    model = TextEmbedding(encoder, specific_model_path=str(exported(encoder, exports, "onnx")))
    return lambda texts: np.stack(list(model.embed([f"query: {text}" for text in texts])))


_BF16 = {"model_kwargs": {"dtype": "bfloat16"}}
_INT8 = {"backend": "onnx", "file_name": "onnx/model_int8.onnx"}

# Each name's loader. Those that begin with "storykin" are ours.
SETUPS: dict[str, Callable[[Path], Embed]] = {
    "storykin small": partial(storykin_api, "small"),
    "storykin large": partial(storykin_api, "large"),
    "storykin plain": partial(storykin_api, "plain"),
    "e5-small, defaults": partial(sentence_transformers, SMALL),
    "e5-small, bf16": partial(sentence_transformers, SMALL, **_BF16),
    "e5-small, bf16, batch 4": partial(sentence_transformers, SMALL, batch_size=4, **_BF16),
    "e5-small, ONNX": partial(other_backend, SMALL, backend="onnx", file_name="onnx/model.onnx"),
    "e5-small, ONNX int8": partial(other_backend, SMALL, **_INT8),
    "e5-small, ONNX int8, batch 1": partial(other_backend, SMALL, batch_size=1, **_INT8),
    "e5-small, OpenVINO": partial(other_backend, SMALL, backend="openvino"),
    "e5-small, OpenVINO, batch 4": partial(other_backend, SMALL, batch_size=4, backend="openvino"),
    "e5-small, OpenVINO int8, batch 1": partial(openvino_int8, SMALL, batch_size=1),
    "e5-small, OpenVINO int8, batch 4": partial(openvino_int8, SMALL, batch_size=4),
    "e5-small, fastembed": partial(fastembed, SMALL),
    "e5-large, ONNX int8, batch 1": partial(other_backend, LARGE, batch_size=1, **_INT8),
    "e5-large, OpenVINO int8, batch 1": partial(openvino_int8, LARGE, batch_size=1),
}
GPU_SETUPS: dict[str, Callable[[Path], Embed]] = {
    "storykin small, GPU": partial(storykin_api, "small", device="cuda"),
    "storykin large, GPU": partial(storykin_api, "large", device="cuda"),
    **{
        f"{Path(encoder).name[:-3]}, GPU bf16, batch {size}": partial(
            sentence_transformers, encoder, batch_size=size, device="cuda", **_BF16
        )
        for encoder in (SMALL, LARGE)
        for size in (64, 256, 1024)
    },
}


def main(name: str, exports: str, texts_file: str, vectors_file: str, repeats: str) -> None:
    import numpy as np

    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    embed = (SETUPS | GPU_SETUPS)[name](Path(exports))
    texts = [json.loads(line)["text"] for line in Path(texts_file).read_text().splitlines()]
    seconds = []
    for _ in range(int(repeats)):
        started = time.perf_counter()
        vectors = embed(texts)
        seconds.append(time.perf_counter() - started)
    np.save(vectors_file, np.asarray(vectors, dtype=np.float32))
    print(json.dumps(seconds))


if __name__ == "__main__":
    main(*sys.argv[1:])
