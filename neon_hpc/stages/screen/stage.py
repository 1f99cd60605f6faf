"""`kind: screen`: each case finds the best designs by one surrogate, and has the solver confirm them."""

from collections.abc import Mapping
from dataclasses import fields
from functools import partial
from typing import Any

import numpy as np
from typing_extensions import override

from neon_hpc.arrays import Array
from neon_hpc.config.templates import stored_template
from neon_hpc.errors import InputError, suggestion
from neon_hpc.identity import identity_of
from neon_hpc.stages.base import Stage
from neon_hpc.stages.choosing.chains import AskSolver, AskWorker, Chain, Chains, Done
from neon_hpc.stages.choosing.requests import Screening
from neon_hpc.stages.choosing.settings import ChoosingSettings, ScreenSettings
from neon_hpc.stages.choosing.stage import ChoosingStage, is_solved
from neon_hpc.stages.choosing.sweeps import VERBATIM, DesignSweeps
from neon_hpc.stages.entry import Entry
from neon_hpc.stages.screen.task import PREDICTED, ScreenerTask
from neon_hpc.stages.surrogate.stage import listed
from neon_hpc.stages.surrogate.stored import LEARNED, last_round, learned, model_file
from neon_hpc.stages.sweep.sampling import combine
from neon_hpc.stages.task import watched_inputs
from neon_hpc.store.cases import Cases
from neon_hpc.store.group import Group
from neon_hpc.store.layout import DONE, FAILED, Layout, Variable
from neon_hpc.store.root import Store
from neon_hpc.surrogates.labels import Columns, row_count, rows_of
from neon_hpc.surrogates.objective import best_first
from neon_hpc.surrogates.surrogate import Surrogate

VERSION = 1  # raised when the same settings give other designs
SCORES, BY_RANK = ("best_objective", "solves", "failed_solves"), ("objective", f"{PREDICTED}objective", "feasible")
# Settings that count as the stage's designs, inputs or cases, or that are resources.
COUNTED_OTHERWISE = (
    *(field.name for field in fields(ChoosingSettings)),
    "surrogate",
    "using",
    "ranking",
    "ranking_resources",
)


