"""Tiny random encoders with the architectures and files of the large ones."""

import json

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

from tests.stories import TEXTS

CONTROL_TOKENS = ["<s>", "<pad>", "</s>", "<|endoftext|>"]
START, PAD, END, END_OF_TEXT = range(4)
_SIZES = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 2}
_DECODER_SIZES = _SIZES | {"num_key_value_heads": 1, "head_dim": 16}
_CONFIGS = {
    **dict.fromkeys(("mistral", "qwen2", "qwen3"), _DECODER_SIZES),
    "roberta": _SIZES,
    "gpt2": _SIZES,
    "t5": {"d_model": 32, "d_kv": 16, "d_ff": 48, "num_layers": 2, "num_heads": 2},
}


def write_tiny(folder, architecture, *, frame="$A", pooling=None, prompts=None, positions=1024):
    """With a `pooling`, it has the files of a sentence-transformers model."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=900, special_tokens=CONTROL_TOKENS, initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train_from_iterator(TEXTS, trainer)
    controls = [(token, at) for at, token in enumerate(CONTROL_TOKENS)]
    tokenizer.post_processor = processors.TemplateProcessing(single=frame, special_tokens=controls)
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, pad_token="<pad>", eos_token="</s>"
    ).save_pretrained(folder)
    config = transformers.AutoConfig.for_model(
        architecture,
        vocab_size=1024,
        max_position_embeddings=positions,
        initializer_range=0.15,
        pad_token_id=PAD,
        **_CONFIGS[architecture],
    )
    torch.manual_seed(0)
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    if pooling:
        kinds = {"Transformer": "", "Pooling": "1_Pooling"}
        modules = [
            {"idx": at, "name": str(at), "path": path, "type": f"sentence_transformers.models.{kind}"}
            for at, (kind, path) in enumerate(kinds.items())
        ]
        (folder / "1_Pooling").mkdir()
        (folder / "modules.json").write_text(json.dumps(modules))
        update_json(folder / "1_Pooling" / "config.json", embedding_dimension=32, pooling_mode=pooling)
        update_json(folder / "config_sentence_transformers.json", prompts=prompts or {})
    return folder


def update_json(path, **changes):
    path.write_text(json.dumps((json.loads(path.read_text()) if path.exists() else {}) | changes))
