import nibabel as nib
import numpy as np
import pandas as pd
import pytest

from neurojax.report.canvas import tick_text
from neurojax.report.charts import draw_bars, draw_heatmap, draw_xy
from neurojax.report.volumes import draw_volumes, peak


def axes(drawings):
    return next(drawings).figure.axes


@pytest.mark.parametrize("codes", ["RAS", "LAS", "PSR"])
def test_a_change_on_the_left_is_drawn_on_the_left_however_it_is_stored(codes):
    change = np.zeros((20, 24, 18), np.float32)
    change[3, 5, 14] = -2
    turn = nib.orientations.ornt_transform(*map(nib.orientations.axcodes2ornt, ("RAS", codes)))
    image = nib.Nifti1Image(change, np.diag([2.0, 2, 2, 1])).as_reoriented(turn)
    options = {"affine": image.affine.tolist(), "signed": ["change"]}
    (ax,) = axes(draw_volumes({"change": image.get_fdata()}, options))
    spots = [np.argwhere(plane.get_array().any(-1)).tolist() for plane in ax.images]
    assert spots == [[[14, 3]], [[5, 3]], [[14, 5]]]
    marks = [text.get_text() for text in ax.texts]
    assert marks == ["L", "R", "y = 10 mm", "L", "R", "z = 28 mm", "P", "A", "x = 6 mm"]
    assert ax.child_axes[0].get_ylim() == (-2, 2)


@pytest.mark.parametrize(("shape", "size_mm"), [((40, 4, 20), (40, 60)), ((40, 30, 1), (40, 30))])
def test_a_slab_or_slice_is_drawn_in_its_own_plane_and_to_scale(shape, size_mm):
    (ax,) = axes(draw_volumes({"scan": np.ones(shape)}, {"affine": np.diag([1, 1, 3, 1])}))
    (plane,) = ax.images
    assert tuple(np.diff(plane.get_extent())[::2]) == size_mm
    assert ax.bbox.width / ax.bbox.height == pytest.approx(size_mm[0] / size_mm[1])


def test_a_thinned_line_keeps_its_spike():
    table = pd.DataFrame({"step": range(50_000), "loss": 1.0})
    table.loc[31_234, "loss"] = 9.0
    (ax,) = axes(draw_xy(table, {"x": "step", "y": "loss"}, "lines"))
    points = ax.lines[0].get_xydata().tolist()
    assert len(points) < 1000 and [31_234, 9] in points and points[-1] == [49_999, 1]


def test_every_point_has_the_colour_that_the_legend_gives_it():
    table = pd.DataFrame({"x": range(4000), "y": [0, 1, 2, 2] * 1000})
    table["label"] = pd.Categorical.from_codes(table["y"], ["CN", "MCI", "AD"])
    (ax,) = axes(draw_xy(table, {"x": "x", "y": "y", "colour": "label"}, "scatter"))
    assert [text.get_text() for text in ax.get_legend().texts] == ["CN", "MCI", "AD"]
    colours = [handle.get_color() for handle in ax.get_legend().legend_handles]
    drawn = [(x, colours.index(line.get_color())) for line in ax.lines for x in line.get_xdata()]
    assert sorted(drawn) == list(zip(table["x"], table["y"], strict=True))


def test_bars_and_cells_stand_beside_their_names():
    table = pd.DataFrame({"name": ["b", "a", "a"], "by": ["u", "u", "v"], "n": [1, 2, 3]})
    (ax,) = axes(draw_bars(table, {"x": "name", "y": "n", "colour": "by"}))
    names = [label.get_text() for label in ax.get_yticklabels()]
    bars = sorted(ax.patches, key=lambda bar: bar.get_y())
    assert [(names[round(bar.get_center()[1])], bar.get_width()) for bar in bars] == [
        ("b", 1),
        ("a", 2),
        ("a", 3),
    ]
    (ax,) = axes(draw_heatmap(table, {"x": "by", "y": "name", "value": "n"}))
    assert ax.images[0].get_array().tolist() == [[1, None], [2, 3]]
    assert [label.get_text() for label in ax.get_yticklabels()] == ["b", "a"]


def test_a_difference_is_cut_through_its_peak_in_the_head_and_not_in_the_air():
    head, change = np.zeros((2, 10, 10, 10))
    head[3:8, 3:8, 3:8], change[0, 0, 0], change[4, 5, 6] = 1, 9, -2
    assert peak(change, head) == (4, 5, 6)


def test_ticks_carry_their_own_exponent():
    assert [tick_text(v) for v in (2.4e-5, -3e12, 0.1 + 0.2)] == ["2.4e−5", "−3e12", "0.3"]
