"""Ground control points: which of them to believe, and how well they place a raster.

Points are rows of (column, row, x, y), counted from the raster's corner as GDAL does. GDAL's transformer alone is not
enough. It bends a second-order polynomial through any six points, a mistyped one included, and it cannot solve for
points that lie in two rows. So it serves only where spare points show that the raster really is curved.
"""

from dataclasses import dataclass

import numpy as np
from rasterio.control import GroundControlPoint
from rasterio.transform import GCPTransformer

from navmatch.core.geo import Grid, Placement
from navmatch.core.geometry import corners
from navmatch.core.types import Array, Size

NOISE_PX = 0.3  # nobody places a point better, so smaller residuals prove nothing
BY_CHANCE = 0.01  # a point is dropped only if a good one would fit so badly less often than this
MOST_DROPPED = 32  # and never more than a quarter of the points
CURVED_GAIN = 0.8  # a curved fit must bring the error down to this share of the affine one's
MOST_MISFIT = 0.02  # of the points' extent; past it, scale and heading are wrong too


class ControlPoints:
    """A placement by the second-order polynomial that GDAL fits."""

    def __init__(self, points: Array) -> None:
        self.points = points
        self._transformer = GCPTransformer(self.for_rasterio())

    def for_rasterio(self) -> list[GroundControlPoint]:
        rows = enumerate(self.points.tolist())
        return [GroundControlPoint(row, column, x, y, id=str(number)) for number, (column, row, x, y) in rows]

    def to_crs(self, pixels: Array) -> Array:
        columns, rows = np.reshape(pixels, (-1, 2)).T
        return np.column_stack(self._transformer.xy(rows, columns)).reshape(np.shape(pixels))

    def from_crs(self, points: Array) -> Array:
        # GDAL fits each direction by itself, so the two are not quite inverses. Correct for the round trip.
        first = self._pixels(points)
        return 2 * first - self._pixels(self.to_crs(first))

    def starting_at(self, pixel: Array) -> "ControlPoints":
        return ControlPoints(self.points - [*pixel, 0, 0])

    def _pixels(self, points: Array) -> Array:
        rows, columns = self._transformer.rowcol(*np.reshape(points, (-1, 2)).T, op=np.positive)  # the default rounds
        return np.column_stack([columns, rows]).reshape(np.shape(points)) - 0.5


@dataclass(frozen=True, eq=False)
class Control:
    placement: Placement
    error_px: float  # one sigma along each axis
    dropped: tuple[int, ...]  # the points' numbers, from 1


class Fit:
    """A polynomial of order 1 or 2 through some of the points, with its residuals in pixels."""

    def __init__(self, points: Array, kept: Array, order: int) -> None:
        self.kept, self.order = kept, order
        self.pixels, self.places = points[kept, :2], points[kept, 2:]
        self._middle_px = self.pixels.mean(axis=0)
        self.extent_px = float(np.hypot(*np.ptp(self.pixels, axis=0)))
        terms = self._terms(self.pixels)
        self.spare = len(kept) - terms.shape[1]
        self.is_solvable = np.linalg.matrix_rank(terms, 1e-4) == terms.shape[1]
        self._solver = np.linalg.pinv(terms)
        self._leverage = self.leverage_at(self.pixels)
        self.is_checked = self._leverage.max() < 0.999  # else some point decides the fit alone, right or wrong
        places = self.places - self.places.mean(axis=0)
        residuals = places - terms @ (self._solver @ places)
        self._squares_px2 = ((residuals @ np.linalg.pinv(self.affine()[:2, :2]).T) ** 2).sum(axis=1)

    def affine(self) -> Array:
        middle = self.places.mean(axis=0)
        linear = np.linalg.lstsq(self.pixels - self._middle_px, self.places - middle)[0].T
        return np.vstack([np.column_stack([linear, middle - linear @ self._middle_px]), [0, 0, 1]])

    def leverage_at(self, pixels: Array) -> Array:
        """The fit's variance at these pixels, in units of one point's."""
        terms = self._terms(pixels)
        return np.einsum("ij,jk,ik->i", terms, self._solver @ self._solver.T, terms)

    @property
    def error_px(self) -> float:
        """How far each point lies from where the others put it: the root mean square along an axis."""
        return float(np.sqrt((self._squares_px2 / np.maximum(1 - self._leverage, 1e-3) ** 2).mean() / 2))

    def shares_without_each(self) -> Array:
        """The share of the summed squared residuals that would remain without each point."""
        total = self._squares_px2.sum()
        remaining = np.maximum(total - self._squares_px2 / np.maximum(1 - self._leverage, 1e-3), 0)
        noise = 2 * self.spare * NOISE_PX**2
        return (remaining + noise) / (total + noise)

    def _terms(self, pixels: Array) -> Array:
        x, y = ((pixels - self._middle_px) / self.extent_px).T
        curved = [x * x, x * y, y * y] if self.order == 2 else []
        return np.column_stack([np.ones_like(x), x, y, *curved])


