"""Signing in: by the operator's single-use link, or with a password set afterwards."""

from typing import Any

from allauth.account.adapter import DefaultAccountAdapter
from django.conf import settings
from django.contrib.auth import login
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_GET

from frontend.pages import problem_page
from tenants import signin
from tenants.errors import NotFound


class Adapter(DefaultAccountAdapter):  # type: ignore[misc]
    def is_open_for_signup(self, request: HttpRequest) -> bool:
        return False

    def add_message(
        self, request: HttpRequest, level: int, message_template: str = "", *args: Any, **kwargs: Any
    ) -> None:
        if "logged_" not in (message_template or ""):
            super().add_message(request, level, message_template, *args, **kwargs)


@require_GET
def sign_in_by_link(request: HttpRequest, token: str) -> HttpResponse:
    if user := signin.redeem_link(token):
        login(request, user, backend=settings.AUTHENTICATION_BACKENDS[0])
    elif not request.user.is_authenticated:
        detail = (
            "This sign-in link was used or has expired. The operator makes another with `controlplane member link`."
        )
        return problem_page(request, NotFound(detail))
    return redirect("home")
