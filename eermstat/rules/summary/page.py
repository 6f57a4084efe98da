"""The page of a rule summary: the list in words, how far it can be trusted, and lists of other lengths."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from eermstat.report import Facts, Note, pages, plots
from eermstat.report.prose import counted, joined, percent, value_in_words
from eermstat.rules.language.card import Card
from eermstat.rules.language.combination import FROM_THE_TOP
from eermstat.rules.language.outcomes import Effect
from eermstat.rules.language.prose import outcome_in_words, premise_in_words
from eermstat.rules.language.spelling import spell_number
from eermstat.rules.language.wording import Wording
from eermstat.rules.rule import Rule
from eermstat.rules.summary.card_page import card_blocks
from eermstat.rules.summary.changes import SAME, differences, score_difference, weak_rules
from eermstat.rules.summary.dendrogram import Dendrogram
from eermstat.rules.summary.display import describe, instructions
from eermstat.rules.summary.naming import worded
from eermstat.rules.summary.rule_set import RuleSet

_EVERY_CUT = 20  # so many of the shortest cuts are stops; after those, the number of rules doubles
_LONGEST_CUT = 640
_NAMED = 4  # outcomes, at most, in the title
_RECURS = 0.5  # a rule that fewer resamples give may not come back in another run
_SHARES = {"coverage": "Share of cases", "confidence": "Right for", "recurrence": "Found again"}


def write_page(summary: RuleSet, file: str | Path, decision: str | None, model: str | None) -> Path:
    """``decision`` and ``model`` are names for the reader, in place of those that the summary knows."""
    named = worded(summary)
    source = "the model" if model or summary.model_name or summary.queries else "the record"
    title = _title(named, decision, model, source)
    if summary.changes is not None:
        source = "the comparison"
        title = "Where two models differ" + (f" on {decision}" if decision else "")
    request = summary.wording.request(summary.levels)
    shown_above = ("Rules", "Card", "The decisions at each total")
    chapters: dict[str, Sequence[pages.Block]] = {
        "In short": [pages.Findings(list(_findings(named, source))), *([Note(request)] if request else [])],
        "The rules": [_frontier(summary, source), *map(Note, _meanings(named, source))],
        "How the scores differ": _scores(summary),
        "What the rules look for": _illustrations(summary),
        "How similar rules were grouped": _cuts(summary.dendrogram, len(summary), summary.wording),
        "For the statistician": [
            section
            for section in describe(replace(summary, score_card=None)).sections
            if getattr(section, "title", "") not in shown_above and section != Note(instructions(named))
        ],
    }
    return pages.write_page(file, title, chapters)


def _title(summary: RuleSet, decision: str | None, model: str | None, source: str) -> str:
    named = decision or getattr(summary.decisions, "name", None)
    outcomes = (
        joined(list(map(value_in_words, summary.levels)), "or") if 1 < len(summary.levels) <= _NAMED else ""
    )
    decided = outcomes or ("an outcome" if summary.levels else "a number")
    if named not in (None, "decision"):
        decided = f"{named} ({outcomes})" if outcomes else str(named)
    if source != "the model":
        return f"Rules for {decided}"
    return f"How {model or ' '.join(filter(None, [source, summary.model_name]))} arrives at {decided}"


def _scores(summary: RuleSet) -> list[pages.Block]:
    """The card of a comparison's scores."""
    if summary.score_card is None:
        return []
    named = worded(summary.score_card)
    card = named.combination
    blocks = card_blocks(named, card, "the comparison") if named.rules and isinstance(card, Card) else []
    return [Note(score_difference(summary)), *blocks]


def _reading(summary: RuleSet) -> str:
    """How to get the outcome by hand, in words that stay true when the rules are sorted or filtered."""
    return summary.combination.reading().replace(
        FROM_THE_TOP, "Of the rules that apply, the one with the lowest number decides."
    )


def _illustrations(summary: RuleSet) -> list[pages.Plot]:
    """Pictures of the conditions that words cannot explain: first the summary's, and then those of other lengths."""
    conditions = (
        c for one in (summary, *summary.alternatives) for rule in one.rules for c in rule.conditions
    )
    return [pages.Plot(*one) for one in summary.reader.illustrations(conditions)] if summary.reader else []


