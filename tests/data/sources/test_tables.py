"""Tables as people save them, their targets, the share that is held out, and TextData."""

from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from data_files import feed_for
from task_files import write_tokenizer

from demitasse.common.errors import DemitasseError
from demitasse.data.sources.tables import read_table
from demitasse.data.sources.targets import chosen_part, read_targets
from demitasse.proto import caffe_pb2 as pb

pytestmark = pytest.mark.usefixtures("in_tmp_path")
CLEAN = 'text,label\n"good, très good",yes\nbad,no\n"say ""so""",no\n'


def table(text, encoding="utf-8"):
    Path("t.csv").write_bytes(text.encode(encoding))
    return read_table(Path("t.csv"))


def targets(text, kind, columns, names=()):
    node = pb.NodeParameter(target_param={"kind": kind, "column": columns, "class_name": names})
    return read_targets(table(text), node).tolist()


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN.replace("\n", "\r\n"), "utf-8-sig"),
        (CLEAN.replace("\n", "\r"), "cp1252"),
        ('text\tlabel\ngood, très good\tyes\nbad\tno\nsay "so"\tno', "utf-16"),
        ('sep=;\ntext;label;\ngood, très good;yes;\n;;\nbad ; no;\n"say ""so""";no;', "utf-8"),
        ("Reviews,\nby us, in May\n\n" + CLEAN + "text,label\n", "utf-8"),
        (
            (
                '{"text": "good, très good", "label": "yes"}\n\n{"label": "no", "text": "bad"}\n'
                '{"text": "say \\"so\\"", "label": "no", "note": null}'
            ),
            "utf-8",
        ),
    ],
)
def test_a_table_reads_alike_however_it_is_saved(text, encoding):
    assert table(text, encoding).columns == {
        "text": ["good, très good", "bad", 'say "so"'],
        "label": ["yes", "no", "no"],
    }


def test_a_table_of_images_needs_no_headings():
    assert table("Photos\na.jpg,cat\nb.JPG,dog").columns == {"column 1": ["a.jpg", "b.JPG"], "column 2": ["cat", "dog"]}


@pytest.mark.parametrize(
    ("text", "kind", "names", "wanted"),
    [
        ("f;y\na.jpg;1,5\nb.jpg;\N{MINUS SIGN}2,125", "VALUES", [], [[1.5], [-2.125]]),
        ('f,y\na.jpg,"1,200.25"\nb.jpg,"3,000"', "VALUES", [], [[1200.25], [3000]]),
        ("f;y\na.jpg;1.200,25\nb.jpg;3\xa0000", "VALUES", [], [[1200.25], [3000]]),
        ('[{"f": "a.jpg", "y": 2}]', "VALUES", [], [[2]]),
        ("f,y\na.jpg,Dog \nb.jpg,cat", "CLASS", ["cat", "dog"], [[1], [0]]),
        ("f,y\na.jpg,1.0\nb.jpg,0", "CLASS", ["cat", "dog"], [[1], [0]]),
        ("f,y\na.jpg,7\nb.jpg,1", "CLASS", ["1", "7"], [[1], [0]]),
        ("f,y\na.jpg,X\nb.jpg,", "LABELS", [], [[1], [0]]),
        ("f,y\na.jpg,b a\nb.jpg,", "LABELS", ["a", "b"], [[1, 1], [0, 0]]),
        ("f,y\na.jpg,\"['a z', 'b']\"\nb.jpg,b", "LABELS", ["a z", "b"], [[1, 1], [0, 1]]),
        ('{"f": "a.jpg", "y": ["a z"]}\n{"f": "b.jpg", "y": []}', "LABELS", ["a z", "b"], [[1, 0], [0, 0]]),
    ],
)
def test_targets(text, kind, names, wanted):
    assert targets(text, kind, ["Y"], names) == wanted


@pytest.mark.parametrize(
    ("rows", "kind", "message"),
    [
        ('b.jpg,"1,234"', "VALUES", "t.csv:3: cannot tell whether the comma"),
        ('b.jpg,"1,5"\nc.jpg,2.5', "VALUES", "t.csv:3: cannot tell whether the comma"),
        ("b.jpg,3 kg", "VALUES", 't.csv:3: "3 kg" in "y" is not a number'),
        ("b.jpg,nan", "VALUES", "t.csv:3: .* is not a number"),
        ("b.jpg,", "VALUES", 't.csv:3: "y" is empty'),
        ("b.jpg,1,5", "VALUES", "t.csv:3: this row has 3 cells"),
        ('b.jpg,"1\nc.jpg,1', "VALUES", "t.csv:3: a quote"),
        ("b.jpg,maybe", "LABELS", "t.csv:3: .* does not say yes or no"),
        ("b.jpg,\nc.jpg,0", "LABELS", 't.csv:3: "y" is empty'),
        ("b.jpg,2", "CLASS", 't.csv:3: the model has no class "2"'),
    ],
)
def test_a_doubtful_cell_is_named(rows, kind, message):
    with pytest.raises(DemitasseError, match=message):
        targets(f"f,y\na.jpg,1\n{rows}", kind, ["y"], ["0", "1"] * (kind == "CLASS"))


def test_each_class_gives_its_share_whatever_the_order():
    keys, labels = np.array([f"{k}" for k in [*range(31), *range(20)]]), np.r_[[0] * 20, [1] * 10, 2, [0] * 20]

    def part(order, test):
        node = pb.NodeParameter(holdout_param={"share": 0.2, "test": test})
        return set(keys[order][chosen_part(node, list(keys[order]), labels[order, None])])

    order = np.arange(len(keys))
    held = part(order, True)
    assert sorted(labels[int(key)] for key in held) == [0] * 4 + [1] * 2
    assert (part(order[::-1], True), part(order, False)) == (held, set(keys) - held)


def test_texts_are_cut_and_padded():
    write_tokenizer("tokenizer.json")
    Path("t.csv").write_text("text,label\ngood film,b\nbad bad bad odd film,a\nodd,a")
    settings = 'text_data_param { source: "t.csv" tokenizer: "tokenizer.json" length: 4 batch_size: 3 }'
    columns = 'target_param { input_column: "text" column: "label" class_name: ["a", "b"] }'
    with closing(feed_for("TextData", f"{settings} {columns}")) as feed:
        tokens, labels = feed.next()
    assert (tokens.tolist(), labels.tolist()) == ([[2, 4, 1, 1], [3, 3, 3, 0], [0, 1, 1, 1]], [1, 0, 0])
