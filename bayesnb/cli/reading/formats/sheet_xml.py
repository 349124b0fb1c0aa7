"""What calamine does not tell of a sheet. Cells are (row, column), counted from 0."""

import re
from collections.abc import Iterator
from functools import reduce
from typing import TypeAlias
from xml.etree import ElementTree
from zipfile import ZipFile

Cell: TypeAlias = tuple[int, int]

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_FORMULA = rb"<f\b[^>]*?(?:/>|>[^<]*</f>)"
_ERROR = rb'[^>]*t="e"[^>]*>(?:%b)?<v>([^<]*)</v>' % _FORMULA
# A formula may rightly give an empty string, and is then of type "str".
_UNSAVED = rb'(?![^>]*t="str")[^>]*>%b(?:<v ?/>|<v></v>)?</c>' % _FORMULA
_FAULTY = re.compile(rb'<c r="([A-Z]+)(\d+)"(?:%b|%b)' % (_ERROR, _UNSAVED))
_FILLED = re.compile(rb'<c r="([A-Z]+)(\d+)"[^>]*(?<!/)>')
_FARTHEST = re.compile(rb'<dimension ref="(?:\w+:)?([A-Z]+)(\d+)"')


def _column_number(letters: bytes) -> int:
    return reduce(lambda total, letter: 26 * total + letter - ord("A") + 1, letters, 0)


def xlsx_extent(archive: ZipFile, title: str, most_cells: int) -> tuple[int, int]:
    """Give a sheet's rows and columns. It may claim more, for empty cells that have a format."""
    xml = _sheet_xml(archive, title)
    claimed = _FARTHEST.search(xml, 0, 4096)
    if claimed and int(claimed[2]) * _column_number(claimed[1]) <= most_cells:
        return int(claimed[2]), _column_number(claimed[1])
    row, columns = b"0", set()
    for found in _FILLED.finditer(xml):
        row = found[2]
        columns.add(found[1])
    return int(row), max(map(_column_number, columns), default=0)


def xlsx_faulty_cells(archive: ZipFile, title: str) -> Iterator[tuple[Cell, str]]:
    """Yield each error with its text, and each formula that has no saved value with ""."""
    for letters, row, error in _FAULTY.findall(_sheet_xml(archive, title)):
        yield (int(row) - 1, _column_number(letters) - 1), error.decode()


def _sheet_xml(archive: ZipFile, title: str) -> bytes:
    sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
    sheet = next(each for each in sheets if each.get("name") == title)
    key = next(value for name, value in sheet.items() if name.endswith("}id"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = next(link.attrib["Target"] for link in links if link.get("Id") == key)
    return archive.read(target[1:] if target.startswith("/") else f"xl/{target}")


def ods_merged_ranges(archive: ZipFile, title: str) -> Iterator[tuple[Cell, Cell]]:
    def count(element: ElementTree.Element, what: str) -> int:
        return int(element.get(f"{_TABLE}number-{what}", 1))

    wanted, i = False, 0
    with archive.open("content.xml") as file:
        for event, element in ElementTree.iterparse(file, ("start", "end")):
            if event == "start" and element.tag == f"{_TABLE}table":
                wanted, i = element.get(f"{_TABLE}name") == title, 0
            elif event == "end" and element.tag == f"{_TABLE}table-row":
                j = 0
                for cell in element if wanted else ():
                    height, width = count(cell, "rows-spanned"), count(cell, "columns-spanned")
                    if height * width > 1:
                        yield (i, j), (i + height - 1, j + width - 1)
                    j += count(cell, "columns-repeated")
                i += count(element, "rows-repeated")
                element.clear()
