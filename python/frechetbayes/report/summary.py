"""Tables for people to read, as text and in notebooks."""

import html
from collections.abc import Callable, Mapping, Sequence
from typing import Self

from ..inference.mcmc import Diagnostics
from ..laws.base import Law
from .data_summary import DataSummary


class Summary(str):
    """Text that shows as it is in a terminal, and as a table in a notebook."""

    _html: str

    @classmethod
    def of(
        cls, title: str, header: Sequence[str], rows: Sequence[Sequence[str]], notes: Sequence[str]
    ) -> Self:
        widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
        lines = [
            "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])])
            for row in (header, *rows)
        ]
        summary = cls("\n".join([title, "", *lines, *([""] if notes else []), *notes]))

        def tagged(tag: str, texts: Sequence[str]) -> str:
            return "".join(f"<{tag}>{html.escape(text)}</{tag}>" for text in texts)

        body = "".join(f"<tr>{tagged('th', row[:1])}{tagged('td', row[1:])}</tr>" for row in rows)
        table = f"<table><tr>{tagged('th', header)}</tr>{body}</table>"
        summary._html = tagged("p", [title]) + table + tagged("p", notes)
        return summary

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self._html


class Tabular:
    """A result that prints as its ``_summary()``."""

    _summary: Callable[[], Summary]

    def __repr__(self) -> str:
        return self._summary()

    def _repr_html_(self) -> str:
        return self._summary()._repr_html_()


def diagnostics_note(diagnostics: Diagnostics) -> str:
    """One sentence on how far the draws can be trusted."""
    if diagnostics.chains:
        measures = f"R-hat {diagnostics.rhat:.3f}, effective sample size {diagnostics.ess:.0f}"
    else:
        measures = f"effective sample size {diagnostics.ess:.0f}"
    return f"Converged: {measures}." if diagnostics.converged else f"NOT CONVERGED: {measures}."


def data_notes(data: DataSummary) -> list[str]:
    """What a reader should know of gaps in the data."""
    notes = []
    if data.omitted:
        notes.append(
            f"Rows omitted for a missing value: {data.omitted:,}. With nan_policy='keep' they "
            "would count for the values that they have."
        )
    if data.incomplete:
        notes.append(f"Rows with a value missing, taken as at random: {data.incomplete:,}.")
    return notes


def summarise(
    model: str,
    data: DataSummary,
    margins: Sequence[str],
    laws: Mapping[str, Law],
    diagnostics: Diagnostics,
) -> Summary:
    """The summary of a prior or posterior, with a row for each of the scalar ``laws``."""
    rows = [
        [
            name,
            *(f"{value:.4g}" for value in (law.mean(), law.std(), *law.interval(0.95))),
            f"{law.mcse:.1g}",
        ]
        for name, law in laws.items()
    ]
    named = [f"{side} is {name!r}" for side, name in zip("xy", data.names, strict=True) if name]
    notes = [f"WARNING: {finding}" for finding in data.findings]
    notes += [" and ".join(named) + "."] * bool(named) + [*margins, *data_notes(data)]
    notes.append(diagnostics_note(diagnostics))
    title = f"Posterior given {data.total:,} observations" if data.total else "Prior"
    return Summary.of(f"{title}: {model}", ["", "mean", "sd", "2.5%", "97.5%", "mcse"], rows, notes)
