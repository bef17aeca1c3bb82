"""Puts a seeded sample of small bugs into the code, one at a time, and counts those that the tests catch.

pyproject.toml's [tool.mutmut] says which code and which tests.
"""

from __future__ import annotations

import argparse
import os
import random
import resource
import shutil
import subprocess
import sys

from mutmut.__main__ import collect_source_file_mutation_data, create_mutants
from mutmut.stats import status_by_exit_code
from mutmut.utils.file_utils import copy_src_dir

# A mutant that hangs or crashes is caught too: the tests do not pass.
CAUGHT = {"killed", "timeout", "segfault"}
MUST_CATCH = 0.9
# A mutant's endless loop may also allocate without end.
MEMORY_LIMIT = 4 << 30


def outcomes() -> dict[str, str]:
    mutants, _ = collect_source_file_mutation_data(mutant_names=())
    return {name: status_by_exit_code[code] for _, name, code in mutants}


def mutmut(*arguments: str) -> None:
    subprocess.run([sys.executable, "-m", "mutmut", *arguments], check=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=200)
    options = parser.parse_args()

    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_LIMIT, MEMORY_LIMIT))
    shutil.rmtree("mutants", ignore_errors=True)
    copy_src_dir()
    create_mutants(os.cpu_count() or 1)
    names = sorted(outcomes())
    sample = random.Random(options.seed).sample(names, min(options.count, len(names)))
    mutmut("run", *sample)

    found = outcomes()
    missed = sorted(name for name in sample if found[name] not in CAUGHT)
    for name in missed:
        mutmut("show", name)
    caught = len(sample) - len(missed)
    print(f"The tests caught {caught} of {len(sample)} mutants, drawn from {len(names)} with seed {options.seed}.")
    return 0 if caught >= MUST_CATCH * len(sample) else 1


if __name__ == "__main__":
    sys.exit(main())
