import ntpath
import os

from pgm_dask.core import storage


def test_windows_paths_are_staged_beside_their_target(monkeypatch):
    with monkeypatch.context() as windows:
        windows.setattr(os, "sep", "\\")
        windows.setattr(os.path, "realpath", lambda path: ntpath.normpath("C:/data/scores"))
        place = storage.Place.at("scores", None)
    assert place.path == "C:/data/scores" and place.hidden_sibling().path.startswith("C:/data/.")


def test_a_rehearsal_leaves_nothing(tmp_path):
    storage.rehearse_writing(tmp_path / "new" / "model.pgm", None)
    assert not os.listdir(tmp_path)
