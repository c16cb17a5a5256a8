import pytest

from pgm_dask.pipeline.pipeline_file import read_pipeline
from tests.terminal import refusal

SMALLEST = 'input.path = "data"\nmodel.kind = "bn"\npublish.path = "models"\n'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SMALLEST + "evalute.margin = 1", "Did you mean 'evaluate'"),
        (SMALLEST + "evaluate.margn = 1", "Did you mean 'margin'"),
        (SMALLEST + "model.max_parent = 1", "Did you mean 'max_parents'"),
        (SMALLEST + "model.min_leaf = 1", "unknown key 'min_leaf' under [model]"),
        (SMALLEST + "model.client = 1", "unknown key 'client'"),
        (SMALLEST + "cluster.worker = 1", "Did you mean 'workers'"),
        (SMALLEST + "report.taget = 'a'", "Did you mean 'target'"),
        (SMALLEST.replace("kind", "knid"), "Did you mean 'kind'"),
        (SMALLEST.replace("input.path", "input.paht"), "Did you mean 'path'"),
        (SMALLEST.replace('"bn"', '"bayes"'), "'bn', 'dn', 'jpt', 'clusters'"),
        (SMALLEST.replace('publish.path = "models"', ""), "lacks the key 'path' under [publish]"),
        (SMALLEST + "score.path = 'data'", "lacks the key 'output' under [score]"),
        (SMALLEST + "report = true", "must be a table"),
        (SMALLEST + "evaluate.holdout = 10", "a share"),
        (SMALLEST + "evaluate.margin = nan", "at least 0"),
        (SMALLEST + "input.filters = ['age', '>', 3]", "a list of conditions"),
        (SMALLEST + "input.exclude = ['a']\nmodel.exclude = ['b']", "Keep one"),
        (SMALLEST + "cluster = { workers = 2, scheduler = 'tcp://127.0.0.1:1' }", "Keep one"),
        (SMALLEST + "input.filters = [['day', '>', '${since}']]", "--set since="),
        (SMALLEST + "score = { path = 'new', output = 'data/scores' }", "its own input"),
        (SMALLEST.replace('"data"', '"."'), "its own input"),
        (SMALLEST.replace('"models"', '"memory://models"'), "local or mounted"),
        (SMALLEST + "publish.keep = 0", "at least 1"),
        (SMALLEST + "evaluate.on_alert = 'stop'", '"warn" or "decline"'),
        ("[input", "is not TOML"),
    ],
)
def test_a_mistake_is_refused_before_any_work(tmp_path, text, message):
    (file := tmp_path / "pipeline.toml").write_text(text)
    assert message in refusal("run", file)
    assert list(tmp_path.iterdir()) == [file]


def test_a_mistyped_parameter_or_file_is_refused(tmp_path):
    (file := tmp_path / "pipeline.toml").write_text(SMALLEST + "parameters.since = 1\nreport.output = '${since}'")
    assert "Did you mean 'since'" in refusal("run --set sinse=2", file)
    assert "absent.toml" in refusal("run", tmp_path / "absent.toml")


def test_parameters_fill_values_and_stay_text(tmp_path):
    text = "input.filters = [['a', 'in', ['${one}', '$5', '$${one}', '${two}']]]\nparameters = { one = 0, two = 2 }"
    (file := tmp_path / "pipeline.toml").write_text(SMALLEST + text, encoding="utf-8-sig")
    pipeline = read_pipeline(file, {"one": "'] ${two}\n"})
    assert pipeline.input["filters"] == [["a", "in", ["'] ${two}\n", "$5", "${one}", "2"]]]
    assert (pipeline.input["path"], pipeline.publish) == ([str(tmp_path / "data")], str(tmp_path / "models"))
