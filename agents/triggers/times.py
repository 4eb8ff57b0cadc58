"""When a schedule comes round."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from cronsim import CronSim

from agents.spec.triggers import Schedule


def following(schedule: Schedule, after: datetime) -> datetime:
    if schedule.every_seconds:
        return after + timedelta(seconds=schedule.every_seconds)
    moments = CronSim(str(schedule.cron), after.astimezone(ZoneInfo(schedule.timezone)))
    # In an hour that repeats, the first that it gives can be in the earlier one.
    return next(moment for local in moments if (moment := local.astimezone(UTC)) > after)


def latest(schedule: Schedule, due: datetime, now: datetime) -> datetime:
    """Of the times from `due` up to `now`, the last, without going through them all."""
    if schedule.every_seconds:
        step = timedelta(seconds=schedule.every_seconds)
        return due + (now - due) // step * step
    # Only forwards: cronsim misses a time when it goes backwards over a change of the clocks.
    back = timedelta(days=1)
    while now - back > due and following(schedule, now - back) > now:
        back *= 2
    found = following(schedule, now - back) if now - back > due else due
    while (later := following(schedule, found)) <= now:
        found = later
    return found
