"""The queries that one call may still make under the user's ``max_queries``."""

from eermstat.rules.blackbox.black_box import BlackBox, BlackBoxError


class QueryAllowance:
    """It shrinks as the black box is asked. With no ``cap``, it grants whatever is wanted."""

    def __init__(self, black_box: BlackBox, cap: int | None, spent: int) -> None:
        self._black_box = black_box
        self._cap = cap
        self._start = black_box.queries - spent

    @property
    def spent(self) -> int:
        return self._black_box.queries - self._start

    def share(self, wanted: int, among: int = 1, refunded: int = 0) -> int:
        """The queries for each of several takers, if each wants so many, as if some were ``refunded``."""
        return (
            wanted if self._cap is None else min(wanted, (self._cap - self.spent + refunded) // max(among, 1))
        )

    def require(self, queries: int, purpose: str) -> None:
        if self._cap is not None and self.share(queries) < queries:
            raise BlackBoxError(
                f"only {self._cap - self.spent} of max_queries={self._cap} are left, and {queries} are needed for "
                f"{purpose}. Raise the cap, or give explain a max_queries of its own so that each row takes less."
            )
