"""Ground with height: hills, tall buildings and trees, and the frames that a camera takes of it."""

from dataclasses import dataclass

import cv2
import numpy as np

from navmatch.core.geometry import pixel_grid, shift
from navmatch.core.types import Array, Size
from navmatch.simulation.scene import ROOFS, TREE
from navmatch.simulation.shots import clouds

LAYERS = 24  # level planes that a ray is tried against, from the top down
HILL_PX = 450


@dataclass(frozen=True)
class Relief:
    hills_m: float = 12.0  # one sigma
    buildings_m: float = 22.0  # the tallest
    trees_m: float = 8.0
    seed: int = 0

    def built(self, image: Array) -> tuple[Array, Array]:
        """The image with the tall buildings' roofs on it, which are the same on every date; and heights in metres."""
        rng, size = np.random.default_rng([self.seed, 2]), (image.shape[1], image.shape[0])
        hills = self.hills_m * clouds(size, rng, 2 + max(size) // HILL_PX)
        red, green = (image[..., band].astype(np.float32) for band in (0, 1))
        crowns = (green > 1.55 * red) & (green < 1.5 * TREE[1])
        heights = hills + self.trees_m * cv2.GaussianBlur(crowns.astype(np.float32), (0, 0), 1.5)
        image = image.copy()
        for _ in range(round(size[0] * size[1] / 150**2) if self.buildings_m else 0):
            x, y = rng.uniform(0, size)
            sides, turn_deg = rng.uniform(16, 50, 2), rng.uniform(0, 90)
            outline = cv2.boxPoints(((x, y), sides.tolist(), turn_deg)).astype(np.int32)
            roof = ROOFS[rng.integers(len(ROOFS))][: image.shape[2]]
            cv2.fillConvexPoly(image, outline, roof.tolist())
            for spot in rng.uniform(-0.3, 0.3, (4, 2)) * sides.min() + (x, y):
                cv2.circle(image, spot.astype(int).tolist(), int(rng.integers(2, 5)), (0.55 * roof).tolist(), -1)
            top_m = hills[int(y), int(x)] + rng.uniform(0.3, 1) * self.buildings_m
            cv2.fillConvexPoly(heights, outline, (float(top_m),))
        return image, heights


def ground_seen(heights_m: Array, camera_px: Array, altitude_m: float, px_per_m_down: Array, size: Size) -> Array:
    """The image's pixel that each pixel of a frame sees, H x W x 2. Roofs hide the ground behind them.

    `px_per_m_down` takes a frame's pixel to the image pixels by which its ray moves for each metre that it falls.
    """
    rays = cv2.perspectiveTransform(pixel_grid(size), px_per_m_down)
    lowest_m, highest_m = cv2.minMaxLoc(heights_m[::4, ::4])[:2]
    levels_m = np.linspace(min(highest_m + 1, altitude_m - 0.1), lowest_m - 1, LAYERS)
    met_m = np.full(size[::-1], np.nan, np.float32)
    clearance_m = np.zeros(size[::-1], np.float32)
    for level_m in levels_m.tolist():
        image_from_frame = shift(*camera_px) @ np.diag([altitude_m - level_m] * 2 + [1]) @ px_per_m_down
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        below_m = cv2.warpPerspective(heights_m, image_from_frame, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
        above_m, clearance_m = clearance_m, level_m - below_m
        meets = np.isnan(met_m) & (clearance_m <= 0)
        share = clearance_m[meets] / (clearance_m[meets] - above_m[meets] - 1e-6)
        met_m[meets] = level_m + share * (levels_m[0] - levels_m[1])
    return (camera_px + rays * (altitude_m - np.nan_to_num(met_m, nan=lowest_m))[..., None]).astype(np.float32)
