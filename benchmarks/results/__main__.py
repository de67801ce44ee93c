"""Score the models on real tasks and rewrite their tables in docs/zoo.md: `make results`."""

import argparse
import importlib
import inspect
import math
import pkgutil
import re
from pathlib import Path

from benchmarks.results.harness import Estimate, Row

FOLDER = Path(__file__).parent
PAGE = FOLDER.parents[1] / "docs" / "zoo.md"
_HEADER = (
    "| Model | Task | Metric | Score | Baselines | Lead | Engine | Seconds | Diagnostics |\n"
    "|---|---|---|---|---|---|---|---|---|"
)


def main() -> None:
    names = [each.name for each in pkgutil.iter_modules([str(FOLDER)]) if each.name != "__main__"]
    modules = [name for name in names if "\nTITLE = " in (FOLDER / f"{name}.py").read_text()]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", default=modules, help=", ".join(modules))
    for family in parser.parse_args().families:
        module = importlib.import_module(f"{__package__}.{family}")
        lines = []
        for row in module.rows():
            lines.append(as_markdown(row))
            print(lines[-1], flush=True)
        parts = [f"## {module.TITLE}", inspect.getdoc(module), "\n".join([_HEADER, *lines])]
        write_section(family, "\n\n".join(parts))


def as_markdown(row: Row) -> str:
    digits = min(4, max(0, 2 - math.floor(math.log10(max(abs(row.score.mean), 0.1)))))

    def shown(value: Estimate, sign: str = "") -> str:
        error = f" ± {value.error:,.{digits}f}" if value.error > 0 else ""
        return f"{value.mean:{sign},.{digits}f}{error}"

    lead = shown(row.lead, "+")
    cells = [
        row.model,
        row.task,
        row.metric,
        shown(row.score),
        "<br>".join(f"{name} {shown(value)}" for name, value in row.baselines.items()),
        f"**{lead}**" if row.lead.mean < -2 * row.lead.error else lead,
        row.engine,
        f"{row.seconds:.1f}",
        f"{row.passed} of {row.fits}",
    ]
    return f"| {' | '.join(cells)} |"


def write_section(family: str, text: str) -> None:
    """Replace the family's section of the page, or add it at the end."""
    marker = f"<!-- {family} -->\n"
    sections = re.split(r"(?=^<!-- \w+ -->$)", PAGE.read_text("utf-8"), flags=re.MULTILINE)
    place = next((i for i, old in enumerate(sections) if old.startswith(marker)), len(sections))
    sections[place : place + 1] = [marker + text]
    PAGE.write_text("\n\n".join(each.strip() for each in sections) + "\n", "utf-8")


if __name__ == "__main__":
    main()
