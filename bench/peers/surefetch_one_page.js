// Fetches one page through the Node package, and prints its outcome and its bytes. Arguments: a way, and the URL.
import { Client, UnconfirmedError } from "surefetch";
import { ZenRows } from "surefetch/zenrows";

const [way, url] = process.argv.slice(2);
let outcome = "ok";
let body = Buffer.alloc(0);
if (way === "client") {
  try {
    body = Buffer.from((await new Client().fetch(url)).content);
  } catch (error) {
    outcome = error instanceof UnconfirmedError ? "unconfirmed" : "failed";
  }
} else {
  const answer = await new ZenRows(process.env.ZENROWS_API_KEY ?? "").get(url);
  if (answer.ok) body = Buffer.from(await answer.arrayBuffer());
  else outcome = (await answer.text()).includes('"unconfirmed"') ? "unconfirmed" : "failed";
}
console.log(JSON.stringify([outcome, body.toString("base64")]));
