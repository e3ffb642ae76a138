"""JAX's compilation cache, as the command line keeps it."""

from pathlib import Path

_MOST_BYTES = 500_000_000
_SECONDS_TO_WAIT_FOR_LOCK = 10


def keep_compiled_code() -> None:
    """Turn on JAX's compilation cache, in the user's cache folder unless JAX has been given another."""
    import jax

    from hqnn_jax.data.builtin import cache_folder

    if jax.config.values["jax_compilation_cache_dir"] is not None:
        return
    folder = cache_folder() / "compiled"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        remove_damaged_entries(folder)
    except OSError:
        # JAX would warn at every compilation about a folder that is full or read-only.
        return
    jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_compilation_cache_max_size", _MOST_BYTES)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)


def remove_damaged_entries(folder: Path) -> None:
    """JAX writes an entry in place and never replaces it, so one that was cut short would stay for good.

    Only entries that are new or changed since the last call are read.
    """
    from filelock import FileLock

    listing = folder / "checked.txt"
    checked = set(listing.read_bytes().splitlines()) if listing.exists() else set()
    # JAX's own lock, which it holds while writing. Reading may take long, so that is done without it.
    with FileLock(folder / ".lockfile", timeout=_SECONDS_TO_WAIT_FOR_LOCK):
        states = {entry: _state(entry) for entry in folder.glob("*-cache")}
        for entry in states:
            # One entry without its time of last use makes every later write fail.
            if not (last_use := entry.with_name(entry.name.removesuffix("cache") + "atime")).exists():
                last_use.touch()
    for entry, state in states.items():
        if state not in checked and not _is_whole(entry):
            entry.unlink(missing_ok=True)
    listing.write_bytes(b"\n".join(states.values()) + b"\n")


def _state(entry: Path) -> bytes:
    facts = entry.stat()
    return f"{entry.name} {facts.st_size} {facts.st_mtime_ns}".encode()


def _is_whole(entry: Path) -> bool:
    # Not public, but only JAX knows which of three compressors it uses here. Each has its own errors.
    from jax._src.compilation_cache import decompress_executable

    try:
        return bool(decompress_executable(entry.read_bytes()))
    except Exception:
        return False
