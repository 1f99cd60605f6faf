"""What the stages that choose their own solves share."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import astuple

import numpy as np
from typing_extensions import override

from neon_hpc.arrays import Array
from neon_hpc.errors import InputError
from neon_hpc.runtime.resources import Request
from neon_hpc.runtime.task import Task
from neon_hpc.stages.base import Input, Stage, done_cases
from neon_hpc.stages.choosing.chains import Asked, Chain, Chains
from neon_hpc.stages.choosing.earlier import RestingOnSolves
from neon_hpc.stages.choosing.on_demand import OnDemandSweep, compact
from neon_hpc.stages.choosing.sweeps import DesignSweeps
from neon_hpc.stages.entry import Entry
from neon_hpc.stages.resources import Resources
from neon_hpc.stages.sweep.settings import MAX_CASES
from neon_hpc.stages.task import Destination
from neon_hpc.store.group import Group
from neon_hpc.store.layout import BOOKKEEPING, Layout
from neon_hpc.store.migration import EarlierIdentity
from neon_hpc.store.root import Store
from neon_hpc.surrogates.labels import Columns
from neon_hpc.text.formulas import Formula

# Gives an identity of a stage from the family of its solves.
IdentityOnSolver = Callable[[str], dict[str, object]]


class ChoosingStage(Stage):
    """A stage whose cases belong to chains, which have designs solved as they go. The solves have a group of their own.

    Args:
        entry: Its entry in the campaign file.
        count: The number of its cases, as far as that is known.
        sweeps: Its designs and the sweep that solves them.
        resources: What each worker gets that does the stage's own task, and not a solve.
        inputs: The stages that it reads.

    Attributes:
        designs: What it may choose.
        solver: The sweep whose problem, resources and group serve its solves.
    """

    def __init__(
        self, entry: Entry, count: int, sweeps: DesignSweeps, resources: Resources, inputs: Mapping[str, Input]
    ) -> None:
        super().__init__(entry, count, resources=resources, inputs=inputs)
        solver = sweeps.solver
        if resources.pool and solver.pool and resources.pool != solver.pool:
            raise InputError(
                "A stage runs in one pool. Choose one whose nodes serve both kinds of work.", ("resources", "pool")
            )
        self.designs = sweeps.designs
        self.solver = solver
        self.files = solver.files
        self.problem = solver.problem
        self.pool = solver.pool or resources.pool
        solve = solver.request
        # With a solve's memory, a worker of the stage's own task can take solves in turn, if it has as many cores.
        share_of_cores = min(resources.cpus / solve.capacity.cpus, 1)
        self._task_request = resources.request(solve.capacity.memory * share_of_cores)
        cpus, gpus, memory = map(max, astuple(self._task_request.capacity), astuple(solve.capacity))
        self.request = Request(cpus=cpus, gpus=gpus, expected_memory=memory)
        self._retries_failed = False

    @property
    @override
    def requests(self) -> list[Request]:
        return [self._task_request, self.solver.request]

    @property
    @override
    def limit_keys(self) -> set[str]:
        return {*self.limits, *self.solver.limits}

    @property
    @override
    def groups(self) -> dict[str, dict[str, float]]:
        return {
            self.name: {"cases": self.count, "cores": self._task_request.capacity.cpus},
            self.solver.name: {"cases": 0, "cores": self.solver.request.capacity.cpus},
        }

    @override
    def install(self, store: Store, layout: Layout, *, retry_failed: bool) -> Group:
        group = super().install(store, layout, retry_failed=retry_failed)
        self._retries_failed = retry_failed
        # A finished stage runs no chains, and may have come back from aside since its solves were last gathered.
        done = done_cases(group)
        compact(store, self.solver, self.rows_asked_for(group, done) if len(done) == group.count else None)
        return group

    @override
    def to_do_again(self, group: Group, retry_failed: bool) -> Array:
        """Add the cases with a failed solve that is retried, and their later rounds, which may come out otherwise."""
        lost = super().to_do_again(group, retry_failed)
        if not retry_failed:
            return lost
        has_failure = group.arrays["failed_solves"].read(np.arange(group.count)) > 0
        by_chain = has_failure.reshape(-1, self.cases_per_chain)
        return np.union1d(lost, np.flatnonzero(np.logical_or.accumulate(by_chain, 1)))

    @property
    def cases_per_chain(self) -> int:
        """How many cases in a row belong to one chain."""
        return 1

    def rows_asked_for(self, group: Group, numbers: Array) -> Columns:
        """Give the solves that some of a group's cases have asked for."""
        stored = {name: group.arrays[name].read(numbers).ravel() for name in self.designs.space.names}
        return self.designs.space.rows(self.designs.tidied(stored))

    def shared_identity(self, solver_family: str, outputs: Collection[str]) -> dict[str, object]:
        """Give the part of an identity that counts the solver, the designs, and the formulas behind these outputs."""
        formulas = self._formulas()
        needed = set(outputs)
        for name in reversed(formulas):  # each may build on those before it
            if name in needed:
                needed |= Formula(formulas[name]).sources
        return {
            "problem": [solver_family, {name: formula for name, formula in formulas.items() if name in needed}],
            "order of the parameters": self.designs.space.names,
            **self.designs.identity(),
        }

    def shared_identity_in_release_0_1(self, solver_family: str) -> dict[str, object]:
        """Give what release 0.1.0 had in the place of `shared_identity`."""
        return {"problem": [solver_family, self._formulas()], **self.designs.identity()}

    def on_each_solver(self, store: Store, solves: Layout, identity_on: IdentityOnSolver) -> list[EarlierIdentity]:
        """Give one form of the stage's identity for each family that its solves have or had."""
        return [
            RestingOnSolves(
                identity_on(family),
                store=store,
                solves=solves,
                solver_family=family,
                design_parameters=self.designs.space.names,
                rows_asked_for=self.rows_asked_for,
            )
            for family in solves.families
        ]

    def check_names(self, reserved: Iterable[str], outputs: Iterable[str]) -> None:
        """Refuse a parameter or an output that has the name of one of the group's own dimensions or variables."""
        if clashes := {*self.designs.space.values(), *outputs} & {*reserved, *BOOKKEEPING}:
            raise InputError(f"This stage's results use the name '{min(clashes)}' for something else. Rename yours.")

    def check_solves(self, designs: int) -> None:
        """Refuse so many designs if they make more solves than a group can hold."""
        solves = designs * self.designs.space.rows_per_design
        if solves > MAX_CASES:
            raise InputError(f"This makes {solves:,} solves, and a stage may have {MAX_CASES:,}.")

    def work_of_chains(
        self,
        store: Store,
        group: Group,
        task: Task[tuple[Destination, Asked]],
        chains: Iterable[tuple[Array, Chain]],
        *,
        most_designs: int,
        wanted: Columns,
    ) -> Chains:
        """Give the work that runs chains.

        Args:
            store: The store, in which the group of solves is made anew.
            group: The stage's group.
            task: What a worker does with a chain's request.
            chains: The numbers of each chain's cases, with the chain.
            most_designs: The most designs that all chains together ask to have solved.
            wanted: The outputs that chains are given, as arrays of their type and shape with no rows.
        """
        capacity = most_designs * self.designs.space.rows_per_design
        solves = OnDemandSweep(store, self.solver, capacity, wanted, retry_failed=self._retries_failed)
        return Chains(group, task, self._task_request, self.limits, solves, chains)

    def _formulas(self) -> dict[str, str]:
        return {name: str(variable.formula) for name, variable in self.solver.derived.variables.items()}
