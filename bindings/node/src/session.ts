/** One client in the core, as every class of this package uses it. */

import { errorOf, unlessFailed } from "./errors";
import { type Letter, type Session as Core, type Start, blockFor, bytesOf, native, optionsToJson, waitFor } from "./native";
import type { ClientOptions } from "./options";
import type { Charge } from "./page";

/** What one provider's requests have come to. */
export interface Spend {
  provider: string;
  charged: Charge;
  charged_failures: Charge;
  unconfirmed: number;
  unconfirmed_possible: Charge;
  possible: Charge;
}

const LAST_COMMIT_MILLISECONDS = 5000;
const withJobs = new Set<Session>();

process.on("exit", () => {
  for (const session of withJobs) blockFor(session.start({ close: { waits: false } }), LAST_COMMIT_MILLISECONDS);
});

export class Session {
  readonly #core: Core;

  constructor(options: ClientOptions) {
    const written = optionsToJson(options);
    try {
      this.#core = new native.Session(written);
    } catch (refusal) {
      throw errorOf({ id: 0, hasFailed: true, head: (refusal as Error).message, body: Buffer.alloc(0) });
    }
    if (options.job) withJobs.add(this);
  }

  start(order: object, body?: string | Uint8Array): Start {
    return (inbox, id) => this.#core.order(inbox, id, JSON.stringify(order), bytesOf(body));
  }

  ask(order: object, body?: string | Uint8Array, signal?: AbortSignal | null): Promise<Letter> {
    return waitFor(this.start(order, body), signal);
  }

  spend(): Spend[] {
    return JSON.parse(unlessFailed(this.#core.spend()).head) as Spend[];
  }

  async close(): Promise<void> {
    unlessFailed(await this.ask({ close: { waits: true } }));
    withJobs.delete(this);
  }
}
