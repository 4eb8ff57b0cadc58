from agents.models.capsules import Access, Capsule, CapsuleVersion, GroupGrant, MemberGrant
from agents.models.governance import Bucket, Budget, Charge, ModelUse, PolicyVersion, Stop
from agents.models.runs import Call, Run

__all__ = [
    "Access",
    "Bucket",
    "Budget",
    "Call",
    "Capsule",
    "CapsuleVersion",
    "Charge",
    "GroupGrant",
    "MemberGrant",
    "ModelUse",
    "PolicyVersion",
    "Run",
    "Stop",
]
