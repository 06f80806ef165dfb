"""The light that each place, and the whole sample, has received."""

from collections import defaultdict
from collections.abc import Mapping

from ..errors import InterlockError
from ..plan import DoseBudget

_ROUNDING = 1 + 1e-9


class DoseLedger:
    def __init__(self, budget: DoseBudget, earlier_mj: Mapping[int, float] | None = None) -> None:
        self._budget = budget
        self.tile_mj = defaultdict(float, earlier_mj or {})
        self.total_mj = sum(self.tile_mj.values())

    def excess(self, tile_mj: float, total_mj: float) -> str | None:
        """Says which budget these doses would break, if any."""
        for key, dose in (("tile_mj", tile_mj), ("total_mj", total_mj)):
            if (limit := getattr(self._budget, key)) and dose > limit * _ROUNDING:
                return f"the dose would reach {dose:.4g} mJ; dose_budget.{key} is {limit:g}"
        return None

    def allow(self, tile: int, dose_mj: float) -> None:
        """Raises if one more exposure of `tile` would break the budget."""
        if excess := self.excess(self.tile_mj[tile] + dose_mj, self.total_mj + dose_mj):
            raise InterlockError(f"tile {tile} was not exposed: {excess}")

    def add(self, tile: int, dose_mj: float) -> None:
        self.tile_mj[tile] += dose_mj
        self.total_mj += dose_mj
