"""What the package takes from Ray's private parts. A failure here names what a new Ray has moved."""

import inspect
import os
import pkgutil
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from neon_hpc.runtime import ray_private
from neon_hpc.runtime.resources import Capacity
from tests.helpers import ROOT, write

PRIVATE_NAMES = [
    *ray_private._HOOKS,
    "ray._private.node:Node.gcs_address",
    "ray._raylet:persist_port",
    "ray._raylet:METRICS_AGENT_PORT_NAME",
    "ray._raylet:METRICS_EXPORT_PORT_NAME",
    "ray._raylet:DASHBOARD_AGENT_LISTEN_PORT_NAME",
    "ray._private.worker:_worker_logs_enabled",
    "ray._raylet:AuthenticationTokenLoader.reset_cache",
    "ray._raylet:Config.initialize",
    "ray.train.torch:TorchTrainer._create_default_callbacks",
    "ray.train.v2._internal.callbacks.placement_group_callback:PlacementGroupCleanerCallback",
]
# Names that a piece of Ray's source must still hold: keywords that it takes, and attributes that it sets.
PRIVATE_WORDS = {
    "ray:init": ["_node_ip_address"],
    "ray._private.node:Node": ["all_processes", "_webui_url", "spawn_reaper", "self.start_api_server("],
    "ray._private.services:start_raylet": ["PROCESS_TYPE_DASHBOARD_AGENT", "utils.get_dashboard_dependency_error()"],
    "ray._private.parameter:RayParams": [
        "_system_config",
        "include_log_monitor",
        "no_monitor",
        "webui",
        "runtime_env_agent_port",
    ],
    "ray.train.v2.api.data_parallel_trainer": [ray_private._CLEANER],
}
ADVICE = "Mend neon_hpc/runtime/ray_private.py, and check that Ray still contacts nothing."


@pytest.mark.parametrize("name", PRIVATE_NAMES)
def test_a_private_name_is_where_it_was(name):
    try:
        pkgutil.resolve_name(name)
    except (ImportError, AttributeError) as error:
        pytest.fail(f"Ray has moved {name} ({error}). {ADVICE}")


@pytest.mark.parametrize("name", PRIVATE_WORDS)
def test_private_keywords_and_attributes_are_still_there(name):
    source = inspect.getsource(pkgutil.resolve_name(name))
    missing = [word for word in PRIVATE_WORDS[name] if word not in source]
    assert not missing, f"{name} has lost {missing}. {ADVICE}"


def test_ray_knows_each_of_the_system_settings():
    program = Path(pkgutil.resolve_name("ray._private.services:GCS_SERVER_EXECUTABLE")).read_bytes()
    unknown = [setting for setting in ray_private.SYSTEM_CONFIG if setting.encode() not in program]
    assert not unknown, f"Ray has dropped the settings {unknown}. {ADVICE}"


def test_a_ray_that_has_lost_a_hook_is_not_started(monkeypatch):
    monkeypatch.delattr("ray._private.node.Node.start_api_server")
    with pytest.raises(SystemExit, match=r"start_api_server is gone.*pip install"):
        ray_private.QuietNode(Capacity(1), "127.0.0.1", None, None, "unused")


def test_no_other_file_reaches_into_ray():
    private = re.compile(r"\bray(\.\w+)*\._[a-z]|from ray\S* import .*\b_[a-z]|\b_(spill_on|soft_target|node_ip)")
    users = [file.name for file in (ROOT / "neon_hpc").rglob("*.py") if private.search(file.read_text())]
    assert users == ["ray_private.py"]


def test_a_node_comes_up_while_its_agent_is_still_loading(tmp_path, monkeypatch):
    """A raylet that waited for its agent would give up after 15 s. Here the agent loads only once the node is up."""
    write(
        tmp_path / "sitecustomize.py",
        f"""
        import os, sys, time
        if any("runtime_env/agent" in word for word in sys.orig_argv[:3]):
            open("{tmp_path}/waiting", "w").close()
            while not os.path.exists("{tmp_path}/loaded"):
                time.sleep(0.1)
        """,
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    program = f"""
        from pathlib import Path
        from neon_hpc.runtime import ray_node, resources
        from tests.helpers import wait_until
        with ray_node.local_ray(resources.Capacity(1, 0, 1e9)):
            import os, ray
            wait_until(Path("{tmp_path}/waiting").exists)
            read = ray.remote(runtime_env={{"env_vars": {{"WORD": "set by the agent"}}}})(lambda: os.environ["WORD"])
            answer = read.remote()
            Path("{tmp_path}/loaded").touch()
            print(ray.get(answer))
    """
    printed = subprocess.check_output([sys.executable, "-c", textwrap.dedent(program)], cwd=ROOT, text=True)
    assert "set by the agent" in printed
