"""Redraw docs/images from the code in the manual: python docs/draw_figures.py."""

import doctest
import re
from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).parent


def draw_page(page):
    """Run each code block, and save its figure if an image follows the block."""
    namespace = {}
    pattern = r"(?ms)^```python\n(.*?)^```\n(?:\n!\[[^\]]*\]\(([^)]+)\))?"
    for code, image in re.findall(pattern, page.read_text("utf-8")):
        exec(doctest.script_from_examples(code), namespace)
        if image.endswith(".gif"):
            namespace["animation"].save(DOCS / image, writer="pillow", dpi=75)
        elif image:
            plt.savefig(DOCS / image, dpi=90)
        plt.close("all")


if __name__ == "__main__":
    for name in "tutorial.md", "guide.md":
        draw_page(DOCS / name)
