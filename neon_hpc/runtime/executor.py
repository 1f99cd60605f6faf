"""The interface between a run and whatever computes its cases."""

from abc import ABC, abstractmethod

from neon_hpc.runtime.work import Work

STEP_SECONDS = 0.1


class Executor(ABC):
    """Computes the cases of all work that it is given: on Ray (`Scheduler`), or in this process (`InlineExecutor`)."""

    @abstractmethod
    def add(self, work: Work) -> None:
        """Take on a stage's work, with all its queues."""

    @abstractmethod
    def step(self) -> list[Work]:
        """Compute for about `STEP_SECONDS`, and hand the results to their work.

        Returns:
            The work that has finished, each once. The caller closes it.

        Raises:
            RunError: If the run cannot go on.
            KeyboardInterrupt: If the user has broken off a case. All that had finished is with its work.
        """

    @abstractmethod
    def close(self) -> None:
        """Stop all tasks and give back what they held. Cases that are under way stay pending."""
