"""Run the examples, and the code in the README and the manual."""

import doctest
import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "script", sorted(ROOT.glob("examples/*.py")), ids=lambda p: p.name
)
def test_example(script, capsys):
    runpy.run_path(str(script), run_name="__main__")
    assert capsys.readouterr().out


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_page(page):
    text = page.read_text(encoding="utf-8")
    code = "\n".join(
        re.findall(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    )
    if ">>>" in code:
        session = doctest.DocTestParser().get_doctest(code, {}, page.name, None, 0)
        assert (
            not doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(session).failed
        )
    else:
        exec(code, {})
    for link in re.findall(r"\]\(([^)#]+)", text):
        assert (page.parent / link).exists()


def test_ci_runs_the_test_command_of_the_readme():
    (command,) = re.findall(r"^.*pytest$", PAGES[0].read_text("utf-8"), re.MULTILINE)
    assert command in (ROOT / ".ci" / "run").read_text()
