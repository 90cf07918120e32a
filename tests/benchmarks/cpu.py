"""The processor's time for a study, by the public API alone, so that older releases can run it."""

import tempfile
import time

import simstudy


def print_milliseconds(title, spec, replicates):
    """The least of three runs in this process, after a short one has paid for imports."""

    def seconds(count):
        with tempfile.TemporaryDirectory() as out:
            start = time.process_time()
            simstudy.run(spec, out, replicates=count, workers=0, quiet=True, report=False)
            return time.process_time() - start

    seconds(2)
    least = min(seconds(replicates) for _ in range(3))
    print(f"{title}: {1000 * least / replicates:.3g} ms a replicate", flush=True)
