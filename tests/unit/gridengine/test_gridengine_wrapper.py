import pytest
from ansible_collections.muster.hpc.plugins.module_utils._drivers.gridengine.client import debian_defaults

STOCK = '# Comment\nSGE_START_EXECD=yes\n\nSGE_ROOT=/srv/sge\r\nSGE_ARCH=`"$SGE_ROOT/util/arch"`\n'


@pytest.mark.parametrize(
    ("target", "text", "expected"),
    [
        ("gridengine-wrapper", STOCK, {"SGE_ROOT": "/srv/sge", "SGE_CELL": "default"}),
        ("gridengine-wrapper", f"{STOCK}export SGE_QMASTER_PORT=7444\n", {}),
        ("gridengine-wrapper", "SGE_CELL=$(hostname)\n", {}),
        ("the-sites-own", STOCK, {}),
    ],
)
def test_debians_wrapper_is_passed_by_only_where_its_settings_are_plain(tmp_path, target, text, expected):
    (tmp_path / "qconf").symlink_to(target)
    (tmp_path / "defaults").write_text(text)
    assert debian_defaults(str(tmp_path / "qconf"), tmp_path / "defaults") == expected
