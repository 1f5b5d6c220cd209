"""Names the kind of a wrong answer from the trace.

On a long trace nearly any value is an earlier one, so fitting a kind is not enough. Each kind gives its evidence: the
log of how much likelier it makes the answer than a guess that has as many variables wrong. The most evidence wins.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property
from itertools import permutations
from math import comb, lgamma, log
from operator import itemgetter
from random import Random

from harness.core import Sample, State, Style
from harness.tasks.diagnosis import Case, Finding, counted
from harness.tasks.statebench.task import StateBench
from harness.tasks.statebench.trace import ADD, COPY, SET, replay

Values = tuple[int, ...]  # of the variables, less the scratch variable
Evidence = tuple[float, Finding]

ENOUGH = log(3)
STRAY = 0.1  # the chance that a wrong variable has nothing to do with the others' mistake
FURTHEST = 4096  # statements from the end, at which a reader may have started or stopped


class TraceCase(Case):
    def __init__(self, task: StateBench, turns: Sequence[Sample], style: Style) -> None:
        super().__init__(task, turns)
        self.words = words = task.wording_for(style)
        self.size, self.scratch = task.values, task.variables
        messages = [words.read_program(turn.program) for turn in turns]
        self.statements = [statement for message in messages for statement in message]
        self.targets = list(map(itemgetter(1), self.statements))
        self.written = list(replay(self.statements, self.size))
        self.variables = sorted({*self.targets} - {self.scratch})
        self.index = {name: variable for variable, name in enumerate(words.names)}
        self.numbers = {value: number for number, value in enumerate(words.values)}
        self.occurred = {words.values[value] for value in {*self.written}}
        self.has_swaps = COPY in map(itemgetter(0), self.statements)
        self.counters = {words.names[target] for operation, target, _ in {*self.statements} if operation == ADD}
        # A model that was right after the last message has that state to go on from.
        self.known = len(self.statements) - len(messages[-1]) if style.ask == "every" else 0

    def pattern(self, given: State, wrong: list[str]) -> Finding:
        # The scratch variable, where it is asked for, only repeats another's mistake.
        wrong = [name for name in wrong if self.index[name] != self.scratch] or wrong
        if outside := [name for name in wrong if given[name] not in self.numbers]:
            name = outside[0]
            if name in self.counters and _is_congruent(given[name], self.gold[name], self.size):
                return Finding("near_miss", name, f"The sum was not taken modulo {self.size}.")
            return Finding("invented", name, f"No variable can hold {given[name]}.")
        fits = [*self._whole_answer(given, wrong), *self._moved(given, wrong), *self._near_miss(given, wrong)]
        # Swaps pass every value through every variable, so there one variable's past is the last resort.
        if not (self.has_swaps and any(evidence >= ENOUGH for evidence, _ in fits)):
            fits += self._earlier_values(given, wrong)
        if fits and (best := max(fits, key=itemgetter(0)))[0] >= ENOUGH:
            return best[1]
        if new := [name for name in wrong if given[name] not in self.occurred]:
            return Finding("invented", new[0], f"No variable ever held {given[new[0]]}.")
        return Finding("other", wrong[0], "")

    def guess(self, given: State, random: Random) -> State:
        """It has the same variables wrong, and any values for them."""
        return given | {name: random.choice(self.words.values) for name in self.wrong(given) or self.gold}

    def deciding(self, name: str) -> list[str]:
        source, chain = self.index[name], []
        for statement in reversed(self.statements):
            operation, target, operand = statement
            if target == source:
                chain.append(statement)
                if operation == SET:
                    break
                source = operand if operation == COPY else source
        return [self.words.statements[statement] for statement in reversed(chain)]

    def _whole_answer(self, given: State, wrong: list[str]) -> Iterator[Evidence]:
        """It is just what comes of one fault in reading the trace."""
        values = tuple(self.numbers.get(given.get(self.words.names[variable], ""), -1) for variable in self.variables)
        if (found := self._misreadings.get(values)) and self.index[wrong[0]] != self.scratch:
            rarity, mistake, how = found
            name, why = wrong[0], f"The whole answer is what comes of {how}."
            if not (self.has_swaps or self.counters) and (past := self._pasts[name].get(given[name])):
                why = f"{_age(past[1])} {why}"
            yield self._rarity_of_guess(len(wrong)) - log(rarity), Finding(mistake, name, why)

    def _moved(self, given: State, wrong: list[str]) -> Iterator[Evidence]:
        count = len(wrong)
        if finding := self.misplaced(given, wrong):
            yield count * log(self.size - 1) - lgamma(count + 1), finding
            if self._busy >= {self.index[name] for name in wrong}:
                yield self._rarity_of_guess(count) - lgamma(len(self._busy) + 1), finding
        elif finding := self.duplicated(given, wrong):
            held = {value for name, value in given.items() if name not in wrong}
            lost, chances = {self.gold[name] for name in wrong}, []
            for value in map(given.__getitem__, wrong):
                pools = (held, 0.6), (lost, 0.2), (self.occurred, 0.2)
                chances.append(sum(share / len(pool) for pool, share in pools if value in pool))
                held.add(value)
            # Sums copy nothing, so there two equal values are more often luck.
            yield self._evidence(chances) - ENOUGH * bool(self.counters), finding

    def _near_miss(self, given: State, wrong: list[str]) -> Iterator[Evidence]:
        off = {name: (self.numbers[given[name]] - self.numbers[self.gold[name]]) % self.size for name in wrong}
        if counters := [name for name in wrong if name in self.counters]:
            spreads = _spreads(self.size)
            evidence, spread = max(
                (self._evidence(spread[off[name]] * (name in counters) for name in wrong), spread) for spread in spreads
            )
            name = max(counters, key=lambda name: spread[off[name]])
            gap = min(off[name], self.size - off[name])
            why = f"It is {gap} too {'many' if gap == off[name] else 'few'}."
            yield evidence, Finding("near_miss", name, why)

    def _earlier_values(self, given: State, wrong: list[str]) -> Iterator[Evidence]:
        found = {name: self._pasts[name].get(given[name], (0.0, 0)) for name in wrong}
        if found[name := max(wrong, key=found.__getitem__)][0]:
            yield self._evidence(chance for chance, _ in found.values()), Finding("stale", name, _age(found[name][1]))

    def _evidence(self, chances: Iterable[float]) -> float:
        return sum(log(STRAY + (1 - STRAY) * chance * (self.size - 1)) for chance in chances)

    def _rarity_of_guess(self, wrong: int) -> float:
        """The log of one over the chance of one answer with so many variables wrong."""
        return log(len(self.gold) * comb(len(self.gold), wrong)) + wrong * log(self.size - 1)

    @cached_property
    def _busy(self) -> set[int]:
        """The variables that the last half writes."""
        return {*self.targets[len(self.targets) // 2 :]} - {self.scratch}

    @cached_property
    def _pasts(self) -> dict[str, dict[str, tuple[float, int]]]:
        """For each variable's earlier values: the chance that a stale answer is that one, and its age in updates."""
        ends: list[dict[int, int]] = [{} for _ in self.index]  # where each value was overwritten, the latest last
        state: dict[int, int] = {}
        first: dict[int, int] = {}
        for position, (target, value) in enumerate(zip(self.targets, self.written, strict=True)):
            if (old := state.get(target, value)) != value:
                ends[target].pop(old, None)
                ends[target][old] = position
            first.setdefault(target, value)
            state[target] = value
        pasts: dict[str, dict[str, tuple[float, int]]] = {name: {} for name in self.gold}
        for name, past in pasts.items():
            variable = self.index[name]
            ends[variable].pop(state[variable], None)
            for rank, (value, end) in enumerate(reversed(ends[variable].items()), 1):
                # The latest is likeliest, and so is the first.
                chance = (1 / (rank * (rank + 1)) + (value == first[variable]) + 1 / len(ends[variable])) / 3
                past[self.words.values[value]] = chance, len(self.targets) - end
        return pasts

    @cached_property
    def _misreadings(self) -> dict[Values, tuple[int, str, str]]:
        """For each answer: one over its chance among readers with its fault, the kind, and the fault in words."""
        starts, copies = self._read_backwards()
        found = [
            (4 * rank * (rank + 1), values, "stale", f"stopping {counted(left, 'update')} early")
            for rank, (values, left) in enumerate(self._early_stops().items(), 1)
        ]
        for rank, (values, read) in enumerate(starts.items(), 1):
            rarity = 2 * min(rank * (rank + 1), len(starts))
            found.append((rarity, values, "stale", f"losing all but the last {counted(read, 'update')}"))
        for values, left in copies.items():
            how = f"running a swap as a copy, {counted(left, 'update')} before the end"
            found.append((len(copies), values, "duplicated", how))
        return {values: (rarity, mistake, how) for rarity, values, mistake, how in sorted(found, reverse=True)}

    def _early_stops(self) -> dict[Values, int]:
        """The states before the last, the latest first, each with the updates that follow it."""
        end = len(self.statements)
        start = max(end - FURTHEST, self.known)
        state, states = self._state_at(start), []
        for position in range(start, end):
            operation, target, operand = self.statements[position]
            if target != self.scratch:
                if (operation, operand) != (COPY, self.scratch):  # Half a swap is a copy.
                    states.append((tuple(map(state.__getitem__, self.variables)), end - position))
                state[target] = self.written[position]
        stops: dict[Values, int] = {}
        for values, left in reversed(states):
            stops.setdefault(values, left)
        return stops

    def _read_backwards(self) -> tuple[dict[Values, int], dict[Values, int]]:
        """The answers of two readers, each with the updates that follow its fault.

        One goes on from the first values with only the last updates. One runs a swap as a copy, and a reset hides it.
        """
        start, end, final = self._state_at(self.known), len(self.statements), self._state_at(len(self.statements))
        values, right = [start[variable] for variable in self.variables], [final[v] for v in self.variables]
        heirs = {variable: [at] for at, variable in enumerate(self.variables)}  # whose answer each variable now decides
        starts, copies = {tuple(values): 0}, dict[Values, int]()
        for position in reversed(range(max(end - FURTHEST, self.known), end)):
            operation, target, operand = self.statements[position]
            if (operation, operand) == (COPY, self.scratch):
                for one, other in permutations((position, position - 1)):
                    if self.targets[one] in heirs and self.targets[other] not in heirs:
                        changed = right.copy()
                        changed[heirs[self.targets[one]][0]] = self.written[other]
                        copies.setdefault(tuple(changed), end - position - 1)
            if not (places := heirs.get(target)):
                continue
            if operation != ADD:
                del heirs[target]
                if operation == COPY:
                    heirs.setdefault(operand, []).extend(places)
                operand = (start[operand] if operation == COPY else operand) - start[target]
            for at in places:
                values[at] = (values[at] + operand) % self.size
            starts.setdefault(tuple(values), end - position)
        return starts, copies

    def _state_at(self, position: int) -> dict[int, int]:
        """A variable that is not yet written has its first value."""
        first = dict(zip(reversed(self.targets), reversed(self.written), strict=True))
        return first | dict(zip(self.targets[:position], self.written, strict=False))


def _age(updates: int) -> str:
    return f"Its value was overwritten {counted(updates, 'update')} before the end."


def _is_congruent(given: str, right: str, size: int) -> bool:
    return given.isdecimal() and len(given) < 20 and right == str(int(given) % size)


@cache
def _spreads(size: int) -> list[list[float]]:
    """The chance of each difference from the right sum, after few slips or many: in the units, or in the tens too."""
    units = [min(off, size - off) for off in range(size)]
    digits = [min(abs(tens) + units[(off - 10 * tens) % size] for tens in range(-5, 6)) for off in range(size)]
    weights = [[0.0] + [decay**n for n in slips[1:]] for slips in (units, digits) for decay in (0.15, 0.4, 0.65)]
    return [[weight / total for weight in row] for row in weights for total in [sum(row)]]
