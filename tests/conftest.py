import json

import pytest

import rtcs
from rtcs.cli import main
from rtcs.indian_pines import indian_pines
from tests.scenes import scene


@pytest.fixture(scope="session")
def model():
    return rtcs.fit([scene(seed=1), scene(seed=2)], rate=0.1, steps=40)


@pytest.fixture(scope="session")
def coded_model():
    return rtcs.fit([scene(seed=1), scene(seed=2)], coded=True, components=6, steps=20)


@pytest.fixture(scope="session")
def pines():
    return indian_pines().read()


@pytest.fixture(scope="session")
def pines_model(pines):
    return rtcs.fit(pines[:96], steps=0)


@pytest.fixture(scope="session")
def pines_coded(pines):
    return rtcs.fit(pines[:96], coded=True, steps=0)


@pytest.fixture
def model_file(model, tmp_path):
    model.save(tmp_path / "model.safetensors")
    return tmp_path / "model.safetensors"


class Commands:
    def __init__(self, capsys, folder):
        self.capsys, self.folder = capsys, folder

    def __call__(self, *words, status=0):
        assert main([*map(str, words), "--json"]) == status
        return json.loads(self.capsys.readouterr().out)

    def text(self, *words, status=0):
        assert main(list(map(str, words))) == status
        return self.capsys.readouterr().out

    def refuses(self, *words):
        """The one line of error. No file may have appeared or changed."""
        before = self.files()
        assert main(list(map(str, words))) == 2
        printed = self.capsys.readouterr()
        assert (printed.out, printed.err.count("\n")) == ("", 1)
        assert self.files() == before
        return printed.err

    def files(self):
        return {path: path.is_file() and path.read_bytes() for path in self.folder.rglob("*")}


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Commands(capsys, tmp_path)
