/** A client for single pages and for many. */

import { type SurefetchError, errorOf, unlessFailed } from "./errors";
import { type Letter, hold, native, release } from "./native";
import type { ClientOptions, PageOptions } from "./options";
import { Page } from "./page";
import { Session, type Spend } from "./session";

export interface FetchOptions extends PageOptions {
  method?: string;
  /** With one, it is a POST, which is sent only once. */
  body?: string | Uint8Array;
  /** If it is aborted in flight, the same call again gets that page for free. */
  signal?: AbortSignal;
}

/** One of many pages, where a URL does not say all. */
export interface Request extends Omit<FetchOptions, "signal"> {
  url: string;
}

/** Fetches pages. It needs no queue of yours: it learns the account's limit, and queues the rest. */
export class Client {
  readonly #session: Session;

  constructor(options: ClientOptions = {}) {
    this.#session = new Session(options);
  }

  /** Gives the page, or throws a `SurefetchError`. */
  async fetch(url: string | URL, { method, body, signal, ...options }: FetchOptions = {}): Promise<Page> {
    return new Page(unlessFailed(await this.#session.ask({ page: { url, method, options } }, body, signal)));
  }

  /** Keeps every slot busy, and gives each request's position and result as it ends. It reads the requests as it goes. */
  async *fetchAll(requests: Iterable<string | Request>, shared: PageOptions = {}): AsyncGenerator<[number, Page | SurefetchError]> {
    if (typeof requests === "string") throw new TypeError("this takes many URLs; for one, use fetch");
    let wake = (): void => {};
    const inbox = new native.Inbox(true, () => wake());
    const input = requests[Symbol.iterator]();
    let ordered = 0;
    let open = 0;
    let hasMore = true;
    let inputFailure: { cause: unknown } | undefined;

    const topUp = (): void => {
      while (hasMore && (open === 0 || inbox.wantsMore())) {
        const next = input.next();
        hasMore = !next.done;
        if (next.done) return;
        const { url, method, body, ...own }: Request = typeof next.value === "string" ? { url: next.value } : next.value;
        this.#session.start({ page: { url, method, options: { ...shared, ...own } } }, body)(inbox, ordered++);
        open++;
      }
    };
    const nextLetter = async (): Promise<Letter> => {
      for (;;) {
        const letter = inbox.take(0);
        if (letter) return letter;
        hold();
        await new Promise<void>((resolve) => (wake = resolve));
        release();
      }
    };

    try {
      for (;;) {
        try {
          topUp();
        } catch (cause) {
          // The pages that were ordered come first.
          hasMore = false;
          inputFailure = { cause };
        }
        if (open === 0) break;
        const letter = await nextLetter();
        open--;
        yield [letter.id, letter.hasFailed ? errorOf(letter) : new Page(letter)];
      }
    } finally {
      inbox.close();
    }
    if (inputFailure) throw inputFailure.cause;
  }

  /** What counts against the cap, for each provider. */
  spend(): Spend[] {
    return this.#session.spend();
  }

  /** Sends nothing more, and waits for the requests in flight, so that the books are whole. */
  close(): Promise<void> {
    return this.#session.close();
  }

  /** `await using` closes it at the end of its block. */
  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}
