// Fetches the URLs on standard input with ZenRows' Node SDK, and prints those that it gave up on.
// Arguments: base URL, key, concurrency (0 for the SDK's default). With --surefetch first, it uses our stand-in.
import { readFileSync } from "node:fs";

const [base, key, concurrency] = process.argv.slice(-3);
const isOurs = process.argv[2] === "--surefetch";

// The SDK's address is fixed, so its `fetch` is pointed at the base URL. It can reach nothing else.
const realFetch = globalThis.fetch;
/** @type {typeof fetch} */
const toBase = (url, init) => realFetch(base + new URL(String(url)).search, init);
globalThis.fetch = toBase;
const { ZenRows } = isOurs ? await import("surefetch/zenrows") : await import("zenrows");

const client = new ZenRows(key, { retries: 2, ...(Number(concurrency) ? { concurrency: Number(concurrency) } : {}) });

/** @param {string} url */
async function get(url) {
  try {
    const response = await client.get(url);
    await response.text();
    if (!response.ok) console.log(url);
  } catch {
    console.log(url);
  }
}

await Promise.all(readFileSync(0, "utf8").split("\n").filter(Boolean).map(get));
