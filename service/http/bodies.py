"""Receiving a request's body, within the limits on its size and on the memory of all bodies."""

import asyncio
import zlib
from collections.abc import Iterator

from starlette.types import Receive

from pet.errors import LimitError, PetError
from service.errors import OVERLOADED, CallerLeftError, HttpError, NotReadyError
from service.settings import Settings

PIECE = 2**18
BODIES_HELD = 4  # the bodies in memory may add up to this many of the largest
_WINDOWS = {b"gzip": 31, b"x-gzip": 31, b"deflate": 15}


class _Inflater:
    def __init__(self, window: int) -> None:
        self.window = window
        self.stream = zlib.decompressobj(window)

    def pieces(self, data: bytes) -> Iterator[bytes]:
        """The decompressed data, in small pieces, so that a bomb is found before it grows."""
        try:
            while data:
                if self.stream.eof:  # gzip files may be joined end to end
                    self.stream = zlib.decompressobj(self.window)
                piece = self.stream.decompress(data, PIECE)
                yield piece
                while len(piece) == PIECE and not self.stream.eof:
                    piece = self.stream.decompress(self.stream.unconsumed_tail, PIECE)
                    yield piece
                data = self.stream.unused_data if self.stream.eof else b""
        except zlib.error:
            raise PetError("the compressed body is damaged") from None


class Bodies:
    """The reader of all bodies, which counts the bytes that they hold."""

    def __init__(self, settings: Settings) -> None:
        self.limit = settings.max_body_bytes
        self.seconds = settings.body_seconds
        self.held = 0

    def _check(self, size: int) -> None:
        if size > self.limit:
            raise LimitError(f"the body is over the limit of {self.limit:,} bytes; send fewer rows")

    async def read(self, headers: dict[bytes, bytes], receive: Receive) -> bytes:
        """The whole body, decompressed. Once done with it, take its length off `held`."""
        self._check(int(headers.get(b"content-length", 0)))
        coding = headers.get(b"content-encoding", b"identity").strip().lower()
        if coding != b"identity" and coding not in _WINDOWS:
            raise HttpError(415, "a body may be compressed with gzip or deflate only")
        message = await receive()
        if coding == b"identity" and not message.get("more_body") and "body" in message:
            body: bytes = message["body"]
            self._check(len(body))
            self.held += len(body)
            return body
        inflater = _Inflater(_WINDOWS[coding]) if coding in _WINDOWS else None
        await asyncio.sleep(0)  # a time-out needs a task, which an eager request gets by waiting
        pieces: list[bytes] = []
        size = received = 0
        try:
            async with asyncio.timeout(self.seconds):
                while True:
                    if message["type"] != "http.request":
                        raise CallerLeftError("the connection closed before the body was whole")
                    data = message.get("body", b"")
                    received += len(data)
                    for piece in inflater.pieces(data) if inflater else (data,):
                        pieces.append(piece)
                        size += len(piece)
                        self.held += len(piece)
                        self._check(max(size, received))
                        if size > PIECE and self.held > BODIES_HELD * self.limit:
                            raise NotReadyError(OVERLOADED)
                        if inflater:
                            await asyncio.sleep(0)
                    if not message.get("more_body"):
                        break
                    message = await receive()
            if inflater and not inflater.stream.eof:
                raise PetError("the compressed body is cut short")
        except BaseException as error:
            self.held -= size
            if isinstance(error, TimeoutError):
                raise HttpError(408, f"the body took over {self.seconds:g} s to arrive") from None
            raise
        return b"".join(pieces)
