"""`kind: screen`: each case finds the best designs by one surrogate, and has the solver confirm them."""

from collections.abc import Collection, Mapping, Sequence
from functools import partial

import numpy as np
from typing_extensions import override

from neon_hpc.arrays import Array, Values
from neon_hpc.errors import InputError, suggestion
from neon_hpc.identity import identity_of
from neon_hpc.stages.base import kind_provides
from neon_hpc.stages.choosing.chains import AskSolver, AskWorker, Chain, Chains, Done
from neon_hpc.stages.choosing.designs import is_solved
from neon_hpc.stages.choosing.settings import SHARED_KEYS
from neon_hpc.stages.choosing.stage import ChoosingStage
from neon_hpc.stages.choosing.sweeps import VERBATIM, DesignSweeps
from neon_hpc.stages.entry import Entry
from neon_hpc.stages.screen.requests import Screening
from neon_hpc.stages.screen.settings import ScreenSettings
from neon_hpc.stages.screen.task import PREDICTED, ScreenerTask
from neon_hpc.stages.stored_elements import StoredOutputs
from neon_hpc.stages.surrogate.loading import load_surrogate
from neon_hpc.stages.surrogate.settings import listed
from neon_hpc.stages.surrogate.stored import LEARNED, Learned, last_round, learned, model_file
from neon_hpc.stages.sweep.sampling import combine
from neon_hpc.store.cases import Cases
from neon_hpc.store.group import Group
from neon_hpc.store.layout import DONE, FAILED, Layout, Variable
from neon_hpc.store.root import Store
from neon_hpc.surrogates.labels import Columns, row_count, rows_of

SCORES = ("best_objective", "solves", "failed_solves")
BY_RANK = ("objective", f"{PREDICTED}objective", "feasible")
# Settings that count as the stage's designs, inputs or cases, or that are resources.
COUNTED_OTHERWISE = (*SHARED_KEYS, "surrogate", "using", "ranking", "ranking_resources")


