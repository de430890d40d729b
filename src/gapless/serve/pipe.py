"""Driving a feed from a file descriptor, with its timers, its saves and an orderly stop."""

import codecs
import io
import os
import queue
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from gapless.errors import GaplessError
from gapless.serve.feed import Feed

LONGEST_LINE = 8 * 2**20  # characters
_STOP = object()


class Lines:
    """Bytes, cut anywhere, as whole lines."""

    def __init__(self, encoding: str) -> None:
        try:
            self._text = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)("replace"), True)
        except LookupError:
            raise GaplessError(f"there is no encoding {encoding!r}; name one such as utf-8 or cp1252") from None
        self._begun, self._skipping = "", False

    def add(self, block: bytes) -> list[str]:
        """The lines that `block` completes. An empty block is the end of the input."""
        text = self._text.decode(block, final=not block) + ("" if block else "\n")
        if self._skipping:
            self._skipping = "\n" not in text
            text = "" if self._skipping else text[text.index("\n") :]
        *lines, self._begun = (self._begun + text).split("\n")
        if len(self._begun) > LONGEST_LINE:
            print(f"gapless: skipping a line of over {LONGEST_LINE:,} characters", file=sys.stderr)
            self._begun, self._skipping = "", True
        return lines


def run(feed: Feed, descriptor: int, encoding: str, save_every: float) -> None:
    """Answer until the input ends, or until SIGINT or SIGTERM. Either way the state is saved."""
    lines, blocks, room = Lines(encoding), queue.SimpleQueue[object](), threading.Semaphore(2)

    # A thread, because only Unix can wait on a pipe with a timeout.
    def read() -> None:
        try:
            while room.acquire() and (block := os.read(descriptor, 2**16)):
                blocks.put(block)
            blocks.put(b"")
        except OSError as error:
            blocks.put(error)

    threading.Thread(target=read, daemon=True).start()
    saved, unsaved = time.monotonic(), False
    with _stopping(blocks):
        try:
            while True:
                due = min(feed.next_due(), saved + save_every if unsaved else time.monotonic() + 3600)
                try:
                    block = blocks.get(timeout=max(0.0, due - time.monotonic()))
                except queue.Empty:
                    block = None
                if isinstance(block, OSError):
                    raise block
                if isinstance(block, bytes):
                    room.release()
                    feed.take(lines.add(block), time.monotonic())
                if block is _STOP:
                    return
                if block == b"":
                    return feed.finish(time.monotonic())
                unsaved = True
                if blocks.empty():  # a feed whose lines are waiting to be read is not silent
                    feed.idle(time.monotonic())
                if time.monotonic() >= saved + save_every:
                    feed.save()
                    saved, unsaved = time.monotonic(), False
        finally:
            feed.save()


@contextmanager
def _stopping(blocks: "queue.SimpleQueue[object]") -> Iterator[None]:
    """Queue a signal behind the lines already read, so that it never cuts an update short. A second one is fatal."""

    def stop(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        blocks.put(_STOP)

    is_main = threading.current_thread() is threading.main_thread()
    earlier = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM) if is_main}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
