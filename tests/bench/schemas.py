"""The ways to store `events` as they arrive. Those that compute keep a table `results`."""

from support import ROOT

from .workload import FIVE

RMS_HOOK = ROOT / "build/bench/rms.so"


def columns(work):
    return "k TEXT, t INTEGER, v REAL" + (", id TEXT" if work.has_ids else "")


def output_names(work):
    return [f"o{i}" for i in range(len(work.outputs))]


class Schema:
    has_results = True

    def start_timed_rows(self, db, work):
        """Called when the history is in."""

    def timed_rows(self, work):
        return work.timed_rows

    def first_result(self, work):
        return 1


class IndexedTable(Schema):
    name = "Indexed table"
    has_results = False

    def create(self, db, work):
        db.execute(f"CREATE TABLE events({columns(work)})")
        db.execute("CREATE INDEX events_by_time ON events(k, t)")
        if work.has_ids:
            db.execute("CREATE UNIQUE INDEX events_by_id ON events(id)")


class Trigger(Schema):
    """Right only for rows in order: it never revises a result."""

    name = "Trigger"

    def create(self, db, work):
        db.execute(f"CREATE TABLE events({columns(work)})")
        db.execute("CREATE INDEX events_covering ON events(k, t, v)")
        db.execute("CREATE TABLE results(anchor INTEGER PRIMARY KEY, "
                   f"{', '.join(output_names(work))})")

    def start_timed_rows(self, db, work):
        db.execute(f"""CREATE TRIGGER aggregate AFTER INSERT ON events BEGIN
            INSERT INTO results SELECT NEW.rowid, {', '.join(FIVE)} FROM events
            WHERE k = NEW.k AND t BETWEEN NEW.t - {work.before} AND NEW.t; END""")

    def first_result(self, work):
        return work.history + 1


class CappedTrigger(Trigger):
    """It reads a whole range for each row, so the wider the range, the fewer rows it is given."""

    READS_PER_SOURCE_ROW = 10
    FEWEST_COMMITS = 3

    def timed_rows(self, work):
        affordable = work.rows * self.READS_PER_SOURCE_ROW // work.width
        fewest = self.FEWEST_COMMITS * max(work.per_commit, 1)
        return min(super().timed_rows(work), max(affordable, fewest))


class Rangeover(Schema):
    name = "rangeover"

    def create(self, db, work):
        names = output_names(work)
        stream = [columns(work), "key = k", "time = t"]
        view = [f"{output} AS {name}" for output, name in zip(work.outputs, names)]
        view.append(f"before = {work.before}")
        if work.has_ids:
            stream.append("unique = id")
        if work.has_sink:
            db.execute(f"CREATE TABLE sink(anchor, {', '.join(names)})")
            view.append("sink = sink")
        if "rms(v)" in work.outputs:
            db.load_extension(str(RMS_HOOK))
        db.execute(f"CREATE VIRTUAL TABLE events USING range_stream({', '.join(stream)})")
        db.execute(f"CREATE VIRTUAL TABLE results USING range_view(events, {', '.join(view)})")
