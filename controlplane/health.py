import logging

from django.conf import settings
from django.http import HttpRequest, JsonResponse
from redis import Redis

from tenants.models import Tenant

log = logging.getLogger(__name__)


def healthz(request: HttpRequest) -> JsonResponse:
    return JsonResponse({"status": "ok"})


def readyz(request: HttpRequest) -> JsonResponse:
    checks = {}
    for name, check in {"database": Tenant.objects.exists, **({} if settings.EMBEDDED else {"redis": _ping})}.items():
        try:
            check()
            checks[name] = "ok"
        except Exception as error:
            log.warning("readiness.failed check=%s error=%r", name, error)
            checks[name] = "unavailable"
    ready = set(checks.values()) == {"ok"}
    return JsonResponse({"status": "ok" if ready else "unavailable", "checks": checks}, status=200 if ready else 503)


def _ping() -> bool:
    with Redis.from_url(str(settings.REDIS_URL), socket_connect_timeout=2, socket_timeout=2) as redis:
        return bool(redis.ping())
