// Runs in a folder of its own, against the installed archive. SUREFETCH_BINARY is the command, for its sandbox.
import assert from "node:assert/strict";
import { isUtf8 } from "node:buffer";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { CancelledError, Client, Job, LimitError, RequestError, TargetError, run } from "surefetch";
import { ZenRows } from "surefetch/zenrows";

const KEY = "k3y-that-must-not-leak";
const PAGE = "https://shop.example/p/7";
const urls = (count) => Array.from({ length: count }, (_, n) => `https://shop${n % 5}.example/p/${n}`);
const scratch = (name) => join(mkdtempSync(join(tmpdir(), "surefetch-")), name);
const realFetch = globalThis.fetch;

async function startSandbox(t, latency = "0", ...flags) {
  const server = spawn(process.env.SUREFETCH_BINARY, ["sandbox", "--listen", "127.0.0.1:0", "--latency", latency, ...flags]);
  t.after(() => server.kill("SIGKILL"));
  let said = "";
  while (!said.includes("\n")) said += (await once(server.stderr, "data"))[0];
  const origin = said.match(/http:\/\/[\d.:]+/)[0];
  const bill = async () => (await realFetch(`${origin}/sandbox/bill`)).json();
  const until = async (happened) => {
    while (!happened(await bill())) await sleep(5);
  };
  return { origin, bill, until, account: { provider: "zenrows", apiKey: KEY, baseUrl: origin } };
}

test("require and import give the same package", () => {
  const require = createRequire(import.meta.url);
  assert.deepEqual([require("surefetch").Client, require("surefetch/zenrows").ZenRows], [Client, ZenRows]);
});

test("a page has its text, fields and exact charge, and a failure its kind", async (t) => {
  const { account, bill } = await startSandbox(t);
  const client = new Client({ ...account, maxSpend: "7credits" });
  const page = await client.fetch(PAGE, { render: true, select: { title: "h1" } });
  assert.deepEqual([page.status, page.tier, page.charge], [200, "render", { usd: "0.0035", credits: "5" }]);
  assert.ok(page.text.includes(page.fields.title));
  await assert.rejects(client.fetch("https://hopeless.example/"), (error) => error instanceof TargetError && error.page.text.includes("moment"));
  await assert.rejects(client.fetch(PAGE, { premium: true }), (error) => error instanceof LimitError && error.message.includes("`maxSpend`"));
  await assert.rejects(client.fetch(PAGE, { waitFro: "h1" }), /`waitFro` is no option here; the nearest is `waitFor`/);
  assert.equal(Number(client.spend()[0].charged.credits), (await bill()).credits);
  assert.throws(() => new Client({ ...account, timeout: NaN }), RequestError);
});

test("many pages lose none, and keep pace with their reader", async (t) => {
  const { account, bill, until } = await startSandbox(t, "5ms", "--cap", "5");
  const client = new Client(account);
  const listed = [...urls(200), { url: PAGE, body: "q=1" }, "no URL"];
  const results = [];
  for await (const [position, result] of client.fetchAll(listed)) results[position] = result.code ?? result.url;
  assert.deepEqual(results, [...urls(200), PAGE, "BAD_URL"]);

  const endless = (function* () {
    for (let n = 0; ; n++) yield `${PAGE}${n}`;
  })();
  for await (const [position] of client.fetchAll(endless)) {
    await until((bill) => bill.credits > 201 + 64 && bill.in_flight === 0 && position >= 0);
    break;
  }
  await client.close();
  assert.ok((await bill()).credits <= 201 + 1 + 64 + 5);
});

test("an aborted call reaches the books and serves its retry", async (t) => {
  const { origin, bill, until } = await startSandbox(t, "1s");
  const client = new ZenRows(KEY, { baseUrl: origin });
  const controller = new AbortController();
  const aborted = client.get(PAGE, {}, { signal: controller.signal });
  await until((bill) => bill.requests);
  controller.abort();
  await assert.rejects(aborted, { name: "AbortError" });
  await assert.rejects(client.get(`${PAGE}1`, {}, { signal: controller.signal }), { name: "AbortError" });
  assert.ok((await client.get(PAGE)).ok);
  assert.deepEqual([(await bill()).credits, client.spend()[0].charged.credits], [1, "1"]);
});

test("the main job runs, stops and resumes", async (t) => {
  const { account, bill, until } = await startSandbox(t, "50ms");
  const options = { ...account, job: scratch("job"), select: { title: "h1", price: ".price -> number" }, escalate: true };
  const listed = [...urls(300), { url: "https://render.example/p/1", sku: "007" }];
  await assert.rejects(run(listed, { ...options, maxSpend: "2credits" }), LimitError);
  const controller = new AbortController();
  const stopped = run(listed, { ...options, signal: controller.signal });
  await until((bill) => bill.credits > 10);
  controller.abort();
  await assert.rejects(stopped, (error) => error instanceof CancelledError && error.job === options.job);

  let progress;
  const job = await run(listed, { ...options, onProgress: (now) => (progress = now) });
  const records = [];
  for await (const record of job.records({ noBody: true })) records.push(record);
  assert.ok(records.length === 301 && records.every((record) => record.outcome === "ok") && progress.fetched === progress.total);
  assert.deepEqual([records[300].input, Object.keys(records[300].fields)], [{ sku: "007" }, ["title", "price"]]);
  assert.equal(Number((await job.report()).charged.credits), (await bill()).credits);
  assert.equal((await new Job(options.job).diff()).length, 602);

  const [file, output] = [scratch("urls.txt"), scratch("out.csv")];
  writeFileSync(file, PAGE);
  assert.equal((await (await run(file, account)).export(output)).ok, 1);
  assert.match(readFileSync(output, "utf8"), /,ok,/);
});

