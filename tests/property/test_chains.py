"""Views that feed streams, which have views of their own."""

from random import Random

from . import checks, definitions, generate, oracle, play
from .compare import same_rows
from .corrections import CORRECTIONS
from .generate import seeds, spell
from .outputs import MEANINGS
from .trial import Trial

KINDS = [definitions.plain, definitions.grid, definitions.sessions]


def final_results_only(rng, stream):
    while True:
        options = rng.choice(KINDS)(rng, stream)
        if options.get("emit") in ("once", "final"):
            return options | {"key": ("k",)}


class Link:
    """A view of one stream, whose results are the rows of the next."""

    def __init__(self, trial, source, target):
        self.source, self.target = source, target
        options = final_results_only(trial.rng, trial.state.streams[source])
        self.view = oracle.view(options, trial.state.streams[source])
        self.value = trial.rng.choice(["count(*)", "max(v)", "last(v)"])
        trial.state.streams[source].sent = frozenset()  # kept there, so that a rollback restores it
        time = "window_start AS t, " if self.view.has_windows else ""
        trial.run(f"CREATE VIRTUAL TABLE into_{target} USING range_view({source}, {time}"
                  f"{self.value} AS v, NULL AS id, max(g) AS g, "
                  f"{spell(options | {'sink': target})})")

    def _news(self, stream):
        """The rows that the target has not been sent, in order of time and then of anchor."""
        news = {}
        for anchor, (key,), status, ranges in self.view.results(stream):
            place = (anchor.time, key if self.view.has_windows else anchor.rowid)
            if status in ("final", "removed") and place not in stream.sent:
                value, group = (MEANINGS[call](anchor, *ranges) for call in (self.value, "max(g)"))
                news[place] = (key, anchor.time, value, None, group)
        stream.sent = stream.sent.union(news)
        return [news[place] for place in sorted(news)]

    def _keys_as_they_came(self, trial):
        """Windows that start together go in the order of their rowids, which is not promised."""
        return trial.db.execute(f"""
            SELECT t, k FROM (SELECT rowid AS n, t, k FROM {self.target} UNION ALL
                SELECT anchor, row ->> 't', row ->> 'k' FROM range_dropped('{self.target}'))
            WHERE n > {trial.state.streams[self.target].last_rowid} ORDER BY n""").fetchall()

    def follow(self, trial):
        news = self._news(trial.state.streams[self.source])
        if self.view.has_windows:
            came = self._keys_as_they_came(trial)
            same_rows(sorted(came), [(row[1], row[0]) for row in news], f"what {self.target} got")
            news.sort(key=lambda row: (row[1], came.index((row[1], row[0]))))
        target = trial.state.streams[self.target]
        for row in news:
            target.insert(*row)
        target.end_batch()


class Chain(Trial):
    """Rows go into `first`, and come by way of `second` to `s`, which has ordinary views."""

    def __init__(self, rng, folder):
        def options():
            return generate.stream_options(rng) | {"keep_dropped": 10**6}

        self.links = []
        super().__init__(rng, folder, options(), KINDS)
        for name in rng.sample(["first", "second"], 2):
            self.create_stream(name, options())
        self.create_view(rng.choice(KINDS)(rng, self.stream), with_sink=True)
        self.links = [Link(self, "first", "second"), Link(self, "second", "s")]
        self.role = "first"

    def writable_roles(self):
        return ["first"]

    def committed(self):
        self.state.streams["first"].end_batch()
        for link in self.links:
            link.follow(self)
        super().committed()


def flush_downstream(trial):
    """The streams above it first deliver what they hold, even inside a transaction."""
    depth = trial.rng.choice([1, 2])
    target = trial.links[depth - 1].target
    trial.run(f"SELECT range_flush('{target}')")
    trial.state.streams["first"].end_batch()
    for link in trial.links[:depth]:
        link.follow(trial)
    trial.state.streams[target].flush()
    if not trial.saved:
        trial.committed()


@seeds(30)
def test_two_links(seed, tmp_path):
    rng = Random(seed)
    operations = play.EVERYDAY | CORRECTIONS | {flush_downstream: 1.5, play.create_view: 0}
    with Chain(rng, tmp_path) as trial:
        rows = generate.rows(rng, 150, rng.choice(["sorted", "late", "very late", "tied"]))
        play.play(trial, rows, [1, 2, 7, 25], operations)
        for trial.role in "second", "s":
            checks.check_stream(trial)