class Screen(ChoosingStage):
    """Makes one search for each model of another stage and each ranking. Every search is a chain of its own."""

    settings_class = ScreenSettings
    version = 1

    def __init__(self, entry: Entry) -> None:
        settings = entry.read(ScreenSettings, verbatim=VERBATIM, tables=["pool"])
        sweeps = DesignSweeps(entry, settings)
        inputs = {"surrogate": entry.input("surrogate", settings.surrogate, "surrogate")}
        count = len(settings.rankings)  # for each model, whose number is known only from its stage
        super().__init__(entry, count, sweeps, settings.ranking_resources, inputs)
        assert self.designs.objective  # as the settings have checked
        self._objective = self.designs.objective
        self._settings = settings

    @override
    def layout(self, store: Store, inputs: Mapping[str, Group]) -> Layout:
        top = self._settings.top
        models = inputs["surrogate"]
        solves = self.solver.layout(store, {})
        with self.entry.at():
            cases = self._cases(models)
            outputs = self._outputs(_learned_by(models, cases), solves)
            self.check_solves(len(cases) * top)
            self.check_names([*cases.sizes, "rank", *SCORES, *BY_RANK], outputs)

        # The surrogates count by their family too, because their scores alone may all be NaN.
        content = models.content_digest()
        spellings = [[family, content] for family in (models.family, *models.earlier_families)]
        forms = [partial(self._identity, outputs, spelling) for spelling in spellings]
        forms += [partial(self._identity_in_release_0_1, spelling) for spelling in spellings]

        variables = dict.fromkeys(SCORES, Variable())
        variables |= dict.fromkeys(BY_RANK, Variable(dims=("rank",), shape=(top,)))
        variables |= self.designs.variables("rank", top, outputs)
        variables |= {PREDICTED + name: variables[name] for name in outputs}
        return Layout(
            self._identity(outputs, [models.family, content], solves.family),
            cases,
            variables,
            coordinates={"rank": np.arange(top), **self.designs.grid},
            units=self.designs.units,
            attributes={"design_parameters": self.designs.space.names, "sign": self._objective.sign},
            earlier=[earlier for form in forms for earlier in self.on_each_solver(store, solves, form)],
            is_unchanged=solves.is_unchanged,
        )

    @override
    def work(self, store: Store, group: Group, layout: Layout, inputs: Mapping[str, Group]) -> Chains:
        settings = self._settings
        task = ScreenerTask(
            space=self.designs.space,
            objective=self._objective,
            candidates=settings.candidates,
            caution=settings.caution,
            refine=settings.refine,
            top=settings.top,
            files=self.watched_files(inputs),
        )
        status = group.status(verify=False)
        chains = []
        for number in np.flatnonzero(status != FAILED).tolist():
            if status[number] == DONE:
                chain = self._recalled(group, number)
            else:
                chain = self._search(inputs["surrogate"], layout.cases, number)
            chains.append((np.array([number]), chain))
        wanted = {
            name: np.zeros(0, variable.dtype)
            for name, variable in layout.variables.items()
            if PREDICTED + name in layout.variables and name not in BY_RANK
        }
        return self.work_of_chains(store, group, task, chains, most_designs=group.count * settings.top, wanted=wanted)

    def _recalled(self, group: Group, number: int) -> Chain:
        """Ask again for the solves of a search that is done, so that the group of solves stays whole."""
        yield AskSolver(self.rows_asked_for(group, np.array([number])))

    def _search(self, models: Group, cases: Cases, number: int) -> Chain:
        answer = yield AskWorker(number, self._request_for(models, _model_case(models, cases, number)))
        best = self.designs.tidied(answer)
        outputs = yield AskSolver(self.designs.space.rows(best))
        yield Done(number, self._results(best, answer, outputs))

    def _results(self, best: Columns, answer: Values, outputs: Columns) -> Values:
        """Put the worker's answer beside the solver's outputs, with the designs in the solver's order."""
        merit = self.designs.merit(best, outputs)
        by_design = {
            **best,
            **self.designs.on_grid(outputs),
            "objective": np.where(np.isfinite(merit.cost), self._objective.sign * merit.cost, np.nan),
            "feasible": merit.excess == 0,
        }
        for name in (*outputs, "objective"):
            by_design[PREDICTED + name] = answer[PREDICTED + name].reshape(by_design[name].shape)
        ranked = rows_of(by_design, merit.best_first())
        return {
            **ranked,
            "best_objective": ranked["objective"][0] if ranked["feasible"][0] else np.nan,
            "solves": row_count(outputs),
            "failed_solves": np.count_nonzero(~is_solved(outputs)),
            "seconds": answer["seconds"],
        }

    def _request_for(self, models: Group, case: Values) -> Screening:
        """Name a model, with what its chain of active learning picked, and the best of that if the grid is the same."""
        model = models.file(model_file(case))
        space = self.designs.space
        if set(models.attributes.get("design_parameters", ())) != set(space.names):
            return Screening(model)
        stored = _picks_up_to(models, case)
        stored = rows_of(stored, space.holds(stored))
        picked = self.designs.tidied(stored)
        outputs = {name: values.ravel() for name, values in stored.items() if name not in space.names}
        if not row_count(picked) or not self._is_on_this_grid(models, outputs):
            return Screening(model, picked)
        return Screening(model, picked, rows_of(picked, self.designs.merit(picked, outputs).best_first()[:1]))

    def _is_on_this_grid(self, models: Group, outputs: Collection[str]) -> bool:
        dims = dict.fromkeys(dim for name in outputs for dim in models.variables[name].dims[1:])
        theirs = [(dim, models.coordinates[dim].tolist()) for dim in dims]
        return theirs == [(dim, values.tolist()) for dim, values in self.designs.grid.items()]

    def _cases(self, models: Group) -> Cases:
        """Give the models' dimensions, as far as `using` leaves them, and the ranking. A chain counts once."""
        if not kind_provides(models.kind, "surrogate"):
            raise InputError(f"'{models.record['stage']}' holds no surrogates.", ("surrogate",))
        axes = {name: column.values for name, column in models.cases.columns.items()}
        for name, given in self._settings.using.items():
            try:
                axes[name] = _chosen(axes, name, listed(given))
            except InputError as error:
                raise error.under("using", name) from None
        if "round" not in self._settings.using:
            axes.pop("round", None)
        return combine({}, axes | {"ranking": np.array(self._settings.rankings)})

    def _outputs(self, model: Learned, solves: Layout) -> dict[str, Array]:
        """Give the single numbers that both the surrogate and the problem give, as arrays with no rows."""
        parameters = list(self.designs.space.values())
        if set(model["parameters"]) != set(parameters):
            raise InputError(f"The surrogate takes {model['parameters']}, and this stage gives {parameters}.")
        solved = StoredOutputs(solves.variables, solves.coordinates)
        outputs = {
            name: np.zeros(0, dtype) for name, dtype in model["outputs"].items() if solves.open_ended or name in solved
        }
        if not solves.open_ended:
            for name in outputs:
                solved.check(name, "The problem")
        if not outputs:
            raise InputError(
                f"The problem gives none of the surrogate's single-valued outputs: {', '.join(model['outputs'])}.",
                ("problem",),
            )
        self.designs.check_objective(outputs)
        return outputs

    def _identity(self, outputs: Collection[str], surrogates: list[str], solver_family: str) -> dict[str, object]:
        return {
            "version": self.version,
            **identity_of(self._settings, leave_out=COUNTED_OTHERWISE),
            "input surrogate": surrogates,
            **self.shared_identity(solver_family, outputs),
        }

    def _identity_in_release_0_1(self, surrogates: list[str], solver_family: str) -> dict[str, object]:
        settings = self._settings
        return {
            "version": 1,
            "search": [settings.candidates, settings.caution, settings.refine, settings.top],
            "input surrogate": surrogates,
            **self.shared_identity_in_release_0_1(solver_family),
        }


