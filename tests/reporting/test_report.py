import base64
import inspect
import re
import warnings
from concurrent.futures import ThreadPoolExecutor
from html.parser import HTMLParser
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import tcal
from tcal._data._rows import check_rows
from tcal.builtin import Linear
from tcal.comparison._standings import serial_correlation


def sample(n=400, rho=0.0):
    z, noise = np.random.default_rng(0).normal(size=(2, n))
    return z + lfilter([1], [1, -rho], noise), z


def parsed(page):
    tags, text, parser = [], [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = text.append
    parser.feed(page.html)
    return tags, "".join(text)


def test_findings_come_first_and_say_what_is_wrong(tmp_path):
    y, z = sample()
    page = tcal.report(y, {"good": z, "high": z + 1}, "mean", path=tmp_path / "page.html")
    assert page.findings[0].startswith(f"good has the best score, {np.mean((y - z) ** 2):.5g}")
    said = " ".join(page.findings)
    assert re.search(r"high is miscalibrated \(p < 0.0001\): its predictions .* too high", said)
    assert "no evidence of miscalibration for good" in said
    assert "serial" not in said
    assert re.findall("<h2>(.*?)</h2>", page.html) == ["Findings", "Evidence", "Assumptions"]
    assert (tmp_path / "page.html").read_text("utf-8") == page.html


def test_names_stay_text_and_the_page_stands_alone():
    y, z = sample(60)
    name, label = '<script>"$\\x$ 模', "</td><i>&amp;"
    page = tcal.report(y, {name: z, "_b": -z}, "mean", {label: [label] * 60}, title=name)
    tags, text = parsed(page)
    assert not {tag for tag, _ in tags} & {"script", "i", "link", "a"}
    assert name in text
    assert label in text
    sources = [attributes["src"] for _, attributes in tags if "src" in attributes]
    assert all(source.startswith("data:image/svg+xml") for source in sources)
    picture = ElementTree.fromstring(base64.b64decode(sources[0].partition(",")[2]))
    assert {name, "_b"} <= {each.strip() for each in picture.itertext()}


def test_escape_codes_show_as_text():
    y, z = sample(60)
    page = tcal.report(y, {"\x1b[2Ja\udc80": z}, "mean", ["b\x07\u202e"] * 60, title="\x9bc")
    pictures = [base64.b64decode(each).decode() for each in re.findall('base64,(.*?)"', page.html)]
    for text in (repr(page), page.html, *pictures):
        assert not set(text) & set("\x1b\x07\x9b\u202e\udc80")
    assert all(r"\x1b[2Ja" in text for text in (repr(page), page.html, pictures[0]))


def test_threads_give_equal_pages_and_settings_never_change(monkeypatch):
    y, z = sample(60)

    def page(_=None):
        return tcal.report(y, {"模型": z}, "mean").html

    alone, changes = page(), []
    settings, filters = dict(matplotlib.rcParams.copy()), list(warnings.filters)
    with monkeypatch.context() as patch, ThreadPoolExecutor(4) as pool:
        for owner, name in [(matplotlib.RcParams, "__setitem__"), (warnings, "_add_filter")]:
            patch.setattr(owner, name, lambda *arguments, **_: changes.append(arguments))
        assert list(pool.map(page, range(4))) == [alone] * 4
    assert (changes, warnings.filters) == ([], filters)
    assert dict(matplotlib.rcParams.copy()) == settings


def test_a_page_needs_no_latex_whatever_the_settings():
    with matplotlib.rc_context({"text.usetex": True}):
        assert "<img" in tcal.report([0, 1], {"a_b": [0.2, 0.8]}, "mean").html


def test_the_signature_names_every_argument_of_compare():
    parameters = inspect.signature(tcal.report).parameters
    assert set(inspect.signature(tcal.compare).parameters) <= set(parameters)
    assert "scores 0.04" in tcal.report(y=[0, 1], predictions=[0.2, 0.8], loss="mean").findings[0]
    with pytest.raises(tcal.InputError, match=r"report\(y, predictions, loss\)"):
        tcal.report([0, 1], [0.2, 0.8])


def test_serial_correlation_is_pointed_out_unless_declared():
    y, z = sample(rho=0.6)
    result = tcal.compare(y, {"a": z}, "mean")
    assert result.serial_correlation["a"] == pytest.approx(0.6, abs=0.1)
    assert "serial correlation" in tcal.report(result).findings[1]
    assert not tcal.compare(y, z, "mean", dependence=tcal.Serial()).serial_correlation


@pytest.mark.parametrize("spec", ["mean", "quantile:0.9"])
@pytest.mark.parametrize("law", ["normal", "skewed", "volatile"])
def test_uncorrelated_errors_rarely_look_correlated(spec, law):
    rng, functional = np.random.default_rng(0), tcal.registry().functional(spec)
    draws = rng.lognormal(size=(500, 200)) if law == "skewed" else rng.normal(size=(500, 200))
    z = np.full(200, tcal.evaluate(draws.ravel(), spec).lower)
    if law == "volatile":
        draws = z + (draws - z) * np.repeat(rng.lognormal(size=10), 20)
    pvalues = np.array([serial_correlation(functional, check_rows(y), z)[1] for y in draws])
    assert np.mean(pvalues < 0.01) <= 0.02


def test_groups_are_summarised_and_the_faulty_one_is_named():
    y, z = sample(1200)
    group = np.arange(1200) % 6
    page = tcal.report(y, {"a": z - (group == 4)}, "median", {"shop": group})
    assert re.search(r"in 1 of 6 groups .* shop = 4: .* too low", " ".join(page.findings))
    assert "<h3>shop = 4</h3>" in page.html


@pytest.mark.parametrize(
    ("y", "predictions", "loss", "words"),
    [
        ([1], {"a": [2], "b": [2]}, "mean", "a and b share the best score, 1."),
        ([1, 0], {"a": [0, 1]}, "log", "The score is infinite for a"),
        ([0, 0, 0], {"a": [0, 0, 0], "b": [1, 1, 1]}, lambda z, y: z - y, "dominated by a"),
    ],
)
def test_degenerate_data_still_get_a_page(y, predictions, loss, words):
    assert words in " ".join(tcal.report(y, predictions, loss).findings)


def test_a_fit_s_page_holds_its_pareto_analysis():
    rng = np.random.default_rng(0)
    X, weights = pd.DataFrame({"<dose>": rng.uniform(-1.5, 1.5, 500)}), rng.integers(0, 4, 500)
    y, dependence = X["<dose>"] ** 3 + rng.normal(0, 0.3, 500), tcal.Clustered(np.arange(500) // 2)
    fit = tcal.fit("linear", X, y, "mean", weights=weights, dependence=dependence)
    page = tcal.report(fit, X, y)
    assert "the model is misspecified" in " ".join(page.findings)
    text = parsed(page)[1]
    assert all(words in text for words in ("<dose>", "Pareto region", "Loss path", "clusters"))
    for other in ((X, y + 1), (X + 1, y), (X[:9], y[:9])):
        with pytest.raises(tcal.InputError, match="not those"):
            tcal.report(fit, X=other[0], y=other[1])
    with pytest.raises(tcal.InputError, match="brings its loss"):
        tcal.report(fit)


def test_a_correct_model_s_wandering_path_is_no_finding():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 2, 150)
    y = rng.poisson([np.full(150, 0.3), np.exp(x - 1)])[1]
    findings = tcal.report(tcal.fit(Linear(link="log"), x, y, "poisson"), x, y).findings
    assert not any("depend" in each for each in findings)
    assert any(each.startswith("The data do not show that the choice") for each in findings)


def test_the_plane_shows_each_model_and_puts_infinity_on_the_edge():
    result = tcal.compare([1, 0], {"sure": [0, 1], "vague": [0.5, 0.5], "fair": [0.8, 0.2]}, "log")
    ax = result.plot(Figure().subplots())
    points = {line.get_label(): line.get_xydata()[0] for line in ax.lines}
    assert_allclose(points["fair"], [-np.log(0.8), np.log(2)])
    assert_allclose(points["vague"], [0, 0], atol=1e-15)
    assert_allclose(points["sure (∞, at the edge)"], [ax.get_xlim()[1], 0], atol=1e-15)


def test_the_plane_puts_groups_on_one_scale():
    result = tcal.compare([0, 2, 0, 200, 5], {"a": [1, 3, 100, 300, 0]}, "mean", [0, 0, 1, 1, 2])
    assert_allclose(result.plot(Figure().subplots()).lines[-1].get_xydata(), [[1, 1], [1, 1]])


def test_murphy_curves_share_a_range_that_ignores_an_outlying_outcome():
    y, z = sample()
    y[0] = 1e6
    ax = tcal.compare(y, {"a": z, "b": z + 3}, "mean").plot_murphy(Figure().subplots())
    first, second = (line.get_xdata() for line in ax.lines)
    assert (first[0], first[-1]) == (second[0], second[-1])
    assert 5 < ax.get_xlim()[1] < 10
