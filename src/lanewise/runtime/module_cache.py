"""Finds a module by its key: in this process, on disk, or from the compiler.

Several modules may share a key, and differ in their guards: they are the size classes of one piece
of work. A key covers the work, the target and Lanewise's own source, so no entry can be stale.
"""

from __future__ import annotations

import pickle
import threading
import zlib
from array import array
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, TypeAlias
from weakref import WeakValueDictionary

from lanewise.errors import ShapeError
from lanewise.runtime import disk_cache
from lanewise.runtime.cache_keys import key_of
from lanewise.runtime.counters import totals
from lanewise.runtime.executable import Code, Executable
from lanewise.runtime.module import Choice, Header, Module, Op
from lanewise.runtime.plan import bind
from lanewise.runtime.run import number_in
from lanewise.targets.cpu import native

Numbers: TypeAlias = Sequence[int | float]
CaseCompiler: TypeAlias = Callable[[Choice, Numbers], Module]

_families: WeakValueDictionary[tuple[str, str], Family] = WeakValueDictionary()
_recent: deque[Family] = deque(maxlen=128)  # kept though no function holds them


def fetch(key: str) -> Any:
    """What `store` has saved under a key from `key_of`, or None."""
    data = disk_cache.read(key)
    return None if data is None else pickle.loads(zlib.decompress(data))


def store(key: str, item: Any) -> None:
    """What holds a function with no name cannot be saved, and is compiled in each process."""
    with suppress(pickle.PicklingError, AttributeError):
        disk_cache.write(key, zlib.compress(pickle.dumps(item, pickle.HIGHEST_PROTOCOL), 1))


class Family:
    """The modules of one key. `foreign` is what the key knows only by its identity."""

    def __init__(
        self, key: str, device: str, foreign: Sequence[Any], compile_case: CaseCompiler
    ) -> None:
        self.key, self._device = key, device
        self._foreign, self._compile_case = foreign, compile_case
        self.is_portable = not foreign
        self._members: list[Executable] = []
        self._entries = 0  # on disk, that have been read or written

    @classmethod
    def of(cls, key: str, device: str, *arguments: Any) -> Any:
        family = _families.get((key, device))
        if family is None:
            family = _families[key, device] = cls(key, device, *arguments)
            _recent.append(family)
        return family

    def find(self, numbers: Numbers) -> Executable | None:
        """The member whose guards hold, if one has been compiled."""
        for member in self._candidates():
            if bind(member, numbers, range(len(member.module.outputs))):
                totals.cache_hits += len(member.module.kernels) * (self._device == "cpu")
                return member
        return None

    def add(self, module: Module) -> Executable:
        if self.is_portable:
            store(self._entry(), module)
            self._entries += 1
        return self._load(module)

    def member_for(self, module: Module) -> Executable:
        """For a module that has no guards, and is kept elsewhere."""
        return self._members[0] if self._members else self._load(module)

    def _entry(self) -> str:
        return key_of(self.key, self._entries)

    def _candidates(self) -> Iterator[Executable]:
        yield from tuple(self._members)
        while self.is_portable and (module := fetch(self._entry())) is not None:
            self._entries += 1
            yield self._load(module)

    def _load(self, module: Module) -> Executable:
        executable = load(module, self._device, self._compile_case)
        self._members.append(executable)
        return executable


def load(module: Module, device: str, compile_case: CaseCompiler) -> Executable:
    """Make a module callable. `compile_case` is asked for each size class that no cache has."""
    choices = [
        _Cases.of(choice.key, device, choice.task.foreign, compile_case, choice).chain
        for choice in module.choices
    ]
    return Executable(module, device, choices)


class _Cases(Family):
    def __init__(
        self, key: str, device: str, foreign: Any, compile_case: CaseCompiler, choice: Choice
    ) -> None:
        super().__init__(key, device, foreign, compile_case)
        self._choice, self.chain = choice, _Chain(self)

    def case_for(self, words: Sequence[int]) -> Executable:
        numbers = [*map(number_in, words, [*self._choice.task.kinds, int])]
        found = self.find(numbers)
        if found is None:
            found = self.add(self._compile_case(self._choice, numbers))
            if bind(found, numbers) is None:  # its own sizes have wrapped
                raise ShapeError("the tensors have too many elements to loop over")
        return found


class _Chain(Code):
    """The cases that the runner tries, each going on to the next if a guard fails.

    After the last it comes here, and asks for one more.
    """

    _HEAD = 8

    def __init__(self, cases: _Cases) -> None:
        identify = Op.MULTIPLY_ADD, Header.OWNER, Header.ONE, Header.ONE, 0, Header.ZERO
        super().__init__(array("q", [*identify, Op.ASK, 0, Op.GO_TO, 0]).tobytes())
        self.words[self._HEAD + 1], self.entry = self.address, self.address_of(self._HEAD)
        self._cases = cases
        self._linked: dict[Executable, Executable] = {}

    def add(self, words: Sequence[int]) -> int:
        """Returns where the case for these parameters starts."""
        found = self._cases.case_for(words)
        with native.LOCK:
            if found not in self._linked:
                case = found.before(self.words[self._HEAD + 1])
                self._linked[found] = case
                _fence()
                self.words[self._HEAD + 1] = case.address
        return self._linked[found].address


def _fence() -> None:
    """Runners hold no lock. They must see all of a case if they see its address, also on Arm."""
    lock = threading.Lock()
    for _ in range(2):  # a release and then an acquire
        with lock:
            pass
