from agents.models.capsules import Access, Capsule, CapsuleVersion, GroupGrant, MemberGrant
from agents.models.evaluation import Case, Evaluation, Result, Suite, Trial
from agents.models.evidence import Hold
from agents.models.governance import Bucket, Budget, Charge, ModelUse, PolicyVersion, Stop
from agents.models.runs import TEST_KINDS, Call, Run

__all__ = [
    "TEST_KINDS",
    "Access",
    "Bucket",
    "Budget",
    "Call",
    "Capsule",
    "CapsuleVersion",
    "Case",
    "Charge",
    "Evaluation",
    "GroupGrant",
    "Hold",
    "MemberGrant",
    "ModelUse",
    "PolicyVersion",
    "Result",
    "Run",
    "Stop",
    "Suite",
    "Trial",
]
