"""navmatch beside a plain build of the paper, on the same tiles in the same run.

python benchmarks/paper_baseline.py IMAGERY SIDE_PX [TILES]

The plain build is the width-64 network in eager torch for the time, `resnet34` for the picture, stock SIFT, brute
force with a ratio test, and RANSAC. Neither side's time includes the reference's keypoints.
"""

import sys
import time
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np
import torch

import navmatch
from navmatch.experiments.experiments import TURNS_DEG, Conditions, Task, live_frames, match_once, reference_image
from navmatch.experiments.imagery import find_imagery
from navmatch.experiments.tiles import cut_tiles
from navmatch.imagery.pixels import Picture, grey
from navmatch.maps.picture import picture_map
from navmatch.metrics.matches import count_correct, score_matches
from navmatch.training.fusion_network import FusionNetwork

WIDE = FusionNetwork(64).eval()


def plain(visible, infrared, reference, truth):
    sift, fused = cv2.SIFT_create(), navmatch.fuse(visible, infrared)
    theirs, their_descriptors = sift.detectAndCompute(np.uint8(np.clip(np.nan_to_num(reference), 0, 255)), None)
    started = time.perf_counter()
    with torch.no_grad():
        WIDE(*(torch.from_numpy(grey(image) / 255)[None, None] for image in (visible, infrared)))
    ours, descriptors = sift.detectAndCompute(fused, None)
    nearest = cv2.BFMatcher().knnMatch(descriptors, their_descriptors, 2) if len(ours) and len(theirs) > 1 else []
    pairs = np.array(
        [(ours[a.queryIdx].pt, theirs[a.trainIdx].pt) for a, b in nearest if a.distance < 0.8 * b.distance]
    )
    inliers = cv2.findHomography(pairs[:, 0], pairs[:, 1], cv2.RANSAC, 3)[1] if len(pairs) >= 4 else None
    time_ms = 1000 * (time.perf_counter() - started)
    return 0 if inliers is None else count_correct(*pairs[inliers.ravel() > 0].transpose(1, 0, 2), truth)[0], time_ms


def main(path, side_px, count=20):
    rows = defaultdict(list)
    for index, tile in enumerate(cut_tiles(find_imagery(Path(path), None), {int(side_px): int(count)}, 0)):
        task = Task("matching", index, tile, Conditions())
        frames = live_frames(task)
        for condition, turn_deg in TURNS_DEG.items():
            reference, truth = reference_image(tile, turn_deg)
            fix = match_once(task, picture_map(Picture.of(reference)), "sift", frames)
            correct = score_matches(fix, truth, reference.shape)["correct_after"] if fix else 0
            rows[condition].append((correct, fix.timing_ms.total, *plain(*frames, reference, truth)))
    for condition, values in rows.items():
        ours, our_ms, theirs, their_ms = np.mean(values, axis=0)
        print(
            f"{condition}: navmatch {ours:.0f} correct in {our_ms:.0f} ms; plain {theirs:.0f} in {their_ms:.0f} ms;"
            f" {ours / theirs:.1f} times the matches in {our_ms / their_ms:.2f} of the time"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
