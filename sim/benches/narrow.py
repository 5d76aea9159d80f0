"""Lines of a few one-beat pixels, which come back to an element sooner than any others."""

from itertools import chain, repeat

import numpy as np

from sim.benches.rig import GEOMETRY, Rig, bench


@bench
async def an_element_that_has_just_lit_up_is_not_repaired(dut):
    rig = await Rig.start(dut)
    for number, (width, beats) in enumerate((w, n) for w in (3, 4, 5) for n in range(w, 2 * w)):
        counts = np.full((3, width, GEOMETRY.bands), GEOMETRY.count_range[1] // 2)
        counts[::2, :-2:2] = 0

        # The input stalls within the second line, and then comes in a burst.
        def pauses(beats=beats):
            while not dut.s_axis_tvalid.value:
                yield False
            yield from chain([False] * (beats - 1), [True] * 120, repeat(False))

        rig.source.set_pause_generator(pauses())
        await rig.check(counts, scene=number, sequence=number)
