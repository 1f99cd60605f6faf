"""The driver's account of the places in shards that workers hold."""

from collections.abc import Collection, Iterable

from neon_hpc.arrays import Array
from neon_hpc.store.group import Group
from neon_hpc.store.packed import PackedArray
from neon_hpc.store.shards import Loan, ShardPlace


class Loans:
    """The latest place that was lent for each case and bulky output of a group.

    A case whose worker is lost is simply lent a new place. The one that it had is forgotten, and so never used again.

    Attributes:
        outputs: The arrays that have places to lend, by their names.
    """

    def __init__(self, group: Group) -> None:
        self.outputs = {name: array for name, array in group.arrays.items() if isinstance(array, PackedArray)}
        self._lent: dict[str, dict[int, ShardPlace]] = {name: {} for name in self.outputs}

    def lend(self, output: str, numbers: Array) -> Loan:
        """Give a worker places for one output of these cases."""
        loan = self.outputs[output].lend(numbers)
        self._lent[output].update(loan.places)
        return loan

    def redeem(self, numbers: Array, stored: Collection[str]) -> dict[str, list[ShardPlace]] | None:
        """End the loans for cases that are done, and give the places of the outputs that their worker has `stored`.

        None means that the worker had its places in an earlier group, so that its values are not in this one.
        """
        places = {name: list(self._recall(name, numbers.tolist()).values()) for name in stored}
        self.take_back(numbers)
        return places if all(len(filled) == len(numbers) for filled in places.values()) else None

    def take_back(self, numbers: Array) -> None:
        """Free the places of cases that their worker has handed back."""
        for name, array in self.outputs.items():
            array.take_back(self._recall(name, numbers.tolist()))

    def write_off(self, numbers: Collection[int]) -> None:
        """Forget the places of failed cases. A process that passed its time may yet write to one."""
        for name in self.outputs:
            self._recall(name, numbers)

    def _recall(self, output: str, numbers: Iterable[int]) -> dict[int, ShardPlace]:
        lent = self._lent.get(output, {})
        return {number: lent.pop(number) for number in numbers if number in lent}
