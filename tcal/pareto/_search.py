"""Finding the parameters that the test retains, with no candidates to go by.

The search starts at a fit and works in coordinates in which a unit step moves the predictions by
one unit of y. Each round pushes outwards from the most extreme points retained so far, with steps
shaped like the retained cloud, so it follows thin and bent regions at any scale.
"""

import copy
from functools import partial
from typing import TYPE_CHECKING

import attrs
import numpy as np

from tcal._engine import jacobian
from tcal._numerics import chunks
from tcal._results import run_tasks
from tcal.core import Array, Bounds, Mask
from tcal.fitting import Fit, Tilting
from tcal.pareto._corners import TiltScanner
from tcal.pareto._dominated import is_rejected
from tcal.pareto._family import Family
from tcal.pareto._scanner import Scanner
from tcal.pareto._scores import Slopes
from tcal.pareto._study import Study, batches

if TYPE_CHECKING:
    from concurrent.futures import Executor

_AT_ONCE = 18
_POINTS_PER_PARAMETER = 250
_GRID_POINTS = {1: 201, 2: 41**2}
_SEED_KNOTS, _SEED_HEIGHTS = 9, (30.0, 1000.0, 30_000.0)
_FAR_PROBES = 8
_PIVOT_RANKS = np.array([1, 4, 12, 30])
_WELL_BEYOND = 0.75
"""In half-widths of a range. A probe at twice an extreme's distance gets that far."""
_ROUNDS = 20
_LEADERS = 8
_SPIKE = 2
_ROOM = 1.5
_REACH = 10
_PADDING = 0.12
_REGRIDS = 2
_STEEP_SHEAR = 0.9


@attrs.frozen(eq=False)
class Judge:
    """The test at one level, for many parameters."""

    scanner: Scanner | TiltScanner
    confidence: float
    executor: "Executor | None"

    def retains(self, table: Array, label: str | None = None, *, given: bool = False) -> Mask:
        """A parameter at which the model fails is an error if the user gave it, else left out."""
        shares = [table[share] for share in batches(len(table), 16)]
        task = partial(_retains, self.scanner, self.confidence, given)
        return np.concatenate(list(run_tasks(task, shares, self.executor, label)))


def _retains(scanner: Scanner | TiltScanner, confidence: float, given: bool, table: Array) -> Mask:
    scanner, retained = copy.copy(scanner), np.zeros(len(table), dtype=bool)
    for part in chunks(len(table), _AT_ONCE):
        found = scanner.scan(table[part], strict=given)
        for row, params in enumerate(table[part]):
            if row in found:
                retained[part][row] = not is_rejected(found[row], confidence)
            elif given:
                scanner.study.require_admitted("A candidate", params)
    return retained


@attrs.frozen(eq=False)
class Found:
    """Tested parameters, the box around the area searched, and whether retained ones touch it.

    `unbounded` marks the low and the high ends of the ranges that only the search has set.
    """

    candidates: Array
    retained: Mask
    box: Array
    touches: bool
    unbounded: Mask | bool = False


