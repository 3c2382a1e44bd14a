"""A cached property for objects that threads work on side by side."""

import functools
from threading import RLock
from typing import TYPE_CHECKING, Any

_computing: dict[tuple[int, str], Any] = {}

if TYPE_CHECKING:
    cached_property = functools.cached_property
else:

    class cached_property(functools.cached_property):
        """Computed once for each instance.

        In Python 3.11 the standard one makes all instances take turns. Later ones have no lock,
        so that threads which share an instance each compute it.
        """

        def __get__(self, instance: Any, owner: type | None = None) -> Any:
            if instance is None:
                return self
            known, key = instance.__dict__, (id(instance), self.attrname)
            with _computing.setdefault(key, RLock()):
                try:
                    if self.attrname not in known:
                        known[self.attrname] = self.func(instance)
                finally:
                    _computing.pop(key, None)
            return known[self.attrname]
