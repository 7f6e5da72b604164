"""Drawing from plain arrays. Results' `.plot()` methods call it; matplotlib loads on use."""

from tcal.plotting._calibration import (
    draw_by_feature,
    draw_cumulative,
    draw_observed,
    draw_reliability,
    draw_segments,
)
from tcal.plotting._canvas import as_svg, limits
from tcal.plotting._comparison import draw_difference
from tcal.plotting._distributions import (
    draw_coverage,
    draw_parts,
    draw_pit_histogram,
    draw_quantile_calibration,
)
from tcal.plotting._evidence import draw_evidence
from tcal.plotting._fit import draw_fit, draw_risks
from tcal.plotting._loss_path import draw_loss_path
from tcal.plotting._models import draw_curves, draw_plane, short
from tcal.plotting._murphy import draw_murphy
from tcal.plotting._oracle import (
    draw_gap,
    draw_oracle,
    draw_overlap,
    draw_posterior,
    draw_regression,
)
from tcal.plotting._pareto import (
    draw_candidates,
    draw_departures,
    draw_envelope,
    draw_errors,
    draw_window_gains,
)
from tcal.plotting._repair import draw_map
from tcal.plotting._sensitivity import draw_sensitivity

__all__ = [
    "as_svg",
    "draw_by_feature",
    "draw_candidates",
    "draw_coverage",
    "draw_cumulative",
    "draw_curves",
    "draw_departures",
    "draw_difference",
    "draw_envelope",
    "draw_errors",
    "draw_evidence",
    "draw_fit",
    "draw_gap",
    "draw_loss_path",
    "draw_map",
    "draw_murphy",
    "draw_observed",
    "draw_oracle",
    "draw_overlap",
    "draw_parts",
    "draw_pit_histogram",
    "draw_plane",
    "draw_posterior",
    "draw_quantile_calibration",
    "draw_regression",
    "draw_reliability",
    "draw_risks",
    "draw_segments",
    "draw_sensitivity",
    "draw_window_gains",
    "limits",
    "short",
]
