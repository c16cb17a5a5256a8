import pytest

from tests.pipeline.project import Project, weather


@pytest.fixture
def project(tmp_path):
    """The smallest pipeline, not yet run."""
    project = Project(tmp_path)
    project.put("monday", weather(2000, seed=0))
    project.configure()
    return project


@pytest.fixture
def quick(project):
    """With a model that takes next to no time, for tests that only move its bytes about, many times."""
    project.configure("max_leaves = 2", kind="jpt", read='columns = ["sky", "wet"]')
    return project


@pytest.fixture
def published(project):
    project.run()
    return project
