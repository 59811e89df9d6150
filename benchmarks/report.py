"""Generate docs/benchmark-tables.md and the chart from results.json."""

import json
import re
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.harness import RESULT_HEADER, RESULTS_FILE, format_result

DOCS = Path(__file__).parent.parent / "docs"
# One case of each kind of job and size, losses included.
SUMMARY_CASES = (
    "fit 1M × 50",
    "fit 50k × 1000",
    "fit 300 × 10",
    "fit wide 2k × 20k",
    "fit sparse words 200k × 20k",
    "fit one-hot 150k × 900",
    "1,000 steps 100k × 20",
    "grid search 300 × 10",
    "partial_fit 1k × 10, 1 row a call",
    "lasso 500k × 50",
    "lasso 300 × 10",
    "tuned lasso 500k × 50",
    "Huber 500k × 50",
    "quantile 100k × 20",
    "coefficient table 500k × 50",
    "coefficient table 300 × 10",
    "influence 500k × 50",
)


def update_tables(suites):
    """Replace the text between <!-- suite --> and <!-- end -->."""

    def format_suite(match):
        suite = suites[match[1]]
        rows = "\n".join(format_result(*item) for item in suite["results"].items())
        title = f"<!-- {match[1]} -->\n{suite['machine']}:"
        return f"{title}\n\n{RESULT_HEADER}\n{rows}\n<!-- end -->"

    page = DOCS / "benchmark-tables.md"
    text = re.sub(
        r"(?s)<!-- (\w+) -->.*?<!-- end -->", format_suite, page.read_text("utf-8")
    )
    page.write_text(text, "utf-8")


def draw_chart(results, file_name):
    """Draw the ratio against the fastest peer of each case with an external peer."""
    fastest = {
        name: min(
            (seconds / result["time"], peer)
            for peer, (seconds, _) in result["peers"].items()
        )
        for name, result in results.items()
        if result["is_correct"] and set(result["peers"]) != {"our fit alone"}
    }
    ratios = [ratio for ratio, _ in fastest.values()]
    figure = Figure(figsize=(9, 0.19 * len(fastest) + 1), layout="constrained")
    ax = figure.subplots()
    colors = ["#0072B2" if ratio >= 1 else "#D55E00" for ratio in ratios]
    ax.barh(list(fastest), [ratio - 1 for ratio in ratios], left=1, color=colors)
    for row, (ratio, peer) in enumerate(fastest.values()):
        ax.text(1.08 * max(ratio, 1), row, f"{ratio:.3g} × {peer}", va="center", size=8)
    ax.axvline(1, color="black", linewidth=0.8)
    ax.set(
        xscale="log",
        xlim=(min(ratios) / 1.5, 10 * max(ratios)),
        ylim=(len(fastest), -1),
    )
    ax.set_xlabel("The peer's time over ours (the fastest, if several were timed)")
    ax.xaxis.set_major_formatter("{x:g}")
    ax.tick_params(axis="y", labelsize=8, length=0)
    ax.spines[["top", "right", "left"]].set_visible(False)
    figure.savefig(DOCS / "images" / file_name)


def main():
    suites = json.loads(RESULTS_FILE.read_text("utf-8"))
    update_tables(suites)
    results = suites["speed"]["results"] | suites["models"]["results"]
    draw_chart(results, "speed_all.png")
    draw_chart({name: results[name] for name in SUMMARY_CASES}, "speed.png")