test("a program ends by itself, and its job keeps what it bought", async (t) => {
  const { account, bill } = await startSandbox(t);
  const options = JSON.stringify({ ...account, job: scratch("job") });
  const program = `new (require("surefetch").Client)(${options}).fetch("${PAGE}").then((page) => console.log(page.charge.credits))`;
  const printed = [1, 2].map(() => execFileSync(process.execPath, ["-e", program], { encoding: "utf8", timeout: 60000 }));
  assert.deepEqual([printed, (await bill()).credits], [["1\n", "0\n"], 1]);
});

test("a value that cannot be honoured is a RangeError", () => {
  for (const bad of [{ retries: -1 }, { retries: 1.5 }, { retries: NaN }, { retryMaxWait: 0 }, { retryBudget: Infinity }, { concurrency: 0 }]) {
    assert.throws(() => new ZenRows(KEY, bad), (error) => error instanceof RangeError && error.message.includes(Object.keys(bad)[0]));
  }
});

test("the vendor's client and ours send and give the same", async (t) => {
  const { origin } = await startSandbox(t);
  const seen = [];
  const recorder = createServer(async (request, response) => {
    const body = (await buffer(request)).toString();
    const { referer, "content-type": type } = request.headers;
    const params = Object.fromEntries(new URL(request.url, origin).searchParams);
    // The SDK takes a body's type for a custom header. ZenRows needs no such word for it.
    if (body && !referer) delete params.custom_headers;
    seen.push([request.method, params, referer, type, body]);
    const answer = await realFetch(origin + request.url, { method: request.method });
    response.writeHead(answer.status, Object.fromEntries(answer.headers)).end(Buffer.from(await answer.arrayBuffer()));
  }).listen(0, "127.0.0.1");
  await once(recorder, "listening");
  t.after(() => recorder.close().closeAllConnections());
  const baseUrl = `http://127.0.0.1:${recorder.address().port}/v1/`;
  // The SDK's address is fixed, so its `fetch` is pointed at the recorder. It can reach nothing else.
  globalThis.fetch = (url, init) => realFetch(baseUrl + new URL(url).search, init);
  const vendor = await import("zenrows");
  const clients = [new vendor.ZenRows(KEY), new ZenRows(KEY, { retries: 0, baseUrl })];

  for (const call of [
    (client) => client.get(PAGE),
    (client) => client.fetch(`${PAGE}?a=b c&d=é`, { js_render: true, wait: 500, premium_proxy: true, proxy_country: "de", device: undefined }),
    (client) => client.get(PAGE, {}, { headers: { Referer: "https://a.example/" } }),
    (client) => client.get(`${PAGE}.pdf`),
    (client) => client.post(PAGE, {}, { data: "q=1" }),
    (client) => client.post(PAGE, {}, { data: { q: "é" }, headers: { "content-type": "application/json" } }),
    (client) => client.extract(PAGE),
    (client) => client.get(`${PAGE}?sandbox=404`),
    (client) => client.get(`${PAGE}?sandbox=blocked`),
    (client) => client.get("https://hopeless.example/"),
  ]) {
    const sides = [];
    for (const client of clients) {
      const answer = await call(client);
      assert.ok(answer instanceof Response);
      const heard = ["content-type", "x-request-credits", "zr-final-url"].map((name) => answer.headers.get(name));
      sides.push([seen.splice(0), answer.status, answer.statusText, heard, Buffer.from(await answer.arrayBuffer())]);
    }
    assert.deepEqual(sides[1], sides[0], String(call));
  }
});

test("the stand-in's Response reads as an ordinary one does, in every way and only once", async (t) => {
  const { origin } = await startSandbox(t);
  const client = new ZenRows(KEY, { baseUrl: origin });
  const ways = [
    (answer) => answer.text(),
    (answer) => answer.json(),
    (answer) => answer.arrayBuffer(),
    (answer) => answer.bytes(),
    (answer) => answer.formData(),
    async (answer) => (await Array.fromAsync(answer.textStream())).join(""),
    async (answer) => (await answer.blob()).type,
    (answer) => buffer(answer.body),
    async (answer) => [answer.clone().status, await answer.clone().text(), await answer.text()],
  ];
  // A way of reading that a later Node adds would find no body, unless the stand-in has its own.
  const own = Object.getPrototypeOf(await client.get(PAGE));
  const inherited = Object.getOwnPropertyNames(Response.prototype).filter((name) => !Object.hasOwn(own, name));
  assert.deepEqual(inherited, ["type", "url", "redirected", "status", "ok", "statusText"]);
  const outcome = (way, answer) => way(answer).catch((error) => error.name);
  for (const url of [PAGE, "https://shop.example/product.json", "https://shop.example/download"]) {
    for (const way of ways) {
      const ordinary = await realFetch(`${origin}/v1/?${new URLSearchParams({ apikey: KEY, url })}`);
      const sides = [];
      for (const answer of [ordinary, await client.get(url)]) {
        sides.push([answer.bodyUsed, await outcome(way, answer), answer.bodyUsed, await outcome(ways[0], answer)]);
      }
      assert.deepEqual(sides[1], sides[0], `${url} ${way}`);
    }
  }
});

