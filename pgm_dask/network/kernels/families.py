"""Counts of families of variables, and the search over variable orders that calls for them a million times.

The two share a file because the search's machine code contains the counter's.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import intrinsic

from pgm_dask.core.arrays import Bools, Codes, Ints
from pgm_dask.core.jit import inlined, inner, scratch_kernel

CHUNK = 2048  # rows whose cell numbers stay in the first-level cache
BIT_CELLS, BIT_MEMBERS = 2048, 11  # the largest table that is counted from bitmaps
_NEW_CONJUNCTIONS = 200  # each costs a pass over rows / 64 words; for more, a pass over the rows is cheaper
_PERTURBATION_LENGTH = 6
_PATIENCE = 256  # perturbations in a row that gain nothing; one for each variable, if that is more
_IMPOSSIBLE = -(2**50)


class Rows(NamedTuple):
    """A range of coded rows. A few-valued variable also has bitmaps: "observed", then each state from 1 on."""

    codes: Codes
    first: int
    last: int
    sizes: Ints
    has_nulls: Bools
    bits: Ints  # (bitmaps, words) uint64; the first BIT_MEMBERS are scratch
    bitmaps: Ints  # each variable's bitmap 0, or -1
    hashes: Ints  # a random word for each bitmap; a conjunction's key is the sum of its bitmaps'
    conjunctions: Ints  # (2^k, 2) key, rows; a new entry overwrites an old one
    keys: Ints  # (CHUNK,) uint32; this and the rest are scratch
    cells: Ints  # (BIT_CELLS,)
    paths: Ints  # (2, BIT_MEMBERS)


@intrinsic  # type: ignore[untyped-decorator]
def _popcount(context: Any, word: Any) -> Any:
    return word(word), lambda context, builder, signature, args: builder.ctpop(args[0])


@inlined
def _count_conjunction(rows: Rows, members: Ints, cell: int, cells: int) -> int:
    """Rows in all of a cell's bitmaps. Scratch bitmap d keeps the AND of the first d + 1 for the next cell."""
    bits, path, built, depth = rows.bits, rows.paths[0], rows.paths[1], 0
    for member in members:
        cells //= rows.sizes[member]
        state, cell = cell // cells, cell % cells
        if state or rows.has_nulls[member]:
            path[depth], depth = rows.bitmaps[member] + state, depth + 1
    if not depth:
        return rows.last - rows.first
    for step in range(depth - 1):
        if built[step] != path[step]:
            built[step], built[step + 1] = path[step], -1
            before, bitmap, after = bits[step - 1 if step > 1 else path[0]], bits[path[step]], bits[step]
            for word in range(len(bitmap) if step else 0):
                after[word] = before[word] & bitmap[word]
    before, bitmap, found = bits[depth - 2 if depth > 2 else path[0]], bits[path[depth - 1]], np.uint64(0)
    for word in range(len(bitmap)):
        found += _popcount(before[word] & bitmap[word])
    return int(np.int64(found))


@inlined
def _count_by_bits(rows: Rows, members: Ints, out: Ints) -> None:
    """Reads state 0 as "any state", counts those conjunctions, and subtracts to get state 0 back.

    A cell with an "any" belongs to a smaller family too, so it is usually in the cache: a new family of binary
    variables needs just one new count.
    """
    table, cache, cells = rows.cells, rows.conjunctions, 1
    table[0] = 1
    for member in members:
        size, bitmap = rows.sizes[member], rows.bitmaps[member]
        for cell in range(cells - 1, -1, -1):
            key = table[cell]
            for state in range(size):
                table[cell * size + state] = key + rows.hashes[bitmap + state] * (state > 0 or rows.has_nulls[member])
        cells *= size
    for cell in range(cells):
        key, slot = table[cell], table[cell] & (len(cache) - 1)
        if cache[slot, 0] != key:
            cache[slot, 0], cache[slot, 1] = key, _count_conjunction(rows, members, cell, cells)
        table[cell] = cache[slot, 1]
    span = cells
    for member in members:
        stride = span // rows.sizes[member]
        for start in range(0, cells, span):
            for other in range(start + stride, start + span, stride):
                for offset in range(stride):
                    table[np.uint32(start + offset)] -= table[np.uint32(other + offset)]
        span = stride
    for cell in range(cells):
        out[cell] += table[cell]


