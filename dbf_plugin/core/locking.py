"""An exclusive lock on an output path. The operating system releases it if the process dies."""

from __future__ import annotations

import errno
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .errors import UnwritableOutputError

# Some network file systems have no locks; a run there proceeds without one.
UNSUPPORTED_ERRNOS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)


@contextmanager
def lock_output(path: Path) -> Iterator[None]:
    """Raise at once if another process or thread holds the lock. Not re-entrant."""
    real_path = path.resolve()
    lock_path = real_path.with_name(f".{real_path.name}.lock")
    try:
        descriptor = _acquire_lock(lock_path)
    except BlockingIOError as error:
        raise UnwritableOutputError(
            f"Another run is writing {path}; wait until it ends, or choose another output path."
        ) from error
    except OSError as error:
        raise UnwritableOutputError(
            f"{path} cannot be written ({error.strerror}); choose a file in an existing, writable "
            "directory."
        ) from error
    try:
        yield
    finally:
        _release_lock(descriptor, lock_path)


def _acquire_lock(lock_path: Path) -> int:
    while True:
        descriptor = os.open(lock_path, os.O_RDWR | os.O_CREAT, 0o666)
        try:
            _lock_descriptor(descriptor)
        except OSError as error:
            if error.errno in UNSUPPORTED_ERRNOS:
                return descriptor
            os.close(descriptor)
            raise
        # The previous holder may have deleted the file between the two calls above.
        if lock_path.exists() and os.fstat(descriptor).st_nlink:
            return descriptor
        os.close(descriptor)


if sys.platform == "win32":
    import msvcrt

    def _lock_descriptor(descriptor: int) -> None:
        try:
            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        except PermissionError as error:
            raise BlockingIOError from error

    def _release_lock(descriptor: int, lock_path: Path) -> None:
        with suppress(OSError):
            msvcrt.locking(descriptor, msvcrt.LK_UNLCK, 1)
        os.close(descriptor)
        with suppress(OSError):  # fails if the next holder has opened it
            lock_path.unlink()

else:
    import fcntl

    def _lock_descriptor(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)

    def _release_lock(descriptor: int, lock_path: Path) -> None:
        with suppress(OSError):
            lock_path.unlink()
        os.close(descriptor)
