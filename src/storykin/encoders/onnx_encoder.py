"""BERT encoders on the CPU, through ONNX Runtime.

Each call reads one unpadded window. Its int8 scales therefore depend on that window alone, and so does its vector.
"""

import os
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from storykin.arrays import Vectors
from storykin.encoders import Tuning
from storykin.encoders.engine_cache import GRAPH_FILE, TOKENIZER_FILE, Engine
from storykin.encoders.windows import Window, Windower
from storykin.machine import usable_cores

# ONNX Runtime reports its use to Microsoft unless this is set before it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime


class OnnxEncoder:
    def __init__(self, engine: Engine, tuning: Tuning, threads: int | None) -> None:
        onnxruntime.disable_telemetry_events()
        self._graph = os.fspath(engine.folder / GRAPH_FILE)
        self._threads = threads or usable_cores()
        self._bias = tuning.head_arrays.get("bias")
        depths = tuning.head_arrays.get("depths")
        self._windower = Windower(engine.folder / TOKENIZER_FILE, engine.window, engine.prefix, depths)
        self._sessions: dict[int, onnxruntime.InferenceSession] = {}
        self._loading = threading.Lock()
        self._pool = ThreadPoolExecutor(self._threads, thread_name_prefix="storykin")

    def encode(self, texts: Sequence[str], instruction: str | None = None) -> Vectors:
        stories = self._windower.windows(texts)
        windows = [window for story in stories for window in story]
        # A lone window is shared among the cores. Otherwise each core takes whole windows, which is quicker.
        session = self._session(self._threads if len(windows) == 1 else 1)
        readings = self._pool.map(partial(self._read, session), windows)
        return np.stack([self._joined([next(readings) for _ in story]) for story in stories])

    def _read(self, session: onnxruntime.InferenceSession, window: Window) -> list[Vectors]:
        inputs = {"ids": window.ids} if self._bias is None else window._asdict()
        return list(session.run(None, inputs))

    def _joined(self, readings: list[list[Vectors]]) -> Vectors:
        sums, mass = (np.add.reduce(parts) for parts in zip(*readings, strict=True))
        pools = sums / mass
        if self._bias is not None:
            blocks, width = self._bias.shape
            pools = pools.reshape(blocks, -1, width).sum(axis=1) + self._bias
        return np.asarray(pools.ravel())

    def _session(self, threads: int) -> onnxruntime.InferenceSession:
        with self._loading:
            if threads not in self._sessions:
                options = onnxruntime.SessionOptions()
                options.intra_op_num_threads = threads
                # The graph is written already fused, and each window has another length.
                options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
                options.enable_mem_pattern = False
                options.add_session_config_entry("session.force_spinning_stop", "1")
                options.log_severity_level = 3
                self._sessions[threads] = onnxruntime.InferenceSession(
                    self._graph, options, providers=["CPUExecutionProvider"]
                )
            return self._sessions[threads]
