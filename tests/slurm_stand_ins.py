"""Scripts in place of Slurm's commands, which run a job at once on this machine."""

import os
import socket

SBATCH = r"""#!/bin/bash
script=${!#} tasks=1
if [[ " $* " == *" --wrap "* ]]; then
    echo "$script" >wrapped.sh
    script=wrapped.sh
else
    tasks=$(sed -n 's/^#SBATCH --ntasks-per-node=//p' "$script")
fi
export SLURM_JOB_ID=77 SLURM_NTASKS=$tasks SLURM_JOB_NUM_NODES=1 SLURM_NODEID=0
export SLURM_JOB_NODELIST=127.0.0.1 SLURM_NODELIST=127.0.0.1
bash "$script" >sbatch.txt 2>&1
echo "Submitted batch job 77"
"""
SRUN = r"""#!/bin/bash
while [[ $1 == --* ]]; do [[ $1 == --output || $1 == --error ]] && shift; shift; done
for ((task = 0; task < SLURM_NTASKS; task++)); do
    SLURM_STEP_NUM_TASKS=$SLURM_NTASKS SLURM_PROCID=$task SLURM_LOCALID=$task "$@" &
done
wait
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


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