def _chosen(axes: Columns, name: str, values: Sequence[str | int]) -> Array:
    """Give those values of one of the models' dimensions that `using` names, each once."""
    if name not in axes:
        raise InputError(f"The surrogate stage has no dimension '{name}'.{suggestion(name, axes)}")
    present = axes[name].tolist()
    for value in values:
        if value not in present:
            raise InputError(f"It has no {name} {value!r}.{suggestion(value, map(str, present))}")
    return np.array(list(dict.fromkeys(values)))


def _model_case(models: Group, cases: Cases, number: int) -> Values:
    """Give the case of the surrogates' group whose model one of the screen's cases uses."""
    case = {name: value for name, value in cases.one(number).items() if name != "ranking"}
    return case if "round" in case else last_round(models, case)


def _learned_by(models: Group, cases: Cases) -> Learned:
    """Give the models' parameters and outputs. In a group of release 0.1.0 only the models themselves tell."""
    if models.is_expected:
        return models.attributes[LEARNED]
    files = (models.file(model_file(_model_case(models, cases, number))) for number in range(len(cases)))
    trained = next((file for file in files if file.exists()), None)
    if trained is None:
        raise InputError("None of these models was trained.", ("surrogate",))
    if LEARNED in models.attributes:
        return models.attributes[LEARNED]
    surrogate = load_surrogate(trained)
    example = surrogate.model.recipe.example
    return learned(example, surrogate.predict(example).mean)


def _picks_up_to(models: Group, case: Values) -> dict[str, Array]:
    """Give the designs that a chain of active learning has picked up to a round, with their outputs and blank rows."""
    every = models.cases.take(np.arange(models.count))
    tests = [every[name] <= value if name == "round" else every[name] == value for name, value in case.items()]
    numbers = np.flatnonzero(np.all(tests, 0))
    names = [name for name, variable in models.variables.items() if variable.dims[:1] == ("pick",)]
    return {name: np.concatenate(models.arrays[name].read(numbers)) for name in names}
