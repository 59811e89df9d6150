import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from PIL import Image

from sklearn_gdlr import GDLinearRegression, animate_descent
from tests.plots.data import X, y
from tests.reference import run_plain_descent


@pytest.mark.parametrize(("d", "rate"), [(1, 0.3), (3, 0.3), (1, 5)])
def test_animation_views_are_synchronized_and_save_as_a_gif(d, rate, tmp_path):
    animation = animate_descent(GDLinearRegression(rate, max_iter=3), X[:, :d], y)
    animation.save(tmp_path / "descent.gif", writer="pillow", dpi=20)
    with Image.open(tmp_path / "descent.gif") as image:
        assert image.n_frames == 4
    fit_ax, path_ax, loss_ax = pyplot.gcf().axes
    path, costs = run_plain_descent(X[:, :d], y, rate, 3)
    assert_allclose(loss_ax.lines[0].get_ydata(), costs)
    points = path_ax.lines[0].get_xydata()
    assert_allclose(points, path[: len(points), :2])
    if d == 1:
        grid, curve = fit_ax.lines[0].get_data()
        assert_allclose(curve, path[-1, 0] * grid + path[-1, 1])
    else:
        assert_allclose(
            fit_ax.collections[0].get_offsets()[:, 1], X @ path[-1, :-1] + path[-1, -1]
        )
