from xml.etree import ElementTree

from newslm.utils.html import render_table


def parse_rows(html):
    table = ElementTree.fromstring(html)
    return [[(cell.tag, cell.text) for cell in row] for row in table.iter("tr")]


def test_pairs_and_mappings_get_a_header_in_each_row():
    expected = [[("th", "layers"), ("td", "3")], [("th", "name"), ("td", "首相")]]
    assert parse_rows(render_table([("layers", 3), ("name", "首相")])) == expected
    assert parse_rows(render_table({"layers": 3, "name": "首相"})) == expected


def test_columns_form_a_header_row():
    rows = parse_rows(render_table([(1, 2)], columns=["a", "b"]))
    assert rows == [[("th", "a"), ("th", "b")], [("td", "1"), ("td", "2")]]


def test_markup_in_a_cell_stays_text():
    markup = '<script>alert("&")</script>'
    rows = parse_rows(render_table([(markup,)], columns=[markup]))
    assert rows == [[("th", markup)], [("td", markup)]]
