"""An estimator in a notebook: its options, and if it is fitted, to what and how well."""

import html
from typing import Any


def as_html(model: Any) -> str:
    heading = f"<pre>{html.escape(repr(model))}</pre>"
    if not model.__sklearn_is_fitted__():
        return f"<div>{heading}<p>Not fitted.</p></div>"
    count = len(model.domains_)
    domains = "one domain" if count == 1 else f"{count:,} domains"
    return f"<div>{heading}<p>Fitted to {domains}.</p>{model.diagnostics()._repr_html_()}</div>"
