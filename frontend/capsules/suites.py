"""A capsule's suites, and the results of their evaluations."""

from collections.abc import Iterator
from functools import cached_property

from agents.evaluation import evaluations, suites
from agents.spec import yamltext
from frontend.capsules.page import AuthorsPage
from frontend.forms import Editor, Form, Values
from frontend.pages import Done
from tenants.errors import NotFound

RECENT = 15
_EXAMPLE = {"name": "main", "cases": [{"name": "answers", "input": "Hello", "expect": {"status": "completed"}}]}


class _Suites(AuthorsPage):
    def results(self, **filters: str) -> Values:
        rows = evaluations.visible_evaluations(by=self.by).filter(version__capsule=self.capsule, **filters)
        newest = list(rows.order_by("-id").values_list("id", flat=True)[:RECENT])
        return {"evaluations": evaluations.summaries(rows.filter(id__in=newest).order_by("-id"))}

    def do_save(self, values: Values) -> Done:
        stored = suites.put_suite(self.capsule.name, values.get("document", "").encode(), by=self.by)
        return self.go(self.url("suite", self.capsule.name, stored.name), "The suite is saved.")

    def press_evaluate(self, values: Values) -> Done:
        started = evaluations.start(self.capsule.name, values["suite"], evaluations.NewEvaluation(), by=self.by)
        return self.go(self.url("evaluation", self.capsule.name, started.id))


class Suites(_Suites):
    template = "capsule_suites"

    def context(self) -> Values:
        found = suites.visible_suites(self.capsule.name, by=self.by).order_by("name")
        return super().context() | self.results() | {"suites": found}

    def forms(self) -> Iterator[Form]:
        number = self.capsule.suites.count()
        yield self.form(
            Editor, "save", {"document": yamltext.dump(_EXAMPLE | ({"name": f"suite-{number + 1}"} if number else {}))}
        )


class Suite(_Suites):
    template = "suite"

    @cached_property
    def suite(self) -> suites.SuiteRecord:
        return suites.describe(self.capsule.name, self.kwargs["suite"], by=self.by)

    def context(self) -> Values:
        return super().context() | self.results(suite_name=self.suite.name) | {"suite": self.suite}

    def forms(self) -> Iterator[Form]:
        cases = [case.case.model_dump(mode="json", exclude_defaults=True) for case in self.suite.cases]
        document = self.suite.model_dump(include={"name", "required", "min_pass_rate"}) | {"cases": cases}
        yield self.form(Editor, "save", {"document": yamltext.dump(document)})

    def press_delete_case(self, values: Values) -> Done:
        suites.delete_case(self.capsule.name, self.suite.name, values["case"], by=self.by)
        return "The case is deleted."

    def press_delete(self, values: Values) -> Done:
        suites.delete_suite(self.capsule.name, self.suite.name, by=self.by)
        return self.go(self.url("capsule-suites", self.capsule.name), "The suite is deleted.")


class Evaluation(AuthorsPage):
    template = "evaluation"

    def context(self) -> Values:
        evaluation = evaluations.describe(self.kwargs["evaluation"], by=self.by)
        if evaluation.capsule != self.capsule.name:
            raise NotFound("This evaluation is of another capsule.")
        return super().context() | {"evaluation": evaluation}