test("`await using` waits for the requests in flight, and closes the client", async (t) => {
  const { account, until } = await startSandbox(t, "300ms");
  const client = new Client(account);
  let fetching;
  {
    await using closing = client;
    fetching = closing.fetch(PAGE);
    await until((bill) => bill.requests === 1);
  }
  assert.equal(client.spend()[0].charged.credits, "1");
  assert.equal((await fetching).status, 200);
  await assert.rejects(client.fetch(PAGE), { code: "CLOSED" });
});

test("calls that start together keep pace with a program that is slow to read their pages", async (t) => {
  const { origin } = await startSandbox(t, "0", "--cap", "20");
  const client = new ZenRows(KEY, { baseUrl: origin });
  let read = 0;
  let mostAhead = 0;
  const get = async (url) => {
    await (await client.get(url)).text();
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ++read === 1 ? 1000 : 2);
    mostAhead = Math.max(mostAhead, Number(client.spend()[0].charged.credits) - read);
  };
  await Promise.all(urls(1000).map(get));
  assert.ok(read === 1000 && mostAhead <= 64 + 2 * 20 + 8, `${mostAhead} pages were bought ahead`);
});

test("a long page's text is whole in any script, and pages that were read do not pile up", async (t) => {
  const bodies = ["plain ", "\uFEFFcafé ", "日本語 😀 "].map((words) => Buffer.from(words.repeat(16_000)));
  bodies.push(Buffer.concat([bodies[0], Buffer.from([0xff, 0xe2, 0x82])]));
  const provider = createServer((request, answer) => {
    const number = Number(decodeURIComponent(request.url).match(/\/p\/(\d+)/)?.[1] ?? 0);
    answer.setHeader("content-type", "text/plain; charset=utf-8");
    answer.setHeader("concurrency-limit", "50");
    answer.end(bodies[number % bodies.length]);
  });
  await once(provider.listen(0, "127.0.0.1"), "listening");
  t.after(() => provider.close().closeAllConnections());
  const account = { baseUrl: `http://127.0.0.1:${provider.address().port}`, noPageCheck: true };
  const standIn = new ZenRows(KEY, account);
  const client = new Client({ ...account, provider: "zenrows", apiKey: KEY });
  for (const [number, url] of urls(bodies.length).entries()) {
    const expected = await new Response(bodies[number]).text();
    assert.ok((await (await standIn.get(url)).text()) === expected, url);
    // A Response takes any bytes for UTF-8, and a Page does not.
    if (isUtf8(bodies[number])) assert.ok((await client.fetch(url)).text === expected, url);
  }
  const before = process.memoryUsage.rss();
  // Texts that live for a while are freed only by a full collection, which Node must see a reason for.
  const recent = [];
  let count = 0;
  let grown = 0;
  const work = async () => {
    while (count < 8000) {
      const number = count++;
      recent[number % 100] = await (await standIn.get(`https://shop.example/p/0/${number}`)).text();
      grown = Math.max(grown, process.memoryUsage.rss() - before);
    }
  };
  await Promise.all(Array.from({ length: 50 }, work));
  assert.ok(recent.length === 100 && grown < 350e6, `770 MB of text left ${grown} bytes`);
});

test("headers of any bytes read as they do from fetch", async (t) => {
  const provider = createServer((_, answer) => {
    answer.setHeader("zr-content-disposition", `${Buffer.from("日本.pdf").toString("latin1")} \xe9`);
    answer.end(Buffer.from("A page"));
  });
  await once(provider.listen(0, "127.0.0.1"), "listening");
  t.after(() => provider.close().closeAllConnections());
  const baseUrl = `http://127.0.0.1:${provider.address().port}`;
  const answers = [await realFetch(baseUrl), await new ZenRows(KEY, { baseUrl }).get(PAGE)];
  const [ordinary, ours] = answers.map((answer) => answer.headers.get("zr-content-disposition"));
  assert.equal(ours, ordinary);
});

test("pages come while a program's tests have replaced the timers", { timeout: 60_000 }, async (t) => {
  const { account } = await startSandbox(t);
  const client = new Client(account);
  t.mock.timers.enable({ apis: ["setImmediate"] });
  const fetching = urls(30).map((url) => client.fetch(url));
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1000);
  assert.equal((await Promise.all(fetching)).length, 30);
});
