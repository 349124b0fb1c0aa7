"""Timing on a noisy machine: contenders take turns, and each keeps its best time."""

import time
import tracemalloc


def best_times(*calls, rounds=3, repeat=1):
    best = [float("inf")] * len(calls)
    for _ in range(rounds):
        for number, call in enumerate(calls):
            start = time.perf_counter()
            for _ in range(repeat):
                call()
            best[number] = min(best[number], (time.perf_counter() - start) / repeat)
    return best


def peak_bytes(call):
    """Return the call's result, and the most memory that it held at once."""
    tracemalloc.start()
    result = call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return result, peak


def line(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def heading(*cells):
    print()
    line(*cells)
    line(*["---"] * len(cells))
