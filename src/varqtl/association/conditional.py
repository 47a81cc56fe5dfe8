"""Independent signals in one window, by forward selection and a backward pass."""

from collections.abc import Callable

from varqtl.association.scan import Lead

MAX_SIGNALS = 10


def independent_signals(
    scan_given: Callable[[list[int]], Lead | str], threshold: float
) -> list[Lead]:
    """Return the lead of each signal of a hit, given the other signals.

    `scan_given` scans the window with the variants in some rows as covariates. A further signal
    must reach `threshold` in its gene-level p-value, in both passes.
    """

    def significant(given: list[int]) -> Lead | None:
        result = scan_given(given)
        # Given nothing, this is the scan that made the gene a hit.
        if isinstance(result, str) or (given and result.p_beta > threshold):
            return None
        return result

    chosen: list[int] = []
    while len(chosen) < MAX_SIGNALS and (result := significant(chosen)):
        chosen.append(result.row)

    # Each signal now gets the best variant given the others. Whenever one moves or falls, those
    # before it were tested given a set that no longer holds, so the pass starts again.
    signals: list[Lead] = []
    moves = 0
    while (index := len(signals)) < len(chosen):
        result = significant(chosen[:index] + chosen[index + 1 :])
        if result is None:
            del chosen[index]
            signals = []
        elif (lead := result.row) != chosen[index] and moves < MAX_SIGNALS:
            chosen[index], signals, moves = lead, [], moves + 1
        else:
            signals.append(result)
    return signals