@inlined
def _count_by_rows(rows: Rows, members: Ints, cells: int, out: Ints) -> None:
    beyond = np.uint32(cells)
    for first in range(rows.first, rows.last, CHUNK):
        keys = rows.keys[: rows.last - first]
        for row in range(len(keys)):
            keys[row] = 0
        for member in members:
            codes, size = rows.codes[member][first:], np.uint32(rows.sizes[member])
            for row in range(len(keys)):  # a null sends the key beyond the table, where it stays
                key = min(np.uint32(keys[row] * size + codes[row]), beyond)
                keys[row] = beyond if codes[row] == size else key
        for key in keys:
            if key < beyond:
                out[key] += 1


@inner
def _count(rows: Rows, members: Ints, out: Ints) -> int:
    """Adds the table over `members`, last one fastest, from the rows that have them all. Returns its length."""
    cells, new, by_bits = 1, 1, len(members) <= BIT_MEMBERS
    for member in members:
        cells *= rows.sizes[member]
        new *= rows.sizes[member] - 1 + rows.has_nulls[member]
        by_bits &= rows.bitmaps[member] >= 0
    if by_bits and cells <= BIT_CELLS and new <= _NEW_CONJUNCTIONS:
        _count_by_bits(rows, members, out)
    else:
        _count_by_rows(rows, members, cells, out)
    return cells


@scratch_kernel
def count_families(rows: Rows, members: Ints, starts: Ints, out: Ints) -> None:
    """Adds the table over members[starts[f] : starts[f + 1]] for each family f, end to end in `out`."""
    filled = 0
    for family in range(len(starts) - 1):
        filled += _count(rows, members[starts[family] : starts[family + 1]], out[filled:])


class Scorer(NamedTuple):
    """Scores are fixed-point integers, so graphs of one equivalence class tie exactly."""

    rows: Rows  # without nulls
    n_log_n: Ints  # by count
    cell_penalty: int
    max_cells: int
    max_parents: int
    hashes: Ints  # a random word for each variable; a set's key is the XOR of its members'
    set_cache: Ints  # (2^k, 2) key, value; a new entry overwrites an old one
    table: Ints  # zeroed scratch
    members: Ints  # scratch
    work: Ints  # (1,) families looked at, plus cells counted: a clock that reads the same on every machine


class Candidates(NamedTuple):
    """Bit j of a variable's masks stands for its candidate parent `parents[variable, j]`."""

    parents: Ints  # (variables, 63)
    required: Ints  # masks
    link_starts: Ints  # the links of v are links[link_starts[v] : link_starts[v + 1]]
    links: Ints  # (links, 3): a variable u, u's bit in v's masks, v's bit in u's; either bit may be 0
    choice_cache: Ints  # (2^k, 4) variable, mask allowed, score, mask chosen


@inner
def _mix(word: int) -> int:
    """SplitMix64's finaliser, kept non-negative."""
    z = np.uint64(word) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return int(np.int64((z ^ (z >> np.uint64(31))) >> np.uint64(1)))


@inlined
def _set_score(scorer: Scorer, length: int, key: int) -> int:
    """BIC of the joint table over scorer.members[:length], up to a constant."""
    slot = key & (len(scorer.set_cache) - 1)
    if scorer.set_cache[slot, 0] != key:
        cells = _count(scorer.rows, scorer.members[:length], scorer.table)
        score = -cells * scorer.cell_penalty
        scorer.work[0] += cells
        for cell in range(cells):
            score += scorer.n_log_n[scorer.table[cell]]
            scorer.table[cell] = 0
        scorer.set_cache[slot, 0], scorer.set_cache[slot, 1] = key, score
    return int(scorer.set_cache[slot, 1])


@inner
def _family_score(scorer: Scorer, candidates: Candidates, child: int, mask: int, to_beat: int) -> int:
    length, key, cells, rest = 0, 0, float(scorer.rows.sizes[child]), mask
    while rest:
        parent = candidates.parents[child, _popcount((rest & -rest) - 1)]
        scorer.members[length], key, cells = parent, key ^ scorer.hashes[parent], cells * scorer.rows.sizes[parent]
        length, rest = length + 1, rest & (rest - 1)
    if mask != candidates.required[child] and (cells > scorer.max_cells or length > scorer.max_parents):
        return _IMPOSSIBLE
    if -(cells - cells / scorer.rows.sizes[child]) * scorer.cell_penalty < to_beat:  # even a perfect fit would lose
        return _IMPOSSIBLE
    scorer.members[length] = child
    scorer.work[0] += 1
    score = 0 if length else scorer.n_log_n[-1] - scorer.cell_penalty
    for with_child in range(length == 0, 2):  # the family's, less the parents'
        score = _set_score(scorer, length + with_child, key ^ scorer.hashes[child] * with_child) - score
    return score


