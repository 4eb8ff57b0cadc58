import json
from contextlib import contextmanager
from itertools import takewhile


@contextmanager
def over_sse(api, path, after=None):
    def frames(lines):
        for line in lines:
            if line.startswith(("id: ", "event: ")):
                fields = dict(each.split(": ", 1) for each in [line, *takewhile(bool, lines)])
                yield {"type": fields["event"], "id": fields.get("id"), "data": json.loads(fields["data"])}

    with api.stream(path, {"Accept": "text/event-stream"} | ({"Last-Event-ID": after} if after else {})) as response:
        lines = response.iter_lines()
        assert next(lines) == ": open"
        yield frames(lines)
