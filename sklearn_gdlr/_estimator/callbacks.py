"""Report a fit to scikit-learn's callbacks, and to the bar of `verbose=True`."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from time import monotonic
from typing import Any

from sklearn import get_config
from sklearn.utils.metadata_routing import process_routing
lazy from rich import progress

from sklearn_gdlr._estimator.sklearn_compat import (
    create_callback_context,
    has_callbacks,
)
from sklearn_gdlr._estimator.state import ModelLayout
from sklearn_gdlr._linalg.array_api import Floats

_REFRESH_INTERVAL = 0.1  # seconds


class FitReporter:
    """Reports one call of `fit` or `partial_fit`. It is an `IterationCallback`."""

    def __init__(
        self,
        estimator: Any,
        method: str,
        X: Any,
        y: Any,
        sample_weight: Any,
        params: dict[str, Any],
    ) -> None:
        self._estimator = estimator
        if get_config()["enable_metadata_routing"]:
            routed = process_routing(
                estimator, method, sample_weight=sample_weight, **params
            )
            begin, end = (
                routed["callback"][f"on_fit_task_{hook}"] for hook in ("begin", "end")
            )
        elif params:
            raise ValueError(
                f"{type(estimator).__name__}.{method} got the extra keywords "
                f"{sorted(params)}. They are only supported if "
                "enable_metadata_routing=True, and a callback requests them."
            )
        else:
            begin = end = (
                {} if sample_weight is None else {"sample_weight": sample_weight}
            )
        common = {"estimator": estimator, "X": X, "y": y}
        self._begin = common | {"metadata": begin}
        self._end = common | {"metadata": end}
        self._context: Any = None
        self._bar: Any = None

    @contextmanager
    def report_fit(
        self,
        iteration_count: int = 0,
        layout: ModelLayout | None = None,
    ) -> Iterator[FitReporter | None]:
        """Report the start and the end. Yield self if iterations are observed."""
        self._layout: Any = layout
        if has_callbacks(self._estimator):
            self._context = create_callback_context(self._estimator, iteration_count)
            self._context.call_on_fit_task_begin(**self._begin)
        if getattr(self._estimator, "verbose", False):
            with self._show_bar(iteration_count):
                yield self
        else:
            yield self if self._context else None
        if self._context:
            self._context.call_on_fit_task_end(
                reconstruction_attributes={}, **self._end
            )

    def begin_iteration(self) -> None:
        if self._context:
            self._iteration = self._context.subcontext(task_name="iteration")
            self._iteration.call_on_fit_task_begin(**self._begin)

    def end_iteration(self, model: Floats, loss: float) -> bool:
        self.advance_bar(f"Fitting, J = {loss:.6g}")
        return bool(self._context) and self._iteration.call_on_fit_task_end(
            reconstruction_attributes=partial(
                self._layout.convert_to_attributes, model
            ),
            **self._end,
        )

    def advance_bar(self, description: str) -> None:
        """Advance the progress bar, if there is one."""
        if self._bar:
            is_due = monotonic() > self._refreshed_at + _REFRESH_INTERVAL
            if is_due:
                self._refreshed_at: float = monotonic()
            self._bar.update(
                self._bar.task_ids[0],
                advance=1,
                description=description,
                refresh=is_due,
            )

    def _show_bar(self, iteration_count: int) -> Any:
        # scikit-learn's own bar cannot be set on one step of a Pipeline. This one
        # starts no thread, and leaves sys.stdout alone.
        self._bar = progress.Progress(
            progress.TextColumn("{task.description}"),
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TimeElapsedColumn(),
            auto_refresh=False,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._bar.add_task("Fitting", total=iteration_count)
        self._refreshed_at = 0.0
        return self._bar
