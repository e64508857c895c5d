"""The header, the separator and the sheet are guessed aloud, and can be named."""

import datetime

import openpyxl
import pandas as pd
import pytest
import xlwt

from alloop import AlloopError
from alloop.data.notes import Aside
from alloop.readers import load, tables


def read(folder, lines, name="t.csv", **options):
    (folder / name).write_text("\n".join(lines) + "\n")
    return load.read(folder / name, **options)


def warnings_of(reading):
    return " ".join(note for note in reading.notes if not isinstance(note, Aside))


HEADERLESS = {
    "text and class": [f"parcel {n} is late,{['post', 'shop'][n % 2]}" for n in range(12)],
    "class first": [f"{['ham', 'spam'][n % 2]}\tcall me at {n}" for n in range(12)],
    "class as a number": [f"parcel {n} is late,{n % 2}" for n in range(12)],
    "class that is a usual name": [f"is {n} late,{['question', 'comment'][n % 2]}" for n in range(12)],
    "measurements": [f"{n}.5;{n + 20}.25;{['rose', 'iris'][n // 6]}" for n in range(12)],
}


@pytest.mark.parametrize("lines", HEADERLESS.values(), ids=HEADERLESS)
def test_a_file_without_a_header_is_read_whole(lines, tmp_path):
    reading = read(tmp_path, lines)
    assert list(reading.table.numbers) == list(range(1, 13))
    assert "Found no header" in warnings_of(reading) and "header=1" in warnings_of(reading)
    assert len(read(tmp_path, lines, header=1).inputs) == 11


def test_made_up_names_can_be_used_and_are_kept_to(tmp_path):
    reading = read(tmp_path, HEADERLESS["text and class"], label="column2")
    assert reading.inputs.texts[0] == "parcel 0 is late" and reading.labels[:2] == ["post", "shop"]
    other = read(tmp_path, ["late,post", "broken,shop"], "other.csv", **reading.options)
    assert other.inputs.texts == ["late", "broken"]


def test_naming_a_column_by_the_first_row_keeps_it_as_the_header_with_a_warning(tmp_path):
    reading = read(tmp_path, HEADERLESS["text and class"], label="post")
    assert len(reading.inputs) == 11 and "header=False" in warnings_of(reading)


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("sms,spam", "call me at {n},{kind}"),
        ("text,label", "text,{kind}"),
        ("town,2019,2020,kind", "Ely,{n},2020,{kind}"),
    ],
)
def test_a_header_that_resembles_its_column_is_still_one(header, row, tmp_path):
    lines = [row.format(n=n, kind=["ham", "spam"][n % 2]) for n in range(12)]
    reading = read(tmp_path, [header, *lines])
    assert list(reading.table.columns) == header.split(",") and "header" not in warnings_of(reading)


def test_weak_evidence_is_said_or_refused(tmp_path):
    texts = ["my card broke", "where is it", "send it back"]
    assert "header=False" in warnings_of(read(tmp_path, texts))
    assert read(tmp_path, texts, header=False).inputs.texts == texts
    with pytest.raises(AlloopError, match="header=False"):
        read(tmp_path, ["1.5,2", "3,4"])
    assert read(tmp_path, ["1.5,2", "3,4"], header=0).inputs.array.tolist() == [[1.5, 2], [3, 4]]
    assert read(tmp_path, ["1.5,2", "3,4"], header=True).inputs.names == ["1.5", "2"]


def test_a_named_header_row_counts_as_a_spreadsheet_does(tmp_path):
    lines = ["id,made by us", "", "text,label", "late,post"]
    assert read(tmp_path, lines, header=3).inputs.texts == ["late"]
    with pytest.raises(AlloopError, match=r"Row 2 .* empty"):
        read(tmp_path, lines, header=2)


@pytest.mark.parametrize(("given", "written"), [("~", "~"), ("tab", "\t"), (" ", " ")])
def test_a_named_separator_is_used_and_remembered(given, written, tmp_path):
    reading = read(tmp_path, [f"text{written}label", f"a,b{written}x", f"c,d{written}y"], separator=given)
    assert (reading.inputs.texts, reading.labels) == (["a,b", "c,d"], ["x", "y"])
    assert load.read(tmp_path / "t.csv", **reading.options).labels == ["x", "y"]


def test_without_a_separator_each_line_is_a_cell(tmp_path):
    assert read(tmp_path, ["text", "a, b", '"c'], separator="").inputs.texts == ["a, b", '"c']


def test_one_tab_does_not_make_a_table_of_a_text_file(tmp_path):
    texts = ["my card broke", "a\ttab", "send it back"]
    assert read(tmp_path, texts, "t.txt").inputs.texts == texts
    assert read(tmp_path, texts, "t.txt", header=1).inputs.texts == texts[1:]


def test_the_usual_guesses_are_said_with_their_flags(tmp_path):
    notes = read(tmp_path, ["text;label", "café;a"]).notes
    [note] = [note for note in notes if "--separator" in note]
    assert isinstance(note, Aside)
    assert all(words in note for words in ("utf-8", "semicolons", "row 1", "--encoding", "--header"))


