"""Loads a bundle and runs it."""

import contextlib
import ctypes
import functools
import math
import os
import threading
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from vkc._error import CancelledError, Error
from vkc._frame import Frame
from vkc._lifetime import destroy_with, in_forked_child, using_gpu
from vkc._runtime import (
    DTYPES,
    LOG_WARNING,
    ContextOptions,
    DeviceLostError,
    LogCallback,
    ModelOptions,
    ProgressCallback,
    library,
)

_DTYPE_CODES = {np.dtype(name): code for code, name in enumerate(DTYPES)}


class _Warnings(threading.local):
    """Kept until the load returns, since a warning may be raised, and C cannot pass that on."""

    def __init__(self) -> None:
        self.messages: list[str] = []


_warnings = _Warnings()


def _keep_warning(_: object, level: int, message: bytes) -> None:
    if level == LOG_WARNING:
        _warnings.messages.append(message.decode(errors="replace"))


_LOG = LogCallback(_keep_warning)


class _Context:
    def __init__(self, device: str) -> None:
        self.handle = ctypes.c_void_p()
        options = ContextOptions(ctypes.sizeof(ContextOptions), device.encode(), _LOG)
        library().vkc_context_create(options, self.handle)
        destroy_with(self, functools.partial(library().vkc_context_destroy, self.handle))


# Opening a GPU is slow, so models share one context for each.
_contexts: dict[str, _Context] = {}


@contextlib.contextmanager
def _using_contexts() -> Iterator[None]:
    try:
        with using_gpu():
            yield
    except DeviceLostError:
        _contexts.clear()
        raise


def _to_array(name: str, value: Any) -> NDArray[Any]:
    """Dense and in the machine's byte order. A bfloat16 tensor becomes float32."""
    try:
        if hasattr(value, "detach"):
            value = value.float() if str(value.dtype) == "torch.bfloat16" else value
            value = value.detach().resolve_neg().numpy()
        array = np.asarray(value, order="C")
    except (TypeError, ValueError, RuntimeError) as error:
        raise Error(f"input '{name}' is not an array or a CPU tensor: {error}") from None
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


class _Method:
    def __init__(self, handle: ctypes.c_void_p) -> None:
        api = library()
        self.handle = handle
        self.inputs = [
            api.vkc_method_input(handle, i).contents
            for i in range(api.vkc_method_input_count(handle))
        ]
        self.outputs = [
            api.vkc_method_output(handle, i).contents
            for i in range(api.vkc_method_output_count(handle))
        ]
        self.input_names: list[str] = [info.name.decode(errors="replace") for info in self.inputs]
        self.output_names: list[str] = [info.name.decode(errors="replace") for info in self.outputs]
        # A name wins over another input's alias.
        self._names = {
            info.alias.decode(errors="replace"): name
            for info, name in zip(self.inputs, self.input_names, strict=True)
            if info.alias
        } | {name: name for name in self.input_names}

    def arrange(self, positional: tuple[Any, ...], named: dict[str, Any]) -> list[Any]:
        """The arguments of a call, in the order of the inputs."""
        names = self.input_names
        values = dict(zip(names, positional, strict=False))
        if len(positional) > len(names):
            self._refuse(f"{len(positional)} inputs are too many")
        for keyword, value in named.items():
            if keyword not in self._names:
                self._refuse(f"there is no input '{keyword}'")
            if self._names[keyword] in values:
                self._refuse(f"input '{self._names[keyword]}' is given twice")
            values[self._names[keyword]] = value
        if missing := [name for name in names if name not in values]:
            self._refuse(f"input '{missing[0]}' is missing")
        return [*positional, *(values[name] for name in names[len(positional) :])]

    def _refuse(self, fault: str) -> NoReturn:
        names = self.input_names
        raise Error(f"{fault}; the model takes {', '.join(map(repr, names)) or 'none'}")

    def run(self, values: list[Any]) -> list[NDArray[Any]]:
        api = library()
        for index, (name, value) in enumerate(zip(self.input_names, values, strict=True)):
            if isinstance(value, Frame):
                api.vkc_method_set_image(self.handle, index, value._image)
                continue
            array = _to_array(name, value)
            code = _DTYPE_CODES.get(array.dtype)
            if code is None:
                wanted = DTYPES[self.inputs[index].dtype]
                raise Error(f"input '{name}' has type {array.dtype}, but the model takes {wanted}")
            shape = (ctypes.c_int64 * array.ndim)(*array.shape)
            api.vkc_method_set_input_shape(self.handle, index, shape, array.ndim)
            api.vkc_method_set_input(self.handle, index, code, array.ctypes.data, array.nbytes)
        api.vkc_method_run(self.handle)
        results = [np.empty(info.shape[: info.rank], DTYPES[info.dtype]) for info in self.outputs]
        for index, result in enumerate(results):
            api.vkc_method_get_output(self.handle, index, result.ctypes.data, result.nbytes)
        return results