@inner
def _choose(scorer: Scorer, candidates: Candidates, child: int, allowed: int) -> tuple[int, int]:
    """The score and mask of the child's parents among those allowed: grow while that gains, then shrink."""
    required, cache = candidates.required[child], candidates.choice_cache
    if required & ~allowed:
        return _IMPOSSIBLE, required
    slot = _mix(allowed ^ scorer.hashes[child]) & (len(cache) - 1)
    if cache[slot, 0] != child or cache[slot, 1] != allowed:
        chosen, score = required, _family_score(scorer, candidates, child, required, 16 * _IMPOSSIBLE)
        for phase in range(2):
            before = -1
            while before != chosen:
                before = chosen
                options = before & ~required if phase else allowed & ~before
                while options:
                    trial = before ^ (options & -options)
                    trial_score = _family_score(scorer, candidates, child, trial, score)
                    if trial_score > score - phase:  # a parent that adds nothing goes
                        chosen, score = trial, trial_score
                    options &= options - 1
        cache[slot, 0], cache[slot, 1], cache[slot, 2], cache[slot, 3] = child, allowed, score, chosen
    return cache[slot, 2], cache[slot, 3]


# The search's state is one (5, variables) array, so that it is saved and restored whole.
ORDER, POSITION, ALLOWED, CHOSEN, SCORE = range(5)


@inlined
def _allow(scorer: Scorer, candidates: Candidates, state: Ints, child: int, allowed: int) -> bool:
    """Whether the child's parents changed."""
    before = state[CHOSEN, child]
    state[ALLOWED, child] = allowed
    state[SCORE, child], state[CHOSEN, child] = _choose(scorer, candidates, child, allowed)
    return bool(state[CHOSEN, child] != before)


@inner
def _move(scorer: Scorer, candidates: Candidates, state: Ints, variable: int, place: int, unsettled: Bools) -> None:
    """Moves a variable to a place in the order. Whoever gains or loses a parent, or a child, becomes unsettled."""
    step = 1 if place > state[POSITION, variable] else -1
    for position in range(state[POSITION, variable], place, step):
        state[ORDER, position] = state[ORDER, position + step]
        state[POSITION, state[ORDER, position]] = position
    state[ORDER, place], state[POSITION, variable] = variable, place
    allowed = int(np.int64(0))  # a literal would compile the callees twice
    for link in range(candidates.link_starts[variable], candidates.link_starts[variable + 1]):
        other, its_bit, my_bit = candidates.links[link, 0], candidates.links[link, 1], candidates.links[link, 2]
        earlier = state[POSITION, other] < place
        allowed |= its_bit * earlier
        theirs = state[ALLOWED, other] & ~my_bit if earlier else state[ALLOWED, other] | my_bit
        if theirs != state[ALLOWED, other] and _allow(scorer, candidates, state, other, theirs):
            _unsettle(candidates, state, other, unsettled)
    if _allow(scorer, candidates, state, variable, allowed):
        _unsettle(candidates, state, variable, unsettled)


@inner
def _unsettle(candidates: Candidates, state: Ints, variable: int, unsettled: Bools) -> None:
    unsettled[variable] = True
    for link in range(candidates.link_starts[variable], candidates.link_starts[variable + 1]):
        other, its_bit, my_bit = candidates.links[link, 0], candidates.links[link, 1], candidates.links[link, 2]
        unsettled[other] |= (state[CHOSEN, variable] & its_bit | state[CHOSEN, other] & my_bit) != 0


@inlined
def _best_place(scorer: Scorer, candidates: Candidates, state: Ints, variable: int, link_at: Ints) -> int:
    """Slides a variable along the order. The score changes only as it passes a variable that it is linked to."""
    here, total = state[POSITION, variable], len(link_at)
    for link in range(candidates.link_starts[variable], candidates.link_starts[variable + 1]):
        link_at[state[POSITION, candidates.links[link, 0]]] = link + 1
    best, best_gain = here, 0
    for step in (-1, 1):
        allowed, others = state[ALLOWED, variable], 0
        for position in range(here + step, total if step > 0 else -1, step):
            if link_at[position]:
                link, link_at[position] = link_at[position] - 1, 0
                other, its_bit, my_bit = candidates.links[link, 0], candidates.links[link, 1], candidates.links[link, 2]
                allowed ^= its_bit
                others += _choose(scorer, candidates, other, state[ALLOWED, other] ^ my_bit)[0] - state[SCORE, other]
                gain = others + _choose(scorer, candidates, variable, allowed)[0] - state[SCORE, variable]
                if gain > best_gain:
                    best, best_gain = position, gain
    return int(best)


