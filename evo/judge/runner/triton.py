"""For a fork server to import: Triton hashes its own 400 MB library once a process, which takes a second."""

import contextlib

with contextlib.suppress(ImportError):
    from triton.runtime.cache import triton_key

    triton_key()
