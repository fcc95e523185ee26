"""What a figure was measured on."""

import platform
import re
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from navmatch.models.runtime import usable_cores

PACKAGES = ("navmatch", "numpy", "opencv-contrib-python-headless", "onnxruntime", "rasterio")


def machine() -> dict[str, str]:
    processor = platform.processor() or platform.machine()
    with suppress(OSError, IndexError):
        processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0]
    facts = {
        "processor": f"{processor}, {usable_cores()} cores",
        "system": platform.system(),
        "python": platform.python_version(),
    }
    for name in PACKAGES:
        with suppress(PackageNotFoundError):
            facts[name] = version(name)
    return facts