def test_an_option_has_an_effect_or_a_message(tmp_path):
    assert "sheet 'a' is not used" in warnings_of(read(tmp_path, ["text", "a"], sheet="a"))
    assert "header False is not used" in warnings_of(
        read(tmp_path, ['{"text": "a"}'], "t.jsonl", header=False)
    )
    with pytest.raises(AlloopError, match="header applies to tables"):
        load.read("iris", header=False)
    for options in ({"header": -1}, {"header": "yes"}, {"separator": "::"}, {"separator": '"'}):
        with pytest.raises(AlloopError, match=f"{next(iter(options))} must be"):
            read(tmp_path, ["text", "a"], **options)


SHEETS = {
    "Log": [["when", "what"], *([f"day {n}", f"we did {n}"] for n in range(5))],
    "Tickets": [["text", "size", "verdict"], ["café closed", 3, "a"], ["too late", 2.5, 7]],
}


def write_book(path, sheets):
    if path.suffix != ".xls":
        with pd.ExcelWriter(path) as writer:
            for title, rows in sheets.items():
                pd.DataFrame(rows).to_excel(writer, sheet_name=title, header=False, index=False)
        return path
    book = xlwt.Workbook()
    for title, rows in sheets.items():
        sheet = book.add_sheet(title)
        for row, values in enumerate(rows):
            for column, value in enumerate(values):
                if isinstance(value, datetime.date):
                    sheet.write(row, column, value, xlwt.easyxf(num_format_str="yyyy-mm-dd"))
                else:
                    sheet.write(row, column, value)
    book.save(path)
    return path


@pytest.mark.parametrize("suffix", [".xlsx", ".xls", ".ods"])
def test_a_sheet_is_the_longest_or_has_the_named_columns_or_is_named(suffix, tmp_path):
    path = write_book(tmp_path / f"book{suffix}", SHEETS)
    assert tables.sheet_names(path) == ["Log", "Tickets"]
    longest = load.read(path)
    assert (
        len(longest.inputs) == 5 and "'Tickets'" in warnings_of(longest) and "--sheet" in warnings_of(longest)
    )
    assert load.read(path, label="verdict").labels == ["a", "7"]
    for sheet in ("tickets", 2, "2"):
        reading = load.read(path, sheet=sheet, label="verdict")
        assert reading.inputs.frame.to_dict("list") == {"text": ["café closed", "too late"], "size": [3, 2.5]}
        assert "sheet" not in warnings_of(reading) and reading.options["sheet"] == sheet
    with pytest.raises(AlloopError, match="Did you mean 'Tickets'"):
        load.read(path, sheet="Tikets")


@pytest.mark.parametrize("suffix", [".xlsx", ".xls", ".ods"])
def test_every_workbook_gives_the_same_cells_and_row_numbers(suffix, tmp_path):
    rows = [["", ""], ["id", "day"], ["007", datetime.date(2024, 3, 1)], [12, True]]
    table = tables.read_table(write_book(tmp_path / f"book{suffix}", {"One": rows}))
    assert dict(table.columns) == {"id": ["007", "12"], "day": ["2024-03-01", "true"]}
    assert list(table.numbers) == [3, 4]


def test_formatted_blank_rows_and_hidden_sheets_do_not_win(tmp_path):
    path = write_book(tmp_path / "book.xlsx", {**SHEETS, "Notes": [["text"], ["see above"]]})
    book = openpyxl.load_workbook(path)
    book["Notes"]["A500"].number_format = "0.00"
    book["Log"].sheet_state = "hidden"
    book.save(path)
    assert len(load.read(path).inputs) == 2
    assert len(load.read(path, sheet="Log").inputs) == 5


def swallowing(row, first, last, separator=","):
    texts = [f"parcel {n} is late" for n in range(40)]
    texts[first] = '"Never again'
    texts[last] = 'a screen of 15"'
    cells = [[cell.format(n=n, text=text) for cell in row] for n, text in enumerate(texts)]
    header = [{"{n}": "id", "{text}": "text"}.get(cell, "label") for cell in row]
    return [separator.join(line) for line in [header, *cells]]


@pytest.mark.parametrize("separator", [",", "\t"])
@pytest.mark.parametrize("last", [4, 5, 30])
@pytest.mark.parametrize("row", [["{n}", "{text}", ""], ["{text}", "post"], ["post", "{text}"], ["{text}"]])
def test_rows_between_stray_quotes_are_said_with_their_lines(row, last, separator, tmp_path):
    said = warnings_of(read(tmp_path, swallowing(row, 3, last, separator)))
    assert f"Lines 5 to {last + 2} " in said and "quote" in said


def test_letters_of_several_lines_raise_no_alarm(tmp_path):
    letters = ["Hello, Ann\nthanks", "Dear bank,\n\nit broke, again.\nYours,\nBo", "one\ntwo\nthree\nfour"]
    texts = [*letters, *(f"parcel {n} is late" for n in range(9))]
    frame = pd.DataFrame({"id": range(12), "text": texts, "label": ["a", ""] * 6})
    for columns in (["id", "text", "label"], ["text", "label"], ["text"]):
        reading = read(tmp_path, [frame[columns].to_csv(index=False)])
        assert reading.inputs.texts == texts and "quote" not in warnings_of(reading)
