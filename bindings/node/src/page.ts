/** A page, and what it cost. */

import { type Letter, native } from "./native";

/** Exact amounts, as text. `null` means that one is not known, and never that it is zero. */
export interface Charge {
  usd: string | null;
  credits: string | null;
}

export type Outcome = "ok" | "parse_failed" | "stale" | "failed" | "unconfirmed" | "invalid" | "pending";
export type Fields = Record<string, unknown>;

/** One row's result, as in a job's JSON Lines. */
export interface JobRecord {
  row: number;
  item?: number;
  url: string;
  depth?: number;
  found_on?: string;
  outcome: Outcome;
  status: number | null;
  provider: string | null;
  tier: string | null;
  attempts: number;
  elapsed_ms: number | null;
  fetched_at: string | null;
  request_id: string | null;
  final_url: string | null;
  charge: Charge;
  error: { kind: string; code: string; message: string } | null;
  input: Fields;
  fields: Fields;
  body?: string | null;
  body_base64?: string;
}

interface Head extends JobRecord {
  items: Fields[];
  content_type: string | null;
  headers: [string, string][];
}

/** A page that was bought. */
export class Page {
  readonly url: string;
  /** Where redirects led, if the provider says. */
  readonly finalUrl: string | null;
  readonly status: number | null;
  /** `ok`, or `parse_failed` if a required field was not found. */
  readonly outcome: Outcome;
  #text: string | undefined;
  readonly content: Buffer;
  readonly contentType: string | null;
  /** The site's own, as far as the provider relays them. Their names are in lower case. */
  readonly headers: Record<string, string>;
  /** What `select` found. */
  readonly fields: Fields;
  /** What `select` found in each match of `each`. */
  readonly items: Fields[];
  readonly provider: string | null;
  readonly tier: string | null;
  readonly attempts: number;
  readonly requestId: string | null;
  /** Zero for a page that had been bought for another call. */
  readonly charge: Charge;

  constructor(letter: Letter) {
    const head = JSON.parse(letter.head) as Head;
    this.url = head.url;
    this.finalUrl = head.final_url;
    this.status = head.status;
    this.outcome = head.outcome;
    this.content = letter.body;
    this.contentType = head.content_type;
    this.headers = Object.fromEntries(head.headers);
    this.fields = head.fields;
    this.items = head.items;
    this.provider = head.provider;
    this.tier = head.tier;
    this.attempts = head.attempts;
    this.requestId = head.request_id;
    this.charge = head.charge;
  }

  /** The page in its own charset, as a browser would read it. */
  get text(): string {
    return (this.#text ??= native.decode(this.content, this.contentType ?? undefined));
  }

  json(): unknown {
    return JSON.parse(this.text);
  }
}
