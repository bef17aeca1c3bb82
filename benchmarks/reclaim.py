"""What the long queue of `backlog` costs once a tenth of its jobs are old enough to take a share back.

The jobs have come over the last 8.9 hours, so about 1,000 have waited for FairShare's 8. The teams begin with uneven
shares. What can be taken back is taken before the measuring, which lasts from one look for victims to the next.
"""

import gc
import statistics

from benchmarks._rig import report
from benchmarks.backlog import PARKED_SECONDS, Backlog

if __name__ == "__main__":
    backlog = Backlog()
    backlog.fill()
    backlog.queue_up(hours=8.9)
    gc.freeze()
    share = backlog.churn(PARKED_SECONDS)
    report("Beside 10,000 waiting jobs, of which 1,000 may reclaim, it takes", share, "cores", at_most=0.1)
    report("  freed room is given out in a median of", statistics.median(backlog.delays), "s", at_most=0.1)
    report("  and at worst in", max(backlog.delays), "s", at_most=0.1)