@attrs.frozen(eq=False)
class Area:
    """The parameters centre + frame @ u with every |u| ≤ reach, cut to `limits`."""

    centre: Array
    frame: Array
    reach: float
    limits: Bounds
    finest: float

    @classmethod
    def around(cls, study: Study, centre: Array, box: Bounds | None) -> "Area":
        slopes = Slopes.of(study, centre, study.X, study.rows.weights)
        z = study.predict(centre)
        scale = max(study.spread, float(np.abs(z - study.level).mean()))
        frame = np.hstack([slopes.basis, slopes.flat]) * scale
        # A triangular frame of the same shape does not turn on which axes a decomposition picked.
        if frame.shape[1]:
            triangle = np.linalg.qr(frame[::-1].T).R
            frame = (triangle * np.where(np.diag(triangle) < 0, -1, 1)[:, None]).T[::-1, ::-1]
        finest = 1 / np.sqrt(len(z))
        if box is None:
            return cls(centre, frame, _REACH, study.bounds, finest)
        return cls(np.clip(centre, *box), frame, np.inf, box, finest)

    def params(self, coordinates: Array) -> Array:
        inside = np.clip(coordinates, -self.reach, self.reach)
        return np.clip(self.centre + inside @ self.frame.T, *self.limits)

    def coordinates(self, table: Array) -> Array:
        sizes = np.abs(self.frame).max(axis=1, initial=0)
        sizes[sizes == 0] = 1
        inverse = np.linalg.pinv(self.frame / sizes[:, None], rcond=1e-15)
        coordinates: Array = ((table - self.centre) / sizes) @ inverse.T
        return coordinates

    @property
    def box(self) -> Array:
        if np.isinf(self.reach):
            return np.column_stack(self.limits)
        half = self.reach * np.abs(self.frame).sum(axis=1)
        return np.column_stack([np.clip(self.centre + s * half, *self.limits) for s in (-1, 1)])

    def on_edge(self, table: Array, bounds: Bounds) -> Mask:
        """Whether each parameter lies on a side of the area that is not a bound of the model."""
        far = np.asarray((np.abs(self.coordinates(table)) > 0.999 * self.reach).any(axis=1))
        return far | on_open_side(table, np.column_stack(self.limits), bounds)


def on_open_side(table: Array, box: Array, bounds: Bounds) -> Mask:
    low = (table <= box[:, 0]) & (table > bounds[0])
    high = (table >= box[:, 1]) & (table < bounds[1])
    return np.asarray((low | high).any(axis=1))


