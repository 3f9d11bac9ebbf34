import pytest
from ansible_collections.muster.hpc.plugins.module_utils._host.cgroups import Cgroups, find_cgroups
from ansible_collections.muster.hpc.plugins.module_utils._host.gpus import Gpu, find_gpus, gpu_type
from stand_ins.machine import ScriptedRunner


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def pci_device(root, address, vendor, kind, driver=None, **files):
    write(root / "sys/bus/pci/devices" / address, {"vendor": f"{vendor}\n", "class": f"{kind}\n", **files})
    if driver:
        (root / "sys/bus/pci/devices" / address / "driver").symlink_to(f"../../drivers/{driver}")


def nvidia_smi(*gpus):
    report = "".join(
        f'<gpu id="{address}"><product_name>NVIDIA H100 80GB HBM3</product_name><minor_number>{minor}</minor_number>'
        f"<mig_mode><current_mig>{mig}</current_mig></mig_mode></gpu>"
        for address, minor, mig in gpus
    )
    return ScriptedRunner(smi=lambda arguments, environment: f"<nvidia_smi_log>{report}</nvidia_smi_log>")


@pytest.mark.parametrize(
    ("product", "kind"),
    [
        ("NVIDIA A100-SXM4-40GB", "a100"),
        ("Tesla V100-PCIE-32GB", "v100"),
        ("NVIDIA GeForce RTX 4090", "rtx_4090"),
        ("NVIDIA RTX A6000", "rtx_a6000"),
        ("AMD Instinct MI250X", "mi250x"),
        ("", ""),
    ],
)
def test_gpu_type(product, kind):
    assert gpu_type(product) == kind


def test_a_gpu_is_placed_on_its_socket_whatever_the_thread_numbering(tmp_path):
    write(tmp_path, {f"sys/devices/system/cpu/cpu{cpu}/topology/physical_package_id": str(cpu % 2) for cpu in range(8)})
    write(tmp_path, {"dev/nvidia0": "", "dev/nvidiactl": "", "dev/nvidia-uvm": ""})
    pci_device(tmp_path, "0000:af:00.0", "0x10de", "0x030200", "nvidia", local_cpulist="1,3,5,7\n")
    assert find_gpus(nvidia_smi(("00000000:AF:00.0", 0, "Disabled")), "smi", tmp_path) == (
        [Gpu("/dev/nvidia0", "h100", 1)],
        [],
    )


def test_a_device_file_that_the_driver_does_not_list_is_no_gpu(tmp_path):
    write(tmp_path, {"dev/nvidia0": "", "dev/nvidia1": ""})
    assert [gpu.file for gpu in find_gpus(nvidia_smi(("0", 1, "N/A")), "smi", tmp_path)[0]] == ["/dev/nvidia1"]


def test_a_gpu_with_no_driver_is_reported_and_its_audio_function_is_not(tmp_path):
    pci_device(tmp_path, "0000:3b:00.0", "0x10de", "0x030000", "nouveau")
    pci_device(tmp_path, "0000:3b:00.1", "0x10de", "0x040300")
    assert find_gpus(ScriptedRunner(), None, tmp_path) == (
        [],
        ["The GPU at PCI address 0000:3b:00.0 has no driver. Load nvidia to use it."],
    )


def test_a_gpu_split_by_mig_is_left_to_the_admin(tmp_path):
    write(tmp_path, {"dev/nvidia0": ""})
    gpus, warnings = find_gpus(nvidia_smi(("0", 0, "Enabled")), "smi", tmp_path)
    assert not gpus
    assert "MIG" in warnings[0]


def test_an_amd_accelerator_is_its_render_node(tmp_path):
    pci_device(
        tmp_path,
        "0000:c1:00.0",
        "0x1002",
        "0x038000",
        "amdgpu",
        product_name="AMD Instinct MI210",
        **{"drm/renderD129": ""},
    )
    assert find_gpus(ScriptedRunner(), None, tmp_path)[0] == [Gpu("/dev/dri/renderD129", "mi210")]


@pytest.mark.parametrize(
    ("mounts", "found"),
    [
        ("cgroup2 /sys/fs/cgroup cgroup2 rw,nosuid 0 0", Cgroups(2, ())),
        ("cgroup2 /sys/fs/cgroup cgroup2 ro,nosuid 0 0", Cgroups(2, ("cpuset", "memory"))),
        (
            "cgroup /sys/fs/cgroup/a cgroup rw,cpuset,devices,memory 0 0\ncgroup /b cgroup ro,freezer 0 0",
            Cgroups(1, ("freezer",)),
        ),
    ],
)
def test_cgroups(tmp_path, mounts, found):
    write(tmp_path, {"proc/mounts": mounts, "sys/fs/cgroup/cgroup.controllers": "cpuset cpu io memory\n"})
    assert find_cgroups(tmp_path) == found
