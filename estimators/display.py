"""An estimator in a notebook: its options, and if it is fitted, to what and how well."""

import html
from typing import Any

_LONGEST_VALUE = 40


def as_html(model: Any) -> str:
    defaults = type(model)().get_params(deep=False)
    options = ", ".join(
        f"{name}={_brief(value)}"
        for name, value in model.get_params(deep=False).items()
        if repr(value) != repr(defaults[name])
    )
    heading = f"<p><code>{type(model).__name__}({html.escape(options)})</code></p>"
    if not model.__sklearn_is_fitted__():
        return f"<div>{heading}<p>Not fitted.</p></div>"
    count = len(model.domains_)
    domains = "one domain" if count == 1 else f"{count:,} domains"
    return f"<div>{heading}<p>Fitted to {domains}.</p>{model.diagnostics()._repr_html_()}</div>"


def _brief(value: Any) -> str:
    """A tree or a table given as an option would fill the screen."""
    text = repr(value)
    return text if len(text) <= _LONGEST_VALUE else f"<{type(value).__name__}>"
