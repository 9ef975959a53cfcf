"""Sums the sales in the uploaded CSV files by month.

usage: report.py [UPLOADS [OUTPUTS]]

Each file needs a date column and an amount column. The encoding, the separator, the order of day
and month, and the decimal mark are worked out per file. Where the file does not settle one of
them, the report stops and says so: a wrong total is worse than none.
"""

import codecs
import csv
import io
import re
import sys
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple, TypeVar

T = TypeVar("T")

DATE_COLUMNS = ("date", "order date", "sale date", "day")
AMOUNT_COLUMNS = ("amount", "revenue", "total", "sales")
TOTAL_LABELS = {"total", "totals", "subtotal", "grand total", "sum"}
DATE_FORMATS = ("%Y %m %d", "%Y%m%d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y")
# The ways to read a column, by the name that an error gives each.
DATE_ORDERS = {"day first": ("%d %m %Y", "%d %m %y"), "month first": ("%m %d %Y", "%m %d %y")}
NUMBER_STYLES = {"a decimal point": (".", ","), "a decimal comma": (",", ".")}


class BadInput(Exception):
    """A file that cannot be read with certainty."""


class Cell(NamedTuple):
    line: int
    text: str


def decode(data: bytes) -> str:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16")
    if b"\0" in data:
        raise BadInput("this is not text; save it as CSV in UTF-8")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        return data.decode("cp1252", errors="replace")


def split_rows(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    for row in reader:
        cells = [unicodedata.normalize("NFKC", cell).strip() for cell in row]
        if any(cells) and not re.match(r"#(\s+\D|$)", cells[0]):  # "#1001" is an order, not a note
            yield reader.line_num, cells


def find_column(row: list[str], names: tuple[str, ...]) -> int | None:
    titles = [re.sub(r"\(.*\)", "", cell).replace("_", " ").strip().lower() for cell in row]
    return next((titles.index(name) for name in names if name in titles), None)


def read_columns(text: str) -> tuple[list[Cell], list[Cell]]:
    """Returns the date and amount cells below the header, which may follow a title."""
    for separator in ",;\t|":
        rows = split_rows(text, separator)
        for _, header in rows:
            when, amount = find_column(header, DATE_COLUMNS), find_column(header, AMOUNT_COLUMNS)
            if when is not None and amount is not None:
                sales = list(sales_rows(rows, header, when))
                return (
                    [Cell(line, row[when]) for line, row in sales],
                    [Cell(line, row[amount]) for line, row in sales],
                )
    raise BadInput(f"no header names a date column and one of: {', '.join(AMOUNT_COLUMNS)}")


def sales_rows(
    rows: Iterator[tuple[int, list[str]]], header: list[str], when: int
) -> Iterator[tuple[int, list[str]]]:
    """Leaves out repeated headers and a spreadsheet's own totals."""
    for line, row in rows:
        if any(row[len(header) :]):
            raise BadInput(f"line {line}: more cells than the header has; quote the separator")
        row.extend([""] * (len(header) - len(row)))
        labelled = any(cell.lower().rstrip(":") in TOTAL_LABELS for cell in row)
        if row != header and not (labelled and not re.search(r"\d", row[when])):
            yield line, row


def parse_month(text: str, order: str) -> str | None:
    day = re.sub(r"[T ]\d{1,2}:\d\d.*", "", text)
    words = " ".join(re.split(r"[-/., ]+", day))
    for pattern in (*DATE_FORMATS, *DATE_ORDERS[order]):
        with suppress(ValueError):
            parsed = datetime.strptime(words, pattern)
            if not re.fullmatch(r"\d{,7}", words):  # strptime would read 202511 as January 1
                return f"{parsed:%Y-%m}"
    return None


def parse_amount(text: str, style: str) -> Decimal | None:
    point, group = NUMBER_STYLES[style]
    text = re.sub(r"[$€£¥]|\b[A-Z]{3}\b", "", text).replace("\N{MINUS SIGN}", "-").strip()
    text = re.sub(r"^\((.*)\)$|^(.*)-$", r"-\1\2", text)  # how accountants write a refund
    grouped = rf"[1-9]\d{{0,2}}(?:[{group} '\N{{RIGHT SINGLE QUOTATION MARK}}]\d{{3}})+"
    match = re.fullmatch(rf"([-+]?) *({grouped}|\d*)(?:[{point}](\d+))?([eE][-+]?\d\d?)?", text)
    if not match or not (match[2] or match[3]):
        return None
    whole = re.sub(r"\D", "", match[2])
    return Decimal(f"{match[1]}0{whole}.{match[3] or 0}{match[4] or ''}")


def settle(cells: list[Cell], readings: dict[str, list[T | None]], example: str) -> list[T]:
    """Returns the one reading that makes sense of the whole column."""
    whole = {name: values for name, values in readings.items() if None not in values}
    if not whole:
        line, text = cells[max(values.index(None) for values in readings.values())]
        raise BadInput(f"line {line}: cannot read {text!r}; write it like {example}")
    first, *others = whole.values()
    for index, (line, text) in enumerate(cells):
        if any(values[index] != first[index] for values in others):
            ways = " or ".join(whole)
            raise BadInput(f"line {line}: {text!r} reads with {ways}; write it like {example}")
    return [value for value in first if value is not None]


def read_sales(path: Path) -> list[tuple[str, Decimal]]:
    """Returns the month and the amount of each sale."""
    dates, amounts = read_columns(decode(path.read_bytes()))
    months = {way: [parse_month(cell.text, way) for cell in dates] for way in DATE_ORDERS}
    values = {way: [parse_amount(cell.text, way) for cell in amounts] for way in NUMBER_STYLES}
    return list(
        zip(settle(dates, months, "2025-01-31"), settle(amounts, values, "1234.50"), strict=True)
    )


def build_report(uploads: Path) -> str:
    paths = sorted(path for path in uploads.glob("[!.]*") if path.suffix.lower() == ".csv")
    months: defaultdict[str, list[Decimal]] = defaultdict(list)
    for path in paths:
        try:
            for month, amount in read_sales(path):
                months[month].append(amount)
        except (BadInput, OSError, UnicodeError, csv.Error) as error:
            raise BadInput(f"{path.name}: {error}") from error
    if not months:
        raise BadInput(f"no CSV file with sales in {uploads}")
    rows = [*sorted(months.items()), ("Total", [a for sales in months.values() for a in sales])]
    lines = ["# Monthly sales", "", "| Month   | Sales |       Amount |"]
    lines.append("| ------- | ----: | -----------: |")
    lines += [f"| {name:7} | {len(sales):5} | {sum(sales):12,.2f} |" for name, sales in rows]
    return "\n".join(lines) + "\n"


def main(uploads: str = "/mnt/user-data/uploads", outputs: str = "/mnt/user-data/outputs") -> None:
    target = Path(outputs, "monthly-report.md")
    try:
        report = build_report(Path(uploads))
        target.write_text(report, encoding="utf-8")
    except (BadInput, OSError) as error:
        sys.exit(f"report.py: {error}")
    print(f"{report}\nSaved as {target}")


if __name__ == "__main__":
    main(*sys.argv[1:3])
