from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--without-ansible", action="store_true", help="only the tests that run no command of Ansible's")


def pytest_collection_modifyitems(config, items):
    def runs_ansible(item):
        return (
            item.path.name in ("test_awx.py", "test_playbooks.py", "test_through_ansible.py")
            or "Run" in item.function.__code__.co_names
        )

    if config.getoption("--without-ansible"):
        items[:] = [item for item in items if not runs_ansible(item)]
