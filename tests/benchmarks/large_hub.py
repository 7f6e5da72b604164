"""Time and peak memory of `tcal hub` on 10⁷ rows: 40 models, 52 rounds and 105 places.

The hub is written to the given folder unless it is there already.
"""

import resource
import subprocess
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "support"))

if __name__ == "__main__":
    folder = Path(sys.argv[1])
    if not folder.exists():
        from hubs import write_hub

        write_hub(folder, models=40, rounds=52, places=105, parquet=lambda model: model % 4)
        for model in range(0, 40, 5):  # some models skip a round
            min((folder / "model-output" / f"team-m{model}").iterdir()).unlink()
    subprocess.run([sys.executable, "-m", "tcal", "hub", str(folder)], check=True)
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(f"{used.ru_utime + used.ru_stime:.0f} s of CPU, peak {used.ru_maxrss / 2**20:.2f} GB")