def _findings(summary: RuleSet, source: str) -> Iterator[str]:
    if summary.changes is not None:
        yield differences(summary)
        if not summary.rules:
            if set(summary.changes) != {SAME}:
                yield "No rule was found that says which cases differ."
            return
    if not summary.rules:
        searched = "No rule was found that does better than giving every case the same outcome. "
        yield f"{searched if len(summary.frontier) else ''}The outcome is always {value_in_words(summary.default)}."
        return
    rules = counted(len(summary), "rule")
    if not summary.n_rows:
        yield f"This page shows {rules}, as given. Nothing was checked against any cases."
        return
    if summary.changes is None:
        form = f"a card of {rules}" if summary.combine == "points" else rules
        yield f"This page sums up {source} in {form}. That describes what is decided, and not whether it is right."
    else:
        yield f"This page sums up where they differ in {rules}. That does not say which model is right."
        yield from weak_rules(summary)
    if not summary.n_held_out:
        yield "No cases were kept aside, so there is no fair test of how well the rules agree with it."
    else:
        yield _agreement(summary, source)
        yield from _doubts(summary, source)
    if not np.isnan(summary.card_fidelity):
        clause = summary.task.fidelity_in_words(summary.card_fidelity, source)
        yield f"A card of points with no more conditions does clearly better on those cases: there {clause}."
    if recurrence := list(summary.recurrence):
        steady = sum(share >= _RECURS for share in recurrence)
        found = f"{steady} of the {rules}" if steady < len(recurrence) else "every rule"
        warning = (
            " Another run may give other rules in place of the rest." if steady < len(recurrence) else ""
        )
        yield f"When the search was repeated on resamples, {found} came back at least half the time.{warning}"
    if len(summary.alternatives) > 1:
        yield f"All of this is about the summary with {rules}, wherever the slider below stands."


def _agreement(summary: RuleSet, source: str) -> str:
    clause = summary.task.fidelity_in_words(summary.held_out_fidelity, source)
    if summary.class_weight is not None:
        equally = summary.class_weight == "balanced"
        clause += ", with every outcome counting equally" if equally else ", with the outcomes weighted"
    sentence = f"On {counted(summary.n_held_out, 'case')} that took no part in finding them, {clause}."
    baseline = "" if np.isnan(summary.baseline) else summary.task.baseline_in_words(summary.baseline)
    return f"{sentence} {baseline}".strip()


def _doubts(summary: RuleSet, source: str) -> Iterator[str]:
    """What a good overall figure can hide."""
    classes = summary.class_fidelity
    seen = classes[classes["n"] > 0] if len(classes) else classes
    if len(seen) == 1:
        yield "Those cases all had one outcome, so they cannot show whether the rules are of any use."
        return
    if summary.improvement <= 0:
        yield "So the rules do no better than giving every case the same outcome."
    elif summary.improvement_interval[0] <= 0:
        yield "With so few cases, the rules' lead over one outcome for all may be chance."
    if len(seen) and (worst := seen.iloc[seen["fidelity"].argmin()])["fidelity"] < 1:
        outcome = value_in_words(worst["outcome"])
        cases = counted(worst["n"], "case")
        yield f"Of the {cases} to which {source} gives {outcome}, the rules find {percent(worst['fidelity'])}."


def _frontier(summary: RuleSet, source: str) -> pages.Slider:
    sizes = sorted({len(summary), *map(len, summary.alternatives)})
    stops = [worded(summary.at(size)) for size in sizes]
    form = "card" if summary.combine == "points" else "list"
    percentages = summary.task.fidelity_is_share
    scores = np.array([each.held_out_fidelity for each in stops]) * (100 if percentages else 1)

    def stop(each: RuleSet, score: float) -> pages.Stop:
        facts = {f"{each.task.fidelity_label}, on cases kept aside": each.held_out_fidelity}
        facts["With one outcome for all"] = each.baseline
        blocks: list[pages.Block] = [
            Facts("", [(k, each.task.spell_fidelity(v)) for k, v in facts.items() if not np.isnan(v)])
        ]
        combination = each.combination
        if not each.rules:
            blocks.append(Note(f"The outcome is always {value_in_words(each.default)}."))
        elif isinstance(combination, Card):
            blocks += card_blocks(each, combination, source)
        else:
            listing = _listing(each.rules, each.table(), filtered=True)
            blocks += [Note(_reading(each)), replace(listing, ordered=combination.is_ordered)]
        role = f"a {'shorter' if len(each) < len(summary) else 'longer'} {form}"
        role = "the summary" if len(each) == len(summary) else role
        return pages.Stop(f"{counted(len(each), 'rule')}: {role}", blocks, (len(each), score))

    def draw(ax: Any) -> None:
        label = summary.task.fidelity_label.lower() + (" (%)" if percentages else "")
        plots.fidelity_frontier(list(map(len, stops)), pd.Series(scores, name=label), ax=ax).set_ylabel(label)
        ax.get_legend().remove()

    plot = None
    if len(stops) > 1 and np.isfinite(scores).all():
        plot = pages.Plot(
            f"What more rules buy, on cases kept aside. The ring is the {form} that is shown.", draw
        )
    chosen = sizes.index(len(summary))
    return pages.Slider(("fewer rules", "more rules"), list(map(stop, stops, scores)), chosen, plot)


