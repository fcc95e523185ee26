"""Our metrics under VIFB's conventions against its published values, and our cbf and gtf against its outputs.

python benchmarks/vifb.py DATA [CBF GTF ResNet U2Fusion]
"""

import csv
import sys
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np

import navmatch
from navmatch.metrics import fusion as metrics


def planes(image):
    return list(np.atleast_3d(image).astype(float).transpose(2, 0, 1))


def stretched(image):
    return np.floor((image - image.min()) * 255 / np.ptp(image) + 0.5)


def central_gradient(image):
    dy, dx = np.gradient(image)
    return np.sqrt((dx**2 + dy**2) / 2).sum() / ((image.shape[0] - 1) * (image.shape[1] - 1))


def side_by_side_frequency(image):
    wide = np.hstack(planes(image))
    return np.sqrt(sum((np.diff(wide, axis=axis) ** 2).sum() for axis in (0, 1)) / wide.size)


BY_PLANE = {
    "Entropy": lambda a, b, f: metrics.entropy(f),
    "Variance": lambda a, b, f: f.std(),
    "Mutinf": lambda a, b, f: np.log(2) * metrics.METRICS["MI"](*map(stretched, (a, b, f))),
    "Avg_gradient": lambda a, b, f: central_gradient(f),
    "Ssim": lambda a, b, f: 2 * metrics.METRICS["SSIM"](a, b, f),
    "Qabf": lambda a, b, f: metrics.qabf(a, b, f, as_vifb=True),
}


def score(name, visible, infrared, fused):
    if name == "Spatial_frequency":
        return side_by_side_frequency(fused)
    count = len(planes(fused))
    triples = zip((planes(visible) * 3)[:count], (planes(infrared) * 3)[:count], planes(fused), strict=True)
    return np.mean([BY_PLANE[name](*triple) for triple in triples])


def main(folder, only):
    misses, published, ours = defaultdict(list), defaultdict(list), defaultdict(list)
    with (folder / "published.csv").open() as file:
        rows = list(csv.DictReader(file))
    fused_here = {}
    for row in rows:
        image, method, name = row["image"], row["method"], row["metric"]
        if name not in (*BY_PLANE, "Spatial_frequency") or (only and method not in only):
            continue
        visible, infrared = (navmatch.read_image(folder / side / f"{image}.jpg") for side in ("VI", "IR"))
        fused = navmatch.read_image(folder / "fused" / f"{image}_{method}.jpg")
        misses[name].append(abs(score(name, visible, infrared, fused) / float(row["value"]) - 1))
        if method in ("CBF", "GTF") and name in ("Entropy", "Variance", "Qabf"):
            if (image, method) not in fused_here:
                pairs = zip(planes(visible), planes(infrared) * 3, strict=False)
                fused_here[image, method] = np.dstack(
                    [navmatch.fuse(*np.uint8(pair), method.lower()) for pair in pairs]
                )
                # The published outputs were scored as JPEG files of quality 75, which lowers Qabf.
                encoded = cv2.imencode(".jpg", fused_here[image, method][..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 75])[1]
                fused_here[image, method] = np.atleast_3d(cv2.imdecode(encoded, cv2.IMREAD_UNCHANGED))[..., ::-1]
            ours[method, name].append(score(name, visible, infrared, fused_here[image, method]))
            published[method, name].append(float(row["value"]))
    for name, values in misses.items():
        print(f"{name:18} {len(values)} images, worst {max(values):.3%} from the published value")
    for (method, name), values in ours.items():
        mine, theirs = np.mean(values), np.mean(published[method, name])
        print(f"{method} {name:9} ours {mine:.3f}, published {theirs:.3f}: {mine / theirs - 1:+.1%}")


if __name__ == "__main__":
    main(Path(sys.argv[1]) / "fusion/vifb", sys.argv[2:])
