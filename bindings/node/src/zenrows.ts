/**
 * Stands in for ZenRows' fetch client: `import { ZenRows } from "surefetch/zenrows"`.
 *
 * It retries only what is safe and free, learns the account's limit, and never shows the key. A failure that must not be
 * sent again has the status 424.
 */

import { NetworkError, RequestError, errorOf, unlessFailed } from "./errors";
import type { Letter } from "./native";
import type { AccountOptions, PageOptions } from "./options";
import { type Head, responseOf } from "./response";
import { Session, type Spend } from "./session";

/** `retryMaxWait` and `retryBudget` are in seconds. `concurrency` is learnt unless it is given. */
export type ClientConfig = Omit<AccountOptions, "provider" | "apiKey"> & Pick<PageOptions, "escalate" | "noPageCheck">;

/** ZenRows' own parameters. */
export type ZenRowsConfig = Record<string, unknown>;

export interface ExtractConfig extends ZenRowsConfig {
  extract?: "auto" | "native" | "standard";
  adaptiveStealth?: boolean;
}

export interface CallOptions {
  headers?: Record<string, string | undefined>;
  /** If it is aborted in flight, the same call again gets that page for free. */
  signal?: AbortSignal;
}

function texts(members: Record<string, unknown>): [string, string][] {
  const set = Object.entries(members).filter(([, value]) => value !== undefined && value !== null);
  return set.map(([name, value]) => [name, String(value)]);
}

export class ZenRows {
  readonly #session: Session;

  /** Throws a `RangeError` for a value that it cannot honour. */
  constructor(apiKey: string, config: ClientConfig = {}) {
    try {
      this.#session = new Session({ ...config, provider: "zenrows", apiKey: apiKey ?? "" });
    } catch (error) {
      throw error instanceof RequestError ? new RangeError(error.message, { cause: error }) : error;
    }
  }

  fetch(url: string, config?: ZenRowsConfig, options?: CallOptions): Promise<Response> {
    return this.#send("GET", url, config, options);
  }

  get(url: string, config?: ZenRowsConfig, options?: CallOptions): Promise<Response> {
    return this.fetch(url, config, options);
  }

  /** A refusal is given back as it is. No second request is bought in its place. */
  extract(url: string, config: ExtractConfig = {}, options?: CallOptions): Promise<Response> {
    const { extract = "auto", adaptiveStealth = true, ...rest } = config;
    return this.#send("GET", url, { ...rest, extract, fallbackToAutoparse: undefined }, options, undefined, adaptiveStealth);
  }

  /** It is sent only once. An object goes as JSON. */
  post(url: string, config?: ZenRowsConfig, { headers = {}, data = {}, signal }: CallOptions & { data?: unknown } = {}): Promise<Response> {
    const hasType = Object.keys(headers).some((name) => name.toLowerCase() === "content-type");
    const all = hasType ? headers : { "Content-Type": "application/x-www-form-urlencoded", ...headers };
    const body = typeof data === "object" ? JSON.stringify(data) : String(data);
    return this.#send("POST", url, config, { headers: all, signal }, data ? body : undefined);
  }

  async prepareDomain(domain: string, exampleUrls: readonly string[]): Promise<Record<string, unknown>> {
    const letter = await this.#session.ask({ prepare_domain: { domain, example_urls: exampleUrls } });
    return JSON.parse(unlessFailed(letter).head) as Record<string, unknown>;
  }

  async preparedDomainStatus(domain: string): Promise<Record<string, unknown>> {
    return JSON.parse(unlessFailed(await this.#session.ask({ domain_status: { domain } })).head) as Record<string, unknown>;
  }

  /** What counts against the cap. */
  spend(): Spend[] {
    return this.#session.spend();
  }

  /** Sends nothing more, and waits for the requests in flight. */
  close(): Promise<void> {
    return this.#session.close();
  }

  /** `await using` closes it at the end of its block. */
  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  async #send(method: string, url: string, config: ZenRowsConfig = {}, options: CallOptions = {}, body?: string, prefersAuto = false): Promise<Response> {
    const headers = texts(options.headers ?? {});
    const params = texts({ ...config, url, custom_headers: headers.length > 0 || undefined });
    // With no `await`, a call that waits keeps none of this.
    return this.#session.ask({ zenrows: { method, params, headers, prefers_auto: prefersAuto } }, body, options.signal).then(answerOf);
  }
}

function answerOf(letter: Letter): Response {
  if (letter.hasFailed) {
    const error = errorOf(letter);
    throw error instanceof NetworkError ? new TypeError("fetch failed", { cause: error }) : error;
  }
  return responseOf(JSON.parse(letter.head) as Head, letter.body);
}
