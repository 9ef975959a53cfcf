"""The shipped config and sales skill, run as the README runs them."""

import shutil

import pytest
from harness import REPOSITORY

REPORT = ("--", "python3", "/mnt/skills/sales/report.py")
SALES = (REPOSITORY / "configs/example/uploads/sales.csv").read_text()
EXPECTED = {
    "2025-01": "2,005.60",
    "2025-02": "2,973.10",
    "2025-03": "2,823.90",
    "Total": "7,802.60",
}


@pytest.fixture
def agent(stockade):
    shutil.copytree(REPOSITORY / "configs", stockade.dir / "configs", copy_function=shutil.copyfile)
    stockade.own(stockade.dir / "configs").chmod(0o755)
    return lambda *args: stockade.run("-c", "configs/agent.txtpb", *args, *REPORT)


def totals(outputs):
    rows = [line.split("|") for line in (outputs / "monthly-report.md").read_text().splitlines()]
    return {row[1].strip(): row[3].strip() for row in rows[4:]}


def test_with_a_data_folder(stockade, agent):
    stockade.file("thread/uploads/sales.csv", SALES)
    agent("--data", stockade.dir / "thread").ok()
    assert totals(stockade.dir / "thread/outputs") == EXPECTED
    info = (stockade.dir / "thread/outputs/monthly-report.md").stat()
    assert (info.st_uid, info.st_gid) == (stockade.user.uid, stockade.user.gid)


def test_without_preparation(stockade, agent):
    assert "7,802.60" in agent("--uploads", "configs/example/uploads", "--outputs", "report").ok()
    assert totals(stockade.dir / "report") == EXPECTED


@pytest.mark.only("ordinary")
@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbfDate;Amount\r\n31.01.2025;1.200,00 \xe2\x82\xac\r\n01.01.2025;34,50\r\n",
        'Q1\n\norder,date,total\n#1,1/31/2025,"$1,300.00"\n#2,1/2/2025,(65.50)\nTotal,,1234.5\n',
        "date\trevenue\n2025-01-31T10:00:00Z\t1234.5\n".encode("utf-16"),
    ],
    ids=["european", "american", "utf-16"],
)
def test_reads_what_spreadsheets_save(stockade, agent, content):
    stockade.file("thread/uploads/Sales.CSV", content)
    agent("--data", "thread").ok()
    assert totals(stockade.dir / "thread/outputs") == {"2025-01": "1,234.50", "Total": "1,234.50"}


@pytest.mark.only("ordinary")
@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("date,amount\n01/02/2025,5\n", "line 2: '01/02/2025' reads with day first or month first"),
        ("date;amount\n2025-01-02;1.234\n", "line 2: '1.234' reads with a decimal point or"),
        ("date,amount\n2025-01-02,5\n2025-01-03,n/a\n", "line 3: cannot read 'n/a'"),
        ("date,amount\n2025-01-02,1,200\n", "line 2: more cells than the header"),
        ("name,size\na,1\n", "no header names a date column"),
        ("date,amount\n", "no CSV file with sales"),
    ],
)
def test_stops_rather_than_guess(stockade, agent, content, message):
    stockade.file("thread/uploads/sales.csv", content)
    outcome = agent("--data", "thread")
    assert outcome.status == 1
    assert message in outcome.stderr
    assert list((stockade.dir / "thread/outputs").iterdir()) == []