def _listing(rules: Sequence[Rule], measures: pd.DataFrame, filtered: bool) -> pages.Listing:
    numbers = range(1, len(rules) + 1)
    outcomes = [outcome_in_words(rule.outcome) for rule in rules]
    table: dict[str, Any] = {
        "Rule": numbers,
        "If": [premise_in_words(r.conditions) for r in rules],
        "Then": outcomes,
    }
    amounts: dict[str, Any] = {"Rule": numbers}
    if all(isinstance(rule.outcome, Effect | int | float) for rule in rules):
        amounts["Then"] = [float(rule.outcome) for rule in rules]  # type: ignore[arg-type]
    if any(rule.weight is not None for rule in rules):
        amounts["Weight"] = [1.0 if rule.weight is None else rule.weight for rule in rules]
        table["Weight"] = list(map(spell_number, amounts["Weight"]))
    for column, heading in _SHARES.items():
        if column in measures and measures[column].notna().any():
            amounts[heading] = measures[column].to_numpy()
            table[heading] = ["" if np.isnan(share) else percent(share) for share in amounts[heading]]
    kinds = [text.split()[0] if isinstance(r.outcome, Effect) else text for r, text in zip(rules, outcomes)]
    return pages.Listing(pd.DataFrame(table), amounts, outcomes=kinds if filtered else None)


def _meanings(summary: RuleSet, source: str) -> Iterator[str]:
    if not (summary.rules and summary.n_rows) or summary.combine == "points":
        return
    counts = (
        "decides, once the rules above it have taken theirs"
        if summary.combination.is_ordered
        else "applies to"
    )
    yield f"“Share of cases” is the share of all {summary.n_rows:,} that a rule {counts}."
    if "confidence" in summary.measures:
        yield f"“Right for” is the share of those to which {source} gives the rule's outcome."
    if summary.recurrence:
        yield "“Found again” is the share of resamples in which the search came to the same rule."


def _cuts(tree: Dendrogram | None, n_rules: int, wording: Wording) -> list[pages.Block]:
    """A slider whose stops are `Dendrogram.cut`, from the most rules to the fewest."""
    if tree is None or not len(tree.merges):
        return []
    fewest = tree.n_local - len(tree.merges)
    wanted = [*range(fewest, fewest + _EVERY_CUT), *((fewest + _EVERY_CUT) * 2 ** np.arange(1, 10)).tolist()]
    sizes = sorted(
        {min(size, tree.n_local) for size in wanted if size <= max(_LONGEST_CUT, fewest)}, reverse=True
    )
    # The plot draws each merge at the greatest height so far, and a cut lies between two merges.
    heights = np.maximum.accumulate(np.append(0, tree.merges[:, 2]))
    places = np.append((heights[:-1] + heights[1:]) / 2, 1.02 * heights[-1])

    def stop(size: int) -> pages.Stop:
        steps = tree.n_local - size
        listing = _listing(
            [wording.rule(rule) for rule in tree.cut(size)],
            tree.measures.iloc[tree.members(steps)],
            filtered=False,
        )
        return pages.Stop(f"The cut with {counted(size, 'rule')}", [listing], (places[steps], None))

    def draw(ax: Any) -> None:
        outcomes = [outcome_in_words(wording.outcome(rule.outcome)) for rule in tree.rules[: tree.n_local]]
        plots.dendrogram(tree.merges, [""] * tree.n_local, groups=outcomes, ax=ax)

    note = Note(
        f"The search found {counted(tree.n_local, 'rule')}. The two that cover the most similar cases were merged "
        "into one that covers both, again and again. This shows which rules say much the same. The rules of a cut "
        "are in no order, and are not the summary."
    )
    plot = pages.Plot(
        "Each line is a rule, and lines join where rules merge. The upright line is the cut.", draw
    )
    nearest = int(np.abs(np.array(sizes) - n_rules).argmin())
    return [note, pages.Slider(("more rules", "fewer rules"), list(map(stop, sizes)), nearest, plot)]
