"""The socket that tells a page when to look again, and shows a run's readers the reply that is streaming."""

import asyncio
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from channels.db import database_sync_to_async
from channels.generic.websocket import AsyncWebsocketConsumer
from django.conf import settings
from django.contrib.auth import get_user
from django.contrib.sessions.backends.db import SessionStore
from django.http import HttpRequest
from django.urls import path, re_path

from agents import live
from agents.capsules import rights
from agents.runs import access
from tenants import jsontext, masking, principals
from tenants.errors import Forbidden, Problem, Unauthenticated
from tenants.principals import Principal
from tenants.roles import Permission
from tenants.scope import tenant_scope

# Signals can be lost, so a page is also told to look again this often.
POLL_SECONDS = 15
SETTLE_SECONDS = 0.1
NO_LONGER_ALLOWED = 4403


class Sight(NamedTuple):
    """What a socket's reader may see."""

    tenant: str
    reach: rights.Reach
    run: str | None = None
    reads_content: bool = False


class Changes(AsyncWebsocketConsumer):
    # `live.subscribe` holds the channel, so the consumer needs none of its own.
    channel_layer_alias = "none"
    _tasks: tuple[asyncio.Task[None], ...] = ()
    _seen: Sight | None = None

    async def connect(self) -> None:
        if sight := await self._sight():
            await self.accept()
            work = [self._follow(sight), *([self._preview(sight.run)] if sight.run else [])]
            self._tasks = tuple(map(asyncio.create_task, work))
        else:
            await self.close()

    async def disconnect(self, code: int) -> None:
        for task in self._tasks:
            task.cancel()

    async def _follow(self, first: Sight) -> None:
        async with live.subscribe(first.run or first.tenant, live.rights_topic(first.tenant)) as subscription:
            about: set[str | None] = set()
            # Asked again each time, so that losing a key, a session, a membership or a grant closes the socket.
            while sight := await self._sight():
                self._seen = sight
                if sight.run or not about or any(id is None or Permission.VIEW in sight.reach.on(id) for id in about):
                    await self.send('{"type":"changed"}')
                await asyncio.sleep(SETTLE_SECONDS)
                await subscription.wait(POLL_SECONDS)
                about, subscription.about = subscription.about, set()
        self._seen = None
        await self.close(NO_LONGER_ALLOWED)

    async def _preview(self, run_id: str) -> None:
        async with live.subscribe(live.preview_topic(run_id)) as subscription:
            while True:
                if await subscription.wait(3600) and self._seen and self._seen.reads_content and subscription.latest:
                    shown = {"seq": subscription.latest["seq"], "text": masking.mask(subscription.latest["text"])}
                    await self.send(jsontext.dumps({"type": "preview", **shown}))

    @database_sync_to_async
    def _sight(self) -> Sight | None:
        route: dict[str, str] = self.scope["url_route"]["kwargs"]
        try:
            by = self._principal(route["slug"])
            with tenant_scope(by.tenant.id):
                reach = rights.reach(by)
                if "run_id" in route:
                    run = access.get_run(route["run_id"], by=by)
                    return Sight(by.tenant.id, reach, run.id, access.may_read(run, by=by))
        except Problem:
            return None
        return Sight(by.tenant.id, reach) if reach.anywhere(Permission.VIEW) and not by.end_user else None

    def _principal(self, slug: str) -> Principal:
        headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in self.scope["headers"]}
        if "authorization" in headers:
            return principals.for_headers(headers["authorization"], headers.get("x-end-user"), slug)
        origin = headers.get("origin", "")
        if origin != settings.PUBLIC_URL and urlsplit(origin).netloc != headers.get("host"):
            raise Forbidden("A page from another site cannot use this session.")
        # Read afresh, since signing out or changing the password ends a session.
        request = HttpRequest()
        request.session = SessionStore(self.scope["cookies"].get(settings.SESSION_COOKIE_NAME))
        if not (user := get_user(request)).is_authenticated:
            raise Unauthenticated("Sign in first.")
        return principals.admitted(principals.for_user(str(user.pk), slug))


class Nowhere(AsyncWebsocketConsumer):
    channel_layer_alias = "none"

    async def connect(self) -> None:
        await self.close()


_changes: Any = Changes.as_asgi()
_nowhere: Any = Nowhere.as_asgi()
socket_urls: list[Any] = [
    path("ws/tenants/<slug:slug>", _changes),
    path("ws/tenants/<slug:slug>/runs/<slug:run_id>", _changes),
    re_path("", _nowhere),
]