class Model:
    """A bundle on a GPU, as `load` gives it. Calls from several threads take turns."""

    def __init__(self, handle: ctypes.c_void_p, device_name: str) -> None:
        api = library()
        self._handle: ctypes.c_void_p | None = handle
        self._destroy = destroy_with(self, functools.partial(api.vkc_model_destroy, handle))
        self._lock = threading.Lock()
        # Guards the handle for a cancel, which cannot wait for its turn.
        self._cancel_lock = threading.RLock()
        self._methods: dict[str | None, _Method] = {}
        self.device_name = device_name
        # The program that suits this GPU, such as "portable/subgroup32".
        self.program_name: str = api.vkc_model_program_name(handle).decode(errors="replace")
        self.method_names: list[str] = [
            api.vkc_method_name(api.vkc_model_method(handle, i)).decode(errors="replace")
            for i in range(api.vkc_model_method_count(handle))
        ]

    def __call__(
        self, /, *inputs: Any, method: str | None = None, **named: Any
    ) -> list[NDArray[Any]]:
        """Runs a method on arrays, CPU tensors or frames, and gives its outputs as a flat list.

        `method` may be left out if there is only one, or for the one named "forward".
        """
        with _using_contexts(), self._lock:
            found = self._find(method)
            return found.run(found.arrange(inputs, named))

    @property
    def input_names(self) -> list[str]:
        return self.input_names_of(None)

    @property
    def output_names(self) -> list[str]:
        return self.output_names_of(None)

    def input_names_of(self, method: str | None) -> list[str]:
        with _using_contexts(), self._lock:
            return list(self._find(method).input_names)

    def output_names_of(self, method: str | None) -> list[str]:
        with _using_contexts(), self._lock:
            return list(self._find(method).output_names)

    def reset(self) -> None:
        """Gives the state, such as a KV cache, the values that it had at load."""
        with self._taking_turn() as handle:
            library().vkc_model_reset(handle)

    def seed(self, seed: int) -> None:
        """Starts the model's random numbers from `seed`, now and at each `reset`."""
        if not 0 <= seed < 2**64:
            raise Error(f"a seed is from 0 to 2**64 - 1, not {seed}")
        with self._taking_turn() as handle:
            library().vkc_model_seed(handle, seed)

    def fork(self) -> "Model":
        """A model that shares this one's weights, and has a new state. Their calls take turns."""
        handle = ctypes.c_void_p()
        with self._taking_turn() as own:
            library().vkc_model_fork(own, handle)
            fork = Model(handle, self.device_name)
        fork._lock = self._lock
        return fork

    def copy_state(self, source: "Model") -> None:
        """Takes over the state of another model of the same bundle."""
        if source._lock is not self._lock:
            self.restore_state(source.save_state())
            return
        with self._taking_turn() as handle:
            library().vkc_model_copy_state(handle, source._open_handle())

    def save_state(self) -> bytes:
        with self._taking_turn() as handle:
            data = ctypes.create_string_buffer(library().vkc_model_state_bytes(handle))
            library().vkc_model_save_state(handle, data, len(data))
            return data.raw

    def restore_state(self, data: bytes) -> None:
        """A state that is damaged, or is another bundle's, is refused and changes nothing."""
        saved = np.frombuffer(data, np.uint8)
        with self._taking_turn() as handle:
            library().vkc_model_restore_state(handle, saved.ctypes.data, saved.size)

    @property
    def memory_bytes(self) -> int:
        """The GPU memory that it has allocated. A fork does not count what it shares."""
        with self._taking_turn() as handle:
            return library().vkc_model_memory_bytes(handle)

    def cancel(self) -> None:
        """Makes another thread's call raise `CancelledError`. It needs a `submission_budget_ms`."""
        with using_gpu(), self._cancel_lock:
            library().vkc_model_cancel(self._handle)

    def close(self) -> None:
        """Frees the GPU's memory now, instead of when the model is collected."""
        if in_forked_child():
            return
        with self._lock:
            with self._cancel_lock:
                self._handle = None
            self._destroy()

    def __enter__(self) -> "Model":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @contextlib.contextmanager
    def _taking_turn(self) -> Iterator[ctypes.c_void_p]:
        with _using_contexts(), self._lock:
            yield self._open_handle()

    def _open_handle(self) -> ctypes.c_void_p:
        if self._handle is None:
            raise Error("the model has been closed")
        return self._handle

    def _find(self, name: str | None) -> _Method:
        model = self._open_handle()
        if name not in self._methods:
            handle = ctypes.c_void_p()
            library().vkc_model_find_method(model, None if name is None else name.encode(), handle)
            self._methods[name] = _Method(handle)
        return self._methods[name]


