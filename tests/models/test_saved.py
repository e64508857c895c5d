import pandas as pd
import pytest

import alloop
from tests.support import net, points, small_loop


def test_a_file_and_its_dataframe_get_the_same_predictions(tmp_path):
    table = pd.DataFrame(
        {"zip": [10115, 80331] * 10, "member": [True] * 10 + [False] * 10, "label": ["a", "b"] * 10}
    )
    table.to_csv(tmp_path / "t.csv", index=False)
    data = alloop.load_data(tmp_path / "t.csv", inputs=["zip:category", "member"])
    alloop.Loop(data, directory=tmp_path / "run").run()
    model = alloop.load_model(tmp_path / "run")
    assert model.predict(table).equals(model.predict(tmp_path / "t.csv"))
    assert model.predict(table).prediction.tolist() == table.label.tolist()


def test_the_decimal_mark_is_remembered(tmp_path):
    (tmp_path / "t.tsv").write_text(
        "x\ty\tlabel\n" + "".join(f"{k},5\t1\tlow\n2.10{k}\t1\thigh\n" for k in range(10))
    )
    (tmp_path / "new.tsv").write_text("x\ty\n2.105\t1\n")
    alloop.Loop(alloop.load_data(tmp_path / "t.tsv"), directory=tmp_path / "run").run()
    assert alloop.load_model(tmp_path / "run").predict(tmp_path / "new.tsv").prediction.tolist() == ["high"]


@pytest.mark.parametrize("ensemble", [1, 2])
def test_a_module_of_ones_own_needs_its_function(ensemble, data, tmp_path):
    loop = small_loop(data, model=net, ensemble=ensemble, directory=tmp_path)
    loop.run()
    with pytest.raises(alloop.AlloopError, match="module of your own"):
        alloop.load_model(tmp_path)
    model, X = alloop.load_model(tmp_path, net), points()[0]
    assert model.predict(X).prediction.tolist() == alloop.prioritize(loop.model, X).predictions.tolist()
