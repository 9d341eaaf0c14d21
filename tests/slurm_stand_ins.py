"""Scripts in place of Slurm's commands, which run a job at once on this machine."""

import os

from helpers import free_port

SBATCH = r"""#!/bin/bash
export SLURM_JOB_ID=77 SLURM_NTASKS=1 SLURM_JOB_NUM_NODES=1 SLURM_NODEID=0
export SLURM_JOB_NODELIST=127.0.0.1 SLURM_NODELIST=127.0.0.1
if [[ " $* " == *" --wrap "* ]]; then
    bash -c "${!#}" >sbatch.txt 2>&1
else  # submitit writes the job's input once it has the id
    SLURM_NTASKS=$(sed -n 's/^#SBATCH --ntasks-per-node=//p' "$1")
    last=$(sed -n 's/^#SBATCH --array=0-\([0-9]*\).*/\1/p' "$1")
    for number in $(seq 0 "${last:-0}"); do
        [[ $last ]] && export SLURM_ARRAY_JOB_ID=77 SLURM_ARRAY_TASK_ID=$number
        SLURM_JOB_ID=$((77 + number)) bash "$1"
    done >sbatch.txt 2>&1 &
fi
echo "Submitted batch job 77"
"""
SRUN = r"""#!/bin/bash
while [[ $1 == --* ]]; do [[ $1 == --output || $1 == --error ]] && shift; shift; done
for ((task = 0; task < SLURM_NTASKS; task++)); do
    SLURM_STEP_NUM_TASKS=$SLURM_NTASKS SLURM_PROCID=$task SLURM_LOCALID=$task "$@" &
done
wait
"""


def use_slurm_stand_ins(tmp_path, monkeypatch):
    scripts = {"sbatch": SBATCH, "srun": SRUN, "sacct": "#!/bin/sh\n", "scancel": "#!/bin/sh\n"}
    scripts["scontrol"] = '#!/bin/sh\necho "$@" >>scontrol.txt\n'
    (tmp_path / "bin").mkdir()
    for name, script in scripts.items():
        (tmp_path / "bin" / name).write_text(script)
        (tmp_path / "bin" / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)
    monkeypatch.setenv("MASTER_PORT", str(free_port()))
    monkeypatch.chdir(tmp_path)