@contextlib.contextmanager
def _reporting_to(progress: Callable[[float], object] | None) -> Iterator[Any]:
    """Gives the C callback. What `progress` raises cancels the load, and is raised again here."""
    raised: list[BaseException] = []

    def report(_: object, fraction: float) -> bool:
        try:
            if progress:
                progress(fraction)
        except BaseException as error:
            raised.append(error)
        return not raised

    try:
        yield ProgressCallback(report) if progress else ProgressCallback()
    except CancelledError as cancelled:
        raise (raised[0] if raised else cancelled) from None


def load(
    path: str | os.PathLike[str],
    *,
    device: str | int | None = None,
    pipeline_cache: str | os.PathLike[str] | None = None,
    poll: bool = False,
    check_weights: bool = True,
    submission_budget_ms: float = 0,
    progress: Callable[[float], object] | None = None,
) -> Model:
    """Loads a bundle onto a GPU.

    `device` is a GPU's index or part of its name. `pipeline_cache` is a file that makes later loads
    faster. `poll` waits for runs by spinning instead of sleeping. `check_weights` compares the
    weights' checksums, which reads them a second time. `submission_budget_ms` cuts each run into
    parts of at most that much GPU time. `progress` is called with a fraction that rises to 1, and
    stops the load by raising.
    """
    if not 0 <= submission_budget_ms < 1e12:
        raise Error(f"submission_budget_ms is {submission_budget_ms}; give a time, or 0 for none")
    api = library()
    bundle, model = ctypes.c_void_p(), ctypes.c_void_p()
    api.vkc_bundle_open_file(os.fsencode(path), bundle)
    try:
        if check_weights:
            api.vkc_bundle_check_weights(bundle)
        key = "" if device is None else str(device)
        cache = None if pipeline_cache is None else os.fsencode(pipeline_cache)
        budget_ns = math.ceil(submission_budget_ms * 1e6)
        with _using_contexts(), _reporting_to(progress) as report:
            options = ModelOptions(ctypes.sizeof(ModelOptions), cache, 1, poll, budget_ns, report)
            context = _contexts.get(key) or _contexts.setdefault(key, _Context(key))
            api.vkc_model_load(context.handle, bundle, options, model)
            name = api.vkc_context_device_name(context.handle).decode(errors="replace")
            return Model(model, name)
    finally:
        api.vkc_bundle_close(bundle)
        while _warnings.messages:
            warnings.warn(_warnings.messages.pop(0), RuntimeWarning, stacklevel=2)
