import subprocess
import sys
from pathlib import Path

import navmatch
from navmatch.models.runtime import SHIPPED


def modules_after(code):
    report = "import sys; print(' '.join(sys.modules), file=sys.stderr)"
    done = subprocess.run(
        [sys.executable, "-c", f"{code}\n{report}"],
        capture_output=True,
        text=True,
        check=True,
        cwd=Path(__file__).parents[1],
    )
    return set(done.stderr.split())


def test_public_names():
    assert set(navmatch.__all__) == {
        "Alignment", "Camera", "Detection", "Detector", "Fix", "InputError", "Locator", "NavmatchError", "NoFix",
        "OutputError", "Prior", "Reason", "TrackPoint", "Tracker", "align", "fuse", "fuse_stack", "open_dem",
        "open_map", "read_alignment", "read_camera", "read_image", "read_tags",
        "Autopilot", "FeedSummary", "Footage", "Gnss", "Logbook", "Review", "Session", "Telemetry", "TrackScore",
        "now_s", "read_telemetry", "write_report", "ErrorBudget", "merge_priors",
        "Learnt", "read_learnt", "write_learnt",
    }  # fmt: skip
    assert all(getattr(navmatch, name).__name__ == name for name in navmatch.__all__)


def test_help_imports_nothing_heavy():
    assert not modules_after("from navmatch.cli import main; main(['--help'])") & {"numpy", "cv2", "rich", "rasterio"}


def test_a_match_needs_no_torch_scipy_or_matplotlib():
    files = [f"reference_maps/sample/{name}" for name in ("live.png", "ref.tif", "ir.png")]
    code = f"from navmatch.cli import main; assert main(['match', *{files[:2]}, '--ir', '{files[2]}']) == 0"
    assert not modules_after(code) & {"torch", "onnx", "scipy", "matplotlib"}


def test_shipped_weights_are_small_and_on_the_card():
    models, card = list(SHIPPED.glob("*.onnx")), (SHIPPED / "README.md").read_text()
    assert sum(path.stat().st_size for path in models) < 25e6
    assert all(f"`{path.name.split('.')[0]}`" in card for path in models)
