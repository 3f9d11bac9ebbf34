"""Stands in for nvidia-smi, with one GPU for each /dev/nvidiaN. It takes only the arguments that Muster uses."""

import sys
from pathlib import Path

minors = sorted(int(path.name[6:]) for path in Path("/dev").glob("nvidia[0-9]*"))
if sys.argv[1:] not in (["--query", "--xml-format"], ["--list-gpus"]):
    print("Invalid combination of input arguments. Please run 'nvidia-smi -h' for help.")
    sys.exit(2)
if not minors:
    print("NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver.")
    sys.exit(9)
if sys.argv[1] == "--list-gpus":
    for minor in minors:
        print(f"GPU {minor}: NVIDIA A100-SXM4-40GB (UUID: GPU-{minor})")
    sys.exit()
print('<?xml version="1.0" ?>\n<!DOCTYPE nvidia_smi_log SYSTEM "nvsmi_device_v12.dtd">\n<nvidia_smi_log>')
for minor in minors:
    print(f'<gpu id="00000000:F{minor}:00.0"><product_name>NVIDIA A100-SXM4-40GB</product_name>')
    print(f"<mig_mode><current_mig>Disabled</current_mig></mig_mode><minor_number>{minor}</minor_number>")
    # The real one does not escape a process's name either.
    print("<processes><process_info><process_name>R&D\x01</process_name></process_info></processes></gpu>")
print("</nvidia_smi_log>")
