"""A writer for tests to interrupt: `child.py LIBRARY TALES PAUSE_AFTER [BYTES_PER_FILE]`.

It commits two stories at a time. After PAUSE_AFTER it says so, and waits for a line.
"""

import logging
import sys

from storykin import Library, StorykinError
from storykin.library import writer
from tests.library.fakes import fake_model, tale


def rows(count):
    return [{"id": str(at), "text": tale(at)} for at in range(count)]


def pausing(stories):
    for done, pair in enumerate(model.embed_each(stories)):
        if done == pause:
            print("paused", flush=True)
            sys.stdin.readline()
        yield pair


if __name__ == "__main__":
    logging.basicConfig(stream=sys.stdout, format="%(message)s")
    model, (count, pause, *room) = fake_model(), map(int, sys.argv[2:])
    writer.COMMIT_ROWS, writer.COMMIT_SECONDS = (100 if room else 2), 1e9
    if room:
        import resource

        resource.setrlimit(resource.RLIMIT_FSIZE, (room[0], room[0]))
    try:
        print(Library(sys.argv[1], model).add(rows(count), embedder=pausing))
    except StorykinError as error:
        sys.exit(str(error))
