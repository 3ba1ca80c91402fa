"""A conversation with a language model."""

import ctypes
import weakref
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from vkc._chat_library import Options, c_string, chat_library
from vkc._error import Error
from vkc._model import Model
from vkc._tokenizer import Tokenizer


class Counts(NamedTuple):
    """Of one reply. `steps` are the runs of the model after the prompt."""

    prompt_tokens: int
    reused_tokens: int
    reply_tokens: int
    steps: int


class Chat:
    """Messages, and the model that replies to them. Both arguments come from one bundle."""

    def __init__(self, model: Model, tokenizer: Tokenizer) -> None:
        api = chat_library()
        self._model, self._handle = model, ctypes.c_void_p()
        # Stands for the reply that may be read.
        self._reply: object = None
        with model._taking_turn() as handle:
            api.vkc_chat_create(handle, tokenizer._handle, self._handle)
        weakref.finalize(self, api.vkc_chat_destroy, self._handle).atexit = False  # type: ignore[misc]

    def send(
        self,
        text: str,
        *,
        max_tokens: int | None = None,
        temperature: float = 0,
        top_k: int = 0,
        top_p: float = 1,
        min_p: float = 0,
        repetition_penalty: float = 1,
        seed: int | None = None,
        stop: str | Iterable[str] = (),
        speculate: bool = True,
    ) -> Iterator[str]:
        """Adds the user's message, and gives the reply in pieces as they are asked for.

        The reply's message holds what has been read of it. If the messages leave no room for a
        reply, this raises `ContextFullError` and adds nothing. The pieces end with that error if
        the reply fills the context. Another `send` ends the reply.
        """
        for name, value, low, bits in (
            ("max_tokens", max_tokens, 1, 32),
            ("top_k", top_k, 0, 32),
            ("seed", seed, 0, 63),
        ):
            if value is not None and not low <= value < 1 << bits:
                raise Error(f"{name} must be from {low} to 2^{bits} - 1, not {value}")
        stops = [c_string(x) for x in ([stop] if isinstance(stop, str) else stop)]
        options = Options(
            ctypes.sizeof(Options),
            max_tokens or 0,
            temperature,
            top_k,
            top_p,
            min_p,
            repetition_penalty,
            -1 if seed is None else seed,
            (ctypes.c_char_p * len(stops))(*stops),
            len(stops),
            speculate,
        )
        with self._model._taking_turn():
            self._reply = reply = object()
            chat_library().vkc_chat_send(self._handle, c_string(text), options)
        return self._read(reply)

    def cancel(self) -> None:
        """Makes the reply raise `CancelledError` after its current step. Any thread may call it."""
        chat_library().vkc_chat_cancel(self._handle)

    @property
    def messages(self) -> list[dict[str, str]]:
        """A copy, in which each has a "role" and a "content". Assign to it to change them."""
        with self._model._taking_turn():
            count = chat_library().vkc_chat_message_count(self._handle)
            found = (chat_library().vkc_chat_message(self._handle, i) for i in range(count))
            return [{"role": x.role.decode(), "content": x.text.decode()} for x in found]

    @messages.setter
    def messages(self, messages: Iterable[Mapping[str, str]]) -> None:
        api = chat_library()
        texts = [(c_string(x["role"]), c_string(x["content"])) for x in messages]
        with self._model._taking_turn():
            old = api.vkc_chat_message_count(self._handle)
            try:
                for role, text in texts:
                    api.vkc_chat_add(self._handle, role, text)
            except Error:
                api.vkc_chat_remove(
                    self._handle, old, api.vkc_chat_message_count(self._handle) - old
                )
                raise
            api.vkc_chat_remove(self._handle, 0, old)

    @property
    def counts(self) -> Counts:
        """Of the last reply."""
        return Counts(*chat_library().vkc_chat_last_counts(self._handle)[: len(Counts._fields)])

    def _read(self, reply: object) -> Iterator[str]:
        piece = ctypes.c_char_p()
        while True:
            with self._model._taking_turn():
                if reply is not self._reply:
                    return
                chat_library().vkc_chat_read(self._handle, piece)
                text = piece.value
            if text is None:
                return
            yield text.decode()
