from neurojax.cli import main


def test_a_record_that_was_cut_short_is_named(tmp_path, capsys):
    (tmp_path / "sweep.json").write_text('{"studies": {')
    assert main(["report", str(tmp_path)]) == 2
    assert "sweep.json: It is not whole JSON" in capsys.readouterr().err
