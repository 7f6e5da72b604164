"""What the report says about which model is best."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from tcal._results import NOTABLE, Table, counted, listed, p_is, percent, rounded
from tcal.comparison import Comparison, Standing, groups_in, lacks_order, levels_by_group
from tcal.core import Seed


def about_the_ranking(result: Comparison, rng: Seed) -> Iterator[str]:
    parts = result._parts
    levels = [*levels_by_group(parts).values()] if result.has_levels else [list(parts)]
    alone = len(levels) == 1 and (result.has_levels or len(parts) == 1)
    if len(parts) == 1:
        yield from ranking(parts[0][1])
    else:
        if alone:
            yield _across_levels([standings for _, standings in levels[0]])
        yield from _rankings(result)
    # For two models at one level, the lead's p-value says all that a confidence set would.
    several = alone and len(levels[0][0][1]) > (2 if len(parts) == 1 else 1)
    if several and result.tested and not lacks_order(parts):
        best = result.confidence_set(1 - NOTABLE, rng=rng)
        claim = f"{listed(best)} may each be" if len(best) > 1 else f"only {best[0]} may be"
        yield f"At {percent(1 - NOTABLE)} confidence, {claim} the best."
    if alone and _skips_targets(result):
        columns = result.relative_scores().columns
        ranked = sorted(zip(columns["relative_score"], columns["model"], strict=True))
        scores = listed(f"{score:.3g} for {name}" for score, name in ranked)
        yield f"On all the targets that each pair shares, the relative score is {scores}."


def ranking_tables(result: Comparison) -> list[Table]:
    if result.has_levels:
        return [result.across_levels()]
    return [result.relative_scores()] if _skips_targets(result) else []


def ranking(standings: Sequence[Standing]) -> Iterator[str]:
    best, *others = sorted(standings, key=lambda each: each.excess)
    if np.isfinite(best.score):
        tied = [each.model for each in standings if not each.excess]
        has = "share" if len(tied) > 1 else "has"
        opening = f"{listed(tied)} {has} the best score," if others else f"{best.model} scores"
        skill = ""
        if best.uncertainty > 0:
            gain = 1 - best.score / best.uncertainty
            side = "better" if gain >= 0 else "worse"
            skill = f", which is {rounded(100 * abs(gain))}% {side} than the best constant"
        yield f"{opening} {best.score:.5g}{skill}."
    for clear, claim in ((True, "is beyond chance"), (False, "could be chance")):
        behind = [
            f"{each.model} ({p_is(each.pvalue_vs_best)})"
            for each in others
            if each.excess
            and each.pvalue_vs_best >= 0
            and (each.pvalue_vs_best <= NOTABLE) == clear
        ]
        if behind:
            yield f"The lead of {best.model} over {listed(behind)} {claim}."
    if infinite := [each.model for each in standings if np.isinf(each.score)]:
        yield (
            f"The score is infinite for {listed(infinite)}: a prediction on the edge of the loss's "
            "domain rules out something that happened."
        )


def _skips_targets(result: Comparison) -> bool:
    return any(result.omissions.lacking_where_compared.values()) and len(result.models) > 2


def _across_levels(levels: Sequence[Sequence[Standing]]) -> str:
    ranked = sorted(
        (sum(each.excess for each in own), np.mean([each.score for each in own]), own[0].model)
        for own in zip(*levels, strict=True)
    )
    scores = listed(f"{score:.5g} for {name}" for _, score, name in ranked)
    return f"Averaged over the levels, the score is {scores}. Lower is better."


def _rankings(result: Comparison) -> Iterator[str]:
    if len(result.models) == 1:
        wins = np.count_nonzero(result.score < result.uncertainty)
        share = f"{wins:,} of {len(result):,} {groups_in(result)}"
        yield f"{result.models[0]} beats the best constant in {share}."
        return
    excess = result._grid("excess")
    # A model that is alone in a group has beaten nobody.
    best = excess[np.count_nonzero(excess >= 0, axis=1) > 1] == 0
    if not len(best):
        return
    leads = Counter(dict(zip(result.models, best.sum(axis=0).tolist(), strict=True)))
    counts = listed(f"{name} in {count:,}" for name, count in leads.most_common() if count)
    shared = ", counting ties for each" * bool(best.sum() > len(best))
    yield f"Of {len(best):,} {groups_in(result)}, the best score goes to {counts}{shared}."
    beaten = Counter(m for m, by in zip(result.model, result.dominated_by, strict=True) if by)
    if beaten:
        counts = listed(f"{name} in {counted(n, 'group')}" for name, n in beaten.most_common())
        doubt = "" if result.exact else " on a grid of thresholds"
        yield f"Dominated{doubt}, so that no consistent loss prefers it on those rows: {counts}."
