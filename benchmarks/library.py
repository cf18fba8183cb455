"""Measure a library: what indexing adds to embedding, and search and duplicates at scale.

    python benchmarks/library.py STORIES [--size 200000] [--sample 2000]

The first `sample` stories are really embedded. The large library holds PERTURBED COPIES of their vectors,
with their texts and made-up years and genres. It shows speed, memory and exactness, and nothing about how
well stories are matched. The report is JSON. It needs Linux or macOS, and disk for twice the large library.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import islice
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np

import storykin
from storykin import Library, Story, space
from storykin.arrays import Vectors, unit
from storykin.outputs import write_jsonl

GENRES = ("drama", "comedy", "crime", "romance", "horror")
WHERE = "year > 1950 and genre != horror"
# Each story with an id that ends in 01 is a near copy of the one before it.
PLANTED_EVERY = 100
# With this much noise, two copies of one story have a cosine of about 0.6.
NOISE, PLANTED_NOISE = 0.8, 0.05


def run(*arguments: object) -> dict[str, float]:
    """Wall time, CPU time and peak memory, mapped files included, of one storykin command."""
    started = time.perf_counter()
    child = subprocess.Popen([sys.executable, "-m", "storykin", *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"storykin {arguments[0]} failed.")
    return {
        "wall_s": time.perf_counter() - started,
        "cpu_s": usage.ru_utime + usage.ru_stime,
        "peak_gb": usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e9 / 1024),
    }


def spread(values: Iterable[float]) -> dict[str, float]:
    values = sorted(values)
    return {"n": len(values), "median": statistics.median(values), "min": values[0], "max": values[-1]}


def summary(runs: list[dict[str, float]]) -> dict[str, Any]:
    return {name: spread(one[name] for one in runs) for name in runs[0]}


def indexing_cost(work: Path, repeats: int) -> dict[str, Any]:
    """`embed` and `index` on the same file, in turns."""
    sample, embeds, indexes = work / "sample.jsonl", [], []
    run("embed", work / "first.jsonl")  # The first use of a model prepares it.
    for repeat in range(repeats):
        embeds.append(run("embed", sample, "-o", work / "sample.npy"))
        indexes.append(run("index", sample, "--library", work / f"sample{repeat}"))
    pairs = list(zip(embeds, indexes, strict=True))
    extra = {kind: spread(100 * (b[kind] / a[kind] - 1) for a, b in pairs) for kind in ("wall_s", "cpu_s")}
    return {"embed": summary(embeds), "index": summary(indexes), "percent_over_embed": extra}


def build(work: Path, size: int) -> dict[str, float]:
    """Write the large file, and index it with perturbed vectors in place of the model's."""
    texts = [story.text for story in storykin.read_stories(work / "sample.jsonl")]
    real, model, random = np.load(work / "sample.npy"), storykin.load(), np.random.default_rng(0)
    rows = (
        {
            "id": at,
            "title": f"Story {at}",
            "year": 1900 + at * 7 % 125,
            "genre": GENRES[at // 3 % len(GENRES)],
        }
        | {"text": f"{texts[at % len(texts)]} Copy {at}."}
        for at in range(size)
    )
    write_jsonl(work / "large.jsonl", rows)

    def perturbed(stories: Iterable[Story]) -> Iterator[tuple[Story, Vectors]]:
        vector = real[0]
        for at, story in enumerate(stories):
            start, noise = (vector, PLANTED_NOISE) if at % PLANTED_EVERY == 1 else (real[at % len(real)], NOISE)
            moved = (start + noise * unit(random.standard_normal(len(start))))[None]
            vector = space.weighted(space.unit_blocks(moved, model.spans), model.blocks, model.block_weights)[0]
            yield story, vector

    started, cpu = time.perf_counter(), time.process_time()
    Library(work / "large", model).add(work / "large.jsonl", embedder=perturbed)
    disk = sum(path.stat().st_size for path in (work / "large").rglob("*"))
    return {
        "wall_s": time.perf_counter() - started,
        "cpu_s": time.process_time() - cpu,
        "disk_gb": disk / 1e9,
    }


def duplicates(work: Path, size: int) -> dict[str, float]:
    cost = run("duplicates", "--library", work / "large", "-o", work / "groups.json")
    groups = json.loads((work / "groups.json").read_bytes())
    group_of = {int(one["id"]): number for number, group in enumerate(groups) for one in group}
    planted = range(1, size, PLANTED_EVERY)
    found = sum(at in group_of and group_of[at] == group_of.get(at - 1) for at in planted)
    return cost | {"groups": len(groups), "planted_pairs": len(planted), "planted_pairs_found": found}


def warm_search(library: Library, queries: list[str]) -> dict[str, Any]:
    """Filtered searches with random weights, and their recall against plain float64 cosines."""
    model, random = library.model, np.random.default_rng(1)
    weights = [{name: random.uniform(-1, 1) for name in model.blocks} for _ in queries]
    library.search(queries[0], where=WHERE)
    results, by_text, by_id = [], [], []
    for at, (query, weight) in enumerate(zip(queries, weights, strict=True)):
        started = time.perf_counter()
        results.append(library.search(query, where=WHERE, weights=weight))
        middle = time.perf_counter()
        library.search(id=str(at), where=WHERE, weights=weight)
        by_text.append(1000 * (middle - started))
        by_id.append(1000 * (time.perf_counter() - middle))

    (ids, vectors), embedded = library.vectors(), model.embed(queries).astype(np.float64)
    exact = np.zeros((len(ids), len(queries)))
    for name, block in model.blocks.items():
        stored, asked = vectors[:, block].astype(np.float64), embedded[:, block]
        lengths = np.outer(np.linalg.norm(stored, axis=1), np.linalg.norm(asked, axis=1))
        exact += stored @ asked.T / lengths * [weight[name] for weight in weights]
    exact[[story.fields["year"] <= 1950 or story.fields["genre"] == "horror" for story in library]] = -np.inf
    recalls = [
        len({hit.id for hit in hits} & {ids[row] for row in np.argsort(-scores)[:10]}) / 10
        for hits, scores in zip(results, exact.T, strict=True)
    ]
    recall = {"n": len(recalls), "mean": statistics.mean(recalls), "min": min(recalls)}
    return {"by_text_ms": spread(by_text), "by_id_ms": spread(by_id), "recall_at_10": recall}


def reading_during_a_write(library: Library, work: Path, queries: list[str]) -> dict[str, Any]:
    """Search without a pause while another process adds ten stories."""
    write_jsonl(work / "week.jsonl", ({"text": f"{text} New."} for text in queries[:10]))
    before, times, started = len(library), [], time.perf_counter()
    command = ["-m", "storykin", "index", work / "week.jsonl", "--library", library.path]
    with subprocess.Popen([sys.executable, *command]) as writer:
        while writer.poll() is None:
            asked = time.perf_counter()
            library.search(id="0", where=WHERE)
            times.append(1000 * (time.perf_counter() - asked))
    seconds = time.perf_counter() - started
    return {"write_wall_s": seconds, "search_ms": spread(times), "new_stories_seen": len(library) - before}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("stories", help="a file or folder of stories")
    parser.add_argument("--size", type=int, default=200_000, help="stories in the large library")
    parser.add_argument("--sample", type=int, default=2000, help="stories that are really embedded")
    parser.add_argument("--queries", type=int, default=50, help="warm searches")
    parser.add_argument("--repeats", type=int, default=3, help="runs of embed, index and a cold search")
    options = parser.parse_args()
    texts = [story.text for story in islice(storykin.read_stories(options.stories), options.sample)]
    queries = texts[: options.queries]
    report: dict[str, Any] = {"size": options.size, "sample": len(texts), "cores": os.cpu_count()}
    report["vectors"] = "perturbed copies of the sample's"

    with tempfile.TemporaryDirectory(prefix="storykin-benchmark-") as folder:
        work = Path(folder)
        write_jsonl(work / "sample.jsonl", ({"text": text} for text in texts))
        write_jsonl(work / "first.jsonl", [{"text": texts[0]}])
        report["indexing"] = indexing_cost(work, options.repeats)
        # A child's peak memory starts from its parent's, so this process stays small until they are done.
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            report["large_index_without_the_model"] = pool.submit(build, work, options.size).result()
        search = ["search", "--library", work / "large", "--where", WHERE, "--weights", "action=1,outcome=-1"]
        report["cold_search"] = summary([run(*search, "--", query) for query in queries[: options.repeats]])
        report["large_index_unchanged"] = run("index", work / "large.jsonl", "--library", work / "large")
        report["duplicates"] = duplicates(work, options.size)
        library = Library(work / "large")
        report["warm_search"] = warm_search(library, queries)
        report["reading_during_a_write"] = reading_during_a_write(library, work, queries)
    print(json.dumps(json.loads(json.dumps(report), parse_float=lambda text: round(float(text), 3)), indent=2))


if __name__ == "__main__":
    main()
