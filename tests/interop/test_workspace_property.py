"""Whatever the repository, the agent and the user do, and wherever delivery crashes:

1. Nothing of the user's that the agent did not touch changes, and applying is whole or not at all.
2. All the agent's work can be recovered after `project clean`, and no ref holds it unfiltered.
3. The delivered commit is the one that was checked, and passes its check in a fresh checkout.

A task with nothing in its way must complete, so holding everything back does not pass.

ERRAND_PROPERTY_CASES is the number of cases. ERRAND_PROPERTY_SEED is the seed of the first, and
the others count up from it.
"""

import os
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

import pytest
from drawn.case import run_case
from drawn.faults import use_private_mounts

CASES = int(os.environ.get("ERRAND_PROPERTY_CASES", "25"))
FIRST_SEED = int(os.environ.get("ERRAND_PROPERTY_SEED", "0"))
# These reach rare faults, for as long as the draws stay the same.
KNOWN_SEEDS = [] if "ERRAND_PROPERTY_SEED" in os.environ else [3220, 3321, 3863]
SEEDS = sorted({*range(FIRST_SEED, FIRST_SEED + CASES), *KNOWN_SEEDS})
WORKERS = len(os.sched_getaffinity(0)) if CASES > 100 else 1


@pytest.fixture(scope="module")
def results(request, tmp_path_factory):
    """Starts the selected cases, and yields the future result of each by its seed."""
    folder, plugin_cache = tmp_path_factory.mktemp("cases"), tmp_path_factory.mktemp("compiled")
    tests = [test for test in request.session.items if test.module is request.module]
    seeds = [test.callspec.params["seed"] for test in tests]
    with ProcessPoolExecutor(WORKERS, initializer=use_private_mounts) as pool:
        futures = {seed: pool.submit(run_case, seed, folder, plugin_cache) for seed in seeds}
        yield futures
        pool.shutdown(cancel_futures=True)
    finished = [future.result() for future in futures.values() if not future.cancelled()]
    tally = Counter(outcome for result in finished for outcome in result.outcomes)
    print(f"\nTasks by outcome: {dict(sorted(tally.items()))}")


@pytest.mark.parametrize("seed", SEEDS)
def test_nothing_is_lost_or_harmed(results, seed):
    if failure := results[seed].result().failure:
        pytest.fail(failure, pytrace=False)
