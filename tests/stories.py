"""Stories for tests, and a tiny encoder to read them with."""

import csv
import json
import random
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

from storykin.encoders.checkpoint import layer_modules

EXAMPLES = Path(__file__).parent.parent / "examples"

with (EXAMPLES / "stories.csv").open(encoding="utf-8", newline="") as file:
    STORIES = {row["id"]: row["text"] for row in csv.DictReader(file)}
TEXTS = list(STORIES.values())


def long_story(words, seed=0):
    sentences = [sentence.rstrip(".") + "." for text in TEXTS for sentence in text.split(". ")]
    chance, story = random.Random(seed), []
    while len(story) < words:
        story += chance.choice(sentences).split()
    return " ".join(story)


def write_tiny_bert(folder, *, seed=0, pooling="mean", layers=2, width=32, window=64):
    """A random BERT in the layout of the hub's models."""
    splitter = pre_tokenizers.BertPreTokenizer()
    words = sorted({word for text in TEXTS for word, _ in splitter.pre_tokenize_str(text.lower())})
    vocabulary = {word: at for at, word in enumerate(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words])}
    tokenizer = Tokenizer(models.WordPiece(vocabulary, unk_token="[UNK]"))
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizers.BertNormalizer(), splitter
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    tokenizer.add_special_tokens(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"])
    chance = np.random.default_rng(seed)
    shapes = {"embeddings.LayerNorm": (width,)}
    for layer in range(layers):
        for part, modules in layer_modules(layer).items():
            wide = {"widen": (2 * width, width), "narrow": (width, 2 * width)}
            shapes |= dict.fromkeys(modules, (width,) if "norm" in part else wide.get(part, (width, width)))
    weights = {}
    for module, shape in shapes.items():
        weights[f"{module}.weight"] = chance.normal(len(shape) == 1, 0.15, shape)
        weights[f"{module}.bias"] = chance.normal(0, 0.05, shape[0])
    for table, rows in {"word": len(vocabulary), "position": window, "token_type": 2}.items():
        weights[f"embeddings.{table}_embeddings.weight"] = chance.normal(
            0, 1 if table == "word" else 0.2, (rows, width)
        )
    (folder / "1_Pooling").mkdir(parents=True)
    save_file({name: array.astype(np.float32) for name, array in weights.items()}, folder / "model.safetensors")
    tokenizer.save(str(folder / "tokenizer.json"))
    config = {
        "model_type": "bert",
        "vocab_size": len(vocabulary),
        "hidden_size": width,
        "intermediate_size": 2 * width,
        "num_hidden_layers": layers,
        "num_attention_heads": 2,
        "max_position_embeddings": window,
    }
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "1_Pooling" / "config.json").write_text(json.dumps({"pooling_mode": pooling}))
    return folder