@inlined
def _reverse(
    scorer: Scorer, candidates: Candidates, state: Ints, child: int, parent: int, unsettled: Bools, marks: Ints
) -> None:
    """Puts the child before its parent, along with those of its ancestors that stand between the two."""
    first, last = state[POSITION, parent], state[POSITION, child]
    marks[last] = 1
    for position in range(last, first, -1):
        if marks[position]:
            variable = state[ORDER, position]
            rest = state[CHOSEN, variable]
            while rest:
                at = state[POSITION, candidates.parents[variable, _popcount((rest & -rest) - 1)]]
                marks[at] |= at > first
                rest &= rest - 1
    for position in range(first + 1, last + 1):
        if marks[position]:
            marks[position] = 0
            _move(scorer, candidates, state, state[ORDER, position], state[POSITION, parent], unsettled)


@inlined
def _perturb(scorer: Scorer, candidates: Candidates, state: Ints, random: int, unsettled: Bools, marks: Ints) -> None:
    """Reverses a few edges along a random walk. Reversing a covered edge loses nothing, and may open a way up."""
    variable = random % len(marks)
    for _ in range(1 + _mix(random) % _PERTURBATION_LENGTH):
        child, parent, edges = -1, -1, 0
        for link in range(candidates.link_starts[variable], candidates.link_starts[variable + 1]):
            other, its_bit, my_bit = candidates.links[link, 0], candidates.links[link, 1], candidates.links[link, 2]
            is_parent = state[CHOSEN, variable] & its_bit != 0
            if is_parent or state[CHOSEN, other] & my_bit:
                edges, random = edges + 1, _mix(random + 1)
                if random % edges == 0:
                    child, parent = (variable, other) if is_parent else (other, variable)
        if not edges:
            return
        _reverse(scorer, candidates, state, child, parent, unsettled, marks)
        variable = child if random >> 40 & 1 else parent


@inlined
def _climb(scorer: Scorer, candidates: Candidates, state: Ints, variable: int, unsettled: Bools, marks: Ints) -> None:
    """Moves one unsettled variable after another to its best place."""
    calm = 0
    while calm < len(marks):
        variable, calm = variable + 1 if variable + 1 < len(marks) else 0, calm + 1
        if unsettled[variable]:
            place = _best_place(scorer, candidates, state, variable, marks)
            if place != state[POSITION, variable]:
                _move(scorer, candidates, state, variable, place, unsettled)
                calm = 0
            unsettled[variable] = False


@scratch_kernel
def search_orders(
    scorer: Scorer,
    candidates: Candidates,
    states: Ints,
    unsettled: Bools,
    marks: Ints,
    perturbations: int,
    most_work: int,
    seed: int,
) -> None:
    """Climbs from states[0]; then perturbations, climbs, and keeps what is no worse, while that pays and work is left.

    states[1] is scratch, `unsettled` starts true and `marks` zero.
    """
    state, best, total, fruitless = states[0], states[1], len(marks), 0
    for variable in range(total):
        _move(scorer, candidates, state, variable, state[POSITION, variable], unsettled)
    for perturbation in range(perturbations + 1):
        random = _mix(seed + perturbation)
        if perturbation:
            _perturb(scorer, candidates, state, random, unsettled, marks)
        _climb(scorer, candidates, state, (random >> 20) % total, unsettled, marks)
        gain = 0
        for variable in range(total):
            gain += state[SCORE, variable] - best[SCORE, variable]
        source, target = (state, best) if gain >= 0 or not perturbation else (best, state)
        for part in range(len(state)):
            for variable in range(total):
                target[part, variable] = source[part, variable]
        fruitless = 0 if gain > 0 or not perturbation else fruitless + 1
        scorer.work[0] *= perturbation > 0
        if fruitless == max(_PATIENCE, total) or scorer.work[0] > most_work:
            return
