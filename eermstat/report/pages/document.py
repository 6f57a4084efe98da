"""Writes titled chapters of blocks as one HTML file that needs no network."""

import json
from collections.abc import Iterator, Mapping, Sequence
from importlib.resources import files
from itertools import groupby
from pathlib import Path
from string import Template

from eermstat.report.formats.html import attribute, escape
from eermstat.report.pages.blocks import Block, Calculator, Findings, Listing, Plot, Scorecard, Slider
from eermstat.report.pages.calculator import render_calculator
from eermstat.report.pages.pictures import Picture, picture
from eermstat.report.pages.tables import render_table, stacking_style
from eermstat.report.sections import Facts, Note, Table


def write_page(file: str | Path, title: str, chapters: Mapping[str, Sequence[Block]]) -> Path:
    """Write a page, and return its path.

    Parameters
    ----------
    file : str or path
    title : str
    chapters : mapping
        Headings, each with the blocks below it. A chapter with no blocks is left out.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write_page(f"{folder}/page.html", "A fit", {"In short": [Findings(["Age matters most."])]}).name
    'page.html'
    """
    writer = _Writer()
    body = "\n".join(writer.chapter(heading, blocks) for heading, blocks in chapters.items() if blocks)
    style = _asset("page.css") + stacking_style(writer.rooms)
    page = Template(_asset("page.html")).substitute(
        title=escape(title), style=style, body=body, script=_asset("page.js")
    )
    path = Path(file).expanduser()
    path.write_text(page, encoding="utf-8")
    return path


class _Writer:
    """Turns blocks into HTML, and notes the ``rooms`` that their tables need."""

    def __init__(self) -> None:
        self.rooms: set[int] = set()
        self.n_plots = 0

    def picture(self, plot: Plot) -> Picture:
        self.n_plots += 1
        return picture(plot.draw, f"plot{self.n_plots}")

    def chapter(self, heading: str, blocks: Sequence[Block]) -> str:
        return f"<section><h2>{escape(heading)}</h2>\n{self.blocks(blocks)}\n</section>"

    def blocks(self, blocks: Sequence[Block], filtered: bool = False) -> str:
        """``filtered`` says that an enclosing slider already has the controls for any listing among them."""
        parts = []
        for are_plots, run in groupby(blocks, lambda block: isinstance(block, Plot)):
            written = "\n".join(self.block(block, filtered) for block in run)
            parts.append(f'<div class="plots">{written}</div>' if are_plots else written)
        return "\n".join(parts)

    def block(self, block: Block, filtered: bool) -> str:
        heading = (
            f"<h3>{escape(block.title)}</h3>" if isinstance(block, Facts | Table) and block.title else ""
        )
        match block:
            case Note():
                return f"<p>{escape(block.text)}</p>"
            case Findings():
                return (
                    '<ul class="findings">'
                    + "".join(f"<li>{escape(s)}</li>" for s in block.sentences)
                    + "</ul>"
                )
            case Facts():
                pairs = (
                    f"<div><dt>{escape(name)}</dt><dd>{escape(value)}</dd></div>"
                    for name, value in block.pairs()
                )
                return f"{heading}<dl>{''.join(pairs)}</dl>"
            case Plot():
                return _figure(block, self.picture(block))
            case Calculator():
                return render_calculator(block)
            case Scorecard():
                return _scorecard(block)
            case Slider():
                return self.slider(block)
        table, room = render_table(block)
        self.rooms.add(room)
        return heading + ("" if filtered else _filters([block])) + table

    def slider(self, slider: Slider) -> str:
        def shown(position: int) -> str:
            return f'data-stop="{position}"' + ("" if position == slider.chosen else " hidden")

        figure = ""
        if slider.plot is not None:
            drawn = self.picture(slider.plot)
            marks = []
            for at, mark in enumerate(stop.mark for stop in slider.stops):
                if mark is not None:
                    shape = "line" if mark[1] is None else "ring"
                    marks.append(f'<div class="{shape}" style="{drawn.place(*mark)}" {shown(at)}></div>')
            figure = _figure(slider.plot, drawn, "".join(marks))
        left, right = map(escape, slider.ends)
        control = Template(_asset("slider.html")).substitute(
            left=left,
            right=right,
            label=attribute(" to ".join(slider.ends)),
            last=len(slider.stops) - 1,
            chosen=slider.chosen,
        )
        filters = _filters([block for stop in slider.stops for block in stop.blocks])
        stops = "\n".join(
            f'<div class="stop" {shown(at)}><h3>{escape(stop.title)}</h3>\n{self.blocks(stop.blocks, True)}</div>'
            for at, stop in enumerate(slider.stops)
        )
        control = control if len(slider.stops) > 1 else ""
        return f'<div class="slider">{control}{figure}{filters}{stops}</div>'


def _scorecard(card: Scorecard) -> str:
    questions = []
    for number, (text, answers) in enumerate(card.questions):
        choices = "".join(
            f'<label><input type="radio" name="q{number}" value="{points}"><span>{escape(answer)}</span>'
            f"<b>{str(points).replace('-', '−')}</b></label>"
            for answer, points in answers
        )
        questions.append(f"<fieldset><legend>{escape(text)}</legend>{choices}</fieldset>")
    verdicts = json.dumps({total: card.verdict(total) for total in card.totals}, ensure_ascii=False)
    return (
        f'<form class="scorecard" autocomplete="off" data-verdicts={attribute(verdicts)}>'
        f"<div>{''.join(questions)}</div>"
        '<p class="tally" hidden><output></output><button type="reset">Clear</button></p></form>'
    )


def _figure(plot: Plot, drawn: Picture, marks: str = "") -> str:
    kind = "chart" if drawn.ax.axison else "photograph"
    svg = f'<svg class="{kind}" viewBox="{drawn.view_box}" role="img" aria-label={attribute(plot.caption)}>'
    image = f'<div class="plot">{svg}{drawn.shapes}</svg>{marks}</div>'
    return f"<figure>{image}<figcaption>{escape(plot.caption)}</figcaption></figure>"


def _filters(blocks: Sequence[Block]) -> str:
    outcomes = dict.fromkeys(_outcomes(blocks))
    options = "".join(f"<option value={attribute(each)}>{escape(each)}</option>" for each in outcomes)
    return Template(_asset("filters.html")).substitute(options=options) if outcomes else ""


def _outcomes(blocks: Sequence[Block]) -> Iterator[str]:
    for block in blocks:
        if isinstance(block, Listing):
            yield from block.outcomes or ()


def _asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")
