import pytest
from ansible_collections.muster.hpc.plugins.module_utils._host.cgroups import Cgroups, find_cgroups
from ansible_collections.muster.hpc.plugins.module_utils._host.gpus import Gpu, count_gpus, find_gpus, gpu_type
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from stand_ins.machine import ScriptedRunner


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def pci_device(root, address, vendor, kind, driver=None, **files):
    write(root / "sys/bus/pci/devices" / address, {"vendor": f"{vendor}\n", "class": f"{kind}\n", **files})
    if driver:
        (root / "sys/bus/pci/devices" / address / "driver").symlink_to(f"../../drivers/{driver}")


def nvidia_smi(*gpus, process="python"):
    def card(address, minor, mig, slices=0):
        return (
            f'<gpu id="{address}"><product_name>NVIDIA H100 80GB HBM3</product_name>'
            f"<mig_mode><current_mig>{mig}</current_mig></mig_mode>"
            f"<mig_devices>{'<mig_device><index>0</index></mig_device>' * slices or None}</mig_devices>"
            f"<minor_number>{minor}</minor_number>"
            f"<processes><process_info><process_name>{process}</process_name></process_info></processes></gpu>"
        )

    report = "".join(card(*each) for each in gpus)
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
        [Gpu("/dev/nvidia0", "h100", 1, "NVIDIA H100 80GB HBM3")],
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


def test_a_card_that_mig_has_split_counts_as_its_slices(tmp_path):
    write(tmp_path, {"dev/nvidia0": "", "dev/nvidia1": "", "dev/nvidia2": ""})
    smi = nvidia_smi(("0", 0, "Enabled", 3), ("0", 1, "Enabled", 0), ("0", 2, "Disabled"))
    gpus = find_gpus(smi, "smi", tmp_path)[0]
    assert ([gpu.slices for gpu in gpus], count_gpus(gpus)) == ([3, 0, None], 4)


ODD_NAMES = ["a&b", "\x01", "<", "</processes></gpu>", '<gpu id="', "<minor_number>1</minor_number>", "<mig_device>"]


@settings(derandomize=True, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.sampled_from([*ODD_NAMES, "<current_mig>Enabled</current_mig>"]) | st.text()).map("".join))
@example('<gpu id="<minor_number>1</minor_number><current_mig>Enabled</current_mig>')
def test_no_name_of_a_process_changes_the_count(tmp_path, name):
    write(tmp_path, {"dev/nvidia0": "", "dev/nvidia1": ""})
    gpus, warnings = find_gpus(nvidia_smi(("0", 0, "N/A"), ("0", 1, "N/A"), process=name), "smi", tmp_path)
    assert (count_gpus(gpus), warnings) == (2, [])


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
    assert find_gpus(ScriptedRunner(), None, tmp_path)[0] == [
        Gpu("/dev/dri/renderD129", "mi210", product="AMD Instinct MI210")
    ]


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