def fit_control(points: Array, size: Size, in_degrees: bool) -> Control:
    """Raises ValueError, with a message that follows a file's name, where the points cannot place the raster."""
    if not np.isfinite(points).all():
        raise ValueError("one of its ground control points is not a number")
    if not (_spans_a_plane(points[:, :2]) and _spans_a_plane(points[:, 2:])):
        raise ValueError("its ground control points lie on one line")
    fit = _without_blunders(points, 1)
    curved = _without_blunders(points, 2)
    if curved.is_solvable and curved.is_checked and max(curved.error_px, NOISE_PX / 10) < CURVED_GAIN * fit.error_px:
        fit = curved
    error_px = fit.error_px
    if not fit.is_checked:
        error_px = max(error_px, _distortion(fit, in_degrees) * fit.extent_px)
    if error_px > MOST_MISFIT * fit.extent_px:
        raise ValueError(
            f"its ground control points disagree by about {error_px:.0f} px, and too few agree to tell which is wrong; "
            "correct them or add more, for example in QGIS's Georeferencer"
        )
    beyond_the_points = max(1.0, float(np.sqrt(fit.leverage_at(corners(size)).max())))
    placement = ControlPoints(points[fit.kept]) if fit.order == 2 else Grid(fit.affine())
    dropped = np.setdiff1d(np.arange(len(points)), fit.kept) + 1
    return Control(placement, error_px * beyond_the_points, tuple(dropped.tolist()))


def _spans_a_plane(points: Array) -> bool:
    widest, narrowest = np.linalg.svd(points - points.mean(axis=0), compute_uv=False)
    return bool(narrowest > 1e-4 * widest)


def _without_blunders(points: Array, order: int) -> Fit:
    """Drop the worst point again and again, since one blunder can hide another. Keep the last drop that was clear."""
    best = fit = Fit(points, np.arange(len(points)), order)
    for _ in range(min(len(points) // 4, MOST_DROPPED)):
        if fit.spare < 2 or not fit.is_solvable:
            break
        # By the F test, this is the chance that a good point would explain so much of the misfit.
        with np.errstate(under="ignore"):
            chances = fit.shares_without_each() ** (fit.spare - 1)
        worst, second = np.argsort(chances)[:2]
        is_clear = chances[worst] * len(fit.kept) < BY_CHANCE and chances[worst] < BY_CHANCE * chances[second]
        fit = Fit(points, np.delete(fit.kept, worst), order)
        if is_clear and fit.is_solvable:
            best = fit
    return best


def _distortion(fit: Fit, in_degrees: bool) -> float:
    """How far from square the pixels are. Without spare points, that is the only sign of a wrong one."""
    linear = fit.affine()[:2, :2]
    views = [linear]
    if in_degrees:
        views.append(np.diag([np.cos(np.radians(fit.places[:, 1].mean())), 1]) @ linear)
    sides = np.linalg.svd(np.array(views), compute_uv=False)
    return float(((sides[:, 0] - sides[:, 1]) / sides.sum(axis=1)).min())
