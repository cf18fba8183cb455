"""storykin beside its peers, on the same stories: speed, start-up, memory and accuracy.

    python benchmarks/speed.py --stories PLOTS --stories TALES --triplets DEV -o results.json

Every measurement is a fresh process. A set-up too slow to embed all the stories in `--seconds` gets a random
sample of them, and its row says how many. The peers need `sentence-transformers[onnx,openvino]`, `datasets` and
`fastembed`.
"""

import argparse
import json
import os
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

from setups import GPU_SETUPS, SETUPS

import storykin
from storykin.evaluation import GivenVectors, evaluate
from storykin.outputs import write_jsonl

PROBE_STORIES = 8


class Run(NamedTuple):
    seconds: float
    megabytes: int
    output: str


def timed(command: list[Any]) -> Run:
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        started = time.perf_counter()
        process = subprocess.Popen(command, stdout=output, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        output.seek(0)
        errors.seek(0)
        if status:
            raise ChildProcessError((errors.read().strip() or f"status {status}").splitlines()[-1])
        return Run(seconds, usage.ru_maxrss // 1024, output.read())


class Bench:
    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self.options = options
        self.texts, self.vectors = scratch / "texts.jsonl", scratch / "vectors.npy"

    def embed(self, name: str, texts: list[str], repeats: int = 1) -> tuple[Run, list[float]]:
        write_jsonl(self.texts, ({"text": text} for text in texts))
        python = sys.executable if name.startswith("storykin") else self.options.peer_python
        script = Path(__file__).with_name("setups.py")
        run = timed([python, script, name, self.options.exports, self.texts, self.vectors, str(repeats)])
        return run, json.loads(run.output.splitlines()[-1])

    def speed(self, name: str, texts: list[str]) -> dict[str, Any]:
        row = {}
        if name not in GPU_SETUPS:
            run, [seconds] = self.embed(name, texts[:PROBE_STORIES])
            texts = texts[: max(PROBE_STORIES, int(PROBE_STORIES / seconds * self.options.seconds))]
        run, passes = self.embed(name, texts, self.options.repeats)
        rates = [len(texts) / seconds for seconds in passes]
        row |= {"stories": len(texts), "per_second": statistics.median(rates), "range": [min(rates), max(rates)]}
        row |= {"start_seconds": run.seconds - sum(passes), "megabytes": run.megabytes}
        row["per_second_with_start"] = len(texts) / (row["start_seconds"] + passes[0])
        if name == "storykin small":
            command = ["embed", self.texts, "-o", self.vectors, "--device", "cpu"]
            cli = timed([sys.executable, "-m", "storykin", *command])
            row |= {"cli_per_second": len(texts) / cli.seconds, "cli_megabytes": cli.megabytes}
        return row

    def accuracy(self, name: str) -> dict[str, Any]:
        triplets = [one for path in self.options.triplets for one in storykin.read_triplets(path, labelled=True)]
        self.embed(name, list({story.text: None for one in triplets for story in one.stories}))
        return evaluate(GivenVectors(self.vectors, storykin.read_stories(self.texts)), triplets).figures()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--stories", action="append", default=[], help="a file to time; may be repeated")
    parser.add_argument("--triplets", action="append", default=[], help="labelled triplets; may be repeated")
    parser.add_argument("-o", "--output", type=Path, required=True, help="a JSON file to add the results to")
    parser.add_argument("-n", type=int, default=2000, help="at most this many stories of each file")
    parser.add_argument("--seconds", type=float, default=300, help="about how long one pass may take")
    parser.add_argument("--repeats", type=int, default=1, help="passes over the stories")
    parser.add_argument("--gpu", action="store_true", help="run the GPU set-ups")
    parser.add_argument("--only", default="", help="a regular expression for the set-ups to run")
    parser.add_argument("--peer-python", default=sys.executable, help="the Python that has the peers")
    parser.add_argument("--exports", default="runs/exports", help="where the peers' exported encoders are kept")
    options = parser.parse_args()

    results = json.loads(options.output.read_text()) if options.output.exists() else {}
    samples = {}
    for path in options.stories:
        texts = list(dict.fromkeys(story.text for story in storykin.read_stories(path)))
        samples[Path(path).stem] = random.Random(0).sample(texts, min(options.n, len(texts)))
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(options, Path(scratch))
        for name in filter(re.compile(options.only).search, GPU_SETUPS if options.gpu else SETUPS):
            try:
                found = {stem: bench.speed(name, texts) for stem, texts in samples.items()}
                found |= {"accuracy": bench.accuracy(name)} if options.triplets else {}
            except ChildProcessError as error:
                print(f"{name}: did not run ({error})")
                continue
            found = json.loads(json.dumps(found), parse_float=lambda number: round(float(number), 3))
            print(f"{name}: {found}", flush=True)
            results[name] = results.get(name, {}) | found
            options.output.write_text(json.dumps(results, indent=1) + "\n")


if __name__ == "__main__":
    main()