class Screen(ChoosingStage):
    settings_class = ScreenSettings

    @classmethod
    @override
    def build(cls, entry: Entry) -> list[Stage]:
        return [cls(entry)]

    def __init__(self, entry: Entry) -> None:
        self._settings = settings = entry.read(ScreenSettings, verbatim=VERBATIM, tables=["pool"])
        sweeps = DesignSweeps(entry, settings)
        inputs = {"surrogate": entry.input("surrogate", settings.surrogate, "surrogate")}
        super().__init__(entry, sweeps.designs, sweeps.solver, settings.ranking_resources, inputs)
        self.count = len(listed(settings.ranking))  # for each model, whose number is known only from its stage

    def layout(self, store: Store, inputs: Mapping[str, Group]) -> Layout:
        settings, solves, models = self._settings, self.solver.layout(store, {}), inputs["surrogate"]
        with self.entry.at():
            cases = self._cases(models)
            outputs = self._outputs(models, cases, solves)
            self.check_solves(len(cases) * settings.top)
            self.check_names([*cases.sizes, "rank"], [*SCORES, *BY_RANK], outputs)

        def identity_with(surrogates: list[str], solver_family: str) -> dict[str, Any]:
            return {
                "version": VERSION,
                **identity_of(settings, leave_out=COUNTED_OTHERWISE),
                "input surrogate": surrogates,
                **self.identity(solver_family, outputs),
            }

        def in_release_0_1(surrogates: list[str], solver_family: str) -> dict[str, Any]:
            return {
                "version": 1,
                "search": [settings.candidates, settings.caution, settings.refine, settings.top],
                "input surrogate": surrogates,
                **self.identity_in_release_0_1(solver_family),
            }

        # The surrogates count by their family too, because their scores alone may all be NaN.
        content = models.content_digest()
        spellings = [[family, content] for family in (models.family, *models.earlier_families)]
        forms = [partial(form, spelling) for form in (identity_with, in_release_0_1) for spelling in spellings]
        variables = dict.fromkeys(SCORES, Variable()) | dict.fromkeys(
            BY_RANK, Variable(dims=("rank",), shape=(settings.top,))
        )
        variables |= self.designs.variables("rank", settings.top, outputs)
        variables |= {PREDICTED + name: variables[name] for name in outputs}
        assert self.designs.objective
        attributes = {"design_parameters": self.designs.space.names, "sign": self.designs.objective.sign}
        return Layout(
            identity_with(spellings[0], solves.family),
            cases,
            variables,
            {"rank": np.arange(settings.top), **self.designs.grid},
            self.designs.units,
            attributes,
            earlier=self.earlier_identities(store, solves, forms),
            is_unchanged=solves.is_unchanged,
        )

    def work(self, store: Store, group: Group, layout: Layout, inputs: Mapping[str, Group]) -> Chains:
        settings, models, designs = self._settings, inputs["surrogate"], self.designs
        assert designs.objective
        task = ScreenerTask(
            space=designs.space,
            objective=designs.objective,
            candidates=settings.candidates,
            caution=settings.caution,
            refine=settings.refine,
            top=settings.top,
            rebuild=stored_template,
            files=watched_inputs(inputs),
        )
        status = group.status(verify=False)
        chains = [
            (
                np.array([number]),
                self._recalled(group, number) if status[number] == DONE else self._chain(models, layout.cases, number),
            )
            for number in np.flatnonzero(status != FAILED).tolist()
        ]
        outputs = [name for name in layout.variables if PREDICTED + name in layout.variables and name not in BY_RANK]
        wanted = {name: np.zeros(0, layout.variables[name].dtype) for name in outputs}
        return self.chains(store, group, task, group.count * settings.top, wanted, chains)

    def _recalled(self, group: Group, number: int) -> Chain:
        """So that the group of solves stays whole."""
        stored = {name: group.arrays[name].read(np.array([number]))[0] for name in self.designs.space.names}
        yield AskSolver(self.designs.space.rows(self.designs.tidied(stored)))

    def _chain(self, models: Group, cases: Cases, number: int) -> Chain:
        designs, case = self.designs, self._model_case(models, cases, number)
        found = yield AskWorker(number, Screening(models.file(model_file(case)), *self._solved_before(models, case)))
        best = designs.tidied(found)
        outputs = yield AskSolver(designs.space.rows(best))
        cost, excess = designs.scores(best, outputs)
        assert designs.objective
        objective = np.where(np.isfinite(cost), designs.objective.sign * cost, np.nan)
        values = best | designs.on_grid(outputs) | {"objective": objective, "feasible": excess == 0}
        order, solved = best_first(cost, excess), is_solved(outputs)
        values |= {
            PREDICTED + name: found[PREDICTED + name].reshape(values[name].shape) for name in (*outputs, "objective")
        }
        ranked = rows_of(values, order)
        yield Done(
            number,
            ranked
            | {
                "best_objective": ranked["objective"][0] if ranked["feasible"][0] else np.nan,
                "solves": len(solved),
                "failed_solves": (~solved).sum(),
                "seconds": found["seconds"],
            },
        )

    def _cases(self, models: Group) -> Cases:
        if "test_error" not in models.variables:
            raise InputError(f"'{models.record['stage']}' holds no surrogates.", ("surrogate",))
        axes = {name: column.values for name, column in models.cases.columns.items()}
        for name, given in self._settings.using.items():
            if name not in axes:
                raise InputError(
                    f"The surrogate stage has no dimension '{name}'.{suggestion(name, axes)}", ("using", name)
                )
            for value in set(listed(given)) - set(axes[name].tolist()):
                raise InputError(
                    f"It has no {name} {value!r}.{suggestion(value, map(str, axes[name]))}", ("using", name)
                )
            axes[name] = np.array(list(dict.fromkeys(listed(given))))
        if "round" not in self._settings.using:
            axes.pop("round", None)
        return combine({}, axes | {"ranking": np.array(listed(self._settings.ranking))})

    def _model_case(self, models: Group, cases: Cases, number: int) -> dict[str, Any]:
        case = {name: value for name, value in cases.one(number).items() if name != "ranking"}
        return case if "round" in case else last_round(models, case)

    def _outputs(self, models: Group, cases: Cases, solves: Layout) -> dict[str, Array]:
        """The single numbers that both the surrogate and the problem give, as arrays with no rows."""
        model, values = self._learned(models, cases), self.designs.space.values()
        if set(model["parameters"]) != values.keys():
            raise InputError(f"The surrogate takes {model['parameters']}, and this stage gives {list(values)}.")
        outputs = {
            name: np.zeros(0, dtype)
            for name, dtype in model["outputs"].items()
            if solves.open_ended or name in solves.variables
        }
        if not outputs:
            raise InputError(
                f"The problem gives none of the surrogate's single-valued outputs: {', '.join(model['outputs'])}.",
                ("problem",),
            )
        self.designs.check_objective(outputs)
        return outputs

    def _learned(self, models: Group, cases: Cases) -> dict[str, Any]:
        """Gives the models' parameters and outputs. In a group of release 0.1.0 only the models themselves tell."""
        if models.is_expected:
            return models.attributes[LEARNED]
        files = (models.file(model_file(self._model_case(models, cases, number))) for number in range(len(cases)))
        if (file := next((file for file in files if file.exists()), None)) is None:
            raise InputError("None of these models was trained.", ("surrogate",))
        if LEARNED in models.attributes:
            return models.attributes[LEARNED]
        surrogate = Surrogate.load(file, stored_template)
        example = surrogate.model.recipe.example
        return learned(example, surrogate.predict(example).mean)[LEARNED]

    def _solved_before(self, models: Group, case: Mapping[str, Any]) -> tuple[Columns | None, Columns | None]:
        """What this model's chain of active learning picked; and the best of that, if its grid is this stage's."""
        designs, space = self.designs, self.designs.space
        if set(models.attributes.get("design_parameters", ())) != set(space.names):
            return None, None
        every = models.cases.take(np.arange(models.count))
        is_own = [every[name] <= value if name == "round" else every[name] == value for name, value in case.items()]
        names = [name for name, own in models.variables.items() if own.dims[:1] == ("pick",)]
        stored = {name: np.concatenate(models.arrays[name].read(np.flatnonzero(np.all(is_own, 0)))) for name in names}
        stored = rows_of(stored, space.holds(stored))
        picked, outputs = designs.tidied(stored), {name: stored[name].ravel() for name in stored.keys() - space.names}
        grid = {dim: models.coordinates[dim].tolist() for name in outputs for dim in models.variables[name].dims[1:]}
        if not row_count(picked) or list(grid.items()) != [(dim, own.tolist()) for dim, own in designs.grid.items()]:
            return picked, None
        return picked, rows_of(picked, best_first(*designs.scores(picked, outputs))[:1])
