"""Downloads that several workers can ask for at once."""

from __future__ import annotations

import fcntl
import tempfile
from pathlib import Path

from ledger.runners.datasets import download_folder


def from_torchvision(dataset: str, folder_name: str, advice: str) -> Path:
    """The folder that `torchvision.datasets.<dataset>` unpacks, downloaded if it is not there.

    One worker downloads while the others wait, and the folder appears only when whole.
    """
    cache = download_folder()
    folder = cache / folder_name
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / f"{dataset}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.is_dir():
            import torchvision.datasets

            with tempfile.TemporaryDirectory(dir=cache) as staging:
                try:
                    getattr(torchvision.datasets, dataset)(staging, download=True)
                except (OSError, RuntimeError) as error:
                    raise OSError(f"{dataset} did not download ({error}). {advice}") from None
                (Path(staging) / folder_name).rename(folder)
    return folder
