"""Write a BERT checkpoint as an ONNX graph that reads one unpadded window and pools it.

The graph gives `sums` [pools, width] and `mass` [pools, 1]. Both add up over a story's windows.
"""

from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from storykin.arrays import Arrays, Vectors, quantised
from storykin.encoders import Tuning
from storykin.encoders.adapter import is_pruned
from storykin.encoders.checkpoint import BertCheckpoint, layer_modules
from storykin.encoders.engine_cache import GRAPH_FILE, WEIGHTS_FILE

# x86 CPUs without VNNI add pairs of u8 by s8 products in 16 bits. Seven-bit weights cannot overflow that.
LARGEST_WEIGHT = 63

_RUNTIME_OPS = {"DynamicQuantizeMatMul", "MultiHeadAttention", "Gelu", "FastGelu"}
# The runtime maps weights into memory from offsets that are a multiple of this, on any system.
_ALIGNMENT = 65536


class _Builder:
    def __init__(self, weights: BinaryIO, checkpoint: BertCheckpoint, precision: str) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self._weights = weights
        self._checkpoint = checkpoint
        self._precision = precision

    def constant(self, array: NDArray[Any]) -> str:
        tensor = numpy_helper.from_array(np.ascontiguousarray(array), f"constant{len(self.constants)}")
        if array.nbytes >= _ALIGNMENT:
            self._weights.write(bytes(-self._weights.tell() % _ALIGNMENT))
            onnx.external_data_helper.set_external_data(tensor, WEIGHTS_FILE, self._weights.tell(), array.nbytes)
            self._weights.write(tensor.raw_data)
            tensor.ClearField("raw_data")
            # A fresh copy, because a cleared message keeps its memory.
            tensor = TensorProto.FromString(tensor.SerializeToString())
        self.constants.append(tensor)
        return str(tensor.name)

    def op(self, kind: str, *inputs: str | NDArray[Any], output: str | None = None, **attributes: Any) -> str:
        output = output or f"{kind}{len(self.nodes)}"
        names = [name if isinstance(name, str) else self.constant(name) for name in inputs]
        domain = "com.microsoft" if kind in _RUNTIME_OPS else ""
        self.nodes.append(helper.make_node(kind, names, [output], domain=domain, **attributes))
        return output

    def linear(self, states: str, weight: Vectors, bias: Vectors) -> str:
        if self._precision == "fp32":
            return self.op("Add", self.op("MatMul", states, weight.T), bias)
        whole, scales = quantised(weight, LARGEST_WEIGHT)
        return self.op("DynamicQuantizeMatMul", states, whole.T, scales, "", bias)

    def add_and_norm(self, states: str, change: str, *module: str) -> str:
        scale, shift = self._checkpoint.pair(*module)
        total = self.op("Add", states, change)
        return self.op("LayerNormalization", total, scale, shift, epsilon=self._checkpoint.epsilon)

    def embeddings(self) -> str:
        table = self._checkpoint.weight("embeddings.word_embeddings.weight")
        words = self.op("Gather", table if self._precision == "fp32" else table.astype(np.float16), "ids")
        first = np.array([0])
        positions = self.op("Slice", self._checkpoint.positions(), first, self.op("Shape", "ids"), first)
        states = self.add_and_norm(self.op("Cast", words, to=TensorProto.FLOAT), positions, "embeddings.LayerNorm")
        return self.op("Unsqueeze", states, first)

    def kept(self, states: str) -> str:
        return self.op("Gather", states, "kept", axis=1)

    def layer(self, states: str, number: int, *, thinning: bool = False) -> str:
        """In a `thinning` layer the kept tokens attend to all, and the others go no further."""
        modules, pair = layer_modules(number), self._checkpoint.pair
        queries, keys, values = parts = [f"{part}{number}" for part in ("queries", "keys", "values")]
        weight, bias = pair(*modules["qkv"])
        self.nodes.append(helper.make_node("Split", [self.linear(states, weight, bias)], parts, axis=-1, num_outputs=3))
        if thinning:
            states, queries = self.kept(states), self.kept(queries)
        heads = len(bias) // 3 // self._checkpoint.head_width
        attended = self.op("MultiHeadAttention", queries, keys, values, num_heads=heads)
        states = self.add_and_norm(states, self.linear(attended, *pair(*modules["mix"])), *modules["mix_norm"])
        # The tanh form is quicker, and differs by far less than int8 rounding does.
        activation = "Gelu" if self._precision == "fp32" else "FastGelu"
        wide = self.op(activation, self.linear(states, *pair(*modules["widen"])))
        return self.add_and_norm(states, self.linear(wide, *pair(*modules["narrow"])), *modules["narrow_norm"])

    def stock_pool(self, tokens: str) -> None:
        if self._checkpoint.pooling == "cls":
            vector = self.op("Gather", tokens, np.array([0]))
        else:
            vector = self.op("ReduceMean", tokens, np.array([0]))
        count = self.op("Cast", self.op("Shape", "ids"), to=TensorProto.FLOAT)
        self.op("Mul", vector, self.op("Unsqueeze", count, np.array([0]), output="mass"), output="sums")

    def head_pool(self, tokens: str, head: Arrays) -> None:
        """The same sums as `network.PoolingHead`, which explains them."""
        gates, waves, project = (head[name].astype(np.float32) for name in ("gates", "waves", "project"))
        frequencies = (np.pi * np.arange(len(waves), dtype=np.float32))[None]
        shapes = self.op("Cos", self.op("Mul", self.op("Unsqueeze", "places", np.array([1])), frequencies))
        by_place = self.op("Exp", self.op("MatMul", shapes, waves))
        by_content = self.op("Sigmoid", self.op("MatMul", tokens, gates))
        floored = self.op("Add", by_content, head["floor"].astype(np.float32))
        weights = self.op("Transpose", self.op("Mul", by_place, floored))
        self.op("ReduceSum", weights, np.array([1]), output="mass")
        pooled = self.op("Unsqueeze", self.op("MatMul", weights, tokens), np.array([1]))
        self.op("Squeeze", self.op("MatMul", pooled, project), np.array([1]), output="sums")


def write_graph(folder: Path, checkpoint: BertCheckpoint, tuning: Tuning, precision: str) -> None:
    head = tuning.head
    inputs = {"ids": TensorProto.INT64}
    with (folder / WEIGHTS_FILE).open("wb") as weights:
        build = _Builder(weights, checkpoint, precision)
        states = build.embeddings()
        light = head.light_layers if head else checkpoint.layers
        # Thinning inside a layer saves work but changes int8's rounding. Libraries hold the vectors of unpruned
        # models that were made without it, and new vectors must match those.
        early = head is not None and light > 0 and is_pruned(tuning.adapter)
        for number in range(light):
            states = build.layer(states, number, thinning=early and number + 1 == light)
        if head:
            inputs |= {"kept": TensorProto.INT64, "places": TensorProto.FLOAT}
            states = states if early else build.kept(states)
            for number in range(light, head.layers):
                states = build.layer(states, number)
            build.head_pool(build.op("Squeeze", states, np.array([0])), tuning.head_arrays)
        else:
            build.stock_pool(build.op("Squeeze", states, np.array([0])))
    graph = helper.make_graph(
        build.nodes,
        "storykin",
        [helper.make_tensor_value_info(name, kind, [f"{name}_length"]) for name, kind in inputs.items()],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in ("sums", "mass")],
        build.constants,
    )
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("com.microsoft", 1)]
    (folder / GRAPH_FILE).write_bytes(helper.make_model(graph, opset_imports=opsets, ir_version=9).SerializeToString())
