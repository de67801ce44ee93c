"""A comparison as one HTML page, with no scripts and nothing to fetch."""

import base64
import io
from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayes_transfer.estimators import plots

_ROWS_SHOWN = 200


def write_page(comparison: Any, path: str | PathLike[str]) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("bayes_transfer.evaluation", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    model = comparison.fitted[comparison.model_name]
    page = environment.get_template("page.html").render(
        comparison=comparison,
        model=model,
        report=comparison.report,
        problem=comparison.problem,
        diagnostics=model.diagnostics(),
        max_bars=plots.MAX_BARS,
        rows_shown=_ROWS_SHOWN,
        picture=_picture,
        cell=_cell,
    )
    Path(path).write_text(page, encoding="utf-8")


def _picture(draw: Callable[[Axes], Any], height: float) -> str:
    figure, file = Figure(figsize=(7.5, height), layout="constrained"), io.BytesIO()
    draw(figure.subplots())
    figure.savefig(file, format="png", dpi=150)
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"


def _cell(value: Any) -> str:
    if not isinstance(value, float):
        return ", ".join(map(str, value)) if isinstance(value, tuple | list) else str(value)
    if pd.isna(value):
        return "–"
    return (
        f"{value:,.0f}"
        if abs(value) >= 100
        else f"{value:.3f}"
        if abs(value) >= 0.01 or not value
        else f"{value:.2g}"
    )
