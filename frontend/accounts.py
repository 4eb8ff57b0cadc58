"""Signing in: by the operator's single-use link, or with a password set afterwards; then any second factor."""

from typing import Any

from allauth.account.adapter import DefaultAccountAdapter
from allauth.account.utils import perform_login
from allauth.mfa.adapter import DefaultMFAAdapter
from django.contrib.auth import logout
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_GET

from frontend.pages import problem_page
from tenants import encryption, signin
from tenants.errors import NotFound


class Adapter(DefaultAccountAdapter):  # type: ignore[misc]
    def is_open_for_signup(self, request: HttpRequest) -> bool:
        return False

    def is_reauthentication_required(self, *, app: str, **kwargs: Any) -> bool:
        """Someone with no password and no second factor has nothing to confirm with, and must be able to add one."""
        can_confirm = bool(self.get_reauthentication_methods(self.request.user))
        return can_confirm and super().is_reauthentication_required(app=app, **kwargs)

    def add_message(
        self, request: HttpRequest, level: int, message_template: str = "", *args: Any, **kwargs: Any
    ) -> None:
        if "logged_" not in (message_template or ""):
            super().add_message(request, level, message_template, *args, **kwargs)


class SecondFactorAdapter(DefaultMFAAdapter):  # type: ignore[misc]
    def encrypt(self, text: str) -> str:
        return encryption.encrypt(text, context="second factor")

    def decrypt(self, encrypted_text: str) -> str:
        return encryption.decrypt(encrypted_text, context="second factor")


@require_GET
def sign_in_by_link(request: HttpRequest, token: str) -> HttpResponse:
    if user := signin.redeem_link(token):
        logout(request)
        response: HttpResponse = perform_login(request, user)
        return response
    if not request.user.is_authenticated:
        detail = (
            "This sign-in link was used or has expired. The operator makes another with `controlplane member link`."
        )
        return problem_page(request, NotFound(detail))
    return redirect("home")
