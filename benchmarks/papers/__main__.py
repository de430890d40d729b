"""Run the cells that the results file still lacks.

python -m benchmarks.papers DATA_FOLDER [--only room/] [--seeds 2] [--budget 1] [--results FILE]

The baselines need `pip install neuralforecast`. `python -m benchmarks.papers.tables` prints the results.
"""

import argparse
import json
import logging
import re
import time
import warnings
from pathlib import Path

from benchmarks.papers.tables import RESULTS
from gapless.atomic import replacing


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", help="holds room.parquet and the other data sets")
    parser.add_argument("--only", default="", help="a regular expression that TABLE/MODEL must match")
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--budget", type=float, default=1, help="multiplies every model's training steps")
    parser.add_argument("--results", type=Path, default=RESULTS)
    args = parser.parse_args()

    from benchmarks.papers.experiments import cells

    logging.disable(logging.INFO)
    warnings.filterwarnings("ignore", module="lightning|pytorch_lightning|neuralforecast")
    runs = json.loads(args.results.read_text()) if args.results.exists() else []
    done = {(run["table"], run["model"], run["budget"], run["seed"]) for run in runs}
    for seed in range(args.seeds):
        for table, model, base_steps, cell in cells():
            if (table, model, args.budget, seed) in done or not re.search(args.only, f"{table}/{model}"):
                continue
            steps, start = max(round(base_steps * args.budget), 2) if base_steps else 0, time.process_time()
            run = {"table": table, "model": model, "budget": args.budget, "seed": seed, "steps": steps}
            runs.append(run | cell(args.folder, steps, seed))
            with replacing(args.results) as temporary:
                temporary.write_text("[\n" + ",\n".join(map(json.dumps, runs)) + "\n]\n")
            print(f"{table}/{model}, seed {seed}: {time.process_time() - start:.1f} s", flush=True)


if __name__ == "__main__":
    main()
