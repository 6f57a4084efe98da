"""Work that a container would kill is refused before it starts."""

import numpy as np
import pandas as pd
import pytest

import eermstat as es
from eermstat.inputs import memory


@pytest.mark.parametrize(
    ("membership", "files", "caps"),
    [
        ("0::/", {"memory.max": "500"}, [500]),
        ("0::/", {"memory.max": "max"}, []),
        ("0::/pod/job", {"pod/job/memory.max": "max", "pod/memory.max": "700"}, [700]),
        ("4:memory:/docker/abc\n3:cpu:/", {"memory/memory.limit_in_bytes": "900"}, [900]),
    ],
)
def test_the_limit_of_a_control_group_or_of_one_above_it_is_found(membership, files, caps, tmp_path):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()} | {"proc/self/cgroup": membership}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert memory.container_caps(tmp_path) == caps


def test_a_system_without_control_groups_has_no_such_limit(tmp_path):
    assert memory.container_caps(tmp_path) == []


def test_a_fit_past_a_containers_limit_is_refused(monkeypatch):
    monkeypatch.setattr(memory, "container_caps", lambda: [500_000_000])
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"y": rng.random(9000), "u": rng.random(9000), "g": np.arange(9000) % 3000})
    with pytest.raises(es.DataError, match=r"the limit is 0\.3 GB"):
        es.eerm("y ~ factor(g) | u", data).fit()
