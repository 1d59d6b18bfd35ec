"""A DBN file that was split into parts, each of which kept the whole file's metadata."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from tapereader.feeds.vendors.databento import dbn
from tapereader.feeds.vendors.source import Source


def told_apart(sources: Sequence[Source]) -> list[Source]:
    """The sources, with those that claim the same quotes read through for what each holds."""
    alike = defaultdict(list)
    for source in sources:
        alike[source.venue, source.schema, source.start, source.end, source.symbols].append(source)
    narrowed: dict[Source, Source] = {}
    for group in alike.values():
        parts = [source for source in group if source.has_quotes and dbn.is_dbn(source.file)]
        if len(parts) > 1:
            narrowed |= dict(zip(parts, _narrowed(parts), strict=True))
    return [narrowed.get(source, source) for source in sources]


def _narrowed(parts: Sequence[Source]) -> list[Source]:
    """Each part lasts until another takes its instruments over, as after a split by time."""
    surveys = [dbn.survey(part.file) for part in parts]
    starts = defaultdict(list)
    for survey in surveys:
        for instrument in survey.instruments:
            starts[instrument].append(survey.first_time)
    narrowed = []
    for part, survey in zip(parts, surveys, strict=True):
        others = {start for instrument in survey.instruments for start in starts[instrument]}
        last = max(survey.last_time, survey.first_time + 1)
        later = [start for start in others if start >= last]
        follows_another = any(start < survey.first_time for start in others)
        start = survey.first_time if follows_another else part.start
        end = min(later, default=part.end)
        narrowed.append(replace(part, start=start, end=end, instruments=survey.instruments))
    return narrowed
