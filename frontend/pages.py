"""What the dashboard's views share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from http import HTTPStatus
from typing import Any, TypeVar

from allauth.account.authentication import get_authentication_records
from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.template.loader import render_to_string
from django.views.decorators.cache import never_cache

from agents.capsules import rights
from agents.governance import stops
from agents.runs import inbox
from tenants import jsontext, principals
from tenants.errors import Problem
from tenants.principals import Principal
from tenants.roles import Permission
from tenants.scope import tenant_scope
from tenants.validation import Document, validate

D = TypeVar("D", bound=Document)
View = Callable[..., HttpResponse]


def tenant_page(view: View) -> View:
    """For a signed-in member: calls `view(request, by, ...)` in the scope of the tenant in the URL."""

    @wraps(view)
    def enter(request: HttpRequest, slug: str, **arguments: Any) -> HttpResponse:
        try:
            steps = get_authentication_records(request, request.user)
            second_factor = any(step["method"] == "mfa" for step in steps)
            by = principals.for_user(str(request.user.pk), slug, second_factor=second_factor)
            with tenant_scope(by.tenant.id):
                return view(request, by, **arguments)
        except Problem as problem:
            return problem_page(request, problem)

    return never_cache(login_required(enter))


def show(request: HttpRequest, by: Principal, template: str, **context: Any) -> HttpResponse:
    shell = {
        "slug": by.tenant.slug,
        "role": by.role,
        "tenants": list(principals.memberships(by.actor)),
        "may": {permission.name.lower(): rights.reach(by).anywhere(permission) for permission in Permission},
        "second_factor": by.second_factor,
        "stops": stops.visible_stops(by=by),
        "waiting": inbox.count_waiting(by=by),
    }
    return render(request, f"frontend/{template}.html", shell | context)


def problem_page(request: HttpRequest, problem: Problem) -> HttpResponse:
    context = {"title": HTTPStatus(problem.status).phrase, "detail": problem.detail}
    return HttpResponse(render_to_string("frontend/problem.html", context), status=problem.status)


def read_form(model: type[D], request: HttpRequest, *as_json: str) -> D:
    data: dict[str, Any] = {name: value for name, value in request.POST.items() if value and name in model.model_fields}
    data |= {name: jsontext.loads(str(data[name])) for name in as_json if name in data}
    jsontext.check_storable(data)
    return validate(model, data)


@contextmanager
def reporting(request: HttpRequest, done: str) -> Iterator[None]:
    """Tell the person, on the next page, that it was done or why it was not."""
    try:
        yield
    except Problem as problem:
        messages.error(request, problem.detail)
    else:
        messages.success(request, done)
