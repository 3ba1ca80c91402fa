"""Reads what a bundle carries for the app."""

import ctypes
import os

from vkc._runtime import library


def read_metadata(path: str | os.PathLike[str]) -> dict[str, bytes]:
    """The bundle's entries by key, from `export` and `vkc compile --metadata`. It needs no GPU."""
    api = library()
    bundle, size = ctypes.c_void_p(), ctypes.c_size_t()
    api.vkc_bundle_open_file(os.fsencode(path), bundle)
    try:
        entries: dict[str, bytes] = {}
        index = 0
        while (key := api.vkc_bundle_metadata_key(bundle, index)) is not None:
            api.vkc_bundle_read_metadata(bundle, key, None, 0, size)
            data = ctypes.create_string_buffer(size.value)
            api.vkc_bundle_read_metadata(bundle, key, data, size.value, None)
            entries[os.fsdecode(key)] = data.raw
            index += 1
        return entries
    finally:
        api.vkc_bundle_close(bundle)
