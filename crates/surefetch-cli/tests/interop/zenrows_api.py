"""ZenRows' own SDK completes a batch, a crawl and a domain preparation. Arguments: base URL, key."""

import sys

from zenrows import ZenRowsClient
from zenrows.batch import ZenRowsBatchClient
from zenrows.crawl import ZenRowsCrawlClient

base, key = sys.argv[1:]

batch = ZenRowsBatchClient(key, base_url=base)
job = batch.submit_regular([f"https://shop.example/b/{n}" for n in range(30)], idempotency_key="once")
assert batch.wait_for_run(job.job_id, poll_interval=0.05).stats.successful == 30
rows = list(batch.iter_results(job.job_id))
assert len(rows) == 30
assert b"Sandbox Shop" in batch.job(job.job_id).run.download_task_to_memory(rows[0])
assert [listed.job_id for listed in batch.iter_jobs()] == [job.job_id]

crawls = ZenRowsCrawlClient(key, base_url=base)
crawl_id = crawls.create("https://shop.example/", max_pages=50, output_format="html").crawl_id
assert crawls.wait(crawl_id).coverage.items_found == 30
found = list(crawls.results(crawl_id))
assert len(found) == 30
assert "Sandbox Shop" in crawls.content(crawl_id, found[0])
with crawls.download(crawl_id) as download:
    assert len(list(download.lines)) == 30

client = ZenRowsClient(key, base_url=f"{base}/")
assert client.prepare_domain("unprepared.example", ["https://unprepared.example/p/1"])["status"] == "preparing"
assert [client.prepared_domain_status("unprepared.example")["status"] for _ in range(2)] == ["preparing", "ready"]
assert client.extract("https://unprepared.example/p/1").json()["parsed"]["price"]
