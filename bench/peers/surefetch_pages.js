// Fetches the URLs on standard input through the Node package. Its one argument is the options, as JSON.
import { readFileSync } from "node:fs";

import { Client, SurefetchError } from "surefetch";

await using client = new Client({ concurrency: 8 });
const urls = readFileSync(0, "utf8").split("\n").filter(Boolean);
for await (const [, result] of client.fetchAll(urls, JSON.parse(process.argv[2]))) {
  if (result instanceof SurefetchError) throw result;
  if (Object.keys(result.fields).length === 0 && !result.text) throw new Error(`nothing came for ${result.url}`);
}
