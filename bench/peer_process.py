"""A peer in a process of its own, since it may crash on a model that it does not support."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import engines
import models

# The one model that this process has loaded, if it is a peer's.
_timers: list[engines.Timer] = []


def _load(peer: str, batch: int, folder: Path) -> None:
    _timers.append(engines.PEERS[peer](models.build(folder.name, batch), folder))


def _measure() -> engines.Measurement:
    return _timers.pop()()


class PeerProcess:
    """Starts at once to load the model after which `folder` is named."""

    def __init__(self, peer: str, batch: int, folder: Path) -> None:
        self._label = f"{folder.name}: {peer}"
        self._process = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        self._loading = self._process.submit(_load, peer, batch, folder)

    def wait_for_load(self) -> None:
        self._loading.exception()

    def measure(self) -> engines.Measurement | None:
        """Ends the process. If the peer has failed, it says why and gives nothing."""
        try:
            self._loading.result()
            return self._process.submit(_measure).result()
        except Exception as failure:
            print(f"{self._label} failed: {failure!r}")
            return None
        finally:
            self._process.shutdown(wait=False)
