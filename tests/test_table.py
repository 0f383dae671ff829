import itertools

import pytest

from mosearch.errors import InputError
from mosearch.spaces.table import TableSpace

PLAIN = "genome,acc,flops\n00,50.5,100\n01,60,200\n10,70,300\n11,80,400\n"


@pytest.fixture
def table(tmp_path):
    def read(text):
        (tmp_path / "table.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return TableSpace(tmp_path / "table.csv")

    return read


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        "\ufeff" + PLAIN.replace("\n", "\r\n"),
        PLAIN.replace(",", ";"),
        PLAIN.replace(",", "\t"),
        PLAIN.replace(",", " , "),
        PLAIN.replace("genome,acc", "Genome,ACC"),
        "My results\n\n" + PLAIN + ",,\n\n",
        PLAIN.replace("\n", ",,\n"),
        PLAIN.replace("flops", "flops,latency"),
        PLAIN + "01,60,200\n",
    ],
)
def test_reads_tables_as_people_save_them(table, text):
    space = table(text)
    assert space.columns == ("acc", "flops")
    assert len(space.genomes) == 4
    assert space.metrics(space.parse("00")) == {"acc": 50.5, "flops": 100}
    assert space.smallest("flops") == 100


def test_keeps_the_tables_own_genome_text(table):
    space = table("genome,acc\n11,1\n12,2\n21,3\n23,4\n")
    assert space.sizes == (2, 3)
    assert space.parse("23") == (1, 2)
    assert space.format((1, 2)) == "23"
    dashed = table("genome,acc\n1-16,10\n2-32,20\n")
    assert dashed.format(dashed.parse("2-32")) == "2-32"
    with pytest.raises(InputError, match=r"gene2 is 8: use one of \[16, 32\]"):
        dashed.parse("1-8")


def test_a_missing_genome_repairs_to_a_nearest_one(table):
    space = table("genome,acc\n0000,10\n1111,20\n2211,30\n")

    def distance(a, b):
        return sum(x != y for x, y in zip(a, b, strict=True))

    for genome in itertools.product(*map(range, space.sizes)):
        repaired = space.repair(genome)
        assert repaired in space.genomes
        assert distance(genome, repaired) == min(distance(genome, g) for g in space.genomes)


def test_other_columns_are_metrics_only_if_numeric(table):
    space = table("genome,acc,energy,note\n0,10,2.5,good\n1,20,3,\n")
    assert space.columns == ("acc", "energy")
    with pytest.raises(InputError, match="did you mean 'energy'"):
        space.smallest("enrgy")


def test_starts_hold_the_cheapest_genome(table):
    assert table(PLAIN.replace("300", "30")).starts() == [(1, 0)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no genome column"),
        ("genome,acc\n", "no genomes"),
        ("genome,flops\n0,1\n", "no acc column"),
        ("genome,acc,acc\n0,10,10\n", "two columns called acc"),
        ("genome,acc\n0,0.5\n1,0.9\n", "in percent"),
        ("genome,acc\n1,50\n10,60\n", "line 2 .* leading zeros"),
        (PLAIN.replace("60", "n/a"), "line 3 .* acc is 'n/a'"),
        (PLAIN.replace("60", "600"), "line 3 .* percentage"),
        (PLAIN.replace("200", "-2"), "line 3 .* flops is '-2'"),
        (PLAIN.replace("200", "inf"), "line 3 .* flops is 'inf'"),
        (PLAIN.replace("50.5", "50,5"), "line 2 .* 4 cells for 3 columns"),
        (PLAIN.replace("11,", "1.1E+01,"), "line 5 .* saved as text"),
        (PLAIN + "01,61,200\n", "lines 3 and 6 .* different results"),
        (PLAIN.encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_bad_table_names_its_cause(table, text, cause):
    with pytest.raises(InputError, match=cause):
        table(text)


def test_a_missing_file_is_an_input_error(tmp_path):
    with pytest.raises(InputError, match="check the path"):
        TableSpace(tmp_path / "absent.csv")
