import shutil
import subprocess
from decimal import Decimal
from pathlib import Path

import pandas
import pytest
from conftest import URL, urls

import surefetch

FIELDS = {"title": "h1", "price": ".price -> number"}


def test_the_command_runs_the_main_job_with_no_rust_at_hand(sandbox):
    shops = Path(__file__).parents[3] / "examples/shops.txt"
    job = ["run", shops, "--job", "job", "-o", "out.jsonl", "--select", "price=.price", "--escalate"]
    subprocess.run([shutil.which("surefetch"), *job, "--provider", "sandbox"], env={}, check=True)
    assert [record["outcome"] for record in surefetch.Job("job").records()] == ["ok"] * len(shops.read_text().split())


def test_a_list_a_file_and_a_dataframe_are_one_job(sandbox, capfd):
    job = surefetch.run(urls(150), job="prices", select=FIELDS, progress=True)
    assert "150/150 pages, 0 failed, 0.105 usd" in capfd.readouterr().err
    records = list(job.records())
    assert [record["url"] for record in records] == urls(150) and list(records[0]["fields"]) == ["title", "price"]
    assert records[0]["charge"]["usd"] == Decimal("0.0007") and "Sandbox Shop" in records[0]["body"]

    frame = pandas.DataFrame({"sku": ["007", "008", "009"], "link": [*urls(2), None], "price": [1.5, 2, None]})
    table = surefetch.run(frame, job="prices", select=FIELDS).to_pandas()
    assert list(table.columns[:5]) == ["url", "sku", "price", "title", "price_2"] and "body" not in table
    assert (list(table.sku), list(table.outcome)) == (["007", "008", "009"], ["ok", "ok", "invalid"])

    Path("urls.txt").write_text("\n".join(urls(3)))
    job = surefetch.run(Path("urls.txt"), job="prices", output="out.csv")
    assert job.export("out.xlsx", select=FIELDS)["ok"] == 3 and Path("out.csv").exists()
    assert job.report()["charged"]["credits"] == sandbox.bill()["credits"] == 150


def test_a_stop_raises_and_the_same_call_resumes(sandbox):
    with pytest.raises(surefetch.LimitError) as raised:
        surefetch.run(urls(5), max_spend="2credits")
    assert surefetch.Job(raised.value.job).report()["outcomes"]["ok"] == 2
    job = surefetch.run(urls(5), select=FIELDS)
    assert {change["change"] for change in job.diff()} == {"new"} and sandbox.bill()["credits"] == 5
    with pytest.raises(surefetch.RequestError, match="there is no job"):
        surefetch.Job("absent").report()


def test_rows_links_and_job_files_work_as_on_the_command_line(sandbox):
    rows = [{"url": URL, "render": True}, {"url": URL, "render": False}]
    with pytest.raises(surefetch.RequestError, match="`row_option` none"):
        surefetch.run(rows)
    assert next(surefetch.run(rows, row_option="render").records())["tier"] == "render"
    Path("job.toml").write_text("follow = 'a'\nmatch = '/p/'\nmax-pages = 1")
    job = surefetch.run("https://mall30.example", config="job.toml", max_pages=99)
    assert list(job.to_pandas().outcome) == ["ok"] * 30
