"""Publishing a version, and choosing which one is active."""

from dataclasses import dataclass
from typing import Any

from django.db.models import Max

from agents.capsules import checks
from agents.capsules.versions import get_capsule, get_version
from agents.models import Capsule, CapsuleVersion
from agents.spec import yamltext
from agents.spec.capsule import FORMAT, CapsuleSpec
from ledger.writing import administering, record
from tenants import jsontext
from tenants.errors import Fault, Invalid, TooLarge
from tenants.ids import new_id
from tenants.principals import Principal
from tenants.roles import Permission
from tenants.validation import validate

MAX_DOCUMENT_BYTES = 2**20


@dataclass(frozen=True)
class Publication:
    version: CapsuleVersion
    created: bool
    warnings: list[Fault]


def publish(raw: bytes, *, is_json: bool = False, activate: bool = True, by: Principal) -> Publication:
    by.require(Permission.PUBLISH)
    spec, source = _read(raw, is_json)
    warnings = [source.locate(warning) for warning in checks.warnings(spec)]
    document, fingerprint = spec.document(), spec.fingerprint()
    with administering():
        capsule, _ = Capsule.objects.get_or_create(name=spec.name, defaults={"id": new_id("cap")})
        if capsule.active and capsule.active.fingerprint == fingerprint:
            return Publication(capsule.active, False, warnings)
        version = CapsuleVersion.objects.create(
            id=new_id("ver"),
            capsule=capsule,
            number=capsule.versions.aggregate(last=Max("number", default=0))["last"] + 1,
            fingerprint=fingerprint,
            format=FORMAT,
            document=jsontext.dumps(document),
            published_by=by.actor,
        )
        record("capsule.published", capsule.id, by=by, config={"document": document}, **_facts(version))
        if activate:
            _activate(capsule, version, by)
    return Publication(version, True, warnings)


def activate(name: str, number: int, *, by: Principal) -> None:
    by.require(Permission.PUBLISH)
    with administering():
        capsule = get_capsule(name, by=by)
        version = get_version(capsule, number)
        if capsule.active_id != version.id:
            _activate(capsule, version, by)


def _activate(capsule: Capsule, version: CapsuleVersion, by: Principal) -> None:
    capsule.active = version
    capsule.save(update_fields=["active"])
    record("capsule.activated", capsule.id, by=by, **_facts(version))


def _facts(version: CapsuleVersion) -> dict[str, Any]:
    return {"capsule": version.capsule.name, "version": version.number, "fingerprint": version.fingerprint}


def _read(raw: bytes, is_json: bool) -> tuple[CapsuleSpec, yamltext.Source]:
    if len(raw) > MAX_DOCUMENT_BYTES:
        raise TooLarge(f"The document is {len(raw):,} bytes; a capsule can be {MAX_DOCUMENT_BYTES:,} at most.")
    source = yamltext.Source(jsontext.loads(raw), {}) if is_json else yamltext.load(raw)
    try:
        jsontext.check_storable(source.data)
        spec = validate(CapsuleSpec, source.data)
        if faults := list(checks.faults(spec)):
            raise Invalid(*faults)
    except Invalid as error:
        raise Invalid(*map(source.locate, error.faults)) from None
    return spec, source
