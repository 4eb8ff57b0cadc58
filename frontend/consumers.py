"""The socket that tells a page when to look again. It carries no content, only `{"type": "changed"}`."""

import asyncio
from typing import Any
from urllib.parse import urlsplit

from channels.db import database_sync_to_async
from channels.generic.websocket import AsyncWebsocketConsumer
from django.conf import settings
from django.urls import path, re_path

from agents import live
from agents.capsules import rights
from agents.runs import access
from tenants import principals
from tenants.errors import Forbidden, Problem, Unauthenticated
from tenants.principals import Principal
from tenants.roles import Permission
from tenants.scope import tenant_scope

# Signals can be lost, so a page is also told to look again this often.
POLL_SECONDS = 15
SETTLE_SECONDS = 0.1


class Changes(AsyncWebsocketConsumer):
    # `live.subscribe` holds the channel, so the consumer needs none of its own.
    channel_layer_alias = "none"
    _following: asyncio.Task[None] | None = None

    async def connect(self) -> None:
        if sight := await self._sight():
            await self.accept()
            self._following = asyncio.create_task(self._follow(sight[0]))
        else:
            await self.close()

    async def disconnect(self, code: int) -> None:
        if self._following:
            self._following.cancel()

    async def _follow(self, topic: str) -> None:
        of_one_run = "run_id" in self.scope["url_route"]["kwargs"]
        async with live.subscribe(topic) as subscription:
            about: set[str | None] = set()
            # Asked again each time, so that losing a key, a membership or a grant closes the socket.
            while sight := await self._sight():
                if of_one_run or not about or any(id is None or Permission.VIEW in sight[1].on(id) for id in about):
                    await self.send('{"type":"changed"}')
                await asyncio.sleep(SETTLE_SECONDS)
                await subscription.wait(POLL_SECONDS)
                about, subscription.about = subscription.about, set()
        await self.close()

    @database_sync_to_async
    def _sight(self) -> tuple[str, rights.Reach] | None:
        """The topic, and what the reader may do with each capsule; None if they may not follow it."""
        route: dict[str, str] = self.scope["url_route"]["kwargs"]
        try:
            by = self._principal(route["slug"])
            with tenant_scope(by.tenant.id):
                reach = rights.reach(by)
                if "run_id" in route:
                    return access.get_run(route["run_id"], by=by).id, reach
        except Problem:
            return None
        return (by.tenant.id, reach) if reach.anywhere(Permission.VIEW) and not by.end_user else None

    def _principal(self, slug: str) -> Principal:
        headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in self.scope["headers"]}
        if "authorization" in headers:
            return principals.for_headers(headers["authorization"], headers.get("x-end-user"), slug)
        origin = headers.get("origin", "")
        if origin != settings.PUBLIC_URL and urlsplit(origin).netloc != headers.get("host"):
            raise Forbidden("A page from another site cannot use this session.")
        user: Any = self.scope["user"]
        if not user.is_authenticated:
            raise Unauthenticated("Sign in first.")
        return principals.for_user(user.pk, slug)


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