def _explore(
    judge: Judge, area: Area, seeds: Array, points: int, rng: "np.random.Generator"
) -> Found:
    """Test about so many parameters, the centre and the seeds first."""
    tested = np.vstack([area.centre, area.params(area.coordinates(seeds))])
    retained = judge.retains(tested)

    def one_round(_: int) -> None:
        nonlocal tested, retained
        parents = area.coordinates(np.vstack([area.centre, tested[retained]]))
        proposals = area.params(_propose(area, parents, -(-points // _ROUNDS), rng))
        tested = np.vstack([tested, proposals])
        retained = np.append(retained, judge.retains(proposals))

    rounds = range(_ROUNDS if area.frame.shape[1] else 0)
    list(run_tasks(one_round, rounds, None, "Searching for the region"))
    touches = area.on_edge(tested[retained], judge.scanner.study.bounds).any()
    return Found(tested, retained, area.box, bool(touches))


def _propose(area: Area, parents: Array, count: int, rng: "np.random.Generator") -> Array:
    size = parents.shape[1]
    centred = parents - parents.mean(axis=0)
    floor = area.finest**2 / len(parents) ** 2
    shape = np.linalg.cholesky(centred.T @ centred / len(parents) + floor * np.eye(size))

    # Half of the aims are single coefficients, whose ranges the result reports.
    aims = rng.standard_normal((count, size))
    free = area.frame[area.frame.any(axis=1)]
    aims[::2] = aims[::2, :1] * free[rng.integers(len(free), size=len(aims[::2]))]
    leaders = np.argsort(-parents @ aims.T, axis=0)[:_LEADERS]
    starts = parents[leaders[0]]
    pushes = aims @ shape
    pushes /= np.linalg.norm(pushes, axis=1, keepdims=True)
    noise = rng.standard_normal((count, size)) / np.sqrt(size)
    lengths = 10 ** rng.uniform(-1, 0.6, (count, 1))
    proposals: Array = starts + lengths * (pushes + noise) @ shape.T

    # Some carry on from a runner-up through the leader, which follows a thin arm.
    strides = starts - parents[leaders[rng.integers(len(leaders), size=count), np.arange(count)]]
    onward = (rng.random(count) < 0.5) & strides.any(axis=1)
    strides += 0.1 * np.linalg.norm(strides, axis=1, keepdims=True) * noise
    proposals[onward] = (starts + rng.uniform(0.1, 1, (count, 1)) * strides)[onward]

    # A few go anywhere, to find parts that do not hang together with the fit.
    radii = np.exp(rng.uniform(np.log(area.finest), np.log(2 * _REACH), (len(noise[7::8]), 1)))
    proposals[7::8] = radii * noise[7::8]
    return proposals


def search(
    judge: Judge, area: Area, plain: Fit, points: int | None, rng: "np.random.Generator"
) -> Found:
    """The region: a grid for one or two parameters, and a sample for more.

    Parameters that meet the truth only among a few extreme predictions stay undecided however far
    off they are elsewhere. Where such spikes dwarf the rest, the search closes in on the rest.
    """
    size = len(area.centre)
    budget = _POINTS_PER_PARAMETER * size
    sampled = points or 2 * budget
    judge.scanner.prepare(area.centre, budget)
    seeds = _seeds(judge, plain)
    found = _explore(judge, area, seeds, budget if size in _GRID_POINTS else sampled, rng)
    cloud, cut_short = found.candidates[found.retained], found.touches
    whole_area, met = area, cloud
    if np.isfinite(area.reach) and isinstance(judge.scanner, Scanner):
        central = copy.copy(judge.scanner)
        central.central = True
        central.prepare(area.centre, budget)
        core = _explore(attrs.evolve(judge, scanner=central), area, seeds, budget, rng)
        body = np.vstack([area.centre, core.candidates[core.retained]])
        extent, whole = (np.abs(area.coordinates(t)).max(initial=0) for t in (body, cloud))
        if whole > _SPIKE * extent > 0 and not core.touches:
            area, cloud, cut_short = attrs.evolve(area, reach=_ROOM * extent), body, True
            if size not in _GRID_POINTS:
                found = _explore(judge, area, seeds, sampled, rng)
    if size in _GRID_POINTS:
        grid = _cover(judge, area, cloud, points or _GRID_POINTS[size], may_grow=not cut_short)
        found = _with_points(grid, found.candidates[found.retained])
    unbounded = _unbounded(judge, whole_area, found, met, rng)
    touches = found.touches or cut_short or bool(unbounded.any())
    return attrs.evolve(found, touches=touches, unbounded=unbounded)


def _seeds(judge: Judge, plain: Fit) -> Array:
    """Tilted fits lie out in the region's arms, which steps from the centre often miss."""
    if plain.status == "diverging":
        return plain.params[None]
    if isinstance(scanner := judge.scanner, TiltScanner):
        family = Family(scanner.tilting, judge.confidence)
        return np.array([each.params for each in family.members(scanner.tradeoff)])
    tilting, seeds = Tilting.of(plain, _SEED_KNOTS), []
    for hat in np.eye(len(tilting.knots))[::2]:
        refit = tilting.plain
        for height in _SEED_HEIGHTS:
            seeds.append((refit := tilting.refit(height**hat, refit)).params)
    return np.array(seeds)


def _unbounded(
    judge: Judge, area: Area, found: Found, met: Array, rng: "np.random.Generator"
) -> Mask:
    """Which ends of the ranges the region passes, or reaches only by leaving the area searched.

    `met` holds retained parameters that `found` may lack. Further ones are sought along the rays
    through the extreme ones, and far out in all directions.
    """
    bounds, kept = judge.scanner.study.bounds, found.candidates[found.retained]
    if not len(kept) or not area.frame.size:
        return np.zeros((len(area.centre), 2), dtype=bool)
    places = np.hstack([kept, area.coordinates(kept)])
    rays = area.coordinates(kept[np.union1d(places.argmin(axis=0), places.argmax(axis=0))])
    axes = area.coordinates(area.centre + np.diag(np.abs(area.frame).max(axis=1)))
    far = np.vstack([axes, -axes, rng.standard_normal((_FAR_PROBES * len(axes), rays.shape[1]))])
    far = np.vstack([far, _pivots(judge.scanner.study, area, far[: 2 * len(axes)])])
    steps = np.vstack([*(rays * f for f in (2, 3, 6, 20)), *(far * f for f in (_REACH, _REACH**3))])
    probes = np.clip(area.centre + steps @ area.frame.T, *bounds)
    ends, beyond = _ends(kept), _ends(np.vstack([met, probes[judge.retains(probes)]]))
    # Thin arms slip through a grid, so only what lies well beyond its ends counts.
    passed = (beyond - ends) * [-1, 1] > np.diff(ends) / 2 * _WELL_BEYOND
    at_limit = (ends == np.column_stack(area.limits)) & (ends != np.column_stack(bounds))
    sides = passed | at_limit
    # A sample does not show on which sides the region ends, if it goes on.
    sampled = len(ends) not in _GRID_POINTS
    return np.asarray(sides | (sampled and (found.touches or sides.any())))


def _pivots(study: Study, area: Area, directions: Array) -> Array:
    """The directions, shifted so that they turn about one of the most extreme rows.

    Few rows lie near such a pivot, so the test may retain a parameter however far it turns.
    """
    slopes = jacobian(study.model, area.centre, study.X, study.bounds) @ area.frame
    shift = np.linalg.lstsq(slopes, np.ones(len(slopes)))[0]
    moves = np.sort(slopes @ directions.T, axis=0)
    ranks = np.minimum(_PIVOT_RANKS, len(moves) - 1)
    pivots = moves[np.append(ranks, -1 - ranks)]
    return np.reshape(directions - pivots[:, :, None] * shift, (-1, len(shift)))


def _cover(judge: Judge, area: Area, cloud: Array, points: int, *, may_grow: bool) -> Found:
    """A grid over a cloud of retained points, through the centre of the search."""
    bounds, side = judge.scanner.study.bounds, max(round(points ** (1 / len(area.centre))), 5)
    for attempt in range(_REGRIDS if may_grow else 1):
        grid, border = _grid(area, np.vstack([area.centre, cloud]), side, _PADDING * 2**attempt)
        retained = judge.retains(grid, "Testing the grid")
        if not (reached := bool((retained & border & ~_on_bound(grid, bounds)).any())):
            break
        cloud = np.vstack([cloud, grid[retained]])
    return Found(grid, retained, _ends(grid), reached)


def _ends(table: Array) -> Array:
    """Each parameter's lowest and highest value."""
    return np.column_stack([table.min(axis=0, initial=np.inf), table.max(axis=0, initial=-np.inf)])


def _with_points(grid: Found, retained: Array) -> Found:
    """Add the retained points within the box, as thin arms of a region slip through a grid."""
    inside = ((retained >= grid.box[:, 0]) & (retained <= grid.box[:, 1])).all(axis=1)
    candidates = np.vstack([grid.candidates, retained[inside]])
    kept = np.append(grid.retained, np.ones(inside.sum(), dtype=bool))
    return attrs.evolve(grid, candidates=candidates, retained=kept)


def _grid(area: Area, cloud: Array, side: int, padding: float) -> tuple[Array, Mask]:
    """A grid around the cloud, and its border. It leans along a cloud that is a thin diagonal."""
    offsets, lean = cloud - area.centre, np.eye(len(area.centre))
    least = 0.1 * area.finest * np.linalg.norm(area.frame, axis=1)
    if area.frame.shape == (2, 2) and abs(area.frame[0, 1]) > _STEEP_SHEAR * np.hypot(
        *area.frame[0]
    ):
        lean[0, 1] = area.frame[0, 1] / area.frame[1, 1]
        offsets[:, 0] -= lean[0, 1] * offsets[:, 1]
        least = 0.1 * area.finest * np.diag(area.frame)
    lowest, highest = offsets.min(axis=0), offsets.max(axis=0)
    margin = np.where(highest > lowest, padding * (highest - lowest), least)
    steps = (highest - lowest + 2 * margin) / (side - 1)
    firsts = np.round((lowest - margin) / np.where(steps > 0, steps, 1))
    places = np.indices((side,) * len(steps)).reshape(len(steps), -1).T
    grid = np.clip(area.centre + ((places + firsts) * steps) @ lean.T, *area.limits)
    border = ((places == 0) | (places == side - 1))[:, steps > 0].any(axis=1)
    distinct = np.sort(np.unique(grid, axis=0, return_index=True)[1])
    return grid[distinct], border[distinct]


def _on_bound(table: Array, bounds: Bounds) -> Mask:
    free = bounds[0] < bounds[1]
    return np.asarray(((table <= bounds[0]) | (table >= bounds[1]))[:, free].any(axis=1))
